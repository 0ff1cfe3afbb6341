// Command perf times Holdpoint beside the bare API server, on one local cluster
// with etcd's fsync on. Read the ratios: the times depend on the machine.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"time"
)

type options struct {
	samples, runs, clients, waiting, streams, pending int
	idle                                              time.Duration
	bin, only, pprof, chart                           string
	sessions                                          bool
}

func main() {
	var o options
	flag.IntVar(&o.samples, "samples", 60, "timed decisions for each size of arguments")
	flag.DurationVar(&o.idle, "idle", 250*time.Millisecond, "rest before each timed request")
	flag.IntVar(&o.runs, "runs", 1000, "whole runs to time")
	flag.IntVar(&o.clients, "clients", 32, "clients that start and approve runs at once")
	flag.IntVar(&o.waiting, "waiting", 10000, "runs to leave paused")
	flag.IntVar(&o.streams, "streams", 1000, "streams to leave open")
	flag.IntVar(&o.pending, "pending", 10000, "approvals that wait while lists are timed")
	flag.StringVar(&o.bin, "bin", "bin", "folder with the built manager and CLI")
	flag.StringVar(&o.only, "only", "", "regular expression for the measures to take: latency, throughput, temporal, calls, gateway, channels, policy, turns, deadline, cli, streams, waiting, inbox, tenfold")
	flag.StringVar(&o.pprof, "pprof", "", "address for the manager to serve profiles on")
	flag.StringVar(&o.chart, "chart", "", "SVG file to draw the comparison with Temporal in")
	flag.BoolVar(&o.sessions, "sessions", false, "make the runs' tool server issue MCP session ids; the Temporal peer cannot call such a server")
	flag.Parse()
	if err := measure(o); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func measure(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	b, cleanUp, err := setUp(ctx, o)
	if err != nil {
		return err
	}
	defer cleanUp()
	fmt.Printf("%d cores for everything; the model is scripted and instant.\n\n| Measure | Holdpoint | Beside | Ratio |\n|---|---|---|---|\n", runtime.NumCPU())
	for _, m := range []struct {
		name string
		take func(context.Context) error
	}{
		{"latency", b.latency}, {"throughput", b.throughput}, {"temporal", b.temporal}, {"calls", b.calls}, {"gateway", b.gateway},
		{"channels", b.channels}, {"policy", b.judging}, {"turns", b.longRun}, {"deadline", b.deadline}, {"cli", b.commands},
		{"streams", b.openStreams}, {"waiting", b.paused}, {"inbox", b.inbox}, {"tenfold", b.tenfold},
	} {
		if only.MatchString(m.name) {
			if err := m.take(ctx); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return nil
}

func row(measure, ours, beside, ratio string) {
	fmt.Printf("| %s | %s | %s | %s |\n", measure, ours, beside, ratio)
}

type timings []time.Duration

func repeat(count int, work func() error) (timings, error) {
	var times timings
	for range count {
		start := time.Now()
		if err := work(); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start))
	}
	return times, nil
}

func (t timings) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(t))[int(q*float64(len(t)-1))]
}

func (t timings) String() string {
	return fmt.Sprintf("%.1f ms (p95 %.1f)", t.quantile(0.5).Seconds()*1000, t.quantile(0.95).Seconds()*1000)
}

func (t timings) over(floor timings) string {
	return fmt.Sprintf("%.1f×", t.quantile(0.5).Seconds()/floor.quantile(0.5).Seconds())
}
