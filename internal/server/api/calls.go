package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/question"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func (e *exchange) askApproval(ctx context.Context) error {
	body, approval := e.body(false).only("name", "key", "title", "details", "yes", "no", "expiresInMs", "channel"), &v1alpha1.ToolApproval{}
	spec := &approval.Spec
	spec.Title, spec.Details = strings.TrimSpace(body.text("title")), body.text("details")
	spec.ApproveLabel, spec.RejectLabel = body.text("yes"), body.text("no")
	return e.ask(ctx, body, approval)
}

func (e *exchange) askQuestion(ctx context.Context) error {
	body, request := e.body(false).only("name", "key", "questions", "expiresInMs", "channel"), &v1alpha1.ToolQuestion{}
	if body.children("questions"); body.Err() != nil || !body.has("questions") {
		body.refuse(true, "questions", "be a list of objects")
		return body.Err()
	}
	args, err := policy.ParseArgs(`{"questions":` + string(body.fields["questions"]) + `}`)
	if err == nil {
		request.Spec.Questions, err = question.Parse(args.Value)
	}
	if err != nil {
		return badRequest("%v", err)
	}
	return e.ask(ctx, body, request)
}

func (e *exchange) ask(ctx context.Context, body object, request v1alpha1.Request) error {
	asking := actions.Asking{Namespace: e.namespace, Name: body.word("name"), Key: body.text("key")}
	request.RequestSpec().Channel = body.channel()
	if ms := body.count("expiresInMs", 1000); ms > 0 {
		asking.ExpiresAfter = v1alpha1.DurationOf(time.Duration(ms) * time.Millisecond)
	}
	if body.Err() != nil {
		return body.Err()
	}
	wait, cancel, err := e.waiting(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	if request, err = e.Ask(ctx, asking, request); err == nil && e.query("wait") != "" {
		uid := request.GetUID()
		if request, err = e.AwaitResolution(ctx, wait, request.Ref().Kind, e.namespace, request.GetName()); err == nil && request.GetUID() != uid {
			err = actions.Conflict("%s was deleted while it waited, and another has its name", request.GetName())
		}
	}
	if err != nil {
		return err
	}
	return e.reply(http.StatusOK, recordOf(request))
}

func (e *exchange) permit(ctx context.Context) error {
	body := e.body(false).only("tool", "args", "key", "context", "channel")
	call := access.LocalCall{
		Agent: e.r.PathValue("id"), Tool: body.word("tool"), Key: body.word("key"), Args: string(body.fields["args"]),
		Context: field[v1alpha1.Context](body, "context", "an object of strings"), Channel: body.channel(),
	}
	body.refuse(!tools.ValidName(call.Tool), "tool", "have only letters, digits and _ - . / : and at most 128 of them")
	if body.Err() != nil {
		return body.Err()
	}
	wait, cancel, err := e.waiting(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	permit, err := e.Permit(ctx, wait, e.namespace, call)
	if err != nil {
		return err
	}
	return e.reply(http.StatusOK, permit)
}

func (e *exchange) report(ctx context.Context) error {
	body := e.body(false)
	outcomes := map[string]transcript.Outcome{"succeeded": transcript.Succeeded, "failed": transcript.Failed, "unknown": transcript.Unknown}
	result := transcript.Result{Outcome: outcomes[body.word("status")], Text: body.text("message")}
	if body.refuse(result.Outcome == "", "status", "be succeeded, failed or unknown"); body.Err() != nil {
		return body.Err()
	}
	if err := e.Report(ctx, e.namespace, e.r.PathValue("id"), result); err != nil {
		return err
	}
	e.w.WriteHeader(http.StatusNoContent)
	return nil
}
