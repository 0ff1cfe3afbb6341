package controller

import (
	"cmp"
	"context"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

// Auditor logs what is stored on requests. It goes by the watch and not by
// admission, which also sees dry runs and writes that lose a race.
type Auditor struct {
	Cache cache.Cache
	Log   *audit.Log
	// LeaderChange returns the last time that the previous leader is known to have been logging.
	LeaderChange func() time.Time
}

// Start implements manager.Runnable, and runs only on the leader.
func (a *Auditor) Start(ctx context.Context) error {
	leaderChange := a.LeaderChange().Truncate(time.Second)
	handler := toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, existed bool) {
			request := object.(v1alpha1.Request)
			for _, entry := range audit.Entries(request) {
				switch {
				case existed && entry.Time.Before(leaderChange):
				case existed && entry.Kind != audit.Decision:
					a.Log.Record(entry) // the leader that wrote it has most likely sent its Event
				default:
					a.record(request, entry)
				}
			}
		},
		UpdateFunc: func(oldObject, newObject any) {
			before, request := oldObject.(v1alpha1.Request), newObject.(v1alpha1.Request)
			entries := audit.Entries(request)
			if before.GetUID() == request.GetUID() {
				entries = entries[min(len(entries), len(audit.Entries(before))):]
			}
			for _, entry := range entries {
				a.record(request, entry)
			}
			if phaseOf(before) == v1alpha1.RequestPending && phaseOf(request) != v1alpha1.RequestPending {
				measureWait(request)
			}
		},
	}
	return live.Observe(ctx, a.Cache, handler, &v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{})
}

func measureWait(request v1alpha1.Request) {
	spec, phase := request.RequestSpec(), phaseOf(request)
	telemetry.Resolutions.WithLabelValues(string(phase)).Inc()
	if phase != v1alpha1.RequestTimedOut && phase != v1alpha1.RequestCancelled {
		telemetry.TimeToDecide.Observe(time.Since(spec.RequestedAt.Time).Seconds())
	}
	telemetry.Span{
		Name: "wait", Start: spec.RequestedAt.Time, Run: cmp.Or(spec.RunRef, &v1alpha1.RunRef{}).UID, Result: string(phase),
		Facts: map[string]string{"holdpoint.request": request.GetName(), "k8s.namespace.name": request.GetNamespace()},
	}.End()
}

func (a *Auditor) record(request v1alpha1.Request, entry audit.Entry) {
	subjects := []audit.Subject{audit.SubjectOf(request.Ref().Kind, request)}
	if entry.Result != string(v1alpha1.ExecutionSucceeded) {
		subjects = append(subjects, audit.RunSubject(request.GetNamespace(), request.RequestSpec().RunRef)...)
	}
	a.Log.Record(entry, subjects...)
}
