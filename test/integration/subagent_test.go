package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("A sub-agent", func() {
	billing := func(specs ...string) {
		w.Put(w.Object(v1alpha1.KindAgent, "billing", append([]string{BaseAgent}, specs...)...))
	}
	delegate := func(replies ...scripted.Reply) scripted.Reply {
		return Turn(Call("billing", fmt.Sprintf(`{"input":%q}`, w.Model.Script(replies...))))
	}
	childOf := func(run *Run) *Run {
		var runs v1alpha1.AgentRunList
		Expect(w.Alice.List(w.Ctx, &runs, client.InNamespace(w.Namespace), client.MatchingFields{v1alpha1.FieldParentName: run.Name})).To(Succeed())
		Expect(runs.Items).To(HaveLen(1))
		return w.Track(runs.Items[0].Name)
	}
	const parent = `{toolServerRefs: null, agentRefs: [{name: billing}]}`
	BeforeEach(func() {
		w.Server()
		billing()
		w.Agent(parent)
	})

	It("asks the same requester through its parent, which resumes after a restart without repeating its work", func() {
		run := w.Run(delegate(Turn(Call("get_order", `{}`)), bigRefund(), scripted.Reply{Text: "refunded"}))
		approval, child := run.Approval(), childOf(run)
		Expect(approval.Spec).To(And(HaveField("Requester.Username", "alice"), HaveField("RunRef.Name", child.Name)))
		w.Manager.Restart()
		Expect(w.Approve(w.Bob, approval)).To(refuse("waits for alice"))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"refunded"}))
		child.Succeeds()
		Expect(child.ModelRequests()).To(HaveLen(3))
		Expect(w.Shop.Calls()).To(HaveLen(2))
		Expect(w.CLI(w.Alice, "logs", run.Name).OK()).To(MatchRegexp(`(?s)→ agent.billing.*waited for alice.*approved by alice.*← agent.billing refunded`))
	})

	It("shows each of its holds in its parent's stream, from two levels down", func() {
		billing(`agentRefs: [{name: billing}]`)
		stream := w.API(w.Alice).Stream(fmt.Sprintf(`{"stream":true,"message":%q}`, w.Model.Script(delegate(delegate(bigRefund(), Turn(refund(`{}`)))))))
		for range 2 {
			w.API(w.Alice).Post("/approvals/"+stream.Until("tool_approval_request").Get(".approval.id")+"/decision", `{"approved":true}`)
			Expect(stream.Until("tool_approval_result").Get(".approval.status")).To(Equal("approved"))
		}
		stream.Until("final")
		Expect(w.Shop.Calls()).To(HaveLen(2))
	})

	It("is started once when the manager is killed as it creates the run", func() {
		trap := w.Manager.Proxy.HoldAfter(Sent("POST", w.Namespace+"/agentruns"))
		run := w.Run(delegate(bigRefund()))
		trap.Await()
		w.Manager.Restart()
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		run.Succeeds()
		childOf(run)
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	DescribeTable("ends with its parent", func(end func(*Run) error) {
		run := w.Run(delegate(bigRefund()))
		approval, child := run.Approval(), childOf(run)
		held := w.Manager.Proxy.HoldBefore(Sent("PATCH", w.Namespace+"/agentruns/"+child.Name))
		cancel := w.Manager.Proxy.HoldBefore(Sent("PUT", w.Namespace+"/toolapprovals"))
		Expect(end(run)).To(Succeed())
		Expect(w.Approve(w.Alice, approval)).To(refuse("being cancelled"))
		held.Release()
		cancel.Release()
		child.Reaches(v1alpha1.RunCancelled)
		w.Resolves(approval, v1alpha1.RequestCancelled)
		Expect(w.Shop.Calls()).To(BeEmpty())
	},
		Entry("that is stopped", func(run *Run) error { return run.Patch(`{"stop":true}`) }),
		Entry("that is deleted", func(run *Run) error { return w.Alice.Delete(w.Ctx, run.AgentRun) }),
	)

	It("ends its request in its parent's stream when that is stopped", func() {
		stream := w.API(w.Alice).Stream(fmt.Sprintf(`{"stream":true,"detach":true,"message":%q}`, w.Model.Script(delegate(bigRefund()))))
		stream.Until("tool_approval_request")
		cancel := w.Manager.Proxy.HoldBefore(Sent("PUT", w.Namespace+"/toolapprovals"))
		Expect(w.Track(stream.Lines[0].Get(".streamId")).Patch(`{"stop":true}`)).To(Succeed())
		Expect(stream.Until("tool_approval_result").Get(".approval.status")).To(Equal("cancelled"))
		cancel.Release()
	})

	It("has its repeat held when one of its calls may have acted", func() {
		billing(`rules: [{tools: ["*"], approval: None}]`)
		w.Shop.DropReplies("issue_refund", 1)
		task := delegate(bigRefund())
		Expect(w.Run(task, task).Approval().Spec).To(And(HaveField("Tool", "agent.billing"), HaveField("Details", say("may already have acted"))))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("is not started when one who approved that has lost the role", func() {
		w.Agent(parent, `rules: [{tools: [agent.billing], approval: Always, approvers: {groups: [finance], quorum: 2}}]`)
		run := w.Run(delegate(Turn(Call("get_order", `{}`))))
		approval := run.Approval()
		Expect(w.Approve(w.Bob, approval)).To(Succeed())
		w.Revoke(w.Bob)
		Expect(w.Approve(w.Carol, approval)).To(Succeed())
		Expect(run.Succeeds()).To(ConsistOf(say("bob approved it, and is no longer allowed to")))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("is not started after a suspension that the manager's watch has not shown", func() {
		w.Agent(parent, `rules: [{tools: [agent.billing], approval: Requester}]`)
		run := w.Run(delegate(Turn(Call("get_order", `{}`))))
		approval := run.Approval()
		w.Run().Succeeds() // by now the manager has seen that the first waits
		w.Manager.BlindTo("agentruns")
		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		run.Reaches(v1alpha1.RunSuspended)
		Expect(w.Manager.Proxy.Seen(w.Namespace + "/agentruns")).NotTo(ContainElement(HaveField("Method", "POST")))
	})

	It("pauses with its parent", func() {
		run := w.Run(delegate(bigRefund()))
		approval, child := run.Approval(), childOf(run)
		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		run.Reaches(v1alpha1.RunSuspended)
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		child.Reaches(v1alpha1.RunSuspended)
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		run.Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	DescribeTable("leaves its parent to go on", func(end func(*Run) error, told string) {
		run := w.Run(delegate(bigRefund()))
		run.Approval()
		Expect(end(childOf(run))).To(Succeed())
		Expect(run.Succeeds()).To(ConsistOf(say(told)))
		Expect(w.Shop.Calls()).To(BeEmpty())
	},
		Entry("when it is stopped", func(child *Run) error { return child.Patch(`{"stop":true}`) }, "did not finish"),
		Entry("when it is deleted", func(child *Run) error { return w.Alice.Delete(w.Ctx, child.AgentRun) }, "was deleted"),
	)

	It("cannot loosen a policy that selects its parent, by selector or by condition", func() {
		billing(`rules: [{tools: ["*"], approval: None}]`)
		labelled := w.Object(v1alpha1.KindAgent, "support", BaseAgent, parent)
		labelled.SetLabels(map[string]string{"tier": "prod"})
		w.Put(labelled)
		w.Policy("selected", `{tools: ["*.issue_refund"], approval: Always, approvers: {groups: [finance]}}`, `agentSelector: {matchLabels: {tier: prod}}`)
		w.Policy("named", `{tools: ["*.delete_order"], when: "agent.name == 'support'", approval: Deny, rejectMessage: Never.}`)
		run := w.Run(delegate(Turn(Call("delete_order", `{}`), refund(`{}`))))
		Expect(w.Approve(w.Alice, run.Approval())).To(refuse("waits for 1 of group finance"))
		Expect(w.Approve(w.Bob, run.Approval())).To(Succeed())
		Expect(childOf(run).Succeeds()).To(Equal([]string{deniedFor("Never."), "issue_refund done"}))
	})

	It("can be held before it starts", func() {
		w.Agent(parent, `rules: [{tools: [agent.billing], approval: Requester}]`)
		run := w.Run(delegate())
		approval := run.Approval()
		Expect(approval.Spec.Tool).To(Equal("agent.billing"))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"done"}))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
	})

	It("goes five deep and no further", func() {
		billing(`agentRefs: [{name: billing}]`)
		reply := delegate(Turn(Call("get_order", `{}`)))
		for range v1alpha1.MaxAgentDepth {
			reply = delegate(reply)
		}
		run := w.Run(reply)
		run.Succeeds()
		for range v1alpha1.MaxAgentDepth {
			run = childOf(run)
		}
		Expect(run.Succeeds()).To(ConsistOf(say("at most 5 deep")))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("is named only by an author who may use it, and started only by the manager", func() {
		author := w.User("stranger")
		w.Grant(author, May("create", "agents"))
		Expect(author.Create(w.Ctx, w.Object(v1alpha1.KindAgent, "front", parent))).To(refuse(`lacks the "use" verb on Agent billing`))
		run := w.Run()
		_, err := actions.Start(w.Ctx, w.Alice, w.Key(""), v1alpha1.AgentRunSpec{AgentRef: run.Spec.AgentRef, Input: "x", ParentRef: new(run.Ref())})
		Expect(err).To(refuse("only the manager sets spec.parentRef"))
	})
})
