package transcript

import (
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// RepeatRule says when a request from outside the manager repeats an earlier call.
type RepeatRule string

// The values of RepeatRule.
const (
	// SameArguments makes a request with the same arguments a repeat, until the result has been delivered.
	SameArguments RepeatRule = "sameArguments"
	// SameKey makes a request with the same key a repeat, for a day after the call has ended.
	SameKey RepeatRule = "sameKey"
	// SameKeyForever is SameKey with no end. The calls API has it.
	SameKeyForever RepeatRule = "sameKeyForever"
)

// Attempt is the first record of one attempt at a call from outside the manager.
type Attempt struct {
	Rule  RepeatRule `json:"rule"`
	Agent string     `json:"agent"`
	// Run is set for a workload's call.
	Run    *v1alpha1.RunRef `json:"run,omitempty"`
	MadeAt time.Time        `json:"madeAt"`
	// Number is the spec.attempt of the attempt's request.
	Number int32 `json:"number,omitempty"`
	// Request is the name of the attempt's approval or question. It is empty if the call was not held.
	Request string `json:"request,omitempty"`
	// Fingerprint is the same for calls with the same tool and arguments.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Follows is set if an earlier attempt ended Unknown, and the tool has not answered since.
	Follows *UnknownCall `json:"follows,omitempty"`
}

// UnknownCall is a call that may have acted.
type UnknownCall struct {
	// IdempotencyKey is the key that the tool got. It is set only if the tool was idempotent.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// Delivery says that an attempt's result was sent to its caller.
type Delivery struct {
	// Pod is the UID of the workload's pod that got the result.
	Pod string `json:"pod,omitempty"`
}
