package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("A workload", func() {
	put := func(spec string) error {
		return manifest.Apply(w.Ctx, w.Owner, w.Namespace, w.Object(v1alpha1.KindAgent, "support", BaseAgent, spec))
	}

	It("is written only by someone who could create its Job and read its Secrets", func() {
		Expect(put(`{model: null, workload: {template: {spec: {containers: [{name: a, image: a, resources: {limits: {memory: 64MB}}}]}}}}`)).To(refuse("64Mi"))
		Expect(put(Workload)).To(refuse("may not create Jobs"))
		w.Grant(w.Owner, MayCreateJobs)
		Expect(put(`{model: null, workload: {template: {spec: {containers: [{name: agent, imag: agent}]}}}}`)).To(refuse("imag"))
		Expect(put(`{model: null, workload: {template: {spec: {containers: []}}}}`)).To(refuse("containers is empty"))
		Expect(put(`{model: null, workload: {template: {spec: {containers: [{name: a, image: a, resources: {limits: {memory: 64MB}}}]}}}}`)).To(refuse("64Mi"))
		Expect(put(Workload)).To(Succeed())

		w.Bind("holdpoint-admin", w.Dana)
		w.Grant(w.Dana, MayCreateJobs)
		Expect(manifest.Apply(w.Ctx, w.Dana, w.Namespace, w.Object(v1alpha1.KindAgent, "other",
			`{workload: {template: {spec: {containers: [{name: agent, image: agent, envFrom: [{secretRef: {name: model}}]}]}}}}`))).To(refuse("Secret", "model"))
	})

	Context("whose pod runs", func() {
		var run *Run
		BeforeEach(func() {
			w.AllowWorkloads()
			w.Bind("holdpoint-admin", w.User("system:serviceaccount:"+w.Namespace+":agent")) // which must count for nothing
			w.Server(`rules: [{tools: [get_order], effect: Read}, {tools: [delete_order], approval: None}]`)
			w.Agent(Workload, `{gateway: {hold: 1s}}`)
			run = w.Run()
		})

		It("asks for its own run's requester, and can do nothing else", func() {
			token := w.StartPod(run.Pod())
			pod, gateway := w.API(token), w.Gateway(token)
			id := pod.Post("/asks", `{"name":"go","key":"1"}`).Get(".id")
			approval := run.Approval()
			Expect(approval.Spec.Requester.Username).To(Equal("alice"))
			pod.Send(403, "POST /approvals/"+id+"/decision", `{"approved":true}`)
			pod.Send(403, "POST /agents/support/runs", prompt(""))
			pod.Send(403, "GET /approvals", "")
			pod.Send(400, "POST /asks", `{"name":"keyless"}`)
			pod.Send(400, "POST /agents/support/calls", `{"tool":"keyless","args":{}}`)

			other := w.API(w.StartPod(w.RunAs(w.Bob, v1alpha1.AgentRunSpec{}).Pod()))
			other.Send(404, "GET /approvals/"+id, "")
			Expect(other.Post("/asks", `{"name":"go","key":"1"}`).Get(".id")).NotTo(Equal(id))

			config := rest.AnonymousClientConfig(w.Admin.Config)
			config.BearerToken = token.Token()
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

		It("has the open requests of one run, calls and asks together", func() {
			pod := w.API(w.StartPod(run.Pod()))
			for i := range v1alpha1.MaxPendingPerRun / 2 {
				pod.Post("/asks", fmt.Sprintf(`{"name":"go","key":"%d"}`, i))
				pod.Post("/agents/support/calls", fmt.Sprintf(`{"tool":"drop","key":"%d"}`, i))
			}
			run.Waits(v1alpha1.MaxPendingPerRun)
			Expect(pod.Send(409, "POST /asks", `{"name":"go","key":"more"}`)).To(say("100 requests already wait"))
			Expect(pod.Post("/agents/support/calls", `{"tool":"drop","key":"more"}`)).To(say("denied", "100 requests already wait"))
			Expect(pod.Post("/asks", `{"name":"go","key":"0"}`).Get(".status")).To(Equal("pending"))
			Expect(w.Requests()).To(HaveLen(v1alpha1.MaxPendingPerRun))
		})

		It("is covered by an approval for the rest of its own run, and not of an earlier run of the same name", func() {
			gateway := w.Gateway(w.StartPod(run.Pod()))
			Expect(gateway.Call("issue_refund", `{"amount":1}`)).To(say("Pending"))
			Expect(actions.Decide(w.Ctx, w.Alice, run.Approval(), v1alpha1.Decision{Verdict: v1alpha1.Approve, Scope: v1alpha1.ScopeRun})).To(Succeed())
			for _, args := range []string{`{"amount":1}`, `{"amount":2}`} {
				Eventually(gateway.Call).WithArguments("issue_refund", args).Should(Equal("issue_refund done"))
			}

			Expect(w.Owner.Delete(w.Ctx, run.AgentRun)).To(Succeed())
			Expect(actions.Start(w.Ctx, w.Alice, w.Key(run.Name), v1alpha1.AgentRunSpec{AgentRef: run.Spec.AgentRef, Input: "again"})).Error().NotTo(HaveOccurred())
			Expect(w.Gateway(w.StartPod(run.Pod())).Call("issue_refund", `{"amount":3}`)).To(say("waits for a person"))
			Expect(w.Shop.Calls()).To(HaveLen(2))
		})

		It("gives nothing to a pod that only wears a run's labels", func() {
			stray := run.Pod()
			stray.OwnerReferences[0].UID = "0c2f1b1e-0000-4000-8000-000000000000"
			w.API(w.StartPod(stray)).Send(401, "POST /asks", `{"name":"go"}`)
			Expect(w.Requests()).To(BeEmpty())
		})

		It("gives a pod that starts again the results of its writes, held or not", func() {
			first := w.Gateway(w.StartPod(run.Pod()))
			Expect(first.Call("delete_order", `{"id":1}`)).To(Equal("delete_order done"))
			Expect(first.Call("issue_refund", `{"amount":5}`)).To(say("Pending"))
			Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
			Eventually(first.Call).WithArguments("issue_refund", `{"amount":5}`).Should(Equal("issue_refund done"))

			w.Manager.Restart()
			second := w.Gateway(w.StartPod(run.Pod()))
			Expect(second.Call("delete_order", `{"id":1}`)).To(Equal("delete_order done"))
			Expect(second.Call("issue_refund", `{"amount":5}`)).To(Equal("issue_refund done"))
			Expect(w.Shop.Calls()).To(HaveLen(2))
			Expect(w.Requests()).To(HaveLen(1))
		})
	})
})
