package decision

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Answer gives a question's status after a response.
func Answer(question *v1alpha1.ToolQuestion, response v1alpha1.Response, facts Facts) (v1alpha1.ToolQuestionStatus, error) {
	if err := checkOpen(question, response.UID, facts); err != nil {
		return question.Status, err
	}
	if !FitsAny(&question.Spec.RequestSpec, facts.Who.Identity) {
		return question.Status, Refuse(Forbidden, "%s may not answer it; it waits for %s", facts.Who.Username, StillNeeded(question))
	}
	answers, err := checkAnswers(question, response.Answers)
	if err != nil {
		return question.Status, err
	}
	next := v1alpha1.ToolQuestionStatus{Answers: answers, AnsweredBy: &facts.Who.Identity, Via: facts.Via}
	next.Delivery, next.Escalation = question.Status.Delivery, question.Status.Escalation
	resolve(&next.RequestStatus, v1alpha1.KindToolQuestion, v1alpha1.RequestAnswered, "answered by "+facts.Who.Username, facts.Now)
	return next, nil
}

// AnswerFrom reads what a person typed: a choice's value or label, or else their own words.
func AnswerFrom(question v1alpha1.Question, typed string) v1alpha1.Answer {
	typed = strings.TrimSpace(typed)
	if choice := findChoice(question, typed); choice != nil {
		return v1alpha1.Answer{QuestionID: question.ID, Answer: choice.Label, Choice: choice.Value}
	}
	return v1alpha1.Answer{QuestionID: question.ID, Answer: typed, Custom: true}
}

func findChoice(question v1alpha1.Question, text string) *v1alpha1.Choice {
	for _, fits := range []func(v1alpha1.Choice) bool{
		func(c v1alpha1.Choice) bool { return c.Value == text },
		func(c v1alpha1.Choice) bool { return c.Label == text },
		func(c v1alpha1.Choice) bool {
			return strings.EqualFold(c.Value, text) || strings.EqualFold(c.Label, text)
		},
	} {
		if i := slices.IndexFunc(question.Choices, fits); i >= 0 {
			return &question.Choices[i]
		}
	}
	return nil
}

// checkAnswers wants exactly one answer to each question, and gives them in the questions' order.
func checkAnswers(request *v1alpha1.ToolQuestion, given []v1alpha1.Answer) ([]v1alpha1.Answer, error) {
	questions := request.Spec.Questions
	ids := make([]string, len(questions))
	for i, question := range questions {
		ids[i] = question.ID
	}
	answers := make([]v1alpha1.Answer, len(questions))
	for _, answer := range given {
		answer.QuestionID, answer.Answer = strings.TrimSpace(answer.QuestionID), strings.TrimSpace(answer.Answer)
		i := slices.Index(ids, answer.QuestionID)
		if i < 0 {
			return nil, Refuse(Malformed, "there is no question %q; the ids are %s", display.Clip(answer.QuestionID, 64), quoted(ids))
		}
		if answers[i].QuestionID != "" {
			return nil, Refuse(Malformed, "question %q is answered twice; give one answer", ids[i])
		}
		var err error
		if answers[i], err = checkAnswer(questions[i], answer); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(answers, func(a v1alpha1.Answer) bool { return a.QuestionID == "" }); i >= 0 {
		return nil, Refuse(Malformed, "question %q has no answer; answer %s together: %s", ids[i], quoted(ids), RightPatch(request))
	}
	return answers, nil
}

func checkAnswer(question v1alpha1.Question, answer v1alpha1.Answer) (v1alpha1.Answer, error) {
	values := make([]string, len(question.Choices))
	for i, choice := range question.Choices {
		values[i] = choice.Value
	}
	switch {
	case answer.Answer == "":
		return answer, Refuse(Malformed, "the answer to %q is blank; give one of %s, or your own words with custom: true",
			question.ID, quoted(values))
	case utf8.RuneCountInString(answer.Answer) > v1alpha1.MaxMessageLength:
		return answer, Refuse(Malformed, "the answer to %q is longer than %d characters; shorten it", question.ID, v1alpha1.MaxMessageLength)
	case answer.Choice != "" && !slices.Contains(values, answer.Choice):
		return answer, Refuse(Malformed, "question %q has no choice %q; the values are %s",
			question.ID, display.Clip(answer.Choice, 64), quoted(values))
	case answer.Custom:
		return answer, nil
	case answer.Choice != "":
		if !slices.Contains(question.Choices, v1alpha1.Choice{Label: answer.Answer, Value: answer.Choice}) && answer.Answer != answer.Choice {
			return answer, Refuse(Malformed, "the answer to %q is not the label or value of choice %q; "+
				"make them agree, or set custom: true", question.ID, answer.Choice)
		}
		return answer, nil
	}
	choice := findChoice(question, answer.Answer)
	if choice == nil {
		return answer, Refuse(Malformed, "question %q has no choice %q; give one of %s, or set custom: true for your own words",
			question.ID, display.Clip(answer.Answer, 64), quoted(values))
	}
	answer.Choice = choice.Value
	return answer, nil
}

func quoted(words []string) string {
	out := make([]string, len(words))
	for i, word := range words {
		out[i] = strconv.Quote(display.Clip(word, 64))
	}
	return strings.Join(out, ", ")
}
