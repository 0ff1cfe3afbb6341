package browser

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const refundArgs = `{"order":"A-1042","amount":240,"note":"Arrived broken.\nThe customer sent photos."}`

var _ = Describe("With the keyboard alone, a person", func() {
	BeforeEach(func() {
		w.Shop.Add(&mcp.Tool{Name: "issue_refund", Description: "Pay money back to a customer.", InputSchema: json.RawMessage(`{"type":"object",
			"required":["order","amount"],"properties":{"order":{"type":"string"},"amount":{"type":"number"},"note":{"type":"string"}}}`)})
		w.Server()
		w.Agent(`{questions: {}, rules: [{tools: [shop.issue_refund], approval: Requester, title: Refund an order, reason: A refund cannot be taken back.}]}`)
	})
	refund := func() scripted.Reply { return Turn(Call("issue_refund", refundArgs)) }

	It("sees a request arrive in the inbox, reads it, approves it and finds it in the run", func() {
		alice := signIn(w.Alice)
		alice.sees("Nothing is waiting for you.")
		alice.check("inbox-empty")
		run := w.Run(Turn(Call("get_order", `{"order":"A-1042"}`)), refund())
		alice.sees("Refund an order")
		alice.check("inbox")
		alice.press("Refund an order")
		alice.sees("A refund cannot be taken back.", "Arrived broken.\nThe customer sent photos.", "What led up to it", " left")
		alice.check("request")
		Expect(w.Shop.Calls("issue_refund")).To(BeEmpty())
		alice.press("Approve")
		run.Succeeds()
		alice.sees("alice approved", "Succeeded")
		Expect(w.Shop.Calls("issue_refund")).To(ConsistOf(HaveField("Args", MatchJSON(refundArgs))))

		alice.press("Runs")
		alice.sees(run.Name)
		alice.check("runs")
		alice.press("task 0")
		alice.sees("Approved after", "3 turns", "tokens")
		alice.check("run")
		alice.open("/runs/" + w.Namespace + "/nothing")
		alice.check("error")
	})

	It("is told, on the page that is open, who got there first", func() {
		w.Agent(`rules: [{tools: [shop.issue_refund], approval: Always, approvers: {groups: [finance]}}]`)
		approval := w.Run(refund()).Approval()
		bob := signIn(w.Bob)
		bob.open("/approvals/" + w.Namespace + "/" + approval.Name)
		Expect(w.Reject(w.Carol, approval, "Paid already")).To(Succeed())
		bob.sees("carol rejected", "Paid already")
		Expect(bob.eval(`document.querySelectorAll("form.decide").length`)).To(Equal("0"))
	})

	It("decides a request of its own under that request's labels", func() {
		ask := &v1alpha1.ToolApproval{ObjectMeta: w.Meta("ship"), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.ship", ApproveLabel: "Ship it", RejectLabel: "Hold off"}}
		Expect(w.Alice.Create(w.Ctx, ask)).To(Succeed())
		alice := signIn(w.Alice)
		alice.open("/approvals/" + w.Namespace + "/ship")
		alice.sees("Ship it")
		alice.press("Hold off")
		w.Resolves(ask, v1alpha1.RequestRejected)
	})

	It("chats, answers, rejects and stops in the Playground, and a reload loses nothing", func() {
		seen := make(chan struct{})
		release := sync.OnceFunc(func() { close(seen) })
		defer release()
		ask := Turn(Call("ask_question", `{"question":"Refund or replace?","choices":["Refund","Replace"]}`))
		ask.Text, ask.Midway = "Checking the order first.", func() { <-seen }
		alice := signIn(w.Alice)
		alice.open("/playground?agent=" + w.Namespace + "/support")
		alice.check("playground-new")
		alice.write("Message", w.Model.Script(ask, refund(), Turn(Call("delete_order", `{}`))))
		alice.enter()
		alice.sees("Checking")
		release()
		alice.sees("Refund or replace?")
		alice.check("playground-question")
		alice.write("Or in your own words", "Refund half")
		alice.enter()
		alice.sees("A refund cannot be taken back.")
		alice.do(chromedp.Reload())
		alice.sees("Checking the order first.", "A refund cannot be taken back.")
		alice.check("playground")
		alice.write("Message", "yes")
		alice.enter()
		alice.sees("A message decides nothing")
		alice.write("Reason", "Too much")
		alice.press("Reject")
		alice.sees("shop.delete_order")
		alice.press("Stop")
		alice.sees("Cancelled")
		told := w.Model.Requests("task 0")[2].Turns
		Expect(append(told[0].Results, told[1].Results...)).To(HaveExactElements(ContainSubstring("Refund half"), HaveSuffix("rejected it.\nToo much")))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("reads a tool's rules, is warned, and runs it from a form", func() {
		w.Bind("holdpoint-tool-runner", w.Alice)
		alice := signIn(w.Alice)
		alice.open("/tools?agent=" + w.Namespace + "/support")
		alice.sees("required", "none", "A refund cannot be taken back.")
		alice.check("tools")
		alice.press("shop.issue_refund")
		alice.sees("This runs the real tool at once.", "Agent/support")
		alice.check("tool")
		alice.write("order", "A-7")
		alice.write("amount", "12.50")
		alice.press("Run now")
		alice.sees("issue_refund done")
		Expect(w.Shop.Calls()).To(ConsistOf(HaveField("Args", MatchJSON(`{"order":"A-7","amount":12.5}`))))
		Expect(w.Requests()).To(BeEmpty())
	})
})

var _ = It("shows as text all that a model or a tool says", func() {
	const hostile = "<img src=/planted onerror=alert(1)></pre></textarea><script>alert(1)</script> ![x](/planted) \"'\u202egnp.exe\u2066"
	quoted, _ := json.Marshal(hostile)
	fill := func(text string) string { return strings.ReplaceAll(text, "$", string(quoted)) }
	w.Shop.Add(&mcp.Tool{Name: "issue_refund", Description: hostile, InputSchema: json.RawMessage(fill(
		`{"type":"object","properties":{$:{"description":$},"kind":{"enum":[$]}}}`))})
	w.Shop.On("get_order", Answers(hostile))
	w.Server()
	w.Agent(`{questions: {}, rules: [{tools: [shop.issue_refund], approval: Requester, titleExpression: args.note, reasonExpression: args.note}]}`)
	w.Bind("holdpoint-tool-runner", w.Alice)
	first := Turn(Call("get_order", fill(`{$:[$,{$:$}]}`)), Call(hostile, `{}`))
	first.Text = hostile
	client := w.API(w.Alice)
	session := client.Send(201, "POST /sessions", fill(`{"agentId":"support","title":$}`)).Get(".id")
	run := w.Track(client.Stream(fmt.Sprintf(`{"message":%q,"sessionId":%q,"stream":true}`, w.Model.Script(first, Turn(
		Call("issue_refund", fill(`{"note":$,$:$}`)), Call("ask_question", fill(`{"id":$,"question":$,"choices":[{"label":$,"value":"v"},$]}`)),
	)), session)).Until("tool_approval_request").Get(".approval.runId"))
	paths := []string{"/", "/runs/$/" + run.Name, "/playground/$/" + session, "/tools?agent=$/support", "/tools/$/support/issue_refund"}
	for _, request := range run.Waits(2) {
		folder := map[string]string{v1alpha1.KindToolApproval: "/approvals/$/", v1alpha1.KindToolQuestion: "/questions/$/"}[request.Ref().Kind]
		paths = append(paths, folder+request.GetName())
	}
	alice := signIn(w.Alice)
	for i, path := range paths {
		alice.open(strings.ReplaceAll(path, "$", w.Namespace))
		alice.sees("<img src=/planted")
		alice.eval(`document.querySelectorAll("details").forEach(d => d.open = true)`)
		Expect(alice.eval(`document.querySelectorAll("main img, main script, [onerror], [href*=planted]").length`)).To(Equal("0"), path)
		Expect(alice.eval(`document.documentElement.textContent`)).NotTo(Or(ContainSubstring("\u202e"), ContainSubstring("\u2066")), path)
		alice.check(fmt.Sprint("hostile-", i))
	}
})
