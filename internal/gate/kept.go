package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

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
		Asked: new(request.Ref()), Ledger: &callerLedger{kept: answer.kept, always: true},
	}
	approval, _ := request.(*v1alpha1.ToolApproval)
	if approval != nil {
		call.Tool, call.Args = approval.Spec.Tool, approval.Spec.Args
	}
	approved := approval != nil && approval.Status.Phase == v1alpha1.RequestApproved
	if approved && spec.RunRef == nil {
		answer.forgetClaim = func(ctx context.Context) error { return journal.DeleteClaimOf(ctx, r.gate.Client, approval) }
	}
	// An approved call has no result before it has an execution, which spares the first try a read.
	if !approved || approval.Status.Execution != nil {
		if err := answer.kept.CatchUp(ctx, 0); err != nil {
			return nil, err
		}
	}
	if answer.Result = answer.kept.Result; answer.Result != nil {
		return answer, r.gate.Settle(ctx, call.Namespace, *answer.Result)
	}
	if call.Run = spec.RunRef; call.Run != nil {
		run, err := r.gate.FetchRun(ctx, call.Namespace, *call.Run)
		if err == nil {
			call, err = r.gate.inRun(ctx, run, call)
		}
		if err != nil {
			return nil, err
		}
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
	// forgetClaim, if set, removes the note of a claim, which is of no use once its one caller has the result.
	forgetClaim func(context.Context) error
}

// HandOver records that the caller, or one of its pods, is getting the result, so that a repeat is a new attempt.
func (a *Answer) HandOver(ctx context.Context, pod types.UID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := handOver(ctx, a.kept, pod)
	if err == nil && a.forgetClaim != nil {
		_ = a.forgetClaim(ctx) // the result must go out, and retention removes what is left
		a.forgetClaim = nil
	}
	return err
}

func handOver(ctx context.Context, kept *journal.Kept, pod types.UID) (err error) {
	for err == nil && !handedTo(kept, pod) {
		if err = kept.Append(ctx, transcript.Record{Handover: &transcript.Handover{Pod: string(pod)}}); errors.Is(err, journal.ErrFenced) {
			err = kept.CatchUp(ctx, 0) // another replica has handed it to a repeat that waited there
		}
	}
	return err
}

func handedTo(kept *journal.Kept, pod types.UID) bool {
	return slices.Contains(kept.Handovers, transcript.Handover{Pod: string(pod)})
}
