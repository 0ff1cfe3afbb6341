// Command temporal times the same shape of run on Temporal's dev server, and prints the result as JSON:
// a model activity, an approval signal, a tool activity, a model activity.
//
// It errs in Temporal's favour. The activities return at once, with no HTTP to a model or a tool, nobody's
// rights are checked, and the client learns of the hold and the call in its own process.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"
)

var (
	samples = flag.Int("samples", 60, "timed decisions")
	idle    = flag.Duration("idle", 250*time.Millisecond, "rest before each")
	runs    = flag.Int("runs", 1000, "whole runs to time")
	clients = flag.Int("clients", 32, "clients at once")
)

const queue, approval = "agents", "approval"

// steps holds, for each run, a channel that gets the time of each of its activities.
var steps sync.Map

func note(run string) {
	box, _ := steps.Load(run)
	select {
	case box.(chan time.Time) <- time.Now():
	default:
	}
}

func model(_ context.Context, run string) (string, error) {
	note(run)
	return `{"orderId":"42","amount":500}`, nil
}

func tool(_ context.Context, run, _ string) (string, error) {
	note(run)
	return "refunded", nil
}

func agent(ctx workflow.Context, run string) error {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	var args string
	if err := workflow.ExecuteActivity(ctx, model, run).Get(ctx, &args); err != nil {
		return err
	}
	workflow.GetSignalChannel(ctx, approval).Receive(ctx, nil)
	if err := workflow.ExecuteActivity(ctx, tool, run, args).Get(ctx, nil); err != nil {
		return err
	}
	return workflow.ExecuteActivity(ctx, model, run).Get(ctx, nil)
}

// wholeRun gives the time from sending the signal to the tool starting.
func wholeRun(ctx context.Context, c client.Client, name string, rest time.Duration) (time.Duration, error) {
	step := make(chan time.Time, 3)
	steps.Store(name, step)
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: name, TaskQueue: queue}, agent, name)
	if err != nil {
		return 0, err
	}
	<-step
	time.Sleep(rest)
	sent := time.Now()
	if err := c.SignalWorkflow(ctx, name, "", approval, true); err != nil {
		return 0, err
	}
	return (<-step).Sub(sent), run.Get(ctx, nil)
}

func startServer(ctx context.Context, dir string) (*testsuite.DevServer, error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, err
	}
	return testsuite.StartDevServer(ctx, testsuite.DevServerOptions{
		ExistingPath: program, DBFilename: filepath.Join(dir, "temporal.db"), LogLevel: "never", Stdout: io.Discard, Stderr: io.Discard,
		ClientOptions: &client.Options{Logger: temporallog.NewStructuredLogger(slog.New(slog.DiscardHandler))},
		ExtraArgs: []string{
			"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL",
			"--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
			"--dynamic-config-value=matching.numTaskqueueReadPartitions=1", "--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
			"--dynamic-config-value=frontend.enableServerVersionCheck=false",
		},
	})
}

func measure(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "holdpoint-peer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := startServer(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Stop() //nolint:errcheck // its data is thrown away
	w := worker.New(server.Client(), queue, worker.Options{MaxConcurrentWorkflowTaskPollers: 16, MaxConcurrentActivityTaskPollers: 16})
	w.RegisterWorkflow(agent)
	w.RegisterActivity(model)
	w.RegisterActivity(tool)
	err = w.Start()
	defer w.Stop()

	var result struct {
		Decisions   []time.Duration
		RunsASecond float64
	}
	for i := -20; i < *samples && err == nil; i++ { // the first warm it up
		var took time.Duration
		if took, err = wholeRun(ctx, server.Client(), fmt.Sprint("timed", i), *idle); i >= 0 {
			result.Decisions = append(result.Decisions, took)
		}
	}
	var group errgroup.Group
	group.SetLimit(*clients)
	start := time.Now()
	for i := range *runs {
		group.Go(func() error {
			_, err := wholeRun(ctx, server.Client(), fmt.Sprint("load", i), 0)
			return err
		})
	}
	err = errors.Join(err, group.Wait())
	result.RunsASecond = float64(*runs) / time.Since(start).Seconds()
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(result))
}

func main() {
	flag.Parse()
	if err := measure(context.Background()); err != nil {
		log.Fatal(err)
	}
}
