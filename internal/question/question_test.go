package question_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/question"
)

func parse(text string) ([]v1alpha1.Question, error) {
	args, err := policy.ParseArgs(text)
	if err != nil {
		return nil, err
	}
	return question.Parse(args.Value)
}

func TestParse(t *testing.T) {
	g := NewWithT(t)
	g.Expect(parse(`{"question":" Where? ","choices":[" eu ","",7,{"label":"US","value":" us "},{"label":"Asia"},{"value":"x"}]}`)).To(Equal(
		[]v1alpha1.Question{{ID: "question_1", Question: "Where?", Choices: []v1alpha1.Choice{
			{Label: "eu", Value: "eu"}, {Label: "US", Value: "us"}, {Label: "Asia", Value: "Asia"},
		}}}))
	g.Expect(parse(`{"questions":[{"id":" a ","question":"A?","choices":["x"]},{"id":" ","question":"B?","choices":["y"]}]}`)).To(
		HaveExactElements(HaveField("ID", "a"), HaveField("ID", "question_2")))
	for text, cause := range map[string]string{
		`{}`:                                  "has no text",
		`{"questions":[]}`:                    "is empty",
		`{"questions":["Where?"]}`:            "has no text",
		`{"question":" ","choices":["x"]}`:    "has no text",
		`{"question":"A?","choices":[" ",1]}`: "no usable choice",
		`{"questions":[{"id":"question_2","question":"A?","choices":["x"]},{"question":"B?","choices":["y"]}]}`: "id of an earlier one",
	} {
		g.Expect(parse(text)).Error().To(MatchError(ContainSubstring(cause)), text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"id":"a","question":"Which?","choices":["x",{"label":"y","value":"z"}]}`)
	f.Add(`{"questions":[{"question":"One?","choices":["x"]},{"id":"question_1","question":"Two?","choices":[1,null]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		questions, err := parse(text)
		if err != nil {
			return
		}
		g, ids := NewWithT(t), map[string]bool{}
		for _, q := range questions {
			ids[q.ID] = true
			g.Expect([]int{len(q.ID), len(q.Question), len(q.Choices)}).To(HaveEach(BeNumerically(">", 0)))
			g.Expect(len(q.Choices)).To(BeNumerically("<=", v1alpha1.MaxChoices))
		}
		g.Expect(ids).To(And(Not(BeEmpty()), HaveLen(len(questions))), "each can be answered by its id")
	})
}
