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
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns/status,verbs=update

// Loop advances runs. It is safe for concurrent use, on different runs.
type Loop struct {
	Gate     *gate.Gate
	Journals *journal.Shelf
	Models   *model.Client
	// Hub tells those who watch a run of its text and its journal.
	Hub *live.Hub
	// InternalURL is where a pod reaches the manager.
	InternalURL string
	// Passes counts the calls of Advance that a shutdown waits for.
	Passes sync.WaitGroup

	// turns holds, by the UID of a session, that of the run whose turn it is.
	turns sync.Map
}

// Signals say when a pass must end early.
type Signals struct {
	// Stopped ends when the run is stopped or deleted. It interrupts anything.
	Stopped context.Context //nolint:containedctx // the two are a pair of signals
	// Draining ends when the manager shuts down. A tool call in flight may finish.
	Draining context.Context //nolint:containedctx // as above
}

// pass is one stretch of work on a run, from a wake-up to the next pause.
type pass struct {
	*Loop
	draining context.Context //nolint:containedctx // see Signals
	// run is what was read at the start. Its status is the reporter's to change.
	run     *v1alpha1.AgentRun
	status  *reporter
	journal *journal.Journal
	// requests are those of the current turn, as last seen. A deleted one is nil.
	requests map[transcript.Position]v1alpha1.Request
	asked    []v1alpha1.AskedCall
	// ancestors are the runs above a sub-agent's, nearest first.
	ancestors []*v1alpha1.AgentRun
	jobRef    *v1alpha1.JobRef
}

// Advance works on a run until it ends or must wait, and writes its status. A
// *trouble.Error is on the run's status by the time it is returned.
func (l *Loop) Advance(signals Signals, key client.ObjectKey) error {
	ctx := signals.Stopped
	run, err := l.read(ctx, key)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	p := &pass{
		Loop: l, draining: signals.Draining, run: run, status: newReporter(l.Gate, run.DeepCopy(), time.Now()),
		requests: map[transcript.Position]v1alpha1.Request{}, asked: run.Status.Asked, jobRef: run.Status.Job,
	}
	if run.Status.Phase.Finished() {
		return p.status.observe(ctx)
	}
	if p.journal, err = l.Journals.Take(ctx, run); err == nil {
		err = p.advance(ctx)
		if p.status.finished() {
			p.leaveSession()
		} else if !trouble.Is(err, trouble.CallInFlight) { // there, the next try must read what the other manager adds
			p.journal.Paused = err == nil
			defer l.Journals.Put(p.journal)
		}
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		// Such as a quota. What was refused may be a reply that the next try pays for again.
		err = &trouble.Error{Reason: "WriteRefused", Costly: true, Message: "the cluster refused a write that the run needs: " + err.Error()}
	}
	switch problem, isTrouble := errors.AsType[*trouble.Error](err); {
	case errors.Is(err, journal.ErrFull):
		return p.finish(ctx, v1alpha1.RunFailed, "JournalFull", journal.ErrFull.Error()+"; have tools return less, or split the task")
	case errors.Is(err, journal.ErrDamaged):
		return p.finish(ctx, v1alpha1.RunFailed, reasonDamaged, err.Error()+"; start a new run")
	case isTrouble:
		return cmp.Or(p.report(ctx, p.troubled(problem)), err)
	}
	return err
}

// read goes past the cache, except on the way from an approval to its call. There the gate reads the run after its claim,
// and the shelf vouches that the cached status is the last that was written.
func (l *Loop) read(ctx context.Context, key client.ObjectKey) (*v1alpha1.AgentRun, error) {
	cached, approval := &v1alpha1.AgentRun{}, &v1alpha1.ToolApproval{}
	if l.Gate.Client.Get(ctx, key, cached) == nil && cached.Status.Phase == v1alpha1.RunWaiting && len(cached.Status.WaitingFor) > 0 &&
		cached.Status.Job == nil && cached.Status.ObservedGeneration == cached.Generation && l.Journals.PausedAt(cached) {
		first := client.ObjectKey{Namespace: key.Namespace, Name: cached.Status.WaitingFor[0].Name}
		if l.Gate.Client.Get(ctx, first, approval, client.UnsafeDisableDeepCopy) == nil && approval.Status.Phase == v1alpha1.RequestApproved &&
			approval.Spec.RunRef != nil && *approval.Spec.RunRef == cached.Ref() {
			return cached, nil
		}
	}
	run := &v1alpha1.AgentRun{}
	return run, l.Gate.Live.Get(ctx, key, run)
}

func (p *pass) advance(ctx context.Context) error {
	if result := p.journal.LastResult; result != nil {
		if err := p.Gate.Settle(ctx, p.run.Namespace, *result); err != nil {
			return err
		}
	}
	for paused := false; !paused; {
		if err := cmp.Or(context.Cause(ctx), context.Cause(p.draining)); err != nil {
			return err
		}
		var err error
		if paused, err = p.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// step does one thing: ends the run, asks the model, or works on the next call.
func (p *pass) step(ctx context.Context) (paused bool, err error) {
	if ended := p.run.Ended(); ended != "" {
		reason := "Stopped"
		if p.run.Spec.Restored {
			reason = "Restored"
		}
		p.keepDraft(ctx)
		return true, p.finish(ctx, v1alpha1.RunCancelled, reason, "the run "+ended)
	}
	if end := p.lastWord(); end != nil {
		return true, p.report(ctx, *end)
	}
	var ended string
	if p.ancestors, ended, err = p.Gate.RunsAbove(ctx, p.run); err != nil {
		return true, err
	} else if ended != "" {
		return true, p.finish(ctx, v1alpha1.RunCancelled, "Stopped", "the run that started it "+ended)
	}
	agent, err := p.Gate.FetchAgent(ctx, p.run.Namespace, p.run.Spec.AgentRef.Name)
	if trouble.Is(err, registry.AgentNotFound) && p.started() {
		return true, p.finish(ctx, v1alpha1.RunCancelled, "AgentDeleted", "Agent "+p.run.Spec.AgentRef.Name+" was deleted")
	} else if err != nil {
		return true, err
	}
	if limit := int(cmp.Or(p.run.Spec.MaxTurns, agent.Spec.MaxTurns, v1alpha1.DefaultMaxTurns)); len(p.journal.Turns) >= limit {
		return true, p.finish(ctx, v1alpha1.RunFailed, "MaxTurns",
			fmt.Sprintf("the model had not finished after %s; raise the Agent's spec.maxTurns, or split the task", display.Count(limit, "turn")))
	}
	if cure := p.suspension(); cure != "" {
		return true, p.report(ctx, state{phase: v1alpha1.RunSuspended, reason: "Suspended", message: cure})
	}
	if p.specChanged(ctx) {
		return true, nil // the change has queued the next pass
	}
	return p.work(ctx, agent)
}

func (p *pass) started() bool { return p.journal.Start != nil || p.jobRef != nil }

func (p *pass) work(ctx context.Context, agent *v1alpha1.Agent) (paused bool, err error) {
	if open := p.journal.Open(); len(open) > 0 {
		return p.act(ctx, open)
	}
	if ahead, err := p.aheadInSession(ctx); ahead != nil || err != nil {
		return true, cmp.Or(err, p.reportQueued(ctx, ahead))
	}
	if p.isWorkload(agent) {
		return true, p.followJob(ctx, agent)
	}
	return false, p.think(ctx, agent)
}

func (p *pass) specChanged(ctx context.Context) bool {
	var cached v1alpha1.AgentRun
	err := p.Gate.Client.Get(ctx, client.ObjectKeyFromObject(p.run), &cached, client.UnsafeDisableDeepCopy)
	return err == nil && cached.UID == p.run.UID && cached.Generation > p.run.Generation
}

// lastWord gives the run's final state, if its latest turn settles that.
func (p *pass) lastWord() *state {
	turn := p.journal.LastTurn()
	if turn == nil {
		return nil
	}
	for _, step := range turn.Steps {
		if step.Result != nil && step.Result.EndsRun {
			return &state{phase: v1alpha1.RunCancelled, reason: "HookCancelled", message: step.Result.Text}
		}
	}
	failed := &state{phase: v1alpha1.RunFailed, output: turn.Text}
	switch {
	case turn.Ending == transcript.Declined:
		failed.reason, failed.message = "ModelDeclined", "the model or its provider declined to answer; reword the task"
	case len(turn.Calls) > v1alpha1.MaxCallsPerTurn:
		failed.reason, failed.message = "TooManyCalls", fmt.Sprintf("the model made %d calls in one turn and the limit is %d, so none ran",
			len(turn.Calls), v1alpha1.MaxCallsPerTurn)
	case len(turn.Calls) > 0:
		return nil
	case turn.Ending == transcript.CutOff:
		failed.reason, failed.message = "ModelCutOff", "the model's answer was cut off by its token limit; raise that, or ask for less"
	default:
		return &state{phase: v1alpha1.RunSucceeded, reason: "Succeeded", message: "finished after " + display.Count(len(p.journal.Turns), "turn"),
			output: turn.Text}
	}
	return failed
}

func (p *pass) appendTurn(ctx context.Context, records ...transcript.Record) error {
	if err := p.Gate.Leading(); err != nil {
		return err
	}
	return p.append(ctx, records...)
}

func (p *pass) append(ctx context.Context, records ...transcript.Record) error {
	if err := p.journal.Append(ctx, records...); err != nil {
		return err
	}
	p.status.progressed()
	p.Hub.Progressed(p.run)
	return nil
}
