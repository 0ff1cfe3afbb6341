package controller

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// requestReconciler resolves the pending approvals and questions that no person will resolve:
// it times them out, and cancels them when their run or their Agent is gone.
type requestReconciler[R v1alpha1.Request] struct{ gate *gate.Gate }

func setupRequests[R v1alpha1.Request](mgr ctrl.Manager, g *gate.Gate, kind R, list client.ObjectList) error {
	return watchRequests(mgr, kind, list).Complete(reconcile.AsReconciler[R](g.Client, requestReconciler[R]{g}))
}

// watchRequests starts a controller that reconciles a request when the request changes, when its run ends, and when an Agent is deleted.
func watchRequests(mgr ctrl.Manager, kind client.Object, list client.ObjectList) *builder.Builder {
	cache := mgr.GetClient()
	ofRun := func(ctx context.Context, run client.Object) []reconcile.Request {
		return listed(ctx, cache, list, client.InNamespace(run.GetNamespace()), client.MatchingFields{v1alpha1.FieldRunName: run.GetName()})
	}
	ended := func(run client.Object) bool { return run.(*v1alpha1.AgentRun).Ended() != "" }
	return ctrl.NewControllerManagedBy(mgr).
		For(kind).
		Watches(&v1alpha1.AgentRun{}, handler.EnqueueRequestsFromMapFunc(ofRun), builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(e event.CreateEvent) bool { return ended(e.Object) },
			UpdateFunc: func(e event.UpdateEvent) bool {
				return ended(e.ObjectNew) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
			},
		})).
		Watches(&v1alpha1.Agent{}, handler.Funcs{DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue reconcileQueue) {
			for _, request := range listed(ctx, cache, list, client.InNamespace(e.Object.GetNamespace())) {
				queue.Add(request)
			}
		}}).
		WithOptions(concurrently(16))
}

func (r requestReconciler[R]) Reconcile(ctx context.Context, request R) (ctrl.Result, error) {
	if !v1alpha1.IsPending(request) {
		return ctrl.Result{}, nil
	}
	orphaned, err := whyOrphaned(ctx, r.gate, request)
	if err != nil {
		return ctrl.Result{}, err
	}
	spec, now := request.RequestSpec(), time.Now()
	switch {
	case spec.Restored:
		decision.Cancel(request, "it was restored from a copy", now)
	case orphaned != "":
		decision.Cancel(request, orphaned, now)
	case decision.Expired(spec, now):
		decision.TimeOut(request, now)
	case spec.ExpiresAt != nil:
		return ctrl.Result{RequeueAfter: spec.ExpiresAt.Sub(now)}, nil
	default:
		return ctrl.Result{}, nil
	}
	err = r.gate.Client.Status().Update(ctx, request)
	if apierrors.IsConflict(err) { // the write that came first causes another reconcile
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}

// whyOrphaned says why nothing can come of a request any more, as in "its run was stopped". It is empty while something can.
func whyOrphaned(ctx context.Context, g *gate.Gate, request v1alpha1.Request) (string, error) {
	spec := request.RequestSpec()
	if spec.RunRef != nil {
		ended, err := g.ConfirmRunEnded(ctx, request.GetNamespace(), spec.RunRef)
		if err != nil {
			return "", fmt.Errorf("reading run %s: %w", spec.RunRef.Name, err)
		}
		if ended == "" {
			return "", nil
		}
		return "its run " + ended, nil
	}
	if spec.AgentRef == nil || spec.CreatedBy != g.Manager {
		return "", nil
	}
	_, err := g.FetchAgent(ctx, request.GetNamespace(), spec.AgentRef.Name)
	if trouble.Is(err, registry.AgentNotFound) {
		return "its Agent was deleted", nil
	}
	return "", err
}
