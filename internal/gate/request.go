package gate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// requestMeta names the call's request, the same on every pass, so that nobody is asked twice.
func (p *passage) requestMeta() metav1.ObjectMeta {
	stem, seed := p.Agent, p.Key
	if p.attemptNumber > 0 {
		seed = fmt.Sprint(p.ID, " ", p.attemptNumber)
	} else if !p.local { // there, other arguments under the same key must meet the first
		seed += "\n" + v1alpha1.CallDigest(p.Tool, p.args.Text)
	}
	if p.Run != nil {
		stem = p.Run.Name
	}
	return metav1.ObjectMeta{Namespace: p.Namespace, Name: actions.NameFor(stem, seed)}
}

func (p *passage) requestSpec() v1alpha1.RequestSpec {
	return v1alpha1.RequestSpec{
		RunRef: p.Run, AgentRef: &v1alpha1.LocalRef{Name: p.Agent}, SessionRef: p.Session,
		CallID: p.ID, Attempt: p.attemptNumber, CalledAs: p.Alias, Context: p.Context,
		Origin: v1alpha1.Origin{Requester: p.Requester},
	}
}

// ours reports whether the gate created a request, for this very call.
func (p *passage) ours(request v1alpha1.Request) bool {
	spec := request.RequestSpec()
	// The id of a call through the gateway covers its arguments, in any spelling.
	if approval, ok := request.(*v1alpha1.ToolApproval); ok && (approval.Spec.Tool != p.Tool || (approval.Spec.Args != p.args.Text && p.attemptNumber == 0)) {
		return false
	}
	sameRun := spec.RunRef == p.Run || (spec.RunRef != nil && p.Run != nil && *spec.RunRef == *p.Run)
	return p.raised(request) && sameRun && spec.CallID == p.ID && spec.Attempt == p.attemptNumber && spec.Requester.Username == p.Requester.Username
}

func (p *passage) findUnrecorded(ctx context.Context) (v1alpha1.Request, error) {
	request := v1alpha1.NewRequest(v1alpha1.KindToolApproval)
	if p.Tool == transcript.AskQuestion {
		request = v1alpha1.NewRequest(v1alpha1.KindToolQuestion)
	}
	err := p.Client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.requestMeta().Name}, request)
	if err != nil || !p.ours(request) {
		return nil, client.IgnoreNotFound(err)
	}
	return request, nil
}

func (p *passage) raiseApproval(ctx context.Context, t *target) (v1alpha1.Request, error) {
	const longestDetails = 16384
	verdict := t.verdict
	causes := verdict.Causes()
	approval := &v1alpha1.ToolApproval{ObjectMeta: p.requestMeta(), Spec: v1alpha1.ToolApprovalSpec{
		Tool: p.Tool, Args: p.args.Text, ToolDigest: tools.Digest(t.server, t.tool), Effect: verdict.Effect, Retry: verdict.Retry,
		Reason:        display.Summary(strings.Join(verdict.Reasons, " "), v1alpha1.MaxMessageLength),
		RejectMessage: display.Clip(verdict.RejectMessage, v1alpha1.MaxMessageLength),
		Rules:         causes[:min(len(causes), v1alpha1.MaxRequirements)],
		Redact:        t.book.Redact(),
		RequestSpec:   p.requestSpec(),
	}}
	approval.Spec.Title = display.Summary(verdict.Title, v1alpha1.MaxTitleLength)
	approval.Spec.Details = display.Summary(strings.TrimSpace(strings.Join(append(verdict.Details, p.note), " ")), longestDetails)
	approval.Spec.Requirements, approval.Spec.ExpiresAfter = verdict.Requirements, verdict.ExpiresAfter
	approval.Spec.Channel = cmp.Or(p.Channel, verdict.Channel)
	if err := p.checkUnclaimed(ctx, t, approval); err != nil {
		return nil, err
	}
	request, err := p.create(ctx, approval)
	if err == nil {
		p.recordWouldHold(t)
	}
	return request, err
}

var errNameTaken = refuse("someone else has taken the name that it must be stored under")

func (p *passage) create(ctx context.Context, request v1alpha1.Request) (v1alpha1.Request, error) {
	if count, limit := p.Ledger.Pending(); count >= limit {
		return nil, refuse("%d requests already wait for a person, which is the limit; make fewer calls at once", limit)
	}
	if err := p.Leading(); err != nil {
		return nil, err
	}
	err := p.Client.Create(ctx, request)
	if apierrors.IsAlreadyExists(err) {
		key := client.ObjectKeyFromObject(request)
		request = v1alpha1.NewRequest(request.Ref().Kind)
		if err = p.Live.Get(ctx, key, request); err == nil && !p.ours(request) {
			return nil, errNameTaken
		}
	}
	if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return nil, refuse("its request could not be stored (%s)", display.Summary(err.Error(), 300))
	}
	if err != nil {
		return nil, err
	}
	return request, nil
}

// TextDeleted is the result of a call whose request was deleted.
const TextDeleted = "This call was cancelled: its request was deleted. If it had already been approved, it may have run."

// resume goes on with a call whose request is on record. No rule is consulted
// before the request is, so a rejection stands whatever policy says now.
func (p *passage) resume(ctx context.Context) (v1alpha1.Request, error) {
	p.request = p.Asked
	request, err := p.Fetch(ctx, p.Namespace, *p.Asked)
	if err != nil {
		return nil, err
	}
	if request == nil && p.Claim != nil && p.Claim.Child != nil { // the sub-agent is at work all the same
		return nil, p.collect(ctx, *p.Claim.Child)
	}
	if request == nil || !p.ours(request) {
		p.record(audit.Resolution, string(transcript.Cancelled), nil, p.Asked.Kind+" "+p.Asked.Name+" was deleted", true)
		return nil, end(transcript.Cancelled, TextDeleted)
	}
	p.approval, _ = request.(*v1alpha1.ToolApproval)
	if err := p.coverForRun(ctx); err != nil {
		return nil, err
	}
	switch request.RequestStatus().Phase {
	case v1alpha1.RequestPending:
		return request, nil
	case v1alpha1.RequestApproved:
		return nil, p.execute(ctx, nil)
	case v1alpha1.RequestAnswered:
		return nil, answered(request.(*v1alpha1.ToolQuestion))
	case v1alpha1.RequestRejected:
		return nil, end(transcript.Rejected, "%s", decision.RejectText(p.approval))
	case v1alpha1.RequestTimedOut:
		return nil, end(transcript.TimedOut, "Nobody responded within %s, so nothing was done.", request.RequestSpec().ExpiresAfter)
	default:
		return nil, end(transcript.Cancelled, "This call was cancelled, and was not run.")
	}
}
