package gate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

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

// Pending counts the caller's calls and asks that wait for a person, and says how many it may have.
func (g *Gate) Pending(ctx context.Context, caller Caller) (count, limit int) {
	var requests []v1alpha1.Request
	if caller.Run == nil {
		requests, limit = g.openOf(ctx, caller), v1alpha1.MaxPendingPerCaller
	} else {
		requests, _ = actions.RequestsOf(ctx, g.Client, caller.Run) // the cache has just answered
		limit = v1alpha1.MaxPendingPerRun
	}
	return len(slices.DeleteFunc(requests, func(request v1alpha1.Request) bool { return !v1alpha1.IsPending(request) })), limit
}

func (g *Gate) ledgerOf(ctx context.Context, caller Caller) *callerLedger {
	return &callerLedger{pending: func() (int, int) { return g.Pending(ctx, caller) }}
}

func (l *callerLedger) Pending() (count, limit int) { return l.pending() }

func (l *callerLedger) Precedent(string) *transcript.Result { return l.precedent }

func (*callerLedger) Earlier(types.UID) bool { return true }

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
