package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	hookTimeout     = 10 * time.Second
	hookAnswerBytes = 64 << 10

	hookRun             = "run"
	hookSkip            = "skip"
	hookCancel          = "cancel"
	hookRequestApproval = "requestApproval"
)

// hookCall is what a hook is POSTed.
type hookCall struct {
	Tool      string            `json:"tool"`
	Args      json.RawMessage   `json:"args"`
	Effect    v1alpha1.Effect   `json:"effect,omitempty"`
	Namespace string            `json:"namespace"`
	Agent     string            `json:"agent"`
	Run       string            `json:"run,omitempty"`
	CallID    string            `json:"callID"`
	Key       string            `json:"key"`
	Requester v1alpha1.Identity `json:"requester"`
	Context   v1alpha1.Context  `json:"context,omitempty"`
	// Recheck is true when the call has been let through, and is about to start.
	Recheck    bool     `json:"recheck"`
	ApprovedBy []string `json:"approvedBy,omitempty"`
}

type hookAnswer struct {
	Verdict       string `json:"verdict"`
	Reason        string `json:"reason"`
	RejectMessage string `json:"rejectMessage"`
}

// hookQuery is what the hook is told of a call, beyond the call itself.
type hookQuery struct {
	Stage
	effect v1alpha1.Effect
	// redact, if set, names the arguments whose values must not reach a log.
	redact func() []string
}

// askHook returns a verdict of run or requestApproval. Any other verdict, and any failure of the hook, is a *Refusal.
func (j *AgentJudge) askHook(ctx context.Context, call *Call, query hookQuery) (hookAnswer, error) {
	hook := call.Agent.Spec.Hook
	if hook == nil {
		return hookAnswer{Verdict: hookRun}, nil
	}
	answer, err := j.postToHook(ctx, call.Agent.Namespace, hook, hookCallOf(call, query))
	if err == nil {
		err = obeyHook(answer, call, query)
	}
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		refusal.Rules = []string{policy.SourceHook}
	}
	return answer, err
}

func (j *AgentJudge) postToHook(ctx context.Context, namespace string, hook *v1alpha1.Hook, call hookCall) (answer hookAnswer, err error) {
	endpoint, err := j.Egress.Open(ctx, namespace, hook.URL, hook.Connection)
	if err != nil {
		return answer, err
	}
	body, err := json.Marshal(call)
	if err != nil {
		return answer, fmt.Errorf("encoding the call for its hook: %w", err)
	}
	timeout := hook.Timeout.Or(hookTimeout)
	hookCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, reply, err := endpoint.PostJSON(hookCtx, hook.URL, string(body), nil, hookAnswerBytes)
	switch {
	case ctx.Err() != nil:
		return answer, context.Cause(ctx)
	case hookCtx.Err() != nil:
		return answer, Refuse("the hook did not answer within %s", v1alpha1.DurationOf(timeout))
	case err != nil:
		return answer, Refuse("the hook failed (%s)", endpoint.Explain(err))
	case status != http.StatusOK:
		return answer, Refuse("the hook answered HTTP %d", status)
	case !jsontext.Value(reply).IsValid() || json.Unmarshal(reply, &answer) != nil:
		return answer, Refuse(`the hook's answer is not JSON such as {"verdict":"run"}`)
	}
	answer.Reason = endpoint.Scrub(answer.Reason)
	answer.RejectMessage = endpoint.Scrub(answer.RejectMessage)
	return answer, nil
}

func obeyHook(answer hookAnswer, call *Call, query hookQuery) error {
	switch answer.Verdict {
	case hookRun, hookRequestApproval:
		return nil
	case hookSkip:
		return &Refusal{Outcome: transcript.Skipped, Text: cmp.Or(answer.Reason, "This call was skipped, and was not run.")}
	case hookCancel:
		// The reason goes to the run's status and Events, and to no model.
		reason := cmp.Or(answer.Reason, "no reason given")
		if query.redact != nil {
			reason = audit.NewRedactor(call.ArgsText, query.redact()).Scrub(reason)
		}
		return &Refusal{Outcome: transcript.Cancelled, EndsRun: true, Text: "the hook stopped the run: " + reason}
	}
	return Refuse("the hook's verdict %q is not run, skip, cancel or requestApproval", display.Clip(answer.Verdict, 40))
}

func hookCallOf(call *Call, query hookQuery) hookCall {
	body := hookCall{
		Tool: call.Tool, Args: json.RawMessage(call.Args.Text), Effect: query.effect, Namespace: call.Agent.Namespace, Agent: call.Agent.Name,
		CallID: call.ID, Key: call.Key, Requester: call.Requester, Context: call.Context, Recheck: query.Recheck, ApprovedBy: query.ApprovedBy,
	}
	if call.Run != nil {
		body.Run = call.Run.Name
	}
	return body
}
