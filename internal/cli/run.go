package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
)

func (a *app) runCommand() *cobra.Command {
	var (
		name   string
		pairs  []string
		detach bool
	)
	command := &cobra.Command{
		Use: "run AGENT PROMPT", Short: "Start a run and follow it",
		Long: "Start a run and follow it. On a terminal, it asks you there for what you may decide.\n" +
			"A PROMPT of - is read from standard input. Ctrl-C leaves the run going.\n" +
			"The exit code is 0 if the run succeeds, and 1 if it fails or is cancelled.",
		Args: wants(2, -1), ValidArgsFunction: a.completeNames(false, v1alpha1.KindAgent),
	}
	command.Flags().StringVar(&name, "name", "", "name of the run; made up when empty")
	command.Flags().StringArrayVar(&pairs, "with", nil, "KEY=VALUE for the run's context, which approvers and rules see; may be repeated")
	var channel *v1alpha1.ChannelRef
	channelFlag(command, &channel)
	command.Flags().BoolVarP(&detach, "detach", "d", false, "start the run and return")
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: args[0]}, Channel: channel}
		var err error
		if spec.Context, err = parsePairs(pairs); err != nil {
			return err
		}
		if spec.Input, err = a.readText(strings.Join(args[1:], " ")); err != nil {
			return err
		}
		run, err := actions.Start(ctx, a.client, client.ObjectKey{Namespace: a.namespace, Name: name}, spec)
		switch {
		case err != nil:
			return fmt.Errorf("the run was not started: %w", err)
		case detach && output.forPeople():
			fmt.Fprintf(a.out, "Started run %s. Follow it with: holdpoint logs -f %[1]s%s\n", run.Name, a.flagsToRepeat())
			return nil
		case detach:
			return output.printObject(a.out, run)
		}
		return a.followToEnd(ctx, run, output)
	})
	return command
}

func (a *app) followToEnd(ctx context.Context, run *v1alpha1.AgentRun, output *format) error {
	f := a.follower(run, a.out)
	if !output.forPeople() {
		f.out = a.err
	}
	fmt.Fprintf(f.out, "Started run %s.\n", run.Name)
	f.brief = true
	if a.onTerminal() {
		var err error
		if f.inbox, err = a.inbox(ctx); err != nil {
			return err
		}
		f.prompter = newPrompter(a.in, f.out)
	}
	if err := f.follow(ctx); err != nil {
		return err
	}
	if !output.forPeople() {
		if err := output.printObject(a.out, f.run); err != nil {
			return err
		}
	}
	if f.run.Status.Phase != v1alpha1.RunSucceeded {
		return exitCode(1)
	}
	return nil
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	command := &cobra.Command{
		Use: "logs RUN", Short: "Print a run's transcript", Args: wants(1, 1), ValidArgsFunction: a.completeNames(false, v1alpha1.KindAgentRun),
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the run ends")
	output := outputFlag(command, "json")
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		run, err := a.findRun(ctx, args[0])
		if err != nil {
			return err
		}
		f := a.follower(run, a.out)
		f.asJSON = !output.forPeople()
		if follow {
			return f.follow(ctx)
		}
		_, err = f.catchUp(ctx)
		return err
	})
	return command
}

func (a *app) stopCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "stop RUN", Short: "End a run for good, and cancel what it waits for",
		Args: wants(1, 1), ValidArgsFunction: a.completeNames(false, v1alpha1.KindAgentRun),
	}
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) error {
		run, err := a.findRun(ctx, args[0])
		if err != nil {
			return err
		}
		said := fmt.Sprintf("Run %s had already ended: %s.", run.Name, run.Status.Phase)
		if !run.Status.Phase.Finished() {
			if err := actions.Stop(ctx, a.client, run); err != nil {
				return err
			}
			said = fmt.Sprintf("Stopped run %s.", run.Name)
		}
		if !output.forPeople() {
			return output.printObject(a.out, run)
		}
		fmt.Fprintln(a.out, said)
		return nil
	})
	return command
}
