// Package clients runs the real Claude Code and Codex, on a scripted model, under `holdpoint hook`.
package clients

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func TestClients(t *testing.T) {
	interfaces, err := net.Interfaces()
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			err = fmt.Errorf("%s is up", link.Name)
		}
	}
	if err != nil {
		t.Skipf("these clients run only where they can reach nothing else, as under hack/loopback-only: %v", err)
	}
	RunSuite(t, "Coding agents")
}

var cluster *Cluster

var _ = BeforeSuite(func(ctx SpecContext) { cluster = StartCluster(ctx) })

// model makes one call, and keeps the request that brings its result.
func model(call scripted.Call, told *atomic.Value) *Server {
	return Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		reply := scripted.Reply{Text: "done"}
		if bytes.Contains(sent, []byte(call.ID)) {
			told.Store(string(sent))
		} else if bytes.Contains(sent, fmt.Appendf(nil, `"name":%q`, call.Name)) {
			reply.Calls = []scripted.Call{call}
		}
		// The stand-in reads only the forms that Holdpoint's own loop sends.
		r.Body = io.NopCloser(strings.NewReader(`{"model":"m","stream":true,"store":false,"max_tokens":1,
			"input":[{"role":"user","content":"go"}],"messages":[{"role":"user","content":[{"type":"text","text":"go"}]}]}`))
		scripted.Model{Script: func(scripted.Conversation) scripted.Reply { return reply }}.ServeHTTP(w, r)
	}))
}

// Each client is set to allow shell commands, so only the hook can stop one.
var _ = DescribeTableSubtree("A shell command", func(format string, call scripted.Call, start string) {
	var (
		w    *World
		home string
		told atomic.Value
	)
	BeforeEach(func() {
		w, home = cluster.NewWorld(), GinkgoT().TempDir()
		told.Store("")
		w.Kubectl(w.Owner, "apply", "-f", filepath.Join(Root(), "examples", "coding-agent", "agent.yaml")).OK()
		install := func() Output {
			command := w.Command(w.Alice, "holdpoint", "hook", "install", "--format", format, "--agent", "coder", "--url", w.Manager.HTTP)
			command.Env = append(command.Env, "HOME="+home)
			return Exec(command)
		}
		apply := w.Command(w.Admin, "kubectl", "apply", "-f", "-")
		apply.Stdin = strings.NewReader(install().Stdout)
		Exec(apply).OK()
		Eventually(install).Should(HaveField("Code", 0))
	})
	launch := func() *gexec.Session {
		command := exec.CommandContext(context.Background(), "sh", "-c", "exec "+start)
		command.Dir, command.Env = home, []string{
			"HOME=" + home, "PATH=" + os.Getenv("PATH"), "NPM=" + filepath.Join(Root(), "test", "e2e", "clients", "node_modules"),
			"ANTHROPIC_BASE_URL=" + model(call, &told).URL, "ANTHROPIC_API_KEY=scripted", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1",
		}
		session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { Eventually(session.Kill()).Should(gexec.Exit()) })
		return session
	}
	held := func(session *gexec.Session) *v1alpha1.ToolApproval {
		GinkgoHelper()
		Eventually(func() bool { return len(w.Requests()) > 0 || session.ExitCode() != -1 }).Should(BeTrue())
		Expect(w.Requests()).To(HaveExactElements(HaveField("Spec.Title", "Run echo ran >>log")))
		return w.Requests()[0].(*v1alpha1.ToolApproval)
	}
	log := func() string { return filepath.Join(home, "log") }

	It("waits, and runs once when it is approved", func() {
		session := launch()
		approval := held(session)
		Expect(log()).NotTo(BeAnExistingFile())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Eventually(session).Should(gexec.Exit(0))
		Expect(os.ReadFile(log())).To(BeEquivalentTo("ran\n"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
	})

	It("does not run when it is rejected, and the model is told why", func() {
		session := launch()
		Expect(w.Reject(w.Alice, held(session), "Not on a Friday.")).To(Succeed())
		Eventually(session).Should(gexec.Exit(0))
		Expect(told.Load()).To(ContainSubstring("Not on a Friday"))
		Expect(log()).NotTo(BeAnExistingFile())
	})

	It("does not run when the hook fails", func() {
		Expect(os.RemoveAll(filepath.Join(home, ".config", "holdpoint"))).To(Succeed())
		Eventually(launch()).Should(gexec.Exit(0))
		Expect(told.Load()).To(ContainSubstring("Holdpoint could not allow it"))
		Expect(log()).NotTo(BeAnExistingFile())
	})
},
	Entry("of Claude Code", "claude-code", scripted.Call{ID: "toolu_scripted", Name: "Bash", Args: `{"command":"echo ran >>log"}`},
		`"$NPM"/@anthropic-ai/claude-code-*/claude -p go --allowedTools Bash`),
	Entry("of Codex", "codex", scripted.Call{ID: "call_scripted", Name: "exec_command", Args: `{"cmd":"echo ran >>log"}`},
		`"$NPM"/.bin/codex exec --skip-git-repo-check --dangerously-bypass-hook-trust -s danger-full-access -m scripted -c model_provider=mock `+
			`-c "model_providers.mock={name='mock',base_url='$ANTHROPIC_BASE_URL/v1',env_key='ANTHROPIC_API_KEY',wire_api='responses'}" `+
			`-c check_for_update_on_startup=false -c analytics.enabled=false go`),
)
