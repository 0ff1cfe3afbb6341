package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// act works on the first of a turn's open calls, since they run in the model's order.
func (p *pass) act(ctx context.Context, open []*transcript.Step) (paused bool, err error) {
	next := open[0]
	if next.Tool == "" {
		return false, ledger{p, next}.SaveResult(ctx, transcript.Result{
			Outcome: transcript.Invalid, Text: fmt.Sprintf("There is no tool named %q.", display.Clip(next.Alias, 200)),
		})
	}
	call := p.call(next)
	done := p.working(ctx, "calling "+next.Tool)
	request, err := p.Gate.Pass(ctx, call)
	done()
	if errors.Is(err, gate.ErrDelegated) {
		return true, p.report(ctx, state{phase: v1alpha1.RunWaiting})
	} else if request == nil {
		return false, err
	}
	p.remember(next, next, request)
	if call.Asked == nil {
		if err := p.raiseRest(ctx, next, open[1:]); err != nil {
			return false, err
		}
	}
	// This write puts new requests on record. Only then may the next pass at the gate act on them.
	return call.Asked != nil, p.report(ctx, state{phase: v1alpha1.RunWaiting})
}

// raiseRest raises the requests of the turn's later calls, so that people see them all at once.
func (p *pass) raiseRest(ctx context.Context, first *transcript.Step, later []*transcript.Step) error {
	for _, step := range later {
		call := p.call(step)
		if step.Tool == "" || call.Asked != nil {
			continue
		}
		request, err := p.Gate.Raise(ctx, call)
		// Trouble with a later call is shown when its turn comes, and holds up no other.
		if _, isTrouble := errors.AsType[*trouble.Error](err); err != nil && !isTrouble {
			return err
		}
		if request != nil {
			p.remember(first, step, request)
		}
		if step.Result != nil && step.Result.EndsRun {
			break
		}
	}
	return nil
}

func (p *pass) remember(first, step *transcript.Step, request v1alpha1.Request) {
	p.requests[step.Position] = request
	if transcript.Asked(p.asked, step.Position) == nil {
		p.asked = append(slices.Clone(p.asked),
			v1alpha1.AskedCall{Turn: step.Position.Turn, Call: step.Position.Call, RaisedWith: first.Position.Call, RequestRef: request.Ref()})
	}
}

// abandonClaims gives an outcome to each call that a manager started and never saw the end of.
func (p *pass) abandonClaims(ctx context.Context) error {
	for _, step := range p.journal.Open() {
		if step.Claim != nil && step.Claim.Execution.State == v1alpha1.ExecutionStarted {
			if err := p.Gate.Abandon(ctx, p.call(step)); err != nil && !errors.Is(err, journal.ErrFull) {
				return err
			}
		}
	}
	return nil
}

// pending lists the requests that the turn's open calls wait for.
func (p *pass) pending(ctx context.Context) ([]v1alpha1.Request, error) {
	var pending []v1alpha1.Request
	for _, step := range p.journal.Open() {
		ref := transcript.Asked(p.asked, step.Position)
		request, seen := p.requests[step.Position]
		if ref != nil && !seen {
			var err error
			if request, err = p.Gate.Fetch(ctx, p.run.Namespace, ref.RequestRef); err != nil {
				return nil, err
			}
		}
		if request != nil && v1alpha1.IsPending(request) {
			pending = append(pending, request)
		}
	}
	return pending, nil
}

func (p *pass) call(step *transcript.Step) gate.Call {
	spec := p.run.Spec
	call := gate.Call{
		Namespace: p.run.Namespace, Agent: spec.AgentRef.Name, Run: new(p.run.Ref()), RunLabels: p.run.Labels,
		Ancestors: p.ancestors, Requester: spec.Requester, Context: spec.Context, Channel: spec.Channel,
		Key: fmt.Sprintf("%s-%d-%d", p.run.UID, step.Position.Turn, step.Position.Call),
		ID:  step.ID, Tool: step.Tool, Alias: step.Alias, Args: step.Args, Claim: step.Claim, Ledger: ledger{p, step},
	}
	if asked := transcript.Asked(p.asked, step.Position); asked != nil {
		call.Asked = &asked.RequestRef
	}
	if spec.SessionRef != nil {
		call.Session = &spec.SessionRef.LocalRef
	}
	return call
}

// ledger is the gate's view of the journal, for one call.
type ledger struct {
	*pass
	at *transcript.Step
}

func (l ledger) Precedent(fingerprint string) *transcript.Result {
	return l.journal.Precedent(fingerprint, l.at.Position)
}

func (l ledger) Earlier(request types.UID) bool {
	// Calls end in order, so one whose request has led to a result came before.
	return slices.ContainsFunc(l.journal.Steps(), func(step *transcript.Step) bool {
		return step.Result != nil && step.Result.Request != nil && step.Result.Request.UID == request
	})
}

func (l ledger) Pending() (count, limit int) {
	for _, step := range l.journal.Open() {
		if transcript.Asked(l.asked, step.Position) != nil {
			count++
		}
	}
	return count, v1alpha1.MaxPendingPerRun
}

// SaveClaim leaves the lease to the gate, which needs none to give a claim back.
func (l ledger) SaveClaim(ctx context.Context, claim transcript.Claim) error {
	claim.Position = l.at.Position
	return l.append(ctx, transcript.Record{Claim: &claim})
}

// SaveResult needs no lease: a result is the truth whoever saw it, and the journal fences it.
func (l ledger) SaveResult(ctx context.Context, result transcript.Result) error {
	result.Position = l.at.Position
	if asked := transcript.Asked(l.asked, l.at.Position); asked != nil {
		result.RaisedWith = asked.RaisedWith
	}
	err := l.append(ctx, transcript.Record{Result: &result})
	if errors.Is(err, journal.ErrFull) {
		return errors.Join(err, gate.ErrNoRoom)
	}
	return err
}
