package gate

import (
	"context"
	"errors"
	"time"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// The functions in this file end a call. None of them can start a call.

// Close ends a call that can no longer start. cause says why, as in "its run was stopped".
// The Result is Running while the holder of a claim may still report.
func (g *Gate) Close(ctx context.Context, call Call, cause string) (Result, error) {
	return g.run(ctx, call, func(c *callState, ctx context.Context) (Result, error) {
		if !c.mayHaveActed {
			return Result{}, Refuse("%s", cause)
		}
		claim := *c.stored.Claim
		if recoverClaim(claim, time.Now()) == waitForHolder {
			return Result{State: Running, Deadline: claim.Execution.Deadline.Time}, nil
		}
		return c.record(ctx, resultOfAbandoned(claim))
	})
}

// Abandon ends a claimed call whose run is over, without waiting for the claim's deadline.
func (g *Gate) Abandon(ctx context.Context, call Call) (Result, error) {
	return g.run(ctx, call, func(c *callState, ctx context.Context) (Result, error) {
		if claim := c.stored.Claim; claim != nil && claim.Child != nil {
			return c.record(ctx, transcript.Result{
				Outcome: transcript.Cancelled, Text: "The sub-agent was stopped with this run. " + earlierCallsStand,
			})
		}
		return c.record(ctx, UnknownResult("its run ended before an answer was seen"))
	})
}

// ErrNotGranted is for the report of a call that its caller was not told to make.
var ErrNotGranted = errors.New("the call has not been granted")

// Finish records the result that a caller reports of a Granted call. If the call has a result already, Finish returns that result.
func (g *Gate) Finish(ctx context.Context, call Call, reported transcript.Result) (Result, error) {
	return g.run(ctx, call, func(c *callState, ctx context.Context) (Result, error) {
		if !c.mayHaveActed {
			return Result{}, ErrNotGranted
		}
		return c.record(ctx, reported)
	})
}
