package gate

import (
	"context"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Executor starts calls of one sort. Only Process calls its methods, Locate aside.
type Executor interface {
	// Locate finds the call's tool as it is now.
	Locate(ctx context.Context, call *Call) (Target, error)
	// Prepare does all that can fail before the call is claimed, so that a failure uses up no approval.
	Prepare(ctx context.Context, call *Call, clearance Clearance) (Prepared, error)
	// Follow looks for a call that was claimed earlier. Its Status is Unseen if it cannot tell what became of the call.
	Follow(ctx context.Context, call *Call, claim transcript.Claim) (Report, error)
}

// Target is a tool and its server.
type Target struct {
	Server *v1alpha1.ToolServer
	Tool   *v1alpha1.Tool
}

// Clearance is what the gate has found out about a call that may run.
type Clearance struct {
	Target
	// PlainRead is true for a call that changes nothing and needed no approval.
	PlainRead bool
	// Idempotent is true if the rules say that the tool acts once for each idempotency key, and said so when the call was approved.
	Idempotent bool
	// Retry is true if the call has been tried before.
	Retry bool
}

// Prepared is a call that is ready to start.
type Prepared struct {
	// NeedsClaim is true if the call must be claimed even when it needed no approval.
	NeedsClaim bool
	// Repeatable is true if starting the call twice has the effect of starting it once.
	Repeatable bool
	// Timeout bounds the time from the claim to the call's result.
	Timeout time.Duration
	// Start starts the call, once.
	Start func(ctx context.Context, idempotencyKey string) Report
}

// ReportStatus says what an Executor knows of a call.
type ReportStatus int

// The values of ReportStatus. The zero value claims the least.
const (
	// Unseen is a call that may have acted, and whose answer has not come.
	Unseen ReportStatus = iota
	// NotStarted is a call that cannot have acted.
	NotStarted
	// TurnedAway is NotStarted for a server that wants other credentials, or fewer calls. It uses up no try.
	TurnedAway
	// Finished is a call that has its Result.
	Finished
	// Delegated is a call whose Child run is at work.
	Delegated
	// LeftToCaller is a call that its caller will make.
	LeftToCaller
)

// Report is what an Executor knows of a call.
type Report struct {
	Status ReportStatus
	// Cause says why a call is Unseen, NotStarted or TurnedAway.
	Cause string
	// RetryAfter is how long a server that turned the call away asks to be left alone.
	RetryAfter time.Duration
	Result     transcript.Result
	Child      *v1alpha1.RunRef
}

func finished(outcome transcript.Outcome, text string) Report {
	return Report{Status: Finished, Result: transcript.Result{Outcome: outcome, Text: text}}
}

func noSuchTool(call *Call) *Refusal {
	return Refuse("the agent has no tool %s", display.Summary(call.Tool, 200))
}
