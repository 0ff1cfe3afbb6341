package integration

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// This control plane has no Job controller or kubelet, so the specs make the pods and get their tokens. test/e2e/cluster has real ones.
var _ = Describe("A workload", func() {
	const workload = `{model: null, workload: {template: {spec: {containers: [{name: agent, image: agent}]}}}}`
	mayCreateJobs := rbacv1.PolicyRule{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"create"}}
	put := func(spec string) error {
		return manifest.Apply(w.Ctx, w.Owner, w.Namespace, w.Object(v1alpha1.KindAgent, "support", BaseAgent, spec))
	}
	podOf := func(run *Run) *corev1.Pod {
		GinkgoHelper()
		Eventually(run.Refresh).Should(HaveField("Job", Not(BeNil())))
		var job batchv1.Job
		Expect(w.Admin.Get(w.Ctx, w.Key(run.Status.Job.Name), &job)).To(Succeed())
		pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
		pod.Namespace, pod.GenerateName, pod.Spec.ServiceAccountName = w.Namespace, "pod-", "agent"
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		return pod
	}
	start := func(pod *corev1.Pod) (API, Gateway, string) {
		GinkgoHelper()
		Expect(w.Admin.Create(w.Ctx, pod)).To(Succeed())
		issued, err := kubernetes.NewForConfigOrDie(w.Admin.Config).CoreV1().ServiceAccounts(w.Namespace).CreateToken(w.Ctx, "agent",
			&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
				Audiences:      []string{pod.Spec.Volumes[0].Projected.Sources[0].ServiceAccountToken.Audience},
				BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name, UID: pod.UID},
			}}, metav1.CreateOptions{})
		Expect(err).NotTo(HaveOccurred())
		api, gateway := w.API(nil), w.Gateway(nil)
		api.Header = http.Header{"Authorization": {"Bearer " + issued.Status.Token}}
		gateway.Header = api.Header
		return api, gateway, issued.Status.Token
	}

	It("is written only by someone who could create its Job and read its Secrets", func() {
		Expect(put(workload)).To(refuse("may not create Jobs"))
		w.Grant(w.Owner, mayCreateJobs)
		Expect(put(`{model: null, workload: {template: {spec: {containers: [{name: agent, imag: agent}]}}}}`)).To(refuse("imag"))
		Expect(put(`{model: null, workload: {template: {spec: {containers: []}}}}`)).To(refuse("containers is empty"))
		Expect(put(workload)).To(Succeed())

		w.Bind("holdpoint-admin", w.Dana)
		w.Grant(w.Dana, mayCreateJobs)
		Expect(manifest.Apply(w.Ctx, w.Dana, w.Namespace, w.Object(v1alpha1.KindAgent, "other",
			`{workload: {template: {spec: {containers: [{name: agent, image: agent, envFrom: [{secretRef: {name: model}}]}]}}}}`))).To(refuse("Secret", "model"))
	})

	Context("whose pod runs", func() {
		var run *Run
		BeforeEach(func() {
			w.Grant(w.Owner, mayCreateJobs)
			Expect(w.Admin.Create(w.Ctx, &corev1.ServiceAccount{ObjectMeta: w.Meta("agent")})).To(Succeed())
			w.Bind("holdpoint-admin", w.User("system:serviceaccount:"+w.Namespace+":agent")) // which must count for nothing
			w.Server(`rules: [{tools: [get_order], effect: Read}, {tools: [delete_order], approval: None}]`)
			w.Agent(workload, `{gateway: {hold: 1s}}`)
			run = w.Run()
		})

		It("asks for its own run's requester, and can do nothing else", func() {
			pod, gateway, token := start(podOf(run))
			id := pod.Post("/asks", `{"name":"go","key":"1"}`).Get(".id")
			approval := run.Approval()
			Expect(approval.Spec.Requester.Username).To(Equal("alice"))
			pod.Send(403, "POST /approvals/"+id+"/decision", `{"approved":true}`)
			pod.Send(403, "POST /agents/support/runs", prompt(""))
			pod.Send(403, "GET /approvals", "")
			pod.Send(400, "POST /asks", `{"name":"keyless"}`)
			pod.Send(400, "POST /agents/support/calls", `{"tool":"keyless","args":{}}`)

			other, _, _ := start(podOf(w.RunAs(w.Bob, v1alpha1.AgentRunSpec{})))
			other.Send(404, "GET /approvals/"+id, "")
			Expect(other.Post("/asks", `{"name":"go","key":"1"}`).Get(".id")).NotTo(Equal(id))

			config := rest.AnonymousClientConfig(w.Admin.Config)
			config.BearerToken = token
			_, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerGroups()
			Expect(err).To(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))

			Expect(gateway.Call("get_order", `{}`)).To(Equal("get_order done"))
			Expect(run.Patch(`{"stop":true}`)).To(Succeed())
			run.Reaches(v1alpha1.RunCancelled)
			w.Resolves(approval, v1alpha1.RequestCancelled)
			pod.Send(401, "POST /asks", `{"name":"again"}`)
			_, err = gateway.Try(w.Ctx, "get_order", `{}`)
			Expect(err).To(HaveOccurred())
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("gives nothing to a pod that only wears a run's labels", func() {
			stray := podOf(run)
			stray.OwnerReferences[0].UID = "0c2f1b1e-0000-4000-8000-000000000000"
			pod, _, _ := start(stray)
			pod.Send(401, "POST /asks", `{"name":"go"}`)
			Expect(w.Requests()).To(BeEmpty())
		})

		It("gives a pod that starts again the results of its writes, held or not", func() {
			_, first, _ := start(podOf(run))
			Expect(first.Call("delete_order", `{"id":1}`)).To(Equal("delete_order done"))
			Expect(first.Call("issue_refund", `{"amount":5}`)).To(say("Pending"))
			Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
			Eventually(first.Call).WithArguments("issue_refund", `{"amount":5}`).Should(Equal("issue_refund done"))

			w.Manager.Restart()
			_, second, _ := start(podOf(run))
			Expect(second.Call("delete_order", `{"id":1}`)).To(Equal("delete_order done"))
			Expect(second.Call("issue_refund", `{"amount":5}`)).To(Equal("issue_refund done"))
			Expect(w.Shop.Calls()).To(HaveLen(2))
			Expect(w.Requests()).To(HaveLen(1))
		})
	})
})
