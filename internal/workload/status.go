package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Status is what a Job and its pods say of their run. With no Phase, there is no pod.
type Status struct {
	Phase                   v1alpha1.RunPhase
	Reason, Message, Output string

	// Job and RecheckAfter are set by Supervisor.Reconcile. RecheckAfter is not zero if the Job must be looked at again even if nothing changes.
	Job          *v1alpha1.JobRef
	RecheckAfter time.Duration
}

// StatusOf reads a Job. A pod that is being taken away, as by an eviction, says nothing of the run.
// The first pod to end settles it.
func StatusOf(job *batchv1.Job, pods []corev1.Pod) Status {
	var result Status
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		disrupted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		})
		if pod.DeletionTimestamp == nil && !disrupted && !result.Phase.Finished() {
			result = statusOfPod(&pod, job.Spec.Template.Spec.Containers[0].Name)
		}
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case result.Phase != "" || condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobFailed:
			result = Status{Phase: v1alpha1.RunFailed, Reason: "JobFailed", Message: "its Job failed: " + condition.Message}
		case condition.Type == batchv1.JobComplete: // as when a program that is told to stop exits 0
			result = Status{Phase: v1alpha1.RunFailed, Reason: "PodLost", Message: "its pod was taken away and exited 0, so it may not have finished; " +
				"have the program exit with an error on SIGTERM"}
		}
	}
	return result
}

// statusOfPod is given the name of the agent's container, since a service mesh may put its proxy first in the pod.
func statusOfPod(pod *corev1.Pod, agent string) Status {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, status := range statuses { // whatever other containers do, as a proxy that never exits
		if ended := status.State.Terminated; status.Name == agent && ended != nil && ended.ExitCode == 0 {
			return Status{Phase: v1alpha1.RunSucceeded, Reason: "Succeeded", Message: "pod " + pod.Name + " has finished", Output: ended.Message}
		}
	}
	for _, status := range statuses {
		switch ended, waiting := status.State.Terminated, status.State.Waiting; {
		case ended != nil && ended.Reason == "OOMKilled":
			return Status{Phase: v1alpha1.RunFailed, Reason: ended.Reason, Message: "container " + status.Name + " ran out of memory; raise its limit in the Agent's template"}
		case ended != nil && ended.ExitCode != 0 && (pod.Status.Phase == corev1.PodFailed || status.Name == agent):
			return Status{Phase: v1alpha1.RunFailed, Reason: "PodFailed", Message: strings.TrimSuffix(
				fmt.Sprintf("container %s of pod %s exited with %d: %s", status.Name, pod.Name, ended.ExitCode, lastLine(ended.Message)), ": ")}
		case waiting != nil && waiting.Message != "":
			// These two take turns, and would each be a write.
			return Status{Phase: v1alpha1.RunPending, Reason: strings.Replace(waiting.Reason, "ErrImagePull", "ImagePullBackOff", 1),
				Message: "container " + status.Name + " cannot start (" + waiting.Message + "); fix the Agent's template, and start a new run"}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Status{Phase: v1alpha1.RunFailed, Reason: "PodFailed", Message: "pod " + pod.Name + " failed: " + pod.Status.Message}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Reason == corev1.PodReasonUnschedulable {
			return Status{Phase: v1alpha1.RunPending, Reason: condition.Reason, Message: "no node takes pod " + pod.Name + ": " + condition.Message}
		}
	}
	return Status{Phase: v1alpha1.RunRunning, Reason: v1alpha1.ReasonRunning, Message: "in pod " + pod.Name}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

// IdleSince says since when a pod has had nothing to do but wait for a person, if that is all that it has to do.
func IdleSince(requests []v1alpha1.Request) (since time.Time, idle bool) {
	for _, request := range requests {
		switch status := request.RequestStatus(); {
		case status.Phase == v1alpha1.RequestPending:
			since, idle = later(since, request.RequestSpec().RequestedAt.Time), true
		case !v1alpha1.Settled(request):
			return since, false
		default:
			since = later(since, status.ResolvedAt.Add(time.Second)) // which was rounded down
		}
	}
	return since, idle
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
