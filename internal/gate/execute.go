package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	// claimMargin is how long past the tool's timeout a claim's holder has to store the result.
	claimMargin = 10 * time.Second
	// checkWithin bounds the checks that end after the claim, so that it is given back before its deadline.
	checkWithin = claimMargin - time.Second
	// maxAttempts bounds the tries of a call that is safe to try again.
	maxAttempts = 3
)

// execute is steps 3 to 5. Its ending becomes the result in step 6. Step 3 is
// left out only for a target that was judged a moment ago to need no approval.
func (p *passage) execute(ctx context.Context, justJudged *target) error {
	if p.local {
		return p.handOver(ctx, justJudged)
	}
	if p.letThrough = true; p.Claim != nil && p.Claim.Child != nil {
		return p.collect(ctx, *p.Claim.Child)
	}
	last := p.lastClaim()
	// A claim that is still Started may have reached the tool, and nobody saw the answer.
	mayHaveActed := last.Execution.State == v1alpha1.ExecutionStarted
	switch {
	case last.Execution.State == v1alpha1.ExecutionRefused:
		return end(transcript.Refused, "%s", last.Execution.Message)
	case last.Execution.Finished():
		return end(transcript.Outcome(last.Execution.State), "This call ended as %s, and its result was not kept. %s",
			last.Execution.State, last.Execution.Message)
	case mayHaveActed && time.Now().Before(last.Execution.Deadline.Time):
		problem := trouble.New(trouble.CallInFlight, "another manager has started the call to %s; it is given until %s to report",
			p.Tool, last.Execution.Deadline.UTC().Format(time.RFC3339))
		problem.RetryWithin = time.Until(last.Execution.Deadline.Time)
		return problem
	case mayHaveActed && (!last.Repeatable || last.Execution.Attempts >= maxAttempts):
		return unknown(cmp.Or(last.Execution.Message, "the manager stopped before it saw an answer"))
	}
	err := p.attempt(ctx, justJudged, last)
	if ended, ok := errors.AsType[*ending](err); ok && mayHaveActed && ended.outcome == transcript.Refused {
		// Only the retry was refused. The first try may have acted.
		lost := unknown("its answer was lost, and it is no longer allowed to be sent again")
		lost.endsRun = ended.endsRun
		return lost
	}
	return err
}

func unknown(cause string) *ending {
	return end(transcript.Unknown, "The outcome of this call is unknown: %s. It may have taken effect. Check before trying it again.", cause)
}

func (p *passage) attempt(ctx context.Context, t *target, last transcript.Claim) (err error) {
	justJudged := t != nil
	if !justJudged {
		if t, err = p.recheck(ctx); err != nil {
			return err
		}
	}
	var prepared *tools.Prepared
	if !t.subAgent {
		if prepared, err = p.Tools.Prepare(ctx, t.server, t.tool, tools.Options{Probe: last.Execution.Attempts > 0, PassOn: p.attemptNumber > 0}); err != nil {
			return err
		}
	}
	// Only a first try claims while the deciders are checked, or an outage of access reviews would cost two writes a try.
	if last.Execution.State != "" {
		if err := t.deciders(); err != nil {
			return err
		}
	}
	if justJudged {
		p.recordWouldHold(t)
		p.record(audit.Verdict, string(policy.Run), t.verdict.Causes(), "", false)
	}
	if t.subAgent {
		return p.delegate(ctx, t)
	}
	return p.claimAndCall(ctx, t, prepared, last)
}

func (p *passage) claimAndCall(ctx context.Context, t *target, prepared *tools.Prepared, last transcript.Claim) error {
	// A call that does nothing but read, and used no approval, has nothing to claim.
	p.plainRead = p.approval == nil && t.verdict.Effect == v1alpha1.EffectRead
	if p.attemptNumber > 0 && !p.plainRead { // a caller who goes away must not cut a write short
		ctx = context.WithoutCancel(ctx)
	}
	repeatable := p.plainRead || (t.verdict.Retry == v1alpha1.RetryIdempotent && (p.approval == nil || last.Repeatable))
	if last.Execution.State == v1alpha1.ExecutionStarted && !repeatable {
		return refuse("the tool is no longer idempotent")
	}

	// Step 4. The call's own time runs from here, so a manager that freezes and wakes finds it spent.
	now, timeout := time.Now(), tools.Timeout(t.server)
	callCtx, cancel := context.WithDeadline(ctx, now.Add(timeout))
	defer cancel()
	claim := transcript.Claim{Repeatable: repeatable, Execution: v1alpha1.Execution{
		State: v1alpha1.ExecutionStarted, ClaimID: rand.Text(), Attempts: last.Execution.Attempts + 1,
		StartedAt: new(metav1.NewTime(now)), Deadline: new(metav1.NewTime(now.Add(timeout + claimMargin))),
	}}
	if err := cmp.Or(p.noteClaim(ctx, t, claim), context.Cause(ctx), p.checkTime()); err != nil {
		return err
	}
	if !p.plainRead {
		if err := p.saveClaim(ctx, claim); err != nil {
			return err
		}
	}

	if err := p.lastLook(callCtx, t); err != nil {
		if _, isEnding := errors.AsType[*ending](err); isEnding || p.plainRead {
			return err
		}
		claim.Execution.Attempts-- // nothing was tried
		return cmp.Or(p.giveBack(ctx, claim, last.Execution.State == v1alpha1.ExecutionStarted, err.Error()), err)
	}
	p.called = true
	return p.afterCall(ctx, claim, p.send(callCtx, prepared), last) // step 5
}

// lastLook is the last check before a call or a sub-agent starts. It reads the run past the cache, so for a claimed call
// a stop either shows here, or came after the claim. An error that is no ending is a reason to try later.
func (p *passage) lastLook(ctx context.Context, t *target) error {
	readCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkWithin)
	defer cancel()
	switch run, ended, err := actions.LiveRun(readCtx, p.Live, p.Namespace, p.Run); {
	case ended != "":
		return refuse("its run %s", ended)
	case err != nil:
		return fmt.Errorf("the run could not be read: %w", err)
	case run != nil && run.Spec.Suspend && !p.fromOutside():
		return errors.New("its run is suspended")
	}
	return cmp.Or(t.deciders(), p.checkTime(), ctx.Err(), p.Leading())
}

func (p *passage) send(ctx context.Context, prepared *tools.Prepared) tools.Reply {
	span := telemetry.Span{Name: "tool", Start: time.Now(), Facts: map[string]string{"gen_ai.tool.name": p.Tool, "k8s.namespace.name": p.Namespace}}
	if p.Run != nil {
		span.Run = p.Run.UID
	}
	reply := prepared.Call(ctx, p.args.Text, p.idempotencyKey())
	span.Result, span.Failed = reply.Status.String(), reply.Status != tools.Succeeded
	span.End()
	return reply
}

func (p *passage) idempotencyKey() string {
	if p.approval != nil {
		return string(p.approval.UID)
	}
	return cmp.Or(p.stableKey, p.Key)
}

// afterCall ends the call, or gives up the claim so that it can be tried again from step 3.
func (p *passage) afterCall(ctx context.Context, claim transcript.Claim, reply tools.Reply, last transcript.Claim) error {
	mayHaveActed := reply.Status == tools.Lost || last.Execution.State == v1alpha1.ExecutionStarted
	lastTry := claim.Execution.Attempts >= maxAttempts || ctx.Err() != nil
	switch {
	case reply.Status == tools.Succeeded:
		return &ending{outcome: transcript.Succeeded, text: reply.Text, mcp: reply.MCP}
	case reply.Status == tools.Failed:
		return &ending{outcome: transcript.Failed, text: cmp.Or(reply.Text, "The tool reported an error, and gave no detail."), mcp: reply.MCP}
	case lastTry && p.plainRead:
		return end(transcript.Failed, "The tool gave no result: %s.", reply.Text)
	case lastTry && !mayHaveActed:
		return refuse("it could not be delivered (%s)", reply.Text)
	case mayHaveActed && (lastTry || !claim.Repeatable):
		return unknown(reply.Text)
	}
	if err := p.giveBack(ctx, claim, mayHaveActed, reply.Text); err != nil {
		return err
	}
	return trouble.New("ToolServerUnavailable", "the call to %s did not go through (%s); check its ToolServer", p.Tool, reply.Text)
}
