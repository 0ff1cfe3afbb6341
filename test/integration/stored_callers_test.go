package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/scripted"
	"github.com/holdpoint/holdpoint/internal/workload"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// approvalWithArgs waits for the latest approval of a call.
func approvalWithArgs(args string) (latest *v1alpha1.ToolApproval) {
	GinkgoHelper()
	Eventually(func() *v1alpha1.ToolApproval {
		for _, request := range w.Requests() {
			approval, ok := request.(*v1alpha1.ToolApproval)
			if ok && approval.Spec.Args == args && (latest == nil || latest.Spec.RequestedAt.Before(&approval.Spec.RequestedAt)) {
				latest = approval
			}
		}
		return latest
	}).ShouldNot(BeNil())
	return latest
}

// The files in testdata/stored/callers hold work of every other way in, caught part-way. They are added as those of stored_test.go are.
var _ = Describe("What an earlier release has stored of outside callers, sub-agents and sessions", func() {
	const (
		waiting, approved, finished, collected = `{"case":"waiting"}`, `{"case":"approved"}`, `{"case":"finished"}`, `{"case":"collected"}`
		podUnheld, podCollected, podWaiting    = `{"case":"pod unheld"}`, `{"case":"pod collected"}`, `{"case":"pod waiting"}`
		ofChild                                = `{"case":"child"}`
		question                               = `{"id":"size","question":"Which size?","choices":["S","L"]}`
	)
	var parentPrompt, childPrompt string
	var chatPrompts []string
	BeforeEach(func() {
		serveAtStoredAddress()
		w.AllowWorkloads()
		childPrompt = w.Model.Script(Turn(Call("get_order", `{}`)), Turn(refund(ofChild)), scripted.Reply{Text: "refunded"})
		parentPrompt = w.Model.Script(Turn(Call("support", fmt.Sprintf(`{"input":%q}`, childPrompt))))
		chatPrompts = []string{w.Model.Script(Turn(Call("get_order", `{"chat":1}`))), w.Model.Script(), w.Model.Script(Turn(refund(`{"case":"chat"}`)))}
	})
	keyArgs := func(key string) string { return fmt.Sprintf(`{"key":%q}`, key) }
	permit := func(caller *User, agent, key, query string) JSON {
		GinkgoHelper()
		return w.API(caller).Post("/agents/"+agent+"/calls"+query, fmt.Sprintf(`{"tool":"drop","key":%q,"args":%s}`, key, keyArgs(key)))
	}
	hold := func(gateway Gateway, args string) *v1alpha1.ToolApproval {
		GinkgoHelper()
		Expect(gateway.Call("issue_refund", args)).To(HavePrefix("error: Pending"))
		return approvalWithArgs(args)
	}
	collect := func(gateway Gateway, args string) {
		GinkgoHelper()
		// A result from long ago comes after a notice, so this reads the whole answer.
		Eventually(gateway.Send).WithArguments(w.Ctx, CallMessage("issue_refund", args)).Should(HaveField("Raw", say(refunded)))
	}
	start := func(name, agent, input string, session *v1alpha1.SessionRef) *Run {
		GinkgoHelper()
		spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: agent}, Input: input, SessionRef: session}
		Expect(actions.Start(w.Ctx, w.Alice, w.Key(name), spec)).NotTo(BeNil())
		return w.Track(name)
	}

	if name := os.Getenv("HOLDPOINT_STORE_AS"); name != "" {
		It("is recorded", func() {
			w.Server(storedServer, `rules: [{tools: [get_order], effect: Read}, {tools: [delete_order], approval: None}]`)
			w.Agent(storedModel, `{gateway: {hold: 1s}, questions: {}}`)
			w.Put(w.Object(v1alpha1.KindAgent, "eager", BaseAgent, `{model: null, gateway: {hold: 1s, execute: OnApproval}}`))
			w.Put(w.Object(v1alpha1.KindAgent, "worker", BaseAgent, Workload, `gateway: {hold: 1s}`))
			w.Put(w.Object(v1alpha1.KindAgent, "boss", storedModel, `agentRefs: [{name: support}]`))

			By("gateway calls")
			alice := w.Gateway(w.Alice)
			hold(alice, waiting)
			Expect(w.Approve(w.Alice, hold(alice, approved))).To(Succeed())
			Expect(w.Approve(w.Alice, hold(alice, collected))).To(Succeed())
			collect(alice, collected)
			Expect(w.Approve(w.Alice, hold(alice.Of("eager"), finished))).To(Succeed())
			w.Outcome(approvalWithArgs(finished))
			Expect(alice.Call("ask_question", question)).To(HavePrefix("error: Pending"))

			By("keys of the calls API")
			for _, key := range []string{"waiting", "told", "told and deleted"} {
				Expect(permit(w.Alice, "support", key, "").Get(".status")).To(Equal("pending"))
			}
			for _, key := range []string{"told", "told and deleted"} {
				Expect(w.Approve(w.Alice, approvalWithArgs(keyArgs(key)))).To(Succeed())
				Expect(permit(w.Alice, "support", key, "?wait=1m").Get(".status")).To(Equal("run"))
			}
			Expect(w.Owner.Delete(w.Ctx, approvalWithArgs(keyArgs("told and deleted")))).To(Succeed())

			By("a workload")
			job := start("job", "worker", "work", nil)
			pod := w.Gateway(w.StartPod(job.Pod())).Of("worker")
			for range 2 {
				Expect(pod.Call("delete_order", podUnheld)).To(Equal("delete_order done"))
			}
			Expect(w.Approve(w.Alice, hold(pod, podCollected))).To(Succeed())
			collect(pod, podCollected)
			hold(pod, podWaiting)
			job.Waits(1)

			By("a sub-agent and a session")
			start("parent", "boss", parentPrompt, nil).Waits(1)
			session := openChat(w.Alice)
			start("chat-1", "support", chatPrompts[0], session).Succeeds()
			start("chat-2", "support", chatPrompts[1], session).Succeeds()
			start("chat-3", "support", chatPrompts[2], session).Waits(1)
			saveStored("testdata/stored/callers/" + name + ".json")
		})
	}

	// withNewJob creates the workload's Job, which no fixture holds, and returns the fixture with that Job's UID.
	withNewJob := func(text string) string {
		stored := func(key string, into any) {
			Expect(json.Unmarshal([]byte(gjson.Get(text, gjson.Escape("/registry/holdpoint.dev/"+key)).Raw), into)).To(Succeed())
		}
		var (
			run   v1alpha1.AgentRun
			agent v1alpha1.Agent
		)
		stored("agentruns/"+w.Namespace+"/job", &run)
		stored("agents/"+w.Namespace+"/worker", &agent)
		job, err := workload.Job(agent.Spec.Workload, &run, run.Status.Job.Name, "")
		Expect(err).NotTo(HaveOccurred())
		Expect(w.Admin.Create(w.Ctx, job)).To(Succeed())
		return strings.ReplaceAll(text, string(run.Status.Job.UID), string(job.UID))
	}

	files, _ := filepath.Glob("testdata/stored/callers/*.json")
	for _, file := range files {
		It("goes on with nothing asked or run again, from "+file, func() {
			restoreStored(withNewJob(readStored(file)))
			asked := len(w.Requests())

			By("gateway calls")
			alice := w.Gateway(w.Alice)
			Expect(w.Approve(w.Alice, hold(alice, waiting))).To(Succeed())
			collect(alice, waiting)
			collect(alice, approved)
			collect(alice.Of("eager"), finished)
			Expect(alice.Call("ask_question", question)).To(HavePrefix("error: Pending"))
			i := slices.IndexFunc(w.Requests(), func(request v1alpha1.Request) bool { return request.Ref().Kind == v1alpha1.KindToolQuestion })
			w.CLI(w.Alice, "answer", w.Requests()[i].GetName(), "size=L").OK()
			Eventually(alice.Call).WithArguments("ask_question", question).Should(say(`"answer":"L"`))

			By("keys of the calls API")
			Expect(permit(w.Alice, "support", "waiting", "").Get(".status")).To(Equal("pending"))
			Expect(w.Approve(w.Alice, approvalWithArgs(keyArgs("waiting")))).To(Succeed())
			Expect(permit(w.Alice, "support", "waiting", "?wait=1m").Get(".status")).To(Equal("run"))
			for _, key := range []string{"waiting", "told", "told and deleted"} {
				Expect(permit(w.Alice, "support", key, "").Get(".status")).To(Equal("claimed"), key)
			}

			By("a workload that starts again")
			pod := w.Gateway(w.StartPod(w.Track("job").Pod())).Of("worker")
			for range 2 {
				Expect(pod.Call("delete_order", podUnheld)).To(Equal("delete_order done"))
			}
			Expect(pod.Call("issue_refund", podCollected)).To(Equal(refunded))
			Expect(w.Approve(w.Alice, hold(pod, podWaiting))).To(Succeed())
			collect(pod, podWaiting)

			By("a sub-agent")
			parent := w.Track("parent")
			Expect(w.Approve(w.Alice, parent.Approval())).To(Succeed())
			Expect(parent.Succeeds()).To(Equal([]string{"refunded"}))
			Expect(w.Model.Requests(childPrompt)).To(HaveLen(1))

			By("a session")
			chat := w.Track("chat-3")
			Expect(w.Approve(w.Alice, chat.Approval())).To(Succeed())
			Expect(chat.Succeeds()).To(Equal([]string{refunded}))
			Expect(w.API(w.Alice).Get("/sessions/" + chat.Spec.SessionRef.Name)).To(say(chatPrompts...))

			Expect(w.Requests()).To(HaveLen(asked))
			Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", waiting), HaveField("Args", approved),
				HaveField("Args", podWaiting), HaveField("Args", ofChild), HaveField("Args", `{"case":"chat"}`)))

			By("a call whose result was collected, which is a new call")
			Expect(hold(alice, collected).Spec.Attempt).To(BeEquivalentTo(2))
		})
	}
})
