package agent

import (
	"context"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
)

// aheadInSession gives a run of the same session that must end before this one starts, or nil.
func (p *pass) aheadInSession(ctx context.Context) (*v1alpha1.AgentRun, error) {
	ref := p.run.Spec.SessionRef
	if ref == nil || p.started() {
		return nil, nil //nolint:nilnil // none is ahead
	}
	runs, err := actions.SessionRuns(ctx, p.Gate.Client, p.run.Namespace, ref.Name, ref.UID)
	runs = slices.DeleteFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.Status.Phase.Finished() })
	if err != nil || len(runs) == 0 {
		return nil, err
	}
	// The oldest goes next. But one that was stored a moment late must not start beside a younger one that has.
	holder, _ := p.turns.LoadOrStore(ref.UID, runs[0].UID)
	i := slices.IndexFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.Status.Segments > 0 || run.Status.Job != nil })
	if i < 0 {
		i = max(0, slices.IndexFunc(runs, func(run *v1alpha1.AgentRun) bool { return run.UID == holder }))
	}
	if p.turns.Store(ref.UID, runs[i].UID); runs[i].UID == p.run.UID {
		return nil, nil //nolint:nilnil // none is ahead
	}
	return runs[i], nil
}

func (p *pass) reportQueued(ctx context.Context, ahead *v1alpha1.AgentRun) error {
	if ahead == nil {
		return nil
	}
	return p.report(ctx, state{phase: v1alpha1.RunPending, reason: v1alpha1.ReasonQueued,
		message: "queued behind run " + ahead.Name + " of its session; a message decides nothing, " +
			"so if that run waits for a person, decide in the console or with `holdpoint approve`"})
}

func (p *pass) leaveSession() {
	if ref := p.run.Spec.SessionRef; ref != nil {
		p.turns.CompareAndDelete(ref.UID, p.run.UID)
	}
}
