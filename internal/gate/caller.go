package gate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Caller is a program outside the manager, and whom it works for.
type Caller struct {
	Namespace, Username string
	Requester           v1alpha1.Identity
	// Run and Pod are set for a workload. Each of a run's pods is the same caller, starting again.
	Run *v1alpha1.AgentRun
	Pod types.UID
}

// call starts a Call of the caller's. A workload's has its run's facts, whatever it says.
func (g *Gate) call(ctx context.Context, caller Caller, call Call) (Call, error) {
	call.Namespace, call.Requester = caller.Namespace, caller.Requester
	return g.inRun(ctx, caller.Run, call)
}

func (g *Gate) inRun(ctx context.Context, run *v1alpha1.AgentRun, call Call) (_ Call, err error) {
	if run != nil {
		call.Run, call.RunLabels, call.Context, call.Channel = new(run.Ref()), run.Labels, run.Spec.Context, run.Spec.Channel
		call.Ancestors, _, err = g.RunsAbove(ctx, run) // if one has ended, admission and the claim refuse
	}
	return call, err
}

// tag starts the id of each of the caller's calls, and of nobody else's.
func (c Caller) tag() string {
	return fmt.Sprintf("%.16x-", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Username, c.Requester.Username)))
}

// callID is the same for the same caller and parts.
func (c Caller) callID(first, second string) string {
	return fmt.Sprintf("%s%.16x", c.tag(), sha256.Sum256(fmt.Appendf(nil, "%q %q", first, second)))
}

// The gate's indexes of requests, by the tag of an open one's caller and by the id of a call through the gateway.
const (
	indexOpenOfCaller = "openOfCaller"
	indexRelayedCall  = "relayedCall"
)

// Index adds what the gate looks requests up by to a cache.
func (g *Gate) Index(ctx context.Context, indexer client.FieldIndexer) (err error) {
	for _, kind := range []client.Object{&v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{}} {
		err = errors.Join(err, indexer.IndexField(ctx, kind, indexOpenOfCaller, func(object client.Object) []string {
			request := object.(v1alpha1.Request)
			tag, _, tagged := strings.Cut(request.RequestSpec().CallID, "-")
			if tagged && g.raised(request) && !v1alpha1.Settled(request) {
				return []string{tag + "-"}
			}
			if spec := request.RequestSpec(); !g.raised(request) && isPending(request) { // an ask
				return []string{Caller{Username: spec.CreatedBy, Requester: spec.Requester}.tag()}
			}
			return nil
		}), indexer.IndexField(ctx, kind, indexRelayedCall, func(object client.Object) []string {
			if request := object.(v1alpha1.Request); g.Relayed(request) {
				return []string{request.RequestSpec().CallID}
			}
			return nil
		}))
	}
	return err
}

func (g *Gate) raised(request v1alpha1.Request) bool {
	return request.RequestSpec().CreatedBy == g.Manager && !request.RequestSpec().Restored
}

// Relayed reports whether a request is that of a call through the gateway.
func (g *Gate) Relayed(request v1alpha1.Request) bool {
	return g.raised(request) && request.RequestSpec().Attempt > 0
}

// onAnyReplica is the gate for calls whose approval is all their fence.
func (g *Gate) onAnyReplica() *Gate {
	unfenced := *g
	unfenced.Leading = func() error { return nil }
	return &unfenced
}

// callerLedger is the memory of a call from outside. Without kept, it lasts as long as its caller's request.
type callerLedger struct {
	pending   func() (count, limit int)
	precedent *transcript.Result
	claim     *transcript.Claim
	result    *transcript.Result
	// kept, if set, stores a call that has been claimed, and with always any call.
	kept   *journal.Kept
	always bool
}

func (g *Gate) openOf(ctx context.Context, caller Caller) []v1alpha1.Request {
	requests, _ := actions.ListRequests(ctx, g.Client, client.InNamespace(caller.Namespace), // the cache has just answered
		client.MatchingFields{indexOpenOfCaller: caller.tag()}, client.UnsafeDisableDeepCopy)
	return requests
}

func isPending(request v1alpha1.Request) bool {
	return request.RequestStatus().Phase == v1alpha1.RequestPending
}

// Pending counts the caller's calls and asks that wait for a person, and says how many it may have.
func (g *Gate) Pending(ctx context.Context, caller Caller) (count, limit int) {
	requests, limit := g.openOf(ctx, caller), v1alpha1.MaxPendingPerCaller
	if caller.Run != nil {
		requests, _ = actions.RequestsOf(ctx, g.Client, caller.Run) // the cache has just answered
		limit = v1alpha1.MaxPendingPerRun
	}
	return len(slices.DeleteFunc(requests, func(request v1alpha1.Request) bool { return !isPending(request) })), limit
}

func (g *Gate) ledgerOf(ctx context.Context, caller Caller) *callerLedger {
	return &callerLedger{pending: func() (int, int) { return g.Pending(ctx, caller) }}
}

func (l *callerLedger) Pending() (count, limit int)         { return l.pending() }
func (l *callerLedger) Precedent(string) *transcript.Result { return l.precedent }
func (*callerLedger) Earlier(types.UID) bool                { return true }

func (l *callerLedger) SaveClaim(ctx context.Context, claim transcript.Claim) error {
	if l.kept != nil {
		if err := l.kept.Append(ctx, transcript.Record{Claim: &claim}); err != nil {
			return err
		}
	}
	l.claim = &claim
	return nil
}

func (l *callerLedger) SaveResult(ctx context.Context, result transcript.Result) error {
	if l.kept != nil && (l.always || l.claim != nil) {
		if err := l.kept.Append(ctx, transcript.Record{Result: &result}); err != nil {
			return err
		}
	}
	l.result = &result
	return nil
}
