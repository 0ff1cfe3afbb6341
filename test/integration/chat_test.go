package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const people = `identities: {users: [{id: UA, username: alice}, {id: UB, username: bob, groups: [finance]}, {id: UC, username: carol, groups: [finance]}]}`

func nameOf(request v1alpha1.Request) string { return w.Namespace + "/" + request.GetName() }

func delivery(approval *v1alpha1.ToolApproval) func() v1alpha1.Delivery {
	return func() v1alpha1.Delivery { return *cmp.Or(w.Now(approval).Delivery, &v1alpha1.Delivery{}) }
}

func channelFailure() string {
	status, _ := w.ConfigStatus(w.Object(v1alpha1.KindApprovalChannel, w.Namespace))
	return cmp.Or(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDeliveryFailing), &metav1.Condition{}).Message
}

var _ = Describe("A webhook channel", func() {
	var chat *Chat
	BeforeEach(func() {
		chat = w.Chat()
		Expect(w.Channel("", chat.Spec("Buttons, Text"), people).Reason).To(Equal("Ready"))
		w.Server()
		w.Agent(`{channel: {name: $CHANNEL, to: room}, questions: {}}`)
	})
	button := func(sender string, approval *v1alpha1.ToolApproval, verdict string) Signed {
		return Sign(fmt.Sprintf(`{"sender":%q,"approval":%q,"uid":%q,"verdict":%q,"reason":"seen"}`, sender, nameOf(approval), approval.UID, verdict))
	}

	It("tells of a request once, through a restart, and runs its call on the requester's words alone", func() {
		release, run := w.Shop.Block("issue_refund"), w.Run(bigRefund())
		approval := run.Approval()
		created := chat.Event("request.created")
		Expect(created.Get(".data['request','to','tool','args']")).To(Equal(nameOf(approval) + ` room shop.issue_refund {"amount":500}`))
		Expect(created.Get(".data.text")).To(say("amount: 500", "Requester: alice", "It expires at", `Reply "approve `+nameOf(approval)+`"`))
		Eventually(delivery(approval)).Should(HaveField("Shown", "Pending/0"))
		w.Manager.Restart()

		for _, text := range []string{"yes", "approve", "please approve " + nameOf(approval), "approve " + nameOf(approval) + " if it is under 100", created.Get(".data.text")} {
			Expect(chat.Say("UA", text)).To(And(HavePrefix("400 Nothing was recorded"), say(`Reply "approve `+nameOf(approval))))
		}
		Expect(chat.Say("UB", "yes")).NotTo(say(approval.Name))
		Expect(chat.Say("UB", "approve "+nameOf(approval))).To(And(HavePrefix("403"), say("waits for alice")))
		Expect(chat.Say("alice", "approve "+nameOf(approval))).To(And(HavePrefix("403"), say("does not know who you are", "for alice")))
		Expect(w.Shop.Calls()).To(BeEmpty())

		Expect(chat.Say("UA", "  APPROVE\u00a0 "+strings.ToUpper(nameOf(approval))+"\r\n")).To(Equal("200 Recorded: approved by alice."))
		Expect(chat.Event("request.resolved").Get(".data.text")).To(say("Approved at", "approved by alice"))
		release()
		run.Succeeds()
		Expect(chat.Event("call.ended").Get(".data.outcome")).To(Equal("Succeeded"))
		Expect(w.Now(approval).Decisions).To(ConsistOf(And(HaveField("Username", "alice"), HaveField("Via", "ApprovalChannel/"+w.Namespace))))
		Expect(chat.Tries()).To(HaveLen(3))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("counts one person once by any route, and shows the quorum fill", func() {
		w.Policy("two", `{tools: ["*"], approval: Always, approvers: {groups: [finance], quorum: 2}}`)
		run := w.Run(bigRefund())
		approval := run.Approval()
		chat.Event("request.created")
		Expect(w.Approve(w.Bob, approval)).To(Succeed())
		Expect(chat.Event("request.voted").Get(".data.progress")).To(say("approved by bob; still needs 1"))
		Expect(chat.Send(w.Manager, button("UB", approval, "Approve"))).To(say("409", "one person is one vote"))
		Expect(chat.Send(w.Manager, button("UC", approval, "reject"))).To(say("200", "rejected by carol"))
		Expect(run.Succeeds()).To(Equal([]string{rejectedFor("seen")}))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("refuses a bad signature, an old one, and on any replica a replay", func() {
		second := w.AnotherManager("second")
		second.Start()
		approval := w.Run(bigRefund()).Approval()
		forged, old, replayed := button("UA", approval, "Approve"), button("UA", approval, "Approve"), button("UA", approval, "Approve")
		forged.Key, old.At = EventKey, time.Now().Add(-6*time.Minute)
		Expect(chat.Send(w.Manager, forged)).To(HavePrefix("401"))
		Expect(chat.Send(w.Manager, old)).To(HavePrefix("401"))
		w.Revoke(w.Alice)
		Expect(chat.Send(w.Manager, replayed)).To(say("403", "may not", "waits for alice"))
		w.Bind("holdpoint-user", w.Alice)
		Expect(chat.Send(second, replayed)).To(say("409", "received before"))
		Expect(w.Now(approval).Phase).To(Equal(v1alpha1.RequestPending))
		Expect(chat.Send(second, button("UA", approval, "Approve"))).To(HavePrefix("200"))
	})

	It("takes only the forms that it declares, well made, for the very request that it was sent", func() {
		approval := w.Run(bigRefund()).Approval()
		stale := approval.DeepCopy()
		stale.UID = "earlier"
		Expect(chat.Send(w.Manager, button("UA", stale, "Approve"))).To(say("409", "another of the same name"))
		Expect(chat.Send(w.Manager, button("UA", approval, "yes"))).To(say("400", "verdict must be"))
		for _, body := range []string{`{"sender":"UA"}`, `{"sender":"UB","sender":"UA","text":"approve ` + nameOf(approval) + `"}`, `[]`,
			`{"sender":"UA","approval":"` + nameOf(approval) + `","verdict":"Approve"}`} {
			Expect(chat.Send(w.Manager, Sign(body))).To(HavePrefix("400"), body)
		}
		elsewhere := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Channel: &v1alpha1.ChannelRef{LocalRef: v1alpha1.LocalRef{Name: "other"}}}, bigRefund()).Approval()
		Expect(chat.Say("UA", "approve "+nameOf(elsewhere))).To(HavePrefix("404"))
		Eventually(delivery(elsewhere)).Should(HaveField("Failure", say("ApprovalChannel other does not exist")))
		w.Channel("", chat.Spec("Buttons"), people)
		Expect(chat.Say("UA", "approve "+nameOf(approval))).To(say("403", "do not include Text"))
		w.Channel("", chat.Spec("Text"), people)
		Expect(chat.Send(w.Manager, button("UA", approval, "Approve"))).To(say("403", "do not include Buttons"))
		w.Channel("", chat.Spec("Text"), people, `namespaceSelector: {matchLabels: {team: other}}`)
		Expect(chat.Say("UA", "approve "+nameOf(approval))).To(HavePrefix("404"))
		Eventually(delivery(w.Run(bigRefund()).Approval())).Should(HaveField("Failure", say("does not serve namespace")))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("takes answers as text and from buttons", func() {
		ask := Turn(Call("ask_question", `{"questions":[{"id":"size","question":"Size?","choices":["Small","Large"]},{"id":"tone","question":"Colour?","choices":["Red"]}]}`))
		run := w.Run(ask, ask)
		question := run.Question()
		Expect(chat.Event("request.created").Get(".data.text")).To(say("size: Size?", "- Large", `Reply "answer `+nameOf(question)))
		Expect(chat.Say("UA", "answer "+nameOf(question)+" size=large")).To(say("400", `"tone" has no answer`))
		Expect(chat.Say("UA", "Answer "+nameOf(question)+" SIZE = large; tone=sea green")).To(HavePrefix("200"))
		Expect(chat.Event("request.resolved").Get(".data.progress")).To(Equal("answered by alice; size: Large; tone: sea green"))
		question = run.Question()
		Expect(chat.Send(w.Manager, Sign(fmt.Sprintf(`{"sender":"UA","question":%q,"uid":%q,"answers":[{"questionId":"size","answer":"Small"},{"questionId":"tone","answer":"Red"}]}`,
			nameOf(question), question.UID)))).To(HavePrefix("200"))
		Expect(run.Succeeds()).To(HaveExactElements(say("sea green"), say("Small")))
	})

	It("keeps an agent's text inert, masks what is redacted, and never looks whole when it is not", func() {
		w.Policy("card", `{tools: ["*"], approval: Requester, redact: [card], titleExpression: "'Refund to ' + args.card"}`)
		w.Run(Turn(refund(`{"card":"4111111111111111","note":"` + "``` <!channel> @everyone https://evil.example \\u202e" + `","more":"` + strings.Repeat("x", 5000) + `"}`)))
		created := chat.Event("request.created")
		Expect(created.JSON).To(And(say("Refund to [redacted]"), Not(say("4111"))))
		text := created.Get(".data.text")
		Expect(text).To(And(say("This is not all of it", "holdpoint show"), Not(MatchRegexp("<!|@everyone|://|\u202e"))))
		Expect(strings.Count(text, "`")).To(Equal(6))
	})

	It("goes by the run, else the rule, else the Agent", func() {
		w.Policy("deletes", `{tools: [shop.delete_order], approval: Requester, channel: {name: $CHANNEL, to: rule}}`)
		turn := Turn(refund(`{}`), Call("delete_order", `{}`))
		Expect(w.Run(turn).Approvals(2)).To(HaveExactElements(HaveField("Spec.Channel.To", "room"), HaveField("Spec.Channel.To", "rule")))
		w.CLI(w.Alice, "run", "support", w.Model.Script(turn), "--name", "own", "--detach", "--channel", w.Namespace+"/run/17").OK()
		Expect(w.Track("own").Approvals(2)).To(HaveEach(HaveField("Spec.Channel", And(HaveField("To", "run"), HaveField("Thread", "17")))))
		Expect(w.API(w.Alice).Post("/asks", `{"name":"deploy","channel":{"name":"`+w.Namespace+`","to":"ask"}}`).Get(".status")).To(Equal("pending"))
		Eventually(chat.Events).WithArguments("request.created").Should(HaveLen(5))
	})

	It("retries under one id, honours Retry-After, shows the failure, and holds up nothing else", func() {
		chat.Refuse(func(out http.ResponseWriter) bool {
			out.Header().Set("Retry-After", "2")
			out.WriteHeader(http.StatusServiceUnavailable)
			return true
		})
		approval := w.Run(bigRefund()).Approval()
		Eventually(delivery(approval)).Should(HaveField("Failure", say("HTTP 503")))
		Eventually(channelFailure).Should(say("HTTP 503"))
		Expect(w.CLI(w.Alice, "show", approval.Name).OK()).To(say("failing: the webhook"))

		other := w.Chat()
		w.Channel("-other", other.Spec(""))
		w.Policy("deletes", `{tools: [shop.delete_order], approval: Requester, channel: {name: $CHANNEL-other}}`)
		w.Run(Turn(Call("delete_order", `{}`)))
		other.Event("request.created")

		chat.Refuse(nil)
		created, tries := chat.Event("request.created"), chat.Tries()
		Expect(tries).To(HaveEach(HaveField("ID", created.ID)))
		Expect(tries[1].At.Sub(tries[0].At)).To(BeNumerically(">=", 2*time.Second))
		Eventually(delivery(approval)).Should(And(HaveField("Failure", ""), HaveField("DeliveredAt", Not(BeNil()))))
		Eventually(channelFailure).Should(BeEmpty())
	})

	It("lets a request be decided, or expire, while it is down, and tells of the end when it is back", func() {
		chat.Down()
		w.Policy("quick", `{tools: [shop.delete_order], approval: Requester, expiresAfter: 1s}`)
		run := w.Run(bigRefund(), Turn(Call("delete_order", `{}`)))
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		Expect(run.Succeeds()).To(HaveExactElements("issue_refund done", say("Nobody responded")))
		chat.Up()
		Eventually(chat.Events).WithArguments("request.resolved").Should(HaveLen(2))
		Expect(chat.Events("request.created")).To(BeEmpty())
	})

	It("announces again, under the same id, if the manager dies before that is on record", func() {
		trap := w.Manager.Proxy.HoldBefore(Sent("PATCH", w.Namespace+"/toolapprovals", "delivery"))
		w.Run(bigRefund())
		trap.Await()
		w.Manager.Restart()
		Eventually(chat.Tries).Should(HaveLen(2))
		Expect(chat.Tries()[1].ID).To(Equal(chat.Tries()[0].ID))
	})

	It("is tried again at once when it is mended, and shows a limit that never lifts", func() {
		chat.Refuse(func(out http.ResponseWriter) bool { out.WriteHeader(http.StatusGone); return true })
		approval := w.Run(bigRefund()).Approval()
		Eventually(delivery(approval)).Should(HaveField("Failure", say("HTTP 410")))
		chat.Refuse(func(out http.ResponseWriter) bool { out.WriteHeader(http.StatusTooManyRequests); return true })
		w.Channel("", chat.Spec("Text"))
		Eventually(delivery(approval)).Should(HaveField("Failure", say("HTTP 429")))
	})

	It("sends no second message when the first cannot be put on record, and tells of a request deleted meanwhile", func() {
		lost, held := w.Manager.Proxy.HoldBefore(Sent("PATCH", w.Namespace+"/toolapprovals", "delivery")), w.Manager.Proxy.HoldBefore(Sent("PATCH", w.Namespace+"/toolapprovals", "delivery"))
		approval := w.Run(bigRefund()).Approval()
		lost.Await()
		lost.Drop()
		held.Await()
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		held.Release()
		Expect(chat.Event("request.resolved").JSON).To(say("it was deleted"))
		Expect(chat.Events("request.created")).To(HaveLen(1))
	})

	It("does not get in the way of a claim", func() {
		record := w.Manager.Proxy.HoldBefore(Sent("PATCH", w.Namespace+"/toolapprovals", "delivery"))
		w.Agent(`channel: {name: $CHANNEL}`)
		api, outcome := w.API(w.Alice), w.Manager.Proxy.HoldBefore(Sent("PUT", w.Namespace+"/toolapprovals", "Succeeded"))
		const call = `{"tool":"drop","key":"k"}`
		api.Post("/agents/support/calls", call)
		approval := onlyRequest[*v1alpha1.ToolApproval]()
		record.Await()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(api.Post("/agents/support/calls?wait=1m", call).Get(".status")).To(Equal("run"))
		go func() {
			defer GinkgoRecover()
			defer outcome.Release()
			outcome.Await()
			record.Release()
			Eventually(delivery(approval)).Should(HaveField("Shown", Not(BeEmpty())))
		}()
		api.Send(204, "POST /calls/"+approval.Name+"/outcome", `{"status":"succeeded"}`)
	})

	It("escalates a request that nobody has settled, which changes who is told and not who decides", func() {
		w.Agent(`channel: {name: $CHANNEL, to: room, escalate: {after: 1s, to: managers}}`)
		approval := w.Run(bigRefund()).Approval()
		escalated := chat.Event("request.escalated")
		Expect(escalated.Get(".data.to")).To(Equal("managers"))
		Expect(escalated.At.Sub(approval.Spec.RequestedAt.Time)).To(BeNumerically(">=", time.Second))
		Expect(chat.Say("UB", "approve "+nameOf(approval))).To(HavePrefix("403"))
		Eventually(func() *v1alpha1.Delivery { return w.Now(approval).Escalation }).ShouldNot(BeNil())
		Expect(w.Owner.Delete(w.Ctx, approval)).To(Succeed())
		Eventually(chat.Events).WithArguments("request.resolved").Should(HaveExactElements(HaveField("JSON", say("it was deleted")), HaveField("JSON", say("it was deleted"))))
	})

	It("is refused with the cure when it is badly written, or would vouch for one of Kubernetes' own", func() {
		for spec, cure := range map[string]string{
			`identities: {users: [{id: a, username: "system:admin"}]}`:                "cannot vouch",
			`identities: {users: [{id: a, username: a, groups: ["system:masters"]}]}`: "cannot vouch",
			`identities: {byID: {usernamePrefix: "system:"}}`:                         "cannot vouch",
			`identities: {byID: {usernamePrefix: ""}}`:                                "ends in a colon",
			`identities: {byEmail: {domains: ["@example.com"]}}`:                      "a domain alone",
			`identites: {}`: "unknown field",
			`webhook: {url: "http://chat", capabilities: [Text], signingSecretRef: {name: a, key: a}}`: "replies must be signed",
		} {
			Expect(w.Admin.Create(w.Ctx, w.Object(v1alpha1.KindApprovalChannel, "bad", chat.Spec(""), spec))).To(refuse(cure), spec)
		}
		Expect(w.Channel("", strings.Replace(chat.Spec("Text"), "key: replies", "key: events", 1)).Message).To(say("the same key"))
		Expect(w.Channel("", strings.Replace(chat.Spec("Text"), "key: events", "key: bot", 1)).Message).To(say("must be whsec_"))
		Expect(w.Alice.Create(w.Ctx, w.Object(v1alpha1.KindAgentRun, "r", `{agentRef: {name: support}, input: x, channel: {name: a, too: b}}`))).To(refuse("too"))
		Expect(w.Owner.Create(w.Ctx, w.Object(v1alpha1.KindAgent, "a", `channel: {name: a, escalate: {after: 1d, to: b}}`))).To(refuse("a day is 24h"))
		Expect(w.PatchStatus(w.Alice, w.Run(bigRefund()).Approval(), `{"delivery":{"shown":"Approved"}}`)).To(refuse("all that can be set"))
	})
})
