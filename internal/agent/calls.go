package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// processNextCall works on the first of a turn's open calls, since calls run in the model's order.
func (r *activeRun) processNextCall(ctx context.Context, agent *v1alpha1.Agent, open []*transcript.Step) (paused bool, err error) {
	next := open[0]
	if next.Tool == "" {
		return false, r.logOf(next).SaveResult(ctx, transcript.Result{
			Outcome: transcript.Invalid, Text: fmt.Sprintf("There is no tool named %q.", display.Clip(next.Alias, 200)),
		})
	}
	done := r.reportIfLasting(ctx, "calling "+next.Tool)
	result, err := r.Gate.Process(ctx, r.callOf(agent, next))
	done()
	switch {
	case err != nil:
		return false, err
	case result.State == gate.Pending:
		return r.recordRequests(ctx, agent, open, result.Request)
	case result.State == gate.Running && result.Deadline.IsZero(): // a change to the sub-agent's run wakes this run
		return true, r.report(ctx, statusUpdate{phase: v1alpha1.RunWaiting})
	case result.State == gate.Running:
		problem := trouble.New(trouble.CallInFlight, "another manager has started the call to %s; it is given until %s to report",
			next.Tool, result.Deadline.UTC().Format(time.RFC3339))
		problem.RetryWithin = max(time.Until(result.Deadline), time.Millisecond)
		return true, problem
	}
	return false, nil
}

// recordRequests puts the request of the turn's first open call on the run's status. The gate acts on a request only after that.
func (r *activeRun) recordRequests(ctx context.Context, agent *v1alpha1.Agent, open []*transcript.Step, request v1alpha1.Request) (paused bool, err error) {
	first := open[0]
	wasOnRecord := r.askedAt(first) != nil
	r.noteRequest(first, request, first)
	if !wasOnRecord {
		if err := r.askForLaterCalls(ctx, agent, first, open[1:]); err != nil {
			return false, err
		}
	}
	// A request that is new on the record may be resolved already, or be covered by a grant, so its call is processed once more.
	return wasOnRecord, r.report(ctx, statusUpdate{phase: v1alpha1.RunWaiting})
}

// askForLaterCalls creates the requests of the turn's later calls, so that people see them all at once.
func (r *activeRun) askForLaterCalls(ctx context.Context, agent *v1alpha1.Agent, first *transcript.Step, later []*transcript.Step) error {
	for _, step := range later {
		if step.Tool == "" || r.askedAt(step) != nil {
			continue
		}
		result, err := r.Gate.Ask(ctx, r.callOf(agent, step))
		// Trouble with a later call is shown when that call's turn comes, and holds up no other call.
		if _, isTrouble := errors.AsType[*trouble.Error](err); err != nil && !isTrouble {
			return err
		}
		if result.State == gate.Pending {
			r.noteRequest(step, result.Request, first)
		}
		if result.Final.EndsRun {
			break
		}
	}
	return nil
}

func (r *activeRun) askedAt(step *transcript.Step) *v1alpha1.AskedCall {
	return transcript.Asked(r.asked, step.Position)
}

// noteRequest adds a call's request to the next status. raisedWith is the call that the run was processing at the time.
func (r *activeRun) noteRequest(step *transcript.Step, request v1alpha1.Request, raisedWith *transcript.Step) {
	r.requests[step.Position] = request
	if r.askedAt(step) == nil {
		r.asked = append(slices.Clone(r.asked),
			v1alpha1.AskedCall{Turn: step.Position.Turn, Call: step.Position.Call, RaisedWith: raisedWith.Position.Call, RequestRef: request.Ref()})
	}
}

// abandonClaims gives a result to each call that a manager started and never saw the end of.
func (r *activeRun) abandonClaims(ctx context.Context) error {
	for _, step := range r.journal.Open() {
		if !step.Claim.MayHaveActed() {
			continue
		}
		if _, err := r.Gate.Abandon(ctx, r.callOf(r.agentStub(), step)); err != nil && !errors.Is(err, journal.ErrFull) {
			return err
		}
	}
	return nil
}

// agentStub stands for the run's Agent where a call is only ended, since the Agent may have been deleted.
func (r *activeRun) agentStub() *v1alpha1.Agent {
	return &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: r.run.Namespace, Name: r.run.Spec.AgentRef.Name}}
}

// pendingRequests lists the requests that the turn's open calls wait for.
func (r *activeRun) pendingRequests(ctx context.Context) ([]v1alpha1.Request, error) {
	var pending []v1alpha1.Request
	for _, step := range r.journal.Open() {
		asked := r.askedAt(step)
		request, seen := r.requests[step.Position]
		if asked != nil && !seen {
			var err error
			if request, err = r.FetchRequest(ctx, r.run.Namespace, asked.RequestRef); err != nil {
				return nil, fmt.Errorf("reading request %s: %w", asked.Name, err)
			}
		}
		if request != nil && v1alpha1.IsPending(request) {
			pending = append(pending, request)
		}
	}
	return pending, nil
}

func callKey(run *v1alpha1.AgentRun, at transcript.Position) string {
	return fmt.Sprintf("%s-%d-%d", run.UID, at.Turn, at.Call)
}

func (r *activeRun) callOf(agent *v1alpha1.Agent, step *transcript.Step) gate.Call {
	call := gate.Call{
		Agent: agent, Invocation: gate.Invoke(step.Tool, step.Args), Alias: step.Alias,
		Key: callKey(r.run, step.Position), ID: step.ID, MadeAt: r.journal.Turns[step.Position.Turn-1].At,
		Log: r.logOf(step), Judge: r.Judge, Executor: r.executorOf(agent, step.Tool),
	}
	call.SetRun(r.run, r.ancestors)
	return call
}

// executorOf allows for a sub-agent that has been taken out of the Agent while it works, and for a ToolServer that is named "agent".
func (r *activeRun) executorOf(agent *v1alpha1.Agent, tool string) gate.Executor {
	server, name := v1alpha1.SplitTool(tool)
	if registry.HasSubAgent(agent, tool) || (server == v1alpha1.AgentServer && !policy.Offers(agent, server, name)) {
		return gate.SubAgentExecutor{Cluster: r.Cluster, Store: r.Store}
	}
	return r.Tools(gate.ToolOptions{Owner: mcpsession.OwnerOf(r.run)})
}
