package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"
)

// Trace sends spans to where OpenTelemetry's variables say, until stop is called.
func Trace(ctx context.Context) (stop func(context.Context) error, err error) {
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "holdpoint")), resource.WithFromEnv())
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service), sdktrace.WithIDGenerator(ids{}))
	otel.SetTracerProvider(provider)
	return provider.Shutdown, err
}

// Span is something that has ended. None is kept open, since a run can outlast any manager.
type Span struct {
	Name  string
	Start time.Time
	// Run is the UID of its run, if it has one. IsRun is true for the run's own span.
	Run   types.UID
	IsRun bool
	// Result is its phase or outcome, and Failed true if that is an error.
	Result string
	Failed bool
	// Facts become attributes.
	Facts map[string]string
}

// rootOf gives a run the same trace and the same root on every manager.
func rootOf(run types.UID) trace.SpanContextConfig {
	sum := sha256.Sum256([]byte(run))
	return trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled}
}

type runKey struct{}

// End records the span as ending now. It does nothing unless Trace has been called.
func (s Span) End() {
	ctx := context.Background()
	if s.IsRun {
		ctx = context.WithValue(ctx, runKey{}, s.Run)
	} else if s.Run != "" {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(rootOf(s.Run)))
	}
	_, span := otel.Tracer("holdpoint").Start(ctx, s.Name, trace.WithTimestamp(s.Start))
	defer span.End()
	span.SetAttributes(attribute.String("holdpoint.result", s.Result))
	for name, value := range s.Facts {
		span.SetAttributes(attribute.String(name, value))
	}
	if s.Failed {
		span.SetStatus(codes.Error, s.Result)
	}
}

type ids struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	run, _ := ctx.Value(runKey{}).(types.UID)
	root := rootOf(cmp.Or(run, types.UID(rand.Text())))
	return root.TraceID, root.SpanID
}

func (ids) NewSpanID(context.Context, trace.TraceID) trace.SpanID {
	return rootOf(types.UID(rand.Text())).SpanID
}
