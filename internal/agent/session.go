package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
)

// runAheadInSession returns a run of the same session that must end before this run starts, or nil.
func (r *activeRun) runAheadInSession(ctx context.Context) (*v1alpha1.AgentRun, error) {
	session := r.run.Spec.SessionRef
	if session == nil || r.started() {
		return nil, nil //nolint:nilnil // no run is ahead
	}
	runs, err := actions.SessionRuns(ctx, r.Client, r.run.Namespace, session.Name, session.UID)
	if err != nil {
		return nil, fmt.Errorf("listing the runs of session %s: %w", session.Name, err)
	}
	runs = slices.DeleteFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.Status.Phase.Finished() })
	if len(runs) == 0 {
		return nil, nil //nolint:nilnil // no run is ahead
	}
	// The oldest run goes next. But an older run that reaches the cache late must not start beside a younger run that has started.
	chosenEarlier, _ := r.sessionTurns.LoadOrStore(session.UID, runs[0].UID)
	i := slices.IndexFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.Status.Segments > 0 || run.Status.Job != nil })
	if i < 0 {
		i = max(0, slices.IndexFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.UID == chosenEarlier }))
	}
	next := runs[i]
	r.sessionTurns.Store(session.UID, next.UID)
	if next.UID == r.run.UID {
		return nil, nil //nolint:nilnil // no run is ahead
	}
	return next, nil
}

func (r *activeRun) reportQueued(ctx context.Context, ahead *v1alpha1.AgentRun) error {
	return r.report(ctx, statusUpdate{phase: v1alpha1.RunPending, reason: v1alpha1.ReasonQueued,
		message: "queued behind run " + ahead.Name + " of its session; a message decides nothing, " +
			"so if that run waits for a person, decide in the console or with `holdpoint approve`"})
}

func (r *activeRun) leaveSession() {
	if session := r.run.Spec.SessionRef; session != nil {
		r.sessionTurns.CompareAndDelete(session.UID, r.run.UID)
	}
}
