package agent

import (
	"context"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// suspension says what to change for a suspended run to go on. It is empty for one that is not suspended.
func (p *pass) suspension() string {
	if p.run.Spec.Suspend {
		return "set spec.suspend to false to go on"
	}
	if i := slices.IndexFunc(p.ancestors, func(run *v1alpha1.AgentRun) bool { return run.Spec.Suspend }); i >= 0 {
		return "set spec.suspend of run " + p.ancestors[i].Name + " to false to go on"
	}
	return ""
}

// child gives the sub-agent's run that the next call waits for, or nil.
func (p *pass) child(ctx context.Context) (*v1alpha1.AgentRun, error) {
	if open := p.journal.Open(); len(open) > 0 && open[0].Claim != nil && open[0].Claim.Child != nil {
		return p.Gate.FetchRun(ctx, p.run.Namespace, *open[0].Claim.Child)
	}
	return nil, nil //nolint:nilnil // it waits for none
}

// standAs has a run say what its child says: whom it waits for, or what keeps it.
func (p *pass) standAs(ctx context.Context, child *v1alpha1.AgentRun, s *state) error {
	var pending []v1alpha1.Request
	for _, ref := range child.Status.WaitingFor {
		request, err := p.Gate.Fetch(ctx, child.Namespace, ref)
		if err != nil {
			return err
		}
		if request != nil && v1alpha1.IsPending(request) {
			pending = append(pending, request)
		}
	}
	s.pending = append(pending, s.pending...)
	s.pending = s.pending[:min(len(s.pending), v1alpha1.MaxCallsPerTurn)]
	switch reason, said := transcript.Said(child); {
	case s.phase != v1alpha1.RunWaiting:
	case child.Status.Phase == v1alpha1.RunWaiting && len(pending) > 0 && pending[0].GetUID() == child.Status.WaitingFor[0].UID:
		s.reason, s.message = "Waiting", waitingMessage(s.pending)
	case child.InTrouble():
		s.phase, s.reason, s.message = v1alpha1.RunRunning, reason, "in run "+child.Name+" of its sub-agent: "+said
	default:
		s.phase, s.reason, s.message = v1alpha1.RunRunning, v1alpha1.ReasonRunning, "waiting for run "+child.Name+" of its sub-agent"
	}
	return nil
}
