package integration

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/sdk"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// pendingRequest waits for the one request that is pending.
func pendingRequest[R v1alpha1.Request]() R {
	GinkgoHelper()
	var pending []v1alpha1.Request
	Eventually(func() []v1alpha1.Request {
		pending = slices.DeleteFunc(w.Requests(), func(r v1alpha1.Request) bool { return r.RequestStatus().Phase != v1alpha1.RequestPending })
		return pending
	}).Should(HaveLen(1))
	return pending[0].(R)
}

var _ = Describe("The gateway, for a held call,", func() {
	const args, done = `{"order":"42","amount":500}`, "issue_refund done"
	var alice Gateway
	BeforeEach(func() {
		w.Server(`timeout: 1m`)
		w.Agent(`{model: null, gateway: {hold: 1s}, questions: {}}`)
		alice = w.Gateway(w.Alice)
	})
	held := func(caller Gateway) *v1alpha1.ToolApproval {
		GinkgoHelper()
		Expect(caller.Call("issue_refund", args)).To(And(HavePrefix("error: Pending"), say("Repeat the same call"), Not(say("approve"))))
		return pendingRequest[*v1alpha1.ToolApproval]()
	}
	settled := func(caller Gateway) (text string) {
		GinkgoHelper()
		Eventually(func() string { text = caller.Call("issue_refund", args); return text }).ShouldNot(HavePrefix("error: Pending"))
		return text
	}
	waiting := func(caller Gateway) func() (string, error) {
		return meanwhile(func(ctx context.Context) (string, error) { return caller.Try(ctx, "issue_refund", args) })
	}
	secondReplica := func() Gateway {
		second := w.AnotherManager("second")
		second.Start()
		return alice.On(second)
	}

	It("joins repeats to one approval, runs what was shown when its caller is back, and then asks afresh", func() {
		approval := held(alice)
		w.Manager.Restart()
		Expect(alice.Call("issue_refund", `{"amount": 500.0, "order":"42"}`)).To(HavePrefix("error: Pending"))
		Expect(w.Requests()).To(HaveLen(1))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(alice.Call("delete_order", `{}`)).To(HavePrefix("error: Pending")) // a second goes by
		Expect(w.Reject(w.Alice, pendingRequest[*v1alpha1.ToolApproval](), "")).To(Succeed())
		Expect(w.Shop.Calls()).To(BeEmpty())

		Expect(settled(alice)).To(Equal(done))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		Expect(held(alice).Spec).To(And(HaveField("Attempt", int32(2)), HaveField("Details", say(approval.Name, "approved by alice", "Succeeded"))))
		Expect(w.Shop.Calls()).To(HaveExactElements(And(HaveField("Args", args), HaveField("Key", string(approval.UID)))))
	})

	It("runs at once with execute: OnApproval, and keeps the result through a restart", func() {
		w.Agent(`gateway: {hold: 1s, execute: OnApproval}`)
		approval := held(alice)
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		w.Manager.Restart()
		Expect(settled(alice)).To(Equal(done))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("runs only the call of the caller who was approved", func() {
		approval, robot := held(alice), w.Robot()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		w.Grant(robot, May("represent", "users", "alice"))
		other := w.Gateway(robot)
		other.Header.Set("Holdpoint-Requester", "alice")
		Expect(w.Approve(robot, held(other))).NotTo(Succeed())
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(settled(alice)).To(Equal(done))
		held(other)
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("runs once when its client times out as the tool runs, and retries on another replica", func() {
		second, release := secondReplica(), w.Shop.Block("issue_refund")
		Expect(w.Approve(w.Alice, held(alice))).To(Succeed())
		ctx, giveUp := context.WithCancel(w.Ctx)
		first := meanwhile(func(context.Context) (string, error) { return alice.Try(ctx, "issue_refund", args) })
		Eventually(w.Shop.Calls).Should(HaveLen(1))
		giveUp()
		_, _ = first()
		Expect(second.Call("issue_refund", args)).To(HavePrefix("error: Pending"))
		release()
		Expect(settled(second)).To(Equal(done))
		Expect(w.Shop.Calls()).To(HaveLen(1))
		Expect(w.Requests()).To(HaveLen(1))
	})

	It("runs once for many repeats that wait on two replicas, and asks the API server nothing while they wait", func() {
		w.Agent(`gateway: {hold: 1m}`)
		second := secondReplica()
		var results []func() (string, error)
		var open sync.WaitGroup
		for i := range 16 {
			caller := []Gateway{alice, second}[i%2]
			open.Add(1)
			results = append(results, meanwhile(func(ctx context.Context) (string, error) {
				return caller.Try(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: open.Done}), "issue_refund", args)
			}))
		}
		open.Wait()
		reads := func() []Request {
			return slices.DeleteFunc(w.Manager.Proxy.Seen(w.Namespace), func(r Request) bool { return r.Method != "GET" })
		}
		Eventually(func(g Gomega) { g.Consistently(reads, "1s").Should(HaveLen(len(reads()))) }).Should(Succeed(), "once all have arrived")
		Expect(w.Approve(w.Alice, onlyRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		for _, result := range results {
			Expect(result()).To(Equal(done))
		}
		Expect(w.Shop.Calls("issue_refund")).To(HaveLen(1))
	})

	DescribeTable("does not run for a request that was cancelled and left open", func(elsewhere bool) {
		w.Agent(`gateway: {hold: 1m}`)
		alice.Header.Set("Mcp-Session-Id", "one")
		told := alice
		if elsewhere {
			told = secondReplica()
		}
		abandoned := waiting(alice)
		approval := pendingRequest[*v1alpha1.ToolApproval]()
		api := w.API(w.Alice).On(told.Manager)
		Eventually(func() JSON { return api.Get("/approvals") }).Should(say(approval.Name))
		Expect(told.Send(w.Ctx, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)).Error().NotTo(HaveOccurred())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(abandoned()).To(HavePrefix("error: Pending"))
		Expect(w.Shop.Calls()).To(BeEmpty())
		alice.Header.Set("Mcp-Session-Id", "two")
		Expect(settled(alice)).To(Equal(done))
	}, Entry("on its own replica", false), Entry("on another", true))

	DescribeTable("runs at most once when the manager is killed", func(trap func(*Proxy) *Trap, calls int, told string) {
		w.Server(`timeout: 1s`)
		Expect(w.Approve(w.Alice, held(alice))).To(Succeed())
		sprung := trap(w.Manager.Proxy)
		waiting(alice)
		sprung.Await()
		w.Manager.Restart()
		Expect(settled(alice)).To(say(told))
		Expect(w.Shop.Calls()).To(HaveLen(calls))
		Expect(w.Requests()).To(HaveLen(1))
		w.Outcome(onlyRequest[*v1alpha1.ToolApproval]())
	},
		Entry("before the claim", func(p *Proxy) *Trap { return p.HoldBefore(w.Stores("claim")) }, 1, done),
		Entry("before the result is stored", func(p *Proxy) *Trap { return p.HoldBefore(w.Stores("result")) }, 1, "is unknown"),
		Entry("after the result is stored", func(p *Proxy) *Trap { return p.HoldAfter(w.Stores("result")) }, 1, done),
	)

	It("is asked afresh once its approval is deleted, unless its result is still to be collected", func() {
		approval := held(alice)
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(settled(alice)).To(Equal(done))
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		w.Manager.Restart()
		approval = held(alice)
		Expect(approval.Spec.Details).NotTo(say("may already have acted"))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(settled(alice)).To(Equal(done))

		By("deleting an approval whose result nobody has had")
		w.Agent(`gateway: {hold: 1s, execute: OnApproval}`)
		second := held(alice)
		Expect(w.Approve(w.Alice, second)).To(Succeed())
		w.Outcome(second)
		Expect(errors.Join(w.Owner.Delete(w.Ctx, approval), w.Owner.Delete(w.Ctx, second))).To(Succeed())
		w.Manager.Restart()
		Expect(settled(alice)).To(Equal(done))
		Expect(w.Requests()).To(BeEmpty())
		Expect(w.Shop.Calls()).To(HaveLen(3))
	})

	It("is never told that it did not run by a replica that has lost the race to run it", func() {
		second := w.AnotherManager("second")
		second.Start()
		var refuse atomic.Bool
		var keys sync.Map
		hook := Serve(sdk.Hook(func(_ context.Context, call sdk.HookCall) (sdk.HookAnswer, error) {
			if _, seen := keys.LoadOrStore(call.Key, true); call.Recheck && !seen {
				return sdk.HookAnswer{}, errors.New("the recheck has another key")
			}
			return sdk.HookAnswer{Verdict: map[bool]sdk.Verdict{false: sdk.Run, true: sdk.Skip}[refuse.Swap(false)]}, nil
		}))
		w.Agent(`{gateway: {hold: 1s}, hook: {url: "` + hook.URL + `"}}`)
		approval := held(alice.On(second))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		refuse.Store(true)
		refusal := second.Proxy.HoldBefore(func(r Request) bool { return r.Method != "GET" && strings.Contains(r.Path, "holdpoint.dev") })
		waiting(alice.On(second))
		refusal.Await()
		release := w.Shop.Block("issue_refund")
		Eventually(func() []ToolCall { alice.Call("issue_refund", args); return w.Shop.Calls() }).Should(HaveLen(1))
		refusal.Release()
		Expect(alice.On(second).Call("issue_refund", args)).To(HavePrefix("error: Pending"))
		release()
		Expect(settled(alice)).To(Equal(done))
	})

	It("is Unknown when its reply is lost, and its repeat says so", func() {
		w.Shop.DropReplies("issue_refund", 1)
		Expect(w.Approve(w.Alice, held(alice))).To(Succeed())
		Expect(settled(alice)).To(say("is unknown"))
		w.Agent(`{gateway: {hold: 1s}, rules: [{tools: ["*"], approval: None}]}`)
		Expect(held(alice).Spec.Details).To(say("may already have acted"))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("keeps its approval while its server is down", func() {
		approval := held(alice)
		w.Shop.Down()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Eventually(func() string { return alice.Call("issue_refund", args) }).Should(say("error: Pending", "ToolServer"))
		w.Shop.Up()
		Expect(settled(alice)).To(Equal(done))
		Expect(w.Requests()).To(HaveLen(1))
	})

	DescribeTable("does not run", func(happen func(*v1alpha1.ToolApproval), told string) {
		happen(held(alice))
		Expect(settled(alice)).To(And(HavePrefix("error: "), say(told)))
		Expect(w.Shop.Calls()).To(BeEmpty())
	},
		Entry("when it is rejected after its rule has gone", func(approval *v1alpha1.ToolApproval) {
			w.Agent(`rules: [{tools: ["*"], approval: None}]`)
			Expect(w.Reject(w.Alice, approval, "No receipt.")).To(Succeed())
		}, "No receipt."),
		Entry("when its server has been swapped", func(approval *v1alpha1.ToolApproval) {
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			w.Server(Stateless)
		}, "have changed since it was shown"),
		Entry("when policy has come to ask for more", func(approval *v1alpha1.ToolApproval) {
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			w.Policy("two", `{tools: ["*"], approval: Always, approvers: {groups: [finance]}}`)
		}, "policy now asks for more"),
	)

	It("does not run when it times out, is deleted, or its caller loses the agent", func() {
		w.Agent(`{gateway: {hold: 1m}, rules: [{tools: [shop.delete_order], expiresAfter: 1s}, {tools: ["*"], approval: Always, approvers: {users: [bob]}}]}`)
		Expect(alice.Call("delete_order", `{}`)).To(say("error: This call was not run", "Nobody responded"))
		result := waiting(alice)
		Expect(w.Owner.Delete(w.Ctx, pendingRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		Expect(result()).To(say("its request was deleted"))
		result = waiting(alice)
		approval := pendingRequest[*v1alpha1.ToolApproval]()
		w.Revoke(w.Alice)
		Expect(w.Approve(w.Bob, approval)).To(Succeed())
		Expect(result()).To(say("may not use"))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("takes no approval under a name that someone has taken, and no outcome from its caller", func() {
		approval := held(alice)
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		squatter := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(approval.Name), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.refund"}}
		squatter.Spec.CallID, squatter.Spec.Attempt = approval.Spec.CallID, 1
		Expect(w.Alice.Create(w.Ctx, squatter)).To(Succeed())
		Expect(w.Approve(w.Alice, squatter)).To(Succeed())
		Eventually(func() string { return alice.Call("issue_refund", args) }).Should(HavePrefix("error: Pending"))
		w.API(w.Alice).Send(404, "POST /calls/"+pendingRequest[*v1alpha1.ToolApproval]().Name+"/outcome", `{"status":"succeeded"}`)
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("asks a question once, where the Agent allows it", func() {
		const size = `{"id":"size","question":"Which size?","choices":["S","L"]}`
		Expect(alice.Call("ask_question", size)).To(HavePrefix("error: Pending"))
		Expect(actions.Answer(w.Ctx, w.Alice, onlyRequest[*v1alpha1.ToolQuestion](), v1alpha1.Response{Answers: []v1alpha1.Answer{{QuestionID: "size", Answer: "L"}}})).To(Succeed())
		Expect(alice.Call("ask_question", size)).To(MatchJSON(`{"answers":[{"questionId":"size","answer":"L","choice":"L"}]}`))
		w.Agent()
		Expect(alice.Call("ask_question", size)).To(say("unknown tool"))
	})
})
