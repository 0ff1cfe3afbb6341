package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// These give the installed command the input that each client documents.
var _ = DescribeTableSubtree("The hook", func(format, settings string, approved OmegaMatcher) {
	var home, command, after string
	install := func() Output {
		program := w.Command(w.Alice, "holdpoint", "hook", "install", "--format", format, "--agent", "coder", "--url", w.Manager.HTTP)
		program.Env = append(program.Env, "HOME="+home)
		return Exec(program)
	}
	run := func(command, input string) Output {
		shell := exec.CommandContext(w.Ctx, "sh", "-c", command)
		shell.Env, shell.Stdin = []string{}, strings.NewReader(input)
		return Exec(shell)
	}
	use := func(tool, input string) string {
		return fmt.Sprintf(`{"session_id":"s","transcript_path":null,"cwd":"/src","hook_event_name":"PreToolUse","tool_name":%q,"tool_input":%s,
			"tool_use_id":"u1","new_field":{}}`, tool, input)
	}
	push := use("Bash", `{"command":"git push"}`)
	pushing := func() func() (Output, error) {
		return meanwhile(func(context.Context) (Output, error) {
			defer GinkgoRecover()
			return run(command, push), nil
		})
	}
	BeforeEach(func() {
		home = filepath.Join(GinkgoT().TempDir(), "alice's home")
		w.Kubectl(w.Owner, "apply", "-f", filepath.Join(Root(), "examples", "coding-agent", "agent.yaml")).OK()
		refused := install()
		Expect(refused.Failed()).To(say("have an administrator apply"))
		apply := w.Command(w.Admin, "kubectl", "apply", "-f", "-")
		apply.Stdin = strings.NewReader(refused.Stdout)
		Exec(apply).OK()
		Eventually(install).Should(HaveField("Code", 0))
		written, err := os.ReadFile(filepath.Join(home, settings))
		Expect(err).NotTo(HaveOccurred())
		command = JSON(written).Get(".hooks.PreToolUse[0].hooks[0].command")
		after = JSON(written).Get(".hooks.PostToolUse[0].hooks[0].command")
		Eventually(run).WithArguments(command, use("Read", `{"file_path":"a"}`)).Should(BeZero(), "a read is let through in silence")
	})

	It("holds a command until its user approves, which its own token cannot", func() {
		result := pushing()
		approval := onlyRequest[*v1alpha1.ToolApproval]()
		Expect(approval.Spec).To(And(HaveField("Title", "Run git push"), HaveField("Deciders", "alice")))
		files, _ := filepath.Glob(filepath.Join(home, ".config", "holdpoint", "*.token"))
		token, err := os.ReadFile(files[0])
		Expect(err).NotTo(HaveOccurred())
		itself := w.API(nil)
		itself.Header.Set("Authorization", "Bearer "+string(token))
		itself.Header.Set("Holdpoint-Requester", "alice")
		itself.Send(403, "POST /approvals/"+approval.Name+"/decision", `{"approved":true}`)

		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(result()).To(And(HaveField("Code", 0), HaveField("Stdout", approved)))
		Expect(run(command, push).OK()).To(say(`"permissionDecision":"deny"`))

		failed := strings.Replace(push, `"PreToolUse"`, `"PostToolUseFailure","error":"private"`, 1)
		Expect(run(after, failed)).To(BeZero())
		Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionFailed), HaveField("Message", Not(say("private")))))
		Expect(run(after, failed)).To(BeZero(), "with nothing to report")
		Expect(run(after, "{")).To(And(HaveField("Code", 0), HaveField("Stdout", "")))
	})

	It("denies with the person's reason", func() {
		result := pushing()
		Expect(w.Reject(w.Alice, onlyRequest[*v1alpha1.ToolApproval](), "Not to main.")).To(Succeed())
		Expect(result()).To(And(HaveField("Code", 0), HaveField("Stdout", MatchJSON(
			`{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"Holdpoint: Not to main."}}`))))
	})

	It("exits 2 with a reason on every error, and at its own deadline", func() {
		with := func(flags string) string { return strings.Replace(command, "|| exit 2", flags, 1) }
		for _, failure := range []struct{ command, input, says string }{
			{with(""), "", "PreToolUse"},
			{with(""), push[:40], "PreToolUse"},
			{with(""), use("Write", `{"content":"`+strings.Repeat("x", 600<<10)+`"}`), "limit"},
			{with("--timeout 300ms"), push, "no decision within 300ms"},
			{with("--timeout 300ms --url http://" + FreeAddress()), push, "300ms"},
			{with("--token-file /dev/null"), push, "hook install"},
			{with("--agent other"), push, "may not use"},
			{with("--format vim"), push, "claude-code"},
			{with("--nonsense"), push, "unknown flag"},
		} {
			Expect(run(failure.command, failure.input)).To(And(HaveField("Code", 2), HaveField("Stdout", ""), HaveField("Stderr", say(failure.says))))
		}
	})
},
	Entry("of Claude Code", "claude-code", ".claude/settings.json", say(`"permissionDecision":"allow"`)),
	Entry("of Codex", "codex", ".codex/hooks.json", BeEmpty()),
)
