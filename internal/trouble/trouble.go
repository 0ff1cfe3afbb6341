// Package trouble is the error for something outside Holdpoint that keeps a run
// from going on. The run shows it, and tries again until the cause goes.
package trouble

import (
	"errors"
	"fmt"
	"time"
)

// CallInFlight is the reason for a call whose result is still to come from elsewhere.
const CallInFlight = "CallInFlight"

// Error says what is wrong in words that a user can act on.
type Error struct {
	// Reason is a condition's reason, such as ModelUnavailable.
	Reason  string
	Message string
	// NotBefore is the least time to wait, when the other side has named one.
	NotBefore time.Duration
	// NotAfter is the most, when something falls due then.
	NotAfter time.Duration
	// Costly is true when each try may be billed, and is unlikely to go better.
	Costly bool
}

// New makes an Error.
func New(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err is trouble for a reason.
func Is(err error, reason string) bool {
	problem, ok := errors.AsType[*Error](err)
	return ok && problem.Reason == reason
}
