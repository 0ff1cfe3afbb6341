package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// reportWithin is how long a caller has to say how its call ended, before that is Unknown.
const reportWithin = time.Hour

// LocalCall is a call to a tool in the caller's own process. The gate judges it, and the caller obeys.
type LocalCall struct {
	Caller
	Agent, Tool, Args, Key string
	Context                v1alpha1.Context
	Channel                *v1alpha1.ChannelRef
	// Held names the approval that an earlier pass has waited for. Without it, a deleted one reads as never raised.
	Held string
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

// Permit is the gate's word on a LocalCall.
type Permit struct {
	// ID is the approval's name, and empty if nobody was asked.
	ID             string       `json:"id"`
	Status         PermitStatus `json:"status"`
	Reason         string       `json:"reason,omitempty"`
	IdempotencyKey string       `json:"idempotencyKey,omitempty"`
}

// errHandedOver takes the place of steps 5 and 6, which are the caller's.
var errHandedOver = errors.New("the caller has the claim")

// ErrRaced is for a pass that another has overtaken. Pass again.
var ErrRaced = errors.New("the approval has just changed")

// Local takes a call through steps 1 to 4. All its memory is stored, so any replica may serve it.
func (g *Gate) Local(ctx context.Context, call LocalCall) (Permit, error) {
	id := call.callID(call.Agent, call.Key)
	whole, err := g.call(ctx, call.Caller, Call{
		Agent: call.Agent, Context: call.Context, Channel: call.Channel, Key: id, ID: id,
		Tool: v1alpha1.JoinTool(v1alpha1.LocalServer, call.Tool), Alias: call.Tool, Args: call.Args, Ledger: g.ledgerOf(ctx, call.Caller),
	})
	if err != nil {
		return Permit{}, err
	}
	p := g.onAnyReplica().passage(whole)
	p.local = true
	if p.argsErr != nil {
		return Permit{}, apierrors.NewBadRequest("args: " + p.argsErr.Error())
	}
	if err := p.recall(ctx); err != nil {
		return Permit{}, err
	}
	if call.Held != "" && p.Asked == nil {
		return Permit{ID: call.Held, Status: PermitDenied, Reason: TextDeleted}, nil
	}
	request, err := p.pass(ctx)
	permit := Permit{Status: PermitPending}
	if request != nil {
		permit.ID = request.GetName()
	} else if p.request != nil {
		permit.ID = p.request.Name
	}
	switch ended, isEnding := errors.AsType[*ending](err); {
	case errors.Is(err, errHandedOver):
		permit.Status, permit.IdempotencyKey, err = PermitRun, p.idempotencyKey(), nil
	case errors.Is(err, errClaimed):
		permit.Status, permit.Reason, err = PermitClaimed, "This call has already been let through once, and may have run.", nil
	case isEnding:
		permit.Status, permit.Reason, err = PermitDenied, ended.text, p.conclude(ctx, err)
		if ended.endsRun { // its reason is for the record, and not for a model
			permit.Reason = "This call was cancelled, and was not run."
		}
	case err == nil && !v1alpha1.IsPending(request): // another pass has raised it meanwhile
		err = ErrRaced
	}
	if apierrors.IsConflict(err) {
		err = ErrRaced
	}
	return permit, err
}

// recall puts on record the approval that the call's key has raised before, if any.
func (p *passage) recall(ctx context.Context) error {
	var approval v1alpha1.ToolApproval
	// Past the cache, or a call that has just been held could be judged afresh and let through.
	if err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.requestMeta().Name}, &approval); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A replay may write the same arguments in another order.
	if shown, err := policy.ParseArgs(approval.Spec.Args); err == nil && shown.Fingerprint() == p.args.Fingerprint() {
		p.args = shown
	}
	if !p.ours(&approval) {
		return actions.Conflict("this key belongs to another call, %s; give each call a key of its own", approval.Name)
	}
	p.Asked, p.Context = new(approval.Ref()), approval.Spec.Context
	return nil
}

// handOver is steps 3 and 4 for a call that its caller will make.
func (p *passage) handOver(ctx context.Context, justJudged *target) error {
	if justJudged != nil {
		p.recordWouldHold(justJudged)
		p.record(audit.Verdict, string(policy.Run), justJudged.verdict.Causes(), "", false)
		return errHandedOver
	}
	if last := p.approval.Status.Execution; last != nil && last.State == v1alpha1.ExecutionRefused {
		return end(transcript.Refused, "%s", last.Message)
	} else if last != nil {
		return errClaimed
	}
	t, err := p.recheck(ctx)
	if err != nil {
		return err
	}
	now := metav1.Now()
	claim := transcript.Claim{Execution: v1alpha1.Execution{
		State: v1alpha1.ExecutionStarted, ClaimID: rand.Text(), Attempts: 1, StartedAt: &now, Deadline: new(metav1.NewTime(now.Add(reportWithin))),
	}}
	// A caller that has gone must not use up its approval.
	if err := cmp.Or(p.noteClaim(ctx, t, claim), t.deciders(), context.Cause(ctx), p.checkTime()); err != nil {
		return err
	}
	if err := p.saveClaim(ctx, claim); err != nil {
		return err
	}
	ended, err := actions.RunEnded(ctx, p.Live, p.Namespace, p.Run)
	if ended != "" {
		return refuse("its run %s", ended)
	}
	return cmp.Or(err, errHandedOver)
}

// Report records how a caller says that its approved call ended.
func (g *Gate) Report(ctx context.Context, caller Caller, name string, result transcript.Result) error {
	var approval v1alpha1.ToolApproval
	if err := g.Live.Get(ctx, client.ObjectKey{Namespace: caller.Namespace, Name: name}, &approval); client.IgnoreNotFound(err) != nil {
		return err
	}
	switch execution := approval.Status.Execution; {
	case !g.raisedFor(caller, &approval):
		return apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("calls").GroupResource(), name)
	case execution == nil:
		return actions.Conflict("call %s has not been told to run", name)
	case execution.Finished() && string(execution.State) != string(result.Outcome):
		return actions.Conflict("call %s is already on record as %s", name, execution.State)
	}
	return g.recordOutcome(ctx, &approval, result)
}

func (g *Gate) raisedFor(caller Caller, approval *v1alpha1.ToolApproval) bool {
	// In other calls a model may have chosen the id.
	return g.raised(approval) && approval.IsLocal() && strings.HasPrefix(approval.Spec.CallID, caller.tag())
}
