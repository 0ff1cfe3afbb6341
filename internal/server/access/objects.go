package access

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// get reads one object for a person who holds verb on it. It reads past the cache, so that what was just written is seen.
func (p *Person) get(ctx context.Context, verb, resource, namespace, name string, object client.Object) error {
	kind := strings.TrimSuffix(resource, "s")
	notFound := Refuse(http.StatusNotFound, "there is no %s %q in namespace %s", kind, name, namespace)
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(validation.IsDNS1123Label(namespace)) > 0 {
		return notFound
	}
	if err := p.Require(ctx, verb, resource, namespace, name); err != nil {
		return err
	}
	err := p.backend.uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return notFound
	}
	if err != nil {
		return fmt.Errorf("reading %s %s: %w", kind, name, err)
	}
	return nil
}

// list fills a list from the cache. For one namespace, the person needs the list verb there.
// For all namespaces it checks nothing, and the caller must pass the items through visibleItems.
func (p *Person) list(ctx context.Context, resource, namespace string, list client.ObjectList, options ...client.ListOption) error {
	if namespace != "" {
		if err := p.Require(ctx, "list", resource, namespace, ""); err != nil {
			return err
		}
	}
	if err := p.backend.cached.List(ctx, list, append(options, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)...); err != nil {
		return fmt.Errorf("listing %s: %w", resource, err)
	}
	return nil
}

// visibleItems returns the items of a list that the person may see. They are the cache's own objects, and must not be changed.
func visibleItems[T any, P interface {
	*T
	client.Object
}](ctx context.Context, p *Person, resource, namespace string, items []T) ([]P, error) {
	mayListAll := namespace != "" // list has checked that namespace
	if !mayListAll {
		var err error
		if mayListAll, err = p.mayList(ctx, resource, ""); err != nil {
			return nil, err
		}
	}
	mayListIn := map[string]bool{}
	visible := make([]P, 0, len(items))
	for i := range items {
		object := P(&items[i])
		if _, known := mayListIn[object.GetNamespace()]; !known && !mayListAll {
			allowed, err := p.mayList(ctx, resource, object.GetNamespace())
			if err != nil {
				return nil, err
			}
			mayListIn[object.GetNamespace()] = allowed
		}
		if mayListAll || mayListIn[object.GetNamespace()] {
			visible = append(visible, object)
		}
	}
	return visible, nil
}

// awaitCachedWrite waits a moment for the cache to show a write, so that the writer's next list shows it too.
func (b *Backend) awaitCachedWrite(ctx context.Context, written client.Object) {
	b.awaitCache(ctx, written, func(cached client.Object, err error) bool {
		if err != nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), written.GetResourceVersion())
		return err != nil || order >= 0
	})
}

// awaitCachedDeletion does the same for a deletion.
func (b *Backend) awaitCachedDeletion(ctx context.Context, deleted client.Object) {
	b.awaitCache(ctx, deleted, func(_ client.Object, err error) bool { return err != nil })
}

// awaitCache returns up after a second, since a stale list does no harm.
func (b *Backend) awaitCache(ctx context.Context, object client.Object, upToDate func(cached client.Object, err error) bool) {
	cached := object.DeepCopyObject().(client.Object)
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) {
		return upToDate(cached, b.cached.Get(ctx, client.ObjectKeyFromObject(object), cached)), nil
	})
}
