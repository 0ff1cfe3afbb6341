// Package trouble is the error for something outside Holdpoint that keeps a run
// from going on. The run shows it, and tries again until the cause goes or the Agent's retryFor is over.
package trouble

import (
	"errors"
	"fmt"
	"time"
)

// Reasons that callers tell apart.
const (
	// CallInFlight is for a call whose result is still to come from another manager.
	CallInFlight = "CallInFlight"
	// ToolServerUnavailable is for a server that cannot be reached, or does not answer.
	ToolServerUnavailable = "ToolServerUnavailable"
)

// Error says what is wrong in words that a user can act on.
type Error struct {
	// Reason is a condition's reason, such as ModelUnavailable.
	Reason  string
	Message string
	// RetryAfter is the shortest wait before the next try. It is set when the other side has named one.
	RetryAfter time.Duration
	// RetryWithin is the longest wait before the next try. It is set when a deadline falls sooner than the back-off.
	RetryWithin time.Duration
	// Costly is true when each try may be billed, and is unlikely to go better.
	Costly bool
	// Final is true when trying again cannot help, so the run fails.
	Final bool
}

// New makes an Error.
func New(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Costly makes an Error whose retries back off to minutes.
func Costly(reason, format string, args ...any) *Error {
	problem := New(reason, format, args...)
	problem.Costly = true
	return problem
}

// Final makes an Error that ends its run.
func Final(reason, format string, args ...any) *Error {
	problem := New(reason, format, args...)
	problem.Final = true
	return problem
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err is trouble for a reason.
func Is(err error, reason string) bool {
	problem, ok := errors.AsType[*Error](err)
	return ok && problem.Reason == reason
}
