package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/telemetry"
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

// reporter is the one place that writes a run's status.
type reporter struct {
	gate  *gate.Gate
	since time.Time

	mu  sync.Mutex
	run *v1alpha1.AgentRun
	// inTrouble keeps a cause on show while its retry is under way.
	inTrouble bool
}

func newReporter(g *gate.Gate, run *v1alpha1.AgentRun, now time.Time) *reporter {
	return &reporter{gate: g, run: run, since: now, inTrouble: run.InTrouble()}
}

func (r *reporter) finished() bool { return r.run.Status.Phase.Finished() }

func (r *reporter) progressed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inTrouble = false
}

// observe notes a change to the spec of a finished run, as kstatus expects.
func (r *reporter) observe(ctx context.Context) error {
	return r.update(ctx, func(*v1alpha1.AgentRunStatus) {})
}

func (r *reporter) sayRunning(ctx context.Context, activity string) error {
	return r.update(ctx, func(status *v1alpha1.AgentRunStatus) {
		if !r.inTrouble {
			status.WaitingFor = slices.DeleteFunc(status.WaitingFor, func(ref v1alpha1.RequestRef) bool {
				request, err := r.gate.Fetch(ctx, r.run.Namespace, ref)
				return err == nil && (request == nil || request.RequestStatus().Phase != v1alpha1.RequestPending)
			})
			setPhase(status, state{phase: v1alpha1.RunRunning, reason: v1alpha1.ReasonRunning, message: activity})
		}
	})
}

func (r *reporter) write(ctx context.Context, s state) error {
	before := meta.FindStatusCondition(r.run.Status.Conditions, v1alpha1.ConditionFinished)
	err := r.update(ctx, func(status *v1alpha1.AgentRunStatus) {
		status.Job, status.Asked, status.Segments, status.WaitingFor = s.job, s.asked, s.segments, nil
		status.Messages, status.Tokens = s.messages, s.usage.Input+s.usage.Output
		for _, request := range s.pending {
			status.WaitingFor = append(status.WaitingFor, request.Ref())
		}
		if s.phase.Finished() {
			status.Output, status.FinishedAt = display.Clip(s.output, v1alpha1.MaxOutputLength), new(metav1.Now())
		}
		setPhase(status, s)
		if len(s.unknown) > 0 {
			setCondition(status, v1alpha1.ConditionOutcomeUnknown, true, "OutcomeUnknown", strings.Join(s.unknown, " "))
		}
	})
	if err == nil && s.phase.Finished() {
		telemetry.Span{
			Name: "run", Start: r.run.CreationTimestamp.Time, Run: r.run.UID, IsRun: true, Result: string(s.phase), Failed: s.phase == v1alpha1.RunFailed,
			Facts: map[string]string{"gen_ai.agent.name": r.run.Spec.AgentRef.Name, "holdpoint.run": r.run.Name, "k8s.namespace.name": r.run.Namespace},
		}.End()
	}
	// Requests tell their own part of the story, redacted.
	if err == nil && s.reason != v1alpha1.ReasonRunning && s.phase != v1alpha1.RunWaiting && (before == nil || before.Reason != s.reason) {
		warning := s.phase == v1alpha1.RunFailed || r.run.InTrouble()
		r.gate.Audit.Event(audit.SubjectOf(v1alpha1.KindAgentRun, r.run), warning, s.reason, s.message)
	}
	return err
}

// update writes under an optimistic lock, and only if something changed.
func (r *reporter) update(ctx context.Context, change func(*v1alpha1.AgentRunStatus)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := &v1alpha1.AgentRun{ObjectMeta: r.run.ObjectMeta, Status: *r.run.Status.DeepCopy()} // the reply has the spec
	change(&next.Status)
	next.Status.ObservedGeneration = next.Generation
	if equality.Semantic.DeepEqual(next.Status, r.run.Status) {
		return nil
	}
	if err := r.gate.Leading(); err != nil {
		return err
	}
	if err := r.gate.Client.Status().Update(ctx, next); err != nil {
		return err
	}
	r.run = next
	return nil
}

func setPhase(status *v1alpha1.AgentRunStatus, s state) {
	status.Phase = s.phase
	setCondition(status, v1alpha1.ConditionFinished, s.phase.Finished(), s.reason, s.message)
	if s.phase == v1alpha1.RunWaiting {
		setCondition(status, v1alpha1.ConditionWaiting, true, s.reason, s.message)
	} else {
		setCondition(status, v1alpha1.ConditionWaiting, false, string(s.phase), "")
	}
	if !s.phase.Finished() {
		setCondition(status, v1alpha1.ConditionReconciling, true, s.reason, s.message)
		return
	}
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionReconciling)
	if s.phase != v1alpha1.RunSucceeded {
		setCondition(status, v1alpha1.ConditionStalled, true, s.reason, s.message)
	}
}

func setCondition(status *v1alpha1.AgentRunStatus, name string, holds bool, reason, message string) {
	condition := metav1.Condition{
		Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: display.Summary(message, v1alpha1.MaxMessageLength),
	}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}
