package webhooks

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
)

const viaKubernetes = "kubernetes"

// admitStatus judges by the stored object. Of the new one, it takes only the
// decision or response, and wants the rest of the status untouched.
func (r *review) admitStatus(ctx context.Context) error {
	stored, sent := v1alpha1.NewRequest(r.Kind.Kind), v1alpha1.NewRequest(r.Kind.Kind)
	if err := decode(r.OldObject.Raw, stored); err != nil {
		return err
	}
	if err := decode(r.Object.Raw, sent); err != nil {
		return decision.Refuse(decision.Malformed, "%v; %s", err, decision.RightPatch(stored))
	}
	if before, after := stored.RequestStatus(), sent.RequestStatus(); r.byManager() {
		before.Delivery, before.Escalation = after.Delivery, after.Escalation // these are the manager's to change
		if sameStatus(stored, sent) {
			return nil
		}
	}
	if sent.RequestStatus().Damaged { // it was read as Cancelled, which is not what would be stored
		return decision.Refuse(decision.Forbidden, "status.%s is all that can be set; %s",
			map[string]string{v1alpha1.KindToolApproval: "decision", v1alpha1.KindToolQuestion: "response"}[r.Kind.Kind], decision.RightPatch(stored))
	}
	if approval, ok := stored.(*v1alpha1.ToolApproval); ok {
		return r.admitApprovalStatus(ctx, approval, sent.(*v1alpha1.ToolApproval))
	}
	return r.admitQuestionStatus(ctx, stored.(*v1alpha1.ToolQuestion), sent.(*v1alpha1.ToolQuestion))
}

func sameStatus(a, b v1alpha1.Request) bool {
	if approval, ok := a.(*v1alpha1.ToolApproval); ok {
		return equality.Semantic.DeepEqual(approval.Status, b.(*v1alpha1.ToolApproval).Status)
	}
	return equality.Semantic.DeepEqual(a.(*v1alpha1.ToolQuestion).Status, b.(*v1alpha1.ToolQuestion).Status)
}

func (r *review) admitApprovalStatus(ctx context.Context, stored, sent *v1alpha1.ToolApproval) error {
	d := sent.Status.Decision
	sent.Status.Decision = nil
	if d == nil && r.byManager() && managerMayChangeApproval(stored, sent.Status) {
		return nil
	}
	if d == nil || !equality.Semantic.DeepEqual(stored.Status, sent.Status) {
		return decision.Refuse(decision.Forbidden, "status.decision is all that can be set; %s", decision.RightPatch(stored))
	}
	facts, err := r.gather(ctx, stored, d.Proxy)
	if err != nil {
		return err
	}
	if facts.Admission, err = r.Admission(ctx); err != nil {
		return err
	}
	next, err := decision.Decide(stored, *d, facts)
	r.consume(sent, `"f:decision"`, next)
	return err
}

func (r *review) admitQuestionStatus(ctx context.Context, stored, sent *v1alpha1.ToolQuestion) error {
	response := sent.Status.Response
	sent.Status.Response = nil
	closed := v1alpha1.ToolQuestionStatus{RequestStatus: sent.Status.RequestStatus}
	if response == nil && r.byManager() && managerMayClose(stored, sent.Status.Phase) && equality.Semantic.DeepEqual(closed, sent.Status) {
		return nil
	}
	if response == nil || !equality.Semantic.DeepEqual(stored.Status, sent.Status) {
		return decision.Refuse(decision.Forbidden, "status.response is all that can be set; %s", decision.RightPatch(stored))
	}
	facts, err := r.gather(ctx, stored, response.Proxy)
	if err != nil {
		return err
	}
	next, err := decision.Answer(stored, *response, facts)
	r.consume(sent, `"f:response"`, next)
	return err
}

// managerMayChangeApproval allows closing a pending approval, and recording an
// approved one's execution. Not even the manager can approve by writing a phase.
func managerMayChangeApproval(stored *v1alpha1.ToolApproval, sent v1alpha1.ToolApprovalStatus) bool {
	allowed := stored.Status
	switch {
	case stored.Status.Phase == v1alpha1.RequestApproved:
		allowed.Execution = sent.Execution
	case managerMayClose(stored, sent.Phase):
		allowed.RequestStatus = sent.RequestStatus
	}
	return equality.Semantic.DeepEqual(allowed, sent)
}

func managerMayClose(stored v1alpha1.Request, next v1alpha1.RequestPhase) bool {
	return v1alpha1.IsPending(stored) && (next == v1alpha1.RequestCancelled ||
		(next == v1alpha1.RequestTimedOut && decision.Expired(stored.RequestSpec(), time.Now())))
}

// gather finds out who is deciding, what they may do, and whether the run still lives.
func (r *review) gather(ctx context.Context, stored v1alpha1.Request, proxy v1alpha1.Proxy) (decision.Facts, error) {
	facts := decision.Facts{Who: *cmp.Or(proxy.OnBehalfOf, &r.caller), Via: cmp.Or(proxy.Via, viaKubernetes)}
	if proxy != (v1alpha1.Proxy{}) && !r.byManager() {
		return facts, decision.Refuse(decision.Forbidden, "only the manager may set onBehalfOf or via; leave them out to act as yourself")
	}
	var checks errgroup.Group
	if approval, ok := stored.(*v1alpha1.ToolApproval); ok {
		checks.Go(func() (err error) {
			facts.MayApprove, err = authz.As(r.Client, facts.Who).MayApprove(ctx, r.Namespace, approval.Spec.Tool)
			return err
		})
	}
	checks.Go(func() (err error) {
		facts.RunEnded, err = actions.RunEnded(ctx, r.APIReader, r.Namespace, stored.RequestSpec().RunRef)
		return err
	})
	err := checks.Wait()
	facts.Now = time.Now()
	return facts, err
}

// consume stores the next status in place of what was sent. The sender's claim
// on the consumed field goes too, or the next voter's apply would conflict with it.
func (r *review) consume(sent v1alpha1.Request, managedField string, next any) {
	r.set("/status", next)
	if entries := sent.GetManagedFields(); len(entries) > 0 {
		r.set("/metadata/managedFields", slices.DeleteFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Subresource == "status" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(managedField))
		}))
	}
}
