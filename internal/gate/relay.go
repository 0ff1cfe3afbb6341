package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"
	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// lately is how long one call bears on an identical one, where nothing but time tells them apart.
const lately = 10 * time.Minute

var errShuttingDown = trouble.New("ShuttingDown", "the manager is restarting")

// Relay takes the gateway's calls through the gate, on any replica. It is safe for concurrent use.
type Relay struct {
	gate    *Gate
	flights singleflight.Group
	// busy is held for reading by each call in flight.
	busy sync.RWMutex
	// lost holds, by call id, the Unknown results of calls that were not held, and so stored nothing.
	lost *expirable.LRU[string, *transcript.Result]
}

// NewRelay gives a Relay. Start it, so that a shutdown waits for its calls.
func NewRelay(g *Gate) *Relay {
	return &Relay{gate: g.onAnyReplica(), lost: expirable.NewLRU[string, *transcript.Result](4096, nil, lately)}
}

// Start waits for shutdown, and then for calls in flight.
func (r *Relay) Start(ctx context.Context) error {
	<-ctx.Done()
	r.busy.Lock() // for good
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Relay) NeedLeaderElection() bool { return false }

// RelayedCall is an MCP client's call to one of an agent's tools.
type RelayedCall struct {
	Caller
	Agent, Tool, Alias, Args string
}

// Open gives the result of a call that needs nobody. For any other it gives the
// request of its present attempt: the first whose result its caller has not had.
func (r *Relay) Open(ctx context.Context, call RelayedCall) (*transcript.Result, v1alpha1.Request, error) {
	if !r.busy.TryRLock() {
		return nil, nil, errShuttingDown
	}
	defer r.busy.RUnlock()
	ledger := r.gate.ledgerOf(ctx, call.Caller)
	p := r.gate.passage(Call{
		Namespace: call.Namespace, Agent: call.Agent, Requester: call.Requester, Key: "gateway-" + rand.Text(),
		Tool: call.Tool, Alias: call.Alias, Args: call.Args, Ledger: ledger,
	})
	p.ID = call.callID(call.Agent, "\n"+p.fingerprint())
	ledger.precedent, _ = r.lost.Get(p.ID)
	known, err := r.attempts(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	for ; ; p.attemptNumber++ {
		request := known[p.attemptNumber]
		if request == nil {
			if request, err = r.passAfresh(ctx, p, ledger); errors.Is(err, errNameTaken) {
				continue
			} else if request == nil {
				return ledger.result, nil, err
			}
		}
		if spent, err := r.spent(ctx, request, p, ledger); !spent {
			return nil, request, err
		}
	}
}

// attempts finds the call's requests in the cache, and starts the passage at the latest.
func (r *Relay) attempts(ctx context.Context, p *passage) (map[int32]v1alpha1.Request, error) {
	requests, err := actions.ListRequests(ctx, r.gate.Client, client.InNamespace(p.Namespace),
		client.MatchingFields{indexRelayedCall: p.ID}, client.UnsafeDisableDeepCopy)
	known := map[int32]v1alpha1.Request{}
	p.attemptNumber = 1
	for _, request := range requests {
		number := request.RequestSpec().Attempt
		known[number], p.attemptNumber = request, max(p.attemptNumber, number)
	}
	return known, err
}

func (r *Relay) passAfresh(ctx context.Context, p *passage, ledger *callerLedger) (v1alpha1.Request, error) {
	for {
		request, err := p.pass(ctx)
		if errors.Is(err, errNameTaken) {
			return nil, err
		}
		if err = p.conclude(ctx, err); err != nil && ledger.claim != p.Claim {
			p.Claim = ledger.claim // it is safe to try again
			continue
		}
		if err != nil && p.Claim != nil && p.Claim.Execution.State == v1alpha1.ExecutionStarted && !p.plainRead {
			err = p.conclude(ctx, unknown(p.Claim.Execution.Message))
		}
		if request != nil {
			r.lost.Remove(p.ID)
		} else if ledger.result != nil && (ledger.result.Outcome == transcript.Unknown || (p.called && !p.plainRead && ctx.Err() != nil)) {
			r.lost.Add(p.ID, &transcript.Result{Outcome: transcript.Unknown}) // or its caller has gone, and does not know
		}
		return request, err
	}
}

// spent reports whether a repeat is a new attempt, and if so notes what that one's decider should know.
func (r *Relay) spent(ctx context.Context, request v1alpha1.Request, next *passage, ledger *callerLedger) (bool, error) {
	status := request.RequestStatus()
	if status.Phase == v1alpha1.RequestPending {
		return false, nil
	}
	kept := journal.KeptFor(r.gate.Client, request)
	if err := kept.CatchUp(ctx, 0); err != nil {
		return false, err
	}
	if len(kept.Handovers) == 0 && !lapsed(request) {
		return false, nil
	}
	outcome := cmp.Or(kept.Result, &transcript.Result{Outcome: transcript.Refused}).Outcome
	approval, _ := request.(*v1alpha1.ToolApproval)
	// A repeat that was held and did not run leaves the call before it in as much doubt as ever.
	if outcome == transcript.Unknown || (approval != nil && slices.Contains(approval.Spec.Rules, policy.SourceRepeat) &&
		outcome != transcript.Succeeded && outcome != transcript.Failed) {
		ledger.precedent = &transcript.Result{Outcome: transcript.Unknown}
	}
	next.note = fmt.Sprintf("This caller made the same call before, as %s, which ended as %s (%s at %s).",
		request.GetName(), outcome, status.Message, status.ResolvedAt.UTC().Format(time.RFC3339))
	return true, nil
}

// lapsed reports whether an attempt came to nothing so long ago that its caller cannot be waiting to hear.
func lapsed(request v1alpha1.Request) bool {
	status := request.RequestStatus()
	if approval, ok := request.(*v1alpha1.ToolApproval); ok && approval.Status.Execution.Finished() {
		execution := approval.Status.Execution
		return execution.State == v1alpha1.ExecutionRefused && time.Since(execution.FinishedAt.Time) > lately
	}
	return (status.Phase == v1alpha1.RequestTimedOut || status.Phase == v1alpha1.RequestCancelled) && time.Since(status.ResolvedAt.Time) > lately
}

// Completion is the end of Complete: an *Answer in Val, or an error to be retried.
type Completion = singleflight.Result

// Complete takes a resolved request's call to its kept result. It goes on whether or not anyone waits.
func (r *Relay) Complete(ctx context.Context, request v1alpha1.Request) <-chan Completion {
	ctx = context.WithoutCancel(ctx)
	return r.flights.DoChan(string(request.GetUID()), func() (answer any, err error) {
		if !r.busy.TryRLock() {
			return nil, errShuttingDown
		}
		defer r.busy.RUnlock()
		defer func() { // singleflight would let a panic end the manager
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
		return r.complete(ctx, request)
	})
}

func (r *Relay) complete(ctx context.Context, request v1alpha1.Request) (*Answer, error) {
	spec, answer := request.RequestSpec(), &Answer{kept: journal.KeptFor(r.gate.Client, request)}
	call := Call{
		Namespace: request.GetNamespace(), Agent: spec.AgentRef.Name, Requester: spec.Requester, Context: spec.Context,
		Key: string(request.GetUID()), ID: spec.CallID, Tool: transcript.AskQuestion, Alias: spec.CalledAs,
		Asked: new(request.Ref()), Ledger: keptLedger{&callerLedger{}, answer.kept},
	}
	approval, _ := request.(*v1alpha1.ToolApproval)
	if approval != nil {
		call.Tool, call.Args = approval.Spec.Tool, approval.Spec.Args
	}
	// An approved call has no result before it has an execution, which spares the first try a read.
	if approval == nil || approval.Status.Phase != v1alpha1.RequestApproved || approval.Status.Execution != nil {
		if err := answer.kept.CatchUp(ctx, 0); err != nil {
			return nil, err
		}
	}
	if answer.Result = answer.kept.Result; answer.Result != nil {
		return answer, r.gate.Settle(ctx, call.Namespace, *answer.Result)
	}
	p := r.gate.passage(call)
	p.attemptNumber = spec.Attempt
	_, err := p.pass(ctx)
	err = p.conclude(ctx, err)
	if answer.Result = answer.kept.Result; answer.Result == nil {
		return nil, cmp.Or(err, ErrRaced)
	}
	return answer, nil // an outcome that could not be recorded is settled later
}

// Answer is a held call's kept result. It is safe for concurrent use.
type Answer struct {
	Result *transcript.Result

	mu   sync.Mutex
	kept *journal.Kept
}

// HandOver records that the caller is getting the result, so that a repeat is a new attempt.
func (a *Answer) HandOver(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.kept.Handovers) > 0 {
		return nil
	}
	if err := a.kept.Append(ctx, transcript.Record{Handover: &transcript.Handover{}}); !errors.Is(err, journal.ErrFenced) {
		return err
	}
	return nil // another replica has handed it to a repeat that waited there
}

// keptLedger stores a held call's result in the journal that its request owns.
type keptLedger struct {
	*callerLedger
	kept *journal.Kept
}

func (l keptLedger) SaveResult(ctx context.Context, result transcript.Result) error {
	return l.kept.Append(ctx, transcript.Record{Result: &result})
}

// Waits reports whether a caller has a held call that is pending or running.
func (r *Relay) Waits(ctx context.Context, caller Caller) bool {
	return len(r.gate.openOf(ctx, caller)) > 0
}
