package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// lasting is how long work goes on before it is worth a write to say Running.
const lasting = time.Second

const reasonDamaged = "JournalDamaged"

// state is where a run stands.
type state struct {
	phase           v1alpha1.RunPhase
	reason, message string
	output          string

	pending            []v1alpha1.Request
	job                *v1alpha1.JobRef
	asked              []v1alpha1.AskedCall
	segments, messages int32
	usage              transcript.Usage
	unknown            []string
}

func (p *pass) troubled(problem *trouble.Error) state {
	s := state{phase: v1alpha1.RunRunning, reason: problem.Reason, message: problem.Message}
	if !p.started() {
		s.phase = v1alpha1.RunPending
	}
	return s
}

func (p *pass) finish(ctx context.Context, phase v1alpha1.RunPhase, reason, message string) error {
	if reason != reasonDamaged {
		if err := p.abandonClaims(ctx); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return p.report(ctx, state{phase: phase, reason: reason, message: message})
}

func (p *pass) report(ctx context.Context, s state) error {
	if s.phase.Finished() || s.phase == v1alpha1.RunSuspended {
		if err := p.halt(ctx); err != nil {
			return err
		}
	}
	if err := p.complete(ctx, &s); err != nil {
		return err
	}
	return p.status.write(ctx, s)
}

// complete adds to a state what the journal and the requests say.
func (p *pass) complete(ctx context.Context, s *state) (err error) {
	s.asked, s.segments = p.asked, max(p.journal.Segments(), p.run.Status.Segments)
	s.messages, s.usage = p.journal.CountMessages(), p.journal.Usage()
	for _, step := range p.journal.Steps() {
		if step.Result != nil && step.Result.Outcome == transcript.Unknown {
			s.unknown = append(s.unknown, step.Tool+": "+step.Result.Text)
		}
	}
	if s.job = p.jobRef; s.job != nil {
		return p.addJobsRequests(ctx, s)
	} else if s.phase.Finished() {
		return nil
	}
	if s.pending, err = p.pending(ctx); err != nil {
		return err
	}
	child, err := p.child(ctx)
	if child != nil {
		return p.standAs(ctx, child, s)
	}
	if s.phase == v1alpha1.RunWaiting {
		// A run that says Waiting is left alone until one of waitingFor changes, so that must be what holds it up.
		if len(s.pending) > 0 && s.pending[0] == p.requests[p.journal.Open()[0].Position] {
			s.reason, s.message = "Waiting", waitingMessage(s.pending)
		} else {
			s.phase, s.reason, s.message = v1alpha1.RunRunning, v1alpha1.ReasonRunning, "going on"
		}
	}
	return err
}

func waitingMessage(pending []v1alpha1.Request) string {
	spec, verb := pending[0].RequestSpec(), "decide"
	if pending[0].Ref().Kind == v1alpha1.KindToolQuestion {
		verb = "answer"
	}
	message := fmt.Sprintf("waiting for %s to %s %s: %s", spec.Deciders, verb, pending[0].GetName(), spec.Title)
	if more := len(pending) - 1; more > 0 {
		message += fmt.Sprintf(" (and %d more)", more)
	}
	return message
}

// working says Running if the work that follows lasts. Call done when it ends.
func (p *pass) working(ctx context.Context, activity string) (done func()) {
	delay := lasting
	if p.status.run.Status.Phase != v1alpha1.RunRunning {
		delay = max(lasting/10, lasting-time.Since(p.status.since))
	}
	var writing sync.WaitGroup
	writing.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer writing.Done()
		_ = p.status.sayRunning(ctx, activity) // the next write says more, and reports its failure
	})
	return func() {
		if timer.Stop() {
			writing.Done()
		}
		writing.Wait()
	}
}
