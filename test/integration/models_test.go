package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = DescribeTableSubtree("A model", func(api string) {
	BeforeEach(func() {
		w.Server()
		w.Agent(`{model: {api: ` + api + `, baseURL: $MODEL, name: scripted, apiKeySecretRef: {name: model, key: key}}}`)
	})

	// The stand-in refuses a turn whose signed thinking does not come back unchanged.
	It("gets its thinking back after a hold and a restart", func() {
		turn := Turn(Call("get_order", `{"id":"é<1>"}`), refund(`{"amount":500}`))
		turn.Thinking, turn.Text = "The order <b>may</b> be due a refund.\n", "Let me see."
		run := w.Run(turn)
		approval := run.Approval()
		w.Manager.Restart()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"get_order done", "issue_refund done"}))
		Expect(run.ModelRequests()).To(HaveExactElements(HaveField("Reasoning", BeEmpty()), HaveField("Reasoning", ConsistOf(turn.Thinking))))
		Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", MatchJSON(`{"id":"é<1>"}`)), HaveField("Args", `{"amount":500}`)))
	})

	It("has its text reach the client before it has finished", func() {
		seen := make(chan struct{})
		release := sync.OnceFunc(func() { close(seen) })
		defer release()
		stream := w.API(w.Alice).Stream(prompt(streamed, scripted.Reply{Text: "one two three", Midway: func() { <-seen }}))
		Expect(stream.Until("text_delta").Get(".delta")).To(Equal("one "))
		release()
		final := stream.Until("final")
		var text strings.Builder
		for _, line := range stream.Lines {
			text.WriteString(line.Get(".delta"))
		}
		Expect([]string{text.String(), final.Get(".output")}).To(HaveEach("one two three"))
		Expect(final.Get(".usage.outputTokens")).NotTo(Equal("0"))
	})

	It("runs no call from a reply that was cut off", func() {
		turn := Turn(Call("get_order", `{}`))
		turn.CutOff = true
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Stream: true}, turn)
		Eventually(func() bool { return run.Refresh().Phase.Finished() }).Should(BeTrue())
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("gets its thinking back in a chat's next message, and goes on without it once the instructions change", func() {
		inChat := v1alpha1.AgentRunSpec{SessionRef: openChat(w.Alice)}
		turn := Turn(Call("get_order", `{}`))
		turn.Thinking = "Look first."
		w.RunAs(w.Alice, inChat, turn).Succeeds()
		next := w.RunAs(w.Alice, inChat)
		next.Succeeds()
		Expect(next.ModelRequests()).To(HaveExactElements(HaveField("Reasoning", ConsistOf("Look first."))))
		w.Agent(`{instructions: Be brief., model: {api: ` + api + `, baseURL: $MODEL, name: scripted, apiKeySecretRef: {name: model, key: key}}}`)
		w.RunAs(w.Alice, inChat).Succeeds()
	})

	It("is shown every tool, whatever its schema, and the arguments are checked against the original", func() {
		w.Shop.Add(&mcp.Tool{Name: "get_order", InputSchema: json.RawMessage(`{"type":"object","anyOf":[{"required":["id"]},{"required":["name"]}],` +
			`"required":["size"],"properties":{"id":{"type":"string","pattern":"^(?!-)"},"size":{"default":"S"}}}`)})
		Eventually(func() string { return w.Kubectl(w.Alice, "get", "toolserver/shop", "-o", "json").OK() }).Should(say("anyOf"))
		Expect(w.Run(Turn(Call("get_order", `{"id":"-1"}`), Call("get_order", `{}`), Call("get_order", `{"id":"1"}`))).Succeeds()).To(
			HaveExactElements(say("do not fit"), say("do not fit"), "get_order done"))
	})

	It("sees a marked part of a large result, and less of the oldest when its context is full", func() {
		large := strings.Repeat("é order ", 30_000)
		w.Shop.On("get_order", Answers(large))
		w.Model.Override(refuseOver(250_000))
		inChat := v1alpha1.AgentRunSpec{SessionRef: openChat(w.Alice)}
		read := Turn(Call("get_order", `{}`))
		run := w.RunAs(w.Alice, inChat, read, read, read)
		cut := And(HavePrefix(large[:100_000]), HaveSuffix("Ask for less at a time.]"), Not(say(large)))
		Expect(run.Succeeds()).To(HaveExactElements(And(HavePrefix("é order"), say("left out")), cut, cut))
		Expect(w.CLI(w.Alice, "logs", run.Name, "-o", "json").OK()).To(say(large))

		By("failing when the task alone is too long, with the chat still usable")
		tooLong, err := actions.Start(w.Ctx, w.Alice, w.Key(""), v1alpha1.AgentRunSpec{AgentRef: run.Spec.AgentRef, SessionRef: inChat.SessionRef, Input: large})
		Expect(err).NotTo(HaveOccurred())
		Expect(w.Track(tooLong.Name).Reaches(v1alpha1.RunFailed)).To(And(HaveField("Reason", "ContextFull"), HaveField("Message", say("larger context"))))
		next := w.RunAs(w.Alice, inChat)
		next.Succeeds()
		Expect(next.ModelRequests()[0].Earlier).To(ContainElement("user: " + run.Spec.Input))
	})

	It("does not succeed with a reply that has neither text nor a call", func() {
		run := w.Run(scripted.Reply{Text: " "})
		Expect(run.Reaches(v1alpha1.RunFailed).Reason).To(Equal("ModelReplyEmpty"))
		Expect(run.ModelRequests()).To(HaveLen(3))
	})

	It("is asked again after an overload", func() {
		w.Model.Override(func(c scripted.Conversation) *scripted.Reply {
			if len(w.Model.Requests(c.Prompt)) > 1 {
				return nil
			}
			return &scripted.Reply{Instead: func(w http.ResponseWriter, _ *http.Request) { scripted.Refuse(w, 529, "Overloaded") }}
		})
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Stream: true})
		run.Succeeds()
		Expect(run.ModelRequests()).To(HaveLen(2))
	})
}, Entry("on Chat Completions", "OpenAIChat"), Entry("on Responses", "OpenAIResponses"), Entry("on Messages", "Anthropic"))

// refuseOver plays a model whose context holds so many bytes.
func refuseOver(limit int) func(scripted.Conversation) *scripted.Reply {
	return func(c scripted.Conversation) *scripted.Reply {
		if len(fmt.Sprint(c.Prompt, c.Earlier, c.Turns)) <= limit {
			return nil
		}
		return &scripted.Reply{Instead: func(w http.ResponseWriter, _ *http.Request) {
			scripted.Refuse(w, http.StatusBadRequest, "prompt is too long: 210000 tokens > 200000 maximum")
		}}
	}
}

var _ = Describe("A run", func() {
	const wrongKey = `model: {baseURL: $MODEL, name: scripted}`

	It("gives up on an error after its Agent's retryFor", func() {
		w.Server()
		w.Agent(wrongKey, `retryFor: 2s`)
		Expect(w.Run().Reaches(v1alpha1.RunFailed)).To(And(HaveField("Reason", "GaveUp"), HaveField("Message", say("ModelUnauthorized", "after 2s", "apiKeySecretRef"))))
	})

	It("counts toward that the time of one error across a restart, and no time that it waits or is suspended", func() {
		w.Server(`rules: [{tools: [issue_refund], approval: Requester, expiresAfter: 24h}]`)
		w.Agent(wrongKey)
		run := w.Run(bigRefund())
		run.Shows("ModelUnauthorized")
		Expect(run.Patch(`{"suspend":true}`)).To(Succeed())
		run.Reaches(v1alpha1.RunSuspended)
		w.PassTime(2 * time.Hour)
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		run.Shows("ModelUnauthorized")
		w.Agent()
		approval := run.Approval()
		w.PassTime(2 * time.Hour)
		w.Agent(wrongKey)
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		run.Shows("ModelUnauthorized")
		w.PassTime(61 * time.Minute)
		Expect(run.Reaches(v1alpha1.RunFailed).Reason).To(Equal("GaveUp"))
	})

	It("shows the tokens that Anthropic has read from its cache", func() {
		w.Server()
		w.Agent(`model: {api: Anthropic, baseURL: $MODEL, name: scripted, apiKeySecretRef: {name: model, key: key}}`)
		run := w.Run(Turn(Call("get_order", `{}`)))
		run.Succeeds()
		Expect(run.Status.CachedTokens).To(BeEquivalentTo(1))
	})
})

var _ = It("An Agent with more tools than Chat Completions takes is not ready", func() {
	for i := range 126 {
		w.Shop.Add(&mcp.Tool{Name: fmt.Sprint("tool_", i)})
	}
	w.Server()
	Expect(manifest.Apply(w.Ctx, w.Owner, w.Namespace, w.Object(v1alpha1.KindAgent, "support", BaseAgent))).To(Succeed())
	Eventually(func() string { return w.Kubectl(w.Alice, "get", "agent/support").OK() }).Should(say("False", "has 129 tools", "at most 128"))
})
