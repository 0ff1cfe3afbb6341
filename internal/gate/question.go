package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/question"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// raiseQuestion is steps 1 and 2 for ask_question, which reaches no tool.
func (p *passage) raiseQuestion(ctx context.Context) (v1alpha1.Request, error) {
	agent, err := registry.Agent(ctx, p.Client, p.Namespace, p.Agent)
	if err != nil {
		return nil, err
	}
	settings := agent.Spec.Questions
	if settings == nil {
		return nil, refuse("the agent may not ask questions")
	}
	questions, err := question.Parse(p.args.Value)
	if err := cmp.Or(p.argsErr, err); err != nil {
		return nil, end(transcript.Invalid, "Nothing was asked: %v.", err)
	}
	// The hook may skip or cancel. If it asks for a person, one is about to be asked.
	if _, err := p.askHook(ctx, agent, "", false); err != nil {
		return nil, err
	}

	var answerers, fallback *v1alpha1.Approvers
	if settings.Answerers != nil {
		answerers = &v1alpha1.Approvers{People: *settings.Answerers}
	}
	ancestors, err := p.lineage(ctx)
	if err != nil {
		return nil, err
	}
	if standIn := policy.Fallback(agent, ancestors); standIn != nil {
		fallback = &v1alpha1.Approvers{People: standIn.People}
	}
	requirement, err := decision.Require(v1alpha1.KindAgent+"/"+agent.Name, v1alpha1.ApprovalAlways, answerers, p.Requester, fallback)
	if err == nil {
		err = decision.Decidable([]v1alpha1.Requirement{requirement}, p.Requester)
	}
	if err != nil {
		return nil, end(transcript.Denied, "Nothing was asked, since nobody could answer: %v.", err)
	}

	request := &v1alpha1.ToolQuestion{ObjectMeta: p.requestMeta(), Spec: v1alpha1.ToolQuestionSpec{
		Questions: questions, RequestSpec: p.requestSpec(),
	}}
	request.Spec.Title = questions[0].Question
	if more := len(questions) - 1; more > 0 {
		request.Spec.Title += fmt.Sprintf(" (and %d more)", more)
	}
	request.Spec.Title = display.Summary(request.Spec.Title, v1alpha1.MaxTitleLength)
	request.Spec.Requirements, request.Spec.ExpiresAfter = []v1alpha1.Requirement{requirement}, settings.ExpiresAfter
	request.Spec.Channel = cmp.Or(p.Channel, policy.ChannelOf(agent, ancestors))
	return p.create(ctx, request)
}

func answered(request *v1alpha1.ToolQuestion) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(question.ResultOf(request.Status.Answers)); err != nil {
		return err
	}
	return end(transcript.Answered, "%s", strings.TrimSpace(text.String()))
}
