package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	// relistPeriod catches what an MCP server does not announce. Jitter adds up to a quarter.
	relistPeriod = 8 * time.Second
	retryPeriod  = 2 * time.Second
	// longestRelist bounds the back-off from a server that is down.
	longestRelist = time.Minute
	// toleratedRateLimits is how many lists in a row a server may answer with 429 and stay Ready.
	toleratedRateLimits = 6
)

// toolServerReconciler keeps the registry in each ToolServer's status.
type toolServerReconciler struct {
	client client.Client
	tools  *tools.Client
	rules  *policy.Compiler
	// failures paces the lists of a server that does not answer.
	failures workqueue.TypedRateLimiter[reconcile.Request]
}

func setupToolServers(mgr ctrl.Manager, toolClient *tools.Client, rules *policy.Compiler) error {
	announced := source.Func(func(_ context.Context, queue reconcileQueue) error {
		// The delay keeps a server that never stops announcing from keeping us busy.
		toolClient.OnChange(func(key client.ObjectKey) {
			queue.AddAfter(reconcile.Request{NamespacedName: key}, 100*time.Millisecond)
		})
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.ToolServer{}, builder.WithPredicates(specChanged)).
		WatchesRawSource(announced).
		// Each server that hangs keeps one of these busy.
		WithOptions(concurrently(64)).
		Complete(&toolServerReconciler{client: mgr.GetClient(), tools: toolClient, rules: rules, failures: backoff(time.Second, longestRelist)})
}

func (r *toolServerReconciler) Reconcile(ctx context.Context, request reconcile.Request) (ctrl.Result, error) {
	server := &v1alpha1.ToolServer{}
	if err := r.client.Get(ctx, request.NamespacedName, server); apierrors.IsNotFound(err) {
		r.tools.Forget(request.NamespacedName)
		r.failures.Forget(request)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	before := server.DeepCopy()
	f := r.list(ctx, server)
	if f.err == nil || server.Generation != server.Status.ObservedGeneration {
		r.failures.Forget(request)
	}
	var period time.Duration
	if f.err != nil {
		period = r.failures.When(request)
	} else if server.Spec.MCP != nil {
		period = relistPeriod
	}
	period = wait.Jitter(period, 0.25)
	if limited, ok := errors.AsType[*trouble.Error](f.err); ok && limited.Reason == tools.RateLimited {
		period = max(period, limited.RetryAfter, wait.Jitter(relistPeriod, 0.25))
		if registry.Ready(before) == nil && r.failures.NumRequeues(request) <= toleratedRateLimits {
			return ctrl.Result{RequeueAfter: period}, nil
		}
	}
	return again(period, publish(ctx, r.client, before, server, &server.Status.ConfigStatus, f))
}

func (r *toolServerReconciler) list(ctx context.Context, server *v1alpha1.ToolServer) findings {
	invalid := checkOnce(server, server.Status.ConfigStatus, func() field.ErrorList { return policy.CheckToolServer(server) })
	if len(invalid) > 0 {
		return findings{invalid: invalid}
	}
	listed, err := r.tools.List(ctx, server)
	if err != nil {
		return findings{err: err, unmatched: server.Status.UnmatchedGlobs}
	}
	names := make([]string, len(listed.Tools))
	for i := range listed.Tools {
		tool := &listed.Tools[i]
		book, err := r.rules.Open(policy.Sources{Agent: &v1alpha1.Agent{}}.For(server, tool))
		if err != nil {
			return findings{err: err}
		}
		names[i], tool.Guard = tool.Name, book.Guard()
	}
	server.Status.Tools, server.Status.SkippedTools = listed.Tools, listed.Skipped
	server.Status.Instructions = listed.Instructions
	f := findings{summary: display.Count(len(names), "tool"), unmatched: policy.Unmatched(policy.Globs(server.Spec.Rules), names)}
	if len(listed.Skipped) > 0 {
		f.summary += fmt.Sprintf("; %d skipped (see status.skippedTools)", len(listed.Skipped))
	}
	return f
}
