package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/sdk"
)

// calls times what a call that nobody is asked about costs a caller that runs its own tools.
func (b *bench) calls(ctx context.Context) error {
	if err := b.setUpCoder(ctx); err != nil {
		return err
	}
	floor, err := repeat(301, func() error {
		return b.alice.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "coder"}, &v1alpha1.Agent{})
	})
	if err != nil {
		return err
	}
	manager := &sdk.Client{URL: b.cluster.URL(), TokenFile: b.tokenFile()}
	for _, size := range []struct{ measure, text string }{
		{"The calls API, for a call that is not held", "a"}, {"The same with 100 KiB of arguments", strings.Repeat(rand.Text(), 100<<10/26)},
	} {
		times, err := repeat(301, func() error {
			_, err := manager.Permit(ctx, sdk.Call{Agent: "coder", Tool: "Read", Key: rand.Text(), Args: map[string]string{"path": size.text}})
			return err
		})
		if err != nil {
			return err
		}
		row(size.measure, times.String(), "one small read of the API server: "+floor.String(), times.over(floor))
	}
	start, startErr := b.timeCommand(ctx, filepath.Join(b.bin, "holdpoint"), "version")
	hook, err := b.timeHook(ctx, 1)
	if err := errors.Join(err, startErr); err != nil {
		return err
	}
	row("`holdpoint hook`, for such a call", hook.String(), "`holdpoint version`: "+start.String(), hook.over(start))
	return nil
}

func (b *bench) tokenFile() string { return filepath.Join(b.cluster.Dir, "token") }

func (b *bench) setUpCoder(ctx context.Context) error {
	const agent = `{apiVersion: holdpoint.dev/v1alpha1, kind: Agent, metadata: {name: coder}, spec: {rules: [{tools: [local.Read], effect: Read}]}}`
	return errors.Join(manifest.ApplyYAML(ctx, b.cluster.Admin, namespace, agent), os.WriteFile(b.tokenFile(), []byte(b.cluster.Secret("alice")), 0o600))
}

func (b *bench) timeHook(ctx context.Context, inputBytes int) (timings, error) {
	return repeat(31, func() error {
		command := exec.CommandContext(ctx, filepath.Join(b.bin, "holdpoint"),
			"hook", "--format", "codex", "--agent", "coder", "--url", b.cluster.URL(), "--token-file", b.tokenFile())
		command.Stdin = strings.NewReader(`{"tool_name":"Read","tool_use_id":"1","tool_input":{"path":"` + strings.Repeat("a", inputBytes) + `"}}`)
		return command.Run()
	})
}
