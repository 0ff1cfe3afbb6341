package gate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// This file says what becomes of a call that was claimed and has no result. Its functions are pure.

// maxTries bounds the tries at a call that is safe to try again.
const maxTries = 3

type recovery int

const (
	// giveUp records the outcome as Unknown.
	giveUp recovery = iota
	// waitForHolder leaves the call to the manager or the caller that has claimed it.
	waitForHolder
	// tryAgain revalidates the call and claims it again.
	tryAgain
)

// recoverClaim says what to do about a claim that is not this manager's own.
func recoverClaim(claim transcript.Claim, now time.Time) recovery {
	switch execution := claim.Execution; {
	case !claim.MayHaveActed():
		return tryAgain
	case execution.Deadline != nil && now.Before(execution.Deadline.Time):
		return waitForHolder
	case claim.Repeatable && execution.Attempts < maxTries:
		return tryAgain
	}
	return giveUp
}

// ClaimOn returns the claim that an approval shows, or nil. The first release claimed an
// approved call there, so this claim counts for a call whose log has no claim.
func ClaimOn(approval *v1alpha1.ToolApproval) *transcript.Claim {
	if approval == nil || approval.Status.Execution == nil {
		return nil
	}
	return &transcript.Claim{
		Execution: *approval.Status.Execution, Approval: new(approval.Ref()),
		Repeatable: approval.Spec.Retry == v1alpha1.RetryIdempotent && !approval.IsLocal(),
	}
}

// RecordedOutcome returns the result of a call whose approval has an outcome, for a log that has no result.
func RecordedOutcome(approval *v1alpha1.ToolApproval) (result transcript.Result, recorded bool) {
	if approval == nil || !approval.Status.Execution.Finished() {
		return result, false
	}
	execution := approval.Status.Execution
	result = transcript.Result{Outcome: transcript.Outcome(execution.State), Text: execution.Message, EndedAt: execution.FinishedAt.Time}
	if execution.State != v1alpha1.ExecutionRefused {
		result.Text = fmt.Sprintf("This call ended as %s, and its result was not kept. %s", execution.State, execution.Message)
	}
	return result, true
}

// UnknownResult returns the result of a call that may have acted.
func UnknownResult(cause string) transcript.Result {
	return transcript.Result{
		Outcome: transcript.Unknown,
		Text:    "The outcome of this call is unknown: " + cause + ". It may have taken effect. Check before trying it again.",
	}
}

func resultOfAbandoned(claim transcript.Claim) transcript.Result {
	result := UnknownResult(cmp.Or(claim.Execution.Message, "no answer was seen by its deadline"))
	if deadline := claim.Execution.Deadline; deadline != nil {
		result.EndedAt = deadline.Time
	}
	return result
}

// resultOfRefusal never says that a call did not run if an earlier try may have acted.
func resultOfRefusal(refusal *Refusal, mayHaveActed bool) transcript.Result {
	result := transcript.Result{Outcome: refusal.Outcome, Text: refusal.Text, EndedAt: refusal.EndedAt}
	if mayHaveActed {
		result = UnknownResult("its answer was lost, and it is no longer allowed to be sent again")
	}
	result.EndsRun = refusal.EndsRun
	result.LostSession = refusal.LostSession
	return result
}

// postpone is for a call that its server has turned away unread. That uses up no try, and the wait doubles each time.
func postpone(claim transcript.Claim, retryAfter time.Duration, now time.Time) transcript.Claim {
	const mostDoublings = 8
	claim.Execution.Attempts--
	claim.NotBefore = now.Add(max(min(retryAfter, time.Hour), time.Second<<min(claim.Postponements, mostDoublings)))
	claim.Postponements++
	return claim
}

// troubleOfTry explains a released claim.
func troubleOfTry(tool, cause string, claim transcript.Claim) error {
	problem := trouble.New(trouble.ToolServerUnavailable, "the call to %s did not go through (%s); check its ToolServer", tool, cause)
	if !claim.NotBefore.IsZero() {
		problem.RetryAfter = time.Until(claim.NotBefore)
	}
	return problem
}
