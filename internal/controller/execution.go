package controller

import (
	"context"
	"errors"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/store"
)

// executionReconciler sees to it that every approved call gets an outcome, even if its run has ended or its caller does not come back.
type executionReconciler struct {
	loop    *agent.Loop
	callers *callers.Service
}

func setupExecutions(mgr ctrl.Manager, loop *agent.Loop, service *callers.Service) error {
	return watchRequests(mgr, &v1alpha1.ToolApproval{}, &v1alpha1.ToolApprovalList{}).Named("execution").
		Complete(reconcile.AsReconciler[*v1alpha1.ToolApproval](loop.Client, executionReconciler{loop, service}))
}

func (r executionReconciler) Reconcile(ctx context.Context, approval *v1alpha1.ToolApproval) (ctrl.Result, error) {
	if approval.Status.Phase != v1alpha1.RequestApproved || v1alpha1.Settled(approval) || !r.loop.Gate.Raised(approval) {
		return ctrl.Result{}, nil
	}
	orphaned, err := whyOrphaned(ctx, r.loop.Gate, approval)
	if err != nil {
		return ctrl.Result{}, err
	}
	var wait time.Duration
	switch _, fromOutside := r.callers.LogOf(approval); {
	case fromOutside:
		wait, err = r.callers.Settle(ctx, approval, orphaned)
	case orphaned != "" && approval.Spec.RunRef != nil:
		wait, err = r.loop.CloseOrphan(ctx, approval, orphaned)
	default: // the run's own loop comes back to the call
	}
	if errors.Is(err, store.ErrConflict) { // the call's own caller is at work on it
		return ctrl.Result{RequeueAfter: retryPeriod}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}
