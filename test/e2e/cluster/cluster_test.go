package cluster

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const system = "kubectl -n holdpoint-system "

func helm(values string) {
	GinkgoHelper()
	as("admin", "helm upgrade --install holdpoint charts/holdpoint -n holdpoint-system --wait --set image=%sholdpoint:dev %s", repository, values).OK()
}

func start(agent, run, prompt string) {
	GinkgoHelper()
	as("alice", "kubectl holdpoint run %s '%s' --name %s --detach", agent, prompt, run).OK()
}

// refund starts a run, named as its order is, that waits for alice. It gives the approval.
func refund(order string) string {
	GinkgoHelper()
	start("support", order, fmt.Sprintf(`issue_refund {"orderId":%q,"amount":500}`, order))
	return waitsFor(order, "")
}

func leader() string {
	name, _, _ := strings.Cut(field("-n holdpoint-system lease/holdpoint-manager", ".spec.holderIdentity")(), "_")
	return name
}

func podsOf(run string) func() string {
	return field("pods -l holdpoint.dev/run-uid="+field("agentrun/"+run, ".metadata.uid")(), ".items[*].metadata.name")
}

func said(run string) func() string {
	return field("agentrun/"+run, `.status.conditions[?(@.type=="Finished")]['reason','message']`)
}

var _ = Describe("Holdpoint", Ordered, func() {
	BeforeAll(func() {
		Expect(as("admin", "kubectl get crd agentruns.holdpoint.dev").Failed()).To(ContainSubstring("not found"), "use a cluster that has no Holdpoint on it")
		DeferCleanup(func() {
			as("admin", "kubectl delete -k config/default --ignore-not-found --wait=false; kubectl delete namespace %s --wait=false", namespace)
		})
		as("admin", `kubectl apply -k config/namespace; kubectl create namespace %[1]s; kubectl label namespace %[1]s pod-security.kubernetes.io/enforce=restricted
			kubectl create secret generic shop --from-literal 'token=Bearer for-the-manager-alone'
			kubectl create rolebinding users --clusterrole holdpoint-user --user alice --user bob; kubectl wait serviceaccount/default --for create`, namespace).OK()
	})
	AfterEach(func() {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(as("admin", "kubectl get pods -A; kubectl get holdpoint | head -30; kubectl get events -A | tail -20; "+
				system+"logs -l app.kubernetes.io/name=holdpoint --tail 5").Stdout)
		}
	})

	It("installs with the chart under restricted Pod Security, with a certificate of its own", func() {
		Expect(as("alice", "holdpoint doctor").Stdout).To(ContainSubstring("not served"))
		helm("")
		Eventually(func() string { return as("admin", "holdpoint doctor").Stdout }).Should(MatchRegexp(`^(ok .*\n){4}$`))
		Expect(as("admin", "kubectl auth can-i list secrets -n holdpoint-system --as system:serviceaccount:holdpoint-system:holdpoint-manager").Stdout).To(HavePrefix("no"))
		apply("examples/stdio-server/shop.yaml")
		apply("test/e2e/cluster/model.yaml")
		as("admin", "kubectl wait hpagent/support pod/model --for condition=Ready --timeout 2m").OK()
	})

	It("approves, rejects, answers, expires and stops", func() {
		approval := refund("approved")
		Expect(as("bob", "kubectl approve %s", approval).Failed()).To(ContainSubstring("waits for alice"))
		as("alice", "kubectl approve %s", approval).OK()
		Expect(ends("approved")).To(Equal("Succeeded Refunded 500 on order approved."))

		as("alice", "kubectl reject %s --reason 'No receipt.'", refund("rejected")).OK()
		Expect(ends("rejected")).To(And(HavePrefix("Succeeded This call was not run"), HaveSuffix("No receipt.")))

		start("support", "asked", `ask_question {"id":"size","question":"Which size?","choices":["S","L"]}`)
		as("alice", "kubectl answer %s size=L", waitsFor("asked", "")).OK()
		Expect(ends("asked")).To(ContainSubstring(`"answer":"L"`))

		start("support", "expired", `send_replacement {"orderId":"1","size":"s"}`)
		Expect(ends("expired")).To(ContainSubstring("Nobody responded within 2s"))

		approval = refund("stopped")
		as("alice", "kubectl holdpoint stop stopped").OK()
		Expect(ends("stopped")).To(Equal("Cancelled"))
		Expect(as("alice", "kubectl approve %s", approval).Failed()).To(MatchRegexp("(?i)cancelled"))
		Expect([]int{refunds("approved"), refunds("rejected"), refunds("stopped")}).To(Equal([]int{1, 0, 0}))
	})

	It("suspends a workload that waits, and brings it back with nothing asked twice", func() {
		apply("examples/workload/agent.yaml", "suspendAfter: 5m", "suspendAfter: 2s")
		start("refunder", "napping", "Refund 250 on order napping")
		request := ""
		for range 2 { // its ask, and then its refund
			request = waitsFor("napping", request)
			Eventually(podsOf("napping")).Should(BeEmpty())
			Expect(said("napping")()).To(HavePrefix("Waiting waiting for alice"))
			as("alice", "kubectl approve %s", request).OK()
		}
		Expect(ends("napping")).To(Equal("Succeeded Refunded 250 on order napping."))
		Expect(strings.Fields(field("toolapprovals --field-selector spec.runRef.name=napping", ".items[*].metadata.name")())).To(HaveLen(2))
		Expect(refunds("napping")).To(Equal(1))
		Expect(as("alice", "holdpoint logs napping").OK()).To(MatchRegexp("(?s)Go ahead with order napping.*approved by alice.*refunder: Refunded 250"))
	})

	It("replaces an evicted pod, which finds its ask, and ends the pod of a run that is stopped", func() {
		apply("examples/workload/agent.yaml")
		start("refunder", "evicted", "Refund 250 on order evicted")
		ask, pod := waitsFor("evicted", ""), podsOf("evicted")()
		as("admin", `kubectl create --raw /api/v1/namespaces/%s/pods/%s/eviction -f - <<<'{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"%[2]s"}}'`, namespace, pod).OK()
		Eventually(podsOf("evicted")).Should(And(Not(BeEmpty()), Not(ContainSubstring(pod))))
		as("alice", "kubectl approve %s", ask).OK()
		approval := waitsFor("evicted", ask)
		Expect(field("toolapproval/"+approval, ".spec.tool")()).To(Equal("shop.issue_refund"))
		as("alice", "kubectl holdpoint stop evicted").OK()
		Expect(ends("evicted")).To(Equal("Cancelled"))
		Eventually(podsOf("evicted")).Should(BeEmpty())
		Expect(refunds("evicted")).To(BeZero())
	})

	It("shows a failed program, a bad image, too little memory and a full quota on the run", func() {
		start("refunder", "failing", "Do something else")
		Expect(ends("failing")).To(Equal("Failed"))
		Expect(said("failing")()).To(And(HavePrefix("PodFailed"), ContainSubstring("the task must be such as")))

		apply("examples/workload/agent.yaml", "name: refunder", "name: unbuilt", "command: [/agent]", "imagePullPolicy: Never", "examples:dev", "examples:none")
		apply("examples/workload/agent.yaml", "name: refunder", "name: greedy", "examples:dev", "e2e-model:dev", "command: [/agent]", "args: [hog]")
		start("unbuilt", "unbuilt", "x")
		start("greedy", "greedy", "x")
		Eventually(said("unbuilt")).Should(And(HavePrefix("ErrImage"), ContainSubstring("examples:none")))
		Eventually(said("greedy")).Should(HavePrefix("OOMKilled"))

		as("admin", "kubectl create quota full --hard pods=1; kubectl wait quota/full --for jsonpath={.status.used.pods}").OK()
		start("refunder", "crowded", "Refund 20 on order crowded")
		Eventually(said("crowded")).Should(And(HavePrefix("PodRefused"), ContainSubstring("exceeded quota")))
		as("admin", "kubectl delete quota/full agentrun/unbuilt agentrun/crowded").OK()
	})

	It("goes on when the leader's pod is deleted while a call waits", func() {
		approval, old := refund("orphan"), leader()
		as("admin", system+"delete pod %s --wait=false", old).OK()
		Eventually(leader).ShouldNot(BeElementOf("", old))
		as("alice", "kubectl approve %s", approval).OK()
		Expect(ends("orphan")).To(HavePrefix("Succeeded"))
		Expect(refunds("orphan")).To(Equal(1))
	})

	It("loses and doubles none of 100 runs in a rolling upgrade", func() {
		const runs = 100
		old, upgraded := leader(), make(chan struct{})
		go func() {
			defer GinkgoRecover()
			defer close(upgraded)
			helm("--set retention=720h")
		}()
		as("alice", `for n in $(seq %d); do
			holdpoint run support 'issue_refund {"orderId":"load-'$n'","amount":500}' --name load-$n --detach
			holdpoint list -o name | tail -n +4 | xargs -r -n 1 kubectl approve
		done`, runs).OK()
		Eventually(upgraded).Should(BeClosed())
		Eventually(leader).ShouldNot(BeElementOf("", old))
		Eventually(func() int {
			as("alice", "holdpoint list -o name | xargs -r -n 1 kubectl approve").OK()
			return strings.Count(field("agentruns", ".items[*].status.output")(), "Refunded 500 on order load-")
		}).Should(Equal(runs))
		log := as("admin", "kubectl logs deployment/shop -c server").OK()
		for n := 1; n <= runs; n++ {
			Expect(strings.Count(log, fmt.Sprintf("issue_refund on order load-%d\n", n))).To(Equal(1), "order %d", n)
		}
	})

	It("stops every manager first in an upgrade from managers that claim calls in another way", func() {
		strategy := func() string {
			return as("admin", system+"get deployment/holdpoint-manager -o jsonpath={.spec.strategy.type}").OK()
		}
		Expect(strategy()).To(Equal("RollingUpdate"))
		approval := refund("across")
		as("admin", system+"annotate deployment/holdpoint-manager holdpoint.dev/claim-protocol-").OK()
		helm("--set retention=721h")
		Expect(strategy()).To(Equal("Recreate"))
		Eventually(func() string { return as("alice", "kubectl approve %s", approval).Stderr }).Should(BeEmpty())
		Expect(ends("across")).To(HavePrefix("Succeeded"))
		Expect(refunds("across")).To(Equal(1))
		helm("--set retention=721h")
		Expect(strategy()).To(Equal("RollingUpdate"))
	})

	It("lets a namespace be deleted with requests pending", func() {
		as("admin", `kubectl create namespace %[1]s-doomed; kubectl -n %[1]s-doomed create -f - <<<'{"apiVersion":"holdpoint.dev/v1alpha1","kind":"ToolApproval",
			"metadata":{"name":"ask"},"spec":{"tool":"ask.deploy"}}'; kubectl delete namespace %[1]s-doomed --timeout 2m`, namespace).OK()
	})

	It("uninstalls with users' resources kept, and takes them up again when kustomize installs it", func() {
		approval := refund("kept")
		as("admin", "helm uninstall holdpoint -n holdpoint-system --wait").OK()
		Expect(as("admin", "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles -o name").OK()).NotTo(ContainSubstring("holdpoint"))
		Expect(field("toolapproval/"+approval, ".status.phase")()).To(Equal("Pending"))
		Expect(as("admin", "holdpoint doctor").Stdout).To(ContainSubstring("webhook configuration is missing"))
		as("admin", "kubectl delete agentrun/approved --timeout 1m").OK()

		as("admin", "kubectl kustomize config/default | sed 's|image: holdpoint|image: %sholdpoint|' | kubectl apply --server-side --force-conflicts -f -", repository).OK()
		Eventually(func() string { return as("alice", "kubectl approve %s", approval).Stderr }).Should(BeEmpty())
		Expect(ends("kept")).To(HavePrefix("Succeeded"))
		Expect(refunds("kept")).To(Equal(1))
	})
})
