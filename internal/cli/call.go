package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
)

func (a *app) callCommand() *cobra.Command {
	var argsText, agent, managerURL string
	command := &cobra.Command{
		Use: "call SERVER.TOOL", Short: "Run a tool at once, with no approval",
		Long: "Run a tool at once, with no approval and no hook, to test it. This takes the \"run\" verb on the tool.\n" +
			"A Deny rule still refuses it, and it is audited. The manager makes the call, so your kubeconfig must log in with a token.",
		Args: wants(1, 1),
	}
	command.Flags().StringVar(&argsText, "args", "{}", "the arguments as JSON, or - for standard input")
	command.Flags().StringVar(&agent, "agent", "", "judge by this agent's Deny rules and policies; without it, by those of every agent")
	command.Flags().StringVar(&managerURL, "url", "", "the manager's HTTP server; else HOLDPOINT_URL, or the one in a kubeconfig from holdpoint dev")
	output := outputFlag(command, "json", "yaml")
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		text, err := a.readText(argsText)
		if err != nil {
			return err
		}
		parsed, err := policy.ParseArgs(text)
		if err != nil {
			return fmt.Errorf("--args: %w", err)
		}
		path := "/tools/" + url.PathEscape(args[0]) + "/runs"
		if agent != "" {
			path = "/agents/" + url.PathEscape(agent) + path
		}
		run, err := a.postToManager(ctx, managerURL, path, `{"args":`+parsed.Text+`}`)
		switch {
		case err != nil:
			return err
		case !output.forPeople():
			err = output.printValue(a.out, run)
		case run.Result != nil:
			_, err = fmt.Fprintln(a.out, display.Text(*run.Result))
		}
		if run.Error != nil {
			return run.Error
		}
		return err
	})
	return command
}
