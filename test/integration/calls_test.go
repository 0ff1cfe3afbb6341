package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/sdk"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func sdkFor(user *User) *sdk.Client {
	return &sdk.Client{URL: w.Manager.HTTP, Namespace: w.Namespace, Token: user.Token()}
}

// onlyRequest waits for the world to have one.
func onlyRequest[R v1alpha1.Request]() R {
	GinkgoHelper()
	Eventually(w.Requests).Should(HaveLen(1))
	return w.Requests()[0].(R)
}

// meanwhile does work in the background, and gives a function that waits for its result.
func meanwhile[T any](work func(context.Context) (T, error)) func() (T, error) {
	ctx, cancel := context.WithCancel(w.Ctx)
	var (
		result T
		err    error
	)
	done := make(chan struct{})
	DeferCleanup(func() {
		cancel()
		Eventually(done).Should(BeClosed(), "or it could act in the next spec's world")
	})
	go func() {
		defer close(done)
		result, err = work(ctx)
	}()
	return func() (T, error) {
		GinkgoHelper()
		Eventually(done).Should(BeClosed())
		return result, err
	}
}

var _ = Describe("A tool in its caller's own process", func() {
	const (
		calls = "/agents/support/calls"
		drop  = `{"tool":"drop","key":"step-1","args":{"table":"orders","cascade":true}}`
	)
	var alice API
	BeforeEach(func() {
		w.Agent(`{model: null, toolServerRefs: null, rules: [{tools: [local.count], effect: Read}, {tools: [local.wipe], approval: Deny, rejectMessage: Never.}]}`)
		alice = w.API(w.Alice)
	})
	held := func() *v1alpha1.ToolApproval {
		GinkgoHelper()
		Expect(alice.Post(calls, drop).Get(".status")).To(Equal("pending"))
		return onlyRequest[*v1alpha1.ToolApproval]()
	}
	settled := func() JSON { return alice.Post(calls+"?wait=1m", drop) }

	It("runs or is denied by the rules, with nothing stored", func() {
		Expect(alice.Post(calls, `{"tool":"count","key":"a"}`).Get(".status")).To(Equal("run"))
		Expect(alice.Post(calls, `{"tool":"wipe","key":"b"}`)).To(MatchJSON(`{"id":"","status":"denied","reason":"Never."}`))
		for _, body := range []string{`{"tool":"count"}`, `{"tool":"a b","key":"c"}`, `{"tool":"count","key":"c","args":[]}`, `{"tool":"count","key":"c","arguments":{}}`} {
			alice.Send(400, "POST "+calls, body)
		}
		Expect(alice.Send(400, "POST /asks", `{"name":"a","expiresAfter":"5m"}`)).To(say("expiresAfter must be left out", "expiresInMs"))
		Expect(alice.Post(calls, "\ufeff"+`{"tool":"count","key":"a"}`).Get(".status")).To(Equal("run"))
		alice.Send(404, "POST /agents/nobody/calls", drop)
		Expect(w.Requests()).To(BeEmpty())
	})

	It("is asked about once however it is replayed, and its key takes no other arguments", func() {
		approval := held()
		Expect(approval.Spec).To(And(HaveField("Tool", "local.drop"), HaveField("Requester.Username", "alice")))
		w.Manager.Restart()
		Expect(alice.Post(calls, `{"tool":"drop","key":"step-1","args":{"cascade":true, "table":"orders"}}`).Get(".id")).To(Equal(approval.Name))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		alice.Send(409, "POST "+calls, `{"tool":"drop","key":"step-1","args":{"table":"users","cascade":true}}`)
		alice.Send(409, "POST "+calls, `{"tool":"count","key":"step-1"}`)
		Expect(w.Requests()).To(HaveLen(1))
		Expect(settled().Get("['status','idempotencyKey']")).To(Equal("run " + string(approval.UID)))
		Expect(settled().Get(".status")).To(Equal("claimed"))
	})

	It("runs once when many replays on two managers wait for one approval", func() {
		second := w.AnotherManager("second")
		second.Start()
		approval := held()
		var (
			ran     atomic.Int32
			replays sync.WaitGroup
		)
		for i := range 16 {
			client := sdkFor(w.Alice)
			if i%2 == 0 {
				client.URL = second.HTTP
			}
			guarded := sdk.Guard(client, "support", "drop", func(context.Context, map[string]any) (int32, error) { return ran.Add(1), nil })
			replays.Go(func() {
				defer GinkgoRecover()
				_, err := guarded(w.Ctx, "step-1", map[string]any{"table": "orders", "cascade": true})
				Expect(err).To(Or(Succeed(), MatchError(sdk.ErrClaimed)))
			})
		}
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		replays.Wait()
		Expect(ran.Load()).To(BeEquivalentTo(1))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		Expect(w.Requests()).To(HaveLen(1))
	})

	It("gains nothing from another caller's approval of the same call", func() {
		approval, robot := held(), w.Robot()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		other := w.API(robot)
		other.Header.Set("Holdpoint-Requester", "alice")
		other.Send(403, "POST "+calls, drop)
		w.Grant(robot, May("represent", "users", "alice"))
		Expect(other.Post(calls, drop).Get(".status")).To(Equal("pending"))
		Expect(settled().Get(".status")).To(Equal("run"))
		other.Send(404, "POST /calls/"+approval.Name+"/outcome", `{"status":"failed"}`)
	})

	It("stays held, and is rechecked with the context that was shown, whatever a replay says", func() {
		Expect(alice.Post(calls, `{"tool":"drop","key":"k","context":{"env":"prod"}}`).Get(".status")).To(Equal("pending"))
		w.Agent(`{toolServerRefs: null, rules: [{tools: [local.drop], approval: None}, {tools: [local.drop], when: "'env' in context", approval: Deny}]}`)
		const replay = `{"tool":"drop","key":"k"}`
		Expect(alice.Post(calls, replay).Get(".status")).To(Equal("pending"))
		Expect(w.Approve(w.Alice, onlyRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		Expect(alice.Post(calls+"?wait=1m", replay).Get(".reason")).To(say("policy now denies"))
	})

	It("is not let through by a hook that changes its mind a moment after asking for a person", func() {
		var asked atomic.Bool
		hook := Serve(sdk.Hook(func(context.Context, sdk.HookCall) (sdk.HookAnswer, error) {
			return sdk.HookAnswer{Verdict: map[bool]sdk.Verdict{false: sdk.RequestApproval, true: sdk.Run}[asked.Swap(true)]}, nil
		}))
		w.Agent(`{toolServerRefs: null, rules: [{tools: [local.drop], approval: None}], hook: {url: "` + hook.URL + `"}}`)
		Expect(alice.Post(calls+"?wait=200ms", drop).Get(".status")).To(Equal("pending"))
	})

	It("is given up by a client whose patience with a missing manager ends", func() {
		client := sdkFor(w.Alice)
		client.URL, client.Patience = "http://"+FreeAddress(), 100*time.Millisecond
		Expect(client.Permit(w.Ctx, sdk.Call{Agent: "support", Tool: "count", Key: "k"})).Error().To(refuse("does not answer"))
	})

	It("stays rejected", func() {
		Expect(w.Reject(w.Alice, held(), "Still in use.")).To(Succeed())
		w.Agent(`{toolServerRefs: null, rules: [{tools: [local.drop], approval: None}]}`)
		Expect(settled().Get("['status','reason']")).To(Equal("denied Still in use."))
	})

	It("is refused for good if policy asks for more after its approval", func() {
		approval := held()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		w.Policy("two", `{tools: ["*.drop"], approval: Always, approvers: {groups: [finance]}}`)
		Expect(settled().Get("['status','reason']")).To(say("denied", "policy now asks for more"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionRefused))
		Expect(settled().Get(".status")).To(Equal("denied"))
	})

	It("has one outcome, which only a claimed call can have", func() {
		approval := held()
		outcome := "POST /calls/" + approval.Name + "/outcome"
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		alice.Send(409, outcome, `{"status":"succeeded"}`)
		settled()
		alice.Send(400, outcome, `{"status":"fine"}`)
		alice.Send(204, outcome, `{"status":"failed","message":"locked"}`)
		alice.Send(204, outcome, `{"status":"failed","message":"locked"}`)
		alice.Send(409, outcome, `{"status":"succeeded"}`)
		Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionFailed), HaveField("Message", "locked")))
	})

	It("is Unknown when its caller never reports", func() {
		approval := held()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		settled()
		Expect(w.Now(approval).Execution.State).To(Equal(v1alpha1.ExecutionStarted))
		w.PassTime(time.Hour + time.Minute)
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionUnknown))
	})

	It("passes a hook written with the SDK, again after its approval", func() {
		hook := Serve(sdk.Hook(func(_ context.Context, call sdk.HookCall) (sdk.HookAnswer, error) {
			if call.Tool == "local.count" {
				return sdk.HookAnswer{}, errors.New("down")
			} else if call.Recheck {
				return sdk.HookAnswer{Verdict: sdk.Skip, Reason: fmt.Sprint("Too late for ", call.ApprovedBy)}, nil
			}
			return sdk.HookAnswer{Verdict: sdk.Run}, nil
		}))
		w.Agent(`{toolServerRefs: null, rules: [{tools: [local.count], effect: Read}], hook: {url: "` + hook.URL + `"}}`)
		Expect(alice.Post(calls, `{"tool":"count","key":"a"}`).Get(".status")).To(Equal("denied"))
		Expect(w.Approve(w.Alice, held())).To(Succeed())
		Expect(settled().Get("['status','reason']")).To(Equal("denied Too late for [alice]"))
	})

	It("cannot be a ToolServer's, which may not be named local", func() {
		Expect(w.Owner.Create(w.Ctx, w.Object(v1alpha1.KindToolServer, "local", BaseServer))).To(refuse("choose another name"))
	})
})

var _ = It("holds an MCP tool by the rule that it declares with the SDK", func() {
	w.Shop.Add(&mcp.Tool{Name: "get_order", Meta: sdk.Rule{Approval: "Always", Title: "Read an order"}.Meta()})
	Expect(w.Server().Status).To(Equal(metav1.ConditionTrue))
	w.Agent()
	Expect(w.Run(Turn(Call("get_order", `{}`))).Approval().Spec.Title).To(Equal("Read an order"))
	Expect(w.Shop.Calls()).To(BeEmpty())
})
