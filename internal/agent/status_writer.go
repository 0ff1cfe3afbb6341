package agent

import (
	"context"
	"fmt"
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
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

// statusWriter is the one place that writes a run's status.
type statusWriter struct {
	loop      *Loop
	createdAt time.Time

	mu  sync.Mutex
	run *v1alpha1.AgentRun
	// inTrouble keeps the cause of trouble on the status while a retry is under way.
	inTrouble bool
}

func newStatusWriter(loop *Loop, run *v1alpha1.AgentRun) *statusWriter {
	return &statusWriter{loop: loop, run: run, createdAt: time.Now(), inTrouble: run.InTrouble()}
}

func (w *statusWriter) finished() bool { return w.run.Status.Phase.Finished() }

func (w *statusWriter) noteProgress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inTrouble = false
}

// retryingSince returns when the run's present trouble began, which is now if the run has made progress since its last trouble.
func (w *statusWriter) retryingSince() metav1.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if since := w.run.Status.RetryingSince; since != nil && w.inTrouble {
		return *since
	}
	return metav1.Now().Rfc3339Copy()
}

// writeObservedGeneration notes a change to the spec of a finished run, as kstatus expects.
func (w *statusWriter) writeObservedGeneration(ctx context.Context) error {
	return w.change(ctx, func(*v1alpha1.AgentRunStatus) {})
}

func (w *statusWriter) writeRunning(ctx context.Context, activity string) error {
	return w.change(ctx, func(status *v1alpha1.AgentRunStatus) {
		if w.inTrouble {
			return
		}
		status.WaitingFor = slices.DeleteFunc(status.WaitingFor, func(ref v1alpha1.RequestRef) bool {
			request, err := w.loop.FetchRequest(ctx, w.run.Namespace, ref)
			return err == nil && (request == nil || !v1alpha1.IsPending(request))
		})
		status.RetryingSince = nil
		setPhase(status, statusUpdate{phase: v1alpha1.RunRunning, reason: v1alpha1.ReasonRunning, message: activity})
	})
}

func (w *statusWriter) write(ctx context.Context, update statusUpdate) error {
	before := meta.FindStatusCondition(w.run.Status.Conditions, v1alpha1.ConditionFinished)
	if err := w.change(ctx, update.applyTo); err != nil {
		return err
	}
	if update.phase.Finished() {
		telemetry.Span{
			Name: "run", Start: w.run.CreationTimestamp.Time, Run: w.run.UID, IsRun: true, Result: string(update.phase), Failed: update.phase == v1alpha1.RunFailed,
			Facts: map[string]string{"gen_ai.agent.name": w.run.Spec.AgentRef.Name, "holdpoint.run": w.run.Name, "k8s.namespace.name": w.run.Namespace},
		}.End()
	}
	// A wait gets no Event here, since its request has Events of its own, which are redacted.
	ordinary := update.reason == v1alpha1.ReasonRunning || update.phase == v1alpha1.RunWaiting
	if !ordinary && (before == nil || before.Reason != update.reason) {
		warning := update.phase == v1alpha1.RunFailed || w.run.InTrouble()
		w.loop.Audit.Event(audit.SubjectOf(v1alpha1.KindAgentRun, w.run), warning, update.reason, update.message)
	}
	return nil
}

func (u statusUpdate) applyTo(status *v1alpha1.AgentRunStatus) {
	status.Job = u.job
	status.Asked = u.asked
	status.Segments = u.segments
	status.Messages = u.messages
	status.Tokens = u.usage.Input + u.usage.Output
	status.CachedTokens = u.usage.CachedInput
	status.RetryingSince = u.retryingSince
	status.WaitingFor = nil
	for _, request := range u.pending {
		status.WaitingFor = append(status.WaitingFor, request.Ref())
	}
	if u.phase.Finished() {
		status.Output = display.Clip(u.output, v1alpha1.MaxOutputLength)
		status.FinishedAt = new(metav1.Now())
	}
	setPhase(status, u)
	if len(u.unknown) > 0 {
		setCondition(status, v1alpha1.ConditionOutcomeUnknown, true, "OutcomeUnknown", strings.Join(u.unknown, " "))
	}
}

// change writes under an optimistic lock, and only if the status differs.
func (w *statusWriter) change(ctx context.Context, edit func(*v1alpha1.AgentRunStatus)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := &v1alpha1.AgentRun{ObjectMeta: w.run.ObjectMeta, Status: *w.run.Status.DeepCopy()} // the reply has the spec
	edit(&next.Status)
	next.Status.ObservedGeneration = next.Generation
	if equality.Semantic.DeepEqual(next.Status, w.run.Status) {
		return nil
	}
	if err := w.loop.Leading(); err != nil {
		return err
	}
	if err := w.loop.Client.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the run's status: %w", err)
	}
	w.run = next
	return nil
}

func setPhase(status *v1alpha1.AgentRunStatus, update statusUpdate) {
	phase, reason, message := update.phase, update.reason, update.message
	status.Phase = phase
	setCondition(status, v1alpha1.ConditionFinished, phase.Finished(), reason, message)
	if phase == v1alpha1.RunWaiting {
		setCondition(status, v1alpha1.ConditionWaiting, true, reason, message)
	} else {
		setCondition(status, v1alpha1.ConditionWaiting, false, string(phase), "")
	}
	if !phase.Finished() {
		setCondition(status, v1alpha1.ConditionReconciling, true, reason, message)
		return
	}
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionReconciling)
	if phase != v1alpha1.RunSucceeded {
		setCondition(status, v1alpha1.ConditionStalled, true, reason, message)
	}
}

func setCondition(status *v1alpha1.AgentRunStatus, name string, isTrue bool, reason, message string) {
	condition := metav1.Condition{
		Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: display.Summary(message, v1alpha1.MaxMessageLength),
	}
	if isTrue {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}
