package live

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Observe tells a handler of every object of some kinds that a cache holds, and of each change to them.
func Observe(ctx context.Context, informers cache.Informers, handler toolscache.ResourceEventHandler, kinds ...client.Object) error {
	for _, kind := range kinds {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	return nil
}

// LastSeen gives the object of a handler's event, which for a deletion that the watch missed comes wrapped.
func LastSeen(object any) client.Object {
	if last, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	return object.(client.Object)
}
