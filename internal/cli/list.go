package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

func (a *app) listCommand() *cobra.Command {
	var all, allNamespaces bool
	command := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the approvals and questions that wait for you", Args: wants(0, 0),
	}
	command.Flags().BoolVar(&all, "all", false, "also list those that wait for others, and resolved ones")
	command.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	output := outputFlag(command)
	command.RunE = a.connected(func(ctx context.Context, _ []string) error {
		options := []client.ListOption{a.within(allNamespaces)}
		if !all {
			options = append(options, pendingOnly)
		}
		found, err := actions.ListRequests(ctx, a.client, options...)
		if err == nil && len(found) == 0 {
			err = a.checkNamespace(ctx, allNamespaces)
		}
		if err != nil {
			return err
		}
		requests := found
		if !all {
			inbox, err := a.inbox(ctx)
			if err != nil {
				return err
			}
			if requests, err = inbox.Filter(ctx, found); err != nil {
				return err
			}
		}
		actions.SortByUrgency(requests)
		switch {
		case !output.forPeople():
			return printObjects(output, a.out, requests)
		case len(requests) > 0:
			return a.printRequests(requests, allNamespaces)
		case len(found) > 0:
			fmt.Fprintf(a.err, "Nothing waits for you. Add --all to see the %d that others must decide.\n", len(found))
		default:
			fmt.Fprintln(a.err, "Nothing waits for you.")
		}
		return nil
	})
	return command
}

func (a *app) inbox(ctx context.Context) (*actions.Inbox, error) {
	me, err := authz.WhoAmI(ctx, a.client)
	return actions.NewInbox(me.Identity, authz.Self(a.client)), err
}

func (a *app) printRequests(requests []v1alpha1.Request, withNamespace bool) error {
	t := newTable(a.out).withNamespace(withNamespace)
	t.namespacedRow("NAMESPACE", "NAME", "KIND", "TITLE", "REQUESTER", "EXPIRES", "STATUS")
	for _, request := range requests {
		spec, kind, expires, status := request.RequestSpec(), "approval", "-", request.RequestStatus().Message
		if request.Ref().Kind == v1alpha1.KindToolQuestion {
			kind = "question"
		}
		if phase := request.RequestStatus().Phase; phase != v1alpha1.RequestPending {
			status = fmt.Sprintf("%s: %s", phase, status)
		} else {
			status = "waits for " + decision.StillNeeded(request)
			if spec.ExpiresAt != nil {
				expires = "in " + display.Span(time.Until(spec.ExpiresAt.Time))
			}
		}
		t.namespacedRow(request.GetNamespace(), request.GetName(), kind, display.Clip(spec.Title, 60), spec.Requester.Username, expires, status)
	}
	return t.Flush()
}
