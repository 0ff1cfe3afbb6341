package access

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/live"
)

// ResourceOf returns RBAC's name for a kind of request.
func ResourceOf(kind string) string { return strings.ToLower(kind) + "s" }

// Request reads an approval or a question.
func (p *Person) Request(ctx context.Context, kind, namespace, name string) (v1alpha1.Request, error) {
	request := v1alpha1.NewRequest(kind)
	if err := p.get(ctx, "get", ResourceOf(kind), namespace, name, request); err != nil {
		return nil, err
	}
	if !p.maySee(request) {
		return nil, Refuse(http.StatusNotFound, "this run has no request %q", name)
	}
	return request, nil
}

// RequestToResolve reads a request that must go straight to Decide or Answer, which check the person's right.
// It reads from the cache, since admission judges by what is stored.
func (p *Person) RequestToResolve(ctx context.Context, kind, namespace, name string) (v1alpha1.Request, error) {
	request := v1alpha1.NewRequest(kind)
	if p.backend.cached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, request) == nil && p.maySee(request) {
		return request, nil
	}
	if err := p.requireToResolve(ctx, kind, namespace, name); err != nil { // so that a stranger cannot tell what exists
		return nil, err
	}
	return p.Request(ctx, kind, namespace, name)
}

func (p *Person) requireToResolve(ctx context.Context, kind, namespace, name string) error {
	return p.Require(ctx, "patch", ResourceOf(kind)+"/status", namespace, name)
}

// Requests lists the requests of one kind. With no namespace, it lists every namespace that the person can see.
// With a run's name, it lists only that run's requests.
func (p *Person) Requests(ctx context.Context, kind, namespace, run string) ([]v1alpha1.Request, error) {
	var options []client.ListOption
	if run != "" {
		options = append(options, client.MatchingFields{v1alpha1.FieldRunName: run})
	}
	resource := ResourceOf(kind)
	if kind == v1alpha1.KindToolQuestion {
		var list v1alpha1.ToolQuestionList
		if err := p.list(ctx, resource, namespace, &list, options...); err != nil {
			return nil, err
		}
		return asRequests(visibleItems(ctx, p, resource, namespace, list.Items))
	}
	var list v1alpha1.ToolApprovalList
	if err := p.list(ctx, resource, namespace, &list, options...); err != nil {
		return nil, err
	}
	return asRequests(visibleItems(ctx, p, resource, namespace, list.Items))
}

func asRequests[R v1alpha1.Request](items []R, err error) ([]v1alpha1.Request, error) {
	requests := make([]v1alpha1.Request, len(items))
	for i, item := range items {
		requests[i] = item
	}
	return requests, err
}

// Inbox says which requests wait for the person.
func (p *Person) Inbox() *actions.Inbox { return actions.NewInbox(p.Who.Identity, p.may) }

// Decide passes on a decision, which admission judges as the person's own.
func (p *Person) Decide(ctx context.Context, approval *v1alpha1.ToolApproval, d v1alpha1.Decision, via string) error {
	d.Proxy = v1alpha1.Proxy{OnBehalfOf: &p.Who, Via: via}
	return p.resolve(ctx, approval, func() error { return actions.Decide(ctx, p.backend.uncached, approval, d) })
}

// Answer passes on answers, which admission judges as the person's own.
func (p *Person) Answer(ctx context.Context, question *v1alpha1.ToolQuestion, answers []v1alpha1.Answer, via string) error {
	response := v1alpha1.Response{Answers: answers, Proxy: v1alpha1.Proxy{OnBehalfOf: &p.Who, Via: via}}
	return p.resolve(ctx, question, func() error { return actions.Answer(ctx, p.backend.uncached, question, response) })
}

func (p *Person) resolve(ctx context.Context, request v1alpha1.Request, send func() error) error {
	if err := p.requireToResolve(ctx, request.Ref().Kind, request.GetNamespace(), request.GetName()); err != nil {
		return err
	}
	if err := send(); err != nil {
		return err
	}
	p.backend.awaitCachedWrite(ctx, request)
	return nil
}

// AwaitResolution returns a request once it is resolved, or as it is when wait ends.
func (p *Person) AwaitResolution(ctx, wait context.Context, kind, namespace, name string) (v1alpha1.Request, error) {
	watcher := p.backend.hub.Watch(wait, live.Topic{Namespace: namespace, Name: name})
	for {
		request, err := p.Request(ctx, kind, namespace, name)
		if err != nil || !v1alpha1.IsPending(request) {
			return request, err
		}
		select {
		case <-wait.Done():
			return request, nil
		case <-watcher.Changed:
		}
	}
}

// WatchAll signals changes in every namespace where the person can see requests or Agents.
func (p *Person) WatchAll(ctx context.Context) (*live.Watcher, error) {
	everywhere, err := p.mayList(ctx, "toolapprovals", "")
	if err != nil {
		return nil, err
	}
	if everywhere {
		return p.backend.hub.Watch(ctx, live.Topic{}), nil
	}
	agents, err := p.Agents(ctx, "")
	if err != nil {
		return nil, err
	}
	topics := map[live.Topic]bool{}
	for _, agent := range agents {
		topics[live.Topic{Namespace: agent.Namespace}] = true
	}
	for _, kind := range []string{v1alpha1.KindToolApproval, v1alpha1.KindToolQuestion} {
		requests, err := p.Requests(ctx, kind, "", "")
		if err != nil {
			return nil, err
		}
		for _, request := range requests {
			topics[live.Topic{Namespace: request.GetNamespace()}] = true
		}
	}
	return p.backend.hub.Watch(ctx, slices.Collect(maps.Keys(topics))...), nil
}

// Watch signals changes to one object that the person may get, and to the objects that belong to it.
func (p *Person) Watch(ctx context.Context, resource, namespace, name string) (*live.Watcher, error) {
	watcher := p.backend.hub.Watch(ctx, live.Topic{Namespace: namespace, Name: name})
	if err := p.Require(ctx, "get", resource, namespace, name); err != nil {
		return nil, err
	}
	return watcher, nil
}
