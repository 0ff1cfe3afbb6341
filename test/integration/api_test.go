package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// prompt is a body that makes the model play replies, with more fields added.
func prompt(more string, replies ...scripted.Reply) string {
	return fmt.Sprintf(`{"message":%q%s}`, w.Model.Script(replies...), more)
}

func whichRegion() scripted.Reply {
	return Turn(Call("ask_question", `{"id":"region","question":"Which region?","choices":["eu","us"]}`))
}

var _ = Describe("The HTTP API", func() {
	var alice, bob API
	BeforeEach(func() {
		w.Setup(`{tools: [delete_order], approval: Deny}`, "")
		w.Agent(`{questions: {}, rules: [{tools: [shop.issue_refund], approval: Requester, reason: Money leaves., rejectMessage: Not today.}]}`)
		alice, bob = w.API(w.Alice), w.API(w.Bob)
	})

	It("describes agents and how their tools are guarded", func() {
		Expect(w.API(nil).Get("/health").Get(".status")).To(Equal("ok"))
		Expect(alice.Get("/config").Get(".capabilities.approvals.enabled")).To(Equal("true"))
		Expect(alice.Get("/agents").Get(".agents[*].id")).To(Equal("support"))
		Expect(alice.Get("/agents/support").Get(".quickPrompts")).To(Equal("[]"))
		tools := alice.Get("/agents/support/tools")
		Expect(tools.Get(`.tools[?(@.name=="get_order")].approval`)).To(MatchJSON(`{"required":false}`))
		Expect(tools.Get(`.tools[?(@.name=="issue_refund")].approval`)).To(MatchJSON(`{"required":true,"reason":"Money leaves.","rejectMessage":"Not today."}`))
		Expect(alice.Send(404, "GET /agents/nobody", "").Get(".error.code")).To(Equal("not_found"))
		Expect(alice.Send(501, "GET /traces", "").Get(".error.details.capability")).To(Equal("traces"))
	})

	It("gives every documented route but health a 401 without an identity, and a 403 without a role", func() {
		approval := w.Run(bigRefund()).Approval()
		document, _ := OpenAPI()
		forged := w.API(nil)
		forged.Header.Set("Authorization", "Bearer made-up")
		for path, item := range document.Paths.Map() {
			for method := range item.Operations() {
				if path == "/health" {
					continue
				}
				id := "support"
				if strings.HasPrefix(path, "/approvals") {
					id = approval.Name
				}
				route := method + " " + strings.NewReplacer("{id}", id, "{name}", "shop.get_order").Replace(path)
				body := cmp.Or(map[string]string{
					"/asks": `{"name":"a"}`, "/questions": `{"name":"a","questions":[{"question":"a","choices":["b"]}]}`, "/agents/{id}/calls": `{"tool":"t","key":"k"}`,
				}[path], `{"status":"failed","approved":true,"agentId":"support","message":"hi","answers":[{"questionId":"a","answer":"b"}]}`)
				Expect(w.API(nil).Send(401, route, body).Get(".error.code")).To(Equal("unauthorized"))
				forged.Send(401, route, body)
				if strings.HasPrefix(path, "/calls") { // it knows only the caller's own
					w.API(w.User("stranger")).Send(404, route, body)
				} else if !strings.Contains(path, "traces") {
					Expect(w.API(w.User("stranger")).Send(403, route, body).Get(".error.code")).To(Equal("forbidden"))
				}
			}
		}
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("takes a decision as the caller's own, once", func() {
		run := w.Run(bigRefund())
		approval := run.Approval()
		path := "/approvals/" + approval.Name
		Eventually(func() string { return bob.Get("/approvals?status=pending&runId=" + run.Name).Get(".approvals[*].id") }).Should(Equal(approval.Name))
		bob.Header.Set("Holdpoint-Requester", "alice")
		Expect(bob.Send(403, "POST "+path+"/decision", `{"approved":true}`).Get(".error.message")).To(say("alice"))
		stranger := w.API(w.User("stranger"))
		Expect(stranger.Send(403, "POST "+path+"/decision", `{"approved":true}`).Get(".error.message")).To(
			Equal(stranger.Send(403, "POST /approvals/missing/decision", `{"approved":true}`).Get(".error.message")), "a stranger cannot tell what exists")
		Expect(alice.Get(path + "?wait=10ms").Get(".status")).To(Equal("pending"))
		Expect(w.Shop.Calls()).To(BeEmpty())

		Expect(alice.Post(path+"/decision", `{"approved":true,"reason":" fine "}`).Get(".reason")).To(Equal("fine"))
		Expect(alice.Send(409, "POST "+path+"/decision", `{"approved":true}`).Get(".error.message")).To(say("alice"))
		Expect(alice.Get(path + "?wait=1m").Get(".status")).To(Equal("approved"))
		Expect(run.Succeeds()).To(HaveExactElements(say("issue_refund done", "added: fine")))
		Expect(w.Now(approval).Decisions).To(ConsistOf(And(HaveField("Username", "alice"), HaveField("Via", "api"))))
		Expect(w.Shop.Calls()).To(HaveLen(1))
		Expect(alice.Get("/approvals?status=pending").Get(".approvals")).To(Equal("[]"))
	})

	It("refuses a malformed or oversized decision, and the request still waits", func() {
		approval := w.Run(bigRefund()).Approval()
		route := "POST /approvals/" + approval.Name + "/decision"
		for _, body := range []string{
			``, `[]`, `null`, `{}`, `{"approved":"true"}`, `{"approved":1}`, `{"approved":null}`, `{"approved":true`, `{"Approved":true}`,
			`{"approved":false,"approved":true}`, `{"approved":true,"reason":5}`, `{"approved":true}{}`, strings.Repeat(`{"a":`, 100000),
		} {
			Expect(alice.Send(400, route, body).Get(".error.code")).To(Equal("bad_request"))
		}
		Expect(alice.Send(413, route, `{"approved":true,"reason":"`+strings.Repeat("x", 2<<20)+`"}`).Get(".error.code")).To(Equal("payload_too_large"))
		alice.Send(409, route, `{"approved":true,"uid":"another"}`)
		alice.Send(404, "POST /approvals/nothing/decision", `{"approved":true}`)
		alice.Send(400, "GET /approvals?status=approved", "")
		Expect(w.Now(approval).Phase).To(Equal(v1alpha1.RequestPending))
	})

	It("checks an answer against its question", func() {
		run := w.Run(whichRegion())
		route := "/questions/" + run.Question().Name + "/answer"
		for _, answers := range []string{``, `{"questionId":"other","answer":"eu"}`, `{"questionId":"region","answer":"mars","choice":"mars"}`} {
			alice.Send(400, "POST "+route, `{"answers":[`+answers+`]}`)
		}
		Expect(alice.Post(route, `{"answers":[{"questionId":"region","answer":"eu","choice":"eu"}]}`).Get(".status")).To(Equal("answered"))
		Expect(run.Succeeds()).To(ConsistOf(MatchJSON(`{"answers":[{"questionId":"region","answer":"eu","choice":"eu"}]}`)))
		Expect(alice.Get("/questions?status=resolved").Get(".questions[*].answers[*].answer")).To(Equal("eu"))
	})

	It("refuses a run's malformed body, and starts nothing", func() {
		for _, body := range []string{
			`{}`, `{"message":5}`, `{"message":" "}`, `{"messages":[]}`, `{"message":"a","stream":"yes"}`, `{"message":"a","maxTurns":-1}`,
			`{"message":"a","sessionId":"s","history":[]}`, `{"messages":[{"role":"wizard","content":[]}]}`, `{"message":"a","toolConcurrency":0}`,
		} {
			alice.Send(400, "POST /agents/support/runs", body)
		}
		alice.Send(404, "POST /agents/support/runs", `{"message":"a","sessionId":"nothing"}`)
		Expect(w.Kubectl(w.Alice, "get", "agentruns", "-o", "name").OK()).To(BeEmpty())
	})

	It("starts a run for someone else only with the represent verb", func() {
		robot := w.Robot()
		client := w.API(robot)
		client.Header.Set("Holdpoint-Requester", "alice")
		client.Send(403, "POST /agents/support/runs", prompt(""))
		w.Grant(robot, May("represent", "users", "alice"))
		held := client.Stream(prompt(`,"stream":true`, bigRefund())).Until("tool_approval_request")
		run := w.Track(held.Get(".approval.runId"))
		run.Refresh()
		Expect(run.Spec.Origin).To(And(HaveField("Requester.Username", "alice"), HaveField("CreatedBy", robot.Name)))
		client.Send(403, "POST /approvals/"+held.Get(".approval.id")+"/decision", `{"approved":true}`)
	})

	Describe("direct runner", func() {
		const refundNow = "/agents/support/tools/issue_refund/runs"

		It("needs the run verb, runs once with no approval, and is audited", func() {
			w.API(w.Owner).Send(403, "POST "+refundNow, `{}`)
			Expect(w.Shop.Calls()).To(BeEmpty())
			w.Bind("holdpoint-tool-runner", w.Alice)
			Expect(alice.Post(refundNow, `{"args":{"amount":7}}`).Get(".result")).To(Equal("issue_refund done"))
			Expect(w.Shop.Calls()).To(ConsistOf(HaveField("Args", `{"amount":7}`)))
			Expect(w.Requests()).To(BeEmpty())
			Eventually(w.Manager.AuditText).Should(MatchRegexp(`(?m)^.*` + w.Namespace + `.*issue_refund`))
			Expect(fmt.Sprintf("%+v", w.Manager.Audit(w.Namespace))).To(say("alice"))
		})

		It("honours Deny, and refuses arguments that are not an object", func() {
			w.Bind("holdpoint-tool-runner", w.Alice)
			alice.Send(403, "POST /agents/support/tools/delete_order/runs", `null`)
			alice.Send(403, "POST /tools/shop.delete_order/runs", `{}`)
			alice.Send(404, "POST /agents/support/tools/nothing/runs", `{}`)
			Expect(alice.Send(http.StatusInternalServerError, "POST "+refundNow, `{"args":[1]}`).Get(".status")).To(Equal("error"))
			Expect(w.Shop.Calls()).To(BeEmpty())
		})

		It("honours an Agent's Deny when the call names no agent", func() {
			w.Bind("holdpoint-tool-runner", w.Alice)
			w.Agent(`rules: [{tools: [shop.issue_refund], when: args.amount > 100, approval: Deny}]`)
			alice.Send(403, "POST /tools/shop.issue_refund/runs", `{"args":{"amount":500}}`)
			alice.Post("/tools/shop.issue_refund/runs", `{"args":{"amount":5}}`)
			Expect(w.Shop.Calls()).To(ConsistOf(HaveField("Args", `{"amount":5}`)))
		})

		It("does not run as the caller what was meant to be tried as another", func() {
			w.Bind("holdpoint-tool-runner", w.Alice)
			Expect(w.CLI(w.Alice, "call", "shop.issue_refund", "--url", w.Manager.HTTP, "--token", w.Alice.Token(), "--as", "bob").Failed()).To(say("--as"))
			alice.Header.Set("Impersonate-User", "bob")
			alice.Send(401, "POST "+refundNow, `{}`)
			Expect(w.Shop.Calls()).To(BeEmpty())
		})

		It("is holdpoint call", func() {
			call := []string{"call", "shop.issue_refund", "--args", `{"amount":7}`, "--url", w.Manager.HTTP}
			Expect(w.CLI(w.Alice, call...).Failed()).To(say("--token"))
			call = append(call, "--token", w.Alice.Token())
			Expect(w.CLI(w.Alice, call...).Failed()).To(say("run"))
			w.Bind("holdpoint-tool-runner", w.Alice)
			Expect(w.CLI(w.Alice, call...).OK()).To(Equal("issue_refund done\n"))
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})
	})
})
