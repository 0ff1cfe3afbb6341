package gate

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// This file copies what a call's log says to status.execution on its approval, for people to read.

// lasting is how long a call runs before it is worth a write to say Started.
const lasting = time.Second

// reportIfLasting reports a claim if its call is still running after a second. Call stop when the call returns.
func (c *callState) reportIfLasting(ctx context.Context, claim transcript.Claim) (stop func()) {
	if c.approval == nil {
		return func() {}
	}
	returned := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		select {
		case <-returned:
		case <-time.After(lasting):
			c.reportProgress(ctx, claim)
		}
	})
	return func() {
		close(returned)
		reporter.Wait()
	}
}

// reportProgress shows a claim on the approval. A failure changes nothing about the call, and the outcome is reported later in any case.
func (c *callState) reportProgress(ctx context.Context, claim transcript.Claim) {
	if c.approval == nil {
		return
	}
	shown := c.approval.Status.Execution
	if shown != nil && shown.ClaimID == claim.Execution.ClaimID && shown.State == claim.Execution.State && shown.Message == claim.Execution.Message {
		return
	}
	ctx, cancel := detach(ctx, 2*time.Second)
	defer cancel()
	if err := c.writeExecution(ctx, c.approval, &claim.Execution); err != nil {
		log.FromContext(ctx).V(1).Info("Could not show a claim on its approval", "ToolApproval", c.approval.Name, "error", err.Error())
	}
}

// ReportOutcome puts a stored result's outcome on its approval, if a crash came between the two.
func (g *Gate) ReportOutcome(ctx context.Context, namespace string, record CallRecord) error {
	ref := record.Result.Request
	if ref == nil || ref.Kind != v1alpha1.KindToolApproval {
		return nil
	}
	request, err := g.FetchRequest(ctx, namespace, *ref)
	if request == nil {
		return err
	}
	return g.reportOutcome(ctx, request.(*v1alpha1.ToolApproval), record.Claim, *record.Result)
}

// ReportLostLog ends an approved call whose log is gone, so that nobody can tell whether the call was claimed.
func (g *Gate) ReportLostLog(ctx context.Context, approval *v1alpha1.ToolApproval, cause string) error {
	return g.reportOutcome(ctx, approval, nil, UnknownResult(cause))
}

func (g *Gate) reportOutcome(ctx context.Context, approval *v1alpha1.ToolApproval, claim *transcript.Claim, result transcript.Result) error {
	// Another replica has claimed the call, so this replica's cache is behind.
	if approval != nil && claim != nil && v1alpha1.IsPending(approval) {
		stored, err := actions.GetRequest(ctx, g.APIReader, approval.Namespace, approval.Ref())
		if stored == nil {
			return err
		}
		approval = stored.(*v1alpha1.ToolApproval)
	}
	if approval == nil || approval.Status.Phase != v1alpha1.RequestApproved {
		return nil
	}
	execution := approval.Status.Execution
	if claim != nil {
		execution = &claim.Execution
	}
	if err := g.writeExecution(ctx, approval, execution.End(stateOf(result.Outcome), messageOf(result), time.Now())); err != nil {
		return fmt.Errorf("putting the outcome on ToolApproval %s: %w", approval.Name, err)
	}
	return nil
}

// stateOf returns the final state of an approved call. An outcome that is no such state is that of a stopped sub-agent.
func stateOf(outcome transcript.Outcome) v1alpha1.ExecutionState {
	switch outcome {
	case transcript.Succeeded, transcript.Failed, transcript.Refused:
		return v1alpha1.ExecutionState(outcome)
	default:
		return v1alpha1.ExecutionUnknown
	}
}

// writeExecution updates approval. It never replaces a final state, and does nothing if the approval was deleted.
func (g *Gate) writeExecution(ctx context.Context, approval *v1alpha1.ToolApproval, execution *v1alpha1.Execution) error {
	for !approval.Status.Execution.Finished() {
		// With no spec, since the API server would only parse it and drop it.
		sent := &v1alpha1.ToolApproval{ObjectMeta: *approval.ObjectMeta.DeepCopy(), Status: *approval.Status.DeepCopy()}
		sent.Status.Execution = execution.DeepCopy()
		err := g.Client.Status().Update(ctx, sent)
		// An update is the quicker, but it respells a status that was written by hand, which the CRD takes for a change.
		if apierrors.IsInvalid(err) {
			before := &v1alpha1.ToolApproval{ObjectMeta: approval.ObjectMeta, Status: approval.Status}
			err = g.Client.Status().Patch(ctx, sent, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		}
		if err == nil {
			approval.ObjectMeta = sent.ObjectMeta
			approval.Status = sent.Status
			return nil
		}
		if !apierrors.IsConflict(err) {
			return client.IgnoreNotFound(err)
		}
		stored, err := actions.GetRequest(ctx, g.APIReader, approval.Namespace, approval.Ref())
		if stored == nil {
			return err
		}
		*approval = *stored.(*v1alpha1.ToolApproval)
	}
	return nil
}

func messageOf(result transcript.Result) string {
	if result.Outcome == transcript.Succeeded {
		return ""
	}
	return summarize(result.Text)
}

func summarize(text string) string { return display.Summary(text, v1alpha1.MaxMessageLength) }
