package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/question"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const via = "api"

func internalCallID(run, callID string) string { return run + "/" + callID }

// raisedRecord is a request as it was when it was raised.
func raisedRecord(request v1alpha1.Request) *record {
	spec := request.RequestSpec()
	r := &record{
		ID: request.GetName(), UID: string(request.GetUID()), CallID: spec.CallID, InternalCallID: request.GetName(),
		Title: spec.Title, Details: spec.Details, Requester: spec.Requester.Username, Deciders: spec.Deciders,
		progress: progress{Status: "pending", RequestedAt: at(spec.RequestedAt.Time)},
	}
	if spec.RunRef != nil {
		r.RunID, r.InternalCallID = spec.RunRef.Name, internalCallID(spec.RunRef.Name, cmp.Or(spec.CallID, r.ID))
	}
	r.AgentID, r.SessionID = cmp.Or(spec.AgentRef, &v1alpha1.LocalRef{}).Name, cmp.Or(spec.SessionRef, &v1alpha1.LocalRef{}).Name
	if spec.ExpiresAt != nil {
		r.ExpiresAt = at(spec.ExpiresAt.Time)
	}
	switch request := request.(type) {
	case *v1alpha1.ToolApproval:
		r.ToolName, r.Args, r.Reason = cmp.Or(spec.CalledAs, request.Spec.Tool), cmp.Or(request.Spec.Args, "{}"), request.Spec.Reason
	case *v1alpha1.ToolQuestion:
		r.ToolName, r.Questions = transcript.AskQuestion, append([]v1alpha1.Question{}, request.Spec.Questions...)
		args, _ := json.Marshal(map[string][]v1alpha1.Question{"questions": r.Questions}) // strings always encode
		r.Args = string(args)
	}
	return r
}

// recordOf is a request as it is now.
func recordOf(request v1alpha1.Request) *record {
	r, status := raisedRecord(request), request.RequestStatus()
	var ended instant
	if status.ResolvedAt != nil {
		ended = max(at(status.ResolvedAt.Time), r.RequestedAt) // the one is rounded down
	}
	r.Status = strings.ToLower(string(status.Phase))
	switch request := request.(type) {
	case *v1alpha1.ToolApproval:
		for _, vote := range request.Status.Decisions {
			r.DecidedBy, r.Reason = append(r.DecidedBy, vote.Username), cmp.Or(vote.Reason, r.Reason)
		}
		switch r.ResolvedAt = ended; status.Phase {
		case v1alpha1.RequestRejected:
			r.Reason = decision.RejectText(request)
		case v1alpha1.RequestTimedOut:
			r.Status, r.Reason = "timed_out", status.Message
		case v1alpha1.RequestCancelled:
			r.Reason = "cancelled: " + status.Message
		}
	case *v1alpha1.ToolQuestion:
		if by := request.Status.AnsweredBy; by != nil {
			r.AnsweredAt, r.Answers, r.DecidedBy = ended, question.ResultOf(request.Status.Answers).Answers, []string{by.Username}
		} else if status.Phase == v1alpha1.RequestAnswered {
			r.AnsweredAt = ended
		} else if ended != "" {
			r.Status, r.CancelledAt = "cancelled", ended
		}
	}
	return r
}

func (e *exchange) listRequests(ctx context.Context, kind, key string) error {
	status, agent, session := e.query("status"), e.query("agentId"), e.query("sessionId")
	if status != "" && status != "pending" && status != "resolved" {
		return badRequest("status must be pending or resolved")
	}
	requests, err := e.Requests(ctx, kind, e.namespace, e.query("runId"))
	if err != nil {
		return err
	}
	differs := func(want string, ref *v1alpha1.LocalRef) bool { return want != "" && (ref == nil || ref.Name != want) }
	requests = slices.DeleteFunc(requests, func(request v1alpha1.Request) bool {
		spec, pending := request.RequestSpec(), v1alpha1.IsPending(request)
		return differs(agent, spec.AgentRef) || differs(session, spec.SessionRef) || (status != "" && pending != (status == "pending"))
	})
	slices.SortFunc(requests, func(a, b v1alpha1.Request) int {
		return a.RequestSpec().RequestedAt.Compare(b.RequestSpec().RequestedAt.Time)
	})
	records := make([]*record, len(requests))
	for i, request := range requests {
		records[i] = recordOf(request)
	}
	return e.reply(http.StatusOK, map[string][]*record{key: records})
}

// waiting ends after ?wait, or when the manager shuts down.
func (e *exchange) waiting(ctx context.Context) (context.Context, context.CancelFunc, error) {
	const longest = 5 * time.Minute
	wait, err := time.ParseDuration(cmp.Or(e.query("wait"), "0s"))
	if err != nil || wait < 0 || wait > longest {
		return nil, nil, badRequest("wait must be a duration from 0s to 5m, such as 30s")
	}
	if wait > 0 && e.running.Err() != nil { // an answer at once would have its client spin
		return nil, nil, access.Refuse(http.StatusServiceUnavailable, "the manager is restarting; send the same again")
	}
	ctx, cancel := live.Until(ctx, e.running)
	timer := time.AfterFunc(wait, cancel)
	context.AfterFunc(ctx, func() { timer.Stop() })
	return ctx, cancel, nil
}

func (e *exchange) getRequest(ctx context.Context, kind string) error {
	wait, cancel, err := e.waiting(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	request, err := e.AwaitResolution(ctx, wait, kind, e.namespace, e.r.PathValue("id"))
	if err != nil {
		return err
	}
	return e.reply(http.StatusOK, recordOf(request))
}

// shown reads the request that a body is meant for. A uid in the body goes to admission in place of the stored one.
func (e *exchange) shown(ctx context.Context, kind string, body object) (v1alpha1.Request, error) {
	uid := body.text("uid")
	if body.Err() != nil {
		return nil, body.Err()
	}
	request, err := e.RequestToResolve(ctx, kind, e.namespace, e.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	request.SetUID(cmp.Or(types.UID(uid), request.GetUID()))
	return request, nil
}

func (e *exchange) decide(ctx context.Context) error {
	body := e.body(false)
	body.refuse(!body.has("approved"), "approved", "be true or false")
	d := v1alpha1.Decision{Verdict: v1alpha1.Reject, Reason: body.text("reason")}
	if body.flag("approved") {
		d.Verdict = v1alpha1.Approve
	}
	if body.flag("forRun") {
		d.Scope = v1alpha1.ScopeRun
	}
	request, err := e.shown(ctx, v1alpha1.KindToolApproval, body)
	if err != nil {
		return err
	}
	if err := e.Decide(ctx, request.(*v1alpha1.ToolApproval), d, via); err != nil {
		return err
	}
	return e.reply(http.StatusOK, recordOf(request))
}

func (e *exchange) answer(ctx context.Context) error {
	body := e.body(false)
	var answers []v1alpha1.Answer
	for _, given := range body.children("answers") {
		answers = append(answers, v1alpha1.Answer{
			QuestionID: given.word("questionId"), Answer: given.word("answer"), Choice: given.text("choice"), Custom: given.flag("custom"),
		})
	}
	body.refuse(len(answers) == 0, "answers", "hold one answer for each question")
	request, err := e.shown(ctx, v1alpha1.KindToolQuestion, body)
	if err != nil {
		return err
	}
	if err := e.Answer(ctx, request.(*v1alpha1.ToolQuestion), answers, via); err != nil {
		return err
	}
	return e.reply(http.StatusOK, recordOf(request))
}
