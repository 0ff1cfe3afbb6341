package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/codingagent"
	"github.com/holdpoint/holdpoint/sdk"
)

func (a *app) hookCommand() *cobra.Command {
	var (
		coder   codingagent.Client
		agent   string
		manager sdk.Client
		timeout time.Duration
		after   bool
	)
	command := &cobra.Command{
		Use: "hook", Short: "Guard the tools of Claude Code or Codex",
		Long: "The PreToolUse hook of Claude Code or Codex, which `holdpoint hook install` sets up.\n" +
			"Those clients run the tool when a hook fails, so this one denies on every error, and before their deadline.",
		Args: cobra.NoArgs, Annotations: map[string]string{errorsExitTwo: ""},
	}
	shared := command.PersistentFlags()
	shared.StringVar((*string)(&coder), "format", "", "claude-code or codex")
	shared.StringVar(&agent, "agent", "", "the Agent whose rules judge each tool use")
	shared.StringVar(&manager.URL, "url", "", "the manager's HTTP server")
	command.Flags().StringVar(&manager.TokenFile, "token-file", "", "file with a token that can ask and cannot decide")
	command.Flags().StringVar(&manager.For, "for", "", "the person to ask")
	command.Flags().BoolVar(&after, "after", false, "be the hook after the tool, which records how an approved call ended")
	command.Flags().DurationVar(&timeout, "timeout", codingagent.Deadline, "when to deny; keep it under the client's own timeout")
	command.PersistentPreRunE = func(command *cobra.Command, args []string) error {
		if command.Root().PersistentPreRun(command, args); agent == "" {
			return errors.New("name the Agent with --agent")
		}
		return coder.Check()
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeoutCause(command.Context(), timeout, fmt.Errorf("there was no decision within %s", timeout))
		defer cancel()
		manager.Namespace = *a.kubeFlags.Namespace
		// A manager gets time to restart. One that stays away must not freeze the client until the deadline.
		manager.Patience = 20 * time.Second
		if after {
			return a.hook(ctx, func(input []byte) error { return codingagent.Report(ctx, &manager, input) })
		}
		if err := a.hook(ctx, func(input []byte) error { return coder.Hook(ctx, &manager, agent, input, a.out) }); err != nil {
			return fmt.Errorf("this call was not run, since Holdpoint could not allow it: %w", err)
		}
		return nil
	}
	command.AddCommand(a.hookInstallCommand(&coder, &agent, &manager.URL))
	return command
}

func (a *app) hook(ctx context.Context, handle func(input []byte) error) error {
	read := make(chan []byte, 1)
	go func() {
		input, _ := io.ReadAll(io.LimitReader(a.in, 4<<20)) // what is cut short is not JSON
		read <- input
	}()
	var err error
	select {
	case input := <-read:
		err = handle(input)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if refusal, ok := errors.AsType[*sdk.Error](err); ok && refusal.Code == "unauthorized" {
		return errors.New("its token has expired or was revoked; a person can renew it with `holdpoint hook install`")
	} else if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
