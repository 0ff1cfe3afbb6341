// Command temporal times the same shape of run on Temporal's dev server, and prints the result as JSON:
// a model activity, an approval signal, a tool activity, a model activity.
//
// The activities call the model and the tool that Holdpoint is timed with. It errs in Temporal's favour: those
// are bare requests with no SDK, nobody's rights are checked, and the client learns of the hold in its own process.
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
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"
)

var (
	samples  = flag.Int("samples", 60, "timed decisions")
	idle     = flag.Duration("idle", 250*time.Millisecond, "rest before each")
	runs     = flag.Int("runs", 1000, "whole runs to time")
	clients  = flag.Int("clients", 32, "clients at once")
	toolURL  = flag.String("tool", "", "the benchmark's MCP server")
	modelURL = flag.String("model", "", "the base URL of the benchmark's model")
)

const queue, approval = "agents", "approval"

// held has, for each run, a channel that is closed when its model has asked for the tool.
var held sync.Map

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

func post(ctx context.Context, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", temporal.NewNonRetryableApplicationError(string(reply), response.Status, nil)
	}
	return string(reply), err
}

const args = `{"orderId":"42","amount":500}`

func model(ctx context.Context, run string) (string, error) {
	reply, err := post(ctx, *modelURL+"/chat/completions", fmt.Sprintf(
		`{"model":"scripted","messages":[{"role":"user","content":%q}],"tools":[{"type":"function","function":{"name":"refund","parameters":{"type":"object","properties":{}}}}]}`, args))
	if hold, first := held.LoadAndDelete(run); first {
		close(hold.(chan struct{}))
	}
	return reply, err
}

// tool gives the time at which the tool received the call, by the tool's own account.
func tool(ctx context.Context) (time.Time, error) {
	body, err := post(ctx, *toolURL, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":`+args+`}}`)
	if err != nil {
		return time.Time{}, err
	}
	var reply struct {
		Result struct{ Content [1]struct{ Text time.Time } }
	}
	err = json.Unmarshal([]byte(body), &reply)
	return reply.Result.Content[0].Text, err
}

func agent(ctx workflow.Context, run string) (called time.Time, err error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	if err := workflow.ExecuteActivity(ctx, model, run).Get(ctx, nil); err != nil {
		return called, err
	}
	workflow.GetSignalChannel(ctx, approval).Receive(ctx, nil)
	if err := workflow.ExecuteActivity(ctx, tool).Get(ctx, &called); err != nil {
		return called, err
	}
	return called, workflow.ExecuteActivity(ctx, model, run).Get(ctx, nil)
}

// wholeRun gives the time from sending the signal to the tool starting.
func wholeRun(ctx context.Context, c client.Client, name string, rest time.Duration) (time.Duration, error) {
	hold := make(chan struct{})
	held.Store(name, hold)
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: name, TaskQueue: queue}, agent, name)
	if err != nil {
		return 0, err
	}
	<-hold
	time.Sleep(rest)
	sent := time.Now()
	if err := c.SignalWorkflow(ctx, name, "", approval, true); err != nil {
		return 0, err
	}
	var called time.Time
	err = run.Get(ctx, &called)
	return called.Sub(sent), err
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
