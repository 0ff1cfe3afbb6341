package agent

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
	"github.com/holdpoint/holdpoint/internal/workload"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=events,verbs=list

// Later asks for another pass after some time, though nothing may happen by then.
type Later struct{ After time.Duration }

func (l Later) Error() string { return "look again in " + l.After.String() }

// isWorkload is settled at a run's start, whatever becomes of its Agent.
func (p *pass) isWorkload(agent *v1alpha1.Agent) bool {
	return p.run.Status.Job != nil || (agent.Spec.Workload != nil && p.journal.Start == nil)
}

// followJob starts the run's Job, and makes the run's status say what the Job's does.
func (p *pass) followJob(ctx context.Context, agent *v1alpha1.Agent) error {
	if p.jobRef == nil {
		return p.startJob(ctx, agent)
	}
	job, err := p.job(ctx)
	if err != nil {
		return err
	} else if job == nil {
		return p.finish(ctx, v1alpha1.RunCancelled, "JobDeleted", "its Job "+p.jobRef.Name+" was deleted")
	}
	var pods corev1.PodList
	if err := p.Gate.Client.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingFields{v1alpha1.LabelRunUID: string(p.run.UID)}); err != nil {
		return err
	}
	standing := workload.StandingOf(job, slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, job) }))
	if standing.Phase == v1alpha1.RunSucceeded { // as a turn, the output is in every transcript
		if err := p.appendTurn(ctx, transcript.Record{Start: &transcript.Start{}},
			transcript.Record{Reply: &transcript.Reply{Text: standing.Output, Ending: transcript.Complete}}); err != nil {
			return err
		}
	}
	if standing.Phase.Finished() {
		return p.report(ctx, state{phase: standing.Phase, reason: standing.Reason, message: standing.Message, output: standing.Output})
	}
	return p.pace(ctx, job, standing, cmp.Or(agent.Spec.Workload, &v1alpha1.Workload{}).SuspendAfter)
}

// pace suspends the Job of a run that has waited long, and brings it back.
func (p *pass) pace(ctx context.Context, job *batchv1.Job, standing workload.Standing, suspendAfter v1alpha1.Duration) error {
	requests, err := actions.RequestsOf(ctx, p.Gate.Client, p.run)
	if err != nil {
		return err
	}
	var next error
	since, idle := workload.IdleSince(requests)
	left := time.Until(since.Add(suspendAfter.Or(0)))
	if idle = idle && suspendAfter != ""; idle && left > 0 {
		next = Later{left}
	}
	if err := p.suspend(ctx, job, idle && left <= 0); err != nil {
		return err
	}
	s := state{phase: standing.Phase, reason: standing.Reason, message: standing.Message}
	switch {
	case slices.ContainsFunc(requests, v1alpha1.IsPending):
		s.phase = v1alpha1.RunWaiting
	case standing.Phase == "":
		return p.awaitPod(ctx, job)
	}
	return cmp.Or(p.report(ctx, s), next)
}

// awaitPod looks for why a Job has no pod. A quota's refusal, or Pod Security's, shows only in an Event.
func (p *pass) awaitPod(ctx context.Context, job *batchv1.Job) error {
	var events corev1.EventList
	if err := p.Gate.Live.List(ctx, &events, client.InNamespace(job.Namespace), client.MatchingFields{"involvedObject.uid": string(job.UID)}); err != nil {
		return err
	}
	if len(events.Items) > 0 {
		last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
			return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		if last.Reason == "FailedCreate" {
			return trouble.New("PodRefused", "the cluster refuses its pod: %s", podName.ReplaceAllString(last.Message, ""))
		}
	}
	return cmp.Or[error](p.report(ctx, state{phase: v1alpha1.RunRunning, reason: v1alpha1.ReasonRunning, message: "starting a pod"}), Later{3 * time.Second})
}

// podName differs at each try, which would make each a write.
var podName = regexp.MustCompile(`^Error creating: pods "[^"]*" is forbidden: `)

func (p *pass) startJob(ctx context.Context, agent *v1alpha1.Agent) error {
	job, err := workload.Job(agent.Spec.Workload, p.run, actions.NameFor(p.run.Name, string(p.run.UID)), p.InternalURL)
	if err != nil {
		return p.finish(ctx, v1alpha1.RunFailed, "InvalidWorkload", err.Error())
	}
	if err = p.Gate.Leading(); err == nil {
		err = p.Gate.Client.Create(ctx, job)
	}
	if key := client.ObjectKeyFromObject(job); apierrors.IsAlreadyExists(err) {
		job = &batchv1.Job{}
		if err = p.Gate.Live.Get(ctx, key, job); err == nil && job.Labels[v1alpha1.LabelRunUID] != string(p.run.UID) {
			return p.finish(ctx, v1alpha1.RunFailed, "InvalidWorkload", "another Job has the name "+key.Name+"; start a new run")
		}
	}
	if apierrors.IsForbidden(err) {
		return trouble.New("JobRefused", "the cluster refuses its Job: %v", err)
	} else if err != nil {
		return err
	}
	p.jobRef = &v1alpha1.JobRef{Name: job.Name, UID: job.UID}
	return cmp.Or[error](p.report(ctx, state{phase: v1alpha1.RunRunning, reason: v1alpha1.ReasonRunning, message: "starting a pod"}), Later{time.Second})
}

// job reads the run's Job, and gives nil if it has none. One that a crash kept off the run's status counts too.
func (p *pass) job(ctx context.Context) (*batchv1.Job, error) {
	key, readers := client.ObjectKey{Namespace: p.run.Namespace, Name: actions.NameFor(p.run.Name, string(p.run.UID))}, []client.Reader{p.Gate.Client}
	if p.jobRef != nil {
		readers = append(readers, p.Gate.Live)
	}
	for _, reader := range readers {
		job := &batchv1.Job{}
		if err := reader.Get(ctx, key, job); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil && job.DeletionTimestamp == nil && (p.jobRef == nil || job.UID == p.jobRef.UID) {
			return job, nil
		}
	}
	return nil, nil //nolint:nilnil // it has none
}

// halt leaves the run with no pod at work. A suspended Job deletes those, and keeps one that has ended for its logs.
func (p *pass) halt(ctx context.Context) error {
	job, err := p.job(ctx)
	if job == nil {
		return err
	}
	return p.suspend(ctx, job, true)
}

func (p *pass) suspend(ctx context.Context, job *batchv1.Job, suspended bool) error {
	if *cmp.Or(job.Spec.Suspend, new(false)) == suspended {
		return nil
	}
	if err := p.Gate.Leading(); err != nil {
		return err
	}
	return client.IgnoreNotFound(p.Gate.Client.Patch(ctx, job, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, suspended))))
}

// addJobsRequests adds to a state what the run's pod has asked.
func (p *pass) addJobsRequests(ctx context.Context, s *state) error {
	requests, err := actions.RequestsOf(ctx, p.Gate.Client, p.run)
	for _, request := range requests {
		if v1alpha1.IsPending(request) && !s.phase.Finished() && len(s.pending) < v1alpha1.MaxCallsPerTurn {
			s.pending = append(s.pending, request)
		}
		if approval, ok := request.(*v1alpha1.ToolApproval); ok && approval.Status.Execution != nil && approval.Status.Execution.State == v1alpha1.ExecutionUnknown {
			s.unknown = append(s.unknown, approval.Spec.Tool+": "+approval.Status.Execution.Message)
		}
	}
	if s.phase == v1alpha1.RunWaiting && len(s.pending) > 0 {
		s.reason, s.message = "Waiting", waitingMessage(s.pending)
	} else if s.phase == v1alpha1.RunWaiting {
		s.phase, s.reason, s.message = v1alpha1.RunRunning, v1alpha1.ReasonRunning, "going on"
	}
	return err
}
