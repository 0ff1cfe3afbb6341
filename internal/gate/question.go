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
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// askQuestion evaluates a call to ask_question, which reaches no tool, and creates its request.
func (c *callState) askQuestion(ctx context.Context) (v1alpha1.Request, error) {
	settings := c.Agent.Spec.Questions
	if settings == nil {
		return nil, Refuse("the agent may not ask questions")
	}
	questions, err := c.parseQuestions()
	if err != nil {
		return nil, &Refusal{Outcome: transcript.Invalid, Text: fmt.Sprintf("Nothing was asked: %v.", err)}
	}
	if err := c.Judge.CheckQuestion(ctx, &c.Call); err != nil {
		return nil, err
	}
	ancestors, err := agentsOf(ctx, c.Client, c.Ancestors)
	if err != nil {
		return nil, err
	}
	requirement, err := c.whoAnswers(ancestors)
	if err != nil {
		return nil, &Refusal{Outcome: transcript.Denied, Text: fmt.Sprintf("Nothing was asked, since nobody could answer: %v.", err)}
	}

	title := questions[0].Question
	if more := len(questions) - 1; more > 0 {
		title += fmt.Sprintf(" (and %d more)", more)
	}
	request := &v1alpha1.ToolQuestion{ObjectMeta: c.requestMeta(), Spec: v1alpha1.ToolQuestionSpec{Questions: questions, RequestSpec: c.requestSpec()}}
	request.Spec.Title = display.Summary(title, v1alpha1.MaxTitleLength)
	request.Spec.Requirements = []v1alpha1.Requirement{requirement}
	request.Spec.ExpiresAfter = settings.ExpiresAfter
	request.Spec.Channel = cmp.Or(c.Channel, policy.ChannelOf(c.Agent, ancestors))
	return c.createRequest(ctx, request)
}

func (c *callState) parseQuestions() ([]v1alpha1.Question, error) {
	if c.ArgsErr != nil {
		return nil, c.ArgsErr
	}
	return question.Parse(c.Args.Value)
}

func (c *callState) whoAnswers(ancestors []policy.Ancestor) (v1alpha1.Requirement, error) {
	var answerers, fallback *v1alpha1.Approvers
	if people := c.Agent.Spec.Questions.Answerers; people != nil {
		answerers = &v1alpha1.Approvers{People: *people}
	}
	if standIn := policy.Fallback(c.Agent, ancestors); standIn != nil {
		fallback = &v1alpha1.Approvers{People: standIn.People}
	}
	requirement, err := decision.Require(v1alpha1.KindAgent+"/"+c.Agent.Name, v1alpha1.ApprovalAlways, answerers, c.Requester, fallback)
	if err != nil {
		return requirement, err
	}
	return requirement, decision.Decidable([]v1alpha1.Requirement{requirement}, c.Requester)
}

func resultOfAnswers(request v1alpha1.Request) transcript.Result {
	status := request.(*v1alpha1.ToolQuestion).Status
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(question.ResultOf(status.Answers)) // strings always encode
	result := transcript.Result{Outcome: transcript.Answered, Text: strings.TrimSpace(text.String())}
	if status.ResolvedAt != nil {
		result.EndedAt = status.ResolvedAt.Time
	}
	return result
}
