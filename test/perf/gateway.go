package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

const gatewayManifests = `
{apiVersion: holdpoint.dev/v1alpha1, kind: ToolServer, metadata: {name: files}, spec: {mcp: {url: %q}, rules: [{tools: [read], effect: Read}, {tools: [append], approval: None}]}}
---
{apiVersion: holdpoint.dev/v1alpha1, kind: Agent, metadata: {name: front}, spec: {toolServerRefs: [{name: files}], gateway: {hold: 10m}}}
`

// filesServer serves read, write and append, which give as many bytes as they are asked for, among other tools, and counts its connections.
func filesServer(connections *atomic.Int64, tools int) *httptest.Server {
	server, line := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil), "Order 42 was sent to \"Main Street\" on a Tuesday, in two parcels.\n"
	names := []string{"read", "write", "append"}
	for len(names) < tools {
		names = append(names, fmt.Sprint("other_", len(names)))
	}
	for _, name := range names {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				var args struct{ Size int }
				err := json.Unmarshal(request.Params.Arguments, &args)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat(line, args.Size/len(line))}}}, err
			})
	}
	files := httptest.NewUnstartedServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
	files.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	files.Start()
	return files
}

// callTool sends a bare request, so that no client's decoding hides what the gateway adds.
func (b *bench) callTool(ctx context.Context, url, tool, args string) (io.ReadCloser, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(
		fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, args)))
	request.Header = http.Header{
		"Authorization": {"Bearer " + b.cluster.Secret("alice")}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (b *bench) read(ctx context.Context, url string, size int) error {
	return b.callForBytes(ctx, url, "read", size)
}

// callForBytes calls a tool of filesServer, and checks the size of its result.
func (b *bench) callForBytes(ctx context.Context, url, tool string, size int) error {
	body, err := b.callTool(ctx, url, tool, fmt.Sprintf(`{"size":%d}`, size))
	if err != nil {
		return err
	}
	defer body.Close()
	if got, err := io.Copy(io.Discard, body); err != nil || got < int64(size)*9/10 {
		return errors.Join(fmt.Errorf("%s gave %d bytes", url, got), err)
	}
	return nil
}

// gatewayMailbox gets the approvals of holdAtGateway, which have no run to be named by.
const gatewayMailbox = "the gateway"

func (b *bench) holdAtGateway(ctx context.Context, name string) (finish func() error, err error) {
	body, err := b.callTool(ctx, b.cluster.URL()+"/mcp/"+namespace+"/support", "refund", fmt.Sprintf(`{"orderId":%q,"amount":500}`, name))
	if err != nil {
		return nil, err
	}
	approval, err := receive(ctx, mailbox[*v1alpha1.ToolApproval](&b.held, gatewayMailbox))
	return func() error {
		defer body.Close()
		err := actions.Decide(ctx, b.alice, approval, v1alpha1.Decision{Verdict: v1alpha1.Approve})
		if err == nil {
			_, err = io.Copy(io.Discard, body)
		}
		return err
	}, err
}

func (b *bench) gateway(ctx context.Context) error {
	var connections atomic.Int64
	files, front := filesServer(&connections, 3), b.cluster.URL()+"/mcp/"+namespace+"/front"
	defer files.Close()
	if err := manifest.ApplyYAML(ctx, b.cluster.Admin, namespace, fmt.Sprintf(gatewayManifests, files.URL)); err != nil {
		return err
	}
	if err := until(ctx, func() bool { // or the Agent's status would count as a call's write
		var agent v1alpha1.Agent
		return b.alice.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "front"}, &agent) == nil &&
			meta.IsStatusConditionTrue(agent.Status.Conditions, v1alpha1.ConditionReady) && b.read(ctx, front, 1<<10) == nil
	}); err != nil {
		return err
	}
	for _, size := range []struct {
		name         string
		bytes, calls int
	}{{"1 KiB", 1 << 10, 2000}, {"1 MiB", 1 << 20, 200}} {
		var ours, direct timings
		writes, beforeErr := b.requests(ctx, isWrite)
		opened := connections.Load()
		for range size.calls {
			through, err := repeat(1, func() error { return b.read(ctx, front, size.bytes) })
			straight, directErr := repeat(1, func() error { return b.read(ctx, files.URL, size.bytes) })
			if err := errors.Join(err, directErr); err != nil {
				return err
			}
			ours, direct = append(ours, through...), append(direct, straight...)
		}
		after, afterErr := b.requests(ctx, isWrite)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return err
		}
		row(fmt.Sprintf("An unheld read through the gateway, with a result of %s", size.name),
			fmt.Sprintf("%s; %.0f API writes and %d new connections in %d calls", ours, after-writes, connections.Load()-opened, size.calls),
			"straight to the server: "+direct.String(), fmt.Sprintf("+%.1f ms", (ours.quantile(0.5)-direct.quantile(0.5)).Seconds()*1000))
	}
	if err := b.unheldWrites(ctx, front, files.URL); err != nil {
		return err
	}
	return b.heldCallers(ctx, front)
}

// unheldWrites times writes that no rule holds. Each has arguments of its own, and so a log of its own.
func (b *bench) unheldWrites(ctx context.Context, front, direct string) error {
	const calls = 300
	var ours, straight timings
	before, beforeErr := b.requests(ctx, isWrite)
	for n := range calls {
		timeAppend := func(url string) (timings, error) {
			return repeat(1, func() error { return b.callForBytes(ctx, url, "append", 1<<10+n) })
		}
		through, err := timeAppend(front)
		bare, directErr := timeAppend(direct)
		if err := errors.Join(err, directErr); err != nil {
			return err
		}
		ours = append(ours, through...)
		straight = append(straight, bare...)
	}
	after, afterErr := b.requests(ctx, isWrite)
	row("An unheld write through the gateway, with a result of 1 KiB", fmt.Sprintf("%s; %.1f API writes a call", ours, (after-before)/calls),
		"straight to the server: "+straight.String(), fmt.Sprintf("+%.1f ms", (ours.quantile(0.5)-straight.quantile(0.5)).Seconds()*1000))
	return errors.Join(beforeErr, afterErr)
}

func (b *bench) heldCallers(ctx context.Context, front string) error {
	const callers, window = 1000, 6 * time.Second // longer than between two reports of progress
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if _, err := b.inParallel(callers, func(_, n int) error {
		_, err := b.callTool(ctx, front, "write", fmt.Sprintf(`{"size":%d}`, n)) // it returns once the call is held
		return err
	}); err != nil {
		return err
	}
	time.Sleep(time.Second)
	count := func() (float64, error) {
		return b.serverMetric(ctx, "apiserver_request_total", func(labels string) bool {
			return !isWatch(labels) && (strings.Contains(labels, `group="holdpoint.dev"`) || strings.Contains(labels, `reviews"`))
		})
	}
	before, beforeErr := count()
	time.Sleep(window)
	after, afterErr := count()
	row(fmt.Sprintf("API requests and reviews in %s, with %d callers held at the gateway", window, callers), fmt.Sprintf("%.0f", after-before), "", "")
	return errors.Join(beforeErr, afterErr, b.cluster.Admin.Delete(ctx, &v1alpha1.ToolServer{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "files"}}))
}

func until(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
}
