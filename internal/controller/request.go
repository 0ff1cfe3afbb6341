package controller

import (
	"context"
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
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// requestReconciler ends the approvals and questions that no person will: it
// times them out, and closes what a run or an Agent leaves open when it ends.
type requestReconciler[R v1alpha1.Request] struct {
	client client.Client
	live   client.Reader
	gate   *gate.Gate
	relay  *gate.Relay
}

func setupRequests[R v1alpha1.Request](mgr ctrl.Manager, g *gate.Gate, relay *gate.Relay, kind R, list client.ObjectList) error {
	r := &requestReconciler[R]{client: mgr.GetClient(), live: mgr.GetAPIReader(), gate: g, relay: relay}
	ofRun := func(ctx context.Context, run client.Object) []reconcile.Request {
		return listed(ctx, r.client, list, client.InNamespace(run.GetNamespace()), client.MatchingFields{v1alpha1.FieldRunName: run.GetName()})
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
			for _, request := range listed(ctx, r.client, list, client.InNamespace(e.Object.GetNamespace())) {
				queue.Add(request)
			}
		}}).
		WithOptions(concurrently(16)).
		Complete(reconcile.AsReconciler[R](r.client, r))
}

func (r *requestReconciler[R]) Reconcile(ctx context.Context, request R) (ctrl.Result, error) {
	spec, pending := request.RequestSpec(), v1alpha1.IsPending(request)
	approval, _ := v1alpha1.Request(request).(*v1alpha1.ToolApproval)
	if v1alpha1.Settled(request) || (!pending && spec.CreatedBy != r.gate.Manager) {
		return ctrl.Result{}, nil
	}
	orphaned, err := r.orphaned(ctx, request)
	if err != nil {
		return ctrl.Result{}, err
	}

	switch now := time.Now(); {
	case pending && spec.Restored:
		decision.Cancel(request, "it was restored from a copy", now)
	case pending && orphaned != "":
		decision.Cancel(request, orphaned, now)
	case pending && decision.Expired(spec, now):
		decision.TimeOut(request, now)
	case pending && spec.ExpiresAt != nil:
		return ctrl.Result{RequeueAfter: spec.ExpiresAt.Sub(now)}, nil
	case pending:
		return ctrl.Result{}, nil
	case orphaned == "" && r.gate.Relayed(request):
		return ctrl.Result{RequeueAfter: r.completeWhenDue(ctx, approval, now)}, nil
	case orphaned == "" && !approval.IsLocal():
		return ctrl.Result{}, nil // its run's loop comes back to it
	default:
		if wait := closeExecution(approval, orphaned, now); wait > 0 {
			return ctrl.Result{RequeueAfter: wait}, nil
		}
	}
	if err := r.client.Status().Update(ctx, request); !apierrors.IsConflict(err) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, nil // the write that came first brings us back
}

// orphaned says why nothing can come of a request any more, as in "its run was stopped". It is empty while something can.
func (r *requestReconciler[R]) orphaned(ctx context.Context, request R) (string, error) {
	spec := request.RequestSpec()
	if spec.RunRef != nil {
		ended, err := confirmedEnded(ctx, r.client, r.live, request.GetNamespace(), spec.RunRef)
		if ended == "" {
			return "", err
		}
		return "its run " + ended, nil
	}
	if spec.AgentRef == nil || spec.CreatedBy != r.gate.Manager {
		return "", nil
	}
	if _, err := r.gate.FetchAgent(ctx, request.GetNamespace(), spec.AgentRef.Name); !trouble.Is(err, registry.AgentNotFound) {
		return "", err
	}
	return "its Agent was deleted", nil
}

// completeWhenDue does for a call through the gateway what its caller is not there for. It gives when to look again.
func (r *requestReconciler[R]) completeWhenDue(ctx context.Context, approval *v1alpha1.ToolApproval, now time.Time) time.Duration {
	due := gate.UsableUntil(approval)
	if execution := approval.Status.Execution; execution != nil && execution.State == v1alpha1.ExecutionStarted {
		due = execution.Deadline.Time
	} else if agent, err := registry.Agent(ctx, r.client, approval.Namespace, approval.Spec.AgentRef.Name); err == nil &&
		agent.Spec.Gateway.Execute == v1alpha1.ExecuteOnApproval {
		due = now
	}
	if due.After(now) {
		return due.Sub(now)
	}
	r.relay.Complete(ctx, approval)
	return retryPeriod
}

// closeExecution puts on record whether a call was claimed before it was
// orphaned or its caller went silent. It gives how long to wait if the claim's holder may yet report.
func closeExecution(approval *v1alpha1.ToolApproval, orphaned string, now time.Time) time.Duration {
	execution := approval.Status.Execution
	switch {
	case execution == nil && orphaned == "" && now.Before(gate.UsableUntil(approval)):
		return gate.UsableUntil(approval).Sub(now)
	case execution == nil && orphaned == "":
		approval.Status.Execution = execution.End(v1alpha1.ExecutionRefused, "This call was not run: its approval expired before its caller came back.", now)
	case execution == nil || execution.State == v1alpha1.ExecutionUndelivered:
		approval.Status.Execution = execution.End(v1alpha1.ExecutionRefused, "This call was not run: "+orphaned+".", now)
	case now.Before(execution.Deadline.Time):
		return execution.Deadline.Sub(now)
	case orphaned == "":
		approval.Status.Execution = execution.End(v1alpha1.ExecutionUnknown, "Its caller was told to run it, and has not said how that ended.", now)
	default:
		approval.Status.Execution = execution.End(v1alpha1.ExecutionUnknown,
			"The call was claimed before "+orphaned+", and no answer was seen. It may have taken effect.", now)
	}
	return 0
}

// confirmedEnded trusts the cache that a run is live, and only the API server that it is not.
func confirmedEnded(ctx context.Context, cached, live client.Reader, namespace string, ref *v1alpha1.RunRef) (string, error) {
	if ended, err := actions.RunEnded(ctx, cached, namespace, ref); ended == "" {
		return "", err
	}
	return actions.RunEnded(ctx, live, namespace, ref)
}
