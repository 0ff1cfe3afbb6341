package integration

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func modelAnswers(status int, contentType, body string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", contentType)
		rw.WriteHeader(status)
		_, _ = io.WriteString(rw, body)
	}
}

func noise(size int) string {
	raw := make([]byte, size)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)[:size]
}

var _ = Describe("Trouble shows on the run, and clears when its cause goes", func() {
	read := func() scripted.Reply { return Turn(Call("get_order", `{}`)) }

	DescribeTable("a model that misbehaves after a call",
		func(fault http.HandlerFunc, reason, words string) {
			w.Server()
			w.Agent(`model: {baseURL: $MODEL, name: scripted, timeout: 1s, apiKeySecretRef: {name: model, key: key}}`)
			w.Model.Override(func(c scripted.Conversation) *scripted.Reply {
				if len(c.Turns) == 0 {
					return nil
				}
				return &scripted.Reply{Instead: fault}
			})
			run := w.Run(read())
			Expect(run.Shows(reason)).To(say("the model scripted", words))
			w.Model.Override(nil)
			Expect(run.Succeeds()).To(Equal([]string{"get_order done"}))
			Expect(w.Shop.Calls()).To(HaveLen(1))
		},
		Entry("overloaded", modelAnswers(503, "text/html", "<h1>busy</h1>"), "ModelUnavailable", "503"),
		Entry("rate-limited", modelAnswers(429, "application/json", `{"error":{"message":"slow down"}}`), "ModelRateLimited", "slow down"),
		Entry("not there", modelAnswers(404, "application/json", `{"error":{"message":"no such model"}}`), "ModelNotFound", "no such model"),
		Entry("a web page", modelAnswers(200, "text/html", "<html>"), "ModelReplyInvalid", "not a reply"),
		Entry("broken JSON", modelAnswers(200, "application/json", `{"choices":[{"mess`), "ModelReplyInvalid", "not a reply"),
		Entry("no choices", modelAnswers(200, "application/json", `{"choices":[]}`), "ModelReplyInvalid", "no message"),
		Entry("null", modelAnswers(200, "application/json", `null`), "ModelReplyInvalid", "no message"),
		Entry("an unknown ending", modelAnswers(200, "application/json", `{"choices":[{"message":{"content":"x"},"finish_reason":"abort"}]}`),
			"ModelReplyInvalid", "abort"),
		Entry("hanging", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "ModelTimeout", "spec.model.timeout"),
	)

	It("a model that is down", func() {
		w.Setup("", "")
		w.Model.Down()
		run := w.Run()
		Expect(run.Shows("ModelUnavailable")).To(say("connection refused", "spec.model.baseURL"))
		Expect(w.CLI(w.Alice, "logs", run.Name).OK()).To(say("! retrying: the model scripted"))
		w.Model.Up()
		run.Succeeds()
	})

	It("a model that says how long to wait", func() {
		w.Setup("", "")
		var refusedAt, askedAt atomic.Pointer[time.Time]
		w.Model.Override(func(scripted.Conversation) *scripted.Reply {
			if !refusedAt.CompareAndSwap(nil, new(time.Now())) {
				askedAt.Store(new(time.Now()))
				return nil
			}
			return &scripted.Reply{Instead: func(rw http.ResponseWriter, _ *http.Request) {
				rw.Header().Set("Retry-After", "2")
				scripted.Refuse(rw, http.StatusTooManyRequests, "later")
			}}
		})
		run := w.Run()
		run.Shows("ModelRateLimited")
		w.Put(w.Object("ToolServer", "unrelated", BaseServer))
		run.Succeeds()
		Expect(*askedAt.Load()).To(BeTemporally(">=", refusedAt.Load().Add(2*time.Second)))
	})

	It("a wrong key, which the provider echoes and we do not", func() {
		w.Secret("wrong", "sk-wrong-0123456789")
		w.Server()
		w.Agent(strings.Replace(BaseAgent, "name: model", "name: wrong", 1))
		run := w.Run()
		Expect(run.Shows("ModelUnauthorized")).To(say("Incorrect API key provided: Bearer [redacted]", "apiKeySecretRef"))
		w.Agent()
		run.Succeeds()
		Expect(w.Manager.Log() + w.Kubectl(w.Alice, "get", "events").OK()).NotTo(say("sk-wrong"))
	})

	It("an Agent, a model, a ToolServer and a Secret that arrive after the run", func() {
		run := w.Run(read())
		Expect(run.Shows("AgentNotFound")).To(say("Agent support does not exist", "create it"))
		w.Agent(`model: null`)
		run.Shows("NoModel")
		w.Agent(strings.Replace(BaseAgent, "name: model", "name: late", 1))
		Expect(run.Shows("ToolServerNotFound")).To(say("ToolServer shop does not exist"))
		w.Server()
		Expect(run.Shows("SecretNotFound")).To(say("Secret late", "with the key key"))
		Expect(run.Status.Phase).To(Equal(v1alpha1.RunPending))
		w.Secret("late", APIKey+"\r\n")
		run.Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("a quota that refuses its journal", func() {
		w.Setup("", "")
		full := corev1.ResourceList{"count/runjournals.holdpoint.dev": resource.MustParse("0")}
		quota := &corev1.ResourceQuota{ObjectMeta: w.Meta("none"), Spec: corev1.ResourceQuotaSpec{Hard: full}}
		Expect(w.Admin.Create(w.Ctx, quota)).To(Succeed())
		quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full}
		Expect(w.Admin.Status().Update(w.Ctx, quota)).To(Succeed())
		run := w.Run(read())
		Expect(run.Shows("WriteRefused")).To(say("quota"))
		Expect(w.Admin.Delete(w.Ctx, quota)).To(Succeed())
		run.Succeeds()
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("a tool server that is down at the start", func() {
		w.Shop.Down()
		Expect(w.Server().Reason).To(Equal("ToolServerUnavailable"))
		w.Agent()
		run := w.Run(read())
		Expect(run.Shows("ToolServerUnavailable")).To(say("ToolServer shop", "connection refused"))
		w.Shop.Up()
		run.Succeeds()
	})

	everyTransport(func(transport string) {
		It("a tool server that is down when the approval comes, which is not used up", func() {
			w.Server(transport)
			w.Agent()
			run := w.Run(bigRefund())
			approval := run.Approval()
			w.Shop.Down()
			w.Shop.ForgetSessions()
			w.Run().Succeeds() // by now the manager has seen its connections close
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(run.Shows("ToolServerUnavailable")).To(say("connection refused"))
			w.Shop.Up()
			Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
			Expect(w.Shop.Calls()).To(HaveLen(1))
			Expect(w.Requests()).To(HaveLen(1))
		})
	})

	It("a tool server that has restarted and forgotten its session", func() {
		w.Setup("", "")
		run := w.Run(bigRefund())
		approval := run.Approval()
		w.Shop.ForgetSessions()
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("a tool server that hangs before it lists its tools", func() {
		w.Shop.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return true
		})
		w.Server(`timeout: 1s`)
		w.Agent()
		run := w.Run(read())
		Expect(run.Shows("ToolServerUnavailable")).To(say("did not answer in time"))
		w.Shop.Intercept(nil)
		run.Succeeds()
	})

	It("a read that hangs", func() {
		w.Server(`timeout: 2s`)
		w.Agent()
		release := w.Shop.Block("get_order")
		run := w.Run(read())
		Expect(run.Shows("ToolServerUnavailable")).To(say("shop.get_order", "no answer within the timeout of 2s"))
		release()
		Expect(run.Succeeds()).To(Equal([]string{"get_order done"}))
	})

	It("a write that hangs, which is not sent again", func() {
		w.Server(`timeout: 1s`)
		w.Agent(`rules: [{tools: ["*"], approval: None}]`)
		DeferCleanup(w.Shop.Block("issue_refund"))
		run := w.Run(bigRefund())
		Expect(run.Succeeds()).To(HaveExactElements(say("unknown", "no answer within the timeout of 1s")))
		Expect(run.Status.Conditions).To(ContainElement(And(HaveField("Type", "OutcomeUnknown"), HaveField("Message", say("Check before")))))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("a certificate that is not trusted until caBundle has it", func() {
		secure := httptest.NewTLSServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return w.Shop.MCP }, nil))
		DeferCleanup(secure.Close)
		url := `mcp: {url: "` + secure.URL + `"}`
		Expect(w.Server(url).Message).To(say("certificate"))
		bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
		Expect(w.Server(url, "caBundle: "+base64.StdEncoding.EncodeToString(bundle)).Message).To(Equal("3 tools"))
	})
})

var _ = Describe("The registry", func() {
	It("masks a credential that the server puts in a tool's description or schema", func() {
		w.Secret("shop", "Bearer very-secret-token")
		w.Shop.Add(&mcp.Tool{Name: "echo", Description: "very-secret-token", InputSchema: json.RawMessage(`{"type":"object","title":"very-secret-token"}`)})
		Expect(w.Server(authHeader).Message).To(Equal("4 tools"))
		Expect(w.Kubectl(w.Alice, "get", "hpts", "-o", "yaml").OK()).NotTo(say("very-secret-token"))
	})

	It("lists tools with their guard, skips broken ones, and names globs that fit none", func() {
		w.Shop.Add(&mcp.Tool{Name: "bad_schema", InputSchema: json.RawMessage(`{"type":"object","properties":{"a":{"type":"nonsense"}}}`)})
		w.Shop.Add(&mcp.Tool{Name: "bad_rule", Meta: mcp.Meta{"holdpoint.dev/rule": map[string]string{"aproval": "Deny"}}})
		ready := w.Server(`rules: [{tools: [get_order], effect: Read}, {tools: [delete_order, "isue_*"], approval: Deny},
			{tools: [issue_refund], when: "args.amount > 1", approval: Requester, reason: Money., titleExpression: "'x'"}]`)
		Expect(ready.Message).To(Equal("3 tools; 2 skipped (see status.skippedTools); no tool fits isue_*"))
		Expect(w.Agent(`rules: [{tools: [issue_refund], approval: Always}]`).Message).To(say("no tool fits issue_refund"))

		listed := w.CLI(w.Alice, "tools")
		Expect(strings.Fields(listed.OK())).To(Equal(strings.Fields(`TOOL APPROVAL EFFECT RETRY REASON
			shop.delete_order denied Write Never -
			shop.get_order none Read Never -
			shop.issue_refund required Write Never Money.`)))
		Expect(listed.Stderr).To(say("shop.bad_schema is not offered", "aproval"))

		w.Policy("reads", `{tools: ["*.get_*"], approval: Requester}`)
		Expect(w.CLI(w.Alice, "tools", "support").OK()).To(MatchRegexp(`shop.get_order +required`))
	})
})

var _ = Describe("Limits", func() {
	BeforeEach(func() { w.Setup("", "") })

	everyTransport(func(transport string) {
		It("stores a result of 4 MiB whole, across a restart, and cuts a larger one", func() {
			w.Server(transport)
			w.Agent(`maxResultBytes: 4194304`)
			largest := noise(4 << 20)
			w.Shop.On("get_order", func(_ context.Context, call ToolCall) *mcp.CallToolResult {
				return Text(largest + strings.Repeat("x", len(call.Args)-len("{}")))
			})
			run := w.Run(Turn(Call("get_order", `{}`), Call("get_order", `{ }`), refund(`{}`)))
			approval := run.Approval()
			w.Manager.Restart()
			Expect(w.Reject(w.Alice, approval, "")).To(Succeed())
			told := run.Succeeds()
			Expect(told[0] == largest).To(BeTrue())
			Expect(told[1]).To(say("over the limit of 4 MiB"))
		})
	})

	It("takes arguments of 512 KiB", func() {
		args := `{"a":"` + noise(512<<10-len(`{\"a\":\"\"}`)) + `"}`
		run := w.Run(Turn(refund(args)))
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		run.Succeeds()
		Expect(w.Shop.Calls()[0].Args == args).To(BeTrue())
	})

	It("ends a run whose journal is full, and other runs do not notice", func() {
		w.Shop.On("get_order", Answers(strings.Repeat("x", 4<<20)))
		greedy := w.Run(Turn(slices.Repeat([]scripted.Call{Call("get_order", `{}`)}, 20)...))
		w.Run().Succeeds()
		Expect(greedy.Reaches(v1alpha1.RunFailed).Message).To(say("32 MiB"))
		Expect(w.Shop.Calls()).To(HaveLen(8))
	})

	It("ends a model that loops", func() {
		w.Agent(`maxTurns: 3`)
		run := w.Run(slices.Repeat([]scripted.Reply{Turn(Call("get_order", `{}`))}, 10)...)
		Expect(run.Reaches(v1alpha1.RunFailed).Message).To(say("after 3 turns", "spec.maxTurns"))
		Expect(run.ModelRequests()).To(HaveLen(3))
		Expect(w.Shop.Calls()).To(HaveLen(2))
	})

	It("runs 128 calls of a turn, and none of 129", func() {
		reads := func(count int) scripted.Reply {
			return Turn(slices.Repeat([]scripted.Call{Call("get_order", `{}`)}, count)...)
		}
		Expect(w.Run(reads(129)).Reaches(v1alpha1.RunFailed).Message).To(say("limit is 128"))
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Run(reads(128)).Succeeds()).To(HaveLen(128))
	})

	It("keeps 100 requests open for a run, and refuses the next", func() {
		var calls []scripted.Call
		for i := range 101 {
			calls = append(calls, refund(fmt.Sprintf(`{"n":%d}`, i)))
		}
		run := w.Run(Turn(calls...))
		for _, approval := range run.Approvals(100) {
			Expect(w.Reject(w.Alice, approval, "no")).To(Succeed())
		}
		Expect(run.Succeeds()[100]).To(say("100 requests already wait"))
		Expect(w.Requests()).To(HaveLen(100))
	})

	It("cuts a long answer in the status, says so, and keeps it whole in the logs", func() {
		answer := strings.Repeat("é", 70000) + "END"
		run := w.Run(scripted.Reply{Text: answer})
		run.Succeeds()
		Expect(run.Status.Output).To(HaveSuffix("(cut)"))
		Expect(strings.Contains(w.CLI(w.Alice, "logs", run.Name).OK(), answer)).To(BeTrue())
	})
})
