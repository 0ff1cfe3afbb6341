package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Session is an AgentSession with its runs, oldest first.
type Session struct {
	*v1alpha1.AgentSession
	Runs []*v1alpha1.AgentRun
}

// UpdatedAt is when the session was opened, or a run of it last started or ended.
func (s Session) UpdatedAt() time.Time {
	times := []time.Time{s.Spec.OpenedAt.Time}
	for _, run := range s.Runs {
		times = append(times, run.Spec.SessionRef.JoinedAt.Time)
		if run.Status.FinishedAt != nil {
			times = append(times, run.Status.FinishedAt.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Active returns the session's oldest run that has not ended, or nil.
func (s Session) Active() *v1alpha1.AgentRun {
	if i := slices.IndexFunc(s.Runs, func(run *v1alpha1.AgentRun) bool { return !run.Status.Phase.Finished() }); i >= 0 {
		return s.Runs[i]
	}
	return nil
}

func (p *Person) withRuns(ctx context.Context, session *v1alpha1.AgentSession) (Session, error) {
	runs, err := actions.SessionRuns(ctx, p.backend.cached, session.Namespace, session.Name, session.UID)
	return Session{session, runs}, err
}

// OpenSession creates a session, which admission checks and stamps as the person's own.
func (p *Person) OpenSession(ctx context.Context, namespace string, spec v1alpha1.AgentSessionSpec) (Session, error) {
	spec.Origin = p.origin()
	session, err := actions.OpenSession(ctx, actions.OnBehalfOf(p.backend.uncached, p.Who), namespace, spec)
	if err != nil {
		return Session{}, err
	}
	p.backend.awaitCachedWrite(ctx, session)
	return Session{AgentSession: session}, nil
}

// Session reads a session.
func (p *Person) Session(ctx context.Context, namespace, name string) (Session, error) {
	session := &v1alpha1.AgentSession{}
	if err := p.get(ctx, "get", "agentsessions", namespace, name, session); err != nil {
		return Session{}, err
	}
	return p.withRuns(ctx, session)
}

// SessionTranscripts reads a session's runs.
func (p *Person) SessionTranscripts(ctx context.Context, session Session) ([]transcript.Snapshot, error) {
	if err := p.Require(ctx, "get", "agentruns", session.Namespace, ""); err != nil {
		return nil, err
	}
	return p.Transcripts(ctx, session.Runs...)
}

// OwnSessions lists the requester's sessions, latest first. With no namespace, it lists every namespace that the person can see.
func (p *Person) OwnSessions(ctx context.Context, namespace string) ([]Session, error) {
	var list v1alpha1.AgentSessionList
	if err := p.list(ctx, "agentsessions", namespace, &list); err != nil {
		return nil, err
	}
	owner := cmp.Or(p.Represents, p.Who.Username)
	list.Items = slices.DeleteFunc(list.Items, func(s v1alpha1.AgentSession) bool { return s.Spec.Requester.Username != owner })
	own, err := visibleItems(ctx, p, "agentsessions", namespace, list.Items)
	if err != nil {
		return nil, err
	}
	sessions := make([]Session, len(own))
	for i, session := range own {
		if sessions[i], err = p.withRuns(ctx, session); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(sessions, func(a, b Session) int { return b.UpdatedAt().Compare(a.UpdatedAt()) })
	return sessions, nil
}

// DeleteSession deletes a session with its runs, as the garbage collector would. Their approvals and questions stay.
func (p *Person) DeleteSession(ctx context.Context, session Session) error {
	if err := p.Require(ctx, "delete", "agentsessions", session.Namespace, session.Name); err != nil {
		return err
	}
	for _, run := range slices.Backward(session.Runs) { // newest first, since the end of a run starts the next run
		if err := p.backend.uncached.Delete(ctx, run, client.Preconditions{UID: &run.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting run %s: %w", run.Name, err)
		}
	}
	if err := p.backend.uncached.Delete(ctx, session.AgentSession, client.Preconditions{UID: &session.UID}); err != nil {
		return fmt.Errorf("deleting session %s: %w", session.Name, err)
	}
	p.backend.awaitCachedDeletion(ctx, session.AgentSession)
	return nil
}
