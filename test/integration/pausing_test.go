package integration

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func goroutines() int {
	response, err := http.Get(w.Manager.Metrics + "/metrics") //nolint:noctx // the suite's timeout bounds it
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	count, err := strconv.Atoi(string(regexp.MustCompile(`(?m)^go_goroutines (\d+)`).FindSubmatch(text)[1]))
	Expect(err).NotTo(HaveOccurred())
	return count
}

// work lists the manager's requests in the world's namespace, Events aside.
func work() []Request {
	return slices.DeleteFunc(w.Manager.Proxy.Seen(w.Namespace), func(r Request) bool {
		// An Agent's status may be written once more after set-up, which is no run's doing.
		return strings.HasSuffix(r.Path, "/events") || strings.HasSuffix(r.Path, "/agents/support/status")
	})
}

var _ = Describe("Pausing and ending", func() {
	BeforeEach(func() { w.Setup("", "") })

	It("holds no goroutine and makes no request for paused runs, nor for them at a restart", func() {
		const paused = 150
		before := goroutines()
		for range paused {
			w.Run(bigRefund()).Approval()
		}
		Eventually(goroutines).Should(BeNumerically("<", before+paused/3))
		requests := len(work())
		Consistently(work, "1s").Should(HaveLen(requests))

		w.Manager.Restart()
		w.Manager.AwaitLeading(w.Ctx)
		probe := w.Run()
		probe.Succeeds()
		Expect(len(work())-requests).To(BeNumerically("<", 10), "only those of the one new run")
	})

	It("takes ten writes for a run with one approval", func() {
		w.Server(Stateless) // a server with sessions adds the writes of the session's log
		setup := len(work())
		run := w.Run(bigRefund())
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		run.Succeeds()
		var writes []string
		for _, request := range work()[setup:] {
			if request.Method != http.MethodGet {
				writes = append(writes, strings.Split(request.Path, "/")[6])
			}
		}
		// The user's two are the run and the decision. A machine that stalls for a second may add a Running.
		writes = slices.CompactFunc(writes, func(a, b string) bool { return a == "agentruns" && b == a })
		Expect(slices.DeleteFunc(slices.Clone(writes), func(kind string) bool { return kind == "agentruns" })).To(Equal([]string{
			"runjournals", "toolapprovals", "runjournals", "runjournals", "toolapprovals", "runjournals",
		}))
		Expect(writes).To(Or(HaveLen(8), HaveLen(9)))
	})

	It("times an approval out, not before its time, and goes on", func() {
		w.Agent(`rules: [{tools: ["*"], expiresAfter: 1s}]`)
		run := w.Run(bigRefund())
		Expect(run.Succeeds()).To(HaveExactElements(say("Nobody responded within 1s")))
		approval := w.Requests()[0].(*v1alpha1.ToolApproval)
		Expect(approval.Status.Phase).To(Equal(v1alpha1.RequestTimedOut))
		Expect(approval.Status.ResolvedAt.Before(approval.Spec.ExpiresAt)).To(BeFalse())
		Expect(w.Approve(w.Alice, approval)).To(refuse("already TimedOut"))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("does nothing while suspended, not even an approved call", func() {
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Suspend: true}, bigRefund())
		run.Reaches(v1alpha1.RunSuspended)
		Expect(run.ModelRequests()).To(BeEmpty())
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		approval := run.Approval()

		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Eventually(run.Refresh).Should(And(HaveField("Phase", v1alpha1.RunSuspended), HaveField("WaitingFor", BeEmpty())))
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		run.Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("holds an approved call for a suspension that its watch has not shown", func() {
		run := w.Run(bigRefund())
		approval := run.Approval()
		w.Run().Succeeds() // by now the manager has seen that the first waits
		see := w.Manager.BlindTo("agentruns")
		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		run.Reaches(v1alpha1.RunSuspended)
		Expect(w.Shop.Calls()).To(BeEmpty())
		see()
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{refunded}))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("keeps an approved call through more failed access reviews than it has tries", func() {
		run := w.Run(bigRefund())
		approval := run.Approval()
		var reviews []*Trap
		for range 5 {
			reviews = append(reviews, w.Manager.Proxy.HoldBefore(Sent("POST", "/subjectaccessreviews", "shop.issue_refund")))
		}
		reviews[0].Release() // admission's own
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		for _, review := range reviews[1:] {
			review.Await()
			Expect(w.Shop.Calls()).To(BeEmpty())
			review.Drop()
		}
		Expect(run.Succeeds()).To(Equal([]string{refunded}))
		Expect(len(w.Manager.Proxy.Seen(approval.Name+"/status"))).To(BeNumerically("<", 10), "only the first try claims, and gives that back")
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("lets a call in flight finish when suspended, and starts no other", func() {
		release := w.Shop.Block("get_order")
		run := w.Run(Turn(Call("get_order", `{}`), Call("get_order", `{}`)))
		Expect(run.Reaches(v1alpha1.RunRunning).Message).To(Equal("calling shop.get_order"))
		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		w.Run().Succeeds() // by now the manager has seen the patch
		release()
		run.Reaches(v1alpha1.RunSuspended)
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("cancels every approval when stopped while the first of three calls waits", func() {
		run := w.Run(Turn(refund(`{"n":1}`), Call("get_order", `{}`), refund(`{"n":2}`)))
		approvals := run.Approvals(2)
		Expect(w.CLI(w.Alice, "stop", run.Name).OK()).To(say("Stopped run"))
		Expect(w.Approve(w.Alice, approvals[0])).To(refuse("was stopped"))
		Expect(run.Reaches(v1alpha1.RunCancelled).Reason).To(Equal("Stopped"))
		for _, approval := range approvals {
			w.Resolves(approval, v1alpha1.RequestCancelled)
		}
		Expect(w.Requests()).To(HaveLen(2))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("raises no approval after a stop", func() {
		creation := w.Manager.Proxy.HoldBefore(Sent("POST", w.Namespace+"/toolapprovals"))
		run := w.Run(bigRefund())
		creation.Await()
		Expect(run.Patch(`{"stop":true}`)).To(Succeed())
		creation.Release()
		run.Reaches(v1alpha1.RunCancelled)
		Expect(w.Requests()).To(BeEmpty())
	})

	It("has a record that agrees with the tool when stop and approve race", func() {
		for range 20 {
			run := w.Run(bigRefund())
			approval := run.Approval()
			var racers sync.WaitGroup
			racers.Go(func() { _ = w.Approve(w.Alice, approval) })
			racers.Go(func() { _ = run.Patch(`{"stop":true}`) })
			racers.Wait()
			Eventually(func() bool { return run.Refresh().Phase.Finished() && w.Now(approval).Phase != v1alpha1.RequestPending }).Should(BeTrue())

			state := v1alpha1.ExecutionRefused
			if w.Now(approval).Phase == v1alpha1.RequestApproved {
				state = w.Outcome(approval).State
			}
			calls := len(slices.DeleteFunc(w.Shop.Calls(), func(c ToolCall) bool { return c.Key != string(approval.UID) }))
			Expect(calls).To(BeElementOf(map[v1alpha1.ExecutionState][]int{
				v1alpha1.ExecutionRefused: {0}, v1alpha1.ExecutionSucceeded: {1}, v1alpha1.ExecutionUnknown: {0, 1},
			}[state]), string(state))
		}
	})

	DescribeTable("interrupts a call in flight, and says that it may have acted",
		func(end func(*Run) error) {
			DeferCleanup(w.Shop.Block("issue_refund"))
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Eventually(w.Shop.Calls).Should(HaveLen(1))
			Expect(end(run)).To(Succeed())
			Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionUnknown), HaveField("Message", say("interrupted"))))
		},
		Entry("on stop", func(run *Run) error { return run.Patch(`{"stop":true}`) }),
		Entry("on delete", func(run *Run) error { return w.Alice.Delete(w.Ctx, run.AgentRun) }),
	)

	It("interrupts a model that hangs, which holds up no other run", func() {
		hang := scripted.Reply{Instead: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}
		var hung []*Run
		for range 20 {
			hung = append(hung, w.Run(hang))
		}
		Expect(hung[19].Reaches(v1alpha1.RunRunning).Message).To(say("waiting for the model"))
		w.Run(Turn(Call("get_order", `{}`))).Succeeds()
		Expect(hung[0].Patch(`{"stop":true}`)).To(Succeed())
		hung[0].Reaches(v1alpha1.RunCancelled)
	})

	Context("when something is deleted while a call waits", func() {
		var (
			run      *Run
			approval *v1alpha1.ToolApproval
		)
		BeforeEach(func() {
			run = w.Run(bigRefund())
			approval = run.Approval()
		})
		AfterEach(func() { Expect(w.Shop.Calls()).To(BeEmpty()) })

		It("reads a deleted approval as cancelled", func() {
			Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
			Expect(run.Succeeds()).To(HaveExactElements(say("cancelled")))
			Expect(w.Requests()).To(BeEmpty())
		})

		It("cancels a deleted run's approval, which outlives it, even if the name is taken again", func() {
			Expect(w.Alice.Delete(w.Ctx, run.AgentRun)).To(Succeed())
			Expect(w.Alice.Create(w.Ctx, w.Object("AgentRun", run.Name, `{agentRef: {name: support}, input: other}`))).To(Succeed())
			Expect(w.Approve(w.Alice, approval)).To(refuse("was deleted"))
			w.Resolves(approval, v1alpha1.RequestCancelled)
			run.Succeeds()
		})

		It("cancels the run of a deleted Agent", func() {
			Expect(w.Owner.Delete(w.Ctx, &v1alpha1.Agent{ObjectMeta: w.Meta("support")})).To(Succeed())
			Expect(run.Reaches(v1alpha1.RunCancelled).Reason).To(Equal("AgentDeleted"))
			w.Resolves(approval, v1alpha1.RequestCancelled)
		})

		It("collects a deleted run's journal, and lets the namespace go", func() {
			program := filepath.Join(w.Assets, "kube-controller-manager")
			if _, err := exec.LookPath(program); err != nil {
				Skip("envtest's own download has no kube-controller-manager")
			}
			controllers := exec.CommandContext(w.Ctx, program, "--kubeconfig", w.Admin.Kubeconfig, "--leader-elect=false", "--secure-port=0",
				"--controllers=namespace-controller,garbage-collector-controller", "--kube-api-qps=1000", "--kube-api-burst=1000")
			Expect(controllers.Start()).To(Succeed())
			DeferCleanup(func() {
				_ = controllers.Process.Kill()
				_ = controllers.Wait()
			})
			gone := func(key client.ObjectKey, object client.Object) func() bool {
				return func() bool { return apierrors.IsNotFound(w.Admin.Get(w.Ctx, key, object)) }
			}
			other := w.Run(bigRefund())
			other.Approval()
			Expect(w.Alice.Delete(w.Ctx, other.AgentRun)).To(Succeed())
			Eventually(gone(w.Key(string(other.UID)+"-0"), &v1alpha1.RunJournal{})).WithTimeout(3 * time.Minute).Should(BeTrue())

			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
			Expect(w.Admin.Delete(w.Ctx, namespace)).To(Succeed())
			Eventually(gone(client.ObjectKeyFromObject(namespace), namespace)).Should(BeTrue())
		})
	})
})
