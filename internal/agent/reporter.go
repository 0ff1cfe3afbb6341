package agent

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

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
				return err == nil && (request == nil || !v1alpha1.IsPending(request))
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
