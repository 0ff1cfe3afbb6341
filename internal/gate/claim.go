package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

var errClaimed = errors.New("the call was claimed before")

// fromOutside reports whether the call has no run's journal behind it, so that its approval would be its only record.
func (p *passage) fromOutside() bool { return p.local || p.attemptNumber > 0 }

// noteClaim leaves a record of an outside caller's claim that outlasts its approval. It comes before the
// claim, since a crash between the two must leave the approval usable. The approval alone says who has won.
func (p *passage) noteClaim(ctx context.Context, t *target, claim transcript.Claim) error {
	if !p.fromOutside() || p.approval == nil || p.approval.Status.Execution != nil {
		return nil
	}
	if err := journal.ClaimOf(p.Client, t.agent, p.approval.Name).Append(ctx, transcript.Record{Claim: &claim}); !errors.Is(err, journal.ErrFenced) {
		return err
	}
	return nil
}

// checkUnclaimed keeps an outside caller's call from being asked about again when its claimed approval has been deleted.
func (p *passage) checkUnclaimed(ctx context.Context, t *target) error {
	if !p.fromOutside() {
		return nil
	}
	name := p.requestMeta().Name
	used := journal.ClaimOf(p.Client, t.agent, name)
	if err := used.CatchUp(ctx, 0); err != nil || used.Claim == nil {
		return err
	}
	// It may only be missing from the cache.
	if err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, &v1alpha1.ToolApproval{}); !apierrors.IsNotFound(err) {
		return err
	}
	return errClaimed
}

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
