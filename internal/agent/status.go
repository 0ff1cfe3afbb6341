package agent

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// lasting is how long work goes on before it is worth a write to say Running.
const lasting = time.Second

const (
	reasonDamaged       = "JournalDamaged"
	reasonHookCancelled = "HookCancelled"
)

// statusUpdate is the next status of a run. A step sets the first five fields, and addDetails fills in the rest.
type statusUpdate struct {
	phase           v1alpha1.RunPhase
	reason, message string
	output          string
	retryingSince   *metav1.Time

	pending            []v1alpha1.Request
	job                *v1alpha1.JobRef
	asked              []v1alpha1.AskedCall
	segments, messages int32
	usage              transcript.Usage
	// unknown describes each call whose outcome is unknown.
	unknown []string
}

func (u *statusUpdate) setRunning(reason, message string) {
	u.phase = v1alpha1.RunRunning
	u.reason = reason
	u.message = message
}

// setWaiting says whom the first pending request waits for.
func (u *statusUpdate) setWaiting() {
	first, verb := u.pending[0], "decide"
	if first.Ref().Kind == v1alpha1.KindToolQuestion {
		verb = "answer"
	}
	u.reason = "Waiting"
	u.message = fmt.Sprintf("waiting for %s to %s %s: %s", first.RequestSpec().Deciders, verb, first.GetName(), first.RequestSpec().Title)
	if more := len(u.pending) - 1; more > 0 {
		u.message += fmt.Sprintf(" (and %d more)", more)
	}
}

// reportTrouble ends the run if its trouble is final or has lasted too long. Otherwise it shows the trouble, and returns it to be retried.
func (r *activeRun) reportTrouble(ctx context.Context, problem trouble.Error) error {
	if problem.Final {
		return r.finish(ctx, v1alpha1.RunFailed, problem.Reason, problem.Message)
	}
	update := statusUpdate{phase: v1alpha1.RunRunning, reason: problem.Reason, message: problem.Message}
	if !r.started() {
		update.phase = v1alpha1.RunPending
	}
	// A call in flight is no error, and its claim has a deadline of its own.
	if problem.Reason != trouble.CallInFlight {
		update.retryingSince = new(r.status.retryingSince())
		retryFor := r.retryFor(ctx)
		left := time.Until(update.retryingSince.Add(retryFor))
		if left <= 0 {
			return r.finish(ctx, v1alpha1.RunFailed, "GaveUp", fmt.Sprintf("gave up on %s after %s, the Agent's retryFor: %s",
				problem.Reason, v1alpha1.DurationOf(retryFor), problem.Message))
		}
		problem.RetryWithin = min(left, cmp.Or(problem.RetryWithin, left))
	}
	if err := r.report(ctx, update); err != nil {
		return err
	}
	return &problem
}

func (r *activeRun) retryFor(ctx context.Context) time.Duration {
	agent, err := registry.Agent(ctx, r.Client, r.run.Namespace, r.run.Spec.AgentRef.Name)
	if err != nil { // the Agent may be what is missing
		return v1alpha1.DefaultRetryFor
	}
	return agent.Spec.RetryFor.Or(v1alpha1.DefaultRetryFor)
}

// finish ends a run that may have calls open.
func (r *activeRun) finish(ctx context.Context, phase v1alpha1.RunPhase, reason, message string) error {
	if reason != reasonDamaged {
		// A quota that refuses the journal must not keep the run from ending.
		if err := r.abandonClaims(ctx); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return r.report(ctx, statusUpdate{phase: phase, reason: reason, message: message})
}

// report writes the run's status. A run that has ended or is suspended first loses its pod, if it has a pod.
func (r *activeRun) report(ctx context.Context, update statusUpdate) error {
	if update.phase.Finished() || update.phase == v1alpha1.RunSuspended {
		if err := r.Workloads.Halt(ctx, r.run, r.job); err != nil {
			return err
		}
	}
	if err := r.addDetails(ctx, &update); err != nil {
		return err
	}
	return r.status.write(ctx, update)
}

// addDetails adds to an update what the journal and the requests say.
func (r *activeRun) addDetails(ctx context.Context, update *statusUpdate) (err error) {
	update.asked = r.asked
	update.job = r.job
	update.segments = max(r.journal.Segments(), r.run.Status.Segments)
	update.messages = r.journal.CountMessages()
	update.usage = r.journal.Usage()
	for _, step := range r.journal.Steps() {
		if step.Result != nil && step.Result.Outcome == transcript.Unknown {
			update.unknown = append(update.unknown, step.Tool+": "+step.Result.Text)
		}
	}
	if r.job != nil {
		return r.addWorkloadRequests(ctx, update)
	}
	if update.phase.Finished() {
		return nil
	}
	if update.pending, err = r.pendingRequests(ctx); err != nil {
		return err
	}
	child, err := r.awaitedChild(ctx)
	if err != nil {
		return fmt.Errorf("reading the sub-agent's run: %w", err)
	}
	if child != nil {
		return r.addChildStatus(ctx, child, update)
	}
	if update.phase != v1alpha1.RunWaiting {
		return nil
	}
	// A Waiting run is left alone until a request in waitingFor changes, so the first of those must be what the next call waits for.
	if len(update.pending) > 0 && update.pending[0] == r.requests[r.journal.Open()[0].Position] {
		update.setWaiting()
	} else {
		update.setRunning(v1alpha1.ReasonRunning, "going on")
	}
	return nil
}

// addWorkloadRequests adds to an update what the run's pod has asked.
func (r *activeRun) addWorkloadRequests(ctx context.Context, update *statusUpdate) error {
	requests, err := actions.RequestsOf(ctx, r.Client, r.run)
	if err != nil {
		return fmt.Errorf("listing the run's requests: %w", err)
	}
	for _, request := range requests {
		if v1alpha1.IsPending(request) && !update.phase.Finished() && len(update.pending) < v1alpha1.MaxCallsPerTurn {
			update.pending = append(update.pending, request)
		}
		approval, isApproval := request.(*v1alpha1.ToolApproval)
		if isApproval && approval.Status.Execution != nil && approval.Status.Execution.State == v1alpha1.ExecutionUnknown {
			update.unknown = append(update.unknown, approval.Spec.Tool+": "+approval.Status.Execution.Message)
		}
	}
	switch {
	case update.phase != v1alpha1.RunWaiting:
	case len(update.pending) > 0:
		update.setWaiting()
	default:
		update.setRunning(v1alpha1.ReasonRunning, "going on")
	}
	return nil
}

// reportIfLasting writes the phase Running if the work that follows takes long. Call done when the work ends.
func (r *activeRun) reportIfLasting(ctx context.Context, activity string) (done func()) {
	delay := lasting
	if r.status.run.Status.Phase != v1alpha1.RunRunning {
		delay = max(lasting/10, lasting-time.Since(r.status.createdAt))
	}
	var writing sync.WaitGroup
	writing.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer writing.Done()
		_ = r.status.writeRunning(ctx, activity) // the next write says more, and reports its own failure
	})
	return func() {
		if timer.Stop() {
			writing.Done()
		}
		writing.Wait()
	}
}
