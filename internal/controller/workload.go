package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/workload"
)

func runOfWorkload(_ context.Context, jobOrPod client.Object) []reconcile.Request {
	if name := jobOrPod.GetAnnotations()[workload.AnnotationRun]; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: jobOrPod.GetNamespace(), Name: name}}}
	}
	return nil
}

// workloadOfRequest wakes a run whose pod raises requests by itself, at any change to one.
func (r *runReconciler) workloadOfRequest(ctx context.Context, request client.Object) []reconcile.Request {
	if ref := request.(v1alpha1.Request).RequestSpec().RunRef; ref != nil {
		run, key := &v1alpha1.AgentRun{}, client.ObjectKey{Namespace: request.GetNamespace(), Name: ref.Name}
		if r.cache.Get(ctx, key, run, client.UnsafeDisableDeepCopy) == nil && run.Status.Job != nil {
			return []reconcile.Request{{NamespacedName: key}}
		}
	}
	return nil
}
