package workload_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/workload"
)

// exited is a pod whose agent has ended, and whose proxy goes on.
func exited(created int64, code int32) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy"}, {Name: "agent"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "proxy"}, {Name: "agent", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: "said"}}},
		}},
	}
}

func TestTheFirstAgentToExitSettlesTheRun(t *testing.T) {
	g := NewWithT(t)
	standing := func(pods ...corev1.Pod) workload.Status { return workload.StatusOf(agentsJob, pods) }
	g.Expect(standing(exited(1, 0))).To(And(HaveField("Phase", v1alpha1.RunSucceeded), HaveField("Output", "said")))
	g.Expect(standing(exited(2, 0), exited(1, 3)).Phase).To(Equal(v1alpha1.RunFailed))
	evicted := exited(1, 143)
	evicted.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	g.Expect(standing(evicted, exited(2, 0)).Phase).To(Equal(v1alpha1.RunSucceeded))
}

var agentsJob = &batchv1.Job{Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "agent"}}}}}}
