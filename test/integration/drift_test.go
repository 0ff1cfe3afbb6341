package integration

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("Every way in does the same", onEveryWay(func(in way) {
	It("when a threshold's condition is false: the audit line names that rule", func() {
		in.agent(holdOverHundred)
		Expect(in.call(refund(`{"amount":20}`)).told()).To(Equal(refunded))
		Eventually(w.Manager.Audit).WithArguments(w.Namespace).Should(ContainElement(And(
			HaveField("Kind", audit.Verdict), HaveField("Tool", HaveSuffix(".issue_refund")), HaveField("Rules", ConsistOf(MatchRegexp(`^Agent/\w+ rules\[0\]$`))))))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("when an approved call's approval is deleted a moment after the claim: it does not run", func() {
		in.agent()
		call := in.call(fiveHundred)
		approval := call.held()
		claim := w.Manager.Proxy.HoldAfter(claimOf(approval))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		claim.Await()
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		claim.Release()
		Expect(call.told()).To(say("was not run", "deleted"))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	if !in.hasRun() {
		return
	}

	if !in.nested { // a sub-agent's hook ends only the sub-agent's run
		It("when the hook answers cancel: the run ends", func() {
			in.agent(holdNothing, `hook: {url: "`+Serve(hookSays(`{"verdict":"cancel","reason":"Out of budget."}`)).URL+`"}`)
			Expect(in.call(fiveHundred).run.Reaches(v1alpha1.RunCancelled)).To(And(HaveField("Reason", "HookCancelled"), HaveField("Message", say("Out of budget."))))
			Expect(w.Shop.Calls()).To(BeEmpty())
		})
	}

	It("when the run cannot be read after the claim: the claim is released, and the call runs later", func() {
		in.agent()
		call := in.call(fiveHundred)
		approval := call.held()
		claim := w.Manager.Proxy.HoldAfter(claimOf(approval))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		claim.Await()
		release := w.Manager.Proxy.HoldAfter(w.Stores("claim", `"state":"Undelivered"`))
		mend := w.Manager.Proxy.Fail(Sent(http.MethodGet, w.Namespace+"/agentruns/"+approval.Spec.RunRef.Name))
		claim.Release()
		release.Await()
		mend()
		Expect(w.Shop.Calls()).To(BeEmpty())
		release.Release()
		Expect(call.told()).To(Equal(refunded))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("when the run is deleted after the approval: the approval gets an outcome", func() {
		in.agent()
		call := in.call(fiveHundred)
		approval := call.held()
		claim := w.Manager.Proxy.HoldBefore(claimOf(approval))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		claim.Await()
		Expect(w.Owner.Delete(w.Ctx, &v1alpha1.AgentRun{ObjectMeta: w.Meta(approval.Spec.RunRef.Name)})).To(Succeed())
		w.PassTime(time.Minute)
		// A run's claim would have been in its journal, which goes with the run. A pod's calls have logs of their own.
		Expect(w.Outcome(approval).State).To(Equal(map[bool]v1alpha1.ExecutionState{false: v1alpha1.ExecutionUnknown, true: v1alpha1.ExecutionRefused}[in.inPod]))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})
}))

var _ = It("A sub-agent is followed when the manager dies before noting its run, and its approval then expires", func() {
	w.Server()
	w.Put(w.Object(v1alpha1.KindAgent, "billing", BaseAgent))
	w.Agent(`{toolServerRefs: null, agentRefs: [{name: billing}], rules: [{tools: [agent.billing], approval: Requester, expiresAfter: 1m}]}`)
	task := w.Model.Script(bigRefund(), scripted.Reply{Text: "refunded"})
	run := w.Run(Turn(Call("billing", fmt.Sprintf(`{"input":%q}`, task))))
	delegation := run.Approval()
	creation := w.Manager.Proxy.HoldAfter(Sent(http.MethodPost, w.Namespace+"/agentruns"))
	Expect(w.Approve(w.Alice, delegation)).To(Succeed())
	creation.Await()
	w.PassTime(5 * time.Minute)

	childsCall := approvalWithArgs(`{"amount":500}`)
	Expect(run.Approval().Name).To(Equal(childsCall.Name))
	Expect(w.Now(delegation).Execution.State).To(Equal(v1alpha1.ExecutionStarted))
	Expect(w.Approve(w.Alice, childsCall)).To(Succeed())
	Expect(run.Succeeds()).To(Equal([]string{"refunded"}))
	Expect(w.Outcome(delegation).State).To(Equal(v1alpha1.ExecutionSucceeded))
	Expect(w.Shop.Calls()).To(HaveLen(1))
})

var _ = Describe("A request that names a run", func() {
	var run *Run
	BeforeEach(func() {
		w.AllowWorkloads()
		w.Server()
		w.Agent(Workload)
		run = w.Run()
		run.Pod()
	})
	requests := func(spec v1alpha1.RequestSpec) []client.Object {
		spec.RunRef = new(run.Ref())
		return []client.Object{
			&v1alpha1.ToolApproval{ObjectMeta: w.Meta("approval"), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.go", RequestSpec: spec}},
			&v1alpha1.ToolQuestion{ObjectMeta: w.Meta("question"), Spec: v1alpha1.ToolQuestionSpec{RequestSpec: spec,
				Questions: []v1alpha1.Question{{ID: "size", Question: "Which size?", Choices: []v1alpha1.Choice{{Label: "S", Value: "S"}}}}}},
		}
	}

	It("is refused if the run is someone else's", func() {
		for _, request := range requests(v1alpha1.RequestSpec{}) {
			Expect(w.Bob.Create(w.Ctx, request)).To(refuse("is not bob's", "leave spec.runRef out"))
			Expect(w.Alice.Create(w.Ctx, request)).To(Succeed())
		}
		run.Waits(2)
	})

	It("does not count as the run's if it passes for a restored copy", func() {
		thaw := w.Manager.Proxy.Fail(Sent(http.MethodPut, w.Namespace+"/tool")) // so that the copies stay pending
		defer thaw()
		for _, request := range requests(v1alpha1.RequestSpec{Origin: v1alpha1.Origin{CreatedBy: "someone"}}) {
			Expect(w.Bob.Create(w.Ctx, request)).To(Succeed())
		}
		id := w.API(w.StartPod(run.Pod())).Post("/asks", `{"name":"go","key":"1"}`).Get(".id")
		Expect(run.Waits(1)[0].GetName()).To(Equal(id))
	})
})

var _ = It("A suspended workload's approved call waits with nothing stored, and runs when the run goes on", func() {
	w.AllowWorkloads()
	w.Server()
	w.Agent(Workload, `gateway: {hold: 1s, execute: OnApproval}`)
	run := w.Run()
	Expect(w.Gateway(w.StartPod(run.Pod())).Call("issue_refund", `{}`)).To(say("Pending"))
	Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
	run.Reaches(v1alpha1.RunSuspended)
	stored, approval := len(storedSegments()), onlyRequest[*v1alpha1.ToolApproval]()
	Expect(w.Approve(w.Alice, approval)).To(Succeed())
	Consistently(storedSegments, "1s").Should(HaveLen(stored))
	Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
	Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
	Expect(w.Shop.Calls()).To(HaveLen(1))
})

var _ = Describe("A call that may have acted", func() {
	It("is not said to have run nothing when its caller loses the Agent before the retry", func() {
		w.Setup(`{tools: [issue_refund], retry: Idempotent}`, "")
		w.Shop.DropReplies("issue_refund", 1)
		w.Shop.On("issue_refund", func(context.Context, ToolCall) *mcp.CallToolResult {
			defer GinkgoRecover()
			w.Revoke(w.Alice)
			return Text(refunded)
		})
		told := meanwhile(func(ctx context.Context) (string, error) { return w.Gateway(w.Alice).Try(ctx, "issue_refund", `{}`) })
		approveAll(1)
		Expect(told()).To(And(say("may have acted"), Not(say("ran nothing"))))
	})

	It("goes on in the runner, with no Agent named, once its server is back", func() {
		w.Server(`rules: [{tools: [issue_refund], retry: Idempotent}]`)
		w.Bind("holdpoint-tool-runner", w.Alice)
		w.Shop.DropReplies("issue_refund", 1)
		release := w.Manager.Proxy.HoldAfter(w.Stores("claim", `"message"`))
		told := meanwhile(func(ctx context.Context) (string, error) { return refundInRunner(ctx, w.Alice, w.Manager) })
		release.Await()
		w.Shop.Down()
		logReads := func() int { return len(w.Manager.Proxy.Seen(w.Namespace + "/runjournals/call-")) }
		reads := logReads()
		release.Release()
		Eventually(logReads).Should(BeNumerically(">", reads), "it has found the server down, and has paused")
		w.Shop.Up()
		Expect(told()).To(say(refunded))
	})
})

var _ = It("A caller's outcome reaches its approval through a replica that has not yet seen the decision", func() {
	w.Setup("", "")
	const call = `{"tool":"drop","args":{},"key":"1"}`
	alice := w.API(w.Alice)
	id := alice.Post("/agents/support/calls", call).Get(".id")
	second := w.AnotherManager("second")
	second.Start()
	second.BlindTo("toolapprovals") // it has listed the approval as pending, and hears no more
	atSecond := func(path, body string) (string, error) {
		_, reply, err := post(w.Ctx, second.HTTP+"/api/"+w.Namespace+path, alice.Header, body)
		return reply, err
	}
	approval := onlyRequest[*v1alpha1.ToolApproval]()
	Expect(w.Approve(w.Alice, approval)).To(Succeed())
	Expect(alice.Post("/agents/support/calls?wait=1m", call).Get(".status")).To(Equal("run"))
	Expect(atSecond("/calls/"+id+"/outcome", `{"status":"succeeded"}`)).NotTo(say("error"))
	Expect(w.Now(approval).Execution.State).To(Equal(v1alpha1.ExecutionSucceeded))
})
