package webhook

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

// longestQuote keeps a message within what most chats take.
const longestQuote = 3000

// textOf returns a message for any chat. All that an agent or a person wrote is in one block of code.
func textOf(n channel.Notice, first, takesText bool) string {
	lines, cut := []string{display.Line(n.Title)}, false
	if first {
		lines = append(lines, n.Facts()...)
		body := display.Text(n.Details) + "\n"
		if n.Args != "" {
			body += "Arguments:\n" + display.Args(n.Args, "  ")
		}
		for _, question := range n.Questions {
			body += display.Line(question.ID+": "+question.Question) + "\n"
			for _, choice := range question.Choices {
				body += "  - " + display.Line(choice.Label) + "\n"
			}
		}
		if body = strings.TrimSpace(body); body != "" {
			lines, cut = append(lines, display.Clip(body, longestQuote)), display.Clip(body, longestQuote) != body
		}
	}
	text := "```\n" + display.Chat(strings.Join(append(lines, n.StatusText()), "\n")) + "\n```"
	if cut {
		text += "\nThis is not all of it. Read the whole before you decide: " + cmp.Or(n.URL, n.ShowCommand())
	}
	if n.Open() && first && !n.ExpiresAt.IsZero() {
		text += "\nIt expires at " + channel.Clock(n.ExpiresAt) + "."
	}
	if n.Open() && takesText {
		text += "\n" + howToReply(n.Kind, n.Request, len(n.Questions))
	}
	return text
}

func howToReply(kind, request string, questions int) string {
	switch {
	case kind == v1alpha1.KindToolApproval:
		return fmt.Sprintf(`Reply "approve %s", or "reject %[1]s" with a reason if you like, as the whole message.`, request)
	case questions > 1:
		return fmt.Sprintf(`Reply "answer %s" and then id=answer for each question, with ; between, as the whole message.`, request)
	}
	return fmt.Sprintf(`Reply "answer %s" and then your answer, as the whole message.`, request)
}

// space also has the kinds that phones and editors put in.
const space = `[\s\p{Z}\x{200b}\x{feff}]`

var command = regexp.MustCompile(`(?is)^` + space + `*(approve|reject|answer)` + space + `+([a-z0-9-]+)` + space + `*/` + space +
	`*([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)(?:` + space + `+(.*?))??` + space + `*$`)

// ParseText reads a message that is a command and nothing else.
func ParseText(text string) (reply channel.Reply, isCommand bool) {
	parts := command.FindStringSubmatch(text)
	if parts == nil {
		return reply, false
	}
	rest := parts[4]
	reply.Target = channel.Target{Kind: v1alpha1.KindToolApproval, Request: strings.ToLower(parts[2] + "/" + parts[3])}
	switch strings.ToLower(parts[1]) {
	case "approve": // with more words, it may be a yes on conditions
		reply.Verdict = v1alpha1.Approve
		return reply, rest == ""
	case "reject":
		reply.Verdict, reply.Reason = v1alpha1.Reject, rest
		return reply, true
	}
	reply.Kind = v1alpha1.KindToolQuestion
	reply.Answers = func(questions []v1alpha1.Question) []v1alpha1.Answer { return parseAnswers(questions, rest) }
	return reply, rest != ""
}

func parseAnswers(questions []v1alpha1.Question, text string) []v1alpha1.Answer {
	if only := questions[0]; len(questions) == 1 {
		return []v1alpha1.Answer{decision.AnswerFrom(only, strings.TrimPrefix(text, only.ID+"="))}
	}
	var answers []v1alpha1.Answer
	for pair := range strings.SplitSeq(strings.TrimSuffix(text, ";"), ";") {
		id, typed, _ := strings.Cut(pair, "=")
		question := v1alpha1.Question{ID: strings.TrimSpace(id)} // admission names one that is unknown
		if i := slices.IndexFunc(questions, func(q v1alpha1.Question) bool { return strings.EqualFold(q.ID, question.ID) }); i >= 0 {
			question = questions[i]
		}
		answers = append(answers, decision.AnswerFrom(question, typed))
	}
	return answers
}
