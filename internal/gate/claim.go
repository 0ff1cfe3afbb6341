package gate

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// lastClaim reads the claim from where it is kept: on the approval, or else in the ledger.
func (p *passage) lastClaim() transcript.Claim {
	if p.approval == nil {
		return *cmp.Or(p.Claim, &transcript.Claim{})
	}
	return transcript.Claim{
		Execution:  *cmp.Or(p.approval.Status.Execution, &v1alpha1.Execution{}),
		Repeatable: p.approval.Spec.Retry == v1alpha1.RetryIdempotent,
	}
}

// saveClaim fails if anyone else has written since the claim was read.
func (p *passage) saveClaim(ctx context.Context, claim transcript.Claim) error {
	if err := p.Leading(); err != nil {
		return err
	}
	return p.storeClaim(ctx, claim)
}

// giveBack ends a claim so that the call can be tried again from step 3. Like a result, that needs no lease.
func (p *passage) giveBack(ctx context.Context, claim transcript.Claim, mayHaveActed bool, cause string) error {
	claim.Execution.Message, claim.Execution.Deadline = cause, new(metav1.NewTime(time.Now().Truncate(time.Second)))
	if !mayHaveActed {
		claim.Execution.State = v1alpha1.ExecutionUndelivered
	}
	return p.storeClaim(ctx, claim)
}

func (p *passage) storeClaim(ctx context.Context, claim transcript.Claim) error {
	// A stop must not cut the write short, or it would be stored with nobody knowing.
	ctx = context.WithoutCancel(ctx)
	if p.approval == nil {
		return p.Ledger.SaveClaim(ctx, claim)
	}
	return p.swapExecution(ctx, p.approval, &claim.Execution)
}

// swapExecution fails if the stored execution is no longer the one that was read. Another change, such as a delivery, is no conflict.
// A new claim whose reply is lost is looked for, or it would end Unknown with no call made.
func (g *Gate) swapExecution(ctx context.Context, approval *v1alpha1.ToolApproval, next *v1alpha1.Execution) error {
	claimOf := func(of *v1alpha1.ToolApproval) string {
		return cmp.Or(of.Status.Execution, &v1alpha1.Execution{}).ClaimID
	}
	isNewClaim, patience := next.ClaimID != claimOf(approval), wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Steps: 7}
	for attempt := approval; ; {
		sent := &v1alpha1.ToolApproval{ObjectMeta: attempt.ObjectMeta, Status: attempt.Status} // the API server would parse a spec, and drop it
		sent.Status.Execution = next
		err := g.Client.Status().Update(ctx, sent)
		if err == nil {
			*approval = *sent
			return nil
		}
		stored := &v1alpha1.ToolApproval{}
		switch readErr := g.Live.Get(ctx, client.ObjectKeyFromObject(approval), stored); {
		case readErr == nil && isNewClaim && claimOf(stored) == next.ClaimID:
			*approval = *stored
			return nil
		case apierrors.IsNotFound(readErr) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
			return err
		case readErr == nil && (stored.UID != approval.UID || !equality.Semantic.DeepEqual(stored.Status.Execution, approval.Status.Execution)):
			return err
		case readErr == nil && stored.ResourceVersion != attempt.ResourceVersion:
			attempt = stored
		case isNewClaim && patience.Steps > 0:
			time.Sleep(patience.Step())
		default:
			return err
		}
	}
}
