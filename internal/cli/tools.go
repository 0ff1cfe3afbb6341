package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
)

// listedTool is a tool under its full name.
type listedTool struct {
	Namespace string `json:"namespace"`
	v1alpha1.Tool
}

func (a *app) toolsCommand() *cobra.Command {
	var allNamespaces bool
	command := &cobra.Command{
		Use: "tools [AGENT]", Short: "List tools, and how each is guarded",
		Long: "List tools, and how each is guarded: by its ToolServer alone, or with AGENT by that agent's rules and policies too.\n" +
			`APPROVAL is "required" when a rule or the default may hold the tool. A hook can hold any tool.`,
		Args: wants(0, 1), ValidArgsFunction: a.completeNames(false, v1alpha1.KindAgent),
	}
	command.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "look in every namespace, when no agent is named")
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, args []string) (err error) {
		var listed []listedTool
		if len(args) == 0 {
			listed, err = a.serversTools(ctx, allNamespaces)
		} else {
			listed, err = a.agentsTools(ctx, args[0])
		}
		if err != nil {
			return err
		}
		return a.printTools(listed, output, allNamespaces)
	})
	return command
}

func listTool(offer registry.Offer, guard v1alpha1.Guard) listedTool {
	listed := listedTool{Namespace: offer.Server.Namespace, Tool: *offer.Tool}
	listed.Name, listed.Guard = offer.Name(), guard
	return listed
}

func (a *app) serversTools(ctx context.Context, allNamespaces bool) ([]listedTool, error) {
	var servers v1alpha1.ToolServerList
	err := a.client.List(ctx, &servers, a.within(allNamespaces))
	if err == nil && len(servers.Items) == 0 {
		err = a.checkNamespace(ctx, allNamespaces)
	}
	listed := []listedTool{}
	for _, server := range servers.Items {
		a.warn(registry.Ready(&server))
		for _, skipped := range server.Status.SkippedTools {
			a.warn(fmt.Errorf("%s is not offered: %s", v1alpha1.JoinTool(server.Name, skipped.Name), skipped.Problem))
		}
		for _, tool := range server.Status.Tools {
			listed = append(listed, listTool(registry.Offer{Server: &server, Tool: &tool}, tool.Guard))
		}
	}
	return listed, err
}

func (a *app) agentsTools(ctx context.Context, name string) ([]listedTool, error) {
	agent, err := registry.Agent(ctx, a.client, a.namespace, name)
	if err != nil {
		return nil, err
	}
	sources, err := registry.Sources(ctx, a.client, agent)
	if err != nil {
		a.warn(fmt.Errorf("policies may hold more than is shown: %w", err))
	}
	offers, err := registry.Offers(ctx, a.client, agent)
	a.warn(err)
	rules, listed := policy.NewCompiler(), []listedTool{}
	for _, offer := range offers {
		book, err := rules.Open(sources.For(offer.Server, offer.Tool))
		if err != nil {
			return nil, err
		}
		listed = append(listed, listTool(offer, book.Guard()))
	}
	return listed, nil
}

func (a *app) warn(err error) {
	if err != nil {
		fmt.Fprintln(a.err, "warning:", display.Line(explain(err)))
	}
}

func (a *app) printTools(listed []listedTool, output *format, withNamespace bool) error {
	switch {
	case output.value == "name":
		for _, tool := range listed {
			fmt.Fprintln(a.out, tool.Name)
		}
		return nil
	case !output.forPeople():
		return output.printValue(a.out, map[string][]listedTool{"tools": listed})
	case len(listed) == 0:
		fmt.Fprintln(a.err, "There are no tools here. Apply a ToolServer, and name it in an Agent's toolServerRefs.")
		return nil
	}
	t := newTable(a.out).withNamespace(withNamespace)
	t.namespacedRow("NAMESPACE", "TOOL", "APPROVAL", "EFFECT", "RETRY", "REASON")
	for _, tool := range listed {
		t.namespacedRow(tool.Namespace, tool.Name, string(tool.Approval), string(tool.Effect), string(tool.Retry),
			display.Clip(cmp.Or(tool.Reason, tool.Title), 80))
	}
	return t.Flush()
}
