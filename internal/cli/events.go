package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// logLine is an event of a run, as `logs -o json` prints it.
type logLine struct {
	Event   transcript.EventKind `json:"event"`
	Turn    int32                `json:"turn,omitempty"`
	CallID  string               `json:"callID,omitempty"`
	Tool    string               `json:"tool,omitempty"`
	Args    string               `json:"args,omitempty"`
	Request string               `json:"request,omitempty"`
	// Result is a request's phase, a call's outcome or the run's phase.
	Result string            `json:"result,omitempty"`
	Text   string            `json:"text,omitempty"`
	Usage  *transcript.Usage `json:"usage,omitempty"`
}

func (f *follower) lineOf(event transcript.Event) logLine {
	line := logLine{Event: event.Kind, Turn: event.Position.Turn}
	if step := event.Step; step != nil {
		line.CallID, line.Tool = step.ID, step.Name()
	}
	if event.Request != nil && event.Kind != transcript.Called {
		line.Request = event.Request.GetName()
	}
	switch event.Kind {
	case transcript.Prompted:
		line.Text = f.run.Spec.Input
	case transcript.Replied:
		line.Text, line.Usage = event.Turn.Text, event.Turn.Usage
	case transcript.Called:
		line.Args = event.Step.Args
	case transcript.Requested:
		line.Text = event.Request.RequestSpec().Title
	case transcript.Resolved:
		line.Result, line.Text = string(event.Request.RequestStatus().Phase), event.Request.RequestStatus().Message
	case transcript.Returned:
		line.Result, line.Text = string(event.Step.Result.Outcome), event.Step.Result.Text
	case transcript.Ended:
		line.Result = string(f.run.Status.Phase)
		_, line.Text = transcript.Said(f.run)
	}
	return line
}

func (f *follower) print(event transcript.Event) error {
	line := f.lineOf(event)
	if f.asJSON {
		text, err := json.Marshal(line)
		if err == nil {
			_, err = fmt.Fprintln(f.out, display.JSON(text))
		}
		return err
	}
	switch event.Kind {
	case transcript.Prompted:
		if !f.brief {
			f.say(display.Line(f.run.Spec.Requester.Username)+":", line.Text)
		}
	case transcript.Replied:
		if line.Text != "" {
			f.say(f.run.Spec.AgentRef.Name+":", line.Text)
		}
	case transcript.Called:
		f.say("→ "+display.Summary(line.Tool, 200), f.shorten(line.Args))
	case transcript.Requested:
		f.printRequest(event.Request)
	case transcript.Resolved:
		f.say("  "+line.Request+":", line.Text)
	case transcript.Returned:
		lead := "← " + display.Summary(line.Tool, 200)
		if outcome := event.Step.Result.Outcome; outcome != transcript.Succeeded && outcome != transcript.Answered {
			lead += " (" + line.Result + ")"
		}
		f.say(lead, f.shorten(line.Text))
	case transcript.Ended:
		if unknown := meta.FindStatusCondition(f.run.Status.Conditions, v1alpha1.ConditionOutcomeUnknown); unknown != nil {
			f.say("!", unknown.Message)
		}
		f.say(line.Result+":", line.Text)
	}
	return nil
}

// say indents all but the first line of text, so that none can pass for an event.
func (f *follower) say(lead, text string) {
	const indent = "    "
	fmt.Fprintln(f.out, lead, strings.TrimPrefix(display.Indent(strings.TrimRight(text, "\n"), indent), indent))
}

func (f *follower) shorten(text string) string {
	if f.brief {
		return display.Summary(text, 200)
	}
	return text
}

func (f *follower) printRequest(request v1alpha1.Request) {
	spec, name := request.RequestSpec(), request.GetName()
	if !v1alpha1.IsPending(request) {
		f.say("  "+name+":", "waited for "+spec.Deciders+": "+spec.Title)
		return
	}
	left := ""
	if spec.ExpiresAt != nil {
		left = " (" + display.Span(time.Until(spec.ExpiresAt.Time)) + " left)"
	}
	f.say("  "+name+":", "waiting for "+decision.StillNeeded(request)+": "+spec.Title+left)
	if f.prompter != nil {
		return
	}
	if question, ok := request.(*v1alpha1.ToolQuestion); ok {
		fmt.Fprintf(f.out, "    holdpoint answer %s %s=…%s\n", name, display.Line(question.Spec.Questions[0].ID), f.flagsToRepeat())
	} else {
		fmt.Fprintf(f.out, "    holdpoint approve %s%s\n", name, f.flagsToRepeat())
	}
}
