package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// suspension says what to change for a suspended run to go on. It is empty if neither the run nor a run above it is suspended.
func (r *activeRun) suspension() string {
	if r.run.Spec.Suspend {
		return "set spec.suspend to false to go on"
	}
	if i := slices.IndexFunc(r.ancestors, func(run *v1alpha1.AgentRun) bool { return run.Spec.Suspend }); i >= 0 {
		return "set spec.suspend of run " + r.ancestors[i].Name + " to false to go on"
	}
	return ""
}

// awaitedChild returns the sub-agent's run that the next call waits for, or nil.
func (r *activeRun) awaitedChild(ctx context.Context) (*v1alpha1.AgentRun, error) {
	open := r.journal.Open()
	if len(open) == 0 || open[0].Claim == nil || open[0].Claim.Child == nil {
		return nil, nil //nolint:nilnil // the run waits for no child
	}
	return r.FetchRun(ctx, r.run.Namespace, *open[0].Claim.Child)
}

// addChildStatus makes the run's status say whom its child waits for, or what keeps its child from going on.
func (r *activeRun) addChildStatus(ctx context.Context, child *v1alpha1.AgentRun, update *statusUpdate) error {
	var childPending []v1alpha1.Request
	for _, ref := range child.Status.WaitingFor {
		request, err := r.FetchRequest(ctx, child.Namespace, ref)
		if err != nil {
			return fmt.Errorf("reading request %s: %w", ref.Name, err)
		}
		if request != nil && v1alpha1.IsPending(request) {
			childPending = append(childPending, request)
		}
	}
	update.pending = slices.Concat(childPending, update.pending)
	update.pending = update.pending[:min(len(update.pending), v1alpha1.MaxCallsPerTurn)]
	if update.phase != v1alpha1.RunWaiting {
		return nil
	}
	switch {
	case child.Status.Phase == v1alpha1.RunWaiting && len(childPending) > 0 && childPending[0].GetUID() == child.Status.WaitingFor[0].UID:
		update.setWaiting()
	case child.InTrouble():
		reason, message := transcript.Said(child)
		update.setRunning(reason, "in run "+child.Name+" of its sub-agent: "+message)
	default:
		update.setRunning(v1alpha1.ReasonRunning, "waiting for run "+child.Name+" of its sub-agent")
	}
	return nil
}
