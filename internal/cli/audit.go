package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
)

func (a *app) auditCommand() *cobra.Command {
	var (
		since         string
		allNamespaces bool
	)
	command := &cobra.Command{
		Use: "audit", Short: "Export who asked, who decided and what came of it",
		Long: "Export the story of each stored approval and question, oldest entry first, with redacted arguments masked.\n" +
			"Calls that nobody was asked about are only in the manager's audit log.",
		Args: wants(0, 0),
	}
	command.Flags().StringVar(&since, "since", "", "leave out what is older than a duration (90m, 24h, 7d), a date (2027-01-31) or an RFC 3339 time")
	command.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	output := outputFlag(command, "jsonl", "json", "csv")
	command.Flags().Lookup("output").Usage = "print as jsonl (one JSON object a line; the default, also called json) or csv"
	command.RunE = a.connected(func(ctx context.Context, _ []string) error {
		from, err := parseSince(since, time.Now())
		if err != nil {
			return err
		}
		requests, err := actions.ListRequests(ctx, a.client, a.within(allNamespaces))
		if err == nil && len(requests) == 0 {
			err = a.checkNamespace(ctx, allNamespaces)
		}
		if err != nil {
			return err
		}
		var entries []audit.Entry
		for _, request := range requests {
			entries = append(entries, slices.DeleteFunc(audit.Entries(request), func(e audit.Entry) bool { return e.Time.Before(from) })...)
		}
		slices.SortStableFunc(entries, func(a, b audit.Entry) int { return a.Time.Compare(b.Time) })
		if output.value == "csv" {
			return audit.WriteCSV(a.out, entries)
		}
		for _, entry := range entries {
			if err := audit.WriteJSON(a.out, entry); err != nil {
				return err
			}
		}
		return nil
	})
	return command
}

// parseSince rounds down to the second, as stored times are.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)).Truncate(time.Second), nil
	}
	if span, err := time.ParseDuration(text); err == nil && span >= 0 {
		return now.Add(-span).Truncate(time.Second), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.Truncate(time.Second), nil
		}
	}
	return time.Time{}, fmt.Errorf("--since is %q; give a duration such as 24h or 7d, a date such as 2027-01-31 (UTC), "+
		"or a time such as 2027-01-31T09:00:00Z", text)
}
