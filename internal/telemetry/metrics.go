// Package telemetry is the manager's metrics and spans. Neither ever holds a prompt, an argument or a result.
package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: "holdpoint_" + name, Help: help}, labels)
}

// Each event is counted on one replica, so these are to be summed.
var (
	Verdicts        = counter("verdicts_total", "Calls that the gate has judged, by what it made of them.", "verdict")
	Calls           = counter("calls_total", "Calls that were let through, by how they ended.", "outcome")
	Resolutions     = counter("resolutions_total", "Approvals and questions that have ended, by phase.", "phase")
	Refusals        = counter("admission_refusals_total", "Writes that admission has refused, by resource and HTTP status.", "resource", "code")
	ChannelFailures = counter("channel_failures_total", "Tries to send a message that have failed.", "channel")
	Tokens          = counter("tokens_total", "Tokens that models have reported using.", "namespace", "direction")
	CachedTokens    = counter("cached_tokens_total", "Input tokens that providers have read from their caches.", "namespace")

	TimeToDecide = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name: "holdpoint_time_to_decide_seconds", Help: "From a request being raised to people settling it.",
		Buckets: []float64{5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600},
	})
)

func init() {
	// An alert on an increase misses the first of a series that starts at one.
	for _, outcome := range []v1alpha1.ExecutionState{v1alpha1.ExecutionSucceeded, v1alpha1.ExecutionFailed, v1alpha1.ExecutionUnknown, v1alpha1.ExecutionRefused} {
		Calls.WithLabelValues(string(outcome))
	}
	Resolutions.WithLabelValues(string(v1alpha1.RequestTimedOut))
}

var (
	pendingDesc = prometheus.NewDesc("holdpoint_pending_requests", "Approvals and questions that wait for a person.", []string{"namespace"}, nil)
	oldestDesc  = prometheus.NewDesc("holdpoint_oldest_pending_seconds", "How long the oldest of them has waited.", []string{"namespace"}, nil)
	storedDesc  = prometheus.NewDesc("holdpoint_stored_objects", "Objects in the cluster. RunJournal counts the segments of runs.", []string{"kind"}, nil)
)

// Census counts what the leader's cache holds, at each scrape.
type Census struct{ Cache client.Reader }

// Start implements manager.Runnable.
func (c Census) Start(context.Context) error { return metrics.Registry.Register(c) }

// Describe implements prometheus.Collector.
func (Census) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{pendingDesc, oldestDesc, storedDesc} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (c Census) Collect(out chan<- prometheus.Metric) {
	var (
		runs      v1alpha1.AgentRunList
		approvals v1alpha1.ToolApprovalList
		questions v1alpha1.ToolQuestionList
		segments  int
	)
	for _, list := range []client.ObjectList{&runs, &approvals, &questions} {
		if err := c.Cache.List(context.Background(), list, client.UnsafeDisableDeepCopy); err != nil {
			out <- prometheus.NewInvalidMetric(storedDesc, err)
			return
		}
	}
	pending, oldest := map[string]int{}, map[string]time.Duration{}
	note := func(request v1alpha1.Request) {
		if namespace := request.GetNamespace(); v1alpha1.IsPending(request) {
			pending[namespace]++
			oldest[namespace] = max(oldest[namespace], time.Since(request.RequestSpec().RequestedAt.Time))
		}
	}
	for i := range approvals.Items {
		note(&approvals.Items[i])
	}
	for i := range questions.Items {
		note(&questions.Items[i])
	}
	for i := range runs.Items {
		segments += int(runs.Items[i].Status.Segments)
	}
	for namespace, count := range pending {
		out <- prometheus.MustNewConstMetric(pendingDesc, prometheus.GaugeValue, float64(count), namespace)
		out <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, oldest[namespace].Seconds(), namespace)
	}
	for kind, count := range map[string]int{
		v1alpha1.KindAgentRun: len(runs.Items), v1alpha1.KindToolApproval: len(approvals.Items), v1alpha1.KindToolQuestion: len(questions.Items), v1alpha1.KindRunJournal: segments,
	} {
		out <- prometheus.MustNewConstMetric(storedDesc, prometheus.GaugeValue, float64(count), kind)
	}
}
