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
	"k8s.io/apimachinery/pkg/types"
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
	busy    sync.RWMutex
	closing sync.Once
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
	r.Wait()
	return nil
}

// Wait refuses new calls for good, and returns when none is in flight.
func (r *Relay) Wait() { r.closing.Do(r.busy.Lock) }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Relay) NeedLeaderElection() bool { return false }

// RelayedCall is an MCP client's call to one of an agent's tools.
type RelayedCall struct {
	Caller
	Agent             *v1alpha1.Agent
	Tool, Alias, Args string
}

// Open gives the result of a call that needs nobody. For any other it gives the
// request of its present attempt: the first whose result its caller has not had.
func (r *Relay) Open(ctx context.Context, call RelayedCall) (*transcript.Result, v1alpha1.Request, error) {
	if !r.busy.TryRLock() {
		return nil, nil, errShuttingDown
	}
	defer r.busy.RUnlock()
	ledger := r.gate.ledgerOf(ctx, call.Caller)
	whole, err := r.gate.call(ctx, call.Caller, Call{Agent: call.Agent.Name, Key: "gateway-" + rand.Text(), Tool: call.Tool, Alias: call.Alias, Args: call.Args, Ledger: ledger})
	if err != nil {
		return nil, nil, err
	}
	p := r.gate.passage(whole)
	// With the UID, a chat that is shown the request's name cannot guess a masked argument from it.
	p.ID = call.callID(string(call.Agent.UID), "\n"+p.fingerprint())
	ledger.precedent, _ = r.lost.Get(p.ID)
	known, err := r.attempts(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	for ; ; p.attemptNumber++ {
		request := known[p.attemptNumber]
		if request == nil {
			if request, err = r.passUnheld(ctx, p, call.Caller, ledger); errors.Is(err, errNameTaken) || errors.Is(err, errHad) {
				continue
			} else if request == nil {
				return ledger.result, nil, err
			}
		}
		if spent, err := r.spent(ctx, request, call.Pod, p, ledger); !spent {
			return nil, request, err
		}
	}
}

// attempts finds the call's requests in the cache, and starts the passage at the latest. A pod goes through them all.
func (r *Relay) attempts(ctx context.Context, p *passage) (map[int32]v1alpha1.Request, error) {
	requests, err := actions.ListRequests(ctx, r.gate.Client, client.InNamespace(p.Namespace),
		client.MatchingFields{indexRelayedCall: p.ID}, client.UnsafeDisableDeepCopy)
	known := map[int32]v1alpha1.Request{}
	p.attemptNumber = 1
	for _, request := range requests {
		number := request.RequestSpec().Attempt
		if known[number] = request; p.Run == nil {
			p.attemptNumber = max(p.attemptNumber, number)
		}
	}
	return known, err
}

var errHad = errors.New("the pod has had this attempt's result")

// passUnheld passes an attempt that has no request. A workload's write is kept, so that a pod which starts again gets its result and does not repeat it.
func (r *Relay) passUnheld(ctx context.Context, p *passage, caller Caller, ledger *callerLedger) (v1alpha1.Request, error) {
	if caller.Run == nil {
		request, err := r.passAfresh(ctx, p, ledger)
		if request != nil {
			r.lost.Remove(p.ID)
		} else if ledger.result != nil && (ledger.result.Outcome == transcript.Unknown || (p.called && !p.plainRead && ctx.Err() != nil)) {
			r.lost.Add(p.ID, &transcript.Result{Outcome: transcript.Unknown}) // or its caller has gone, and does not know
		}
		return request, err
	}
	p.stableKey = fmt.Sprint(p.ID, "-", p.attemptNumber)
	kept := journal.KeptIn(r.gate.Client, caller.Run, p.stableKey)
	if err := kept.CatchUp(ctx, 0); err != nil {
		return nil, err
	}
	if handedTo(kept, caller.Pod) {
		if kept.Result.Outcome == transcript.Unknown {
			ledger.precedent = kept.Result
		}
		return nil, errHad
	}
	if ledger.kept, ledger.claim, ledger.result, p.Claim = kept, kept.Claim, kept.Result, kept.Claim; kept.Result == nil {
		request, err := r.passAfresh(ctx, p, ledger)
		if p.approval, _ = request.(*v1alpha1.ToolApproval); p.approval != nil {
			defer func() { p.approval = nil }()
			return request, p.coverForRun(ctx)
		} else if kept.Result == nil {
			return request, err
		}
	}
	if err := cmp.Or(context.Cause(ctx), handOver(ctx, kept, caller.Pod)); err != nil {
		return nil, trouble.New(trouble.CallInFlight, "its result is kept for a repeat: %v", err) // the call has run
	}
	return nil, nil //nolint:nilnil // the result is in the ledger
}

func (r *Relay) passAfresh(ctx context.Context, p *passage, ledger *callerLedger) (v1alpha1.Request, error) {
	for {
		request, err := p.pass(ctx)
		if errors.Is(err, errNameTaken) {
			return nil, err
		}
		if errors.Is(err, errClaimed) {
			p.letThrough, ledger.always = true, true
			err = unknown("its approval was deleted after the call was claimed")
		}
		if err = p.conclude(ctx, err); err != nil && ledger.claim != p.Claim && trouble.Is(err, "ToolServerUnavailable") {
			p.Claim = ledger.claim // it is safe to try again
			continue
		}
		if err != nil && p.called && ledger.claim != nil && ledger.claim.Execution.State == v1alpha1.ExecutionStarted && !p.plainRead {
			lost := unknown(cmp.Or(ledger.claim.Execution.Message, "its result could not be stored"))
			_ = p.conclude(ctx, lost) // its caller must hear of it, stored or not
			ledger.result, err = &transcript.Result{Outcome: lost.outcome, Text: lost.text}, nil
		}
		return request, err
	}
}

// spent reports whether a repeat is a new attempt, and if so notes what that one's decider should know.
func (r *Relay) spent(ctx context.Context, request v1alpha1.Request, pod types.UID, next *passage, ledger *callerLedger) (bool, error) {
	status := request.RequestStatus()
	if status.Phase == v1alpha1.RequestPending {
		return false, nil
	}
	kept := journal.KeptFor(r.gate.Client, request)
	if err := kept.CatchUp(ctx, 0); err != nil {
		return false, err
	}
	if !handedTo(kept, pod) && (pod != "" || !lapsed(request)) {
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

// Waits reports whether a caller has a held call that is pending or running.
func (r *Relay) Waits(ctx context.Context, caller Caller) bool {
	return len(r.gate.openOf(ctx, caller)) > 0
}
