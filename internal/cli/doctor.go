package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the CRDs, the webhook, its certificate and your own rights", Args: wants(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			findings, err := doctor.Examine(ctx, a.client, a.namespace)
			for _, finding := range findings {
				if fmt.Fprintf(a.out, "%-5s %-12s %s\n", finding.Health, finding.Check+":", display.Line(finding.Message)); finding.Health == doctor.Failed {
					err = exitCode(1)
				}
			}
			return err
		}),
	}
}
