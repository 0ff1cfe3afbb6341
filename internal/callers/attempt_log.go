package callers

import (
	"context"
	"fmt"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// longestLog is how many finished attempts a log holds before the next attempt clears it.
// It bounds what a call that is made all day costs to read.
const longestLog = 4

// attemptLog is the gate.CallLog of an exchange's attempt.
type attemptLog struct{ *exchange }

func (l attemptLog) Record() gate.CallRecord {
	return gate.CallRecord{Request: l.request, Claim: l.attempt.claim, Result: l.attempt.result}
}

func (l attemptLog) PriorResult(string) *gate.PriorResult {
	if l.attempt.Follows == nil {
		return nil
	}
	return &gate.PriorResult{Outcome: transcript.Unknown, IdempotencyKey: l.attempt.Follows.IdempotencyKey}
}

func (l attemptLog) CameBefore(approval *v1alpha1.ToolApproval) bool {
	return approval.Spec.RequestedAt.Time.Before(l.attempt.MadeAt)
}

// CheckWriter lets any replica act. The log alone keeps replicas apart.
func (attemptLog) CheckWriter() error { return nil }

// RequestName makes the name from the attempt's random id, so a log that was removed cannot make a new call look like an old call.
func (l attemptLog) RequestName(*gate.Call) string {
	if l.attempt.Request != "" {
		return l.attempt.Request
	}
	return actions.NameFor(l.nameStem(), l.attempt.id)
}

func (e *exchange) nameStem() string {
	if e.caller.Run != nil {
		return e.caller.Run.Name
	}
	return e.call.Agent.Name
}

func (l attemptLog) PendingRequests(ctx context.Context) (count, limit int, err error) {
	return l.Service.PendingRequests(ctx, l.caller)
}

func (l attemptLog) ReserveRequest(ctx context.Context) error {
	if l.attempt.stored {
		return nil
	}
	if err := l.importDeletedApproval(ctx); err != nil {
		return err
	}
	held := l.attempt.Attempt
	held.Request = l.RequestName(nil)
	return l.storeAttempt(ctx, held)
}

func (l attemptLog) SaveClaim(ctx context.Context, claim transcript.Claim) error {
	if l.attempt.stored {
		return l.log.appendTo(ctx, l.attempt, transcript.Record{Claim: &claim})
	}
	return l.storeAttempt(ctx, l.attempt.Attempt, transcript.Record{AttemptID: l.attempt.id, Claim: &claim})
}

// storeAttempt stores a new attempt with its first records, in one write.
func (l attemptLog) storeAttempt(ctx context.Context, first transcript.Attempt, more ...transcript.Record) error {
	// A pod that starts again needs every result, and the record of an unknown outcome must outlast a crash here.
	if len(l.log.attempts) >= longestLog && first.Run == nil && first.Follows == nil {
		if err := l.log.clear(ctx); err != nil {
			return err
		}
	}
	records := append([]transcript.Record{{AttemptID: l.attempt.id, Attempt: &first}}, more...)
	if err := l.log.append(ctx, records...); err != nil {
		return err
	}
	l.attempt = l.log.last()
	l.logRead = true
	return nil
}

func (l attemptLog) ReleaseClaim(ctx context.Context, claim transcript.Claim) error {
	return l.write(ctx, transcript.Record{Claim: &claim})
}

// SaveResult first stops the caller's run if the hook has cancelled it. After a crash between the two, the hook is asked again.
func (l attemptLog) SaveResult(ctx context.Context, result transcript.Result) error {
	if run := l.caller.Run; run != nil && result.EndsRun {
		if err := actions.StopForHook(ctx, l.Gate.Client, run, result.Text); err != nil {
			return fmt.Errorf("stopping run %s: %w", run.Name, err)
		}
	}
	// A retry of this write, or a pod that starts again, must get the refusal too, and must not run in the next session.
	if result.LostSession != "" && l.logRead && !l.attempt.stored {
		return l.storeAttempt(ctx, l.attempt.Attempt, transcript.Record{AttemptID: l.attempt.id, Result: &result})
	}
	return l.write(ctx, transcript.Record{Result: &result})
}

// write keeps a record only in memory if nothing else of the attempt is stored, as for a read or a denied call.
func (l attemptLog) write(ctx context.Context, record transcript.Record) error {
	if l.attempt.stored {
		return l.log.appendTo(ctx, l.attempt, record)
	}
	l.attempt.apply(record)
	return nil
}
