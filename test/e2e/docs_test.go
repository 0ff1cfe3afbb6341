package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/holdpoint/holdpoint/test/framework"
)

// Each fenced block in the docs is checked by its language:
//
//	console  its commands are run on the demo cluster, as the user before the $, and must print the lines shown
//	yaml     is applied with a server-side dry run, or if it is a PolicyTest is run against the examples
//	sh       holds make targets, which must exist; CI runs them
//	demo     is part of what `make demo` prints
//	text     is a picture or a format
var (
	fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	prompt = regexp.MustCompile(`^(\w*)\$ (.*)`)
	link   = regexp.MustCompile(`\]\(([^)#:\[]*)(#[^)]*)?\)`)
	// changing is what differs from run to run: the ends of names, times and ids.
	changing = regexp.MustCompile(`-[0-9a-z]{8}\b|support-[0-9a-z]{5}\b|\d{4}-\d\d-\d\d[T ][\d:]+|\b(\d+[dhms])+\b|[0-9a-f]{8}-[0-9a-f-]{27}`)
)

func pages() []string {
	docs, _ := filepath.Glob(filepath.Join(Root(), "docs", "*.md"))
	top, _ := filepath.Glob(filepath.Join(Root(), "*.md"))
	return append(top, docs...)
}

func read(path string) string {
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

func steady(line string) string {
	return strings.Join(strings.Fields(changing.ReplaceAllString(line, "…")), " ")
}

// expectShown checks that output has the lines shown, in order.
func expectShown(output, shown string) {
	GinkgoHelper()
	var printed []string
	for line := range strings.Lines(output) {
		printed = append(printed, steady(line))
	}
	for line := range strings.Lines(shown) {
		if line = steady(line); line != "" && line != "…" {
			i := slices.Index(printed, line)
			Expect(i).NotTo(Equal(-1), "the docs show\n%s\nand the output is\n%s", line, output)
			printed = printed[i+1:]
		}
	}
}

// runConsole runs one block. Variables carry over from command to command.
func (d *dev) runConsole(block string) {
	GinkgoHelper()
	type step struct{ user, command, shown string }
	var steps []*step
	continued := false
	for line := range strings.Lines(block) {
		switch parts := prompt.FindStringSubmatch(line); {
		case continued:
			steps[len(steps)-1].command += line
		case parts != nil:
			steps = append(steps, &step{user: parts[1], command: parts[2] + "\n"})
		default:
			steps[len(steps)-1].shown += line
			continue
		}
		command := steps[len(steps)-1].command
		continued = strings.HasSuffix(command, "\\\n") || (strings.Contains(command, "<<EOF") && !strings.HasSuffix(command, "\nEOF\n"))
	}
	variables := filepath.Join(d.dir, "variables")
	for _, s := range steps {
		By(s.command)
		command := d.shell(s.user, fmt.Sprintf("exec 2>&1; touch %q; . %[1]q\n%s\nstatus=$?; declare -p NAME DIR URL AUTH >%[1]q 2>/dev/null; exit $status",
			variables, s.command))
		command.Env, command.SysProcAttr = append(command.Env, "TMPDIR="+d.dir, "XDG_CONFIG_HOME=", "CLAUDE_CONFIG_DIR="), &syscall.SysProcAttr{Setpgid: true}
		kill := func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
		stuck := time.AfterFunc(2*time.Minute, kill)
		output := Exec(command)
		DeferCleanup(kill) // what it left in the background
		Expect(stuck.Stop()).To(BeTrue(), "it did not end: %s", output.Stdout)
		Expect(output.Code != 0).To(Equal(strings.HasPrefix(strings.ToLower(s.shown), "error") || strings.Contains(s.shown, "FAIL")), output.Stdout)
		expectShown(output.Stdout, s.shown)
	}
}

func (d *dev) checkYAML(text string) {
	GinkgoHelper()
	command := d.shell("admin", "kubectl apply --server-side --force-conflicts --dry-run=server -f -")
	if strings.Contains(text, "kind: PolicyTest") {
		command = d.shell("admin", "holdpoint policy test examples/shop examples/refund-tiers/policy.yaml -")
	}
	command.Stdin = strings.NewReader(text)
	Exec(command).OK()
}

func runMake(args ...string) Output {
	return inRoot("make", append([]string{"--no-print-directory"}, args...)...)
}

var _ = Describe("The docs", func() {
	for _, page := range pages() {
		It("are true in "+filepath.Base(page), func() {
			text := read(page)
			for _, target := range link.FindAllStringSubmatch(text, -1) {
				Expect(filepath.Join(filepath.Dir(page), target[1])).To(BeAnExistingFile())
			}
			var d *dev
			cluster := func() *dev {
				if d == nil {
					d = startDev(GinkgoT().TempDir(), "--demo")
				}
				return d
			}
			for _, block := range fenced.FindAllStringSubmatch(text, -1) {
				switch language, body := block[1], block[2]; language {
				case "console":
					cluster().runConsole(body)
				case "yaml":
					cluster().checkYAML(body)
				case "demo":
					expectShown(runMake("demo").OK(), body)
				case "sh":
					for line := range strings.Lines(body) {
						Expect(line).To(HavePrefix("make "))
						runMake("--dry-run", strings.Fields(line)[1]).OK()
					}
				default:
					Expect(language).To(Equal("text"), "a block that nothing checks:\n%s", body)
				}
			}
		})
	}

	It("have examples whose own tests pass", func() {
		for _, dirs := range [][]string{{"shop", "refund-tiers"}, {"shop", "four-eyes"}, {"production-writes"}, {"coding-agent"}} {
			command := exec.CommandContext(context.Background(), holdpoint, append([]string{"policy", "test"}, dirs...)...)
			command.Dir, command.Env = filepath.Join(Root(), "examples"), []string{}
			Expect(Exec(command).OK()).To(MatchRegexp(`[1-9] passed, 0 failed\n$`))
		}
	})
})
