package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// finish is step 6. The result is stored first: from it the outcome can be
// recorded after a crash, and not the other way round.
func (p *passage) finish(ctx context.Context, result transcript.Result) error {
	if p.approval == nil && p.letThrough {
		p.record(audit.Outcome, string(result.Outcome), nil, messageOf(result), result.Outcome != transcript.Succeeded)
	}
	// With no lease to keep replicas apart, one that has not made the call must first win the approval's lock.
	if p.attemptNumber > 0 && !p.called {
		if err := p.recordOutcome(ctx, p.approval, result); err != nil {
			return err
		}
	}
	err := p.Ledger.SaveResult(ctx, result)
	if err != nil && !errors.Is(err, ErrNoRoom) {
		return err
	}
	return cmp.Or(p.recordOutcome(ctx, p.approval, result), err)
}

// ErrNoRoom is what a Ledger wraps when it can never store a result. The outcome is recorded all the same.
var ErrNoRoom = errors.New("no room for the result")

// Settle records the outcome of a call whose result was stored just before a crash.
func (g *Gate) Settle(ctx context.Context, namespace string, result transcript.Result) error {
	if result.Request == nil || result.Request.Kind != v1alpha1.KindToolApproval {
		return nil
	}
	request, err := g.Fetch(ctx, namespace, *result.Request)
	if request == nil {
		return err
	}
	return g.recordOutcome(ctx, request.(*v1alpha1.ToolApproval), result)
}

func (g *Gate) recordOutcome(ctx context.Context, approval *v1alpha1.ToolApproval, result transcript.Result) error {
	if approval == nil || approval.Status.Phase != v1alpha1.RequestApproved || approval.Status.Execution.Finished() {
		return nil
	}
	ended := approval.Status.Execution.End(v1alpha1.ExecutionState(result.Outcome), messageOf(result), time.Now())
	if err := g.swapExecution(ctx, approval, ended); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("recording the outcome: %w", err)
	}
	return nil
}

func messageOf(result transcript.Result) string {
	if result.Outcome == transcript.Succeeded {
		return ""
	}
	return display.Summary(result.Text, v1alpha1.MaxMessageLength)
}
