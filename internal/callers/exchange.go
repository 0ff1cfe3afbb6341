package callers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// exchange is one request of a caller's, bound to one attempt at its call. It is not safe for concurrent use.
type exchange struct {
	*Service
	caller Caller
	rule   transcript.RepeatRule
	// call lacks what differs from one attempt to the next, and what can change while the request waits.
	call gate.Call

	log *callLog
	// logRead is false while the log is only assumed to be empty. A write then shows whether it is.
	logRead bool
	attempt *attempt
	// request is the attempt's approval or question, once it is known to have existed.
	request *v1alpha1.RequestRef
	// previous is the attempt that was last in the log when a new attempt was made up.
	previous *attempt
	// joinedClaim is the id of the claim that the attempt had when this request joined it.
	joinedClaim string
}

// errAttemptGone is for a request whose attempt was removed from the log while the request waited.
var errAttemptGone = errors.New("an identical call has ended, and its result went to another request")

// errOtherArguments is for a key that was first used with another tool or other arguments.
var errOtherArguments = errors.New("this key belongs to another call; give each call a key of its own")

func (s *Service) newExchange(caller Caller, rule transcript.RepeatRule, call gate.Call) *exchange {
	call.Requester = caller.Requester
	return &exchange{Service: s, caller: caller, rule: rule, call: call, log: newCallLog(s.Store, streamOf(caller.Namespace, call.ID))}
}

func (e *exchange) requestsOfCall(ctx context.Context) ([]v1alpha1.Request, error) {
	return e.indexed(ctx, e.caller.Namespace, indexByCallID, e.call.ID)
}

func (e *exchange) readLog(ctx context.Context) error {
	if err := e.log.catchUp(ctx); err != nil {
		return err
	}
	e.logRead = true
	if len(e.log.attempts) > 0 {
		return nil
	}
	return e.importFirstRelease(ctx)
}

// open reads the call's log, and binds the request to the attempt that it repeats, or else to a new attempt.
func (e *exchange) open(ctx context.Context) error {
	if err := e.readLog(ctx); err != nil {
		return err
	}
	repeated := attemptToJoin(e.log.attempts, e.rule, string(e.caller.Pod), time.Now())
	if repeated == nil {
		return e.startAttempt(ctx)
	}
	// A result that nobody has received goes out as it is. It is this caller's own.
	return e.join(ctx, repeated, repeated.result == nil || e.rule != transcript.SameArguments)
}

// join binds the request to a stored attempt. With tell, the caller hears that a call which has started is not run again.
func (e *exchange) join(ctx context.Context, a *attempt, tell bool) error {
	if a.Fingerprint != "" && a.Fingerprint != e.call.Fingerprint {
		return errOtherArguments
	}
	e.attempt = a
	e.request = nil
	if tell && a.claim.MayHaveActed() {
		e.joinedClaim = a.claim.Execution.ClaimID
	}
	return e.findRequest(ctx)
}

// startAttempt makes up a new attempt. The attempt is stored only if it is held or claimed.
func (e *exchange) startAttempt(ctx context.Context) error {
	now := time.Now()
	e.previous = e.log.last()
	e.attempt = &attempt{id: rand.Text(), Attempt: transcript.Attempt{
		Rule: e.rule, Agent: e.call.Agent.Name, MadeAt: now.UTC(), Fingerprint: e.call.Fingerprint, Follows: unknownAfter(e.previous, now),
	}}
	if e.caller.Run != nil {
		e.attempt.Run = new(e.caller.Run.Ref())
	}
	if e.rule == transcript.SameKeyForever { // a key of the calls API has one attempt, which has no number
		return nil
	}
	requests, err := e.requestsOfCall(ctx)
	if err != nil {
		return err
	}
	e.attempt.Number = 1
	for _, request := range requests {
		e.attempt.Number = max(e.attempt.Number, request.RequestSpec().Attempt+1)
	}
	if previous := e.previous; previous != nil && (previous.Request != "" || previous.Run != nil) {
		e.attempt.Number = max(e.attempt.Number, previous.Number+1)
	}
	return nil
}

// findRequest looks for the request that the attempt has reserved. It reads past the
// cache if need be, or a call that has just been held could be judged afresh and let through.
func (e *exchange) findRequest(ctx context.Context) error {
	if claim := e.attempt.claim; claim != nil {
		e.request = claim.Approval
		return nil
	}
	if e.request != nil || e.attempt.Request == "" || e.attempt.result != nil {
		return nil
	}
	key := client.ObjectKey{Namespace: e.caller.Namespace, Name: e.attempt.Request}
	for _, reader := range []client.Reader{e.Gate.Client, e.Gate.APIReader} {
		request := v1alpha1.NewRequest(gate.RequestKind(e.call.Tool))
		if err := reader.Get(ctx, key, request); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading request %s: %w", key.Name, err)
		}
		if e.Gate.Raised(request) {
			e.request = new(request.Ref())
			return nil
		}
	}
	return nil
}

// reload reads what other requests have written, as after store.ErrConflict.
func (e *exchange) reload(ctx context.Context) error {
	if !e.logRead {
		return e.open(ctx)
	}
	if err := e.log.catchUp(ctx); err != nil {
		return err
	}
	if e.attempt.stored {
		if e.log.find(e.attempt.id) != e.attempt {
			return errAttemptGone
		}
		return e.findRequest(ctx)
	}
	// An identical request came at the same time and stored its attempt first. This request is a repeat of it, however far it has come.
	if winner := e.attemptAfterPrevious(); winner != nil {
		return e.join(ctx, winner, true)
	}
	return nil
}

func (e *exchange) attemptAfterPrevious() *attempt {
	next := 0
	for i, a := range e.log.attempts {
		if e.previous != nil && a.id == e.previous.id {
			next = i + 1
		}
	}
	if next == len(e.log.attempts) {
		return nil
	}
	return e.log.attempts[next]
}

// gateCall returns the attempt as the gate is to see it now.
func (e *exchange) gateCall(ctx context.Context) (gate.Call, error) {
	call := e.call
	call.Attempt = e.attempt.Number
	call.MadeAt = e.attempt.MadeAt
	call.Log = attemptLog{e}
	if call.Key == "" {
		call.Key = e.attempt.id
	}
	if run := e.caller.Run; run != nil {
		// If a run above has ended, admission refuses the request and the gate refuses the claim.
		ancestors, _, err := e.Gate.FetchAncestors(ctx, run)
		if err != nil {
			return call, fmt.Errorf("reading the runs above %s: %w", run.Name, err)
		}
		call.SetRun(run, ancestors)
	}
	if e.request == nil {
		call.Note = e.noteOnPrevious(ctx)
	}
	return call, nil
}

// noteOnPrevious tells an approver what became of the last identical call that a person was asked about.
func (e *exchange) noteOnPrevious(ctx context.Context) string {
	previous := e.previous
	if previous == nil || previous.result == nil || previous.result.Request == nil {
		return ""
	}
	request, _ := actions.GetRequest(ctx, e.Gate.Client, e.caller.Namespace, *previous.result.Request) // the note is only a courtesy
	if request == nil || request.RequestStatus().ResolvedAt == nil {
		return ""
	}
	status := request.RequestStatus()
	return fmt.Sprintf("This caller made the same call before, as %s, which ended as %s (%s at %s).",
		request.GetName(), previous.result.Outcome, status.Message, status.ResolvedAt.UTC().Format(time.RFC3339))
}

// process hands the attempt to the gate. A request that the gate creates or finds is put on record, and the attempt is processed again.
func (e *exchange) process(ctx context.Context) (gate.Result, error) {
	for {
		call, err := e.gateCall(ctx)
		if err != nil {
			return gate.Result{}, err
		}
		result, err := e.Gate.Process(ctx, call)
		if err != nil || result.State != gate.Pending || e.request != nil {
			return result, err
		}
		e.request = new(result.Request.Ref())
		// Only a grant can resolve a request that has just been created, and only a run has grants.
		if v1alpha1.IsPending(result.Request) && e.caller.Run == nil {
			return result, nil
		}
	}
}

// awaitResolution returns when the attempt's request is resolved or deleted, with the Agent and the run read afresh.
// It makes no request to the API server while it waits.
func (e *exchange) awaitResolution(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := e.Hub.Watch(ctx, live.Topic{Namespace: e.caller.Namespace, Name: e.request.Name}).Changed
	for {
		request, err := e.Gate.FetchRequest(ctx, e.caller.Namespace, *e.request)
		if err != nil {
			return fmt.Errorf("reading request %s: %w", e.request.Name, err)
		}
		if request == nil || !v1alpha1.IsPending(request) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// refreshFacts reads the Agent and the run again, since either may have changed while the request waited.
func (e *exchange) refreshFacts(ctx context.Context) error {
	if name := e.call.Agent.Name; name != "" { // the runner needs no Agent
		agent, err := e.Gate.FetchAgent(ctx, e.caller.Namespace, name)
		if err != nil {
			return err
		}
		e.call.Agent = agent
	}
	if e.caller.Run == nil {
		return nil
	}
	run, err := e.Gate.FetchRun(ctx, e.caller.Namespace, e.caller.Run.Ref())
	if run != nil { // the gate finds out by itself that a run is gone
		e.caller.Run = run
	}
	return err
}
