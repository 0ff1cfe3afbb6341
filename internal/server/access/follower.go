package access

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// accessCheckPeriod is how often a Follower checks that its person may still read the run.
const accessCheckPeriod = 30 * time.Second

// Follower returns a run's transcript each time that the transcript may have grown.
type Follower struct {
	person  *Person
	run     *v1alpha1.AgentRun
	reader  *actions.Reader
	watcher *live.Watcher
	// checkedAt is when the person's right to the run was last confirmed.
	checkedAt time.Time
	last      transcript.Snapshot
}

// Follow watches a run until ctx ends. It makes no request to the API server while the run waits.
func (p *Person) Follow(ctx context.Context, run *v1alpha1.AgentRun) (*Follower, error) {
	f := &Follower{
		person: p, run: run, reader: actions.NewReader(p.backend.uncached, p.backend.store, run),
		watcher: p.backend.hub.Watch(ctx, live.Topic{Namespace: run.Namespace, Name: run.Name}),
	}
	return f, f.checkAccess(ctx)
}

// checkAccess lets a run's creator follow the run for as long as they may use its Agent. Anyone else must be allowed to read transcripts.
func (f *Follower) checkAccess(ctx context.Context) error {
	if time.Since(f.checkedAt) < accessCheckPeriod {
		return nil
	}
	var err error
	if f.run.Spec.CreatedBy == f.person.Who.Username {
		err = f.person.Require(ctx, "use", "agents", f.run.Namespace, f.run.Spec.AgentRef.Name)
	} else {
		err = f.person.requireTranscriptAccess(ctx, f.run.Namespace)
	}
	if err != nil {
		return err
	}
	f.checkedAt = time.Now()
	return nil
}

// Next returns the transcript: at once the first time, and after that when the run changes or idle fires.
// The snapshot is valid until the next call. It has the same Run as the snapshot before if only its Draft can differ.
func (f *Follower) Next(ctx context.Context, idle <-chan time.Time) (transcript.Snapshot, error) {
	mustRead := f.last.Run == nil
	if !mustRead {
		select {
		case <-ctx.Done():
			return f.last, context.Cause(ctx)
		case <-idle:
			return f.last, nil
		case <-f.watcher.Wrote:
		case <-f.watcher.Changed:
			mustRead = true
		}
	}
	for {
		err := f.checkAccess(ctx)
		if err == nil && mustRead {
			f.last, err = f.reader.Read(ctx)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, actions.ErrDeleted) || Classify(err).Status == http.StatusForbidden {
			f.last.Draft = f.person.backend.hub.Draft(f.run)
			return f.last, err
		}
		// Trouble at the API server must not end the stream, since the end of a stream can stop its run.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
