package callers

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// This file says when a request repeats an earlier call, and how long a log matters. Its functions are pure.

const (
	// repeatWindow is how long a call bears on an identical call, where nothing but time tells the two apart.
	repeatWindow = 10 * time.Minute
	// resultLifetime is how long a key names the same call, and how long a result waits for its caller.
	resultLifetime = 24 * time.Hour
	// deliveryGrace keeps a delivered result for the repeats that are waiting on other replicas.
	deliveryGrace = time.Minute
)

// attemptToJoin returns the attempt that a request repeats, or nil if the request is a new attempt.
func attemptToJoin(attempts []*attempt, rule transcript.RepeatRule, recipient string, now time.Time) *attempt {
	if len(attempts) == 0 {
		return nil
	}
	last := attempts[len(attempts)-1]
	switch rule {
	case transcript.SameKeyForever:
		return last
	case transcript.SameKey:
		if last.result != nil && last.Run == nil && now.Sub(last.endedAt) > resultLifetime {
			return nil
		}
		return last
	default:
		// A pod that starts again goes through its run's attempts from the first.
		if i := slices.IndexFunc(attempts, func(a *attempt) bool { return !slices.Contains(a.recipients, recipient) }); i >= 0 {
			return attempts[i]
		}
		return nil
	}
}

// unknownAfter returns the call that may have acted, if a new attempt that follows last must allow for such a call.
func unknownAfter(last *attempt, now time.Time) *transcript.UnknownCall {
	if last == nil || last.result == nil || last.Rule != transcript.SameArguments {
		return nil
	}
	if unheld := last.Request == "" && last.Run == nil; unheld && now.Sub(last.deliveredAt) > repeatWindow {
		return nil
	}
	switch last.result.Outcome {
	case transcript.Succeeded, transcript.Failed:
		return nil
	case transcript.Unknown:
		if last.claim != nil && last.claim.Repeatable {
			return &transcript.UnknownCall{IdempotencyKey: last.claim.IdempotencyKey}
		}
		return &transcript.UnknownCall{}
	default:
		// A repeat that did not run leaves the call before it in as much doubt as ever.
		return last.Follows
	}
}

// isStale reports whether an attempt ended so long ago that an identical request may not be a retry.
// A key says that it is, and a pod that starts again expects old results.
func (a *attempt) isStale(now time.Time) bool {
	return a.Rule == transcript.SameArguments && a.Run == nil && a.result != nil && now.Sub(a.endedAt) > repeatWindow
}

// isLongAbandoned reports whether an unheld attempt's claim ran out so long ago that an identical request must not resend the call.
func (a *attempt) isLongAbandoned(now time.Time) bool {
	unheld := a.Rule == transcript.SameArguments && a.Run == nil && a.Request == ""
	return unheld && a.result == nil && a.claim.MayHaveActed() && now.Sub(a.claim.Execution.Deadline.Time) > repeatWindow
}

func staleNotice(a *attempt) string {
	return fmt.Sprintf("This request ran nothing. An identical earlier call ended as %s at %s, and nobody received its result, which follows. "+
		"Repeating the call now starts a new call.", a.result.Outcome, a.endedAt.UTC().Format(time.RFC3339))
}

const notRunAgainNotice = "This is the result of an identical call that had already started. The call was not run again."

// mattersUntil returns when a log that ends with last can be removed, if none of its requests exists any more.
// retention is how long finished requests are kept. forever is true for a key that was granted, when there is no retention.
func mattersUntil(last *attempt, retention time.Duration, now time.Time) (until time.Time, forever bool) {
	endedAt := last.endedAt
	if last.result == nil {
		endedAt = last.MadeAt
		if last.claim != nil {
			endedAt = last.claim.Execution.Deadline.Time
		}
	}
	switch {
	case last.Rule == transcript.SameKeyForever && last.claim != nil:
		return endedAt.Add(retention), retention == 0
	case last.Rule == transcript.SameKey:
		return endedAt.Add(resultLifetime), false
	case len(last.recipients) > 0 && unknownAfter(last, now) != nil && last.Request == "":
		return last.deliveredAt.Add(repeatWindow), false
	case len(last.recipients) > 0 && unknownAfter(last, now) == nil:
		return last.deliveredAt.Add(deliveryGrace), false
	case last.Request != "" && last.result != nil && retention > 0:
		return endedAt.Add(min(retention, resultLifetime)), false
	}
	return endedAt.Add(resultLifetime), false
}
