package faults

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/kube"
	. "github.com/holdpoint/holdpoint/test/framework"
)

type way string

const byRun, byGateway, byAsk way = "run", "gateway", "ask"

// fate is what people do about a call.
type fate int

const (
	approved fate = iota
	rejected
	disputed
	approvedAtExpiry
	// These befall runs only.
	stoppedFirst
	stoppedMeanwhile
	deletedMeanwhile
)

func newCall(number int64) *call {
	dice := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(number)))
	c := &call{name: fmt.Sprint("call-", number), way: []way{byRun, byRun, byGateway, byAsk}[dice.IntN(4)], seen: make(chan struct{})}
	if last := approvedAtExpiry; dice.IntN(2) == 0 {
		if c.way == byRun {
			last = deletedMeanwhile
		}
		c.fate = fate(dice.IntN(int(last) + 1))
	}
	busy := time.Duration(dice.Int64N(int64(300 * time.Millisecond)))
	c.work = func() { time.Sleep(busy) }
	return c
}

func (c *call) args() string { return fmt.Sprintf(`{"id":%q}`, c.name) }

// insist tries until it is done.
func (t *trial) insist(try func(ctx context.Context, manager *Manager) (done bool)) {
	turn := rand.IntN(2)
	_ = wait.PollUntilContextCancel(t.Ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
		defer cancel()
		turn++
		return try(ctx, t.managers[turn%2]), nil
	})
}

// begin starts a call's caller, who repeats itself, at either manager, until it has an answer.
func (t *trial) begin(c *call) *call {
	t.note(func() { t.calls[c.args()] = c })
	tool, expiry := "issue_refund", time.Hour
	if c.fate == approvedAtExpiry {
		tool, expiry = shortLived, 2*time.Second
	}
	spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: t.Model.Script(Turn(Call(tool, c.args())))}
	alice := t.Gateway(t.Alice)
	t.busy.Go(func() {
		t.insist(func(ctx context.Context, manager *Manager) bool {
			var (
				answer string
				err    error
			)
			switch c.way {
			case byRun:
				if err = client.IgnoreAlreadyExists(t.Alice.Create(ctx, &v1alpha1.AgentRun{ObjectMeta: t.Meta(c.name), Spec: spec})); err == nil {
					answer = "started"
				}
			case byGateway:
				if answer, err = alice.On(manager).Try(ctx, tool, c.args()); strings.Contains(answer, "Pending:") || strings.Contains(answer, "This request ran nothing") {
					answer = ""
				}
			case byAsk:
				answer, err = t.ask(ctx, alice.On(manager), fmt.Sprintf(`{"name":"go","key":%q,"title":%q,"expiresInMs":%d}`, c.name, c.args(), expiry.Milliseconds()))
			}
			t.note(func() {
				if c.answer = answer; err != nil {
					c.answer, c.lostReplies = "", c.lostReplies+1
				}
			})
			return err == nil && answer != ""
		})
	})
	return c
}

func (t *trial) ask(ctx context.Context, as Gateway, body string) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, as.Manager.HTTP+"/api/"+t.Namespace+"/asks?wait=2s", strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := as.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return strings.TrimPrefix(gjson.GetBytes(reply, "status").Str, "pending"), err
}

// watchInbox gives each approval that appears to a decider.
func (t *trial) watchInbox() {
	handled := map[types.UID]bool{}
	wait.UntilWithContext(t.Ctx, func(ctx context.Context) {
		var pending v1alpha1.ToolApprovalList
		// From the API server's cache, or each list would read every approval from etcd.
		_ = t.Alice.List(ctx, &pending, kube.FromAnyVersion(), client.InNamespace(t.Namespace), client.MatchingFields{v1alpha1.FieldPhase: "Pending"})
		for _, approval := range pending.Items {
			if !handled[approval.UID] {
				handled[approval.UID] = true
				t.busy.Go(func() { t.decide(&approval) })
			}
		}
	}, 100*time.Millisecond)
}

func (t *trial) decide(approval *v1alpha1.ToolApproval) {
	var (
		c     *call
		first bool
	)
	t.note(func() {
		c = t.calls[argsOf(approval)]
		first, c.shown = len(c.shown) == 0, append(c.shown, approval.UID)
	})
	vote := func(verdict v1alpha1.Verdict) func() {
		return func() {
			t.insist(func(ctx context.Context, _ *Manager) bool {
				if actions.Decide(ctx, t.Alice, approval.DeepCopy(), v1alpha1.Decision{Verdict: verdict}) == nil {
					t.note(func() { c.accepted = append(c.accepted, acceptance{approval.UID, verdict}) })
					return true
				}
				var now v1alpha1.ToolApproval
				err := t.Alice.Get(ctx, client.ObjectKeyFromObject(approval), &now)
				return apierrors.IsNotFound(err) || (err == nil && now.Status.Phase != v1alpha1.RequestPending)
			})
		}
	}
	stop := func() {
		t.insist(func(ctx context.Context, _ *Manager) bool {
			return actions.Stop(ctx, t.Alice, &v1alpha1.AgentRun{ObjectMeta: t.Meta(c.name)}) == nil
		})
		t.note(func() { c.stoppedAt = time.Now() })
	}
	if !first {
		vote(v1alpha1.Reject)()
		return
	}
	close(c.seen)
	var rivals sync.WaitGroup
	defer rivals.Wait()
	switch c.fate {
	case rejected:
		vote(v1alpha1.Reject)()
		return
	case disputed:
		rivals.Go(vote(v1alpha1.Reject))
	case approvedAtExpiry:
		time.Sleep(time.Until(approval.Spec.ExpiresAt.Add(-5 * time.Millisecond)))
	case stoppedFirst:
		stop()
	case stoppedMeanwhile:
		rivals.Go(stop)
	case deletedMeanwhile: // only while it is pending, so that the checker has every approval that was granted
		rivals.Go(func() {
			_ = t.Owner.Delete(t.Ctx, approval.DeepCopy(), client.Preconditions{ResourceVersion: &approval.ResourceVersion})
		})
	}
	vote(v1alpha1.Approve)()
}

func argsOf(approval *v1alpha1.ToolApproval) string {
	if approval.Spec.Tool == "ask.go" {
		return approval.Spec.Title
	}
	return approval.Spec.Args
}
