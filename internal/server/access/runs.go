package access

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func (p *Person) origin() v1alpha1.Origin {
	return v1alpha1.Origin{Requester: v1alpha1.Identity{Username: p.Represents}}
}

// Start creates a run, which admission checks and stamps as the person's own.
func (p *Person) Start(ctx context.Context, namespace string, spec v1alpha1.AgentRunSpec) (*v1alpha1.AgentRun, error) {
	spec.Origin = p.origin()
	run, err := actions.Start(ctx, actions.OnBehalfOf(p.backend.uncached, p.Who), client.ObjectKey{Namespace: namespace}, spec)
	if err == nil {
		p.backend.settle(ctx, run, false)
	}
	return run, err
}

// Run reads a run.
func (p *Person) Run(ctx context.Context, namespace, name string) (*v1alpha1.AgentRun, error) {
	run := &v1alpha1.AgentRun{}
	return run, p.get(ctx, "get", "agentruns", namespace, name, run)
}

// Runs lists, newest first, those of every namespace that the person can see.
func (p *Person) Runs(ctx context.Context) ([]*v1alpha1.AgentRun, error) {
	var list v1alpha1.AgentRunList
	if err := p.list(ctx, "agentruns", "", &list); err != nil {
		return nil, err
	}
	runs, err := kept(ctx, p, "agentruns", "", list.Items)
	slices.SortFunc(runs, func(a, b *v1alpha1.AgentRun) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return runs, err
}

// Stop ends a run for good. Whoever created a run may, even with no right to patch runs.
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

// mayRead checks that the person could read all that a transcript is made of.
func (p *Person) mayRead(ctx context.Context, namespace string) error {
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
	if err := p.mayRead(ctx, runs[0].Namespace); err != nil {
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
	const largestKept = 256 << 10
	if snapshot, ok := b.finished.Get(run.UID); ok {
		return snapshot, nil
	}
	reader := actions.NewReader(b.uncached, b.store, run)
	snapshot, err := reader.Read(ctx)
	if err != nil {
		return snapshot, err
	}
	snapshot.Draft = b.hub.Draft(run)
	if snapshot.Over() && len(snapshot.Children) == 0 && reader.Size()+len(run.Spec.Input) < largestKept {
		b.finished.Add(run.UID, snapshot)
	}
	return snapshot, nil
}

// History gives the conversation before a run's prompt.
func (p *Person) History(ctx context.Context, run *v1alpha1.AgentRun) ([]v1alpha1.Message, error) {
	history, err := actions.ReadHistory(ctx, p.backend.cached, p.backend.store, run)
	return history.Messages, err
}

// Follower gives a run's transcript each time that it may have grown.
type Follower struct {
	person  *Person
	run     *v1alpha1.AgentRun
	reader  *actions.Reader
	watcher *live.Watcher
	// checkedAt is when the person's right to the run was last confirmed.
	checkedAt time.Time
	last      transcript.Snapshot
}

// Follow watches a run until ctx ends. It costs no request while the run waits.
func (p *Person) Follow(ctx context.Context, run *v1alpha1.AgentRun) (*Follower, error) {
	f := &Follower{
		person: p, run: run, reader: actions.NewReader(p.backend.uncached, p.backend.store, run),
		watcher: p.backend.hub.Watch(ctx, live.Topic{Namespace: run.Namespace, Name: run.Name}),
	}
	return f, f.check(ctx)
}

// check lets a run's creator follow it for as long as they may use its agent, and anyone else who may read it.
func (f *Follower) check(ctx context.Context) (err error) {
	const every = 30 * time.Second
	if time.Since(f.checkedAt) < every {
		return nil
	}
	if run := f.run; run.Spec.CreatedBy == f.person.Who.Username {
		err = f.person.Require(ctx, "use", "agents", run.Namespace, run.Spec.AgentRef.Name)
	} else {
		err = f.person.mayRead(ctx, run.Namespace)
	}
	if err == nil {
		f.checkedAt = time.Now()
	}
	return err
}

// Next gives the transcript: at once the first time, and then when there is
// news or idle fires. It is good until the next call, and has the same Run if only its Draft can differ.
func (f *Follower) Next(ctx context.Context, idle <-chan time.Time) (transcript.Snapshot, error) {
	stale := f.last.Run == nil
	if !stale {
		select {
		case <-ctx.Done():
			return f.last, context.Cause(ctx)
		case <-idle:
			return f.last, nil
		case <-f.watcher.Wrote:
		case <-f.watcher.Changed:
			stale = true
		}
	}
	for {
		err := f.check(ctx)
		if err == nil && stale {
			f.last, err = f.reader.Read(ctx)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, actions.ErrDeleted) || Classify(err).Status == http.StatusForbidden {
			f.last.Draft = f.person.backend.hub.Draft(f.run)
			return f.last, err
		}
		time.Sleep(time.Second) // the API server's trouble must not end the stream, and so the run
	}
}

// Drafts gives a function for the text that a run's model is writing.
func (p *Person) Drafts(ctx context.Context, run *v1alpha1.AgentRun) (func() string, error) {
	return func() string { return p.backend.hub.Draft(run).Text() }, p.mayRead(ctx, run.Namespace)
}
