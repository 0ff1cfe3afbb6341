package workload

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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=events,verbs=list

// Supervisor creates a run's Job, and suspends and resumes it. It does not write the run's status.
type Supervisor struct {
	actions.Cluster
	// Leading returns an error once this manager may have lost its lease.
	Leading func() error
	// InternalURL is where a pod reaches the manager.
	InternalURL string
}

// JobName returns the name of a run's Job.
func JobName(run *v1alpha1.AgentRun) string { return actions.NameFor(run.Name, string(run.UID)) }

func startingPod(recheckAfter time.Duration) Status {
	return Status{Phase: v1alpha1.RunRunning, Reason: v1alpha1.ReasonRunning, Message: "starting a pod", RecheckAfter: recheckAfter}
}

// Reconcile brings a run's Job into line with the run, and returns what the run's status is to say.
func (s *Supervisor) Reconcile(ctx context.Context, run *v1alpha1.AgentRun, agent *v1alpha1.Agent) (Status, error) {
	if run.Status.Job == nil {
		return s.createJob(ctx, run, agent)
	}
	status, err := s.followJob(ctx, run, agent)
	status.Job = run.Status.Job
	return status, err
}

func (s *Supervisor) createJob(ctx context.Context, run *v1alpha1.AgentRun, agent *v1alpha1.Agent) (Status, error) {
	invalid := func(message string) (Status, error) {
		return Status{Phase: v1alpha1.RunFailed, Reason: "InvalidWorkload", Message: message}, nil
	}
	job, err := Job(agent.Spec.Workload, run, JobName(run), s.InternalURL)
	if err != nil {
		return invalid(err.Error())
	}
	if err := s.Leading(); err != nil {
		return Status{}, err
	}
	key := client.ObjectKeyFromObject(job)
	err = s.Client.Create(ctx, job)
	if apierrors.IsAlreadyExists(err) {
		job = &batchv1.Job{}
		err = s.APIReader.Get(ctx, key, job)
	}
	switch {
	case apierrors.IsForbidden(err):
		return Status{}, trouble.New("JobRefused", "the cluster refuses its Job: %v", err)
	case err != nil:
		return Status{}, fmt.Errorf("creating Job %s: %w", key.Name, err)
	case job.Labels[v1alpha1.LabelRunUID] != string(run.UID):
		return invalid("another Job has the name " + key.Name + "; start a new run")
	}
	status := startingPod(time.Second)
	status.Job = &v1alpha1.JobRef{Name: job.Name, UID: job.UID}
	return status, nil
}

func (s *Supervisor) followJob(ctx context.Context, run *v1alpha1.AgentRun, agent *v1alpha1.Agent) (Status, error) {
	job, err := s.findJob(ctx, run, run.Status.Job)
	if err != nil {
		return Status{}, err
	}
	if job == nil {
		return Status{Phase: v1alpha1.RunCancelled, Reason: "JobDeleted", Message: "its Job " + run.Status.Job.Name + " was deleted"}, nil
	}
	var pods corev1.PodList
	if err := s.Client.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingFields{v1alpha1.LabelRunUID: string(run.UID)}); err != nil {
		return Status{}, fmt.Errorf("listing the pods of Job %s: %w", job.Name, err)
	}
	status := StatusOf(job, slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, job) }))
	if status.Phase.Finished() {
		return status, nil
	}
	requests, err := actions.RequestsOf(ctx, s.Client, run)
	if err != nil {
		return Status{}, fmt.Errorf("listing the run's requests: %w", err)
	}
	if status.RecheckAfter, err = s.suspendIfIdle(ctx, job, agent.Spec.Workload, requests); err != nil {
		return Status{}, err
	}
	switch {
	case slices.ContainsFunc(requests, v1alpha1.IsPending):
		status.Phase = v1alpha1.RunWaiting
	case status.Phase == "":
		return startingPod(3 * time.Second), s.checkPodAdmitted(ctx, job)
	}
	return status, nil
}

// suspendIfIdle suspends the Job of a run that has waited for suspendAfter, and resumes any other Job. It returns the time until the Job is to be suspended.
func (s *Supervisor) suspendIfIdle(ctx context.Context, job *batchv1.Job, workload *v1alpha1.Workload, requests []v1alpha1.Request) (time.Duration, error) {
	since, idle := IdleSince(requests)
	if !idle || workload == nil || workload.SuspendAfter == "" {
		return 0, s.setSuspended(ctx, job, false)
	}
	left := max(0, time.Until(since.Add(workload.SuspendAfter.Or(0))))
	return left, s.setSuspended(ctx, job, left == 0)
}

// checkPodAdmitted looks for why a Job has no pod. A refusal by a quota or by Pod Security shows only in an Event.
func (s *Supervisor) checkPodAdmitted(ctx context.Context, job *batchv1.Job) error {
	var events corev1.EventList
	if err := s.APIReader.List(ctx, &events, client.InNamespace(job.Namespace), client.MatchingFields{"involvedObject.uid": string(job.UID)}); err != nil {
		return fmt.Errorf("listing the Events of Job %s: %w", job.Name, err)
	}
	if len(events.Items) == 0 {
		return nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if last.Reason != "FailedCreate" {
		return nil
	}
	return trouble.New("PodRefused", "the cluster refuses its pod: %s", podName.ReplaceAllString(last.Message, ""))
}

// podName differs at each try, so leaving it in would make each try a write of the run's status.
var podName = regexp.MustCompile(`^Error creating: pods "[^"]*" is forbidden: `)

// findJob returns the run's Job, or nil. With no ref, it finds a Job that a crash kept off the run's status.
func (s *Supervisor) findJob(ctx context.Context, run *v1alpha1.AgentRun, ref *v1alpha1.JobRef) (*batchv1.Job, error) {
	readers := []client.Reader{s.Client}
	if ref != nil {
		readers = append(readers, s.APIReader)
	}
	for _, reader := range readers {
		job := &batchv1.Job{}
		err := reader.Get(ctx, client.ObjectKey{Namespace: run.Namespace, Name: JobName(run)}, job)
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading the run's Job: %w", err)
		}
		if err == nil && job.DeletionTimestamp == nil && (ref == nil || job.UID == ref.UID) {
			return job, nil
		}
	}
	return nil, nil //nolint:nilnil // the run has no Job
}

// Halt leaves a run with no pod at work. A suspended Job deletes its running pods, and keeps a pod that has ended for its logs.
func (s *Supervisor) Halt(ctx context.Context, run *v1alpha1.AgentRun, ref *v1alpha1.JobRef) error {
	job, err := s.findJob(ctx, run, ref)
	if job == nil {
		return err
	}
	return s.setSuspended(ctx, job, true)
}

func (s *Supervisor) setSuspended(ctx context.Context, job *batchv1.Job, suspended bool) error {
	if ptr.Deref(job.Spec.Suspend, false) == suspended {
		return nil
	}
	if err := s.Leading(); err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, suspended))
	if err := s.Client.Patch(ctx, job, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting suspend on Job %s: %w", job.Name, err)
	}
	return nil
}
