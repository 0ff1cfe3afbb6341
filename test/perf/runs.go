package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/kube"
)

// newBare makes a custom resource with no webhook, rule or controller: the API server's floor.
func (b *bench) newBare(ctx context.Context, args string) (*unstructured.Unstructured, error) {
	bare := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "perf.holdpoint.dev/v1", "kind": "Bare", "spec": map[string]any{"args": args},
		"metadata": map[string]any{"namespace": namespace, "generateName": "bare-"},
	}}
	return bare, b.cluster.Admin.Create(ctx, bare)
}

func (b *bench) patchBare(ctx context.Context, bare *unstructured.Unstructured, count int) error {
	return b.cluster.Admin.Status().Patch(ctx, bare, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"count":%d}}`, count)))
}

func (b *bench) latency(ctx context.Context) error {
	var noise strings.Builder
	for noise.Len() < 100<<10 {
		noise.WriteString(rand.Text())
	}
	return errors.Join(
		b.decisionToTool(ctx, "Decision to tool start", "small", b.inRun(smallArgs, b.finishRun)),
		b.decisionToTool(ctx, "The same through the HTTP API", "http", b.inRun(smallArgs, b.finishOverHTTP)),
		b.decisionToTool(ctx, "The same for a call that waits at the gateway", "gateway", holding{smallArgs, b.holdAtGateway}),
		b.decisionToTool(ctx, "The same with 100 KiB of arguments", "large", b.inRun(`{"amount":500,"note":"`+noise.String()+`"}`, b.finishRun)),
	)
}

// holding is a way to have a call held. Its finish approves the call, and waits for the end.
type holding struct {
	args  string
	start func(ctx context.Context, name string) (finish func() error, err error)
}

func (b *bench) inRun(args string, finish func(context.Context, *v1alpha1.ToolApproval) error) holding {
	return holding{args, func(ctx context.Context, name string) (func() error, error) {
		approval, err := b.startRun(ctx, name, args)
		return func() error { return finish(ctx, approval) }, err
	}}
}

type decisionTimes struct{ ours, floor timings }

func (b *bench) decisionToTool(ctx context.Context, measure, prefix string, way holding) error {
	times, err := b.timeDecisions(ctx, prefix, way)
	if err != nil {
		return err
	}
	if b.decisions == nil {
		b.decisions = times.ours
	}
	row(measure, times.ours.String(), "status patch to watch event: "+times.floor.String(), times.ours.over(times.floor))
	return nil
}

// timeDecisions takes turns with the floor, so that both see the same machine.
func (b *bench) timeDecisions(ctx context.Context, prefix string, way holding) (times decisionTimes, err error) {
	bare, err := b.newBare(ctx, way.args)
	if err != nil {
		return times, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(bare.GroupVersionKind())
	watcher, err := b.cluster.Admin.Watch(ctx, list, kube.FromAnyVersion(), client.InNamespace(namespace), client.MatchingFields{"metadata.name": bare.GetName()})
	if err != nil {
		return times, err
	}
	defer watcher.Stop()
	seen := make(chan time.Time, 1)
	go func() {
		for range watcher.ResultChan() {
			seen <- time.Now()
		}
	}()
	<-seen

	timed := func(into *timings, arrived chan time.Time, send func() error) error {
		time.Sleep(b.idle)
		for len(arrived) > 0 {
			<-arrived
		}
		sent := time.Now()
		if err := send(); err != nil {
			return err
		}
		at, err := receive(ctx, arrived)
		*into = append(*into, at.Sub(sent))
		return err
	}
	for i := range b.samples {
		finish, err := way.start(ctx, fmt.Sprint(prefix, "-", i))
		if err != nil {
			return times, err
		}
		if err := errors.Join(
			timed(&times.floor, seen, func() error { return b.patchBare(ctx, bare, i+1) }),
			timed(&times.ours, b.called, finish),
		); err != nil {
			return times, err
		}
	}
	return times, nil
}

// inParallel does work total times, on as many clients as asked for, and gives the rate.
func (b *bench) inParallel(total int, work func(client, n int) error) (float64, error) {
	var (
		next    atomic.Int64
		clients errgroup.Group
	)
	start := time.Now()
	for client := range b.clients {
		clients.Go(func() error {
			for n := int(next.Add(1)); n <= total; n = int(next.Add(1)) {
				if err := work(client, n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := clients.Wait()
	return float64(total) / time.Since(start).Seconds(), err
}

// isWrite leaves out what admission could not be asked about, while no manager ran.
func isWrite(labels string) bool {
	return !strings.Contains(labels, `code="500"`) && !strings.Contains(labels, `verb="GET"`) && !strings.Contains(labels, `verb="LIST"`)
}

// tenBareWrites is the least that a run can cost: its five creations and five updates, of 1 KiB each, with nobody watching.
func (b *bench) tenBareWrites(ctx context.Context) error {
	for range 5 {
		bare, err := b.newBare(ctx, strings.Repeat("x", 1<<10))
		if err == nil {
			err = b.patchBare(ctx, bare, 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) throughput(ctx context.Context) error {
	bares := make([]*unstructured.Unstructured, b.clients)
	for i := range bares {
		var err error
		if bares[i], err = b.newBare(ctx, smallArgs); err != nil {
			return err
		}
	}
	patches, err := b.inParallel(5*b.runs, func(client, n int) error { return b.patchBare(ctx, bares[client], n) })
	floor, floorErr := b.inParallel(b.runs, func(int, int) error { return b.tenBareWrites(ctx) })
	before, beforeErr := b.requests(ctx, isWrite)
	runs, runErr := b.inParallel(b.runs, func(_, n int) error { return b.wholeRun(ctx, fmt.Sprint("load-", n)) })
	after, afterErr := b.requests(ctx, isWrite)
	if err := errors.Join(err, floorErr, beforeErr, runErr, afterErr); err != nil {
		return err
	}
	b.runsASecond = runs
	row(fmt.Sprintf("Runs a second at %d clients, one approval each", b.clients), fmt.Sprintf("%.0f", runs),
		fmt.Sprintf("status patches a second: %.0f", patches), fmt.Sprintf("%.0f patches a run", patches/runs))
	row("The same", fmt.Sprintf("%.0f", runs), fmt.Sprintf("a run's ten writes alone, on bare resources: %.0f", floor), fmt.Sprintf("%.2f×", runs/floor))
	row("API writes a run, Events and access reviews aside", fmt.Sprintf("%.2f", (after-before)/float64(b.runs)), "the design's floor: 10",
		fmt.Sprintf("%.2f×", (after-before)/float64(b.runs)/10))
	return nil
}
