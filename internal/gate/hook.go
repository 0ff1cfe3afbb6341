package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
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

// askHook gives a verdict of run or requestApproval. Any other, and any failure, ends the call.
func (p *passage) askHook(ctx context.Context, agent *v1alpha1.Agent, effect v1alpha1.Effect, recheck bool) (hookAnswer, error) {
	hook := agent.Spec.Hook
	if hook == nil {
		return hookAnswer{Verdict: hookRun}, nil
	}
	endpoint, err := p.Egress.Open(ctx, p.Namespace, hook.Connection)
	if err != nil {
		return hookAnswer{}, err
	}
	body, err := json.Marshal(p.hookCall(effect, recheck))
	if err != nil {
		return hookAnswer{}, err
	}
	timeout := hook.Timeout.Or(hookTimeout)
	hookCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, reply, err := endpoint.PostJSON(hookCtx, hook.URL, string(body), nil, hookAnswerBytes)

	var (
		answer hookAnswer
		ended  *ending
	)
	switch {
	case ctx.Err() != nil:
		return answer, context.Cause(ctx)
	case hookCtx.Err() != nil:
		ended = refuse("the hook did not answer within %s", v1alpha1.DurationOf(timeout))
	case err != nil:
		ended = refuse("the hook failed (%s)", endpoint.Explain(err))
	case status != http.StatusOK:
		ended = refuse("the hook answered HTTP %d", status)
	case !jsontext.Value(reply).IsValid() || json.Unmarshal(reply, &answer) != nil:
		ended = refuse(`the hook's answer is not JSON such as {"verdict":"run"}`)
	default:
		answer.Reason, answer.RejectMessage = endpoint.Scrub(answer.Reason), endpoint.Scrub(answer.RejectMessage)
		if ended = p.obey(answer); ended == nil {
			return answer, nil
		}
	}
	ended.byHook = true
	return answer, ended
}

func (p *passage) obey(answer hookAnswer) *ending {
	switch answer.Verdict {
	case hookRun, hookRequestApproval:
		return nil
	case hookSkip:
		return end(transcript.Skipped, "%s", cmp.Or(answer.Reason, "This call was skipped, and was not run."))
	case hookCancel:
		// The reason goes to the run's status and Events, and to no model.
		reason := cmp.Or(p.redactor, &audit.Redactor{}).Scrub(cmp.Or(answer.Reason, "no reason given"))
		return &ending{outcome: transcript.Cancelled, endsRun: true, text: "the hook stopped the run: " + reason}
	}
	return refuse("the hook's verdict %q is not run, skip, cancel or requestApproval", display.Clip(answer.Verdict, 40))
}

func (p *passage) hookCall(effect v1alpha1.Effect, recheck bool) hookCall {
	call := hookCall{
		Tool: p.Tool, Args: json.RawMessage(p.args.Text), Effect: effect, Namespace: p.Namespace, Agent: p.Agent,
		CallID: p.ID, Key: p.Key, Requester: p.Requester, Context: p.Context, Recheck: recheck,
	}
	if p.attemptNumber > 0 {
		call.Key = fmt.Sprint(p.ID, "-", p.attemptNumber)
	}
	if p.Run != nil {
		call.Run = p.Run.Name
	}
	if p.approval != nil {
		call.ApprovedBy = decision.Approvers(p.approval.Status.Decisions)
	}
	return call
}
