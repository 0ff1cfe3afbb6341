package controller

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/store"
)

// streamReconciler removes the streams that no run owns, once they can no longer matter: call logs, MCP sessions and markers.
type streamReconciler struct {
	callers  *callers.Service
	sessions *mcpsession.Closer
}

type streamQueue = workqueue.TypedRateLimitingInterface[store.Stream]

func setupStreams(mgr ctrl.Manager, service *callers.Service, sessions *mcpsession.Closer) error {
	r := streamReconciler{callers: service, sessions: sessions}
	requestDeleted := handler.TypedFuncs[client.Object, store.Stream]{DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue streamQueue) {
		if stream, ok := service.LogOf(e.Object.(v1alpha1.Request)); ok {
			queue.Add(stream)
		}
	}}
	checkSessionsOf := func(owner client.Object, queue streamQueue) {
		for _, stream := range sessions.OwnerEnded(owner.GetUID()) {
			queue.Add(stream)
		}
	}
	ownerEnded := handler.TypedFuncs[client.Object, store.Stream]{
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue streamQueue) {
			run, isRun := e.ObjectNew.(*v1alpha1.AgentRun)
			if (isRun && run.Status.Phase.Finished()) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
				checkSessionsOf(e.ObjectOld, queue)
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue streamQueue) { checkSessionsOf(e.Object, queue) },
	}
	return builder.TypedControllerManagedBy[store.Stream](mgr).Named("streams").
		WatchesRawSource(source.TypedFunc[store.Stream](r.observe)).
		Watches(&v1alpha1.ToolApproval{}, requestDeleted).
		Watches(&v1alpha1.ToolQuestion{}, requestDeleted).
		Watches(&v1alpha1.AgentRun{}, ownerEnded).
		Watches(&v1alpha1.AgentSession{}, ownerEnded).
		WithOptions(controller.TypedOptions[store.Stream]{
			MaxConcurrentReconciles: 16,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[store.Stream](time.Second, 10*time.Minute),
		}).
		Complete(r)
}

// observe queues each stream for the earliest time at which it could be removed, which keeps this work off the path of a call.
func (r streamReconciler) observe(ctx context.Context, queue streamQueue) error {
	firstLook := map[store.Kind]time.Duration{store.KindCall: callers.ShortestLifetime, store.KindMarker: store.MarkerLifetime}
	return r.callers.Store.Observe(ctx, func(stream store.Stream, createdAt time.Time) {
		queue.AddAfter(stream, time.Until(createdAt.Add(firstLook[stream.Kind])))
	})
}

func (r streamReconciler) Reconcile(ctx context.Context, stream store.Stream) (ctrl.Result, error) {
	var (
		wait time.Duration
		err  error
	)
	switch stream.Kind {
	case store.KindCall:
		wait, err = r.callers.Expire(ctx, stream)
	case store.KindSession:
		wait, err = r.sessions.Check(ctx, stream)
	case store.KindMarker:
		wait, err = store.ExpireMarker(ctx, r.callers.Store, stream)
	default: // a later release's
	}
	if errors.Is(err, store.ErrConflict) { // the stream is in use again
		return ctrl.Result{RequeueAfter: callers.ShortestLifetime}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}
