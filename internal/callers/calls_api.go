package callers

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// LocalCall is a call to a tool in the caller's own process. The gate judges the call, and the caller obeys.
type LocalCall struct {
	Caller
	Agent, Tool, Args, Key string
	Context                v1alpha1.Context
	Channel                *v1alpha1.ChannelRef
}

// PermitStatus says what the caller of a LocalCall is to do.
type PermitStatus string

// The values of PermitStatus. A held call is told PermitRun once, and PermitClaimed from then on.
const (
	PermitRun     PermitStatus = "run"
	PermitPending PermitStatus = "pending"
	PermitDenied  PermitStatus = "denied"
	PermitClaimed PermitStatus = "claimed"
)

// Permit is the gate's answer to a LocalCall.
type Permit struct {
	// ID is the approval's name. It is empty if nobody was asked.
	ID             string       `json:"id"`
	Status         PermitStatus `json:"status"`
	Reason         string       `json:"reason,omitempty"`
	IdempotencyKey string       `json:"idempotencyKey,omitempty"`
}

// Permit answers when a call is settled, or when wait ends. checkAllowed is called after a wait, and returns an error if the caller has lost its right.
func (s *Service) Permit(ctx, wait context.Context, call LocalCall, checkAllowed func(context.Context) error) (Permit, error) {
	invocation := gate.Invoke(v1alpha1.JoinTool(v1alpha1.LocalServer, call.Tool), call.Args)
	if invocation.ArgsErr != nil {
		return Permit{}, apierrors.NewBadRequest("args: " + invocation.ArgsErr.Error())
	}
	agent, err := s.Gate.FetchAgent(ctx, call.Namespace, call.Agent)
	if err != nil {
		return Permit{}, err
	}
	id := call.callID(call.Agent, call.Key)
	e := s.newExchange(call.Caller, transcript.SameKeyForever, gate.Call{
		Agent: agent, Context: call.Context, Channel: call.Channel, Invocation: invocation, Alias: call.Tool,
		Key: id, ID: id, Judge: s.Judge, Executor: gate.CallerExecutor{},
	})
	permit, err := e.permit(ctx, wait, checkAllowed)
	if errors.Is(err, errOtherArguments) {
		return Permit{}, actions.Conflict("%v", err)
	}
	return permit, err
}

// permit processes the call under the request's own context, so that a caller who has gone does not use up its approval.
func (e *exchange) permit(ctx, wait context.Context, checkAllowed func(context.Context) error) (Permit, error) {
	if err := e.open(ctx); err != nil {
		return Permit{}, err
	}
	for {
		result, err := e.process(ctx)
		switch {
		case errors.Is(err, store.ErrConflict):
			err = e.reload(ctx)
		case e.attempt.result != nil:
			return e.permitOf(gate.Result{State: gate.Done, Final: *e.attempt.result}), nil
		case err != nil:
		case result.State != gate.Pending:
			return e.permitOf(result), nil
		case e.awaitResolution(wait) != nil:
			return e.permitOf(result), nil //nolint:nilerr // the wait is over, and the call is still pending
		default:
			err = errors.Join(checkAllowed(ctx), e.refreshFacts(ctx))
		}
		if err != nil {
			return Permit{}, err
		}
	}
}

func (e *exchange) permitOf(result gate.Result) Permit {
	permit := Permit{ID: e.attempt.Request}
	final := result.Final
	switch {
	case result.State == gate.Pending:
		permit.Status = PermitPending
	case result.State == gate.Granted:
		permit.Status = PermitRun
		permit.IdempotencyKey = result.IdempotencyKey
	case result.State == gate.Running, final.Outcome == transcript.Succeeded, final.Outcome == transcript.Failed, final.Outcome == transcript.Unknown:
		permit.Status = PermitClaimed
		permit.Reason = "This call has already been let through once, and may have run."
	default:
		permit.Status = PermitDenied
		permit.Reason = final.TextForCaller()
	}
	return permit
}

// Report records how a caller says that its approved call ended. name is the name of the call's approval.
func (s *Service) Report(ctx context.Context, caller Caller, name string, reported transcript.Result) error {
	approval := &v1alpha1.ToolApproval{}
	if err := s.Gate.APIReader.Get(ctx, client.ObjectKey{Namespace: caller.Namespace, Name: name}, approval); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading ToolApproval %s: %w", name, err)
	}
	if !s.Gate.Raised(approval) || !approval.IsLocal() || tagOf(approval.Spec.CallID) != caller.tag() {
		return apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("calls").GroupResource(), name)
	}
	for {
		result, err := s.finish(ctx, approval, reported)
		switch {
		case errors.Is(err, store.ErrConflict):
		case errors.Is(err, gate.ErrNotGranted) || errors.Is(err, errNotInLog):
			return actions.Conflict("call %s has not been told to run", name)
		case err == nil && result.Final.Outcome != reported.Outcome:
			return actions.Conflict("call %s is already on record as %s", name, result.Final.Outcome)
		default:
			return err
		}
	}
}

func (s *Service) finish(ctx context.Context, approval *v1alpha1.ToolApproval, reported transcript.Result) (gate.Result, error) {
	e, err := s.exchangeOf(ctx, approval)
	if err != nil {
		return gate.Result{}, err
	}
	call, err := e.gateCall(ctx)
	if err != nil {
		return gate.Result{}, err
	}
	return s.Gate.Finish(ctx, call, reported)
}
