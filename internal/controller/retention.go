package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/journal"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=toolapprovals;toolquestions,verbs=delete

// gitOpsMarks are the labels and annotations by which Flux and Argo CD know what to create again if it goes.
var gitOpsMarks = []string{
	"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
	"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "app.kubernetes.io/instance",
}

// sweeper removes runs and requests some time after nothing more can come of them.
type sweeper[O client.Object] struct {
	client    client.Client
	callers   *callers.Service
	retention time.Duration
}

// SetupRetention adds the reconcilers that remove what has been over for longer than the service's Retention.
func SetupRetention(mgr ctrl.Manager, service *callers.Service) error {
	return errors.Join(sweep(mgr, service, "runs", &v1alpha1.AgentRun{}),
		sweep(mgr, service, "approvals", &v1alpha1.ToolApproval{}), sweep(mgr, service, "questions", &v1alpha1.ToolQuestion{}))
}

func sweep[O client.Object](mgr ctrl.Manager, service *callers.Service, name string, kind O) error {
	return ctrl.NewControllerManagedBy(mgr).Named("retention-" + name).For(kind).WithOptions(concurrently(1)).
		Complete(reconcile.AsReconciler[O](mgr.GetClient(), &sweeper[O]{mgr.GetClient(), service, service.Retention}))
}

func (s *sweeper[O]) Reconcile(ctx context.Context, object O) (ctrl.Result, error) {
	over, needed, err := s.overSince(ctx, object)
	if err != nil || over.IsZero() || slices.ContainsFunc(gitOpsMarks, func(mark string) bool {
		return object.GetLabels()[mark]+object.GetAnnotations()[mark] != ""
	}) {
		return ctrl.Result{}, err
	}
	if left := time.Until(over.Add(s.retention + time.Second)); left > 0 { // stored times are rounded down
		return ctrl.Result{RequeueAfter: left}, nil
	} else if needed {
		return ctrl.Result{RequeueAfter: s.retention}, nil
	}
	// Its owner goes first: a result that is missing could be taken for one never had. After a crash the garbage collector finishes.
	if err := s.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); err != nil {
		return again(0, client.IgnoreNotFound(err))
	}
	if run, isRun := client.Object(object).(*v1alpha1.AgentRun); isRun {
		return ctrl.Result{}, s.callers.Store.Delete(ctx, journal.StreamOf(run))
	}
	return ctrl.Result{}, s.callers.DeleteFirstRelease(ctx, client.Object(object).(v1alpha1.Request))
}

// overSince gives when nothing more could come of an object, or zero, and whether a live run still needs it.
func (s *sweeper[O]) overSince(ctx context.Context, object client.Object) (over time.Time, needed bool, err error) {
	var liveRun *v1alpha1.RunRef
	switch object := object.(type) {
	case *v1alpha1.AgentRun:
		if !object.Status.Phase.Finished() {
			return over, false, nil
		}
		over, liveRun = object.Status.FinishedAt.Time, object.Spec.ParentRef
		if ref := object.Spec.SessionRef; ref != nil { // it is the history of a conversation that may go on
			runs, err := actions.SessionRuns(ctx, s.client, object.Namespace, ref.Name, ref.UID)
			return over, slices.ContainsFunc(runs, func(run *v1alpha1.AgentRun) bool {
				return !run.Status.Phase.Finished() || time.Since(run.Status.FinishedAt.Time) < s.retention
			}), err
		}
	case v1alpha1.Request:
		if !v1alpha1.Settled(object) {
			return over, false, nil
		}
		over, liveRun = object.RequestStatus().ResolvedAt.Time, object.RequestSpec().RunRef
		if approval, ok := object.(*v1alpha1.ToolApproval); ok && approval.Status.Execution.Finished() {
			over = approval.Status.Execution.FinishedAt.Time
		}
		if created := object.GetCreationTimestamp().Time; object.RequestStatus().Damaged && over.Before(created) {
			over = created
		}
	}
	ended, err := actions.RunEnded(ctx, s.client, object.GetNamespace(), liveRun)
	return over, liveRun != nil && ended == "", err
}
