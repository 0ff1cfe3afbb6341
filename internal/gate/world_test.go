package gate_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// These tests run real gates on virtual time, over the in-memory log and a fake API server.
// test/integration has the same promises on a real API server.

const (
	namespace   = "default"
	manager     = "manager"
	toolTimeout = 5 * time.Second
)

var (
	alice      = callers.Caller{Namespace: namespace, Username: "robot", Requester: v1alpha1.Identity{Username: "alice"}}
	errCrashed = errors.New("the manager has crashed")
	errNetwork = errors.New("the connection broke")
)

// world is what outlasts a manager: the cluster, the log and the tool.
type world struct {
	agent   *v1alpha1.Agent
	cluster client.WithWatch
	log     store.Memory
	hub     live.Hub
	// faultRate is the chance, in percent, that a request of a manager's meets a fault.
	faultRate int

	mu   sync.Mutex
	dice *mathrand.Rand
	// ran has the idempotency key of each call that reached the tool.
	ran []string
	// asked counts the approvals that were created.
	asked int
	// tool is what the tool does after a call has been counted.
	tool func(context.Context) gate.Report
}

func newWorld(seed uint64, rule v1alpha1.Rule) *world {
	rule.Tools = []string{"*"}
	w := &world{dice: mathrand.New(mathrand.NewPCG(seed, 0)), agent: &v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "support", UID: "agent-uid"}, Spec: v1alpha1.AgentSpec{Rules: []v1alpha1.Rule{rule}},
	}}
	w.tool = func(context.Context) gate.Report { return succeeded() }
	builder := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(w.agent).WithStatusSubresource(&v1alpha1.ToolApproval{}).
		WithObjectTracker(clienttesting.NewObjectTracker(kube.Scheme(), serializer.NewCodecFactory(kube.Scheme()).UniversalDecoder()))
	for name, values := range (&callers.Service{Gate: &gate.Gate{Manager: manager}}).Indexes() {
		builder = builder.WithIndex(&v1alpha1.ToolApproval{}, name, values).WithIndex(&v1alpha1.ToolQuestion{}, name, values)
	}
	w.cluster = builder.Build()
	return w
}

func succeeded() gate.Report {
	return gate.Report{Status: gate.Finished, Result: transcript.Result{Outcome: transcript.Succeeded, Text: "done"}}
}

func (w *world) roll(sides int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dice.IntN(sides)
}

func (w *world) upTo(longest time.Duration) time.Duration { return time.Duration(w.roll(int(longest))) }

func (w *world) keys() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]string{}, w.ran...)
}

func (w *world) approvals() []v1alpha1.ToolApproval {
	var list v1alpha1.ToolApprovalList
	if err := w.cluster.List(context.Background(), &list); err != nil {
		panic(err)
	}
	return list.Items
}

// resolve does to each pending approval what admission does with alice's decision.
func (w *world) resolve(phase v1alpha1.RequestPhase) {
	verdict := map[v1alpha1.RequestPhase]v1alpha1.Verdict{v1alpha1.RequestApproved: v1alpha1.Approve, v1alpha1.RequestRejected: v1alpha1.Reject}[phase]
	for _, approval := range w.approvals() {
		if v1alpha1.IsPending(&approval) {
			approval.Status.Phase = phase
			approval.Status.ResolvedAt = new(metav1.Now())
			approval.Status.Decisions = []v1alpha1.Vote{{Caller: v1alpha1.Caller{Identity: alice.Requester}, Verdict: verdict}}
			_ = w.cluster.Status().Update(context.Background(), &approval) // it may have been deleted
			w.hub.Changed(namespace, approval.Name)
		}
	}
}

// admit does to a new object what admission and the API server do.
func (w *world) admit(ctx context.Context, c client.WithWatch, object client.Object) error {
	if review, ok := object.(*authorizationv1.SubjectAccessReview); ok {
		review.Status.Allowed = true
		return nil
	}
	approval := object.(*v1alpha1.ToolApproval)
	approval.UID = types.UID(rand.Text())
	approval.Spec.CreatedBy = manager
	approval.Spec.ExpiresAt = new(metav1.NewTime(time.Now().Add(v1alpha1.DefaultExpiry)))
	approval.Status.Phase = v1alpha1.RequestPending
	err := c.Create(ctx, approval)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.asked++
	}
	return err
}

// replica is one manager process. After it has crashed, nothing that it does has any effect.
type replica struct {
	*world
	*callers.Service
	store.Log
	crashed atomic.Bool
}

func (w *world) newReplica() *replica {
	r := &replica{world: w, Log: &w.log}
	c := interceptor.NewClient(w.cluster, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			return r.send(func() error { return c.Get(ctx, key, object) })
		},
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			return r.send(func() error { return w.admit(ctx, c, object) })
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			return r.send(func() error { return c.Status().Update(ctx, object) })
		},
	})
	r.Service = &callers.Service{
		Gate: &gate.Gate{Cluster: actions.Cluster{Client: c, APIReader: c}, Audit: audit.NewLog(io.Discard, c), Manager: manager,
			Admission: func(context.Context) (decision.Admission, error) { return decision.Admission{}, nil },
		},
		Judge: &gate.AgentJudge{Cache: w.cluster, Compiler: policy.NewCompiler()},
		Tools: func(gate.ToolOptions) gate.Executor { return shop{replica: r} },
		Store: r, Hub: &w.hub,
	}
	return r
}

// send makes a request over a network that delays it, and that may lose the request or its reply. The manager may also freeze or crash.
func (r *replica) send(request func() error) error {
	if r.faultRate == 0 && !r.crashed.Load() {
		return request()
	}
	time.Sleep(r.upTo(20 * time.Millisecond))
	if err := r.mishap(); err != nil {
		return err
	}
	err := request()
	time.Sleep(r.upTo(20 * time.Millisecond))
	if err := r.mishap(); err != nil {
		return err
	}
	return err
}

func (r *replica) mishap() error {
	if r.roll(100) < r.faultRate {
		switch r.roll(3) {
		case 0:
			r.crashed.Store(true)
		case 1:
			time.Sleep(r.upTo(6 * toolTimeout))
		default:
			return errNetwork
		}
	}
	if r.crashed.Load() {
		return errCrashed
	}
	return nil
}

func (r *replica) Read(ctx context.Context, stream store.Stream, from store.Position, expected int32) (entries [][]byte, end store.Position, err error) {
	err = r.send(func() (err error) {
		entries, end, err = r.log.Read(ctx, stream, from, expected)
		return err
	})
	return entries, end, err
}

func (r *replica) Append(ctx context.Context, stream store.Stream, at store.Position, entry []byte) (end store.Position, err error) {
	err = r.send(func() (err error) {
		end, err = r.log.Append(ctx, stream, at, entry)
		return err
	})
	return end, err
}

func (r *replica) Clear(ctx context.Context, stream store.Stream, end store.Position) error {
	return r.send(func() error { return r.log.Clear(ctx, stream, end) })
}

// shop is an Executor that counts its calls.
type shop struct {
	gate.CallerExecutor
	*replica
}

func (shop) Locate(_ context.Context, call *gate.Call) (gate.Target, error) {
	server, tool := registry.Local(namespace, "refund")
	server.Name, _ = v1alpha1.SplitTool(call.Tool)
	return gate.Target{Server: server, Tool: tool}, nil
}

func (s shop) Prepare(_ context.Context, _ *gate.Call, clearance gate.Clearance) (gate.Prepared, error) {
	return gate.Prepared{
		NeedsClaim: !clearance.PlainRead, Repeatable: clearance.PlainRead || clearance.Idempotent, Timeout: toolTimeout,
		Start: func(ctx context.Context, key string) gate.Report {
			if s.crashed.Load() || s.roll(100) < s.faultRate {
				return gate.Report{Status: gate.NotStarted, Cause: "connection refused"}
			}
			s.count(key)
			return s.tool(ctx)
		},
	}, nil
}

func (w *world) count(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ran = append(w.ran, key)
}

// connection is a caller's request, which waits until its context ends.
type connection func() context.Context

func (c connection) Hold() context.Context              { return c() }
func (c connection) CheckPresent(context.Context) error { return c().Err() }
func (connection) CheckAllowed(context.Context) error   { return nil }

// refund sends one request through the gateway, and gives up after timeout.
func (r *replica) refund(timeout time.Duration, key, args string) (callers.Answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	call := callers.GatewayCall{Caller: alice, Agent: r.agent, Tool: "shop.refund", Args: args, Key: key}
	return r.Gateway(ctx, call, connection(func() context.Context { return ctx }))
}

// streams lists the call logs that exist.
func (w *world) streams() (streams []store.Stream) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	_ = w.log.Observe(ctx, func(stream store.Stream, _ time.Time) { streams = append(streams, stream) }) // it cannot fail
	return streams
}
