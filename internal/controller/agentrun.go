package controller

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/registry"
)

// runReconciler only wakes and interrupts. The work is done by a goroutine for
// each active run, so that no model or tool can hold up another run.
type runReconciler struct {
	cache   client.Client
	cluster actions.Cluster
	workers *workers
}

func setupRuns(ctx context.Context, mgr ctrl.Manager, loop *agent.Loop) error {
	r := &runReconciler{cache: mgr.GetClient(), cluster: loop.Cluster, workers: newWorkers(loop)}
	// The manager stops what needs no lease first. No call may start while that takes up the time to shut down.
	context.AfterFunc(ctx, func() { r.workers.drain(errDraining) })
	if err := mgr.Add(r.workers); err != nil {
		return err
	}
	toRun := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, request client.Object) []reconcile.Request {
		if ref := request.(v1alpha1.Request).RequestSpec().RunRef; ref != nil {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: request.GetNamespace(), Name: ref.Name}}}
		}
		return nil
	})
	resolved := builder.WithPredicates(predicate.Funcs{
		// Creation counts only for what was resolved before we saw it.
		CreateFunc: func(e event.CreateEvent) bool { return phaseOf(e.Object) != v1alpha1.RequestPending },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return phaseOf(e.ObjectOld) != phaseOf(e.ObjectNew) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
		},
	})
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.AgentRun{}, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.ToolApproval{}, toRun, resolved).
		Watches(&v1alpha1.ToolQuestion{}, toRun, resolved).
		Watches(&v1alpha1.Agent{}, handler.EnqueueRequestsFromMapFunc(r.runsOfAgent), builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.ToolServer{}, handler.EnqueueRequestsFromMapFunc(r.troubledRuns), builder.WithPredicates(becameReady)).
		Watches(&v1alpha1.AgentRun{}, r.relatives()).
		Watches(&v1alpha1.AgentRun{}, handler.Funcs{UpdateFunc: r.lookForUnseen}).
		Watches(&batchv1.Job{}, handler.EnqueueRequestsFromMapFunc(runOfWorkload)).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(runOfWorkload)).
		Watches(&v1alpha1.ToolApproval{}, handler.EnqueueRequestsFromMapFunc(r.workloadOfRequest)).
		Watches(&v1alpha1.ToolQuestion{}, handler.EnqueueRequestsFromMapFunc(r.workloadOfRequest)).
		WatchesRawSource(source.Func(r.workers.useQueue)).
		WithOptions(concurrently(1)).
		Complete(r)
}

// specChanged also passes an object that was replaced while the watch was down.
var specChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
}}

var becameReady = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.ToolServer), e.ObjectNew.(*v1alpha1.ToolServer)
	return before.Status.ObservedGeneration != after.Status.ObservedGeneration || (registry.Ready(before) != nil && registry.Ready(after) == nil)
}}

func phaseOf(request client.Object) v1alpha1.RequestPhase {
	return request.(v1alpha1.Request).RequestStatus().Phase
}

func (r *runReconciler) runsOfAgent(ctx context.Context, agent client.Object) []reconcile.Request {
	return listed(ctx, r.cache, &v1alpha1.AgentRunList{},
		client.InNamespace(agent.GetNamespace()), client.MatchingFields{v1alpha1.FieldAgentName: agent.GetName()})
}

func (r *runReconciler) troubledRuns(ctx context.Context, server client.Object) []reconcile.Request {
	return listed(ctx, r.cache, &v1alpha1.AgentRunList{},
		client.InNamespace(server.GetNamespace()), client.MatchingFields{indexTroubled: "true"})
}

func (r *runReconciler) Reconcile(ctx context.Context, request reconcile.Request) (ctrl.Result, error) {
	var run v1alpha1.AgentRun
	if err := r.cache.Get(ctx, request.NamespacedName, &run, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		r.workers.forget(request)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if !r.atRest(ctx, &run) {
		r.workers.wake(request, &run)
	}
	if err := r.stopWithParent(ctx, &run); err != nil || !r.waitsForUnseen(ctx, &run) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: unseenPeriod}, nil
}

const unseenPeriod = 2 * time.Second

func (r *runReconciler) lookForUnseen(ctx context.Context, e event.UpdateEvent, queue reconcileQueue) {
	if r.waitsForUnseen(ctx, e.ObjectNew.(*v1alpha1.AgentRun)) {
		queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.ObjectNew)}, unseenPeriod)
	}
}

// waitsForUnseen reports whether the cache lacks a request that the run waits for. One that is made
// and deleted while the watch is down never causes an event, so the run must look for itself.
func (r *runReconciler) waitsForUnseen(ctx context.Context, run *v1alpha1.AgentRun) bool {
	return run.Status.Phase == v1alpha1.RunWaiting && slices.ContainsFunc(run.Status.WaitingFor, func(ref v1alpha1.RequestRef) bool {
		return apierrors.IsNotFound(r.cache.Get(ctx, client.ObjectKey{Namespace: run.Namespace, Name: ref.Name}, v1alpha1.NewRequest(ref.Kind), client.UnsafeDisableDeepCopy))
	})
}

// atRest reports, from the cache alone, that a run has nothing to do. It is why
// a restart costs no request for a run that waits.
func (r *runReconciler) atRest(ctx context.Context, run *v1alpha1.AgentRun) bool {
	status := run.Status
	switch {
	case status.ObservedGeneration != run.Generation:
		return false
	case status.Phase.Finished():
		return true
	case status.Job != nil, status.Phase != v1alpha1.RunWaiting && status.Phase != v1alpha1.RunSuspended:
		return false
	}
	exists := func(name string, object client.Object) bool {
		return r.cache.Get(ctx, client.ObjectKey{Namespace: run.Namespace, Name: name}, object, client.UnsafeDisableDeepCopy) == nil
	}
	for _, ref := range status.WaitingFor {
		request := v1alpha1.NewRequest(ref.Kind)
		if !exists(ref.Name, request) || request.GetUID() != ref.UID || phaseOf(request) != v1alpha1.RequestPending {
			return false
		}
	}
	return exists(run.Spec.AgentRef.Name, &v1alpha1.Agent{}) && r.inStepWithFamily(ctx, run)
}
