package access

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func (p *Person) origin() v1alpha1.Origin {
	return v1alpha1.Origin{Requester: v1alpha1.Identity{Username: p.Represents}}
}

// Start creates a run, which admission checks and stamps as the person's own.
func (p *Person) Start(ctx context.Context, namespace string, spec v1alpha1.AgentRunSpec) (*v1alpha1.AgentRun, error) {
	spec.Origin = p.origin()
	run, err := actions.Start(ctx, actions.OnBehalfOf(p.backend.uncached, p.Who), client.ObjectKey{Namespace: namespace}, spec)
	if err != nil {
		return nil, err
	}
	p.backend.awaitCachedWrite(ctx, run)
	return run, nil
}

// Run reads a run.
func (p *Person) Run(ctx context.Context, namespace, name string) (*v1alpha1.AgentRun, error) {
	run := &v1alpha1.AgentRun{}
	return run, p.get(ctx, "get", "agentruns", namespace, name, run)
}

// Runs lists the runs of every namespace that the person can see, newest first.
func (p *Person) Runs(ctx context.Context) ([]*v1alpha1.AgentRun, error) {
	var list v1alpha1.AgentRunList
	if err := p.list(ctx, "agentruns", "", &list); err != nil {
		return nil, err
	}
	runs, err := visibleItems(ctx, p, "agentruns", "", list.Items)
	slices.SortFunc(runs, func(a, b *v1alpha1.AgentRun) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return runs, err
}

// Stop ends a run for good. Whoever created a run may stop it, even with no right to patch runs.
func (p *Person) Stop(ctx context.Context, run *v1alpha1.AgentRun) error {
	if run.Spec.CreatedBy != p.Who.Username {
		if err := p.Require(ctx, "patch", "agentruns", run.Namespace, run.Name); err != nil {
			return err
		}
	}
	if run.Status.Phase.Finished() {
		return nil
	}
	return actions.Stop(ctx, p.backend.uncached, run)
}

// requireTranscriptAccess checks that the person could read all that a transcript is made of.
func (p *Person) requireTranscriptAccess(ctx context.Context, namespace string) error {
	for _, resource := range []string{"runjournals", "toolapprovals", "toolquestions"} {
		if err := p.Require(ctx, "get", resource, namespace, ""); err != nil {
			return err
		}
	}
	return nil
}

// Transcripts reads runs of one namespace as they are now.
func (p *Person) Transcripts(ctx context.Context, runs ...*v1alpha1.AgentRun) ([]transcript.Snapshot, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	if err := p.requireTranscriptAccess(ctx, runs[0].Namespace); err != nil {
		return nil, err
	}
	snapshots := make([]transcript.Snapshot, len(runs))
	for i, run := range runs {
		var err error
		if snapshots[i], err = p.backend.transcript(ctx, run); err != nil {
			return nil, err
		}
	}
	return snapshots, nil
}

func (b *Backend) transcript(ctx context.Context, run *v1alpha1.AgentRun) (transcript.Snapshot, error) {
	const largestCached = 256 << 10
	if snapshot, ok := b.finishedTranscripts.Get(run.UID); ok {
		return snapshot, nil
	}
	reader := actions.NewReader(b.uncached, b.store, run)
	snapshot, err := reader.Read(ctx)
	if err != nil {
		return snapshot, err
	}
	snapshot.Draft = b.hub.Draft(run)
	if snapshot.Over() && len(snapshot.Children) == 0 && reader.Size()+len(run.Spec.Input) < largestCached {
		b.finishedTranscripts.Add(run.UID, snapshot)
	}
	return snapshot, nil
}

// History returns the conversation before a run's prompt.
func (p *Person) History(ctx context.Context, run *v1alpha1.AgentRun) ([]v1alpha1.Message, error) {
	history, err := actions.ReadHistory(ctx, p.backend.cached, p.backend.store, run, 0)
	return transcript.Portable(history.Messages), err
}

// Drafts returns a function for the text that a run's model is writing.
func (p *Person) Drafts(ctx context.Context, run *v1alpha1.AgentRun) (func() string, error) {
	if err := p.requireTranscriptAccess(ctx, run.Namespace); err != nil {
		return nil, err
	}
	return func() string { return p.backend.hub.Draft(run).Text() }, nil
}
