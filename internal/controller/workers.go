package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	longestRetry       = 15 * time.Second
	longestCostlyRetry = 5 * time.Minute
)

var (
	errRunEnded = errors.New("the run was stopped or deleted")
	errDraining = errors.New("the manager is shutting down")
)

type reconcileQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// workers runs at most one goroutine for each run, and none for a run that waits.
type workers struct {
	loop     *agent.Loop
	draining context.Context //nolint:containedctx // it outlives any one call
	drain    context.CancelCauseFunc
	// troubles paces retries of what is wrong outside, and failures those of API requests.
	troubles, failures workqueue.TypedRateLimiter[reconcile.Request]

	mu     sync.Mutex
	queue  reconcileQueue
	active map[reconcile.Request]*worker
}

type worker struct {
	uid       types.UID
	interrupt context.CancelCauseFunc
	// again is true when something happened during Advance, which Advance may have missed.
	again bool
}

func newWorkers(loop *agent.Loop) *workers {
	w := &workers{
		loop: loop, active: map[reconcile.Request]*worker{},
		troubles: backoff(500*time.Millisecond, longestCostlyRetry), failures: backoff(5*time.Millisecond, longestRetry),
	}
	w.draining, w.drain = context.WithCancelCause(context.Background())
	return w
}

func (w *workers) useQueue(_ context.Context, queue reconcileQueue) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	return nil
}

// Start waits for shutdown, and then for tool calls in flight, so that a restart leaves none Unknown.
func (w *workers) Start(ctx context.Context) error {
	<-ctx.Done()
	w.mu.Lock()
	w.drain(errDraining)
	w.mu.Unlock()
	w.loop.InFlight.Wait()
	return nil
}

func (w *workers) wake(request reconcile.Request, run *v1alpha1.AgentRun) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if current := w.active[request]; current != nil {
		current.again = true
		if run.Ended() != "" || run.UID != current.uid {
			current.interrupt(errRunEnded)
		}
		return
	}
	if w.draining.Err() != nil {
		return
	}
	stopped, interrupt := context.WithCancelCause(context.Background())
	current := &worker{uid: run.UID, interrupt: interrupt}
	if run.Ended() != "" {
		// This call of Advance records the end, and must not be interrupted by it.
		current.interrupt = func(error) {}
	}
	w.active[request] = current
	w.loop.InFlight.Go(func() {
		defer interrupt(nil)
		recheckAfter, err := w.advance(stopped, request)
		w.done(request, recheckAfter, err)
	})
}

func (w *workers) forget(request reconcile.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if current := w.active[request]; current != nil {
		current.interrupt(errRunEnded)
	}
	w.troubles.Forget(request)
	w.failures.Forget(request)
}

func (w *workers) advance(stopped context.Context, request reconcile.Request) (recheckAfter time.Duration, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	recheckAfter, err = w.loop.Advance(agent.Signals{Stopped: stopped, Draining: w.draining}, request.NamespacedName)
	if stopped.Err() != nil || w.draining.Err() != nil {
		return 0, nil
	}
	return recheckAfter, err
}

func (w *workers) done(request reconcile.Request, recheckAfter time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.active[request].again {
		w.queue.Add(request)
	}
	delete(w.active, request)

	problem, isTrouble := errors.AsType[*trouble.Error](err)
	switch {
	case err == nil:
		if recheckAfter > 0 {
			w.queue.AddAfter(request, recheckAfter)
		}
		w.troubles.Forget(request)
		w.failures.Forget(request)
	case isTrouble:
		delay := w.troubles.When(request)
		if !problem.Costly {
			delay = min(delay, longestRetry)
		}
		delay = max(wait.Jitter(delay, 0.2), problem.RetryAfter)
		w.queue.AddAfter(request, min(delay, cmp.Or(problem.RetryWithin, delay)))
	default:
		if !apierrors.IsConflict(err) {
			log.Log.Error(err, "Could not advance the run; trying again", "AgentRun", request.String())
		}
		w.queue.AddAfter(request, w.failures.When(request))
	}
}
