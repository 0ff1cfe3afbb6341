package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/kube"
)

const mebibyte = 1 << 20

// usage is what the manager, the API server and etcd have used so far.
type usage struct{ goroutines, memory, cpu, requests, serverMemory, etcdSize float64 }

func (b *bench) usage(ctx context.Context) (u usage, err error) {
	note := func(value float64, problem error) float64 {
		err = errors.Join(err, problem)
		return value
	}
	// One scrape, since each is work for the manager.
	scraped, err := scrape(ctx, http.DefaultClient, b.cluster.MetricsURL())
	manager := func(name string) float64 { return scraped.sum(name, nil) }
	u = usage{
		goroutines: manager("go_goroutines"), memory: manager("process_resident_memory_bytes"), cpu: manager("process_cpu_seconds_total"),
		requests:     note(b.requests(ctx, func(string) bool { return true })),
		serverMemory: note(b.serverMetric(ctx, "process_resident_memory_bytes", nil)), etcdSize: note(b.serverMetric(ctx, "apiserver_storage_size_bytes", nil)),
	}
	return u, err
}

// paused has a cluster of its own, so that what it holds is the waiting runs and no more.
func (b *bench) paused(ctx context.Context) error {
	const settle, window = 12 * time.Second, 20 * time.Second // idle connections close in the first
	b, cleanUp, err := setUp(ctx, b.options)
	if err != nil {
		return err
	}
	defer cleanUp()
	quiet, quietErr := b.timeDecisions(ctx, "quiet", b.inRun(smallArgs, b.finishRun))
	time.Sleep(settle)
	none, noneErr := b.usage(ctx)
	approvals := make([]*v1alpha1.ToolApproval, b.waiting+1)
	_, err = b.inParallel(b.waiting, func(_, n int) (err error) {
		approvals[n], err = b.startRun(ctx, fmt.Sprint("paused-", n), smallArgs)
		return err
	})
	time.Sleep(settle)
	many, manyErr := b.usage(ctx)
	time.Sleep(window)
	later, laterErr := b.usage(ctx)
	crowded, crowdedErr := b.timeDecisions(ctx, "crowded", b.inRun(smallArgs, b.finishRun))
	if err := errors.Join(err, quietErr, noneErr, manyErr, laterErr, crowdedErr); err != nil {
		return err
	}
	row(fmt.Sprintf("With %d runs waiting: the manager's memory", b.waiting), fmt.Sprintf("%.0f MiB", later.memory/mebibyte), fmt.Sprintf("with none: %.0f MiB", none.memory/mebibyte), "")
	row("Its goroutines", fmt.Sprintf("%.0f", later.goroutines), fmt.Sprintf("with none: %.0f", none.goroutines), fmt.Sprintf("%.2f×", later.goroutines/none.goroutines))
	row(fmt.Sprintf("Its CPU and its API requests in %s", window),
		fmt.Sprintf("%.2f%% of a core, %.0f requests", 100*(later.cpu-many.cpu)/window.Seconds(), later.requests-many.requests), "", "")
	row("Decision to tool start", crowded.ours.String(), "with none: "+quiet.ours.String(), crowded.ours.over(quiet.ours))
	row("What a waiting run adds to the API server's memory, and to etcd's file", fmt.Sprintf("%.0f KiB, and %.0f KiB",
		(later.serverMemory-none.serverMemory)/1024/float64(b.waiting), (later.etcdSize-none.etcdSize)/1024/float64(b.waiting)), "", "")
	return b.restart(ctx, approvals[b.waiting/2])
}

// restart kills the manager, and sends one decision until the next one takes it.
func (b *bench) restart(ctx context.Context, approval *v1alpha1.ToolApproval) error {
	supervised, stop := context.WithCancel(ctx)
	defer stop()
	go b.cluster.Supervise(supervised) //nolint:errcheck // the wait below fails too
	before, beforeErr := b.requests(ctx, isWrite)
	text, readErr := os.ReadFile(filepath.Join(b.cluster.Dir, "manager.pid"))
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err := errors.Join(beforeErr, readErr, err); err != nil {
		return err
	}
	killed := time.Now()
	err = errors.Join(syscall.Kill(pid, syscall.SIGKILL), wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, false, func(ctx context.Context) (bool, error) {
		return actions.Decide(ctx, b.alice, approval, v1alpha1.Decision{Verdict: v1alpha1.Approve}) == nil, nil
	}))
	called, callErr := receive(ctx, b.called)
	time.Sleep(30 * time.Second) // for every run to be looked at
	after, afterErr := b.requests(ctx, isWrite)
	rested, restedErr := b.usage(ctx)
	if err := errors.Join(err, callErr, afterErr, restedErr); err != nil {
		return err
	}
	row("From killing that manager to the next one's first call", fmt.Sprintf("%.1f s", called.Sub(killed).Seconds()), "", "")
	row("API writes in the next 30 s, and its memory then", fmt.Sprintf("%.0f, and %.0f MiB", after-before, rested.memory/mebibyte), "that one run's own writes: 6", "")
	return nil
}

// deadline makes approvals that expire in the same second, and sees when each does.
func (b *bench) deadline(ctx context.Context) error {
	const count = 1000
	watcher, err := b.alice.Watch(ctx, &v1alpha1.ToolApprovalList{}, kube.FromAnyVersion(), client.InNamespace(namespace),
		client.MatchingFields{v1alpha1.FieldPhase: string(v1alpha1.RequestTimedOut)})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	due := time.Now().Unix() + 20
	if _, err = b.inParallel(count, func(_, n int) error {
		return b.alice.Create(ctx, &v1alpha1.ToolApproval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("due-", n)}, Spec: v1alpha1.ToolApprovalSpec{
			Tool: "ask.due", RequestSpec: v1alpha1.RequestSpec{ExpiresAfter: v1alpha1.Duration(fmt.Sprint(due-time.Now().Unix(), "s"))},
		}})
	}); err != nil {
		return err
	}
	var late timings
	for len(late) < count {
		event, err := receive(ctx, watcher.ResultChan())
		if approval, ok := event.Object.(*v1alpha1.ToolApproval); err != nil || !ok {
			return errors.Join(err, errors.New("the watch has ended"))
		} else if event.Type == watch.Added && approval.Spec.Tool == "ask.due" {
			late = append(late, time.Since(approval.Spec.ExpiresAt.Time))
		}
	}
	row(fmt.Sprintf("%d approvals with one deadline: the first and the last `TimedOut`", count),
		fmt.Sprintf("%.2f s and %.2f s after it", slices.Min(late).Seconds(), slices.Max(late).Seconds()), "", "")
	return nil
}

// runTurns makes a run of so many unheld writes, and waits for its end.
func (b *bench) runTurns(ctx context.Context, name string, turns int32) (*v1alpha1.AgentRun, error) {
	run, err := actions.Start(ctx, b.alice, client.ObjectKey{Namespace: namespace, Name: name},
		v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: fmt.Sprint(turns, " turns"), MaxTurns: turns + 1})
	if err == nil {
		_, err = receive(ctx, mailbox[struct{}](&b.finished, name))
	}
	return run, err
}

// longRun compares what the turns of one run store, by tenths of its journal.
func (b *bench) longRun(ctx context.Context) error {
	const longTurns = 200
	before, beforeErr := b.requests(ctx, isWrite)
	run, err := b.runTurns(ctx, "long", longTurns)
	after, afterErr := b.requests(ctx, isWrite)
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}
	if err := b.alice.Get(ctx, client.ObjectKeyFromObject(run), run); err != nil {
		return err
	}
	var tenths [10]int
	for i := range int(run.Status.Segments) - 1 { // the last is the closing words
		var segment v1alpha1.RunJournal
		if err := b.alice.Get(ctx, client.ObjectKey{Namespace: namespace, Name: fmt.Sprint(run.UID, "-", i)}, &segment); err != nil {
			return err
		}
		stored, _ := json.Marshal(segment) // it came as JSON
		tenths[10*i/(int(run.Status.Segments)-1)] += len(stored)
	}
	row(fmt.Sprintf("A run of %d turns, at %.1f writes a turn: bytes a turn, in its last tenth", longTurns, (after-before)/longTurns),
		strconv.Itoa(tenths[9]*10/longTurns), fmt.Sprint("in its first: ", tenths[0]*10/longTurns), fmt.Sprintf("%.2f×", float64(tenths[9])/float64(tenths[0])))
	return nil
}
