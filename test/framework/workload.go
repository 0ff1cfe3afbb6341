package framework

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// This control plane has no Job controller or kubelet, so specs make the pods and get their tokens. test/e2e/cluster has real ones.

// Workload turns the agent into one that runs as a Job.
const Workload = `{model: null, workload: {template: {spec: {containers: [{name: agent, image: agent}]}}}}`

// MayCreateJobs is what the author of a workload needs.
var MayCreateJobs = rbacv1.PolicyRule{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"create"}}

// AllowWorkloads lets the owner write one, and makes the service account that its pods have.
func (w *World) AllowWorkloads() {
	w.Grant(w.Owner, MayCreateJobs)
	Expect(w.Admin.Create(w.Ctx, &corev1.ServiceAccount{ObjectMeta: w.Meta("agent")})).To(Succeed())
}

// Pod gives a pod as the run's Job would make it.
func (r *Run) Pod() *corev1.Pod {
	GinkgoHelper()
	Eventually(r.Refresh).Should(HaveField("Job", Not(BeNil())))
	var job batchv1.Job
	Expect(r.w.Admin.Get(r.w.Ctx, r.w.Key(r.Status.Job.Name), &job)).To(Succeed())
	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Namespace, pod.GenerateName, pod.Spec.ServiceAccountName = r.w.Namespace, "pod-", "agent"
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	return pod
}

// StartPod creates a pod, and gives the login of its projected token, which is good for API and Gateway only.
func (w *World) StartPod(pod *corev1.Pod) *User {
	GinkgoHelper()
	Expect(w.Admin.Create(w.Ctx, pod)).To(Succeed())
	issued, err := kubernetes.NewForConfigOrDie(w.Admin.Config).CoreV1().ServiceAccounts(w.Namespace).CreateToken(w.Ctx, "agent",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			Audiences:      []string{pod.Spec.Volumes[0].Projected.Sources[0].ServiceAccountToken.Audience},
			BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name, UID: pod.UID},
		}}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	return &User{Name: pod.Name, issued: issued.Status.Token}
}
