// Package e2e drives what users get: the built CLI, `holdpoint dev`, real kubectl
// with the plugins, real MCP servers from npm, and the commands in the docs.
package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/holdpoint/holdpoint/internal/devcluster"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func TestE2E(t *testing.T) {
	RunSuite(t, "End to end")
}

// holdpoint is the built CLI.
var holdpoint string

var _ = BeforeSuite(func() {
	Patience()
	holdpoint = filepath.Join(Build(), "holdpoint")
})

func fromNPM(program string) string {
	path := filepath.Join(Root(), "test", "e2e", "node_modules", ".bin", program)
	Expect(path).To(BeAnExistingFile(), "run these tests with `make test-e2e`")
	return path
}

// background starts a program that the end of the spec stops.
func background(command *exec.Cmd) *gexec.Session {
	session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Eventually(session.Terminate()).Should(gexec.Exit()) })
	return session
}

// dev is a running `holdpoint dev`.
type dev struct {
	*gexec.Session
	devcluster.Info
	dir string
}

// startDev starts a cluster away from the checkout.
func startDev(dir string, args ...string) *dev {
	GinkgoHelper()
	command := exec.CommandContext(context.Background(), holdpoint, append([]string{"dev", "--dir", dir}, args...)...)
	command.Dir = dir
	_ = os.Remove(filepath.Join(dir, "dev.json")) // a killed cluster leaves it
	d := &dev{Session: background(command), dir: dir}
	Eventually(func() error {
		if d.ExitCode() != -1 {
			StopTrying(string(d.Err.Contents())).Now()
		}
		text, err := os.ReadFile(filepath.Join(dir, "dev.json"))
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &d.Info)
	}).WithTimeout(5 * time.Minute).Should(Succeed())
	return d
}

// shell prepares a script as a user, in the checkout, with the PATH that `holdpoint dev` suggests.
func (d *dev) shell(user, script string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), "bash", "-o", "pipefail", "-c", script)
	command.Dir = Root()
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(d.dir, user+".kubeconfig"), "KUBECACHEDIR="+filepath.Join(d.dir, "cache"),
		"PATH="+filepath.Join(d.dir, "bin")+":"+os.Getenv("PATH"), "TZ=UTC")
	return command
}

func (d *dev) as(user, script string) Output {
	GinkgoHelper()
	return Exec(d.shell(user, script))
}

// apply applies files of the checkout as admin, with some text replaced.
func (d *dev) apply(replacer *strings.Replacer, files ...string) {
	GinkgoHelper()
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(Root(), file))
		Expect(err).NotTo(HaveOccurred())
		command := d.shell("admin", "kubectl apply -f -")
		command.Stdin = strings.NewReader(replacer.Replace(string(text)))
		Exec(command).OK()
	}
}

// start starts a run as alice, and gives the name of what it comes to wait for.
func (d *dev) start(agent, run, prompt string) string {
	GinkgoHelper()
	d.as("alice", "kubectl holdpoint run "+agent+" '"+prompt+"' --detach --name "+run).OK()
	return d.as("alice", "kubectl wait agentrun/"+run+" --for=condition=Waiting --timeout=1m -o 'jsonpath={.status.waitingFor[0].name}'").OK()
}

func (d *dev) managerPID() int {
	text, _ := os.ReadFile(filepath.Join(d.dir, "manager.pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// killManager returns when another manager admits requests.
func (d *dev) killManager() {
	GinkgoHelper()
	pid := d.managerPID()
	Expect(pid).To(BeNumerically(">", 1))
	Expect(syscall.Kill(pid, syscall.SIGKILL)).To(Succeed())
	Eventually(d.managerPID).Should(And(BeNumerically(">", 1), Not(Equal(pid))))
	Eventually(func() int {
		return d.as("alice", `kubectl create --dry-run=server -f - <<< '{"apiVersion":"holdpoint.dev/v1alpha1","kind":"ToolApproval",
			"metadata":{"name":"probe"},"spec":{"tool":"ask.probe"}}'`).Code
	}).Should(BeZero())
}

// bridge serves a stdio server with a token, which it stores in a Secret. args are the bridge's own flags, "--" and the
// server's command. It returns the server's base URL.
func (d *dev) bridge(secret string, args ...string) string {
	GinkgoHelper()
	token, address := filepath.Join(d.dir, secret+".token"), FreeAddress()
	Expect(os.WriteFile(token, []byte("Bearer for-the-manager-alone\n"), 0o600)).To(Succeed())
	d.as("admin", "kubectl create secret generic "+secret+" --from-file=token="+token).OK()
	session := background(exec.CommandContext(context.Background(), holdpoint,
		append([]string{"bridge", "--listen", address, "--token-file", token}, args...)...))
	Eventually(session).Should(gbytes.Say("Serving"))
	return "http://" + address
}
