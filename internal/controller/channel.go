package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

// channelReconciler says whether an ApprovalChannel's credentials work, and whether its messages arrive.
type channelReconciler struct {
	client   client.Client
	registry *channel.Registry

	mu    sync.Mutex
	queue reconcileQueue
	// failures holds the cause of each channel's latest try, which is empty if that went well.
	failures map[string]string
}

// SetupChannels adds the notifier, and the reconciler that it reports to.
func SetupChannels(ctx context.Context, mgr ctrl.Manager, notifier *channel.Notifier) error {
	r := &channelReconciler{client: mgr.GetClient(), registry: notifier.Registry, failures: map[string]string{}}
	notifier.Report = r.report
	return errors.Join(channel.Index(ctx, mgr.GetFieldIndexer()), mgr.Add(notifier), mgr.Add(notifier.Registry),
		ctrl.NewControllerManagedBy(mgr).
			For(&v1alpha1.ApprovalChannel{}, builder.WithPredicates(specChanged)).
			WatchesRawSource(source.Func(func(_ context.Context, queue reconcileQueue) error {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.queue = queue
				return nil
			})).
			WithOptions(concurrently(8)).
			Complete(reconcile.AsReconciler[*v1alpha1.ApprovalChannel](r.client, r)))
}

func (r *channelReconciler) report(name string, failure error) {
	cause := ""
	if failure != nil {
		telemetry.ChannelFailures.WithLabelValues(name).Inc()
		cause = display.Summary(failure.Error(), 512)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, known := r.failures[name]; (!known || last != cause) && r.queue != nil {
		r.queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}, 500*time.Millisecond) // which paces one that flaps
	}
	r.failures[name] = cause
}

func (r *channelReconciler) Reconcile(ctx context.Context, object *v1alpha1.ApprovalChannel) (ctrl.Result, error) {
	before, f, period := object.DeepCopy(), findings{invalid: policy.CheckChannel(object)}, time.Minute
	chat, err := r.registry.Chat(ctx, object)
	if err != nil {
		return again(retryPeriod, nil)
	}
	if f.summary, f.err = chat.Check(ctx); object.Status.ObservedGeneration != object.Generation {
		period = retryPeriod // Socket Mode may not have tried yet
	} else if f.err != nil {
		period = relistPeriod
	}
	r.mu.Lock()
	cause, known := r.failures[object.Name]
	r.mu.Unlock()
	if cause != "" {
		meta.SetStatusCondition(&object.Status.Conditions,
			metav1.Condition{Type: v1alpha1.ConditionDeliveryFailing, Status: metav1.ConditionTrue, Reason: "DeliveryFailed", Message: cause})
	} else if known {
		meta.RemoveStatusCondition(&object.Status.Conditions, v1alpha1.ConditionDeliveryFailing)
	}
	return again(period, publish(ctx, r.client, before, object, &object.Status, f))
}
