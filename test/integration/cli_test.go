package integration

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// terminal is the CLI on a pseudo-terminal.
type terminal struct {
	*gbytes.Buffer
	keys   *os.File
	exited chan int
}

func onTerminal(command *exec.Cmd) terminal {
	keys, err := pty.Start(command)
	Expect(err).NotTo(HaveOccurred())
	t := terminal{gbytes.NewBuffer(), keys, make(chan int, 1)}
	go func() {
		_, _ = io.Copy(t.Buffer, keys)
		_ = command.Wait()
		t.exited <- command.ProcessState.ExitCode()
	}()
	DeferCleanup(func() { _ = command.Process.Kill() })
	return t
}

func (t terminal) answer(prompt, line string) {
	GinkgoHelper()
	Eventually(t.Buffer).Should(gbytes.Say(prompt))
	Expect(t.keys.WriteString(line + "\n")).Error().NotTo(HaveOccurred())
}

var _ = Describe("The CLI", func() {
	BeforeEach(func() {
		w.Server(`rules: [{tools: [get_order], effect: Read}, {tools: ["*"], titleExpression: "args.?note.orValue('Refund')", expiresAfter: 30m}]`)
		w.Agent(`questions: {}`)
	})

	It("lists what I can decide, and not what others must", func() {
		w.Policy("big", `{tools: ["*.delete_order"], approval: Always, approvers: {groups: [finance], quorum: 2}, expiresAfter: 5m}`)
		requests := w.Run(Turn(refund(`{}`), Call("delete_order", `{}`))).Approvals(2)
		question := w.RunAs(w.Bob, v1alpha1.AgentRunSpec{}, askSizeAndColour()).Question()
		names := func(user *User, args ...string) string {
			return strings.NewReplacer("toolapproval.holdpoint.dev/", "", "toolquestion.holdpoint.dev/", "", "\n", " ").
				Replace(w.CLI(user, append([]string{"list", "-o", "name"}, args...)...).OK())
		}
		Expect(names(w.Alice)).To(Equal(requests[0].Name + " "))
		Expect(names(w.Bob)).To(Equal(requests[1].Name+" "+question.Name+" "), "soonest to expire first")
		Expect(w.Approve(w.Bob, requests[1])).To(Succeed())
		Expect(names(w.Bob)).To(Equal(question.Name + " "))
		Expect(w.CLI(w.Carol, "list").OK()).To(MatchRegexp(`approval +Refund +alice +in \dm\d+s +waits for 1 of group finance`))
		Expect(strings.Fields(names(w.Owner, "--all"))).To(HaveLen(3))
		Expect(w.CLI(w.Owner, "list").Stderr).To(say("Nothing waits for you", "--all"))

		w.Revoke(w.Carol)
		w.Bind("holdpoint-viewer", w.Carol)
		Expect(names(w.Carol)).To(BeEmpty())
	})

	It("shows hostile text as inert text, in every command", func() {
		const hostile = `\u001b[2J\u001b]0;x\u0007\r\nApproved \u202etxt.exe \u200b\udb40\udc41 <b> <!channel>`
		w.Shop.On("get_order", Answers("\x1b[31mred\u202e\n← forged"))
		turn := Turn(Call("get_order", `{}`), refund(`{"note":"`+hostile+`","`+hostile+`":["raw `+"\u202e\u009b"+`"]}`),
			Call("ask_question", `{"question":"`+hostile+`","choices":["`+hostile+`"]}`))
		turn.Text = "\x1b[1Amine\u2066"
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Context: v1alpha1.Context{"k\x1b": "v\x1b[2J"}}, turn)
		requests := run.Waits(2)
		for _, output := range []Output{
			w.CLI(w.Alice, "show", requests[0].GetName()), w.CLI(w.Alice, "show", requests[1].GetName()),
			w.CLI(w.Alice, "show", requests[0].GetName(), "-o", "json"), w.CLI(w.Alice, "show", requests[0].GetName(), "-o", "yaml"),
			w.CLI(w.Alice, "list"), w.CLI(w.Alice, "logs", run.Name), w.CLI(w.Alice, "logs", run.Name, "-o", "json"),
			w.CLI(w.Alice, "audit"), w.CLI(w.Alice, "audit", "-o", "csv"), w.Kubectl(w.Alice, "get", "toolapprovals,toolquestions,agentruns"),
			w.CLI(w.Alice, "reject", requests[0].GetName(), "--reason", "\x1b[2J"), w.CLI(w.Alice, "show", requests[0].GetName()),
		} {
			Expect(output.OK()).To(say(`\u001b`))
			Expect(output.Stdout).NotTo(MatchRegexp(`[\x00-\x08\x0b-\x1f\x{9b}\x{202e}\x{2066}\x{200b}\x{e0041}]|(?m:^(Approved|← forged))`))
		}
		var shown v1alpha1.ToolApproval
		Expect(json.Unmarshal([]byte(w.CLI(w.Alice, "show", requests[0].GetName(), "-o", "json").OK()), &shown)).To(Succeed())
		Expect(shown.Spec.Args).To(Equal(turn.Calls[1].Args), "JSON stays exact")
	})

	It("shows long arguments whole", func() {
		note := strings.Repeat("line of text\n", 3000) + "the hidden end"
		args, _ := json.Marshal(map[string]string{"note": note})
		approval := w.Run(Turn(refund(string(args)))).Approval()
		Expect(approval.Spec.Title).To(HaveSuffix("(cut)"))
		Expect(w.CLI(w.Alice, "show", approval.Name).OK()).To(say("    | the hidden end\n"))
	})

	It("approves on a terminal only after showing the call and getting a yes", func() {
		run := w.Run(bigRefund())
		approval := run.Approval()
		Eventually(onTerminal(w.Command(w.Bob, "holdpoint", "approve", approval.Name)).exited).Should(Receive(Equal(1)), "bob is not even asked")

		t := onTerminal(w.Command(w.Alice, "holdpoint", "approve", approval.Name))
		t.answer(`(?s)amount: 500.*Tool: +shop.issue_refund.*Effect: +Write.*Requester: +alice.*Time left: +\d+m.*\[y/N\]`, "")
		Eventually(t.exited).Should(Receive(Equal(1)))
		Expect(w.Now(approval).Phase).To(Equal(v1alpha1.RequestPending))

		t = onTerminal(w.Command(w.Alice, "holdpoint", "approve", approval.Name))
		t.answer(`\[y/N\]`, "y")
		Eventually(t.exited).Should(Receive(BeZero()))
		run.Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("asks inline during a run, and withdraws a prompt that is settled elsewhere", func() {
		prompt := w.Model.Script(Turn(refund(`{"n":1}`)), Turn(refund(`{"n":2}`)), Turn(refund(`{"n":3}`)), askSizeAndColour())
		t := onTerminal(w.Command(w.Alice, "holdpoint", "run", "support", prompt, "--name", "inline"))
		t.answer(`(?s)n: 1.*Approve "Refund"`, "sure")
		t.answer(`Approve "Refund"`, "y")
		t.answer(`(?s)n: 2.*Approve "Refund"`, "n")
		t.answer(`Reason`, "too much")
		Eventually(t.Buffer).Should(gbytes.Say(`(?s)n: 3.*Approve "Refund"`))
		run := w.Track("inline")
		Expect(w.Reject(w.Alice, run.Approval(), "from my phone")).To(Succeed())
		t.answer(`Which size\? \[`, "Large")
		t.answer(`Which colour\? \[`, "teal")
		Eventually(t.exited).Should(Receive(BeZero()))
		Expect(run.Succeeds()).To(HaveExactElements("issue_refund done", rejectedFor("too much"), rejectedFor("from my phone"), say(`"choice":"l"`, `"teal"`)))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("says what a run waits for and for whom, and exits by how it ends", func() {
		w.Policy("big", twoOfFinance)
		command := w.Command(w.Alice, "holdpoint", "run", "support", w.Model.Script(bigRefund()), "--name", "watched")
		out := gbytes.NewBuffer()
		command.Stdout, command.Stdin = out, strings.NewReader("y\n")
		Expect(command.Start()).To(Succeed())
		Eventually(out).Should(gbytes.Say(`waiting for 2 of group finance \(not the requester\): Refund \(\d+m\d+s left\)\n +holdpoint approve watched-`))
		w.CLI(w.Alice, "stop", "watched").OK()
		Expect(command.Wait()).To(MatchError("exit status 1"))
		Expect(out).To(gbytes.Say("Cancelled: the run was stopped"))

		finished := w.CLI(w.Alice, "run", "support", w.Model.Script(scripted.Reply{Text: "hello"}), "-o", "json")
		var run v1alpha1.AgentRun
		Expect(json.Unmarshal([]byte(finished.OK()), &run)).To(Succeed())
		Expect(run.Status.Output).To(Equal("hello"))
	})

	It("leaves the run going on Ctrl-C", func() {
		t := onTerminal(w.Command(w.Alice, "holdpoint", "run", "support", w.Model.Script(bigRefund()), "--name", "left"))
		t.answer(`Approve "Refund"`, "\x03")
		Eventually(t.exited).Should(Receive(Equal(130)))
		Expect(t.Buffer).To(gbytes.Say("The run goes on"))
		w.Track("left").Approval()
	})

	It("names the cause and the cure of a slip", func() {
		run := w.Run(Turn(refund(`{}`), askSizeAndColour().Calls[0]))
		requests := run.Waits(2)
		for cure, args := range map[string][]string{
			"name what it waits for: " + requests[0].GetName(): {"approve", run.Name},
			"`holdpoint list` shows":                           {"approve", "nothing"},
			"is a question; use `holdpoint answer":             {"approve", requests[1].GetName()},
			"is an approval; use `holdpoint approve":           {"answer", requests[0].GetName(), "a=b"},
			"as ID=VALUE, such as size=s":                      {"answer", requests[1].GetName(), "small"},
			"usage: holdpoint run AGENT PROMPT":                {"run", "support"},
			"give json, yaml or name":                          {"list", "-o", "wide"},
			"Agent nobody does not exist":                      {"tools", "nobody"},
			"write an answer as":                               {"answer", requests[1].GetName()},
			"right to impersonate":                             {"list", "--as", "bob"},
			"start it with https://":                           {"call", "shop.get_order", "--url", "holdpoint.example:8080"},
			"there is no run":                                  {"logs", "nothing"},
		} {
			Expect(w.CLI(w.Alice, args...).Failed()).To(say(cure))
		}
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("takes no misspelt namespace for an empty one", func() {
		for _, verb := range []string{"list", "audit", "tools", "doctor"} {
			command := w.Command(w.Admin, "holdpoint", verb)
			command.Args = append(command.Args, "-n", "defualt")
			output := Exec(command)
			Expect(output.Failed()+output.Stdout).To(say("namespace defualt does not exist"), verb)
		}
	})

	It("warns when a request's message does not arrive", func() {
		for _, args := range [][]string{{"ask", "deploy"}, {"run", "support", w.Model.Script(bigRefund())}} {
			command, said := w.Command(w.Alice, "holdpoint", append(args, "--channel", "slak/C1")...), gbytes.NewBuffer()
			command.Stderr = said
			Expect(command.Start()).To(Succeed())
			DeferCleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
			Eventually(said).Should(gbytes.Say("has not arrived: ApprovalChannel slak does not exist"))
		}
	})

	It("completes the names of what waits", func() {
		approval := w.Run(bigRefund()).Approval()
		command := w.Command(w.Alice, "holdpoint", "__complete", "approve")
		command.Args = append(command.Args, "")
		Expect(Exec(command).OK()).To(HavePrefix(approval.Name + "\n"))
	})
})
