package integration

import (
	"context"
	"net/http"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func claimOf(approval *v1alpha1.ToolApproval) func(Request) bool {
	return w.Stores("claim", string(approval.UID))
}

func resultOf(run *Run) func(Request) bool { return w.Stores("result", string(run.UID)) }

// storedClaim returns the claim on the first call of a run.
func storedClaim(run *Run) v1alpha1.Execution {
	GinkgoHelper()
	stored := journal.New(managersStore(), run.AgentRun)
	Expect(stored.CatchUp(w.Ctx, 0)).To(Succeed())
	return stored.Steps()[0].Claim.Execution
}

var _ = Describe("A manager that is killed", func() {
	// A claim's deadline is the timeout and ten seconds more.
	const quick = `timeout: 2s`
	askedOnce := func(run *Run) {
		GinkgoHelper()
		Expect(w.Requests()).To(HaveLen(1))
		Expect(run.ModelRequests()).To(HaveLen(2), "one for the call and one for the answer")
	}

	Context("with an approval waiting", func() {
		var (
			run      *Run
			approval *v1alpha1.ToolApproval
		)
		BeforeEach(func() {
			w.Server(quick)
			w.Agent()
			run = w.Run(bigRefund())
			approval = run.Approval()
		})
		killAt := func(trap *Trap) {
			GinkgoHelper()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			trap.Await()
			w.Manager.Restart()
		}
		ranOnce := func() {
			GinkgoHelper()
			Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
			Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
			Expect(w.Shop.Calls()).To(HaveLen(1))
			askedOnce(run)
		}

		It("goes on after a kill while waiting", func() {
			w.Manager.Restart()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			ranOnce()
		})

		It("runs the call after a kill between the decision and the claim", func() {
			killAt(w.Manager.Proxy.HoldBefore(claimOf(approval)))
			ranOnce()
		})

		It("records the outcome after a kill between the result and the outcome", func() {
			killAt(w.Manager.Proxy.HoldBefore(Sent("PUT", approval.Name+"/status", `"state":"Succeeded"`)))
			ranOnce()
		})

		It("does not ask the model again after a kill between its last turn and the run's status", func() {
			killAt(w.Manager.Proxy.HoldAfter(w.Stores("reply", `"text":"done"`)))
			ranOnce()
		})

		It("stores a result once when the API server's reply to that write is lost", func() {
			stored := w.Manager.Proxy.HoldAfter(resultOf(run))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			stored.Await()
			stored.Drop()
			ranOnce()
		})

		It("runs the call, and does not call it Unknown, when the reply to its claim is lost", func() {
			claim := w.Manager.Proxy.HoldAfter(claimOf(approval))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			claim.Await()
			claim.Drop()
			ranOnce()
		})

		It("neither asks nor runs again when a claimed approval is deleted", func() {
			result := w.Manager.Proxy.HoldBefore(resultOf(run))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			result.Await()
			Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
			w.Manager.Restart()
			Expect(run.Succeeds()).To(HaveExactElements(say("outcome of this call is unknown")))
			Expect(w.Requests()).To(BeEmpty())
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("fails the run, and repeats nothing, when its journal was deleted", func() {
			w.Manager.Kill()
			Expect(w.Admin.Delete(w.Ctx, &v1alpha1.RunJournal{ObjectMeta: w.Meta(string(run.UID) + "-0")})).To(Succeed())
			w.Manager.Start()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(run.Reaches(v1alpha1.RunFailed).Reason).To(Equal("JournalDamaged"))
			Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionUnknown), "a claim could have been in the journal")
			Expect(run.ModelRequests()).To(HaveLen(1))
			Expect(w.Shop.Calls()).To(BeEmpty())
		})
	})

	DescribeTable("asks once after a kill around raising the approval",
		func(hold func(*Proxy, func(Request) bool) *Trap) {
			w.Setup("", "")
			creation := hold(w.Manager.Proxy, Sent("POST", w.Namespace+"/toolapprovals"))
			run := w.Run(bigRefund())
			creation.Await()
			w.Manager.Restart()
			Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls()).To(HaveLen(1))
			askedOnce(run)
		},
		Entry("before it is created", (*Proxy).HoldBefore),
		Entry("before it is on the run's record", (*Proxy).HoldAfter),
	)

	It("keeps an approval that was raised but not yet on record, though the rule has gone", func() {
		w.Setup("", "")
		creation := w.Manager.Proxy.HoldAfter(Sent("POST", w.Namespace+"/toolapprovals"))
		run := w.Run(bigRefund())
		creation.Await()
		w.Agent(`rules: [{tools: ["*"], approval: None}]`)
		Expect(w.Reject(w.Alice, w.Requests()[0].(*v1alpha1.ToolApproval), "no")).To(Succeed())
		w.Manager.Restart()
		Expect(run.Succeeds()).To(Equal([]string{rejectedFor("no")}))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	// One kill serves every case, since each must then wait out a claim's deadline.
	It("repeats only what is idempotent, after kills between the claim and the result", func() {
		type victim struct {
			name, tool string
			// sent says whether the kill comes after the call or before it.
			sent, unasked bool
			calls         int
			told          string

			run      *Run
			approval *v1alpha1.ToolApproval
		}
		victims := []*victim{
			{name: "claimed", tool: "issue_refund", calls: 0, told: "unknown"},
			{name: "called", tool: "issue_refund", sent: true, calls: 1, told: "unknown"},
			{name: "claimed, idempotent", tool: "delete_order", calls: 1, told: "done"},
			{name: "called, idempotent", tool: "delete_order", sent: true, calls: 2, told: "done"},
			{name: "called unasked", tool: "issue_refund", sent: true, unasked: true, calls: 1, told: "unknown"},
			{name: "called unasked, idempotent", tool: "delete_order", sent: true, unasked: true, calls: 2, told: "done"},
		}
		w.Server(quick, `rules: [{tools: [delete_order], retry: Idempotent}, {tools: ["*"], when: "args.name.contains('unasked')", approval: None}]`)
		w.Agent()
		argsOf := func(v *victim) string { return `{"name":"` + v.name + `"}` }
		for _, v := range victims {
			v.run = w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Suspend: true}, Turn(Call(v.tool, argsOf(v))))
			var trap *Trap
			if v.unasked {
				trap = w.Manager.Proxy.HoldBefore(resultOf(v.run))
			}
			Expect(v.run.Patch(`{"suspend":false}`)).To(Succeed())
			if !v.unasked {
				if v.approval = v.run.Approval(); v.sent {
					trap = w.Manager.Proxy.HoldBefore(resultOf(v.run))
				} else {
					trap = w.Manager.Proxy.HoldAfter(claimOf(v.approval))
				}
				Expect(w.Approve(w.Alice, v.approval)).To(Succeed())
			}
			trap.Await()
		}
		claim := storedClaim(victims[0].run)
		w.Manager.Restart()

		for _, v := range victims {
			By(v.name)
			Expect(v.run.Succeeds()).To(HaveExactElements(say(v.told)))
			Expect(v.run.ModelRequests()).To(HaveLen(2))
			keys := map[string]int{}
			for _, call := range w.Shop.Calls() {
				if call.Args == argsOf(v) {
					keys[call.Key]++
				}
			}
			if v.calls == 0 {
				Expect(keys).To(BeEmpty())
			} else {
				Expect(keys).To(ConsistOf(v.calls), "calls under one key")
			}
		}
		Expect(w.Requests()).To(HaveLen(4))
		outcome := w.Outcome(victims[0].approval)
		Expect(outcome.State).To(Equal(v1alpha1.ExecutionUnknown))
		Expect(outcome.FinishedAt.Before(claim.Deadline)).To(BeFalse(), "another's claim is left alone until its deadline")
	})

	It("gives a claimed write its outcome when the run is stopped after the kill", func() {
		w.Setup(runEverything, "")
		DeferCleanup(w.Shop.Block("issue_refund"))
		run := w.Run(bigRefund())
		Eventually(w.Shop.Calls).Should(HaveLen(1))
		w.Manager.Kill()
		Expect(run.Patch(`{"stop":true}`)).To(Succeed())
		w.Manager.Start()
		run.Reaches(v1alpha1.RunCancelled)
		Expect(run.Status.Conditions).To(ContainElement(HaveField("Type", v1alpha1.ConditionOutcomeUnknown)))
		Eventually(logged).Should(ContainElement("outcome Unknown shop.issue_refund"))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("runs a turn's read once, and raises its two approvals together, however many resumes follow", func() {
		w.Setup("", "")
		run := w.Run(Turn(Call("get_order", `{}`), refund(`{}`), Call("delete_order", `{}`), Call("get_order", `{"again":true}`)))
		approvals := run.Approvals(2)
		w.Manager.Restart()
		Expect(w.Approve(w.Alice, approvals[1])).To(Succeed())
		run.Approval()
		w.Manager.Restart()
		Expect(w.Shop.Calls()).To(HaveLen(1), "calls run in the model's order")
		Expect(w.Approve(w.Alice, approvals[0])).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"get_order done", "issue_refund done", "delete_order done", "get_order done"}))
		Expect(w.Shop.Calls()).To(HaveExactElements(
			HaveField("Tool", "get_order"), HaveField("Tool", "issue_refund"), HaveField("Tool", "delete_order"), HaveField("Tool", "get_order")))
	})
})

var _ = Describe("A manager that is asked to shut down", func() {
	It("admits a decision that is in flight", func() {
		w.Setup("", "")
		approval := w.Run(bigRefund()).Approval()
		review := w.Manager.Proxy.HoldBefore(Sent("POST", "/subjectaccessreviews"))
		decided := meanwhile(func(context.Context) (bool, error) { return true, w.Approve(w.Alice, approval) })
		review.Await()
		logged := len(w.Manager.Log())
		DeferCleanup(w.Manager.Restart)
		w.Manager.Signal(syscall.SIGTERM)
		Eventually(func() string { return w.Manager.Log()[logged:] }).Should(say("Shutting down webhook server"))
		review.Release()
		Expect(decided()).To(BeTrue())
	})

	It("lets a call in flight finish, and stops no run", func() {
		w.Setup("", "")
		release := w.Shop.Block("issue_refund")
		run := w.Run(bigRefund())
		approval := run.Approval()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Eventually(w.Shop.Calls).Should(HaveLen(1))

		logged := len(w.Manager.Log())
		w.Manager.Signal(syscall.SIGTERM)
		Eventually(func() string { return w.Manager.Log()[logged:] }).Should(say("All workers finished"))
		release()
		Eventually(w.Manager.Exited()).Should(BeClosed())
		Expect(w.Now(approval).Execution.State).To(Equal(v1alpha1.ExecutionSucceeded))
		w.Manager.Start()
		Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("releases its lease while slow calls go on, and loses none of their results", func(ctx SpecContext) {
		w.Server(`timeout: 1m`, `rules: [{tools: [issue_refund], when: "args.amount > 100", approval: Requester}]`)
		w.Agent()
		leaver := newLeader(ctx, "leaver")
		release := w.Shop.Block("issue_refund")
		held, unheld := w.Run(bigRefund()), w.Run(Turn(refund(`{"amount":5}`)))
		Expect(w.Approve(w.Alice, held.Approval())).To(Succeed())
		late := w.Run(Turn(Call("delete_order", `{}`)))
		lateApproval := late.Approval()
		lateClaim := leaver.Proxy.HoldAfter(claimOf(lateApproval))
		Expect(w.Approve(w.Alice, lateApproval)).To(Succeed())
		lateClaim.Await()
		relayed := meanwhile(func(ctx context.Context) (string, error) {
			return w.Gateway(w.Alice).On(leaver).Try(ctx, "issue_refund", `{"amount":6}`)
		})
		Eventually(w.Shop.Calls).Should(HaveLen(3))

		leaver.Signal(syscall.SIGTERM)
		w.Run().Succeeds()
		for _, run := range []*Run{held, unheld} {
			Eventually(run.Refresh).Should(HaveField("Conditions", ContainElement(HaveField("Reason", "CallInFlight"))))
		}
		By("releasing a claim that it has not acted on")
		lateClaim.Release()
		Expect(late.Succeeds()).To(Equal([]string{"delete_order done"}))
		Expect(leaver.Exited()).NotTo(BeClosed())
		release()
		Expect(relayed()).To(Equal(refunded))
		Expect(held.Succeeds()).To(Equal([]string{refunded}))
		Expect(unheld.Succeeds()).To(Equal([]string{refunded}))
		Eventually(leaver.Exited()).Should(BeClosed())
		Expect(w.Shop.Calls()).To(HaveLen(4))
	}, NodeTimeout(2*time.Minute))
})

// newLeader gives the lease to a second manager. The world's own goes on serving admission.
func newLeader(ctx context.Context, name string, flags ...string) *Manager {
	GinkgoHelper()
	leader := w.AnotherManager(name)
	leader.Flags = flags
	w.Manager.Signal(syscall.SIGTERM)
	Eventually(w.Manager.Exited()).Should(BeClosed())
	leader.Start()
	leader.AwaitLeading(ctx)
	w.Manager.Start()
	return leader
}

var _ = Describe("A leader that freezes, loses its lease and wakes", func() {
	It("starts no call and writes no turn", func(ctx SpecContext) {
		w.Setup("", "")
		sleeper := newLeader(ctx, "sleeper", "--lease-duration=6s")

		By("leaving it with a claim in hand")
		claimed := w.Run(bigRefund())
		approval := claimed.Approval()
		claim := sleeper.Proxy.HoldAfter(claimOf(approval))
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		claim.Await()
		sleepers := storedClaim(claimed).ClaimID

		By("and with a model's reply on its way, which the next leader will not get in time")
		replies := make(chan chan scripted.Reply, 2)
		w.Model.Override(func(scripted.Conversation) *scripted.Reply {
			reply := make(chan scripted.Reply)
			replies <- reply
			return new(<-reply)
		})
		thinking := w.Run()
		toSleeper := <-replies

		sleeper.Signal(syscall.SIGSTOP)
		w.Manager.AwaitLeading(ctx)
		toLeader := <-replies
		claim.Release()
		toSleeper <- Turn(Call("get_order", `{}`))
		sleeper.Signal(syscall.SIGCONT)
		Eventually(sleeper.Exited()).Should(BeClosed())

		// If it gave its claim back before it ended, the next leader makes the call.
		if calls := w.Shop.Calls(); len(calls) > 0 {
			Expect(calls).To(HaveLen(1))
			Expect(w.Now(approval).Execution.ClaimID).NotTo(Equal(sleepers))
		}
		Expect(w.Alice.Get(w.Ctx, w.Key(string(thinking.UID)+"-0"), &v1alpha1.RunJournal{})).To(refuse("not found"))
		toLeader <- scripted.Reply{Text: "from the leader"}
		thinking.Succeeds()
		Expect(thinking.Status.Output).To(Equal("from the leader"))
		Expect(sleeper.Proxy.Seen(w.Namespace+"/runjournals")).To(ContainElement(HaveField("Method", http.MethodPost)), "it did lead")
	}, NodeTimeout(2*time.Minute))
})

var _ = It("A run goes on when its approval is made and deleted while the manager's watch is down", func() {
	w.Setup("", "")
	w.Manager.BlindTo("toolapprovals")
	run := w.Run(bigRefund())
	Expect(w.Owner.Delete(w.Ctx, run.Approval())).To(Succeed())
	Expect(run.Succeeds()).To(HaveExactElements(say("deleted")))
	Expect(w.Shop.Calls()).To(BeEmpty())
})
