package gate

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
)

const viaCover = v1alpha1.KindToolApproval + "/"

// coverForRun passes on the requester's earlier approval of this tool for the
// rest of the run. It is a decision like any other: admission checks it, the
// call keeps a record of its own, and step 3 follows.
func (p *passage) coverForRun(ctx context.Context) error {
	approval := p.approval
	if approval == nil || approval.Status.Phase != v1alpha1.RequestPending || !decision.CoverableForRun(&approval.Spec.RequestSpec) {
		return nil
	}
	// Raised before an identical call ended Unknown, this one is now a repeat that a person must see.
	if p.Ledger.Precedent(p.fingerprint()) != nil {
		return nil
	}
	var siblings v1alpha1.ToolApprovalList
	if err := p.Client.List(ctx, &siblings, client.InNamespace(p.Namespace),
		client.MatchingFields{v1alpha1.FieldRunName: p.Run.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range siblings.Items {
		grant := &siblings.Items[i]
		if grant.Status.Phase != v1alpha1.RequestApproved || grant.Status.Decisions[0].Scope != v1alpha1.ScopeRun ||
			*grant.Spec.RunRef != *p.Run || !p.Ledger.Earlier(grant.UID) || grant.Spec.Tool != p.Tool || grant.Spec.ToolDigest != approval.Spec.ToolDigest {
			continue
		}
		err := actions.Decide(ctx, p.Client, approval, v1alpha1.Decision{
			Verdict: v1alpha1.Approve,
			Proxy:   v1alpha1.Proxy{OnBehalfOf: &grant.Status.Decisions[0].Caller, Via: viaCover + grant.Name},
		})
		if apierrors.IsForbidden(err) || apierrors.IsConflict(err) {
			return nil // the grant no longer counts, or the approval has just been resolved
		}
		return err
	}
	return nil
}

func covered(approval *v1alpha1.ToolApproval) bool {
	return strings.HasPrefix(approval.Status.Decisions[0].Via, viaCover)
}
