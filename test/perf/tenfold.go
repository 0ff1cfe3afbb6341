package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

// timed is one interface, ready to be timed at the size that has been arranged.
type timed struct {
	name string
	take func() (timings, error)
}

// tenfold times each interface at a usual size and at ten times that, on a cluster of its own.
func (b *bench) tenfold(ctx context.Context) error {
	b, cleanUp, err := setUp(ctx, b.options)
	if err != nil {
		return err
	}
	defer cleanUp()
	for _, family := range []struct {
		usual   int
		unit    string
		arrange func(context.Context, int) ([]timed, error)
	}{
		{10, "KiB of input", b.withInput}, {100, "tools", b.withTools}, {1000, "words", b.withWords},
		{20, "turns", b.withTurns}, {5, "earlier messages", b.withMessages}, {500, "approvals", b.withApprovals},
	} {
		usual := map[string]timings{}
		for _, size := range []int{family.usual, 10 * family.usual} {
			interfaces, err := family.arrange(ctx, size)
			if err != nil {
				return fmt.Errorf("%d %s: %w", size, family.unit, err)
			}
			for _, each := range interfaces {
				times, err := each.take()
				if err != nil {
					return fmt.Errorf("%s: %w", each.name, err)
				}
				if size == family.usual {
					usual[each.name] = times
				} else {
					row(fmt.Sprintf("%s, with %d %s", each.name, size, family.unit), times.String(),
						fmt.Sprintf("with %d: %s", family.usual, usual[each.name]), times.over(usual[each.name]))
				}
			}
		}
	}
	return nil
}

func (b *bench) request(ctx context.Context, name, method, path, body string) timed {
	return timed{name, func() (timings, error) { return repeat(7, func() error { return b.fetch(ctx, method, path, body) }) }}
}

func (b *bench) command(ctx context.Context, verb, args string) timed {
	return timed{"`holdpoint " + verb + "`", func() (timings, error) { return b.timeCommand(ctx, filepath.Join(b.bin, "holdpoint"), verb+" "+args) }}
}

func (b *bench) withInput(ctx context.Context, kibibytes int) ([]timed, error) {
	return []timed{{"`holdpoint hook`", func() (timings, error) { return b.timeHook(ctx, kibibytes<<10) }}}, b.setUpCoder(ctx)
}

func (b *bench) withTools(ctx context.Context, count int) ([]timed, error) {
	files, front := filesServer(&atomic.Int64{}, count), b.cluster.URL()+"/mcp/"+namespace+"/front"
	err := manifest.ApplyYAML(ctx, b.cluster.Admin, namespace, fmt.Sprintf(gatewayManifests, files.URL))
	if err == nil {
		err = until(ctx, func() bool {
			return b.fetch(ctx, http.MethodGet, fmt.Sprint("/tools/", namespace, "/front/other_", count-1), "") == nil
		})
	}
	return []timed{
		{"An unheld read through the gateway", func() (timings, error) { return repeat(301, func() error { return b.read(ctx, front, 1<<10) }) }},
		b.request(ctx, "The Tools page", http.MethodGet, "/tools?agent="+namespace+"/front", ""),
		b.command(ctx, "tools", "front"),
	}, err
}

func (b *bench) withWords(ctx context.Context, count int) ([]timed, error) {
	body := fmt.Sprintf(`{"message":"%d words","stream":true}`, count)
	return []timed{b.request(ctx, "A whole streamed answer", http.MethodPost, api+"/agents/support/runs", body)}, nil
}

func (b *bench) withTurns(ctx context.Context, count int) ([]timed, error) {
	name := fmt.Sprint("turns-", count)
	_, err := b.runTurns(ctx, name, int32(count))
	return []timed{
		b.request(ctx, "A run's page", http.MethodGet, "/runs/"+namespace+"/"+name, ""),
		b.request(ctx, "Its stream, resumed from the start", http.MethodPost, api+"/agents/support/runs", fmt.Sprintf(`{"resume":{"streamId":%q,"after":0}}`, name)),
		b.command(ctx, "logs", name),
	}, err
}

func (b *bench) withMessages(ctx context.Context, count int) ([]timed, error) {
	session, err := actions.OpenSession(ctx, b.alice, namespace, v1alpha1.AgentSessionSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}})
	body, encodingErr := json.Marshal(map[string]string{"message": "200 words", "sessionId": session.Name})
	if err := errors.Join(err, encodingErr); err != nil {
		return nil, err
	}
	_, err = repeat(count, func() error { return b.fetch(ctx, http.MethodPost, api+"/agents/support/runs", string(body)) })
	return []timed{
		b.request(ctx, "A chat's page", http.MethodGet, "/playground/"+namespace+"/"+session.Name, ""),
		b.request(ctx, "Its next answer", http.MethodPost, api+"/agents/support/runs", string(body)),
	}, err
}

func (b *bench) withApprovals(ctx context.Context, count int) ([]timed, error) {
	var pending v1alpha1.ToolApprovalList
	err := b.listPending(ctx, &pending)
	return []timed{b.request(ctx, "The inbox", http.MethodGet, "/", ""), b.command(ctx, "list", ""), b.command(ctx, "audit", "")},
		errors.Join(err, b.ask(ctx, count-len(pending.Items)))
}
