package framework

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/devcluster"
)

// Manager is a real manager process, whose API requests all pass a Proxy.
type Manager struct {
	Proxy *Proxy
	// Flags are added at the next Start.
	Flags []string
	// Env is added to its environment.
	Env []string
	// HTTP and Metrics are its base URLs.
	HTTP, Metrics string

	cluster        *Cluster
	name, profiles string
	args           []string
	command        *exec.Cmd
	exited         chan struct{}
	stdout, stderr *gbytes.Buffer
}

// FreeAddress gives a loopback address that nothing listens on.
func FreeAddress() string {
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	return listener.Addr().String()
}

// AnotherManager gives a second replica, not yet started, that the API server sends no admission to.
func (c *Cluster) AnotherManager(name string) *Manager { return c.newManager(name, "") }

func (c *Cluster) newManager(name, webhookAddress string) *Manager {
	m := &Manager{
		cluster: c, name: name, Proxy: newProxy(c.User(ManagerUser).Config), stdout: gbytes.NewBuffer(), stderr: gbytes.NewBuffer(),
	}
	if webhookAddress == "" {
		webhookAddress = FreeAddress()
	}
	kubeconfig := filepath.Join(c.dir, name)
	Expect(devcluster.WriteKubeconfig(kubeconfig, &rest.Config{Host: m.Proxy.url}, name, "", "")).To(Succeed())
	httpAddress, metricsAddress, profileAddress := FreeAddress(), FreeAddress(), FreeAddress()
	m.HTTP, m.Metrics, m.profiles = "http://"+httpAddress, "http://"+metricsAddress, "http://"+profileAddress
	m.args = []string{
		"--http-address", httpAddress, "--metrics-address", metricsAddress, "--pprof-address", profileAddress,
		"--kubeconfig", kubeconfig, "--allow-loopback", "--leader-id", name, "--peer-host", "127.0.0.1",
		"--webhook-address", webhookAddress, "--webhook-cert-dir", c.env.WebhookInstallOptions.LocalServingCertDir,
	}
	DeferCleanup(func() {
		m.Kill()
		Expect(regexp.MustCompile(`(?s)(DATA RACE|panic).*`).FindString(m.Log())).To(BeEmpty())
	})
	return m
}

// Launch starts the process and does not wait for it.
func (m *Manager) Launch() {
	command := exec.CommandContext(context.Background(), filepath.Join(m.cluster.Bin, "manager"), slices.Concat(m.args, m.Flags)...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), m.Env...), m.stdout, m.stderr
	Expect(command.Start()).To(Succeed())
	exited := make(chan struct{})
	m.command, m.exited = command, exited
	go func() {
		_ = command.Wait() // tests kill it on purpose
		close(exited)
	}()
}

// Start returns when the manager is ready.
func (m *Manager) Start() {
	GinkgoHelper()
	m.Launch()
	m.AwaitReady()
}

// AwaitReady waits for /readyz.
func (m *Manager) AwaitReady() {
	GinkgoHelper()
	Eventually(func() (*http.Response, error) {
		return http.Get(m.HTTP + "/readyz") //nolint:noctx // Eventually bounds it
	}).Should(HaveHTTPStatus(http.StatusOK), m.Log)
}

// AwaitLeading waits until the lease is in this manager's name.
func (m *Manager) AwaitLeading(ctx context.Context) {
	GinkgoHelper()
	Eventually(func() (*string, error) {
		var lease coordinationv1.Lease
		err := m.cluster.Admin.Get(ctx, client.ObjectKey{Namespace: "holdpoint-system", Name: "holdpoint-manager"}, &lease)
		return lease.Spec.HolderIdentity, err
	}).Should(HaveValue(HavePrefix(m.name + "@")))
}

// Signal sends a signal, if the process is there to get it.
func (m *Manager) Signal(signal syscall.Signal) {
	if m.command != nil {
		_ = m.command.Process.Signal(signal)
	}
}

// Exited is closed when the process has ended.
func (m *Manager) Exited() <-chan struct{} { return m.exited }

// Kill ends the process with no warning. What its traps held is lost with it.
func (m *Manager) Kill() {
	if m.command != nil {
		m.Signal(syscall.SIGKILL)
		<-m.exited
		m.Proxy.dropTraps()
	}
}

// Restart kills the process and starts another.
func (m *Manager) Restart() {
	GinkgoHelper()
	m.Kill()
	m.Start()
}

// PeakMemory is the most that the process has held, in bytes. It is 0 where /proc does not say, or the race detector adds its own.
func (m *Manager) PeakMemory() (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.command.Process.Pid))
	if _, line, found := strings.Cut(string(status), "VmHWM:"); found && os.Getenv("HOLDPOINT_RACE") == "" {
		Expect(fmt.Sscan(line, &peak)).To(Equal(1))
	}
	return peak << 10
}

// Goroutines gives the process's stacks.
func (m *Manager) Goroutines() (string, error) {
	return get(m.profiles + "/debug/pprof/goroutine?debug=1")
}

// Scrape gives its metrics.
func (m *Manager) Scrape() (string, error) { return get(m.Metrics + "/metrics") }

func get(url string) (string, error) {
	response, err := http.Get(url) //nolint:noctx // the spec bounds it
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

// Log is what every process of this manager has logged.
func (m *Manager) Log() string { return string(m.stderr.Contents()) }

// AuditText is every audit line so far.
func (m *Manager) AuditText() string { return string(m.stdout.Contents()) }

// Audit gives a namespace's audit entries.
func (m *Manager) Audit(namespace string) []audit.Entry {
	var entries []audit.Entry
	for line := range bytes.Lines(m.stdout.Contents()) {
		if bytes.Contains(line, fmt.Appendf(nil, `"namespace":%q`, namespace)) && bytes.HasSuffix(line, []byte("\n")) {
			var entry audit.Entry
			Expect(json.Unmarshal(line, &entry)).To(Succeed())
			entries = append(entries, entry)
		}
	}
	return entries
}
