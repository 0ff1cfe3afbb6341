package slack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/slack-go/slack"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Slack's limits on text, in UTF-16 units.
const longestHeader, longestSection, longestLabel, longestButton, longestTitle = 150, 3000, 2000, 75, 24

// Slack also refuses a message of some 11,000 characters in all. These leave room for the facts and the status.
const longestMessage, shortestSection = 4500, 60

// The ids of our buttons and inputs.
const (
	actionApprove, actionReject, actionChoose, actionAnswer = "approve", "reject", "choose-", "answer"
	inputReason, inputChoice, inputCustom                   = "reason", "choice-", "custom-"
)

// plain is the only form in which others' words reach Slack. It is inert there.
func plain(text string, limit int) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, cmp.Or(fit(strings.TrimSpace(text), limit), "(blank)"), false, false)
}

// fit is display.Clip for a limit that counts an emoji twice.
func fit(text string, limit int) string {
	for keep := limit; ; keep = keep * 3 / 4 {
		if clipped := display.Clip(text, keep); len(utf16.Encode([]rune(clipped))) <= limit {
			return clipped
		}
	}
}

// section is expanded, or Slack could fold arguments behind "see more" while Approve shows.
func section(text string) slack.Block {
	return slack.NewSectionBlock(plain(text, longestSection), nil, nil, slack.SectionBlockOptionExpand(true))
}

// markup is for our own words only.
func markup(text string) slack.Block {
	return slack.NewSectionBlock(slack.NewTextBlockObject(slack.MarkdownType, text, false, true), nil, nil, slack.SectionBlockOptionExpand(true))
}

// fallback is what a notification shows.
func fallback(n channel.Notice) string {
	return string(n.Phase) + ": " + display.Chat(display.Line(n.Title))
}

func blocksOf(n channel.Notice, mentions []string) []slack.Block {
	title := display.Line(n.Title)
	blocks, whole := []slack.Block{slack.NewHeaderBlock(plain(title, longestHeader))}, true
	room := longestMessage
	add := func(text string) {
		shown := fit(text, max(shortestSection, min(room, longestSection)))
		blocks, whole, room = append(blocks, section(shown)), whole && shown == text, room-len(shown)
	}
	if fit(title, longestHeader) != title {
		add(title)
	}
	if strings.TrimSpace(n.Details) != "" {
		add(display.Text(n.Details))
	}
	if n.Args != "" { // Slack drops ordinary spaces at the start of a line
		add("Arguments:\n" + indent.ReplaceAllStringFunc(display.Args(n.Args, "  "), func(spaces string) string { return strings.Repeat("\u00a0", len(spaces)) }))
	}
	for _, question := range n.Questions {
		text := display.Line(question.Question)
		for _, choice := range question.Choices {
			text += "\n• " + display.Line(choice.Label)
		}
		add(text)
	}
	blocks = append(blocks, section(strings.Join(n.Facts(), "\n")))
	link := "`" + n.ShowCommand() + "`"
	if n.URL != "" {
		link = "<" + n.URL + "|" + n.Request + ">"
	}
	if !whole {
		blocks = append(blocks, markup("*This is not all of it.* Read the whole before you decide: "+link))
	}
	if blocks = append(blocks, section(n.StatusText())); n.Open() {
		if call := callOf(n, mentions); call != "" {
			blocks = append(blocks, markup(call))
		}
		blocks = append(blocks, buttons(n))
	}
	return append(blocks, slack.NewContextBlock("", slack.NewTextBlockObject(slack.MarkdownType, link, false, true)))
}

var indent = regexp.MustCompile(`(?m)^ +`)

// callOf says who is wanted, and by when.
func callOf(n channel.Notice, mentions []string) string {
	words := slices.Clone(mentions)
	if n.Escalated {
		words = append(words, "*Nobody has settled this yet.*")
	}
	if !n.ExpiresAt.IsZero() {
		words = append(words, fmt.Sprintf("Expires <!date^%d^{date_short_pretty} at {time}|%s>.", n.ExpiresAt.Unix(), channel.Clock(n.ExpiresAt)))
	}
	return strings.Join(words, " ")
}

func buttons(n channel.Notice) slack.Block {
	const mostChoices = 10
	target, _ := json.Marshal(channel.Target{Kind: n.Kind, Request: n.Request, UID: n.UID}) // strings
	button := func(action, label string) *slack.ButtonBlockElement {
		return slack.NewButtonBlockElement(action, string(target), plain(display.Line(label), longestButton))
	}
	switch {
	case n.Kind == v1alpha1.KindToolApproval:
		return slack.NewActionBlock("", button(actionApprove, n.ApproveLabel).WithStyle(slack.StylePrimary), button(actionReject, n.RejectLabel).WithStyle(slack.StyleDanger))
	case len(n.Questions) > 1 || len(n.Questions[0].Choices) > mostChoices:
		return slack.NewActionBlock("", button(actionAnswer, "Answer…").WithStyle(slack.StylePrimary))
	}
	var elements []slack.BlockElement
	for i, choice := range n.Questions[0].Choices {
		elements = append(elements, button(actionChoose+strconv.Itoa(i), choice.Label))
	}
	return slack.NewActionBlock("", append(elements, button(actionAnswer, "Something else…"))...)
}

// origin is the message that a button was on. A form carries it back to us.
type origin struct {
	channel.Target
	Room   string `json:"room"`
	Thread string `json:"thread,omitempty"`
}

func form(at origin, title string, blocks ...slack.Block) slack.ModalViewRequest {
	metadata, _ := json.Marshal(at) // strings
	return slack.ModalViewRequest{
		Type: slack.VTModal, Title: plain(title, longestTitle), Submit: plain(title, longestTitle), Close: plain("Back", longestTitle),
		PrivateMetadata: string(metadata), Blocks: slack.Blocks{BlockSet: blocks},
	}
}

func input(id, label string, element slack.BlockElement) slack.Block {
	return slack.NewInputBlock(id, plain(label, longestLabel), nil, element).WithOptional(true)
}

func textBox(id, label string) slack.Block {
	return input(id, label, slack.NewPlainTextInputBlockElement(nil, id).WithMaxLength(v1alpha1.MaxMessageLength).WithMultiline(true))
}

func rejectForm(at origin, n channel.Notice) slack.ModalViewRequest {
	return form(at, display.Line(n.RejectLabel), section(display.Line(n.Title)), textBox(inputReason, "Reason, which the agent is told"))
}

func answerForm(at origin, n channel.Notice) slack.ModalViewRequest {
	var blocks []slack.Block
	for i, question := range n.Questions {
		var options []*slack.OptionBlockObject
		for j, choice := range question.Choices {
			options = append(options, slack.NewOptionBlockObject(strconv.Itoa(j), plain(display.Line(choice.Label), longestButton), nil))
		}
		id := inputChoice + strconv.Itoa(i)
		blocks = append(blocks, input(id, display.Line(question.Question), slack.NewOptionsSelectBlockElement(slack.OptTypeStatic, nil, id, options...)),
			textBox(inputCustom+strconv.Itoa(i), "Or in your own words"))
	}
	return form(at, "Answer", blocks...)
}
