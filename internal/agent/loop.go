// Package agent is the model loop. It takes a run from where its journal ends to
// its next pause, and reaches tools only through the gate.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
	"github.com/holdpoint/holdpoint/internal/workload"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns/status,verbs=update

// Loop advances runs. It is safe for concurrent use, on different runs.
type Loop struct {
	actions.Cluster
	Gate  *gate.Gate
	Judge gate.Judge
	// Tools returns the executor of a call to a ToolServer.
	Tools     func(gate.ToolOptions) gate.Executor
	Store     store.Log
	Journals  *journal.Cache
	Models    *model.Client
	Workloads *workload.Supervisor
	Audit     *audit.Log
	// Hub tells those who watch a run that its text or its journal has grown.
	Hub *live.Hub
	// Leading returns an error once this manager may have lost its lease.
	Leading func() error
	// InFlight counts the calls of Advance that a shutdown waits for.
	InFlight sync.WaitGroup

	// sessionTurns holds, by the UID of an AgentSession, the UID of the run whose turn it is.
	sessionTurns sync.Map
}

// Signals say when Advance must return early.
type Signals struct {
	// Stopped ends when the run is stopped or deleted. It interrupts anything.
	Stopped context.Context //nolint:containedctx // the two are a pair of signals
	// Draining ends when the manager shuts down. A tool call in flight may finish.
	Draining context.Context //nolint:containedctx // as above
}

// activeRun is a run during one call of Advance.
type activeRun struct {
	*Loop
	draining context.Context //nolint:containedctx // see Signals
	// run is the run as it was read at the start. status has the run as it was last written.
	run     *v1alpha1.AgentRun
	status  *statusWriter
	journal *journal.Journal
	// requests are the requests of the current turn, as they were last seen.
	requests map[transcript.Position]v1alpha1.Request
	// asked and job are the values that the next write gives status.asked and status.job.
	asked []v1alpha1.AskedCall
	job   *v1alpha1.JobRef
	// ancestors are the runs above a sub-agent's run, nearest first.
	ancestors []*v1alpha1.AgentRun
	// recheckAfter is set when the run must be advanced again even if nothing happens.
	recheckAfter time.Duration
}

// Advance works on a run until the run ends or must wait, and writes the run's status. If recheckAfter is
// not zero, call Advance again after that time. A *trouble.Error is on the run's status by the time it is returned.
func (l *Loop) Advance(signals Signals, key client.ObjectKey) (recheckAfter time.Duration, err error) {
	ctx := signals.Stopped
	run, err := l.readRun(ctx, key)
	if err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	r := &activeRun{
		Loop: l, draining: signals.Draining, run: run, status: newStatusWriter(l, run.DeepCopy()),
		requests: map[transcript.Position]v1alpha1.Request{}, asked: run.Status.Asked, job: run.Status.Job,
	}
	if run.Status.Phase.Finished() {
		return 0, r.status.writeObservedGeneration(ctx)
	}
	r.journal, err = l.Journals.Take(ctx, run)
	if err != nil {
		return 0, r.reportError(ctx, err)
	}
	err = r.advance(ctx)
	switch {
	case r.status.finished():
		r.leaveSession()
	case !trouble.Is(err, trouble.CallInFlight): // with that reason, the next try must read what the other manager adds
		r.journal.Paused = err == nil
		defer l.Journals.Put(r.journal)
	}
	return r.recheckAfter, r.reportError(ctx, err)
}

// reportError puts an error on the run's status, if a user should see it. It returns the error unless the error has ended the run.
func (r *activeRun) reportError(ctx context.Context, err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		// A quota can cause this. The refused write may hold a model's reply, which the next try pays for again.
		err = trouble.Costly("WriteRefused", "the cluster refused a write that the run needs: %v", err)
	}
	problem, isTrouble := errors.AsType[*trouble.Error](err)
	switch {
	case errors.Is(err, journal.ErrFull):
		return r.finish(ctx, v1alpha1.RunFailed, "JournalFull", journal.ErrFull.Error()+"; have tools return less, or split the task")
	case errors.Is(err, journal.ErrDamaged):
		return r.finish(ctx, v1alpha1.RunFailed, reasonDamaged, err.Error()+"; start a new run")
	case isTrouble:
		return r.reportTrouble(ctx, *problem)
	}
	return err
}

// readRun reads past the cache, except on the way from an approval to its call. On that way, the gate reads
// the run after its claim, and the journal cache shows that the cached status is the last status that was written.
func (l *Loop) readRun(ctx context.Context, key client.ObjectKey) (*v1alpha1.AgentRun, error) {
	cached := &v1alpha1.AgentRun{}
	if l.Client.Get(ctx, key, cached) == nil && l.nextCallIsApproved(ctx, cached) {
		return cached, nil
	}
	run := &v1alpha1.AgentRun{}
	if err := l.APIReader.Get(ctx, key, run); err != nil {
		return nil, fmt.Errorf("reading the run: %w", err)
	}
	return run, nil
}

func (l *Loop) nextCallIsApproved(ctx context.Context, run *v1alpha1.AgentRun) bool {
	status := run.Status
	waits := status.Phase == v1alpha1.RunWaiting && len(status.WaitingFor) > 0 && status.Job == nil
	if !waits || status.ObservedGeneration != run.Generation || !l.Journals.PausedAt(run) {
		return false
	}
	approval, key := &v1alpha1.ToolApproval{}, client.ObjectKey{Namespace: run.Namespace, Name: status.WaitingFor[0].Name}
	if l.Client.Get(ctx, key, approval, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	return approval.Status.Phase == v1alpha1.RequestApproved && approval.Spec.RunRef != nil && *approval.Spec.RunRef == run.Ref()
}

func (r *activeRun) advance(ctx context.Context) error {
	if result := r.journal.LastResult; result != nil {
		if err := r.Gate.ReportOutcome(ctx, r.run.Namespace, r.logOf(r.journal.Step(result.Position)).Record()); err != nil {
			return err
		}
	}
	for {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := context.Cause(r.draining); err != nil {
			return err
		}
		paused, err := r.step(ctx)
		if paused || err != nil {
			return err
		}
	}
}

// step does one thing: it ends the run, asks the model, or works on the next call.
func (r *activeRun) step(ctx context.Context) (paused bool, err error) {
	if r.run.Ended() != "" {
		return true, r.cancel(ctx)
	}
	if final := r.finalStatus(); final != nil {
		return true, r.report(ctx, *final)
	}
	ancestors, ancestorEnded, err := r.FetchAncestors(ctx, r.run)
	if err != nil {
		return true, fmt.Errorf("reading the runs above this run: %w", err)
	}
	if ancestorEnded != "" {
		return true, r.finish(ctx, v1alpha1.RunCancelled, "Stopped", "the run that started it "+ancestorEnded)
	}
	r.ancestors = ancestors
	agent, err := r.FetchAgent(ctx, r.run.Namespace, r.run.Spec.AgentRef.Name)
	if trouble.Is(err, registry.AgentNotFound) && r.started() {
		return true, r.finish(ctx, v1alpha1.RunCancelled, "AgentDeleted", "Agent "+r.run.Spec.AgentRef.Name+" was deleted")
	}
	if err != nil {
		return true, err
	}
	maxTurns := int(cmp.Or(r.run.Spec.MaxTurns, agent.Spec.MaxTurns, v1alpha1.DefaultMaxTurns))
	if len(r.journal.Turns) >= maxTurns {
		return true, r.finish(ctx, v1alpha1.RunFailed, "MaxTurns",
			fmt.Sprintf("the model had not finished after %s; raise the Agent's spec.maxTurns, or split the task", display.Count(maxTurns, "turn")))
	}
	if howToResume := r.suspension(); howToResume != "" {
		return true, r.report(ctx, statusUpdate{phase: v1alpha1.RunSuspended, reason: "Suspended", message: howToResume})
	}
	if r.specChanged(ctx) {
		return true, nil // the change has queued the next Advance
	}
	return r.work(ctx, agent)
}

// cancel ends a run that was stopped, deleted or restored from a copy.
func (r *activeRun) cancel(ctx context.Context) error {
	reason, message := "Stopped", "the run "+r.run.Ended()
	if r.run.Spec.Restored {
		reason = "Restored"
	} else if hookMessage := r.run.Annotations[v1alpha1.AnnotationHookCancelled]; hookMessage != "" {
		reason, message = reasonHookCancelled, hookMessage
	}
	r.storeInterruptedReply(ctx)
	return r.finish(ctx, v1alpha1.RunCancelled, reason, message)
}

func (r *activeRun) started() bool { return r.journal.Start != nil || r.job != nil }

func (r *activeRun) work(ctx context.Context, agent *v1alpha1.Agent) (paused bool, err error) {
	if open := r.journal.Open(); len(open) > 0 {
		return r.processNextCall(ctx, agent, open)
	}
	ahead, err := r.runAheadInSession(ctx)
	if err != nil {
		return true, err
	}
	if ahead != nil {
		return true, r.reportQueued(ctx, ahead)
	}
	// Whether a run is a workload is settled at its start, whatever becomes of its Agent.
	if r.job != nil || (agent.Spec.Workload != nil && r.journal.Start == nil) {
		return true, r.reportWorkload(ctx, agent)
	}
	return false, r.askModel(ctx, agent)
}

// reportWorkload makes the run's status say what its Job is doing.
func (r *activeRun) reportWorkload(ctx context.Context, agent *v1alpha1.Agent) error {
	status, err := r.Workloads.Reconcile(ctx, r.run, agent)
	if err != nil {
		return err
	}
	r.job = status.Job
	r.recheckAfter = status.RecheckAfter
	if status.Phase == v1alpha1.RunSucceeded { // as a turn, the output is in every transcript
		reply := &transcript.Reply{Text: status.Output, Ending: transcript.Complete}
		if err := r.appendTurn(ctx, transcript.Record{Start: &transcript.Start{}}, transcript.Record{Reply: reply}); err != nil {
			return err
		}
	}
	return r.report(ctx, statusUpdate{phase: status.Phase, reason: status.Reason, message: status.Message, output: status.Output})
}

func (r *activeRun) specChanged(ctx context.Context) bool {
	var cached v1alpha1.AgentRun
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(r.run), &cached, client.UnsafeDisableDeepCopy)
	return err == nil && cached.UID == r.run.UID && cached.Generation > r.run.Generation
}

// finalStatus returns the run's final status if its latest turn ends the run, and otherwise nil.
func (r *activeRun) finalStatus() *statusUpdate {
	turn := r.journal.LastTurn()
	if turn == nil {
		return nil
	}
	for _, step := range turn.Steps {
		if step.Result != nil && step.Result.EndsRun {
			return &statusUpdate{phase: v1alpha1.RunCancelled, reason: reasonHookCancelled, message: step.Result.Text}
		}
	}
	failed := func(reason, message string) *statusUpdate {
		return &statusUpdate{phase: v1alpha1.RunFailed, reason: reason, message: message, output: turn.Text}
	}
	switch {
	case turn.Ending == transcript.Declined:
		return failed("ModelDeclined", "the model or its provider declined to answer; reword the task")
	case len(turn.Calls) > v1alpha1.MaxCallsPerTurn:
		return failed("TooManyCalls", fmt.Sprintf("the model made %d calls in one turn and the limit is %d, so none ran", len(turn.Calls), v1alpha1.MaxCallsPerTurn))
	case len(turn.Calls) > 0:
		return nil
	case turn.Ending == transcript.CutOff:
		return failed("ModelCutOff", "the model's answer was cut off by its token limit; raise that, or ask for less")
	}
	return &statusUpdate{
		phase: v1alpha1.RunSucceeded, reason: "Succeeded", message: "finished after " + display.Count(len(r.journal.Turns), "turn"), output: turn.Text,
	}
}

// appendTurn is append for a model's turn, which only the leader may store.
func (r *activeRun) appendTurn(ctx context.Context, records ...transcript.Record) error {
	if err := r.Leading(); err != nil {
		return err
	}
	return r.append(ctx, records...)
}

func (r *activeRun) append(ctx context.Context, records ...transcript.Record) error {
	if err := r.journal.Append(ctx, records...); err != nil {
		return err
	}
	if records[0].Claim == nil { // a claim is only another try
		r.status.noteProgress()
	}
	r.Hub.Progressed(r.run)
	return nil
}
