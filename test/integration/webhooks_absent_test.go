package integration

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// withoutWebhooks does to the mutating webhooks what an uninstall and a new install do. It runs meanwhile between the two, with the manager down.
func withoutWebhooks(meanwhile func(oldUID types.UID)) {
	GinkgoHelper()
	var webhooks admissionv1.MutatingWebhookConfiguration
	Expect(w.Admin.Get(w.Ctx, client.ObjectKey{Name: "holdpoint"}, &webhooks)).To(Succeed())
	w.Manager.Kill()
	Expect(w.Admin.Delete(w.Ctx, &webhooks)).To(Succeed())
	oldUID := webhooks.UID
	defer func() {
		webhooks.UID, webhooks.ResourceVersion = "", ""
		Expect(w.Admin.Create(w.Ctx, &webhooks)).To(Succeed())
		w.Manager.Start()
		Eventually(func() string {
			probe := &v1alpha1.ToolApproval{ObjectMeta: w.Meta("probe"), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.probe"}}
			_ = w.Alice.Create(w.Ctx, probe, client.DryRunAll)
			return probe.Spec.CreatedBy
		}).Should(Equal("alice"))
	}()
	meanwhile(oldUID)
}

// forge writes a status as Bob. The API server learns a moment late that the webhooks are gone.
func forge(request client.Object, status string) {
	GinkgoHelper()
	Eventually(w.PatchStatus).WithArguments(w.Bob, request, status).Should(Succeed())
}

func voteOf(username string, stamp types.UID) string {
	return fmt.Sprintf(`{"username":%q,"groups":["finance"],"verdict":"Approve","decidedAt":%q,"admittedUnder":%q}`, username, time.Now().UTC().Format(time.RFC3339), stamp)
}

var _ = Describe("What is written while the webhooks are absent", func() {
	BeforeEach(func() {
		w.Server()
		w.Agent(`questions: {}`)
	})

	It("runs no call, if it is a vote in another's name", func() {
		unstamped, stamped := w.Run(bigRefund()), w.Run(bigRefund())
		approvals := []*v1alpha1.ToolApproval{unstamped.Approval(), stamped.Approval()}
		withoutWebhooks(func(oldUID types.UID) {
			for i, stamp := range []types.UID{"", oldUID} {
				forge(approvals[i], fmt.Sprintf(`{"phase":"Approved","resolvedAt":%q,"decisions":[%s]}`, time.Now().UTC().Format(time.RFC3339), voteOf("alice", stamp)))
			}
		})
		Expect(append(unstamped.Succeeds(), stamped.Succeeds()...)).To(HaveEach(say("was not run", "webhooks")))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("counts toward no quorum", func() {
		w.Policy("two", `{tools: ["*"], approval: Always, approvers: {groups: [finance], quorum: 2}}`)
		run := w.Run(bigRefund())
		approval := run.Approval()
		withoutWebhooks(func(oldUID types.UID) { forge(approval, `{"decisions":[`+voteOf("carol", oldUID)+`]}`) })
		Expect(w.Approve(w.Bob, approval)).To(Succeed())
		Expect(w.Now(approval)).To(And(HaveField("Phase", v1alpha1.RequestPending), HaveField("Decisions", HaveLen(1))))
		Expect(w.Approve(w.Carol, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{refunded}))
	})

	It("counts as cancelled, and crashes nothing, if it is only a phase", func() {
		var runs []*Run
		phases := []string{"Approved", "Rejected", "TimedOut"}
		for range phases {
			runs = append(runs, w.Run(bigRefund()))
		}
		asking := w.Run(Turn(Call("ask_question", `{"id":"size","question":"Which size?","choices":["S","L"]}`)))
		requests := []client.Object{runs[0].Approval(), runs[1].Approval(), runs[2].Approval(), asking.Question()}
		withoutWebhooks(func(types.UID) {
			for i, phase := range append(phases, "Answered") {
				forge(requests[i], `{"phase":"`+phase+`"}`)
			}
			// These have none of what admission fills in.
			for name, status := range map[string]string{"bare": "", "ended": `{"phase":"Approved","execution":{"state":"Succeeded"}}`} {
				bare := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(name), Spec: v1alpha1.ToolApprovalSpec{Tool: "shop.issue_refund"}}
				bare.Spec.CreatedBy = ManagerUser
				Expect(w.Bob.Create(w.Ctx, bare)).To(Succeed())
				if requests = append(requests, bare); status != "" {
					forge(bare, status)
				}
			}
			Expect(w.Bob.Create(w.Ctx, &v1alpha1.AgentRun{ObjectMeta: w.Meta("bare"), Spec: v1alpha1.AgentRunSpec{AgentRef: runs[0].Spec.AgentRef, Input: "bare"}})).To(Succeed())
		})
		for _, run := range append(runs, asking) {
			Expect(run.Succeeds()).To(HaveExactElements(say("cancelled")))
			w.CLI(w.Alice, "logs", run.Name).OK()
		}
		for _, request := range requests {
			w.CLI(w.Alice, "show", request.GetName()).OK()
		}
		Expect(w.CLI(w.Alice, "audit").OK()).To(say("set by hand"))
		w.CLI(w.Alice, "list").OK()
		w.API(w.Alice).Get("/approvals")
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Manager.Log()).NotTo(say("panic"))
	})
})

var _ = It("A policy whose selector fits no Agent draws a warning", func() {
	w.Setup("", "")
	apply := func(selector string) string {
		command := w.Command(w.Owner, "kubectl", "apply", "-f", "-")
		command.Stdin = strings.NewReader(`{"apiVersion":"holdpoint.dev/v1alpha1","kind":"ApprovalPolicy","metadata":{"name":"p"},` +
			`"spec":{"agentSelector":` + selector + `,"rules":[{"tools":["*"],"approval":"Deny"}]}}`)
		return Exec(command).Stderr
	}
	Expect(apply(`{"matchLabels":{"team":"misspelt"}}`)).To(say("Warning", "selects no Agent"))
	Expect(apply(`{}`)).To(BeEmpty())
})
