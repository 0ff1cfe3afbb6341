package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// commands times the CLI beside kubectl, over all that the earlier measures have stored.
func (b *bench) commands(ctx context.Context) error {
	approval, err := b.startRun(ctx, "shown", smallArgs)
	if err != nil {
		return err
	}
	for _, pair := range [][2]string{
		{"show " + approval.Name, "get toolapproval " + approval.Name},
		{"logs warm-0", "get agentrun warm-0"},
		{"list", "get toolapprovals --field-selector status.phase=Pending"},
		{"audit", "get toolapprovals -o json"},
	} {
		ours, err := b.timeCommand(ctx, filepath.Join(b.bin, "holdpoint"), pair[0])
		if err != nil {
			return err
		}
		theirs, err := b.timeCommand(ctx, filepath.Join(b.cluster.Assets, "kubectl"), pair[1])
		if err != nil {
			return err
		}
		row("`holdpoint "+strings.Fields(pair[0])[0]+"`", ours.String(), "`kubectl get` of the same: "+theirs.String(), ours.over(theirs))
	}
	return b.policyTest(ctx)
}

func (b *bench) policyTest(ctx context.Context) error {
	var times [2]timings
	for i, count := range []int{100, 1000} {
		cases := "kind: PolicyTest\ncases:\n"
		for n := range count {
			cases += fmt.Sprintf("- {name: case %d, agent: support, tool: shop.issue_refund, args: {orderId: '%[1]d', amount: 5}, expect: {verdict: Run}}\n", n)
		}
		path := filepath.Join(b.cluster.Dir, "cases.yaml")
		err := os.WriteFile(path, []byte(cases), 0o600)
		if err == nil {
			times[i], err = b.timeCommand(ctx, filepath.Join(b.bin, "holdpoint"), "policy test examples/shop examples/refund-tiers/policy.yaml "+path)
		}
		if err != nil {
			return err
		}
	}
	row("`holdpoint policy test`, 1000 cases", times[1].String(), "100 cases: "+times[0].String(), times[1].over(times[0]))
	return nil
}

func (b *bench) timeCommand(ctx context.Context, program, args string) (timings, error) {
	return repeat(7, func() error {
		command := exec.CommandContext(ctx, program, strings.Fields(args)...)
		command.Env = append(os.Environ(), "KUBECONFIG="+b.cluster.Kubeconfig("alice"), "KUBECACHEDIR="+filepath.Join(b.cluster.Dir, "cache"))
		if err := command.Run(); err != nil {
			return fmt.Errorf("%s %s: %w", program, args, err)
		}
		return nil
	})
}
