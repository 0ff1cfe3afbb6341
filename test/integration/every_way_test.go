package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const (
	holdOverHundred = `rules: [{tools: [$TOOLS.issue_refund], when: "args.amount > 100", approval: Requester}]`
	holdNothing     = `rules: [{tools: ["*"], approval: None}]`
	refunded        = "issue_refund done"
)

var fiveHundred = refund(`{"amount":500}`)

var _ = Describe("Nothing runs without consent", onEveryWay(func(in way) {
	AfterEach(func() { Expect(w.Shop.Calls()).To(BeEmpty()) })

	It("when the guarding rule is deleted before the rejection", func() {
		in.agent(holdOverHundred)
		call := in.call(fiveHundred)
		approval := call.held()
		in.agent(holdNothing)
		Expect(w.Reject(w.Alice, approval, "no")).To(Succeed())
		Expect(call.told()).To(Equal(in.word("no", rejectedFor)))
	})

	It("when the arguments are not one sound object, and nobody is asked", func() {
		in.agent(holdNothing)
		for _, args := range []string{`{"amount": 50`, `null`, `[]`, `refund it`, `{"amount": 1, "amount": 5000}`} {
			if args == "null" && strings.Contains(in.name, "gateway") { // there it means no arguments
				continue
			}
			if in.wraps && json.Valid([]byte(args)) && args[0] != '{' {
				continue
			}
			Expect(in.call(refund(args)).told()).To(MatchRegexp("(?i)JSON|duplicate|malformed"), args)
		}
		Expect(w.Requests()).To(BeEmpty())
	})

	It("when a condition cannot be evaluated", func() {
		in.agent(holdOverHundred)
		for _, args := range []string{`{"amount":"5000"}`, `{}`, `{"amount":1,"Amount":5000}`} {
			in.call(refund(args))
		}
		Eventually(w.Requests).Should(And(HaveLen(3), HaveEach(HaveField("Spec.Details", say("could not be evaluated")))))
	})

	It("when a small-amount rule before the catch-all for finance fails, and the requester approves", func() {
		in.agent(`rules: [{tools: [$TOOLS.issue_refund], when: "args.amount <= 100", approval: Requester}, {tools: ["*"], approval: Always, approvers: {groups: [finance]}}]`)
		approval := in.call(refund(`{"amount":"5000"}`)).held()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(w.Now(approval)).To(And(HaveField("Phase", v1alpha1.RequestPending), HaveField("Message", say("finance"))))
	})

	It("when the Agent says None to what a policy holds and to what is denied", func() {
		const deny = `{tools: ["*delete_order"], approval: Deny, rejectMessage: Orders are kept.}`
		if in.local {
			w.Policy("orders", deny)
		} else {
			w.Server("rules: [" + deny + "]")
		}
		in.agent(holdNothing)
		w.Policy("refunds", `{tools: ["*.issue_refund"], approval: Requester}`)
		Expect(in.call(Call("delete_order", `{}`)).told()).To(Equal(in.word("Orders are kept.", deniedFor)))
		in.call(fiveHundred).held()
	})

	It("when a tool is newer than the rules, and calls itself read-only", func() {
		in.agent(holdOverHundred)
		w.Shop.Add(&mcp.Tool{Name: "wipe", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}})
		w.Server(Stateless)
		Expect(in.call(Call("wipe", `{}`)).held().Spec.Rules).To(Equal([]string{"default"}))
	})

	It("when the hook fails", func() {
		for cause, answer := range map[string]http.HandlerFunc{
			"HTTP 500":       modelAnswers(500, "application/json", `{"verdict":"run"}`),
			`"allow" is not`: hookSays(`{"verdict":"allow"}`),
			"did not answer": func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Second) },
		} {
			in.agent(holdNothing, `hook: {timeout: 1s, url: "`+Serve(answer).URL+`"}`)
			Expect(in.call(fiveHundred).told()).To(say("was not run", cause))
		}
	})

	It("when someone makes an easier approval under the gate's name first", func() {
		in.agent()
		var gates v1alpha1.ToolApproval
		creation := w.Manager.Proxy.HoldBefore(func(r Request) bool {
			return Sent("POST", w.Namespace+"/toolapprovals")(r) && json.Unmarshal([]byte(r.Body), &gates) == nil
		})
		call := in.call(fiveHundred)
		creation.Await()
		forged := gates.DeepCopy()
		forged.Spec.Origin = v1alpha1.Origin{}
		forged.Spec.Requirements = []v1alpha1.Requirement{{Approvers: v1alpha1.Approvers{People: v1alpha1.People{Users: []string{"bob"}}}}}
		Expect(w.Alice.Create(w.Ctx, forged.DeepCopy())).To(refuse("only the gate", "ask.<name>"))
		forged.Spec.Tool = "ask." + forged.Spec.Tool
		Expect(w.Alice.Create(w.Ctx, forged)).To(Succeed())
		Expect(w.Approve(w.Bob, forged)).To(Succeed())
		creation.Release()
		Expect(call.told()).To(say("someone else has taken the name"))
	})

	It("when its approval is deleted, and comes back from a backup", func() {
		in.agent()
		call := in.call(fiveHundred)
		approval := call.held()
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		Expect(call.told()).To(say("cancelled", "deleted"))
		restored := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(approval.Name), Spec: approval.Spec}
		Expect(w.Admin.Create(w.Ctx, restored)).To(Succeed())
		Expect(w.Approve(w.Alice, restored)).To(refuse("restored from a copy"))
		w.Resolves(restored, v1alpha1.RequestCancelled)
	})

	It("when another user, an admin or the caller's own token decides for the requester", func() {
		in.agent()
		approval := in.call(fiveHundred).held()
		for _, user := range []*User{w.Bob, w.Admin} {
			Expect(w.Approve(user, approval)).To(refuse("waits for alice"))
		}
		Expect(w.Approve(w.Robot(), approval)).NotTo(Succeed())
	})

	It("when an approver loses the role before the call", func() {
		in.agent("rules: [" + twoOfFinance + "]")
		call := in.call(fiveHundred)
		approval := call.held()
		Expect(w.Approve(w.Bob, approval)).To(Succeed())
		w.Revoke(w.Bob)
		Expect(w.Approve(w.Carol, approval)).To(Succeed())
		Expect(call.told()).To(say("bob approved it, and is no longer allowed to"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionRefused))
	})

	It("when the requester is a service account, whose stand-ins are asked if it has any", func() {
		robot := w.Robot()
		in.agent()
		Expect(in.callAs(robot, fiveHundred).told()).To(say("service account", "fallbackApprovers"))
		in.agent(`fallbackApprovers: {groups: [finance]}`)
		Expect(in.callAs(robot, fiveHundred).held().Spec.Deciders).To(say("finance"))
	})

	It("when the deadline passes while the manager is down", func() {
		in.agent(`rules: [{tools: ["*"], expiresAfter: 2s}]`)
		call := in.call(fiveHundred)
		approval := onlyRequest[*v1alpha1.ToolApproval]()
		w.Manager.Kill()
		Eventually(time.Now).Should(BeTemporally(">", approval.Spec.ExpiresAt.Time))
		timingOut := w.Manager.Proxy.HoldBefore(Sent("PUT", approval.Name+"/status"))
		w.Manager.Start()
		timingOut.Await()
		Expect(w.Approve(w.Alice, approval)).To(refuse("expired at"))
		timingOut.Release()
		w.Resolves(approval, v1alpha1.RequestTimedOut)
		Expect(call.told()).To(say("Nobody responded within 2s"))
	})

	It("when the Agent is deleted", func() {
		in.agent()
		call := in.call(fiveHundred)
		approval := call.held()
		Expect(w.Owner.Delete(w.Ctx, &v1alpha1.Agent{ObjectMeta: w.Meta(approval.Spec.AgentRef.Name)})).To(Succeed())
		w.Resolves(approval, v1alpha1.RequestCancelled)
		if !in.hasRun() {
			Expect(call.told()).To(MatchRegexp("cancelled|does not exist"))
		}
	})

	if in.hasRun() {
		It("when its run is stopped", func() {
			in.agent()
			call := in.call(fiveHundred)
			approval := call.held()
			Expect(call.run.Patch(`{"stop":true}`)).To(Succeed())
			Expect(w.Approve(w.Alice, approval)).To(refuse("stopped"))
			w.Resolves(approval, v1alpha1.RequestCancelled)
			call.run.Reaches(v1alpha1.RunCancelled)
		})

		It("when its run is stopped a moment after the claim", func() {
			in.agent()
			call := in.call(fiveHundred)
			approval := call.held()
			claim := w.Manager.Proxy.HoldAfter(claimOf(approval))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			claim.Await()
			Expect(call.run.Patch(`{"stop":true}`)).To(Succeed())
			claim.Release()
			Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionRefused), HaveField("Message", say("its run was stopped"))))
		})
	}

	if !in.local {
		It("when its ToolServer's URL is swapped", func() {
			in.agent()
			call := in.call(fiveHundred)
			approval := call.held()
			w.Server(Stateless)
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(call.told()).To(say("was not run", "have changed"))
			Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionRefused))
		})
	}
}))

var _ = Describe("What was shown runs once", onEveryWay(func(in way) {
	BeforeEach(func() { in.agent() })
	AfterEach(func() {
		Expect(w.Shop.Calls()).To(HaveLen(1))
		Expect(len(w.Requests())).To(BeNumerically("<=", 1))
	})

	It("byte for byte", func() {
		const args = `{"z":9007199254740993,"a":1.10,"note":"<b> & 👩‍🚀 \u00e9"}`
		call := in.call(refund(args))
		approval := call.held()
		Expect(approval.Spec.Args).To(Equal(args))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(call.told()).To(Equal(refunded))
		Expect(w.Shop.Calls()[0].Args).To(Equal(args))
	})

	It("through a kill while it waits, a start with no policies loaded, and a kill after the decision", func() {
		in.agent(holdNothing)
		w.Policy("all", `{tools: ["*.issue_refund"], approval: Requester}`)
		creation := w.Manager.Proxy.HoldBefore(Sent("POST", w.Namespace+"/toolapprovals"))
		call := in.call(fiveHundred)
		creation.Await()
		w.Manager.Kill()
		policies := w.Manager.Proxy.HoldBefore(Sent("GET", "/approvalpolicies"))
		w.Manager.Launch()
		policies.Await()
		Consistently(w.Shop.Calls, "500ms").Should(BeEmpty())
		policies.Release()
		w.Manager.AwaitReady()

		approval := call.held()
		w.Manager.Restart()
		claim := w.Manager.Proxy.HoldBefore(claimOf(approval))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		claim.Await()
		w.Manager.Restart()
		Expect(call.told()).To(Equal(refunded))
	})

	if in.local {
		It("when its caller starts again, and again after its claimed approval is deleted and the manager is killed", func() {
			call := in.call(fiveHundred)
			approval := call.held()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(call.told()).To(Equal(refunded))
			Expect(call.again().told()).To(say("already been let through"))
			Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
			w.Manager.Restart()
			Expect(call.again().told()).To(say("already been let through"))
			Expect(w.Requests()).To(BeEmpty())
		})
		return
	}

	It("when its claimed approval is deleted and the manager is killed", func() {
		w.Server(`timeout: 2s`)
		DeferCleanup(w.Shop.Block("issue_refund"))
		call := in.call(fiveHundred)
		approval := call.held()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Eventually(w.Shop.Calls).Should(HaveLen(1))
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		w.Manager.Restart()
		Expect(call.told()).To(say("outcome of this call is unknown"))
		if in.inPod {
			Expect(call.again().told()).To(say("outcome of this call is unknown"))
		}
		Expect(w.Requests()).To(BeEmpty())
	})

	It("and is Unknown when the tool acts and drops the connection", func() {
		w.Shop.DropReplies("issue_refund", 1)
		call := in.call(fiveHundred)
		approval := call.held()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(call.told()).To(say("outcome of this call is unknown"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionUnknown))
	})

	if in.nested || in.inPod { // crash_test.go and gateway_hold_test.go have the other two, with retries
		It("and is Unknown after a kill during the call", func() {
			w.Server(`timeout: 2s`)
			DeferCleanup(w.Shop.Block("issue_refund"))
			call := in.call(fiveHundred)
			Expect(w.Approve(w.Alice, call.held())).To(Succeed())
			Eventually(w.Shop.Calls).Should(HaveLen(1))
			w.Manager.Restart()
			Expect(call.told()).To(say("outcome of this call is unknown"))
		})
	}
}))
