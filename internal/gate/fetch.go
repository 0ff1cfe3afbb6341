package gate

import (
	"cmp"
	"context"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Fetch reads the very request that ref names. It gives nil if that was deleted.
func (g *Gate) Fetch(ctx context.Context, namespace string, ref v1alpha1.RequestRef) (v1alpha1.Request, error) {
	// The cache may not have seen a new request yet, so only the API server can say that one is gone.
	if request, err := actions.GetRequest(ctx, g.Client, namespace, ref); request != nil || err != nil {
		return request, err
	}
	return actions.GetRequest(ctx, g.Live, namespace, ref)
}

// FetchAgent says that an Agent is missing only when the API server does, since work ends over that.
func (g *Gate) FetchAgent(ctx context.Context, namespace, name string) (*v1alpha1.Agent, error) {
	agent, err := registry.Agent(ctx, g.Client, namespace, name)
	if trouble.Is(err, registry.AgentNotFound) {
		return registry.Agent(ctx, g.Live, namespace, name)
	}
	return agent, err
}

// FetchRun reads the very run that ref names, as Fetch does a request.
func (g *Gate) FetchRun(ctx context.Context, namespace string, ref v1alpha1.RunRef) (*v1alpha1.AgentRun, error) {
	if run, err := actions.GetRun(ctx, g.Client, namespace, ref); run != nil || err != nil {
		return run, err
	}
	return actions.GetRun(ctx, g.Live, namespace, ref)
}

// RunsAbove gives the runs above a sub-agent's, nearest first, and says why one of them can go no further, if one cannot.
func (g *Gate) RunsAbove(ctx context.Context, run *v1alpha1.AgentRun) (ancestors []*v1alpha1.AgentRun, ended string, err error) {
	for ref := run.Spec.ParentRef; ref != nil; {
		parent, err := g.FetchRun(ctx, run.Namespace, *ref)
		if parent == nil {
			return ancestors, "was deleted", err
		}
		ancestors, ended, ref = append(ancestors, parent), cmp.Or(ended, parent.Ended()), parent.Spec.ParentRef
	}
	return ancestors, ended, nil
}
