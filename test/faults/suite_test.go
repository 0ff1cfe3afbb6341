// Package faults runs calls of every kind through two real managers while things go wrong,
// and then reads the tool's own log against the cluster. Ginkgo's seed picks the fates and the faults.
package faults

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/holdpoint/holdpoint/test/framework"
)

var (
	leastCalls  = flag.Int("calls", 300, "calls to make, at least")
	leastFaults = flag.Int("faults", 12, "faults to cause, at least")
)

func TestFaults(t *testing.T) {
	RunSuite(t, "Faults")
}

var cluster *Cluster

var _ = BeforeSuite(func(ctx SpecContext) { cluster = StartCluster(ctx) })

var _ = Describe("Under faults", func() {
	It("every promise holds", func() {
		t := newTrial()
		t.storm(*leastCalls, *leastFaults)
		record := t.settle()
		AddReportEntry("Counts", record.summary())
		Expect(record.breaches()).To(BeEmpty())
		for _, seen := range []string{"run Succeeded", "gateway Succeeded", "pod Succeeded", "calls API Succeeded", "ask Approved",
			"gateway unheld writes that timed out", "pod unheld writes that timed out"} {
			Expect(record.summary()).To(ContainSubstring(seen))
		}

		By("leaving no goroutine at work on a call")
		for _, manager := range t.managers {
			Eventually(func() (string, error) {
				t.revive()
				return manager.Goroutines()
			}).Should(And(ContainSubstring("goroutine profile"),
				Not(MatchRegexp(`holdpoint/internal/(agent\.|journal\.|gate\.|callers\.\(\*exchange|server/(access|api|gateway)\.|live\.\(\*Hub\)\.Watch)`))))
		}
	})

	It("the checker catches a gate with no claim", func() {
		shipped := cluster.Bin
		DeferCleanup(func() { cluster.Bin = shipped })
		cluster.Bin = Build("-overlay", without("internal/gate/process.go", "claimed := c.approval != nil || prepared.NeedsClaim", "claimed := false"))
		t := newTrial()
		t.killDuringCall()
		Expect(t.settle().breaches()).To(ContainElement(ContainSubstring("ran twice")))
	})
})

// without gives an overlay for `go build` in which a file has some text replaced.
func without(file, guard, replacement string) string {
	dir, path := GinkgoT().TempDir(), filepath.Join(Root(), file)
	source, err := os.ReadFile(path)
	Expect(string(source), err).To(ContainSubstring(guard))
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {path: dir + "/changed.go"}})
	Expect(os.WriteFile(dir+"/changed.go", []byte(strings.Replace(string(source), guard, replacement, 1)), 0o600)).To(Succeed())
	Expect(os.WriteFile(dir+"/overlay.json", overlay, 0o600)).To(Succeed())
	return dir + "/overlay.json"
}
