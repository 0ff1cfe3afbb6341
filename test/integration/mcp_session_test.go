package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const (
	databaseRules = `rules: [{tools: [use, hang], approval: None}, {tools: [current], effect: Read}]`
	forgot        = "forgot its state"
)

// database adds tools to the shop that act on whichever database their MCP session has selected.
type database struct {
	mu       sync.Mutex
	selected map[string]string
	// dropped has the database that each drop_table acted on.
	dropped []string
	closed  []string
}

func newDatabase() *database {
	d := &database{selected: map[string]string{}}
	for _, name := range []string{"use", "current", "drop_table"} {
		w.Shop.Add(&mcp.Tool{Name: name})
		w.Shop.On(name, d.call)
	}
	w.Shop.Add(&mcp.Tool{Name: "hang"})
	DeferCleanup(w.Shop.Block("hang"))
	w.Shop.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		if name, found := d.selected[r.Header.Get("Mcp-Session-Id")]; found && r.Method == http.MethodDelete {
			d.closed = append(d.closed, name)
		}
		return false
	})
	return d
}

func (d *database) call(_ context.Context, call ToolCall) *mcp.CallToolResult {
	d.mu.Lock()
	defer d.mu.Unlock()
	session := call.Header.Get("Mcp-Session-Id")
	if call.Tool == "use" {
		d.selected[session] = gjson.Get(call.Args, "name").Str
	}
	current, found := d.selected[session]
	if !found {
		current = "default"
	}
	if call.Tool == "drop_table" {
		d.dropped = append(d.dropped, current)
	}
	return Text("in " + current)
}

func (d *database) drops() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.dropped)
}

func (d *database) closedSessions() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.closed)
}

func use(name string) scripted.Call { return Call("use", fmt.Sprintf(`{"name":%q}`, name)) }

func drop(table int) scripted.Call { return Call("drop_table", fmt.Sprintf(`{"table":%d}`, table)) }

// talker is a way in whose caller makes several calls in a row. talk plays turns of calls for a
// user, and returns a function that waits for the end and returns every result.
type talker struct {
	name string
	in   way
	talk func(user *User, turns ...[]scripted.Call) (results func() []string)
}

func repliesOf(turns [][]scripted.Call) (replies []scripted.Reply) {
	for _, calls := range turns {
		replies = append(replies, Turn(calls...))
	}
	return replies
}

func talkInRun(user *User, turns ...[]scripted.Call) func() []string {
	return w.RunAs(user, v1alpha1.AgentRunSpec{}, repliesOf(turns)...).Succeeds
}

func talkInSubAgent(user *User, turns ...[]scripted.Call) func() []string {
	task := w.Model.Script(repliesOf(turns)...)
	parent := w.RunAs(user, v1alpha1.AgentRunSpec{}, Turn(Call("billing", fmt.Sprintf(`{"input":%q}`, task))))
	return func() (results []string) {
		parent.Succeeds()
		requests := w.Model.Requests(task)
		for _, turn := range requests[len(requests)-1].Turns {
			results = append(results, turn.Results...)
		}
		return results
	}
}

// talkInChat makes each turn a message of its own.
func talkInChat(user *User, turns ...[]scripted.Call) func() []string {
	inChat := v1alpha1.AgentRunSpec{SessionRef: openChat(user)}
	var runs []*Run
	for _, reply := range repliesOf(turns) {
		runs = append(runs, w.RunAs(user, inChat, reply))
	}
	return func() (results []string) {
		for _, run := range runs {
			results = append(results, run.Succeeds()...)
		}
		return results
	}
}

// talkAtGateway sends a turn's calls together, and repeats each until it has a result.
func talkAtGateway(user *User, turns ...[]scripted.Call) func() []string {
	played := meanwhile(func(ctx context.Context) (results []string, _ error) {
		for _, calls := range turns {
			told := make([]string, len(calls))
			var senders sync.WaitGroup
			for i, call := range calls {
				senders.Go(func() {
					for err := errNotYet; err != nil && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
						told[i], err = throughGateway(ctx, user, call)
					}
				})
			}
			senders.Wait()
			results = append(results, told...)
		}
		return results, nil
	})
	return func() []string {
		results, _ := played()
		return results
	}
}

func talkFromPod(user *User, turns ...[]scripted.Call) func() []string {
	return talkAtGateway(w.StartPod(w.RunAs(user, v1alpha1.AgentRunSpec{}).Pod()), turns...)
}

var talkers = []talker{
	{name: "a run", talk: talkInRun},
	{name: "a sub-agent", in: way{nested: true}, talk: talkInSubAgent},
	{name: "a chat", talk: talkInChat},
	{name: "the gateway", talk: talkAtGateway},
	{name: "the gateway from a pod", in: way{inPod: true}, talk: talkFromPod},
}

func calls(turn ...scripted.Call) []scripted.Call { return turn }

func approveAll(count int) {
	GinkgoHelper()
	Eventually(w.Requests).Should(HaveLen(count))
	for _, request := range w.Requests() {
		Expect(w.Approve(w.Alice, request.(*v1alpha1.ToolApproval))).To(Succeed())
	}
}

var _ = Describe("A call to a server that keeps state in its sessions", func() {
	var db *database
	BeforeEach(func() {
		db = newDatabase()
		w.Server(databaseRules, `timeout: 2s`)
	})
	current := Call("current", `{}`)

	for _, by := range talkers {
		Context("through "+by.name, func() {
			BeforeEach(func() {
				if by.in.inPod {
					w.AllowWorkloads()
				}
				by.in.agent()
			})

			It("acts on its own caller's state, after another caller's calls, a timeout and a restart", func() {
				alice := by.talk(w.Alice, calls(use("alice's")), calls(Call("hang", `{}`)), calls(drop(1)))
				Eventually(w.Requests).Should(HaveLen(1))
				Expect(by.talk(w.Bob, calls(current), calls(use("bob's")), calls(current))()).To(Equal([]string{"in default", "in bob's", "in bob's"}))
				w.Manager.Restart()
				approveAll(1)
				Expect(alice()).To(HaveExactElements("in alice's", say("unknown"), "in alice's"))
				Expect(db.drops()).To(Equal([]string{"alice's"}))
			})

			It("is refused if the server has forgotten the session since the call was made, and a later call starts afresh", func() {
				alice := by.talk(w.Alice, calls(use("alice's")), calls(drop(1), drop(2)), calls(current))
				Eventually(w.Requests).Should(HaveLen(2))
				w.Shop.ForgetSessions()
				approveAll(2)
				Expect(alice()).To(HaveExactElements("in alice's", say("was not run", forgot), say("was not run", forgot), "in default"))
				Expect(db.drops()).To(BeEmpty())
				for _, request := range w.Requests() {
					Expect(w.Outcome(request.(*v1alpha1.ToolApproval)).State).To(Equal(v1alpha1.ExecutionRefused))
				}
			})
		})
	}

	It("goes on in its session on another replica, and that replica hears of a loss once", func() {
		w.Agent()
		second := w.AnotherManager("second")
		second.Start()
		here, there := w.Gateway(w.Alice), w.Gateway(w.Alice).On(second)
		Expect(here.Call("use", `{"name":"one"}`)).To(Equal("in one"))
		Expect(there.Call("current", `{}`)).To(Equal("in one"))
		w.Shop.ForgetSessions()
		Expect(here.Call("current", `{}`)).To(say(forgot))
		Expect(here.Call("use", `{"name":"two"}`)).To(Equal("in two"))
		Expect(there.Call("current", `{}`)).To(Equal("in two"))
	})

	It("is refused until its caller has heard of the loss, which a call that runs on approval does not tell it", func() {
		w.Agent(`gateway: {hold: 1s, execute: OnApproval}`)
		alice := w.Gateway(w.Alice)
		Expect(alice.Call("use", `{"name":"one"}`)).To(Equal("in one"))
		Expect(alice.Call("drop_table", `{}`)).To(say("Pending"))
		w.Shop.ForgetSessions()
		approveAll(1)
		Expect(w.Outcome(onlyRequest[*v1alpha1.ToolApproval]()).Message).To(say(forgot))
		Expect(alice.Call("current", `{}`)).To(say(forgot))
		Expect(alice.Call("current", `{}`)).To(Equal("in default"))
		Expect(db.drops()).To(BeEmpty())
	})

	It("is refused again for a pod that starts again, or a retry under its key", func() {
		w.AllowWorkloads()
		w.Server(`rules: [{tools: [use, drop_table], approval: None}]`)
		w.Agent(Workload)
		run := w.Run()
		for i := range 2 {
			pod := w.Gateway(w.StartPod(run.Pod()))
			Expect(pod.Call("use", `{"name":"one"}`)).To(Equal("in one"))
			if i == 0 {
				w.Shop.ForgetSessions()
			}
			Expect(pod.Call("drop_table", `{}`)).To(say(forgot))
		}
		alice := w.Gateway(w.Alice)
		Expect(alice.Call("use", `{"name":"one"}`)).To(Equal("in one"))
		w.Shop.ForgetSessions()
		Expect(alice.Call("use", `{"name":"two"}`)).To(say(forgot))
		Expect(alice.Call("use", `{"name":"two"}`)).To(Equal("in two"))
		w.Shop.ForgetSessions()
		for range 2 {
			Expect(alice.Send(w.Ctx, KeyedCallMessage("drop_table", `{}`, "key"))).To(HaveField("Raw", say(forgot)))
		}
		Expect(db.drops()).To(BeEmpty())
	})

	It("has its session closed when its ToolServer gets other credentials", func() {
		w.Agent()
		alice := w.Gateway(w.Alice)
		Expect(alice.Call("use", `{"name":"one"}`)).To(Equal("in one"))
		w.Server(databaseRules, `headers: [{name: X-Team, value: two}]`)
		Expect(alice.Call("current", `{}`)).To(say(forgot))
		Expect(db.closedSessions()).To(Equal([]string{"one"}))
	})

	It("is refused by a server that answers 400 to a session that it does not know, as the TypeScript SDK's examples do", func() {
		w.Agent()
		alice := w.Gateway(w.Alice)
		Expect(alice.Call("use", `{"name":"one"}`)).To(Equal("in one"))
		lost := w.Shop.Calls()[0].Header.Get("Mcp-Session-Id")
		w.Shop.Intercept(func(out http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Mcp-Session-Id") != lost {
				return false
			}
			out.Header().Set("Content-Type", "application/json")
			out.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(out, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"},"id":null}`)
			return true
		})
		Expect(alice.Call("use", `{"name":"two"}`)).To(say(forgot))
		Expect(alice.Call("current", `{}`)).To(Equal("in default"))
	})

	It("has a session for each requester of one caller, and for the tool runner's user", func() {
		w.Agent()
		robot := w.Robot()
		w.Grant(robot, May("represent", "users", "alice", "bob"))
		as := func(requester string) Gateway {
			gateway := w.Gateway(robot)
			gateway.Header.Set("Holdpoint-Requester", requester)
			return gateway
		}
		Expect(as("alice").Call("use", `{"name":"alice's"}`)).To(Equal("in alice's"))
		Expect(as("bob").Call("current", `{}`)).To(Equal("in default"))
		w.Bind("holdpoint-tool-runner", w.Alice)
		Expect(w.API(w.Alice).Post("/tools/shop.current/runs", `{}`).Get(".result")).To(Equal("in default"))
	})

	It("shares one session if the ToolServer says so, and stores nothing of it", func() {
		w.Server(databaseRules, `mcp: {url: $SHOP/mcp, session: Shared}`)
		w.Agent()
		Expect(w.Gateway(w.Alice).Call("current", `{}`)).To(Equal("in default"))
		Expect(w.Gateway(w.Bob).Call("current", `{}`)).To(Equal("in default"))
		Expect(w.Shop.Calls()).To(HaveEach(HaveField("Header", HaveKeyWithValue("Mcp-Session-Id", w.Shop.Calls()[0].Header["Mcp-Session-Id"]))))
		Expect(storedSegments()).To(BeEmpty())
		w.Shop.ForgetSessions()
		Expect(w.Gateway(w.Alice).Call("current", `{}`)).To(Equal("in default"))
	})

	It("has its session closed when its run ends, and when its chat is deleted", func() {
		w.Agent()
		chat := openChat(w.Alice)
		w.RunAs(w.Alice, v1alpha1.AgentRunSpec{SessionRef: chat}, Turn(use("chat's"))).Succeeds()
		w.Run(Turn(use("run's"))).Succeeds()
		Eventually(db.closedSessions).Should(Equal([]string{"run's"}))
		Expect(w.Owner.Delete(w.Ctx, &v1alpha1.AgentSession{ObjectMeta: w.Meta(chat.Name)})).To(Succeed())
		Eventually(db.closedSessions).Should(Equal([]string{"run's", "chat's"}))
		Eventually(storedSegments).ShouldNot(ContainElement(HaveField("Labels", HaveKeyWithValue(v1alpha1.LabelStreamKind, "mcp-session"))))
	})

	It("has its session closed when it is idle with no request open, and a caller who goes on hears of that", func() {
		w.Agent(`gateway: {hold: 1s}`)
		alice, bob, inChat := w.Gateway(w.Alice), w.Gateway(w.Bob), v1alpha1.AgentRunSpec{SessionRef: openChat(w.Carol)}
		Expect(alice.Call("use", `{"name":"waiting"}`)).To(Equal("in waiting"))
		Expect(alice.Call("drop_table", `{}`)).To(say("Pending"))
		Expect(bob.Call("use", `{"name":"idle"}`)).To(Equal("in idle"))
		w.RunAs(w.Carol, inChat, Turn(use("chat's"))).Succeeds()
		w.PassTime(time.Hour)
		Eventually(db.closedSessions).Should(ConsistOf("idle", "chat's"))

		approveAll(1)
		Eventually(alice.Call).WithArguments("drop_table", `{}`).Should(Equal("in waiting"))
		Expect([]string{bob.Call("current", `{}`), bob.Call("current", `{}`)}).To(HaveExactElements(say(forgot), "in default"))
		Expect(w.RunAs(w.Carol, inChat, Turn(current), Turn(current)).Succeeds()).To(HaveExactElements(say(forgot), "in default"))
	})
})
