package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

func (a *app) showCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "show NAME", Short: "Show one approval or question in full", Args: wants(1, 1),
		ValidArgsFunction: a.completeNames(false, v1alpha1.KindToolApproval, v1alpha1.KindToolQuestion),
	}
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		request, err := a.findRequest(ctx, args[0], v1alpha1.KindToolApproval, v1alpha1.KindToolQuestion)
		if err != nil {
			return err
		}
		if !output.forPeople() {
			return output.printObject(a.out, request)
		}
		return showRequest(a.out, request)
	})
	return command
}

// showRequest puts the facts last, where long arguments cannot scroll them out of sight.
func showRequest(out io.Writer, request v1alpha1.Request) error {
	spec := request.RequestSpec()
	fmt.Fprintf(out, "%s\n\n", display.Line(spec.Title))
	if spec.Details != "" {
		fmt.Fprintf(out, "%s\n\n", display.Indent(spec.Details, "  ! "))
	}
	facts := newTable(out)
	switch request := request.(type) {
	case *v1alpha1.ToolApproval:
		if request.Spec.Args != "" {
			fmt.Fprintf(out, "Arguments:\n%s\n", display.Args(request.Spec.Args, "  "))
		}
		facts.field("Tool:", request.Spec.Tool)
		facts.field("Effect:", describeEffect(request))
		facts.field("Why held:", request.Spec.Reason)
	case *v1alpha1.ToolQuestion:
		showQuestions(out, request)
	}
	facts.field("Requester:", spec.Requester.Username)
	if spec.RunRef != nil && spec.AgentRef != nil {
		facts.field("Run:", spec.RunRef.Name+" of agent "+spec.AgentRef.Name)
	} else if spec.CreatedBy != spec.Requester.Username {
		facts.field("Asked by:", spec.CreatedBy)
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Context)) {
		facts.field("Context:", key+"="+spec.Context[key])
	}
	facts.field("Channel:", v1alpha1.DescribeDelivery(request))
	showProgress(facts, request)
	return facts.Flush()
}

func describeEffect(approval *v1alpha1.ToolApproval) string {
	switch {
	case approval.IsAsk():
		return "none by Holdpoint; whoever asked acts on the answer"
	case approval.Spec.Effect == v1alpha1.EffectRead:
		return "Read: it changes nothing"
	}
	return "Write: it may change something"
}

func showQuestions(out io.Writer, request *v1alpha1.ToolQuestion) {
	for i, question := range request.Spec.Questions {
		fmt.Fprintf(out, "%s: %s\n", display.Line(question.ID), display.Line(question.Question))
		choices := newTable(out)
		for _, choice := range question.Choices {
			choices.row("  "+choice.Value, choice.Label)
		}
		_ = choices.Flush() // the next write reports it
		if i < len(request.Status.Answers) {
			fmt.Fprintf(out, "  answer: %s\n", display.Quote(request.Status.Answers[i].Answer))
		}
		fmt.Fprintln(out)
	}
}

func showProgress(facts table, request v1alpha1.Request) {
	spec, status := request.RequestSpec(), request.RequestStatus()
	for _, requirement := range spec.Requirements {
		who := decision.Describe(requirement)
		if requirement.Source != "" {
			who += ", by " + requirement.Source
		}
		facts.field("Needs:", who)
	}
	approval, _ := request.(*v1alpha1.ToolApproval)
	if approval != nil {
		for _, vote := range approval.Status.Decisions {
			facts.field("Vote:", describeVote(vote))
		}
	}
	if status.Phase != v1alpha1.RequestPending {
		facts.field("Status:", fmt.Sprintf("%s at %s (%s)", status.Phase, clock(status.ResolvedAt.Time), status.Message))
	} else {
		facts.field("Status:", "Pending, waiting for "+decision.StillNeeded(request))
		if spec.ExpiresAt != nil {
			facts.field("Time left:", fmt.Sprintf("%s, until %s", display.Span(time.Until(spec.ExpiresAt.Time)), clock(spec.ExpiresAt.Time)))
		}
	}
	if approval != nil && approval.Status.Execution != nil {
		facts.field("Call:", strings.TrimSuffix(string(approval.Status.Execution.State)+": "+approval.Status.Execution.Message, ": "))
	}
}

func describeVote(vote v1alpha1.Vote) string {
	text := vote.Username + " rejected"
	if vote.Verdict == v1alpha1.Approve {
		text = vote.Username + " approved"
	}
	if vote.Scope == v1alpha1.ScopeRun {
		text += " for the rest of the run"
	}
	if text += " at " + clock(vote.DecidedAt.Time); vote.Via != "kubernetes" && vote.Via != "" {
		text += " via " + vote.Via
	}
	if vote.Reason != "" {
		text += ": " + display.Quote(vote.Reason)
	}
	return text
}

func clock(at time.Time) string { return at.Local().Format("2006-01-02 15:04:05 MST") }
