package main

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/holdpoint/holdpoint/internal/devcluster"
)

// metrics is a page of Prometheus's text format.
type metrics string

func scrape(ctx context.Context, httpClient *http.Client, url string) (metrics, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return metrics(text), err
}

// sum adds up the series of one metric whose labels pass keep.
func (m metrics) sum(name string, keep func(labels string) bool) (sum float64) {
	for line := range strings.Lines(string(m)) {
		if rest, ok := strings.CutPrefix(line, name); ok && (rest[0] == '{' || rest[0] == ' ') && (keep == nil || keep(rest)) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndex(rest, " "):]), 64)
			sum += value
		}
	}
	return sum
}

// requests is the API server's own count of the requests for our kinds that pass keep.
func (b *bench) requests(ctx context.Context, keep func(labels string) bool) (float64, error) {
	return b.ourKindsMetric(ctx, "apiserver_request_total", func(labels string) bool { return !isWatch(labels) && keep(labels) })
}

func isWatch(labels string) bool { return strings.Contains(labels, `verb="WATCH"`) }

func (b *bench) ourKindsMetric(ctx context.Context, name string, keep func(labels string) bool) (float64, error) {
	return b.serverMetric(ctx, name, func(labels string) bool { return strings.Contains(labels, `group="holdpoint.dev"`) && keep(labels) })
}

func (b *bench) serverMetric(ctx context.Context, name string, keep func(labels string) bool) (float64, error) {
	config := b.cluster.Config(devcluster.Admin)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return 0, err
	}
	scraped, err := scrape(ctx, httpClient, config.Host+"/metrics")
	return scraped.sum(name, keep), err
}
