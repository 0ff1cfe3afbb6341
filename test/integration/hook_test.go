package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

type hookCall struct {
	Tool, Agent, Run string
	Args             json.RawMessage
	Requester        v1alpha1.Identity
	Context          map[string]string
	Recheck          bool
	ApprovedBy       []string
}

// serveHook gives the agent a hook, and lists what it is sent.
func serveHook(rules string, answer func(hookCall) http.HandlerFunc) func() []hookCall {
	var (
		mu    sync.Mutex
		calls []hookCall
	)
	server := Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var call hookCall
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &call)
		mu.Lock()
		calls = append(calls, call)
		mu.Unlock()
		answer(call)(rw, r)
	}))
	w.Server()
	w.Agent(`{questions: {}, hook: {url: "`+server.URL+`", timeout: 1s}}`, "rules: ["+rules+"]")
	return func() []hookCall {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(calls)
	}
}

func hookSays(body string) http.HandlerFunc {
	return modelAnswers(http.StatusOK, "application/json", body)
}

func always(answer http.HandlerFunc) func(hookCall) http.HandlerFunc {
	return func(hookCall) http.HandlerFunc { return answer }
}

var _ = Describe("A hook", func() {
	It("is told the call, waives nothing by saying run, and is asked again after the approval", func() {
		calls := serveHook("", always(hookSays(`{"verdict":"run"}`)))
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Context: v1alpha1.Context{"ticket": "T-19"}}, Turn(refund(`{"amount":9007199254740993}`)))
		approval := run.Approval()
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		run.Succeeds()
		Expect(calls()).To(HaveExactElements(
			And(HaveField("Recheck", false), HaveField("Tool", "shop.issue_refund"), HaveField("Run", run.Name), HaveField("Requester.Username", "alice"),
				HaveField("Args", BeEquivalentTo(`{"amount":9007199254740993}`)), HaveField("Context", HaveKeyWithValue("ticket", "T-19"))),
			And(HaveField("Recheck", true), HaveField("ApprovedBy", ConsistOf("alice"))),
		))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("skips a call or a question, with its reason as the result", func() {
		serveHook(runEverything, always(hookSays(`{"verdict":"skip","reason":"Cached."}`)))
		Expect(w.Run(bigRefund(), askSizeAndColour()).Succeeds()).To(Equal([]string{"Cached.", "Cached."}))
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Requests()).To(BeEmpty())
	})

	It("cancels the run, and with it the turn's other calls", func() {
		serveHook("", func(call hookCall) http.HandlerFunc {
			if call.Tool == "shop.delete_order" {
				return hookSays(`{"verdict":"cancel","reason":"fraud"}`)
			}
			return hookSays(`{"verdict":"run"}`)
		})
		run := w.Run(Turn(refund(`{}`), Call("delete_order", `{}`), Call("get_order", `{}`)))
		Expect(run.Reaches(v1alpha1.RunCancelled)).To(And(HaveField("Reason", "HookCancelled"), HaveField("Message", say("fraud"))))
		w.Resolves(w.Requests()[0], v1alpha1.RequestCancelled)
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("holds a tool that the registry shows as none", func() {
		serveHook("", always(hookSays(`{"verdict":"requestApproval","reason":"A VIP's order.","rejectMessage":"Leave it."}`)))
		Expect(w.CLI(w.Alice, "tools", "support").OK()).To(MatchRegexp(`shop.get_order +none`))
		run := w.Run(Turn(Call("get_order", `{"n":1}`), Call("get_order", `{"n":2}`)))
		approvals := run.Approvals(2)
		Expect(approvals[0].Spec.Reason).To(Equal("A VIP's order."))
		Expect(w.Approve(w.Alice, approvals[0])).To(Succeed())
		Expect(w.Reject(w.Alice, approvals[1], "")).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"get_order done", rejectedFor("Leave it.")}))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("adds its hold to the rules', in one approval, and is not asked about what they deny", func() {
		calls := serveHook(twoOfFinance+`, {tools: ["*.delete_order"], approval: Deny}`, always(hookSays(`{"verdict":"requestApproval"}`)))
		run := w.Run(Turn(Call("delete_order", `{}`)), bigRefund())
		Expect(run.Approval().Spec.Deciders).To(Equal("2 of group finance (not the requester) and alice"))
		Expect(calls()).To(HaveLen(1))
	})

	DescribeTable("refuses an approved refund at the recheck",
		func(rules string, approvers func() []*User, recheck http.HandlerFunc, cause string) {
			serveHook(rules, func(call hookCall) http.HandlerFunc {
				if call.Recheck {
					return recheck
				}
				return hookSays(`{"verdict":"run"}`)
			})
			run := w.Run(bigRefund())
			approval := run.Approval()
			for _, user := range approvers() {
				Expect(w.Approve(user, approval)).To(Succeed())
			}
			Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionRefused), HaveField("Message", say(cause))))
			Expect(w.Shop.Calls()).To(BeEmpty())
		},
		Entry("when the order has changed", "", alice, hookSays(`{"verdict":"skip","reason":"The order has changed."}`), "The order has changed."),
		Entry("when it cancels", "", alice, hookSays(`{"verdict":"cancel","reason":"fraud"}`), "fraud"),
		Entry("when it fails", "", alice, modelAnswers(500, "text/plain", ""), "HTTP 500"),
		Entry("when it now wants the requester too", twoOfFinance, func() []*User { return []*User{w.Bob, w.Carol} },
			hookSays(`{"verdict":"requestApproval"}`), "asks for more"),
	)

	DescribeTable("refuses the call when it fails, with the cause",
		func(answer http.HandlerFunc, cause string) {
			serveHook(runEverything, always(answer))
			Expect(w.Run(bigRefund()).Succeeds()).To(HaveExactElements(say("was not run", cause)))
			Expect(w.Shop.Calls()).To(BeEmpty())
			Expect(w.Requests()).To(BeEmpty())
		},
		Entry("a timeout", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "did not answer within 1s"),
		Entry("a 500 that says run", modelAnswers(500, "application/json", `{"verdict":"run"}`), "HTTP 500"),
		Entry("a dropped connection", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "the hook failed"),
		Entry("an unknown verdict", hookSays(`{"verdict":"allow"}`), `"allow" is not`),
		Entry("no verdict", hookSays(`{}`), `"" is not`),
		Entry("two verdicts", hookSays(`{"verdict":"skip","verdict":"run"}`), "not JSON"),
		Entry("an empty body", hookSays(``), "not JSON"),
	)
})

func alice() []*User { return []*User{w.Alice} }
