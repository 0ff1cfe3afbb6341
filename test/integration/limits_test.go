package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// The limits on input, reasons, gateway results and sub-agents are tested with their features.
var _ = Describe("At a limit it works, and just past it is refused:", func() {
	BeforeEach(func() { w.Setup("", "") })
	AfterEach(func() { Expect(w.Manager.PeakMemory()).To(BeNumerically("<", 1<<30), "the shipped pod's limit") })
	read := func(args string) scripted.Call { return Call("get_order", args) }

	It("the size and the nesting of arguments", func() {
		// As stored, each quote takes two bytes.
		sized := func(size int) string { return `{"a":"` + strings.Repeat("x", size-len(`{\"a\":\"\"}`)) + `"}` }
		nested := func(depth int) string {
			return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `}`
		}
		run := w.Run(Turn(refund(sized(v1alpha1.MaxTextBytes-2)), refund(sized(v1alpha1.MaxTextBytes+1)),
			read(nested(v1alpha1.MaxArgsDepth)), read(nested(v1alpha1.MaxArgsDepth+1))))
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		Expect(run.Succeeds()).To(HaveExactElements("issue_refund done", say("512 KiB"), "get_order done", say("100")))
		Expect(w.Shop.Calls()).To(HaveLen(2))
	})

	It("the calls in a turn, and the open requests of a run", func() {
		reads := func(count int) scripted.Reply { return Turn(slices.Repeat([]scripted.Call{read(`{}`)}, count)...) }
		Expect(w.Run(reads(v1alpha1.MaxCallsPerTurn + 1)).Reaches(v1alpha1.RunFailed).Reason).To(Equal("TooManyCalls"))
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Run(reads(v1alpha1.MaxCallsPerTurn)).Succeeds()).To(HaveLen(v1alpha1.MaxCallsPerTurn))

		w.Run(Turn(slices.Repeat([]scripted.Call{refund(`{}`)}, v1alpha1.MaxPendingPerRun+1)...)).Waits(v1alpha1.MaxPendingPerRun)
		Expect(w.Requests()).To(HaveLen(v1alpha1.MaxPendingPerRun))
	})

	It("the open requests of a caller, calls and asks together", func() {
		alice := w.API(w.Alice)
		var callers sync.WaitGroup
		for caller := range 10 {
			callers.Go(func() {
				defer GinkgoRecover()
				for i := range v1alpha1.MaxPendingPerCaller / 20 {
					alice.Post("/asks", fmt.Sprintf(`{"name":"go","key":"%d-%d"}`, caller, i))
					Expect(alice.Post("/agents/support/calls", fmt.Sprintf(`{"tool":"drop","key":"%d-%d"}`, caller, i)).Get(".status")).To(Equal("pending"))
				}
			})
		}
		callers.Wait()
		DeferCleanup(func() {
			Expect(w.Admin.DeleteAllOf(w.Ctx, &v1alpha1.ToolApproval{}, client.InNamespace(w.Namespace))).To(Succeed())
		})
		Eventually(w.Manager.Scrape).Should(say(fmt.Sprintf("holdpoint_pending_requests{namespace=%q} 1000", w.Namespace)))
		Expect(alice.Send(409, "POST /asks", `{"name":"go"}`)).To(say("1000 requests already wait"))
		Expect(alice.Post("/agents/support/calls", `{"tool":"drop","key":"more"}`)).To(say("denied", "1000 requests already wait"))
		Expect(w.Gateway(w.Alice).Call("issue_refund", `{}`)).To(say("1000 requests already wait"))
		Expect(w.API(w.Bob).Post("/asks", `{"name":"go"}`).Get(".status")).To(Equal("pending"))
	})

	It("a result, and the journal", func() {
		w.Agent(`maxResultBytes: 4194304`)
		w.Shop.On("get_order", Answers(strings.Repeat("x", v1alpha1.MaxResultBytes+1)))
		Expect(w.Run(Turn(read(`{}`))).Succeeds()).To(HaveExactElements(say("4 MiB")))
		w.Shop.On("get_order", Answers(strings.Repeat("x", v1alpha1.MaxResultBytes-1024)))
		fitting := slices.Repeat([]scripted.Call{read(`{}`)}, v1alpha1.MaxJournalBytes/v1alpha1.MaxResultBytes)
		Expect(len(w.Run(Turn(fitting...)).Succeeds())).To(Equal(len(fitting))) //nolint:ginkgolinter // a failure would print 32 MiB
		Expect(w.Run(Turn(append(fitting, read(`{}`))...)).Reaches(v1alpha1.RunFailed).Reason).To(Equal("JournalFull"))
	})

	It("a run's context, an object's rules and a server's tools", func() {
		for count, matcher := range map[int]OmegaMatcher{32: Succeed(), 33: refuse("32")} {
			run := &v1alpha1.AgentRun{ObjectMeta: w.Meta(fmt.Sprint("facts-", count)), Spec: v1alpha1.AgentRunSpec{
				AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: "x", Context: map[string]string{},
			}}
			for i := range count {
				run.Spec.Context[fmt.Sprint("fact", i)] = "x"
			}
			Expect(w.Alice.Create(w.Ctx, run)).To(matcher)
		}
		for count, matcher := range map[int]OmegaMatcher{v1alpha1.MaxRules: Succeed(), v1alpha1.MaxRules + 1: refuse("500")} {
			rules := "rules: [" + strings.Repeat("{tools: [a.b], approval: Deny},", count) + "]"
			Expect(manifest.Apply(w.Ctx, w.Owner, w.Namespace, w.Object(v1alpha1.KindApprovalPolicy, "many", rules))).To(matcher)
		}
		for i := 3; i < v1alpha1.MaxTools; i++ {
			w.Shop.Add(&mcp.Tool{Name: fmt.Sprint("tool_", i)})
		}
		Expect(w.Server(`{mcp: {url: "$SHOP/mcp?full"}}`).Reason).To(Equal("Ready"))
		w.Shop.Add(&mcp.Tool{Name: "one_more"})
		Expect(w.Server(`{mcp: {url: "$SHOP/mcp?over"}}`).Message).To(MatchRegexp("1,?000"))
	})
})

var _ = Describe("A namespace that floods the manager", func() {
	It("waits in a queue of its own, and another's approval goes past", func() {
		flood := cluster.NewWorld()
		flood.Setup("", "")
		w.Setup("", "")
		const runs = 3 * kube.WritesAtOnce
		var held []*Trap
		for range runs {
			held = append(held, w.Manager.Proxy.HoldBefore(Sent("POST", flood.Namespace+"/runjournals")))
		}
		var last *Run
		for range runs {
			last = flood.Run()
		}
		held[kube.WritesAtOnce-1].Await()
		Eventually(last.ModelRequests).ShouldNot(BeEmpty())

		run := w.Run(bigRefund())
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
		Expect(held[kube.WritesAtOnce].Sprung).NotTo(BeClosed())
		for _, trap := range held {
			trap.Release()
		}
		last.Succeeds()
	})
})
