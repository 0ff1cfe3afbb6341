package integration

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// retrier is a way in on which the manager makes a call for a caller who can time out and send it again.
type retrier struct {
	name  string
	inPod bool
	// send makes one request for a refund, and returns all the text that comes back.
	send func(ctx context.Context, caller *User, manager *Manager) (string, error)
}

func refundAtGateway(key string) func(context.Context, *User, *Manager) (string, error) {
	return func(ctx context.Context, caller *User, manager *Manager) (string, error) {
		answer, err := w.Gateway(caller).On(manager).Send(ctx, KeyedCallMessage("issue_refund", `{"amount":5}`, key))
		return answer.Raw, err
	}
}

func refundInRunner(ctx context.Context, caller *User, manager *Manager) (string, error) {
	_, body, err := post(ctx, manager.HTTP+"/api/"+w.Namespace+"/tools/shop.issue_refund/runs", w.API(caller).Header, `{"args":{"amount":5}}`)
	return body, err
}

var retriers = []retrier{
	{name: "the gateway", send: refundAtGateway("")},
	{name: "the gateway with a key", send: refundAtGateway("step-1")},
	{name: "the gateway from a pod", send: refundAtGateway(""), inPod: true},
	{name: "the tool runner", send: refundInRunner},
}

// caller sets up an Agent that holds nothing, and returns the login that calls it.
func (r retrier) caller() *User {
	if !r.inPod {
		w.Agent(holdNothing)
		w.Bind("holdpoint-tool-runner", w.Alice)
		return w.Alice
	}
	w.AllowWorkloads()
	w.Agent(Workload, holdNothing)
	return w.StartPod(w.Run().Pod())
}

// timeOut sends the refund, and gives up once the tool has it.
func (r retrier) timeOut(caller *User, manager *Manager) {
	GinkgoHelper()
	ctx, giveUp := context.WithCancel(w.Ctx)
	defer giveUp()
	calls := len(w.Shop.Calls())
	sent := meanwhile(func(context.Context) (string, error) { return r.send(ctx, caller, manager) })
	Eventually(w.Shop.Calls).Should(HaveLen(calls + 1))
	giveUp()
	Expect(sent()).Error().To(MatchError(context.Canceled))
}

// retry sends the refund again, and returns once that request waits for the first.
func (r retrier) retry(caller *User, manager *Manager) func() (string, error) {
	GinkgoHelper()
	// The second read of the log's first segment ends a read of the whole log.
	firstSegment := func() int { return len(manager.Proxy.Seen(w.Namespace + "/runjournals/call-")) }
	reads := firstSegment()
	result := meanwhile(func(ctx context.Context) (string, error) { return r.send(ctx, caller, manager) })
	Eventually(firstSegment).Should(BeNumerically(">=", reads+2))
	return result
}

var _ = Describe("An unheld write whose caller times out", func() {
	for _, in := range retriers {
		Context("through "+in.name, func() {
			var caller *User
			BeforeEach(func() {
				w.Server(`timeout: 1m`)
				caller = in.caller()
			})

			DescribeTable("runs once, and the retry gets its result", func(elsewhere bool) {
				retryAt := w.Manager
				if elsewhere {
					retryAt = w.AnotherManager("second")
					retryAt.Start()
				}
				release := w.Shop.Block("issue_refund")
				in.timeOut(caller, w.Manager)
				retried := in.retry(caller, retryAt)
				release()
				Expect(retried()).To(say(refunded, "was not run again"))
				Expect(w.Shop.Calls()).To(HaveLen(1))
			}, Entry("on the same replica", false), Entry("on another", true))

			It("runs once, and a retry after a restart gets its result", func() {
				release := w.Shop.Block("issue_refund")
				in.timeOut(caller, w.Manager)
				logged := len(w.Manager.Log())
				w.Manager.Signal(syscall.SIGTERM)
				Eventually(func() string { return w.Manager.Log()[logged:] }).Should(say("Stopping and waiting"))
				release()
				Eventually(w.Manager.Exited()).Should(BeClosed())
				w.Manager.Start()
				Expect(in.send(w.Ctx, caller, w.Manager)).To(say(refunded))
				Expect(w.Shop.Calls()).To(HaveLen(1))
			})

			DescribeTable("after a kill during the call", func(retry, told string, calls int) {
				w.Server(`rules: [{tools: [issue_refund], retry: ` + retry + `}]`)
				release := w.Shop.Block("issue_refund")
				in.timeOut(caller, w.Manager)
				w.PassTime(2 * time.Minute) // which is past the claim's deadline
				release()
				Expect(in.send(w.Ctx, caller, w.Manager)).To(say(told))
				Expect(w.Shop.Calls()).To(And(HaveLen(calls), HaveEach(HaveField("Key", w.Shop.Calls()[0].Key))))
			},
				Entry("is not sent again", "Never", "outcome of this call is unknown", 1),
				Entry("is sent again under the first try's key, if it is idempotent", "Idempotent", refunded, 2),
			)
		})
	}
})

var _ = Describe("The same write, meant twice, runs twice under two keys", func() {
	for _, in := range []retrier{retriers[0], retriers[2], retriers[3]} {
		It("through "+in.name, func() {
			w.Server(`rules: [{tools: [issue_refund], retry: Idempotent}]`)
			caller := in.caller()
			keys := map[string]bool{}
			for i := range 7 { // which is more than one log holds
				Expect(in.send(w.Ctx, caller, w.Manager)).To(And(say(refunded), Not(say("not run again"))))
				keys[w.Shop.Calls()[i].Key] = true
			}
			Expect(keys).To(HaveLen(7))
		})
	}

	It("in a run", func() {
		w.Setup(`{tools: [issue_refund], retry: Idempotent, approval: None}`, "")
		w.Run(bigRefund(), bigRefund()).Succeeds()
		Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Key", Not(BeEmpty())), HaveField("Key", Not(Equal(w.Shop.Calls()[0].Key)))))
	})
})

var _ = Describe("A gateway client's own key", func() {
	BeforeEach(func() { w.Server() })
	send := func(gateway Gateway, args, key string) gjson.Result {
		GinkgoHelper()
		answer, err := gateway.Send(w.Ctx, KeyedCallMessage("issue_refund", args, key))
		Expect(err).NotTo(HaveOccurred())
		return answer
	}

	for _, in := range []retrier{retriers[0], retriers[2]} {
		It("is one call after its result was sent, through "+in.name, func() {
			gateway := w.Gateway(in.caller())
			Expect(send(gateway, `{"amount":5}`, "one").Get("result.content.#.text").Raw).To(Equal(`["` + refunded + `"]`))
			w.Manager.Restart()
			Expect(send(gateway, `{"amount": 5.0}`, "one").Get("result.content.#.text").Array()).To(
				HaveExactElements(HaveField("Str", refunded), HaveField("Str", say("was not run again"))))
			Expect(send(gateway, `{"amount":6}`, "one").Raw).To(say(`"isError":true`, "this key belongs to another call"))
			Expect(w.Shop.Calls()).To(HaveLen(1))
			Expect(send(gateway, `{"amount":5}`, "two").Raw).To(say(refunded))
			Expect(w.Shop.Calls()).To(HaveLen(2))
		})
	}

	It("keeps a held call's approval and its result, and is nobody else's key", func() {
		w.Agent(`gateway: {hold: 1s}`)
		alice := w.Gateway(w.Alice)
		Expect(send(alice, `{"amount":5}`, "one").Raw).To(say("Pending"))
		Expect(send(alice, `{"amount":5000}`, "one").Raw).To(say("this key belongs to another call"))
		Expect(w.Approve(w.Alice, onlyRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		for range 2 {
			Eventually(func() string { return send(alice, `{"amount":5}`, "one").Raw }).Should(say(refunded))
		}
		Expect(w.Requests()).To(HaveLen(1))
		Expect(send(w.Gateway(w.Bob), `{"amount":5}`, "one").Raw).To(say("Pending"))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("must be a short string", func() {
		w.Agent(holdNothing)
		for _, key := range []string{`7`, `""`, `{}`, fmt.Sprintf(`"%0257d"`, 0)} {
			answer, err := w.Gateway(w.Alice).Send(w.Ctx,
				`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"issue_refund","_meta":{"holdpoint.dev/idempotencyKey":`+key+`}}}`)
			Expect(answer.Get("error.message").Str, err).To(say("must be a string of 1 to 256 bytes"))
		}
		Expect(w.Shop.Calls()).To(BeEmpty())
	})
})

var _ = Describe("A gateway call that ended after its caller had moved on", func() {
	DescribeTable("is not taken for a fresh call eleven minutes later", func(verdict v1alpha1.Verdict, outcome, result string, calls int) {
		w.Server()
		w.Agent(`gateway: {hold: 1s, execute: OnApproval}`)
		alice := w.Gateway(w.Alice)
		Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
		approval := onlyRequest[*v1alpha1.ToolApproval]()
		if verdict == v1alpha1.Approve {
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			w.Outcome(approval)
		} else {
			Expect(w.Reject(w.Alice, approval, result)).To(Succeed())
		}
		w.PassTime(11 * time.Minute)

		answer, err := alice.Send(w.Ctx, CallMessage("issue_refund", `{}`))
		Expect(answer.Get("result.isError").Bool(), err).To(BeTrue())
		Expect(answer.Get("result.content.#.text").Array()).To(HaveExactElements(
			HaveField("Str", And(MatchRegexp("ended as "+outcome+` at \d{4}-`), say("starts a new call"))), HaveField("Str", HaveSuffix(result))))
		Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
		Expect(w.Requests()).To(HaveLen(2))
		Expect(w.Shop.Calls()).To(HaveLen(calls))
	}, Entry("approved", v1alpha1.Approve, "Succeeded", refunded, 1), Entry("rejected", v1alpha1.Reject, "Rejected", "No receipt.", 0))
})

var _ = Describe("An unheld write that ends Unknown", func() {
	BeforeEach(func() {
		w.Setup(`{tools: [issue_refund], approval: None}`, "")
		w.Shop.DropReplies("issue_refund", 1)
	})

	It("is held when the chat's next message repeats it, until the tool has answered", func() {
		inChat := v1alpha1.AgentRunSpec{SessionRef: openChat(w.Alice)}
		Expect(w.RunAs(w.Alice, inChat, bigRefund()).Succeeds()).To(ConsistOf(say("unknown")))
		w.RunAs(w.Alice, inChat).Succeeds()
		repeat := w.RunAs(w.Alice, inChat, bigRefund())
		Expect(repeat.Approval().Spec.Details).To(say("may already have acted"))
		Expect(w.Shop.Calls()).To(HaveLen(1))
		Expect(w.Approve(w.Alice, repeat.Approval())).To(Succeed())
		repeat.Succeeds()
		w.RunAs(w.Alice, inChat, bigRefund()).Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(3))
	})

	It("is held when its caller repeats it on another replica", func() {
		w.Agent(`gateway: {hold: 1s}`)
		second := w.AnotherManager("second")
		second.Start()
		Expect(w.Gateway(w.Alice).Call("issue_refund", `{}`)).To(say("unknown"))
		Expect(w.Gateway(w.Alice).On(second).Call("issue_refund", `{}`)).To(say("waits for a person"))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})
})

var _ = It("An unheld write whose request is cancelled at another replica, and left open, keeps its result for the retry", func() {
	w.Setup(`{tools: [issue_refund], approval: None}`, "")
	second := w.AnotherManager("second")
	second.Start()
	alice := w.Gateway(w.Alice)
	alice.Header.Set("Mcp-Session-Id", "one")
	w.Shop.On("issue_refund", func(context.Context, ToolCall) *mcp.CallToolResult {
		_, _ = alice.On(second).Send(w.Ctx, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
		return Text(refunded)
	})
	Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
	Expect(w.Gateway(w.Alice).Call("issue_refund", `{}`)).To(Equal(refunded))
	Expect(w.Shop.Calls()).To(HaveLen(1))
})

var _ = It("An unheld write takes one write before its call, and leaves nothing once its log cannot matter", func() {
	w.Server(Stateless)
	w.Agent(holdNothing)
	writes := func() (count int) {
		for _, request := range w.Manager.Proxy.Seen(w.Namespace + "/runjournals") {
			if request.Method != "GET" {
				count++
			}
		}
		return count
	}
	w.Shop.On("issue_refund", func(context.Context, ToolCall) *mcp.CallToolResult { return Text(fmt.Sprint(writes(), " before")) })
	Expect(w.Gateway(w.Alice).Call("issue_refund", `{}`)).To(Equal("1 before"))
	Expect(storedSegments()).To(HaveLen(3))
	w.PassTime(2 * time.Minute)
	Eventually(storedSegments).Should(BeEmpty())
})

func openChat(user *User) *v1alpha1.SessionRef {
	GinkgoHelper()
	return &v1alpha1.SessionRef{LocalRef: v1alpha1.LocalRef{Name: w.API(user).Send(201, "POST /sessions", `{"agentId":"support"}`).Get(".id")}}
}
