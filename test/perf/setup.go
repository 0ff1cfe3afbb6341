package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/devcluster"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/scripted"
)

const namespace = devcluster.Namespace

// bench is a cluster with one agent, whose model calls one held tool with its prompt as the arguments.
// A prompt such as "20 turns" or "1000 words" gets that instead.
type bench struct {
	options
	cluster           *devcluster.Cluster
	alice             client.WithWatch
	toolURL, modelURL string
	// called gets the time of each call, when someone is listening.
	called chan time.Time
	// Each of these holds a channel for each run's name.
	held, finished sync.Map
	// These are kept from earlier measures, for later ones to stand beside.
	decisions   timings
	runsASecond float64
}

const manifests = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bares.perf.holdpoint.dev}
spec:
  group: perf.holdpoint.dev
  scope: Namespaced
  names: {kind: Bare, plural: bares}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, properties: {
      spec: {type: object, properties: {args: {type: string}}}, status: {type: object, properties: {count: {type: integer}}}}}}
---
apiVersion: holdpoint.dev/v1alpha1
kind: ToolServer
metadata: {name: shop}
spec:
  mcp: {url: %q}
  rules: [{tools: [refund], when: args.amount > 100, approval: Requester, titleExpression: "'Refund %%s'.format([args.amount])"}]
---
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata: {name: support}
spec: {model: {baseURL: %q, name: scripted}, toolServerRefs: [{name: shop}]}
`

func setUp(ctx context.Context, o options) (*bench, func(), error) {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "holdpoint-perf-")
	if err != nil {
		return nil, nil, err
	}
	b := &bench{options: o, called: make(chan time.Time, 1)}
	if b.bin, err = filepath.Abs(o.bin); err != nil {
		return nil, nil, err
	}
	manager := []string{filepath.Join(b.bin, "manager"), "--pprof-address=" + o.pprof}
	if b.cluster, err = devcluster.Start(ctx, devcluster.Options{Dir: dir, Manager: manager, Progress: os.Stderr}); err != nil {
		return nil, nil, err
	}
	tool, model := httptest.NewServer(b.tool()), httptest.NewServer(scripted.Model{Script: script})
	b.toolURL, b.modelURL = tool.URL, model.URL+"/v1"
	cleanUp := func() {
		b.cluster.Stop()
		_ = os.RemoveAll(dir)
	}
	b.alice, err = kube.NewClient(b.cluster.Config("alice"))
	err = errors.Join(err, manifest.ApplyYAML(ctx, b.cluster.Admin, namespace, fmt.Sprintf(manifests, b.toolURL, b.modelURL)))
	if err == nil {
		err = errors.Join(b.watch(ctx, &v1alpha1.AgentRunList{}, "Succeeded"), b.watch(ctx, &v1alpha1.ToolApprovalList{}, "Pending"))
	}
	for i := 0; i < 20 && err == nil; i++ { // warms every connection and cache
		err = b.wholeRun(ctx, fmt.Sprint("warm-", i))
	}
	if err != nil {
		cleanUp()
		return nil, nil, err
	}
	return b, cleanUp, nil
}

func script(c scripted.Conversation) scripted.Reply {
	var (
		count int
		unit  string
	)
	_, _ = fmt.Sscan(c.Prompt, &count, &unit) // any other prompt is the arguments of one held call
	if unit == "words" {
		return scripted.Reply{Text: strings.Repeat("word ", count)}
	}
	if unit == "turns" && len(c.Turns) < count {
		return scripted.Reply{Calls: []scripted.Call{{ID: "call_1", Name: "refund", Args: fmt.Sprintf(`{"orderId":"%03d","amount":5}`, len(c.Turns))}}}
	} else if len(c.Turns) > 0 {
		return scripted.Reply{Text: "done"}
	}
	return scripted.Reply{Calls: []scripted.Call{{ID: "call_1", Name: "refund", Args: c.Prompt}}}
}

func (b *bench) tool() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	server.AddTool(&mcp.Tool{Name: "refund", InputSchema: json.RawMessage(`{"type":"object","properties":{"amount":{"type":"number"}}}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			now := time.Now()
			select {
			case b.called <- now:
			default:
			}
			// The peer is another process, and learns the time from the result.
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: now.Format(time.RFC3339Nano)}}}, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: !b.sessions, JSONResponse: true})
}

func mailbox[T any](boxes *sync.Map, name string) chan T {
	box, _ := boxes.LoadOrStore(name, make(chan T, 1))
	return box.(chan T)
}

func receive[T any](ctx context.Context, box <-chan T) (value T, err error) {
	select {
	case value = <-box:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	case <-time.After(2 * time.Minute):
		return value, errors.New("gave up waiting")
	}
}

// watch passes on each new approval and each finished run, as a client would learn of them.
func (b *bench) watch(ctx context.Context, list client.ObjectList, phase string) error {
	watcher, err := b.alice.Watch(ctx, list, kube.FromAnyVersion(), client.InNamespace(namespace), client.MatchingFields{v1alpha1.FieldPhase: phase})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			if event.Type == watch.Added {
				b.deliver(event.Object)
			}
		}
		// The API server drops a watcher that falls behind in a burst.
		_ = b.watch(ctx, list, phase) // which fails once the cluster has stopped
	}()
	return nil
}

func (b *bench) deliver(object runtime.Object) {
	switch object := object.(type) {
	case *v1alpha1.ToolApproval:
		name := gatewayMailbox
		if object.Spec.RunRef != nil {
			name = object.Spec.RunRef.Name
		}
		select {
		case mailbox[*v1alpha1.ToolApproval](&b.held, name) <- object:
		default: // a new watch has told of it again, or nobody waits for it
		}
	case *v1alpha1.AgentRun:
		live.Signal(mailbox[struct{}](&b.finished, object.Name))
	}
}

const smallArgs = `{"orderId":"42","amount":500}`

func (b *bench) startRun(ctx context.Context, name, args string) (*v1alpha1.ToolApproval, error) {
	spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: args}
	if _, err := actions.Start(ctx, b.alice, client.ObjectKey{Namespace: namespace, Name: name}, spec); err != nil {
		return nil, err
	}
	approval, err := receive(ctx, mailbox[*v1alpha1.ToolApproval](&b.held, name))
	if err != nil {
		var run v1alpha1.AgentRun
		readErr := b.alice.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &run)
		return nil, errors.Join(fmt.Errorf("%w for the approval of run %s, whose status is %+v", err, name, run.Status), readErr)
	}
	return approval, nil
}

func (b *bench) finishRun(ctx context.Context, approval *v1alpha1.ToolApproval) error {
	if err := actions.Decide(ctx, b.alice, approval, v1alpha1.Decision{Verdict: v1alpha1.Approve}); err != nil {
		return err
	}
	_, err := receive(ctx, mailbox[struct{}](&b.finished, approval.Spec.RunRef.Name))
	return err
}

func (b *bench) wholeRun(ctx context.Context, name string) error {
	approval, err := b.startRun(ctx, name, smallArgs)
	if err != nil {
		return err
	}
	return b.finishRun(ctx, approval)
}
