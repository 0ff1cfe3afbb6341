package callers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// This file serves a request for a call that the manager makes: the request waits for the result, and the call outlives the request.

const (
	// backgroundTimeout is longer than any call can take: the hook and the tool have at most an hour each.
	backgroundTimeout = 3 * time.Hour
	// deliveryTimeout bounds the write that records a delivery, for which the result waits.
	deliveryTimeout = 10 * time.Second
	// A request that waits for another replica's call reads the log at growing intervals between these two.
	firstPoll, longestPoll = 10 * time.Millisecond, 500 * time.Millisecond
)

// Connection is what the Service needs to know of the request that waits for a result.
type Connection interface {
	// Hold is called when the request must wait for something other than its own unheld call.
	// It returns a context that ends when the request has waited long enough.
	Hold() context.Context
	// CheckPresent returns an error if the caller has given up on the request.
	CheckPresent(ctx context.Context) error
	// CheckAllowed returns an error if the caller has lost the right to make the call.
	CheckAllowed(ctx context.Context) error
}

// Answer is a call's result, as one request gets it.
type Answer struct {
	transcript.Result
	// StaleNotice is set if the result is that of a call from long ago. The caller must get it first, as an error.
	StaleNotice string
	// RepeatNotice is set if the request joined a call that had started. The caller gets it after the result.
	RepeatNotice string
}

// UnfinishedError is for a request that ends before its call does. A repeat of the call gets the result.
type UnfinishedError struct {
	// WaitsForPerson is true if the call's request is pending.
	WaitsForPerson bool
	// Trouble is why the latest try at the call failed, if that is known.
	Trouble error
}

func (*UnfinishedError) Error() string { return "the call has no result yet" }

// callerError is a Connection's own error, which ends the request whatever the call's state.
type callerError struct{ error }

func (e callerError) Unwrap() error { return e.error }

// serve takes the exchange's attempt to its result. ctx is the request's.
func (e *exchange) serve(ctx context.Context, connection Connection) (Answer, error) {
	var unfinished UnfinishedError
	for pause := firstPoll; ; {
		tries := e.tries()
		result, left, err := e.processInBackground(ctx, connection)
		switch {
		case left: // the attempt is still in use in the background
			return Answer{}, &unfinished
		case e.attempt.result != nil:
			return e.deliver(ctx, connection)
		case errors.Is(err, store.ErrConflict):
			err = e.reload(ctx)
		case err == nil && result.State == gate.Pending:
			unfinished.WaitsForPerson = true
			if err = e.awaitResolution(connection.Hold()); err == nil {
				unfinished.WaitsForPerson = false
				err = e.refreshFacts(ctx)
			}
		case err == nil: // another request has the claim
			if err = sleep(connection.Hold(), pause); err == nil {
				err = e.reload(ctx)
			}
			pause = min(2*pause, longestPoll)
		case trouble.Is(err, trouble.ToolServerUnavailable) && e.tries() > tries:
			err = nil // the gate has released the claim, and counts the tries
		}
		if err != nil {
			if err := e.recoverFrom(ctx, connection, err, &unfinished); err != nil {
				return Answer{}, e.unlessStarted(err)
			}
		}
	}
}

// unlessStarted keeps a request from saying that nothing ran when the call may have acted.
func (e *exchange) unlessStarted(err error) error {
	if _, isUnfinished := errors.AsType[*UnfinishedError](err); isUnfinished || !e.attempt.claim.MayHaveActed() {
		return err
	}
	return &UnfinishedError{Trouble: fmt.Errorf("the call may have acted, and cannot go on: %w", err)}
}

func (e *exchange) tries() int32 {
	if e.attempt.claim == nil {
		return 0
	}
	return e.attempt.claim.Execution.Attempts
}

// recoverFrom returns nil if the request is to go on after err, and otherwise the request's error.
func (e *exchange) recoverFrom(ctx context.Context, connection Connection, err error, unfinished *UnfinishedError) error {
	_, fromCaller := errors.AsType[callerError](err)
	_, isTrouble := errors.AsType[*trouble.Error](err)
	waits := e.attempt.Request != "" || e.attempt.claim.MayHaveActed()
	if fromCaller || !waits || errors.Is(err, errAttemptGone) || trouble.Is(err, registry.AgentNotFound) {
		return err
	}
	pause := 100 * time.Millisecond
	if isTrouble {
		unfinished.Trouble = err
		pause = time.Second
	}
	for ; sleep(connection.Hold(), pause) == nil; pause = min(2*pause, 5*time.Second) {
		err := errors.Join(e.reload(ctx), e.refreshFacts(ctx))
		if err == nil || errors.Is(err, errAttemptGone) || trouble.Is(err, registry.AgentNotFound) {
			return err
		}
	}
	return unfinished
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

// processInBackground is process, with a context that does not end with the request: a caller who goes away
// must not cut a write short. left is true if the request stopped waiting first; the exchange must then not be used again.
func (e *exchange) processInBackground(ctx context.Context, connection Connection) (result gate.Result, left bool, err error) {
	// A read can be cut short, and a call that has its result cannot start.
	if !e.logRead || e.attempt.result != nil {
		result, err = e.process(ctx)
		return result, false, err
	}
	waiting := ctx
	if e.request != nil {
		waiting = connection.Hold()
	}
	var (
		processed  gate.Result
		processErr error
	)
	done, started, err := e.inBackground(e.attempt.id, func() { processed, processErr = e.processDetached(ctx) })
	if err != nil {
		return gate.Result{}, false, err
	}
	if !started {
		waiting = connection.Hold()
	}
	select {
	case <-waiting.Done():
		return gate.Result{}, true, nil
	case <-done:
	}
	if !started { // the log has what the other request did
		return gate.Result{}, false, store.ErrConflict
	}
	return processed, false, processErr
}

func (e *exchange) processDetached(ctx context.Context) (result gate.Result, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backgroundTimeout)
	defer cancel()
	defer func() { // nothing above this goroutine would keep a panic from ending the manager
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.FromContext(ctx).Error(err, "Could not process a call", "stack", string(debug.Stack()))
		}
	}()
	if !e.attempt.isLongAbandoned(time.Now()) {
		return e.process(ctx)
	}
	call, err := e.gateCall(ctx)
	if err != nil {
		return result, err
	}
	return e.Gate.Close(ctx, call, "it was abandoned")
}

// reportLostSession lets the caller's later calls start a new MCP session, if this result tells the caller that the old session is lost.
func (e *exchange) reportLostSession(ctx context.Context, connection Connection) error {
	server := e.attempt.result.LostSession
	if server == "" {
		return nil
	}
	if connection.CheckPresent(ctx) != nil {
		return &UnfinishedError{}
	}
	if err := e.Sessions.RecordReport(ctx, client.ObjectKey{Namespace: e.caller.Namespace, Name: server}, sessionOwner(e.caller)); err != nil {
		return &UnfinishedError{Trouble: err}
	}
	return nil
}

// deliver records that the caller is getting the attempt's result, so that an identical request is then a new attempt.
func (e *exchange) deliver(ctx context.Context, connection Connection) (Answer, error) {
	a := e.attempt
	answer := Answer{Result: *a.result}
	if err := e.reportLostSession(ctx, connection); err != nil {
		return Answer{}, err
	}
	if !a.stored {
		return answer, nil
	}
	if a.isStale(time.Now()) {
		answer.StaleNotice = staleNotice(a)
	} else if a.claim.MayHaveActed() && a.claim.Execution.ClaimID == e.joinedClaim {
		answer.RepeatNotice = notRunAgainNotice
	}
	recipient := string(e.caller.Pod)
	if e.rule != transcript.SameArguments || slices.Contains(a.recipients, recipient) {
		return answer, nil
	}
	if err := connection.CheckPresent(ctx); err != nil {
		return Answer{}, &UnfinishedError{}
	}
	writeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deliveryTimeout)
	defer cancel()
	for !slices.Contains(a.recipients, recipient) && e.log.find(a.id) == a {
		err := e.log.appendTo(writeCtx, a, transcript.Record{Delivery: &transcript.Delivery{Pod: recipient}})
		if err != nil && !errors.Is(err, store.ErrConflict) {
			// The delivery may be stored. If the result did not go out now, a retry could run the call again.
			log.FromContext(ctx).Error(err, "Could not record that a result was delivered", "callID", e.call.ID)
			break
		}
	}
	return answer, nil
}
