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
	. "github.com/holdpoint/holdpoint/test/framework"
)

const (
	toolTimeout = 3 * time.Second
	lease       = 4 * time.Second
	// shortLived is the tool whose approvals expire while their decider hesitates.
	shortLived = "delete_order"
)

// trial is two managers, their callers and deciders, and all that those have seen.
type trial struct {
	*World
	managers [2]*Manager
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
	t.Server(`{timeout: ` + toolTimeout.String() + `, rules: [{tools: [` + shortLived + `], approval: Requester, expiresAfter: 2s}]}`)
	t.Agent(`{gateway: {hold: 2s}}`)
	for _, tool := range []string{"issue_refund", shortLived} {
		t.Shop.On(tool, func(_ context.Context, arrived ToolCall) *mcp.CallToolResult {
			var c *call
			t.note(func() {
				c = t.calls[arrived.Args]
				c.ran = append(c.ran, arrival{time.Now(), arrived.Key})
			})
			c.work()
			return Text("done")
		})
	}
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
	deck := []faultKind{kill, kill, kill, kill, freeze, freeze, network, network, network, network, network, apiRestart}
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
	c.way, c.fate, c.work = byRun, approved, func() {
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
