package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	// claimMargin is how long past the call's timeout a claim's holder has to store the result.
	claimMargin = 10 * time.Second
	// confirmTimeout bounds the checks that end after the claim, so that a claim is released before its deadline.
	confirmTimeout = claimMargin - time.Second
	// storeTimeout bounds a write that must not be cut short by a stop, or by a caller who goes away.
	storeTimeout = time.Minute
)

// callState is one call during one run of Process.
type callState struct {
	*Gate
	Call
	// stored is what the call's log held at the start. Its Claim follows this Process's own writes.
	stored CallRecord
	// request is the request on record. It is nil if the call has none, or if the request was deleted.
	request v1alpha1.Request
	// approval is request, if that is an approval.
	approval *v1alpha1.ToolApproval
	// mayHaveActed is true if an earlier try at the call may have reached the tool.
	mayHaveActed bool

	// These are set as the call is evaluated or revalidated.
	target   Target
	verdict  policy.Verdict
	redactor *audit.Redactor
	// refusedBy names the rules that have refused the call, for its audit line.
	refusedBy []string
	// approvers holds the access reviews of the call's approvers, which run while the claim is written.
	approvers errgroup.Group
}

// Process takes a call as far as it can go now. An error means only that the call should be processed again.
func (g *Gate) Process(ctx context.Context, call Call) (Result, error) {
	return g.run(ctx, call, (*callState).process)
}

// run loads a call, and runs steps on it unless it has a result. If steps refuse the call, run records that as the result.
func (g *Gate) run(ctx context.Context, call Call, steps func(*callState, context.Context) (Result, error)) (Result, error) {
	c := &callState{Gate: g, Call: call, stored: call.Log.Record()}
	if result := c.stored.Result; result != nil {
		return Result{State: Done, Final: *result}, g.ReportOutcome(ctx, c.namespace(), c.stored)
	}
	if err := c.loadRequest(ctx); err != nil {
		return Result{}, err
	}
	if result, recorded := RecordedOutcome(c.approval); recorded {
		return c.record(ctx, result)
	}
	if c.stored.Claim == nil {
		c.stored.Claim = ClaimOn(c.approval)
	}
	c.mayHaveActed = c.stored.Claim.MayHaveActed()

	defer c.approvers.Wait() //nolint:errcheck // it only joins the reviews, whose verdict confirm has taken
	result, err := steps(c, ctx)
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		c.refusedBy = refusal.Rules
		return c.record(ctx, resultOfRefusal(refusal, c.mayHaveActed))
	}
	return result, err
}

// process is the steps, in order: evaluate, ask, revalidate, and then in execute claim, confirm, start and record.
func (c *callState) process(ctx context.Context) (Result, error) {
	if c.mayHaveActed {
		result, retry, err := c.followClaim(ctx)
		if !retry {
			return result, err
		}
	}

	// A new call is evaluated, and runs at once unless the rules hold it.
	if c.isNew() {
		request, err := c.evaluateAndAsk(ctx)
		if err != nil {
			return Result{}, err
		}
		if request != nil {
			return Result{State: Pending, Request: request}, nil
		}
		return c.execute(ctx)
	}

	// No rule is consulted before the call's request is, so a rejection stands whatever policy says now.
	if c.stored.Request != nil {
		if err := c.applyGrant(ctx); err != nil {
			return Result{}, err
		}
		switch phaseOf(c.request) {
		case v1alpha1.RequestPending:
			return Result{State: Pending, Request: c.request}, nil
		case v1alpha1.RequestAnswered:
			return c.record(ctx, resultOfAnswers(c.request))
		case v1alpha1.RequestApproved:
		default:
			return Result{}, refusalOfRequest(c.request)
		}
	}

	// Time has passed since the call was approved or last tried.
	if err := c.checkNotPostponed(); err != nil {
		return Result{}, err
	}
	if err := c.revalidate(ctx); err != nil {
		return Result{}, err
	}
	return c.execute(ctx)
}

func (c *callState) isNew() bool { return c.stored.Request == nil && c.stored.Claim == nil }

// followClaim deals with a claim that an earlier Process left open. With retry, the call may be tried again.
func (c *callState) followClaim(ctx context.Context) (result Result, retry bool, err error) {
	claim := *c.stored.Claim
	report, err := c.Executor.Follow(ctx, &c.Call, claim)
	if err != nil {
		return Result{}, false, fmt.Errorf("following the call to %s: %w", c.Tool, err)
	}
	if report.Status != Unseen {
		result, err = c.takeReport(ctx, claim, report)
		return result, false, err
	}
	switch recoverClaim(claim, time.Now()) {
	case waitForHolder:
		return Result{State: Running, Deadline: claim.Execution.Deadline.Time}, false, nil
	case tryAgain:
		return Result{}, true, nil
	default:
		result, err = c.record(ctx, resultOfAbandoned(claim))
		return result, false, err
	}
}

// evaluateAndAsk judges a new call. It returns the call's request, or nil if the call may run unasked.
func (c *callState) evaluateAndAsk(ctx context.Context) (v1alpha1.Request, error) {
	// A request that was created just before a crash stands, whatever policy says now.
	request, err := c.findUnrecordedRequest(ctx)
	if request != nil || err != nil {
		return request, err
	}
	if c.Tool == transcript.AskQuestion {
		return c.askQuestion(ctx)
	}
	rules, err := c.evaluate(ctx)
	if err != nil {
		return nil, err
	}
	switch c.verdict.Action {
	case policy.Run:
		return nil, nil //nolint:nilnil // the call needs no request
	case policy.Hold:
		return c.askApproval(ctx, rules)
	default:
		c.auditWouldHold()
		return nil, &Refusal{Outcome: transcript.Denied, Text: c.verdict.RejectMessage, Rules: c.verdict.Causes()}
	}
}

// evaluate checks a new call's arguments, and sets its target and its verdict.
func (c *callState) evaluate(ctx context.Context) (rules Rules, err error) {
	if c.target, err = c.Executor.Locate(ctx, &c.Call); err != nil {
		return nil, err
	}
	if rules, err = c.openRules(ctx); err != nil {
		return nil, err
	}
	problem := c.ArgsErr
	if problem == nil {
		problem = tools.CheckArgs(c.target.Tool, c.Args)
	}
	if problem != nil {
		return nil, &Refusal{Outcome: transcript.Invalid, Text: fmt.Sprintf("This call was not run: %v.", problem)}
	}
	prior := c.Log.PriorResult(c.Fingerprint)
	if prior != nil && prior.Outcome == transcript.Rejected {
		return nil, &Refusal{Outcome: transcript.Rejected, Text: prior.Text}
	}
	if c.verdict, err = rules.Verdict(ctx, &c.Call, Stage{}); err != nil {
		return nil, err
	}
	if prior != nil && c.priorKey() == "" {
		c.verdict.HoldAsRepeat()
	}
	return rules, nil
}

// priorKey returns the key of an earlier identical call that ended Unknown, if the tool would take this call for a retry of that call.
func (c *callState) priorKey() string {
	prior := c.Log.PriorResult(c.Fingerprint)
	if prior == nil || c.verdict.Retry != v1alpha1.RetryIdempotent {
		return ""
	}
	return prior.IdempotencyKey
}

// execute claims, confirms, starts and records a call that has just been evaluated or revalidated.
func (c *callState) execute(ctx context.Context) (Result, error) {
	prepared, err := c.Executor.Prepare(ctx, &c.Call, c.clearance())
	if err != nil {
		return Result{}, err
	}
	if c.mayHaveActed && !prepared.Repeatable {
		return Result{}, Refuse("the tool is no longer idempotent")
	}
	// A later try is confirmed before its claim too. Otherwise a suspended run, or an outage, would cost two writes a try.
	if c.stored.Claim != nil {
		if err := c.confirm(ctx); err != nil {
			return Result{}, err
		}
	}

	// The call's time runs from before the claim, so a manager that freezes and wakes finds the time spent.
	now := time.Now()
	callCtx, cancel := context.WithDeadline(ctx, now.Add(prepared.Timeout))
	defer cancel()
	claim := c.newClaim(now, prepared)
	claimed := c.approval != nil || prepared.NeedsClaim
	if err := c.claim(ctx, claim, claimed); err != nil {
		return Result{}, err
	}

	if err := c.confirm(callCtx); err != nil {
		if _, refused := errors.AsType[*Refusal](err); refused || !claimed {
			return Result{}, err
		}
		claim.Execution.Attempts-- // nothing was tried
		return Result{}, errors.Join(err, c.releaseClaim(ctx, claim, c.mayHaveActed, err.Error()))
	}

	stopTimer := c.reportIfLasting(ctx, claim)
	report := prepared.Start(callCtx, claim.IdempotencyKey)
	stopTimer()

	if report.Status == Unseen || report.Status == NotStarted || report.Status == TurnedAway {
		return c.retryOrEnd(ctx, claim, claimed, report)
	}
	return c.takeReport(ctx, claim, report)
}

func (c *callState) clearance() Clearance {
	idempotent := c.verdict.Retry == v1alpha1.RetryIdempotent
	if c.approval != nil && c.approval.Spec.Retry != v1alpha1.RetryIdempotent {
		idempotent = false
	}
	return Clearance{
		Target:     c.target,
		PlainRead:  c.approval == nil && c.verdict.Effect == v1alpha1.EffectRead,
		Idempotent: idempotent,
		Retry:      c.stored.Claim != nil && c.stored.Claim.Execution.Attempts > 0,
	}
}

func (c *callState) newClaim(now time.Time, prepared Prepared) transcript.Claim {
	claim := transcript.Claim{
		Repeatable: prepared.Repeatable, IdempotencyKey: c.idempotencyKey(), Approval: c.stored.Request,
		Execution: v1alpha1.Execution{
			State: v1alpha1.ExecutionStarted, ClaimID: rand.Text(), Attempts: 1,
			StartedAt: new(metav1.NewTime(now)), Deadline: new(metav1.NewTime(now.Add(prepared.Timeout + claimMargin))),
		},
	}
	if earlier := c.stored.Claim; earlier != nil {
		claim.Execution.Attempts = earlier.Execution.Attempts + 1
		claim.Postponements = earlier.Postponements
	}
	return claim
}

func (c *callState) idempotencyKey() string {
	switch earlier := c.stored.Claim; {
	case earlier != nil && earlier.IdempotencyKey != "":
		return earlier.IdempotencyKey
	case c.priorKey() != "":
		return c.priorKey()
	case c.approval != nil:
		return string(c.approval.UID)
	}
	return c.Key
}

// claim takes the sole right to start the call: of two managers that write a claim, only one succeeds.
// A call that is not to be claimed only has its verdict logged.
func (c *callState) claim(ctx context.Context, claim transcript.Claim, claimed bool) error {
	if err := c.checkStillWanted(ctx); err != nil {
		return err
	}
	if claimed {
		storeCtx, cancel := detach(ctx, storeTimeout)
		defer cancel()
		if err := c.Log.SaveClaim(storeCtx, claim); err != nil {
			return fmt.Errorf("claiming the call to %s: %w", c.Tool, err)
		}
	}
	if c.isNew() {
		c.auditUnheld()
	}
	c.stored.Claim = &claim
	return nil
}

func (c *callState) checkStillWanted(ctx context.Context) error {
	if err := c.checkApprovalTime(); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.Log.CheckWriter()
}

// confirm is the last check before the call starts. It reads past the cache, after the
// claim, so a stop or a deletion either shows here or came after the call was claimed.
func (c *callState) confirm(ctx context.Context) error {
	readCtx, cancel := detach(ctx, confirmTimeout)
	defer cancel()
	var approvalCheck errgroup.Group
	approvalCheck.Go(func() error { return c.confirmApprovalUnused(readCtx) })
	runErr := c.confirmRunActive(readCtx)
	if err := errors.Join(runErr, approvalCheck.Wait(), c.approvers.Wait()); err != nil {
		return err
	}
	return c.checkStillWanted(ctx)
}

func (c *callState) confirmRunActive(ctx context.Context) error {
	run, ended, err := actions.LiveRun(ctx, c.APIReader, c.namespace(), c.Run)
	switch {
	case ended != "":
		return Refuse("its run %s", ended)
	case err != nil:
		return fmt.Errorf("the run could not be read: %w", err)
	case run != nil && run.Spec.Suspend:
		return errors.New("its run is suspended")
	}
	return nil
}

func (c *callState) confirmApprovalUnused(ctx context.Context) error {
	if c.approval == nil {
		return nil
	}
	stored, err := actions.GetRequest(ctx, c.APIReader, c.namespace(), c.approval.Ref())
	switch {
	case err != nil:
		return fmt.Errorf("the approval could not be read: %w", err)
	case stored == nil:
		return Refuse("its approval was deleted")
	case v1alpha1.Settled(stored):
		return Refuse("its approval has an outcome already")
	}
	return nil
}

// retryOrEnd follows a try that brought no answer. It ends the call, or releases the claim so that the call is revalidated and tried again.
func (c *callState) retryOrEnd(ctx context.Context, claim transcript.Claim, claimed bool, report Report) (Result, error) {
	mayHaveActed := c.mayHaveActed || (claimed && report.Status == Unseen)
	lastTry := claim.Execution.Attempts >= maxTries || ctx.Err() != nil
	switch {
	case report.Status == TurnedAway:
		claim = postpone(claim, report.RetryAfter, time.Now())
	case mayHaveActed && (lastTry || !claim.Repeatable):
		return c.record(ctx, UnknownResult(report.Cause))
	case lastTry && !claimed:
		return c.record(ctx, transcript.Result{Outcome: transcript.Failed, Text: "The tool gave no result: " + report.Cause + "."})
	case lastTry:
		return Result{}, Refuse("it could not be delivered (%s)", report.Cause)
	}
	if err := c.releaseClaim(ctx, claim, mayHaveActed, report.Cause); err != nil {
		return Result{}, err
	}
	return Result{}, troubleOfTry(c.Tool, report.Cause, claim)
}

// releaseClaim ends a claim now, so that nobody need wait for its deadline. Like a result, a release needs no lease.
func (c *callState) releaseClaim(ctx context.Context, claim transcript.Claim, mayHaveActed bool, cause string) error {
	ctx, cancel := detach(ctx, storeTimeout)
	defer cancel()
	claim.Execution.Message = summarize(cause)
	claim.Execution.Deadline = new(metav1.NewTime(time.Now().Truncate(time.Second)))
	if !mayHaveActed {
		claim.Execution.State = v1alpha1.ExecutionUndelivered
	}
	if err := c.Log.ReleaseClaim(ctx, claim); err != nil {
		return fmt.Errorf("releasing the claim on the call to %s: %w", c.Tool, err)
	}
	c.reportProgress(ctx, claim)
	return nil
}

// takeReport acts on what the Executor knows of a call that it has started.
func (c *callState) takeReport(ctx context.Context, claim transcript.Claim, report Report) (Result, error) {
	switch report.Status {
	case LeftToCaller:
		c.reportProgress(ctx, claim)
		return Result{State: Granted, IdempotencyKey: claim.IdempotencyKey}, nil
	case Delegated:
		if claim.Child == nil {
			storeCtx, cancel := detach(ctx, storeTimeout)
			defer cancel()
			claim.Child = report.Child
			if err := c.Log.SaveClaim(storeCtx, claim); err != nil {
				return Result{}, fmt.Errorf("noting the sub-agent's run: %w", err)
			}
		}
		c.reportProgress(ctx, claim)
		return Result{State: Running}, nil
	default:
		return c.record(ctx, report.Result)
	}
}

// record ends the call. The result is stored first: the approval's outcome can be
// made from the result after a crash, and the result cannot be made from the outcome.
func (c *callState) record(ctx context.Context, result transcript.Result) (Result, error) {
	ctx, cancel := detach(ctx, storeTimeout)
	defer cancel()
	result.Request = c.stored.Request
	result.Fingerprint = c.Fingerprint
	if result.Outcome == transcript.Succeeded || result.Outcome == transcript.Failed {
		result.ApproversNote = decision.ApproversNote(c.votes())
	}
	c.auditResult(result)
	saveErr := c.Log.SaveResult(ctx, result)
	if saveErr != nil && !errors.Is(saveErr, ErrNoRoom) {
		return Result{}, fmt.Errorf("storing the result of the call to %s: %w", c.Tool, saveErr)
	}
	reportErr := c.reportOutcome(ctx, c.approval, c.stored.Claim, result)
	return Result{State: Done, Final: result}, errors.Join(saveErr, reportErr)
}

// ErrNoRoom is wrapped by a CallLog that can never store a result. The outcome is put on the approval all the same.
var ErrNoRoom = errors.New("no room for the result")

func (c *callState) namespace() string { return c.Agent.Namespace }

// detach returns a context that has a timeout of its own, and that does not end with ctx.
func detach(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}
