package integration

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
	"github.com/holdpoint/holdpoint/test/slackfake"
)

var _ = Describe("A Slack channel", func() {
	const bySocket, byHTTP = "appTokenSecretRef: {name: $SECRET, key: app}", "signingSecretRef: {name: $SECRET, key: signing}"
	var (
		slack *slackfake.Slack
		url   string
		way   string
	)
	BeforeEach(func() {
		slack, way = slackfake.New(), byHTTP
		url = Serve(slack).URL
		w.Server()
		w.Agent(`{channel: {name: $CHANNEL, to: C1}, questions: {}}`)
	})
	connect := func(identities string) {
		GinkgoHelper()
		Expect(w.Channel("", fmt.Sprintf(`slack: {apiURL: "%s/api", botTokenSecretRef: {name: $SECRET, key: bot}, %s}`, url, way), identities).Message).To(say("Stand-in"))
		if way == bySocket {
			Eventually(slack.Sockets).Should(Equal(1))
		}
	}
	post := func(secret string, at time.Time, payload slackfake.Payload) (gjson.Result, error) {
		return slackfake.Post(w.Manager.HTTP+"/channels/"+w.Namespace, secret, at, payload)
	}
	send := func(payload slackfake.Payload) gjson.Result {
		GinkgoHelper()
		deliver := slack.Push
		if way == byHTTP {
			deliver = func(payload slackfake.Payload) (gjson.Result, error) {
				return post(slackfake.SigningSecret, time.Now(), payload)
			}
		}
		ack, err := deliver(payload)
		Expect(err).NotTo(HaveOccurred())
		return ack
	}
	message := func(i int) func() slackfake.Message {
		GinkgoHelper()
		Eventually(func() int { return len(slack.Now().Messages) }).Should(BeNumerically(">", i), func() string { return fmt.Sprint(slack.Now().Refused) })
		return func() slackfake.Message { return slack.Now().Messages[i] }
	}
	form := func(i int) gjson.Result {
		GinkgoHelper()
		Eventually(func() []gjson.Result { return slack.Now().Forms }).Should(HaveLen(i+1), func() string { return fmt.Sprint(slack.Now()) })
		return slack.Now().Forms[i]
	}
	toldInPrivate := func(user string, parts ...string) {
		GinkgoHelper()
		Eventually(func() []slackfake.Message { return slack.Now().Private }).Should(ContainElement(And(HaveField("User", user), say(parts...))))
	}

	for name, by := range map[string]string{"by Socket Mode": bySocket, "by HTTP": byHTTP} {
		Context(name, func() {
			BeforeEach(func() {
				way = by
				connect(people)
			})

			It("shows a request, takes only its deciders' clicks, and says how it ended", func() {
				w.Policy("two", `{tools: ["*"], approval: Always, approvers: {groups: [finance], quorum: 2}, reason: Money moves.}`)
				run, shown := w.Run(bigRefund()), message(0)
				first := shown()
				Expect(first).To(say("it may change something", "amount: 500", "Requester: alice", "Money moves.", "Expires"))
				Expect(first.Markup()).To(And(say("<@UB> <@UC>"), Not(say("<@UA>"))))
				send(slack.Click("UA", first, "Approve"))
				toldInPrivate("UA", "waits for 2 of group finance")
				send(slack.Click("UX", first, "Approve"))
				toldInPrivate("UX", "does not know who you are", "2 of group finance")
				send(slack.Click("UB", first, "Approve"))
				Eventually(shown).Should(say("approved by bob; still needs 1"))
				Expect(shown().Buttons()).To(Equal([]string{"Approve", "Reject"}))
				Expect(w.Shop.Calls()).To(BeEmpty())
				send(slack.Click("UC", first, "Approve"))
				run.Succeeds()
				Eventually(shown).Should(say("Approved at", "approved by bob and carol", "The call succeeded."))
				Expect(shown().Buttons()).To(BeEmpty())
				Expect(slack.Now()).To(And(HaveField("Messages", HaveLen(1)), HaveField("Refused", BeEmpty())))
				Expect(w.Shop.Calls()).To(HaveLen(1))
			})

			It("offers a box for a reason, and acknowledges in time while the API server hangs", func() {
				run, shown := w.Run(bigRefund()), message(0)
				Eventually(delivery(run.Approval())).Should(HaveField("Shown", "Pending/0"))
				thaw := w.Manager.Proxy.Freeze()
				secretReads := func() int { return len(w.Manager.Proxy.Seen("/secrets/" + w.Namespace)) }
				before, clicks := secretReads(), 0
				Eventually(func() int { // until the Secret is no longer cached
					send(slack.Click("UA", shown(), "Reject"))
					form(clicks)
					clicks++
					return secretReads()
				}).WithPolling(time.Second).Should(BeNumerically(">", before))
				send(slack.Submit("UA", slack.Now().Forms[0], "No receipt."))
				thaw()
				Expect(run.Succeeds()).To(Equal([]string{rejectedFor("No receipt.")}))
				Eventually(shown).Should(say("rejected by alice: No receipt."))
				Expect(slack.Now().Refused).To(BeEmpty())
			})

			It("takes a choice with one click, and other answers in a form", func() {
				one := `{"id":"size","question":"Which size?","choices":["Small","Large"]}`
				run := w.Run(Turn(Call("ask_question", one)), Turn(Call("ask_question", `{"questions":[`+one+`,{"question":"Colour?","choices":["Red"]}]}`)))
				Expect(message(0)().Buttons()).To(Equal([]string{"Small", "Large", "Something else…"}))
				send(slack.Click("UA", message(0)(), "Large"))
				send(slack.Click("UA", message(1)(), "Answer…"))
				Expect(send(slack.Submit("UA", form(0), "Small", "", "", " ")).Get("errors").Raw).To(say("choice-1", "Pick one"))
				send(slack.Submit("UA", form(0), "Small", "", "", "Sea green"))
				Expect(run.Succeeds()).To(HaveExactElements(say(`"answer":"Large"`), say(`"answer":"Small"`, `"answer":"Sea green","custom":true`)))
				Eventually(message(0)).Should(say("answered by alice; size: Large"))
			})
		})
	}

	It("refuses a bad signature, an old one and a replay", func() {
		connect(people)
		approval := w.Run(bigRefund()).Approval()
		w.Revoke(w.Alice)
		click, at := slack.Click("UA", message(0)(), "Approve"), time.Now()
		Expect(post("wrong", at, click)).Error().To(refuse("HTTP 401"))
		Expect(post(slackfake.SigningSecret, at.Add(-6*time.Minute), click)).Error().To(refuse("HTTP 401"))
		Expect(post(slackfake.SigningSecret, at, click)).Error().NotTo(HaveOccurred())
		toldInPrivate("UA", "may not")
		w.Bind("holdpoint-user", w.Alice)
		Expect(post(slackfake.SigningSecret, at, click)).Error().To(refuse("HTTP 409"))
		w.Manager.Restart()
		reads := len(w.Manager.Proxy.Seen("/runjournals/reply-"))
		Eventually(func() error { _, err := post(slackfake.SigningSecret, at, click); return err }).Should(Succeed())
		Eventually(w.Manager.Proxy.Seen).WithArguments("/runjournals/reply-").Should(HaveLen(reads + 2))
		Expect(w.Reject(w.Alice, approval, "")).To(Succeed())
	})

	It("knows people by their workspace's word on their address, and by who is on call at the click", func() {
		slack.Change(func(s *slackfake.State) {
			s.People = map[string]slackfake.Person{"UD": {Email: "Dana@Example.com"}, "UE": {Email: "dana@example.com", Team: "T2"}, "UF": {Email: "dana@example.com.evil.example"}}
			s.Groups["S1"] = []string{"UE", "UF"}
		})
		connect(`identities: {byEmail: {domains: [example.com], usernamePrefix: "oidc:"}, slackGroups: [{id: S1, group: oncall}, {id: SDELETED, group: gone}]}`)
		w.Bind("holdpoint-user", w.User("oidc:dana@example.com"))
		w.Policy("oncall", `{tools: ["*"], approval: Always, approvers: {groups: [oncall]}}, {tools: ["*"], approval: Always, approvers: {users: ["oidc:dana@example.com"]}}`)
		approval, first := w.Run(bigRefund()).Approval(), message(0)()
		Expect(first.Markup()).To(say("<!subteam^S1> <@UD>"))
		for _, outsider := range []string{"UE", "UF"} {
			send(slack.Click(outsider, first, "Approve"))
			toldInPrivate(outsider, "does not know who you are")
		}
		slack.Change(func(s *slackfake.State) { s.Groups["S1"] = []string{"UD"} })
		send(slack.Click("UD", first, "Approve"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		Expect(w.Now(approval).Decisions).To(ConsistOf(HaveField("Identity", v1alpha1.Identity{Username: "oidc:dana@example.com", Groups: []string{"oncall"}})))
	})

	It("looks up only the groups that a request names, however many are mapped", func() {
		groups := "{id: S0, group: oncall}"
		for i := 1; i < 16; i++ {
			groups += fmt.Sprintf(", {id: S%d, group: team-%d}", i, i)
		}
		slack.Change(func(s *slackfake.State) { s.Groups["S0"] = []string{"UB"} })
		connect(`identities: {users: [{id: UB, username: bob}], slackGroups: [` + groups + `]}`)
		w.Policy("oncall", `{tools: ["*"], approval: Always, approvers: {groups: [oncall]}}`)
		approval := w.Run(bigRefund()).Approval()
		send(slack.Click("UB", message(0)(), "Approve"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		Expect(slack.Now()).To(And(HaveField("Limited", 0), HaveField("Refused", BeEmpty())))
	})

	It("takes a click that Slack gives to another channel of the same app, under its own identities", func() {
		way = bySocket
		connect(people)
		w.Channel("-other", fmt.Sprintf(`slack: {apiURL: "%s/api", botTokenSecretRef: {name: $SECRET, key: bot}, %s}`, url, way),
			`identities: {users: [{id: UZ, username: alice}]}`)
		Eventually(slack.Sockets).Should(Equal(2)) // the stand-in gives each click to the newest
		approval := w.Run(bigRefund()).Approval()
		send(slack.Click("UZ", message(0)(), "Approve"))
		toldInPrivate("UZ", "does not know who you are")
		send(slack.Click("UA", message(0)(), "Approve"))
		Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionSucceeded))
		Expect(w.Now(approval).Decisions).To(ConsistOf(HaveField("Via", "ApprovalChannel/"+w.Namespace)))
	})

	It("takes the buttons off however a request ends, in its thread and where it has escalated", func() {
		connect(people)
		w.Agent(`channel: {name: $CHANNEL, to: C1, thread: "1.5", escalate: {after: 1s, to: C2}}`)
		run := w.Run(bigRefund())
		Expect(message(0)()).To(And(HaveField("Room", "C1"), HaveField("Thread", "1.5")))
		Expect(message(1)()).To(And(HaveField("Room", "C2"), HaveField("Thread", ""), say("Nobody has settled this")))
		Expect(run.Patch(`{"stop":true}`)).To(Succeed())
		for i := range 2 {
			Eventually(message(i)).Should(And(say("Cancelled at", "its run was stopped"), HaveField("Buttons()", BeEmpty())))
		}
	})

	It("stays inside Slack's limits, and inert, whatever is asked", func() {
		connect(people)
		hostile := "<!channel> <https://evil.example|click> *bold* " + strings.Repeat("🙂", 150)
		ask := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(strings.Repeat("n", 253)), Spec: v1alpha1.ToolApprovalSpec{
			Tool: "ask.deploy", Args: fmt.Sprintf(`{"note":%q,"token":"hunter2hunter2"}`, strings.Repeat(hostile, 40)), Redact: []string{"token"},
			ApproveLabel: "Deploy", RejectLabel: strings.Repeat("🙂", 64),
		}}
		ask.Spec.Title, ask.Spec.Details = hostile, "hunter2hunter2"+strings.Repeat(hostile, 60)
		ask.Spec.Channel = &v1alpha1.ChannelRef{LocalRef: v1alpha1.LocalRef{Name: w.Namespace}, To: "C1"}
		Expect(w.Alice.Create(w.Ctx, ask)).To(Succeed())
		shown := message(0)()
		Expect(shown).To(And(say("<!channel>", "This is not all of it"), Not(say("hunter2"))))
		Expect(shown.Markup()).NotTo(MatchRegexp(`<!channel|<https|://evil`))
		Expect(shown.Buttons()[0]).To(Equal("Deploy"))
		send(slack.Click("UA", shown, shown.Buttons()[1]))
		form(0)

		most := &v1alpha1.ToolQuestion{ObjectMeta: w.Meta("most")}
		most.Spec.Channel = ask.Spec.Channel
		for i := range v1alpha1.MaxQuestions {
			most.Spec.Questions = append(most.Spec.Questions, v1alpha1.Question{
				ID: fmt.Sprint(i), Question: strings.Repeat(hostile, 10), Choices: slices.Repeat([]v1alpha1.Choice{{Label: hostile, Value: "v"}}, 20),
			})
		}
		Expect(w.Alice.Create(w.Ctx, most)).To(Succeed())
		send(slack.Click("UA", message(1)(), "Answer…"))
		form(1)
	})

	It("drains a burst in order at Slack's pace, while another room's errors show with their cure", func() {
		const burst = 12
		connect(people)
		slack.Change(func(s *slackfake.State) { s.PostRate = 5 })
		ask := func(name, room string) *v1alpha1.ToolApproval {
			approval := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(name), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask." + name}}
			approval.Spec.Channel = &v1alpha1.ChannelRef{LocalRef: v1alpha1.LocalRef{Name: w.Namespace}, To: room}
			Expect(w.Alice.Create(w.Ctx, approval)).To(Succeed())
			return approval
		}
		lost := ask("lost", "C9")
		for i := range burst {
			ask(fmt.Sprint("n", i), "C1")
		}
		for i := range burst {
			Expect(message(i)().Text).To(Equal(fmt.Sprint("Pending: ask.n", i)))
		}
		Expect(slack.Now().Limited).To(And(BeNumerically(">", 0), BeNumerically("<", burst)))
		Eventually(delivery(lost)).Should(HaveField("Failure", say("channel_not_found", "give the channel's id")))
		slack.Change(func(s *slackfake.State) { s.Rooms = append(s.Rooms, "C9") })
		Expect(message(burst)().Room).To(Equal("C9"))
	})

	It("is not ready with a token that Slack refuses", func() {
		Expect(w.Channel("", fmt.Sprintf(`slack: {apiURL: "%s/api/", botTokenSecretRef: {name: $SECRET, key: app}, %s}`, url, byHTTP)).Message).To(
			And(say("invalid_auth", "put a good token"), Not(say(slackfake.AppToken))))
	})
})
