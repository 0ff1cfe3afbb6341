package controller

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
)

// relatives wakes the runs that a change to one bears on: always its parent, its descendants when
// it is stopped, suspended, resumed or gone, and the rest of its session when its turn is over.
func (r *runReconciler) relatives() handler.EventHandler {
	wake := func(ctx context.Context, queue reconcileQueue, run *v1alpha1.AgentRun, bearsOnChildren, over bool) {
		var requests []reconcile.Request
		if ref := run.Spec.ParentRef; ref != nil {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: run.Namespace, Name: ref.Name}})
		}
		if bearsOnChildren {
			requests = append(requests, r.descendants(ctx, run)...)
		}
		if ref := run.Spec.SessionRef; ref != nil && over {
			requests = append(requests, listed(ctx, r.cache, &v1alpha1.AgentRunList{},
				client.InNamespace(run.Namespace), client.MatchingFields{v1alpha1.FieldSessionName: ref.Name})...)
		}
		for _, request := range requests {
			queue.Add(request)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue reconcileQueue) {
			wake(ctx, queue, e.Object.(*v1alpha1.AgentRun), true, false)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue reconcileQueue) {
			run := e.ObjectNew.(*v1alpha1.AgentRun)
			if e.ObjectOld.GetUID() != run.UID { // it was replaced while the watch was down
				wake(ctx, queue, e.ObjectOld.(*v1alpha1.AgentRun), true, true)
			}
			wake(ctx, queue, run, specChanged.Update(e) || run.Ended() != "", run.Status.Phase.Finished())
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue reconcileQueue) {
			wake(ctx, queue, e.Object.(*v1alpha1.AgentRun), true, true)
		},
	}
}

// children lists a run's sub-agents' runs that have not finished.
func (r *runReconciler) children(ctx context.Context, run client.Object) []v1alpha1.AgentRun {
	var children v1alpha1.AgentRunList
	_ = r.cache.List(ctx, &children, client.InNamespace(run.GetNamespace()), // the cache has just answered
		client.MatchingFields{v1alpha1.FieldParentName: run.GetName()}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(children.Items, func(child v1alpha1.AgentRun) bool { return child.Spec.Restored })
}

func (r *runReconciler) descendants(ctx context.Context, run client.Object) (requests []reconcile.Request) {
	for _, child := range r.children(ctx, run) {
		requests = append(append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&child)}), r.descendants(ctx, &child)...)
	}
	return requests
}

// stopWithParent stops a run whose parent has ended, which interrupts it and cancels its requests as any stop does.
func (r *runReconciler) stopWithParent(ctx context.Context, run *v1alpha1.AgentRun) error {
	if run.Ended() != "" {
		return nil
	}
	ended, err := r.cluster.ConfirmRunEnded(ctx, run.Namespace, run.Spec.ParentRef)
	if ended == "" {
		return err
	}
	return client.IgnoreNotFound(actions.Stop(ctx, r.cache, run.DeepCopy()))
}

// inStepWithFamily reports whether a paused run's status still tells of its parent's and its child's.
func (r *runReconciler) inStepWithFamily(ctx context.Context, run *v1alpha1.AgentRun) bool {
	if run.Status.Phase == v1alpha1.RunSuspended && !run.Spec.Suspend {
		return false
	}
	borrowed := slices.DeleteFunc(slices.Clone(run.Status.WaitingFor), func(ref v1alpha1.RequestRef) bool {
		return slices.ContainsFunc(run.Status.Asked, func(own v1alpha1.AskedCall) bool { return own.RequestRef == ref })
	})
	var childs []v1alpha1.RequestRef
	for _, child := range r.children(ctx, run) {
		childs = append(childs, child.Status.WaitingFor...)
	}
	return slices.Equal(borrowed, childs)
}
