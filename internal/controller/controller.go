// Package controller holds the reconcilers.
package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Parts are what the reconcilers drive.
type Parts struct {
	Loop     *agent.Loop
	Callers  *callers.Service
	Sessions *mcpsession.Closer
	Tools    *tools.Client
	Compiler *policy.Compiler
}

// Setup adds every reconciler to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, parts Parts) error {
	indexer := mgr.GetFieldIndexer()
	err := index(ctx, indexer)
	for name, values := range parts.Callers.Indexes() {
		err = errors.Join(err, indexer.IndexField(ctx, &v1alpha1.ToolApproval{}, name, values), indexer.IndexField(ctx, &v1alpha1.ToolQuestion{}, name, values))
	}
	if err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	return errors.Join(
		setupRuns(ctx, mgr, parts.Loop),
		setupRequests(mgr, parts.Loop.Gate, &v1alpha1.ToolApproval{}, &v1alpha1.ToolApprovalList{}),
		setupRequests(mgr, parts.Loop.Gate, &v1alpha1.ToolQuestion{}, &v1alpha1.ToolQuestionList{}),
		setupExecutions(mgr, parts.Loop, parts.Callers),
		setupStreams(mgr, parts.Callers, parts.Sessions),
		setupToolServers(mgr, parts.Tools, parts.Compiler),
		setupAgents(mgr),
		setupPolicies(mgr),
	)
}

// indexTroubled finds the runs whose trouble a ToolServer could end. Waking the
// others would defeat a model's back-off.
const indexTroubled = "troubled"

func index(ctx context.Context, indexer client.FieldIndexer) error {
	byRun := func(object client.Object) []string {
		if ref := object.(v1alpha1.Request).RequestSpec().RunRef; ref != nil {
			return []string{ref.Name}
		}
		return nil
	}
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.ToolApproval{}, v1alpha1.FieldRunName, byRun),
		indexer.IndexField(ctx, &v1alpha1.ToolQuestion{}, v1alpha1.FieldRunName, byRun),
		indexer.IndexField(ctx, &v1alpha1.AgentRun{}, v1alpha1.FieldAgentName, func(object client.Object) []string {
			if run := object.(*v1alpha1.AgentRun); !run.Status.Phase.Finished() {
				return []string{run.Spec.AgentRef.Name}
			}
			return nil
		}),
		indexer.IndexField(ctx, &v1alpha1.AgentRun{}, v1alpha1.FieldSessionName, func(object client.Object) []string {
			if ref := object.(*v1alpha1.AgentRun).Spec.SessionRef; ref != nil {
				return []string{ref.Name}
			}
			return nil
		}),
		indexer.IndexField(ctx, &v1alpha1.AgentRun{}, v1alpha1.FieldParentName, func(object client.Object) []string {
			if run := object.(*v1alpha1.AgentRun); run.Spec.ParentRef != nil && !run.Status.Phase.Finished() {
				return []string{run.Spec.ParentRef.Name}
			}
			return nil
		}),
		indexer.IndexField(ctx, &corev1.Pod{}, v1alpha1.LabelRunUID, func(pod client.Object) []string { return []string{pod.GetLabels()[v1alpha1.LabelRunUID]} }),
		indexer.IndexField(ctx, &v1alpha1.AgentRun{}, indexTroubled, func(object client.Object) []string {
			run := object.(*v1alpha1.AgentRun)
			if reason, _ := transcript.Said(run); run.InTrouble() && !strings.HasPrefix(reason, "Model") {
				return []string{"true"}
			}
			return nil
		}),
	)
}

func backoff(first, longest time.Duration) workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](first, longest)
}

func concurrently(reconciles int) controller.Options {
	return controller.Options{MaxConcurrentReconciles: reconciles, RateLimiter: backoff(5*time.Millisecond, 30*time.Second)}
}

// listed asks to reconcile every object that a list from the cache gives.
func listed(ctx context.Context, reader client.Reader, empty client.ObjectList, options ...client.ListOption) []reconcile.Request {
	list := empty.DeepCopyObject().(client.ObjectList)
	if err := reader.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Could not list from the cache")
	}
	var requests []reconcile.Request
	_ = meta.EachListItem(list, func(item runtime.Object) error { // fails only on what is not a list
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
		return nil
	})
	return requests
}
