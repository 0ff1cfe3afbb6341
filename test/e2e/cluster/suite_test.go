// Package cluster installs the built image on a cluster with real pods, and drives real kubectl with the plugins.
// It uses the cluster that E2E_KUBECONFIG names, which hack/one-node can start, and never the user's own context.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdpoint/holdpoint/internal/cli"
	"github.com/holdpoint/holdpoint/internal/kube"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func TestCluster(t *testing.T) {
	if os.Getenv("E2E_KUBECONFIG") == "" {
		t.Skipf("NOT RUN: the tests with real pods. E2E_KUBECONFIG is not set, and %s", cmp.Or(os.Getenv("E2E_NO_CLUSTER"), "this is not under hack/one-node"))
	}
	RunSuite(t, "On a cluster")
}

var (
	// home holds the CLI under each of its names, and a kubeconfig for admin, alice and bob.
	home string
	// repository goes before the name of each image.
	repository = os.Getenv("E2E_REPOSITORY")
)

var _ = BeforeSuite(func() {
	Patience()
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	home = Build()
	for _, name := range cli.Names[1:] {
		Expect(os.Symlink("holdpoint", filepath.Join(home, name))).To(Succeed())
	}
	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: os.Getenv("E2E_KUBECONFIG")}).Load()
	Expect(err).NotTo(HaveOccurred())
	if address := os.Getenv("E2E_DNS"); address != "" {
		connection, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
		Expect(err).NotTo(HaveOccurred())
		admin, err := kube.NewClient(connection)
		Expect(err).NotTo(HaveOccurred())
		serveDNS(address, admin)
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	for _, user := range []string{"admin", "alice", "bob"} {
		config.AuthInfos[current.AuthInfo].Impersonate = strings.TrimPrefix(user, "admin")
		Expect(clientcmd.WriteToFile(*config, filepath.Join(home, user))).To(Succeed())
	}
})

const namespace = "holdpoint-e2e"

// as runs a script in the checkout, as a user.
func as(user, format string, args ...any) Output {
	GinkgoHelper()
	command := exec.CommandContext(context.Background(), "bash", "-e", "-o", "pipefail", "-c", fmt.Sprintf(format, args...))
	command.Dir = Root()
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(home, user), "KUBECACHEDIR="+filepath.Join(home, "cache"), "PATH="+home+":"+os.Getenv("PATH"))
	return Exec(command)
}

// apply applies a file as admin, with the examples' images and namespace made ours, and more text replaced.
func apply(file string, pairs ...string) {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(Root(), file))
	Expect(err).NotTo(HaveOccurred())
	ours := strings.NewReplacer(append(pairs, "image: ", "image: "+repository, ".default:", "."+namespace+":")...)
	as("admin", "kubectl apply -f - <<'END'\n%s\nEND", ours.Replace(string(text))).OK()
}

func field(object, path string) func() string {
	return func() string { return as("admin", "kubectl get %s -o %q", object, "jsonpath={"+path+"}").Stdout }
}

// waitsFor gives the one request that a run comes to wait for, once that is not last.
func waitsFor(run, last string) string {
	GinkgoHelper()
	name := field("agentrun/"+run, ".status.waitingFor[0].name")
	Eventually(name).ShouldNot(BeElementOf("", last), field("agentrun/"+run, ".status"))
	return name()
}

// ends waits for a run's end, and gives its phase and its output.
func ends(run string) string {
	GinkgoHelper()
	Eventually(field("agentrun/"+run, ".status.finishedAt")).ShouldNot(BeEmpty(), field("agentrun/"+run, ".status"))
	return field("agentrun/"+run, ".status['phase','output']")()
}

// refunds counts the calls that the shop has had for an order, by its own log.
func refunds(order string) int {
	return strings.Count(as("admin", "kubectl logs deployment/shop -c server").OK(), "issue_refund on order "+order+"\n")
}
