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
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

type way string

const (
	byRun          way = "run"
	byGateway      way = "gateway"
	byKeyedGateway way = "gateway with a key"
	byPod          way = "pod"
	byCallsAPI     way = "calls API"
	byAsk          way = "ask"
)

// isKeyless reports whether only its arguments tell a retry from a new call.
func (w way) isKeyless() bool { return w == byGateway || w == byPod }

func (w way) isMCP() bool { return w.isKeyless() || w == byKeyedGateway }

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
	ways := []way{byRun, byRun, byRun, byGateway, byGateway, byKeyedGateway, byPod, byPod, byCallsAPI, byAsk}
	c := &call{name: fmt.Sprint("call-", number), way: ways[dice.IntN(len(ways))], pod: dice.IntN(podCount)}
	c.seen = make(chan struct{})
	c.markSeen = sync.OnceFunc(func() { close(c.seen) })
	c.unheld = c.way.isMCP() && dice.IntN(2) == 0
	if !c.unheld && dice.IntN(2) == 0 {
		last := approvedAtExpiry
		if c.way == byRun {
			last = deletedMeanwhile
		}
		c.fate = fate(dice.IntN(int(last) + 1))
	}
	busy := time.Duration(dice.Int64N(int64(300 * time.Millisecond)))
	if c.unheld { // its caller times out as the tool starts, and the retry comes before or after the result
		busy += 100 * time.Millisecond
	}
	c.work = func() { time.Sleep(busy) }
	return c
}

func (c *call) args() string { return fmt.Sprintf(`{"id":%q}`, c.name) }

func (c *call) tool() string {
	switch {
	case c.unheld:
		return unheldTool
	case c.fate == approvedAtExpiry:
		return shortLivedTool
	}
	return heldTool
}

// sessionOwner names whoever should have the call's MCP session to itself.
func (c *call) sessionOwner() string {
	switch c.way {
	case byRun:
		return c.name
	case byPod:
		return fmt.Sprint("pod ", c.pod)
	default:
		return "alice"
	}
}

// insist tries, at either manager, until it is done.
func (t *trial) insist(try func(ctx context.Context, manager *Manager) (done bool)) {
	_ = wait.PollUntilContextCancel(t.Ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
		defer cancel()
		return try(ctx, t.managers[rand.IntN(2)]), nil
	})
}

// begin starts a call's caller, who repeats its request until it has an answer.
func (t *trial) begin(c *call) *call {
	t.note(func() { t.calls[c.args()] = c })
	send := t.senderOf(c)
	t.busy.Go(func() {
		t.insist(func(ctx context.Context, manager *Manager) bool {
			ctx, timeOut := context.WithCancel(ctx)
			defer timeOut()
			t.note(func() { c.timeOut = timeOut })
			answer, err := send(ctx, manager)
			t.note(func() {
				switch {
				case err == nil:
					c.answer = answer
				case ctx.Err() == context.Canceled:
					c.timedOutAt = time.Now()
				default:
					c.lostAt = time.Now()
				}
			})
			return err == nil && answer != ""
		})
	})
	return c
}

// sender makes one request. Its answer is empty while the call has not ended.
type sender func(ctx context.Context, manager *Manager) (answer string, err error)

func (t *trial) senderOf(c *call) sender {
	switch c.way {
	case byRun:
		return t.runSender(c)
	case byGateway:
		return gatewaySender(t.alice, c, "")
	case byKeyedGateway:
		return gatewaySender(t.alice, c, c.name)
	case byPod:
		return gatewaySender(t.pods[c.pod], c, "")
	case byCallsAPI:
		return t.callsAPISender(c)
	default:
		return t.askSender(c)
	}
}

// runSender starts a run that sets some state in its MCP session, and then makes the call.
func (t *trial) runSender(c *call) sender {
	input := t.Model.Script(Turn(Call(selectTool, c.args())), Turn(Call(c.tool(), c.args())))
	spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: input}
	return func(ctx context.Context, _ *Manager) (string, error) {
		return "started", client.IgnoreAlreadyExists(t.Alice.Create(ctx, &v1alpha1.AgentRun{ObjectMeta: t.Meta(c.name), Spec: spec}))
	}
}

func gatewaySender(gateway Gateway, c *call, key string) sender {
	return func(ctx context.Context, manager *Manager) (string, error) {
		reply, err := gateway.On(manager).Send(ctx, KeyedCallMessage(c.tool(), c.args(), key))
		answer := reply.Get("result.content.0.text").Str + reply.Get("error.message").Str
		if strings.Contains(answer, "Pending:") || strings.Contains(answer, "This request ran nothing") {
			return "", err
		}
		return answer, err
	}
}

// callsAPISender obeys the gate: it is the tool itself, and reports the outcome.
func (t *trial) callsAPISender(c *call) sender {
	body := fmt.Sprintf(`{"tool":%q,"args":%s,"key":%q}`, c.tool(), c.args(), c.name)
	return func(ctx context.Context, manager *Manager) (string, error) {
		permit, err := t.post(ctx, manager, "/agents/support/calls?wait=2s", body)
		status := permit.Get("status").Str
		switch status {
		case "pending":
			return "", nil
		case "run":
			t.arrive(c, arrival{key: permit.Get("idempotencyKey").Str})
			t.reportOutcome(permit.Get("id").Str, "succeeded")
		case "claimed":
			t.reportOutcome(permit.Get("id").Str, "unknown")
		}
		return status, err
	}
}

func (t *trial) reportOutcome(id, status string) {
	t.insist(func(ctx context.Context, manager *Manager) bool {
		_, err := t.post(ctx, manager, "/calls/"+id+"/outcome", fmt.Sprintf(`{"status":%q}`, status))
		return err == nil
	})
}

func (t *trial) askSender(c *call) sender {
	expiry := time.Hour
	if c.fate == approvedAtExpiry {
		expiry = 2 * time.Second
	}
	body := fmt.Sprintf(`{"name":"go","key":%q,"title":%q,"expiresInMs":%d}`, c.name, c.args(), expiry.Milliseconds())
	return func(ctx context.Context, manager *Manager) (string, error) {
		ask, err := t.post(ctx, manager, "/asks?wait=2s", body)
		return strings.TrimPrefix(ask.Get("status").Str, "pending"), err
	}
}

// post sends a request to the HTTP API as Alice.
func (t *trial) post(ctx context.Context, manager *Manager, path, body string) (gjson.Result, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, manager.HTTP+"/api/"+t.Namespace+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := t.alice.RoundTrip(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return gjson.Result{}, fmt.Errorf("HTTP %d: %s", response.StatusCode, reply)
	}
	return gjson.ParseBytes(reply), err
}
