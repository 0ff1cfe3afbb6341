package actions

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Cluster is the manager's access to the API server. Its methods read from the cache, and ask
// the API server before they report that an object is missing: the cache may not have seen a new object yet.
type Cluster struct {
	// Client reads from the cache.
	Client client.Client
	// APIReader reads from the API server.
	APIReader client.Reader
}

// FetchRequest returns the request that ref names, or nil if the request was deleted.
func (c Cluster) FetchRequest(ctx context.Context, namespace string, ref v1alpha1.RequestRef) (v1alpha1.Request, error) {
	request, err := GetRequest(ctx, c.Client, namespace, ref)
	if request != nil || err != nil {
		return request, err
	}
	return GetRequest(ctx, c.APIReader, namespace, ref)
}

// FetchRun returns the run that ref names, or nil if the run was deleted.
func (c Cluster) FetchRun(ctx context.Context, namespace string, ref v1alpha1.RunRef) (*v1alpha1.AgentRun, error) {
	run, err := GetRun(ctx, c.Client, namespace, ref)
	if run != nil || err != nil {
		return run, err
	}
	return GetRun(ctx, c.APIReader, namespace, ref)
}

// FetchAgent returns an Agent. The error for a missing Agent has the reason registry.AgentNotFound.
func (c Cluster) FetchAgent(ctx context.Context, namespace, name string) (*v1alpha1.Agent, error) {
	agent, err := registry.Agent(ctx, c.Client, namespace, name)
	if trouble.Is(err, registry.AgentNotFound) {
		return registry.Agent(ctx, c.APIReader, namespace, name)
	}
	return agent, err
}

// FetchAncestors returns the runs above a sub-agent's run, nearest first. If one of them
// can go no further, ended says why, as in "was stopped".
func (c Cluster) FetchAncestors(ctx context.Context, run *v1alpha1.AgentRun) (ancestors []*v1alpha1.AgentRun, ended string, err error) {
	for ref := run.Spec.ParentRef; ref != nil; {
		parent, err := c.FetchRun(ctx, run.Namespace, *ref)
		if err != nil {
			return nil, "", err
		}
		if parent == nil {
			return ancestors, RunDeleted, nil
		}
		if ended == "" {
			ended = parent.Ended()
		}
		ancestors = append(ancestors, parent)
		ref = parent.Spec.ParentRef
	}
	return ancestors, ended, nil
}

// ConfirmRunEnded is RunEnded. It trusts the cache that a run is live, and only the API server that a run has ended.
func (c Cluster) ConfirmRunEnded(ctx context.Context, namespace string, ref *v1alpha1.RunRef) (string, error) {
	ended, err := RunEnded(ctx, c.Client, namespace, ref)
	if ended == "" {
		return "", err
	}
	return RunEnded(ctx, c.APIReader, namespace, ref)
}
