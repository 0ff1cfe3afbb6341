package faults

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const (
	toolTimeout = 3 * time.Second
	lease       = 4 * time.Second
	podCount    = 3

	heldTool = "issue_refund"
	// shortLivedTool has approvals that expire while their decider hesitates.
	shortLivedTool = "delete_order"
	unheldTool     = "add_note"
	// selectTool sets state in the MCP session that it is called in.
	selectTool = "select"
)

// trial is two managers, their callers and deciders, and all that those have seen.
type trial struct {
	*World
	managers [2]*Manager
	alice    Gateway
	pods     [podCount]Gateway
	// busy counts the callers and deciders at work.
	busy sync.WaitGroup

	mu sync.Mutex
	record
}

func (t *trial) note(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func newTrial() *trial {
	t := &trial{World: cluster.NewWorld(), managers: [2]*Manager{cluster.Manager, cluster.AnotherManager("second")}, record: record{calls: map[string]*call{}}}
	for _, manager := range t.managers {
		manager.Flags = []string{"--lease-duration", lease.String()}
		manager.Restart()
	}
	t.Server(`timeout: `+toolTimeout.String(), `rules: [{tools: [`+unheldTool+`, `+selectTool+`], approval: None},
  {tools: [`+shortLivedTool+`], approval: Requester, expiresAfter: 2s}]`)
	t.serveTools()
	t.Agent(`{gateway: {hold: 2s}, rules: [{tools: [local.` + shortLivedTool + `], approval: Requester, expiresAfter: 2s}]}`)
	t.alice = t.Gateway(t.Alice)
	t.startPods()
	ctx, stop := context.WithCancel(context.Background())
	t.Ctx = ctx
	DeferCleanup(func() {
		stop()
		t.busy.Wait()
		t.Ctx = context.Background()
	})
	t.busy.Go(t.watchInbox)
	return t
}

func (t *trial) startPods() {
	t.AllowWorkloads()
	t.Put(t.Object(v1alpha1.KindAgent, "worker", BaseAgent, Workload, `gateway: {hold: 2s}`))
	for i := range t.pods {
		run, err := actions.Start(t.Ctx, t.Alice, t.Key(""), v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "worker"}, Input: "work"})
		Expect(err).NotTo(HaveOccurred())
		t.pods[i] = t.Gateway(t.StartPod(t.Track(run.Name).Pod())).Of("worker")
	}
}

// serveTools makes the shop note each call with its MCP session.
func (t *trial) serveTools() {
	for _, tool := range []string{heldTool, shortLivedTool, unheldTool, selectTool} {
		t.Shop.Add(&mcp.Tool{Name: tool})
		t.Shop.On(tool, func(_ context.Context, arrived ToolCall) *mcp.CallToolResult {
			var c *call
			t.note(func() { c = t.calls[arrived.Args] })
			session := arrived.Header.Get("Mcp-Session-Id")
			if tool == selectTool {
				t.note(func() { c.selectedIn = append(c.selectedIn, session) })
			} else {
				t.arrive(c, arrival{key: arrived.Key, session: session})
			}
			return Text("done")
		})
	}
}

// arrive is a call at its tool. The caller of an unheld write times out just then.
func (t *trial) arrive(c *call, ran arrival) {
	ran.at = time.Now()
	t.note(func() {
		c.ran = append(c.ran, ran)
		if c.unheld && len(c.ran) == 1 {
			c.timeOut()
		}
	})
	c.markSeen()
	c.work()
}

// storm makes calls, 24 at a time up to their approval, and causes one fault after another, until there are enough of both.
func (t *trial) storm(calls, faults int) {
	calm := make(chan struct{})
	var callers sync.WaitGroup
	made := atomic.Int64{}
	for range 24 {
		callers.Go(func() {
			for {
				select {
				case <-calm:
					return
				case <-t.Ctx.Done():
					return
				case <-time.After(300 * time.Millisecond):
				}
				select {
				case <-t.begin(newCall(made.Add(1))).seen:
				case <-time.After(10 * time.Second): // as when it has expired unseen
				}
			}
		})
	}
	dice := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
	deck := []faultKind{kill, kill, kill, kill, freeze, freeze, network, network, network, network, toolRestart, apiRestart}
	for i := 0; i < faults || made.Load() < int64(calls); i++ {
		if i%len(deck) == 0 {
			dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		time.Sleep(time.Duration(dice.Int64N(int64(2 * time.Second))))
		t.cause(deck[i%len(deck)], t.managers[dice.IntN(2)], time.Duration(dice.Int64N(int64(lease+2*time.Second))), dice.Uint64())
	}
	close(calm)
	callers.Wait()
}

func (t *trial) cause(kind faultKind, victim *Manager, length time.Duration, seed uint64) {
	from := time.Now()
	switch kind {
	case kill:
		victim.Kill()
	case freeze:
		victim.Signal(syscall.SIGSTOP)
		time.Sleep(length)
		victim.Signal(syscall.SIGCONT)
	case apiRestart:
		t.RestartAPIServer()
	case toolRestart:
		t.Shop.ForgetSessions()
	case network:
		dice := rand.New(rand.NewPCG(seed, 0))
		for _, manager := range t.managers {
			manager.Proxy.Disturb(func() (mishap Mishap) {
				t.note(func() {
					if dice.IntN(8) == 0 {
						mishap = Mishap(1 + dice.IntN(int(Duplicated)))
						t.mishaps++
					}
				})
				return mishap
			})
			defer manager.Proxy.Disturb(nil)
		}
		time.Sleep(length / 2)
	}
	t.note(func() { t.faults = append(t.faults, fault{kind, from, time.Now()}) })
	t.revive()
}

// revive starts a manager that has been killed, or has lost its lease and so exited, as a kubelet would.
func (t *trial) revive() {
	for _, manager := range t.managers {
		select {
		case <-manager.Exited():
			t.note(func() { t.faults = append(t.faults, fault{exited, t.faults[len(t.faults)-1].from, time.Now()}) })
			manager.Launch()
		default:
		}
	}
}

// killDuringCall is one fault, placed where only the claim stands between a call and its repeat.
func (t *trial) killDuringCall() {
	arrived, killed := make(chan struct{}, 2), make(chan struct{})
	c := newCall(1)
	c.way, c.fate, c.unheld = byRun, approved, false
	c.work = func() {
		arrived <- struct{}{}
		<-killed
	}
	t.begin(c)
	Eventually(arrived).Should(Receive())
	t.managers[1].Kill()
	t.cause(kill, t.managers[0], 0, 0)
	close(killed)
}

// settle waits until nothing is left to happen, or until whatever is left must be stuck.
func (t *trial) settle() (final record) {
	_ = InterceptGomegaFailure(func() { // the checker names what is stuck
		Eventually(func(g Gomega) {
			t.revive()
			var (
				runs      v1alpha1.AgentRunList
				approvals v1alpha1.ToolApprovalList
			)
			g.Expect(t.Owner.List(t.Ctx, &runs, client.InNamespace(t.Namespace))).To(Succeed())
			g.Expect(t.Owner.List(t.Ctx, &approvals, client.InNamespace(t.Namespace))).To(Succeed())
			t.note(func() { final = t.with(runs.Items, approvals.Items) })
			g.Expect(final.breaches()).NotTo(ContainElement(ContainSubstring("is stuck")))
		}).WithTimeout(2 * time.Minute).WithPolling(time.Second).Should(Succeed())
	})
	return final
}
