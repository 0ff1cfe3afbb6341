package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

func (a *app) approveCommand() *cobra.Command {
	var forRun, yes bool
	command := &cobra.Command{
		Use: "approve NAME", Short: "Approve a held call",
		Long: "Approve a held call. On a terminal, it shows the call and asks first.",
	}
	command.Flags().BoolVar(&forRun, "for-run", false, "also approve this tool's later calls in the same run, where only Requester rules hold them")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	return a.decideCommand(command, "kept on record", func(ctx context.Context, approval *v1alpha1.ToolApproval, d *v1alpha1.Decision) error {
		d.Verdict = v1alpha1.Approve
		if forRun {
			d.Scope = v1alpha1.ScopeRun
		}
		if yes || !a.onTerminal() {
			return nil
		}
		return a.confirm(ctx, approval, *d)
	})
}

// confirm shows a call and waits for a yes, unless the decision would be refused anyway.
func (a *app) confirm(ctx context.Context, approval *v1alpha1.ToolApproval, d v1alpha1.Decision) error {
	if err := actions.Decide(ctx, client.NewDryRunClient(a.client), approval.DeepCopy(), d); err != nil {
		return fmt.Errorf("%s was not decided: %w", approval.Name, err)
	}
	if err := showRequest(a.err, approval); err != nil {
		return err
	}
	prompt := "\nApprove " + display.Quote(approval.Spec.Title)
	if d.Scope == v1alpha1.ScopeRun {
		prompt += ", and this run's later calls to " + approval.Spec.Tool + " whatever their arguments"
	}
	if line, err := newPrompter(a.in, a.err).ask(ctx, prompt+"? [y/N] "); err != nil || !isYes(line) {
		return errNoAnswer
	}
	return nil
}

func (a *app) rejectCommand() *cobra.Command {
	command := &cobra.Command{Use: "reject NAME", Short: "Reject a held call. Its run goes on without it"}
	return a.decideCommand(command, "kept on record and told to the model", func(_ context.Context, _ *v1alpha1.ToolApproval, d *v1alpha1.Decision) error {
		d.Verdict = v1alpha1.Reject
		return nil
	})
}

func (a *app) decideCommand(command *cobra.Command, reasonIs string,
	fill func(context.Context, *v1alpha1.ToolApproval, *v1alpha1.Decision) error,
) *cobra.Command {
	var d v1alpha1.Decision
	command.Args, command.ValidArgsFunction = wants(1, 1), a.completeNames(true, v1alpha1.KindToolApproval)
	command.Flags().StringVar(&d.Reason, "reason", "", "why; it is "+reasonIs)
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		request, err := a.findRequest(ctx, args[0], v1alpha1.KindToolApproval, v1alpha1.KindToolQuestion)
		if err != nil {
			return err
		}
		approval, ok := request.(*v1alpha1.ToolApproval)
		if !ok {
			return fmt.Errorf("%s is a question; use `holdpoint answer %[1]s ID=VALUE`", request.GetName())
		}
		if err := fill(ctx, approval, &d); err != nil {
			return err
		}
		if err := actions.Decide(ctx, a.client, approval, d); err != nil {
			return fmt.Errorf("%s was not decided: %w", approval.Name, err)
		}
		if !output.forPeople() {
			return output.printObject(a.out, approval)
		}
		fmt.Fprintf(a.out, "%s: %s\n", display.Line(approval.Spec.Title), display.Line(approval.Status.Message))
		return nil
	})
	return command
}

func (a *app) answerCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "answer NAME ID=VALUE...", Short: "Answer a model's question",
		Long: "Answer a model's question. A VALUE is a choice's value or label; anything else is sent as your own words.\n" +
			"On a terminal, leave the answers out to be asked for each.",
		Args: wants(1, -1), ValidArgsFunction: a.completeNames(true, v1alpha1.KindToolQuestion),
	}
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		request, err := a.findRequest(ctx, args[0], v1alpha1.KindToolQuestion, v1alpha1.KindToolApproval)
		if err != nil {
			return err
		}
		question, ok := request.(*v1alpha1.ToolQuestion)
		if !ok {
			return fmt.Errorf("%s is an approval; use `holdpoint approve %[1]s` or `holdpoint reject %[1]s`", request.GetName())
		}
		answers, err := a.readAnswers(ctx, question, args[1:])
		if err != nil {
			return err
		}
		if err := actions.Answer(ctx, a.client, question, v1alpha1.Response{Answers: answers}); err != nil {
			return fmt.Errorf("%s was not answered: %w", question.Name, err)
		}
		if !output.forPeople() {
			return output.printObject(a.out, question)
		}
		for i, answer := range question.Status.Answers {
			how := ""
			if answer.Custom {
				how = " (in your own words)"
			}
			fmt.Fprintf(a.out, "%s %s%s\n", display.Line(question.Spec.Questions[i].Question), display.Line(answer.Answer), how)
		}
		return nil
	})
	return command
}

func (a *app) readAnswers(ctx context.Context, request *v1alpha1.ToolQuestion, pairs []string) ([]v1alpha1.Answer, error) {
	questions := request.Spec.Questions
	if len(pairs) == 0 && a.onTerminal() && request.Status.Phase == v1alpha1.RequestPending {
		if err := showRequest(a.err, request); err != nil {
			return nil, err
		}
		return newPrompter(a.in, a.err).askAnswers(ctx, request)
	}
	form := fmt.Errorf("write an answer as ID=VALUE, such as %s=%s", display.Line(questions[0].ID), display.Line(questions[0].Choices[0].Value))
	if len(pairs) == 0 && v1alpha1.IsPending(request) {
		return nil, form
	}
	var answers []v1alpha1.Answer
	for _, pair := range pairs {
		// An id may itself hold "=", so the ids are tried before the text is split.
		i := slices.IndexFunc(questions, func(q v1alpha1.Question) bool { return strings.HasPrefix(pair, q.ID+"=") })
		id, value, isPair := strings.Cut(pair, "=")
		switch {
		case i >= 0:
			answers = append(answers, decision.AnswerFrom(questions[i], pair[len(questions[i].ID)+1:]))
		case isPair:
			answers = append(answers, v1alpha1.Answer{QuestionID: id, Answer: value}) // admission names the right ids
		default:
			return nil, form
		}
	}
	return answers, nil
}
