package gate_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

var modelSeeds = flag.Uint64("seeds", 500, "how many seeded trials the model test runs")

// trial is one call that its caller means to make once, and repeats on either of two replicas until it has an answer.
type trial struct {
	*world
	held, idempotent, keyed, local, rejected, deleted bool

	replicasMu sync.Mutex
	replicas   []*replica
	all        []*replica

	// answers are those that reached the caller. lost counts those that a manager sent, or was about to send, in vain.
	answers []transcript.Outcome
	lost    int
	// approved has the UID of each approval that was approved.
	approved []string
}

func newTrial(seed uint64) *trial {
	bit := func(n uint) bool { return seed>>n&1 == 1 }
	t := &trial{held: bit(0), idempotent: bit(1), keyed: bit(2), rejected: bit(0) && seed%5 == 0, deleted: bit(0) && seed%7 == 0}
	t.local = t.held && t.keyed && bit(3)
	rule := v1alpha1.Rule{Approval: v1alpha1.ApprovalNone}
	if t.held {
		rule.Approval = v1alpha1.ApprovalRequester
	}
	if t.idempotent {
		rule.Retry = v1alpha1.RetryIdempotent
	}
	t.world = newWorld(seed, rule)
	t.faultRate = 1 + int(seed%8)
	t.tool = func(ctx context.Context) gate.Report {
		select {
		case <-time.After(t.upTo(toolTimeout + time.Second)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil || t.roll(10) == 0 {
			return gate.Report{Status: gate.Unseen, Cause: "no answer"}
		}
		return succeeded()
	}
	t.replicas = []*replica{t.newReplica(), t.newReplica()}
	t.all = slices.Clone(t.replicas)
	return t
}

// anyReplica starts a replica again if it has crashed.
func (t *trial) anyReplica() *replica {
	i := t.roll(2)
	t.replicasMu.Lock()
	defer t.replicasMu.Unlock()
	if t.replicas[i].crashed.Load() {
		t.replicas[i] = t.newReplica()
		t.all = append(t.all, t.replicas[i])
	}
	return t.replicas[i]
}

// send makes one request. The outcome is empty if the manager gave no final answer.
func (t *trial) send(r *replica, timeout time.Duration) transcript.Outcome {
	if !t.local {
		answer, _ := r.refund(timeout, map[bool]string{true: "key"}[t.keyed], `{"amount":5}`)
		return answer.Outcome
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	permit, _ := r.Permit(ctx, ctx, callers.LocalCall{Caller: alice, Agent: "support", Tool: "refund", Key: "key"}, func(context.Context) error { return nil })
	if permit.Status == callers.PermitRun && !r.crashed.Load() {
		t.count(permit.IdempotencyKey)
	}
	return map[callers.PermitStatus]transcript.Outcome{
		callers.PermitRun: transcript.Succeeded, callers.PermitClaimed: transcript.Unknown, callers.PermitDenied: transcript.Refused,
	}[permit.Status]
}

func (t *trial) callUntilAnswered() {
	for range 200 {
		r := t.anyReplica()
		outcome := t.send(r, t.upTo(2*toolTimeout))
		arrives := !r.crashed.Load()
		t.mu.Lock()
		switch {
		case outcome != "" && arrives:
			t.answers = append(t.answers, outcome)
		case outcome != "":
			t.lost++
		}
		t.mu.Unlock()
		if outcome != "" && arrives {
			return
		}
		time.Sleep(t.upTo(time.Second))
	}
}

// decide is alice, and an admin who deletes the first approval at some moment.
func (t *trial) decide(deleteNow bool) {
	if t.rejected {
		t.resolve(v1alpha1.RequestRejected)
	} else {
		t.resolve(v1alpha1.RequestApproved)
	}
	for _, approval := range t.approvals() {
		if approval.Status.Phase == v1alpha1.RequestApproved && !slices.Contains(t.approved, string(approval.UID)) {
			t.approved = append(t.approved, string(approval.UID))
		}
		if deleteNow {
			time.Sleep(t.upTo(time.Second))
			_ = t.cluster.Delete(context.Background(), &approval) // it exists
			t.hub.Changed(namespace, approval.Name)
		}
	}
}

// reconcile is the leader's controllers.
func (t *trial) reconcile() {
	for _, approval := range t.approvals() {
		if approval.Status.Phase == v1alpha1.RequestApproved && !v1alpha1.Settled(&approval) {
			_, _ = t.anyReplica().Settle(context.Background(), &approval, "") // the next round tries again
		}
	}
	for _, stream := range t.streams() {
		_, _ = t.anyReplica().Expire(context.Background(), stream)
	}
}

func (t *trial) play() (callerCount int) {
	// Without a key, two requests that overlap by chance can be two calls, so only a keyed call has several callers.
	callerCount = 1
	if t.keyed {
		callerCount = 3
	}
	var callersAtWork, others sync.WaitGroup
	for range callerCount {
		callersAtWork.Go(t.callUntilAnswered)
	}
	answered := make(chan struct{})
	untilAnswered := func(work func(round int)) {
		others.Go(func() {
			for round := 0; ; round++ {
				select {
				case <-answered:
					return
				case <-time.After(t.upTo(3 * time.Second)):
					work(round)
				}
			}
		})
	}
	untilAnswered(func(round int) { t.decide(t.deleted && round == 1) })
	untilAnswered(func(int) { t.reconcile() })
	callersAtWork.Wait()
	close(answered)
	others.Wait()
	for _, r := range t.all {
		r.Drain()
	}

	// Two days later, with a healthy manager.
	t.faultRate = 0
	t.replicas = []*replica{t.newReplica(), t.newReplica()}
	time.Sleep(48 * time.Hour)
	t.reconcile()
	return callerCount
}

func (t *trial) check(g Gomega, callerCount int) {
	keys := t.keys()
	distinct := slices.Compact(slices.Sorted(slices.Values(keys)))
	// Without a key, the gate cannot tell a retry from a new call once it has sent a result.
	calls := 1
	if !t.keyed {
		calls += t.lost
	}
	g.Expect(t.answers).To(HaveLen(callerCount), "every caller gets an answer")
	g.Expect(len(distinct)).To(BeNumerically("<=", calls), "a retry is not a second call")
	if !t.idempotent || t.local {
		g.Expect(keys).To(HaveLen(len(distinct)), "only an idempotent call is sent again")
	}
	if t.held {
		g.Expect(t.approved).To(ContainElements(distinct), "no approval, no call")
	}
	if !t.deleted {
		g.Expect(t.asked).To(BeNumerically("<=", calls), "never asked twice")
	}
	for _, outcome := range t.answers {
		switch {
		case outcome == transcript.Succeeded:
			g.Expect(keys).NotTo(BeEmpty(), "a success has run")
		case outcome != transcript.Unknown && calls == 1:
			g.Expect(keys).To(BeEmpty(), "a call that is %s has not run", outcome)
		}
	}
	for _, approval := range t.approvals() {
		if approval.Status.Phase != v1alpha1.RequestApproved {
			continue
		}
		g.Expect(v1alpha1.Settled(&approval)).To(BeTrue(), "every approved call gets an outcome")
		if approval.Status.Execution.State == v1alpha1.ExecutionRefused {
			g.Expect(keys).NotTo(ContainElement(string(approval.UID)), "a call that is on record as refused has not run")
		}
	}
	if t.asked == 0 {
		g.Expect(t.streams()).To(BeEmpty(), "an unheld call's log is removed")
	}
}

// Two gates serve one call while they crash, freeze and lose requests, and its callers time out and repeat themselves.
func TestPromisesHoldUnderCrashesRepeatsAndRaces(t *testing.T) {
	outcomes := map[transcript.Outcome]int{}
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				trial := newTrial(seed)
				trial.check(NewWithT(t), trial.play())
				outcomes[trial.answers[0]]++
			})
		})
	}
	t.Log(outcomes)
	if f := flag.Lookup("test.run"); f.Value.String() == "" {
		NewWithT(t).Expect(outcomes).To(And(HaveKey(transcript.Succeeded), HaveKey(transcript.Unknown), HaveKey(transcript.Rejected)), "the trials reach each ending")
	}
}
