package callers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// This file does for an approved call what its caller is not there to do.

const (
	// retryPeriod is the time between tries at a call that runs with no caller.
	retryPeriod = 2 * time.Second
	// An approved call that waits for its caller is checked for a claim that its holder has left behind: first
	// after firstCheck, by when most calls have their outcome, and then at growing intervals up to longestCheck.
	firstCheck, longestCheck = 3 * time.Second, time.Minute
)

var errNotInLog = errors.New("the call's log does not have this approval")

// exchangeOf returns an exchange for the attempt that an approval belongs to.
func (s *Service) exchangeOf(ctx context.Context, approval *v1alpha1.ToolApproval) (*exchange, error) {
	spec := approval.Spec
	caller := Caller{Namespace: approval.Namespace, Requester: spec.Requester}
	owner := mcpsession.Owner{Caller: tagOf(spec.CallID)}
	if ref := spec.RunRef; ref != nil {
		run, err := s.Gate.FetchRun(ctx, approval.Namespace, *ref)
		if err != nil {
			return nil, fmt.Errorf("reading run %s: %w", ref.Name, err)
		}
		if run == nil { // the gate refuses to start a call of a run that is gone
			run = &v1alpha1.AgentRun{ObjectMeta: metav1.ObjectMeta{Namespace: approval.Namespace, Name: ref.Name, UID: ref.UID}}
			run.Spec.Requester = spec.Requester
		}
		caller.Run = run
		owner = mcpsession.OwnerOf(run)
	}
	call := gate.Call{
		Agent:      &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: approval.Namespace, Name: spec.AgentRef.Name}},
		Invocation: gate.Invoke(spec.Tool, spec.Args), Alias: spec.CalledAs, ID: spec.CallID,
		Judge: s.Judge, Executor: s.Tools(gate.ToolOptions{Owner: owner, PassOn: true, ReportsLoss: true}),
	}
	rule := transcript.SameArguments
	if approval.IsLocal() {
		rule = transcript.SameKeyForever
	}
	e := s.newExchange(caller, rule, call)
	if err := e.readLog(ctx); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(e.log.attempts, func(a *attempt) bool { return a.Request == approval.Name })
	if i < 0 {
		return nil, errNotInLog
	}
	e.attempt = e.log.attempts[i]
	e.request = new(approval.Ref())
	return e, nil
}

// usesAnotherRequest reports whether the attempt was claimed or ended under a request other than the exchange's.
// That happens when an approval is deleted and created again, or when the rules change as it is created.
func (e *exchange) usesAnotherRequest() bool {
	var used *v1alpha1.RequestRef
	switch {
	case e.attempt.result != nil:
		used = e.attempt.result.Request
	case e.attempt.claim != nil:
		used = e.attempt.claim.Approval
	default:
		return false
	}
	return used == nil || *used != *e.request
}

// Settle takes an outside caller's approved call toward its outcome. It returns when to look again, or 0 if the call has its outcome.
// orphaned says why the call can no longer start, as in "its run was stopped". It is empty while the call can.
func (s *Service) Settle(ctx context.Context, approval *v1alpha1.ToolApproval, orphaned string) (time.Duration, error) {
	agent, err := registry.Agent(ctx, s.Gate.Client, approval.Namespace, approval.Spec.AgentRef.Name)
	needsNoCaller := err == nil && agent.Spec.Gateway.Execute == v1alpha1.ExecuteOnApproval && !approval.IsLocal()
	sinceDecision := time.Since(approval.Status.ResolvedAt.Time)
	if orphaned == "" && !needsNoCaller && sinceDecision < firstCheck {
		return firstCheck - sinceDecision, nil
	}
	e, err := s.exchangeOf(ctx, approval)
	if errors.Is(err, errNotInLog) {
		return 0, s.Gate.ReportLostLog(ctx, approval, "its log was deleted")
	}
	if err != nil {
		return 0, err
	}
	if e.usesAnotherRequest() {
		refusal := gate.Refuse("an identical call has taken its place")
		return 0, s.Gate.ReportOutcome(ctx, approval.Namespace, gate.CallRecord{
			Result: &transcript.Result{Request: e.request, Outcome: refusal.Outcome, Text: refusal.Text},
		})
	}
	untilExpiry := time.Until(gate.UsableUntil(approval))
	claimed := e.attempt.claim.MayHaveActed()
	switch {
	case orphaned != "":
		return e.close(ctx, orphaned)
	case untilExpiry <= 0 || e.attempt.result != nil || (claimed && approval.IsLocal()):
		return e.close(ctx, "its approval expired before its caller came back")
	case !claimed && e.caller.Run != nil && e.caller.Run.Spec.Suspend:
		return min(untilExpiry, retryPeriod), nil
	case !claimed && !needsNoCaller:
		return min(untilExpiry, sinceDecision, longestCheck), nil
	}
	if err := e.refreshFacts(ctx); err != nil {
		return 0, err
	}
	_, _, err = s.inBackground(e.attempt.id, func() { e.processUnattended(ctx) })
	return retryPeriod, err
}

func (e *exchange) processUnattended(ctx context.Context) {
	_, err := e.processDetached(ctx)
	_, isTrouble := errors.AsType[*trouble.Error](err)
	if err != nil && !isTrouble && !errors.Is(err, store.ErrConflict) {
		log.FromContext(ctx).Error(err, "Could not process an approved call; trying again")
	}
}

// close ends the attempt unless the holder of its claim may still report. It never starts the call.
func (e *exchange) close(ctx context.Context, cause string) (time.Duration, error) {
	call, err := e.gateCall(ctx)
	if err != nil {
		return 0, err
	}
	result, err := e.Gate.Close(ctx, call, cause)
	if result.State == gate.Running { // a crash can come between its result and its outcome, long before its deadline
		return max(min(time.Until(result.Deadline), longestCheck), time.Millisecond), err
	}
	return 0, err
}
