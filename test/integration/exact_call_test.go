package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const authHeader = `headers: [{name: Authorization, secretKeyRef: {name: shop, key: key}}]`

var _ = Describe("What was shown is what runs, once", func() {
	everyTransport(func(transport string) {
		It("shows and delivers the arguments byte for byte", func() {
			const args = "{\"z\": 9007199254740993,\n \"a\": 1.10, \"note\": \"<b> & 👩‍🚀 \\u00e9 \u2028\"}"
			w.Server(transport)
			w.Agent()
			run := w.Run(Turn(refund(args)))
			approval := run.Approval()
			Expect(approval.Spec.Args).To(Equal(args))
			Expect(w.CLI(w.Alice, "show", approval.Name).OK()).To(say("z: 9007199254740993\n  a: 1.10\n", "<b> & 👩‍🚀 é"))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", args)))
		})

		It("records Unknown when the tool acts and drops a kept-alive connection, and holds a repeat", func() {
			w.Server(transport)
			w.Agent(`rules: [{tools: ["*"], approval: None}]`)
			w.Shop.DropReplies("issue_refund", 1)
			run := w.Run(Turn(Call("get_order", `{}`)), Turn(refund(`{"a":1,"b":2}`)), Turn(refund(`{"b": 2, "a": 1}`)))
			repeat := run.Approval()
			Expect(repeat.Spec.Details).To(say("may already have acted"))
			Expect(run.Told()[1]).To(say("outcome of this call is unknown"))
			Expect(meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionOutcomeUnknown).Message).To(say("shop.issue_refund"))
			Expect(w.Shop.Calls("issue_refund")).To(HaveLen(1))
		})

		It("records Unknown on an approval whose reply was lost", func() {
			w.Server(transport)
			w.Agent()
			w.Shop.DropReplies("issue_refund", 1)
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Outcome(approval).State).To(Equal(v1alpha1.ExecutionUnknown))
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("sends an idempotent call again with the same key", func() {
			w.Server(transport, `rules: [{tools: ["*"], retry: Idempotent}]`)
			w.Agent()
			w.Shop.DropReplies("issue_refund", 1)
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
			Expect(w.Shop.Calls()).To(And(HaveLen(2), HaveEach(HaveField("Key", string(approval.UID)))))
		})

		It("passes a tool's error on as Failed, with its credentials masked", func() {
			w.Secret("shop", "Bearer very-secret-token\n")
			w.Server(transport, authHeader)
			w.Agent()
			w.Shop.On("issue_refund", func(_ context.Context, call ToolCall) *mcp.CallToolResult {
				result := Text("no funds for " + call.Header.Get("Authorization"))
				result.IsError = true
				return result
			})
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(run.Succeeds()).To(HaveExactElements(HaveSuffix("no funds for [redacted]")))
			Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionFailed), HaveField("Message", HaveSuffix("[redacted]"))))
			Expect(w.Shop.Calls()[0].Header.Get("Authorization")).To(Equal("Bearer very-secret-token"))
		})

		It("follows no redirect", func() {
			w.Server(transport)
			w.Agent(`rules: [{tools: ["*"], approval: None}]`)
			elsewhere := NewShop()
			w.Shop.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
				http.Redirect(rw, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
				return true
			})
			run := w.Run(bigRefund())
			Eventually(func() string { return fmt.Sprint(run.Refresh().Conditions, run.Told()) }).Should(say("Temporary Redirect"))
			Expect(elsewhere.Calls()).To(BeEmpty())
		})
	})

	DescribeTable("keeps one call's bad reply from another run's call in flight",
		func(reply http.HandlerFunc) {
			w.Setup(runEverything, "")
			release := w.Shop.Block("issue_refund")
			writing := w.Run(bigRefund())
			Eventually(w.Shop.Calls).Should(HaveLen(1))
			w.Shop.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				if !bytes.Contains(body, []byte(`"delete_order"`)) {
					return false
				}
				reply(rw, r)
				return true
			})
			Expect(w.Run(Turn(Call("delete_order", `{}`))).Succeeds()).NotTo(ContainElement("delete_order done"))
			release()
			Expect(writing.Succeeds()).To(Equal([]string{"issue_refund done"}))
		},
		Entry("a 400", modelAnswers(400, "text/plain", "no")),
		Entry("a 200 that is not JSON", modelAnswers(200, "application/json", "<html>")),
	)

	It("gives up on an idempotent call after three tries", func() {
		w.Setup(`{tools: ["*"], retry: Idempotent, approval: None}`, "")
		w.Shop.DropReplies("issue_refund", 99)
		Expect(w.Run(bigRefund()).Succeeds()).To(HaveExactElements(say("unknown")))
		calls := w.Shop.Calls()
		Expect(calls).To(And(HaveLen(3), HaveEach(HaveField("Key", calls[0].Key))))
	})

	It("records Unknown when a proxy answers in the tool's place", func() {
		w.Server(PlainHTTP)
		w.Agent(`rules: [{tools: ["*"], approval: None}]`)
		w.Shop.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
			rw.WriteHeader(http.StatusGatewayTimeout)
			return true
		})
		Expect(w.Run(bigRefund()).Succeeds()).To(HaveExactElements(say("unknown", "504")))
	})

	It("gives each call its own approval and result, whatever their ids", func() {
		w.Setup("", "")
		call := func(id string, amount int) scripted.Call {
			return scripted.Call{ID: id, Name: "issue_refund", Args: fmt.Sprintf(`{"amount":%d}`, amount)}
		}
		run := w.Run(scripted.Reply{Calls: []scripted.Call{call("x", 1), call("x", 2), call("", 3), call("", 4)}},
			scripted.Reply{Calls: []scripted.Call{call("x", 1)}})
		approvals := run.Approvals(4)
		for _, i := range []int{3, 2, 1} {
			Expect(w.Reject(w.Alice, approvals[i], fmt.Sprint("no ", i+1))).To(Succeed())
		}
		Expect(w.Approve(w.Alice, approvals[0])).To(Succeed())
		later := run.Approval()
		Expect(w.Reject(w.Alice, later, "not again")).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"issue_refund done", rejectedFor("no 2"), rejectedFor("no 3"), rejectedFor("no 4"), rejectedFor("not again")}))
		Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", `{"amount":1}`)))
	})

	It("runs one of two identical calls when one is rejected and one approved", func() {
		w.Setup("", "")
		run := w.Run(Turn(refund(`{"amount":500}`), refund(`{"amount":500}`)))
		approvals := run.Approvals(2)
		Expect(w.Reject(w.Alice, approvals[0], "once is enough")).To(Succeed())
		Expect(w.Approve(w.Alice, approvals[1])).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{rejectedFor("once is enough"), "issue_refund done"}))
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("does not ask again when the model repeats a rejected call", func() {
		w.Setup("", "")
		run := w.Run(Turn(refund(`{"amount":500,"order":1}`)), Turn(refund(`{"order": 1, "amount": 500}`)))
		Expect(w.Reject(w.Alice, run.Approval(), "too much")).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{rejectedFor("too much"), rejectedFor("too much")}))
		Expect(w.Requests()).To(HaveLen(1))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	Context("when something changes while the approval waits", func() {
		var (
			run      *Run
			approval *v1alpha1.ToolApproval
		)
		BeforeEach(func() {
			w.Secret("shop", "first-token")
			w.Server(Stateless, authHeader)
			w.Agent()
			run = w.Run(bigRefund())
			approval = run.Approval()
		})

		DescribeTable("refuses the call",
			func(change func(), cause string) {
				change()
				Expect(w.Approve(w.Alice, approval)).To(Succeed())
				Expect(run.Succeeds()).To(HaveExactElements(say("was not run", cause)))
				Expect(w.Outcome(approval)).To(And(HaveField("State", v1alpha1.ExecutionRefused), HaveField("Message", say(cause))))
				Expect(w.Shop.Calls()).To(BeEmpty())
			},
			Entry("the URL", func() { w.Server(authHeader) }, "have changed"),
			Entry("the URL, to one that is down", func() { w.Server(authHeader, `mcp: {url: "http://`+FreeAddress()+`"}`) }, "have changed"),
			Entry("the Secret", func() { w.Server(Stateless, strings.Replace(authHeader, "shop", "model", 1)) }, "have changed"),
			Entry("the schema", func() {
				w.Shop.Add(&mcp.Tool{Name: "issue_refund", InputSchema: json.RawMessage(`{"type":"object","title":"in cents"}`)})
				Eventually(func() string { return w.CLI(w.Alice, "tools", "-o", "json").OK() }).Should(say("in cents"))
			}, "have changed"),
			Entry("the agent loses the tool", func() { w.Agent(`toolServerRefs: [{name: shop, tools: [get_order]}]`) }, "has no tool"),
			Entry("the server is deleted", func() {
				Expect(w.Owner.Delete(w.Ctx, &v1alpha1.ToolServer{ObjectMeta: w.Meta("shop")})).To(Succeed())
				Eventually(func() metav1.Condition { return w.Agent() }).Should(HaveField("Reason", "ToolServerNotFound"))
			}, "has been deleted"),
			Entry("a policy denies it", func() { w.Policy("freeze", `{tools: ["*"], approval: Deny}`) }, "now denies"),
			Entry("a policy asks for more", func() { w.Policy("more", twoOfFinance) }, "asks for more"),
		)

		It("runs it when a new policy asks for no more than was given", func() {
			w.Policy("same", `{tools: ["*"], approval: Always}`)
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			Expect(run.Succeeds()).To(Equal([]string{"issue_refund done"}))
		})

		It("runs it with the new value when the Secret is rotated", func() {
			w.Secret("shop", "second-token")
			Eventually(func() string {
				w.Run(Turn(Call("get_order", `{}`))).Succeeds()
				calls := w.Shop.Calls()
				return calls[len(calls)-1].Header.Get("Authorization")
			}).WithPolling(500 * time.Millisecond).Should(Equal("second-token"))
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls("issue_refund")[0].Header.Get("Authorization")).To(Equal("second-token"))
		})

		It("keeps the instructions and tools that the run started with", func() {
			w.Agent(`{instructions: Something else., questions: {}}`)
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			run.Succeeds()
			first, last := run.ModelRequests()[0], run.ModelRequests()[1]
			Expect(last.Instructions).To(Equal(first.Instructions))
			Expect(last.Tools).To(Equal(first.Tools))
		})
	})

	Context("a result", func() {
		structured := func(value string) Behaviour {
			return func(context.Context, ToolCall) *mcp.CallToolResult {
				return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: json.RawMessage(value)}
			}
		}
		BeforeEach(func() {
			w.Shop.Add(&mcp.Tool{Name: "get_order", OutputSchema: json.RawMessage(`{"type":"object","required":["id"]}`)})
			w.Setup("", "")
		})

		It("keeps large integers exact", func() {
			w.Shop.On("get_order", structured(`{"id":9007199254740993}`))
			Expect(w.Run(Turn(Call("get_order", `{}`))).Succeeds()).To(Equal([]string{`{"id":9007199254740993}`}))
		})

		It("is checked against the output schema", func() {
			w.Shop.On("get_order", structured(`{"other":1}`))
			Expect(w.Run(Turn(Call("get_order", `{}`))).Succeeds()).To(HaveExactElements(say("The tool ran", "outputSchema", "'id'")))
		})
	})

	It("tells apart tools of the same name on two servers", func() {
		other := NewShop()
		w.Server()
		w.Put(w.Object("ToolServer", "bank", `mcp: {url: "`+other.URL+`/mcp"}`))
		w.Agent(`{toolServerRefs: [{name: shop}, {name: bank, tools: [get_order]}], rules: [{tools: ["*"], approval: None}]}`)
		run := w.Run(Turn(Call("bank__get_order", `{}`)))
		run.Succeeds()
		Expect(run.ModelRequests()[0].Tools).To(ConsistOf("shop__get_order", "bank__get_order", "issue_refund", "delete_order"))
		Expect(other.Calls()).To(HaveLen(1))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})
})
