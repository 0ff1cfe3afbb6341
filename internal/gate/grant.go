package gate

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// A grant is a requester's approval of a tool for the rest of a run.

func cameFromGrant(vote v1alpha1.Vote) bool { return strings.HasPrefix(vote.Via, v1alpha1.ViaGrant) }

// applyGrant approves the call's pending approval if a grant covers the call. That is a decision
// like any other: admission checks it, the call keeps its own approval, and the call is revalidated.
func (c *callState) applyGrant(ctx context.Context) error {
	approval := c.approval
	if approval == nil || !v1alpha1.IsPending(approval) || !decision.CoverableForRun(&approval.Spec.RequestSpec) {
		return nil
	}
	// An identical call has ended Unknown since this approval was created, so a person must see this call.
	if c.Log.PriorResult(c.Fingerprint) != nil {
		return nil
	}
	var ofRun v1alpha1.ToolApprovalList
	err := c.Client.List(ctx, &ofRun, client.InNamespace(c.namespace()), client.MatchingFields{v1alpha1.FieldRunName: c.Run.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return fmt.Errorf("listing the run's approvals: %w", err)
	}
	for i := range ofRun.Items {
		grant := &ofRun.Items[i]
		if !c.isCoveredBy(grant) {
			continue
		}
		admitted, err := c.hasOnlyAdmittedVotes(ctx, grant)
		if err != nil {
			return err
		}
		if !admitted {
			continue
		}
		err = actions.Decide(ctx, c.Client, approval, v1alpha1.Decision{
			Verdict: v1alpha1.Approve,
			Proxy:   v1alpha1.Proxy{OnBehalfOf: &grant.Status.Decisions[0].Caller, Via: v1alpha1.ViaGrant + grant.Name},
		})
		// Forbidden means that the grant no longer counts, and Conflict that the approval has just been resolved.
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("approving by grant %s: %w", grant.Name, err)
		}
		return nil
	}
	return nil
}

func (c *callState) isCoveredBy(grant *v1alpha1.ToolApproval) bool {
	status := grant.Status
	if status.Phase != v1alpha1.RequestApproved || len(status.Decisions) == 0 || status.Decisions[0].Scope != v1alpha1.ScopeRun {
		return false
	}
	sameTool := grant.Spec.Tool == c.Tool && grant.Spec.ToolDigest == c.approval.Spec.ToolDigest
	return sameTool && c.Raised(grant) && *grant.Spec.RunRef == *c.Run && c.Log.CameBefore(grant)
}
