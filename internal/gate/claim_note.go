package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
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
	claim.Approval = new(p.approval.Ref())
	if err := journal.ClaimOf(p.Client, t.agent, p.approval).Append(ctx, transcript.Record{Claim: &claim}); !errors.Is(err, journal.ErrFenced) {
		return err
	}
	return nil
}

// checkUnclaimed keeps next from being raised for a call whose claimed approval has been deleted.
// The gateway says so once, and takes a repeat after that for a new attempt.
func (p *passage) checkUnclaimed(ctx context.Context, t *target, next *v1alpha1.ToolApproval) error {
	if !p.fromOutside() {
		return nil
	}
	note := journal.ClaimOf(p.Client, t.agent, next)
	if err := note.CatchUp(ctx, 0); err != nil || note.Claim == nil {
		return err
	}
	claimed, err := actions.GetRequest(ctx, p.Live, p.Namespace, *cmp.Or(note.Claim.Approval, new(next.Ref())))
	if err != nil || (claimed != nil && claimed.GetName() == next.Name) { // only the cache lacked it
		return err
	}
	if !p.local && p.Run == nil {
		err = journal.DeleteClaimOf(ctx, p.Client, next)
	}
	if err != nil || claimed != nil { // the note was of an attempt that has lapsed
		return err
	}
	return errClaimed
}
