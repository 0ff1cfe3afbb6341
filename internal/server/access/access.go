// Package access is all that a person can see and do through the manager's HTTP
// server. Each method checks RBAC for that person first, so that the API and the
// console never lend out the manager's own rights.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns,verbs=create;patch;delete
// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentsessions,verbs=get;list;watch;create;delete

// Backend is the manager's own access. It is safe for concurrent use.
type Backend struct {
	callers *callers.Service
	store   store.Log
	hub     *live.Hub
	// cached reads from the manager's watches, and uncached from the API server.
	cached, uncached client.Client
	// finished holds transcripts that can no longer change.
	finished *lru.Cache[types.UID, transcript.Snapshot]
	reviews  *lru.Cache[string, verdict]
}

// NewBackend returns a Backend.
func NewBackend(service *callers.Service, uncached client.Client) *Backend {
	b := &Backend{callers: service, store: service.Store, hub: service.Hub, cached: service.Gate.Client, uncached: uncached}
	b.finished, _ = lru.New[types.UID, transcript.Snapshot](256) // fails only on a size below 1
	b.reviews, _ = lru.New[string, verdict](1 << 14)
	return b
}

// Person is the backend as one caller may use it.
type Person struct {
	backend *Backend
	Who     v1alpha1.Caller
	// Represents is whom the caller starts runs and sessions for, if not themselves. It never decides.
	Represents string
	may        authz.Subject
	// run and pod are set for the pod of a workload.
	run *v1alpha1.AgentRun
	pod types.UID
}

// As gives a caller's view.
func (b *Backend) As(who v1alpha1.Caller) *Person {
	return &Person{backend: b, Who: who, may: authz.As(b.cached, who)}
}

// RequesterHeader names the person whom the caller represents.
const RequesterHeader = "Holdpoint-Requester"

// Identify gives the view of whoever sent a request.
func (b *Backend) Identify(authenticator *auth.Authenticator, r *http.Request) (*Person, error) {
	who, err := authenticator.Identify(r)
	person := b.As(who)
	if errors.Is(err, auth.ErrAnonymous) {
		if pod, podErr := authenticator.Pod(r); podErr == nil {
			person, err = b.asPod(r.Context(), pod)
		} else if !errors.Is(podErr, auth.ErrAnonymous) {
			err = podErr
		}
	}
	if err != nil {
		return nil, err
	}
	person.Represents = strings.TrimSpace(r.Header.Get(RequesterHeader))
	return person, nil
}

// Require refuses a person who lacks a verb on one of our resources, which may be such as toolapprovals/status.
func (p *Person) Require(ctx context.Context, verb, resource, namespace, name string) error {
	action := authz.On(verb, resource, namespace, name)
	action.Resource, action.Subresource, _ = strings.Cut(resource, "/")
	allowed, err := p.may(ctx, action)
	if err == nil && !allowed {
		return Refuse(http.StatusForbidden, "%s may not %s %s in namespace %s; ask an administrator for a Holdpoint role there",
			p.Who.Username, verb, resource, namespace)
	}
	return err
}

// get reads one object past the cache, so that what was just written is seen.
func (p *Person) get(ctx context.Context, verb, resource, namespace, name string, object client.Object) error {
	missing := Refuse(http.StatusNotFound, "there is no %s %q in namespace %s", strings.TrimSuffix(resource, "s"), name, namespace)
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsDNS1123Label(namespace)) > 0 {
		return missing
	}
	if err := p.Require(ctx, verb, resource, namespace, name); err != nil {
		return err
	}
	if err := p.backend.uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); !apierrors.IsNotFound(err) {
		return err
	}
	return missing
}

type verdict struct {
	allowed bool
	at      time.Time
}

// withCachedReviews is the person with each access review believed for a few seconds.
func (p *Person) withCachedReviews() *Person {
	const lifetime = 5 * time.Second
	quick := *p
	quick.may = func(ctx context.Context, action authz.Action) (bool, error) {
		key := fmt.Sprintf("%q %q", p.Who, []string{action.Verb, action.Resource, action.Subresource, action.Namespace, action.Name})
		if known, ok := p.backend.reviews.Get(key); ok && time.Since(known.at) < lifetime {
			return known.allowed, nil
		}
		allowed, err := p.may(ctx, action)
		if err == nil && (allowed || action.Verb == "list") { // someone who has just been given a role can use it at once
			p.backend.reviews.Add(key, verdict{allowed, time.Now()})
		}
		return allowed, err
	}
	return &quick
}

// mayList remembers its answers, since a page that spans namespaces asks about each.
func (p *Person) mayList(ctx context.Context, resource, namespace string) (bool, error) {
	return p.withCachedReviews().may(ctx, authz.On("list", resource, namespace, ""))
}

// kept gives those items of a list that the person may see. They are the cache's own: read, and do not change.
func kept[T any, P interface {
	*T
	client.Object
}](ctx context.Context, p *Person, resource, namespace string, items []T) (visible []P, err error) {
	everywhere := namespace != "" // list has checked that one
	if !everywhere {
		everywhere, err = p.mayList(ctx, resource, "")
	}
	allowed, visible := map[string]bool{}, make([]P, 0, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		object := P(&items[i])
		may, known := allowed[object.GetNamespace()]
		if !everywhere && !known {
			may, err = p.mayList(ctx, resource, object.GetNamespace())
			allowed[object.GetNamespace()] = may
		}
		if everywhere || may {
			visible = append(visible, object)
		}
	}
	return visible, err
}

// list fills a list from the cache. In one namespace it needs the list verb there. For all, the caller filters with kept.
func (p *Person) list(ctx context.Context, resource, namespace string, list client.ObjectList, options ...client.ListOption) error {
	if namespace != "" {
		if err := p.Require(ctx, "list", resource, namespace, ""); err != nil {
			return err
		}
	}
	return p.backend.cached.List(ctx, list, append(options, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)...)
}

// settle waits a moment for the cache to show a write, so that the writer's next list does too.
func (b *Backend) settle(ctx context.Context, written client.Object, deleted bool) {
	seen := written.DeepCopyObject().(client.Object)
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) { // a stale list is no fault
		if err := b.cached.Get(ctx, client.ObjectKeyFromObject(written), seen); err != nil || deleted {
			return deleted && err != nil, nil
		}
		order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), written.GetResourceVersion())
		return order >= 0, err
	})
}
