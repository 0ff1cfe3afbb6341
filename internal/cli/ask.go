package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/display"
)

// errorsExitTwo marks a command whose exit code 1 is an answer, or would not count as a refusal.
const errorsExitTwo = "errorsExitTwo"

func (a *app) askCommand() *cobra.Command {
	var (
		asking   actions.Asking
		approval v1alpha1.ToolApproval
	)
	command := &cobra.Command{
		Use: "ask NAME", Short: "Ask for a yes or a no from a script, and wait for it",
		Long: "Ask for a yes or a no, and wait for it. It exits 0 for a yes, 1 for a no, and 2 for an error.\n" +
			"An ask that expires or is deleted is a no. Only its requester can decide it.",
		Example: `  holdpoint ask deploy --key "$COMMIT" --title "Deploy $COMMIT to production" && ./deploy`,
		Args:    wants(1, 1), Annotations: map[string]string{errorsExitTwo: ""},
	}
	flags := command.Flags()
	flags.StringVar(&approval.Spec.Title, "title", "", "what is asked, in one line")
	flags.StringVar(&approval.Spec.Details, "details", "", "more to read, or - for standard input")
	flags.StringVar(&approval.Spec.ApproveLabel, "yes-label", "", "the word for yes, such as Deploy")
	flags.StringVar(&approval.Spec.RejectLabel, "no-label", "", "the word for no")
	flags.StringVar(&asking.Key, "key", "", "asking again with the same name and key gives the same approval, or its stored decision")
	flags.StringVar(&asking.For, "for", "", `the person to ask, if not yourself; takes the "represent" verb`)
	flags.StringVar((*string)(&asking.ExpiresAfter), "expires-after", "", "how long it stays open, such as 30m (default 24h)")
	channelFlag(command, &approval.Spec.Channel)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		me, err := authz.WhoAmI(ctx, a.client)
		if err != nil {
			return err
		}
		if approval.Spec.Details, err = a.readText(approval.Spec.Details); err != nil {
			return err
		}
		asking.Namespace, asking.Caller, asking.Name = a.namespace, me.Username, args[0]
		request, err := actions.Ask(ctx, a.client, asking, &approval)
		if err != nil {
			return err
		}
		return a.awaitAnswer(ctx, request)
	})
	return command
}

func (a *app) awaitAnswer(ctx context.Context, asked v1alpha1.Request) error {
	title := display.Line(asked.RequestSpec().Title)
	if v1alpha1.IsPending(asked) {
		fmt.Fprintf(a.err, "Waiting for %s to decide %s: %s\n", display.Line(asked.RequestSpec().Deciders), asked.GetName(), title)
	}
	resolved, err := actions.AwaitResolution(ctx, a.client, asked, a.warnUntold)
	switch {
	case err != nil:
		return err
	case resolved == nil:
		fmt.Fprintf(a.out, "%s: its approval was deleted\n", title)
		return exitCode(1)
	}
	fmt.Fprintf(a.out, "%s: %s\n", title, display.Line(resolved.RequestStatus().Message))
	if resolved.RequestStatus().Phase != v1alpha1.RequestApproved {
		return exitCode(1)
	}
	return nil
}
