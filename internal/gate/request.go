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
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Ask evaluates a call and creates its request, so that people see all of a turn's requests at once.
// It never starts the call. The Result has no State if the call needs no request; Process then evaluates the call afresh.
func (g *Gate) Ask(ctx context.Context, call Call) (Result, error) {
	return g.run(ctx, call, func(c *callState, ctx context.Context) (Result, error) {
		if !c.isNew() {
			return Result{}, nil
		}
		request, err := c.evaluateAndAsk(ctx)
		if request == nil {
			return Result{}, err
		}
		return Result{State: Pending, Request: request}, nil
	})
}

// loadRequest reads the request that is on record. From here on, the call has the arguments and the context that were shown.
func (c *callState) loadRequest(ctx context.Context) error {
	ref := c.stored.Request
	if ref == nil {
		return nil
	}
	request, err := c.FetchRequest(ctx, c.namespace(), *ref)
	if err != nil {
		return fmt.Errorf("reading %s %s: %w", ref.Kind, ref.Name, err)
	}
	if request == nil || !c.isOwnRequest(request) {
		return nil
	}
	c.request = request
	c.Context = request.RequestSpec().Context
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		c.approval = approval
		c.Invocation = c.shownIn(approval)
	}
	return nil
}

// shownIn returns the call as an approval shows it. A repeat may spell the same values in another way.
func (c *callState) shownIn(approval *v1alpha1.ToolApproval) Invocation {
	if approval.Spec.Tool == c.Tool && approval.Spec.Args == c.Args.Text {
		return c.Invocation
	}
	return Invoke(approval.Spec.Tool, approval.Spec.Args)
}

// isOwnRequest reports whether the gate created a request, for this very call.
func (c *callState) isOwnRequest(request v1alpha1.Request) bool {
	if approval, ok := request.(*v1alpha1.ToolApproval); ok && c.shownIn(approval).Fingerprint != c.Fingerprint {
		return false
	}
	spec := request.RequestSpec()
	sameRun := spec.RunRef == c.Run || (spec.RunRef != nil && c.Run != nil && *spec.RunRef == *c.Run)
	return c.Raised(request) && sameRun && spec.CallID == c.ID && spec.Attempt == c.Attempt && spec.Requester.Username == c.Requester.Username
}

// RequestKind returns the kind of request that a call to a tool waits for.
func RequestKind(tool string) string {
	if tool == transcript.AskQuestion {
		return v1alpha1.KindToolQuestion
	}
	return v1alpha1.KindToolApproval
}

// findUnrecordedRequest returns nil unless the cache has a request for this call that is not on record yet.
func (c *callState) findUnrecordedRequest(ctx context.Context) (v1alpha1.Request, error) {
	request := v1alpha1.NewRequest(RequestKind(c.Tool))
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: c.namespace(), Name: c.Log.RequestName(&c.Call)}, request)
	if err != nil || !c.isOwnRequest(request) {
		return nil, client.IgnoreNotFound(err)
	}
	return request, nil
}

func (c *callState) requestMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.namespace(), Name: c.Log.RequestName(&c.Call)}
}

func (c *callState) requestSpec() v1alpha1.RequestSpec {
	return v1alpha1.RequestSpec{
		RunRef: c.Run, AgentRef: &v1alpha1.LocalRef{Name: c.Agent.Name}, SessionRef: c.Session,
		CallID: c.ID, Attempt: c.Attempt, CalledAs: c.Alias, Context: c.Context,
		Origin: v1alpha1.Origin{Requester: c.Requester},
	}
}

func (c *callState) askApproval(ctx context.Context, rules Rules) (v1alpha1.Request, error) {
	const longestDetails = 16384
	verdict, causes := c.verdict, c.verdict.Causes()
	approval := &v1alpha1.ToolApproval{ObjectMeta: c.requestMeta(), Spec: v1alpha1.ToolApprovalSpec{
		Tool: c.Tool, Args: c.Args.Text, ToolDigest: tools.Digest(c.target.Server, c.target.Tool), Effect: verdict.Effect, Retry: verdict.Retry,
		Reason:        summarize(strings.Join(verdict.Reasons, " ")),
		RejectMessage: display.Clip(verdict.RejectMessage, v1alpha1.MaxMessageLength),
		Rules:         causes[:min(len(causes), v1alpha1.MaxRequirements)],
		Redact:        rules.Redact(),
		RequestSpec:   c.requestSpec(),
	}}
	approval.Spec.Title = display.Summary(verdict.Title, v1alpha1.MaxTitleLength)
	if masked := verdict.Redacted(verdict.Title); masked != verdict.Title {
		approval.Spec.RedactedTitle = display.Summary(masked, v1alpha1.MaxTitleLength)
	}
	if reason := strings.Join(verdict.Reasons, " "); verdict.Redacted(reason) != reason {
		approval.Spec.RedactedReason = summarize(verdict.Redacted(reason))
	}
	approval.Spec.Details = display.Summary(strings.TrimSpace(strings.Join(verdict.Details, " ")+" "+c.Note), longestDetails)
	approval.Spec.Requirements = verdict.Requirements
	approval.Spec.ExpiresAfter = verdict.ExpiresAfter
	approval.Spec.Channel = cmp.Or(c.Channel, verdict.Channel)
	request, err := c.createRequest(ctx, approval)
	if err == nil {
		c.auditWouldHold()
	}
	return request, err
}

func nameTaken() *Refusal {
	return Refuse("someone else has taken the name that it must be stored under")
}

// createRequest returns the stored request. Its name is the same on every try, so nobody is asked twice.
func (c *callState) createRequest(ctx context.Context, request v1alpha1.Request) (v1alpha1.Request, error) {
	count, limit, err := c.Log.PendingRequests(ctx)
	if err != nil {
		return nil, fmt.Errorf("counting pending requests: %w", err)
	}
	if count >= limit {
		return nil, Refuse("%d requests already wait for a person, which is the limit; make fewer calls at once", limit)
	}
	if err := c.Log.CheckWriter(); err != nil {
		return nil, err
	}
	if err := c.Log.ReserveRequest(ctx); err != nil {
		return nil, fmt.Errorf("reserving a request for the call to %s: %w", c.Tool, err)
	}
	kind := request.Ref().Kind
	switch err := c.Client.Create(ctx, request); {
	case err == nil:
		return request, nil
	case apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err):
		return nil, Refuse("its request could not be stored (%s)", display.Summary(err.Error(), 300))
	case !apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("creating a %s: %w", kind, err)
	}
	existing := v1alpha1.NewRequest(kind)
	if err := c.APIReader.Get(ctx, client.ObjectKeyFromObject(request), existing); err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", kind, request.GetName(), err)
	}
	if !c.isOwnRequest(existing) {
		return nil, nameTaken()
	}
	return existing, nil
}

// phaseOf takes a deleted request, which is nil, for a cancelled request.
func phaseOf(request v1alpha1.Request) v1alpha1.RequestPhase {
	if request == nil {
		return v1alpha1.RequestCancelled
	}
	return request.RequestStatus().Phase
}

// refusalOfRequest ends a call whose request was deleted, or was resolved without a yes.
func refusalOfRequest(request v1alpha1.Request) *Refusal {
	if request == nil {
		return &Refusal{Outcome: transcript.Cancelled, Text: "This call was cancelled: its request was deleted. If it had already been approved, it may have run."}
	}
	refusal := &Refusal{Outcome: transcript.Cancelled, Text: "This call was cancelled, and was not run."}
	status := request.RequestStatus()
	if status.ResolvedAt != nil {
		refusal.EndedAt = status.ResolvedAt.Time
	}
	if approval, ok := request.(*v1alpha1.ToolApproval); ok && status.Phase == v1alpha1.RequestRejected {
		refusal.Outcome = transcript.Rejected
		refusal.Text = decision.RejectText(approval)
	}
	if status.Phase == v1alpha1.RequestTimedOut {
		refusal.Outcome = transcript.TimedOut
		refusal.Text = fmt.Sprintf("Nobody responded within %s, so nothing was done.", request.RequestSpec().ExpiresAfter)
	}
	return refusal
}
