package integration

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// bend lets answer take a request in the shop's place. It returns the members of the response, or "" to leave the request alone.
func bend(answer func(out http.ResponseWriter, request gjson.Result) string) {
	w.Shop.Intercept(func(out http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		request := gjson.ParseBytes(body)
		out.Header().Set("Content-Type", "application/json")
		members := answer(out, request)
		if members != "" {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,%s}`, cmp.Or(request.Get("id").Raw, "null"), members)
		}
		return members != ""
	})
}

func bendMethod(method, members string) {
	bend(func(_ http.ResponseWriter, request gjson.Result) string {
		if request.Get("method").Str == method {
			return members
		}
		return ""
	})
}

func passToShop(out http.ResponseWriter, r *http.Request) {
	shop, _ := url.Parse(w.Shop.URL)
	httputil.NewSingleHostReverseProxy(shop).ServeHTTP(out, r)
}

func serverStatus() v1alpha1.ToolServerStatus {
	var server v1alpha1.ToolServer
	Expect(w.Alice.Get(w.Ctx, w.Key("shop"), &server)).To(Succeed())
	return server.Status
}

// whyNotReady applies a ToolServer, and returns the message of its first condition.
func whyNotReady(spec string) string {
	GinkgoHelper()
	Expect(manifest.Apply(w.Ctx, w.Owner, w.Namespace, w.Object(v1alpha1.KindToolServer, "shop", spec))).To(Succeed())
	Eventually(serverStatus).Should(HaveField("Conditions", Not(BeEmpty())))
	return serverStatus().Conditions[0].Message
}

var _ = Describe("An MCP server that bends the protocol", func() {
	const first, second = `{"name":"first","inputSchema":{"type":"object"}}`, `{"name":"second","inputSchema":{"type":"object"}}`

	DescribeTable("has all its tools listed", func(firstPage, nextPage string) {
		bend(func(_ http.ResponseWriter, request gjson.Result) string {
			if request.Get("method").Str != "tools/list" {
				return ""
			}
			return map[bool]string{false: `"result":` + firstPage, true: nextPage}[request.Get("params.cursor").Exists()]
		})
		w.Server(`rules: null`)
		Expect(serverStatus().Tools).To(HaveExactElements(HaveField("Name", "first"), HaveField("Name", "second")))
	},
		Entry("when a cursor is the empty string", `{"tools":[`+first+`],"nextCursor":""}`, `"result":{"tools":[`+second+`]}`),
		Entry("when that means the end, and it starts again", `{"tools":[`+first+`,`+second+`],"nextCursor":""}`, `"result":{"tools":[`+first+`,`+second+`],"nextCursor":""}`),
		Entry("when that means the end, and it refuses it", `{"tools":[`+first+`,`+second+`],"nextCursor":""}`, `"error":{"code":-32602,"message":"bad cursor"}`),
		Entry("when a cursor never changes", `{"tools":[`+first+`],"nextCursor":"a"}`, `"result":{"tools":[`+first+`,`+second+`],"nextCursor":"a"}`),
		Entry("when schemas are missing or from Go and PHP", `{"tools":[{"name":"first"},{"name":"second","inputSchema":{"properties":[],"required":null}}]}`, ""),
		Entry("when a schema is of draft 4, and a member has the wrong type", `{"tools":[null,{"name":"first","annotations":"none","inputSchema":{"type":"object"}},`+
			`{"name":"second","inputSchema":{"type":"object","properties":{"n":{"minimum":0,"exclusiveMinimum":true}}}}]}`, ""),
		Entry("but for one that runs only as a task", `{"tools":[`+first+`,`+second+`,{"name":"task","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`, ""),
	)

	DescribeTable("has its result reach the model", func(result, told string) {
		bendMethod("tools/call", `"result":`+result)
		w.Setup("", "")
		Expect(w.Run(Turn(Call("get_order", `{}`))).Succeeds()).To(Equal([]string{told}))
	},
		Entry("with data that is only in its structure", `{"content":[{"type":"text","text":"Found 1."}],"structuredContent":{"ids":[7]}}`, "Found 1.\n"+`{"ids":[7]}`),
		Entry("once, if the text says the same", `{"content":[{"type":"text","text":"{\"a\": 1}"}],"structuredContent":{"a":1}}`, `{"a": 1}`),
		Entry("once, if the structure only wraps the text", `{"content":[{"type":"text","text":"ok"}],"structuredContent":{"result":"ok"}}`, "ok"),
		Entry("with content that is no list", `{"content":"ok"}`, "ok"),
	)

	It("has its URL masked where its error repeats that", func() {
		bendMethod("tools/call", `"error":{"code":-32000,"message":"bad key swordfish99"}`)
		w.Server(`mcp: {url: "$SHOP/mcp?key=swordfish99"}`)
		w.Agent()
		Expect(w.Gateway(w.Alice).Call("get_order", `{}`)).To(HaveSuffix("bad key [redacted]"))
	})

	It("works when it answers a notification with 200 and null", func() {
		front := Serve(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			passToShop(answer, r)
			if answer.Code == http.StatusAccepted {
				answer.Code, answer.Body = http.StatusOK, bytes.NewBufferString("null")
				answer.Header().Set("Content-Type", "application/json")
				answer.Header().Del("Content-Length")
			}
			maps.Copy(out.Header(), answer.Header())
			out.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(out)
		}))
		w.Server(`mcp: {url: "` + front.URL + `/mcp"}`)
		w.Agent()
		Expect(w.Run(Turn(Call("get_order", `{}`))).Succeeds()).To(Equal([]string{"get_order done"}))
	})

	It("works with no ping, behind a redirect to a last slash", func() {
		bend(func(out http.ResponseWriter, request gjson.Result) string {
			if request.Get("method").Str != "ping" {
				return ""
			}
			out.WriteHeader(http.StatusBadRequest)
			return `"error":{"code":-32601,"message":"no such method"}`
		})
		front := Serve(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/mcp" {
				http.Redirect(out, r, "/mcp/", http.StatusTemporaryRedirect)
				return
			}
			passToShop(out, r)
		}))
		w.Server(`mcp: {url: "` + front.URL + `/mcp"}`)
		w.Agent()
		run := w.Run(Turn(Call("get_order", `{}`)), bigRefund())
		approval := run.Approval()
		w.Manager.Restart() // so that the server has not answered lately
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"get_order done", refunded}))
	})

	DescribeTable("that cannot work has the cause named, and no more of its URL than the host", func(status int, header, body, cure string) {
		w.Shop.Intercept(func(out http.ResponseWriter, r *http.Request) bool {
			out.Header().Set("WWW-Authenticate", header)
			http.Error(out, body+" "+r.URL.RequestURI(), status)
			return true
		})
		Expect(whyNotReady(`mcp: {url: "$SHOP/s/hunter2hunter2/mcp?key=swordfish99"}`)).To(And(say(cure), Not(Or(say("hunter2"), say("swordfish")))))
		Expect(w.Manager.Log()).NotTo(Or(say("hunter2hunter2/mcp"), say("swordfish")))
	},
		Entry("OAuth", 401, `Bearer resource_metadata="x"`, "", "OAuth login"),
		Entry("a wrong token", 401, "Bearer", "token expired", "credentials in spec.headers"),
		Entry("a check of Host", 421, "", "Invalid Host header", "allowed hosts"),
		Entry("the old transport", 405, "", "Cannot POST", "old SSE transport"),
	)

	It("stays ready when it limits a list, and is asked less often", func() {
		w.Setup("", "")
		var limited atomic.Int32
		bend(func(out http.ResponseWriter, request gjson.Result) string {
			if request.Get("method").Str != "tools/list" {
				return ""
			}
			limited.Add(1)
			out.WriteHeader(http.StatusTooManyRequests)
			return `"error":{"code":-32000,"message":"slow down"}`
		})
		Eventually(limited.Load).WithTimeout(time.Minute).Should(BeNumerically(">", 0))
		Consistently(serverStatus, "3s").Should(HaveField("Conditions", ContainElement(HaveField("Reason", "Ready"))))
		Expect(limited.Load()).To(BeNumerically("<=", 2), "the list, and once more in a new session")
	})

	It("has its instructions passed on by the gateway, which takes null for no arguments and tells a client to sign in", func() {
		bendMethod("initialize", `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"shop"},"instructions":"Amounts are in cents."}`)
		speaksOnlyInitialize := Serve(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Method") == "server/discover" {
				http.NotFound(out, r)
				return
			}
			passToShop(out, r)
		}))
		w.Server(`mcp: {url: "` + speaksOnlyInitialize.URL + `/stateless"}`)
		w.Agent()
		alice := w.Gateway(w.Alice)
		for _, protocol := range []string{"2025-06-18", ""} {
			Expect(alice.Connect(protocol, nil).InitializeResult().Instructions).To(Equal("Amounts are in cents."))
		}
		Expect(alice.Call("get_order", "null")).To(Equal("get_order done"))
		Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", "{}")))

		alice.Header.Set("Authorization", "Bearer expired")
		ask := func(address string) (*http.Response, error) {
			request, _ := http.NewRequestWithContext(w.Ctx, http.MethodGet, address, nil)
			return alice.RoundTrip(request)
		}
		Expect(ask(alice.URL())).To(HaveHTTPHeaderWithValue("WWW-Authenticate", `Bearer error="invalid_token"`))
		Expect(ask(w.Manager.HTTP + "/.well-known/oauth-protected-resource")).To(HaveHTTPStatus(http.StatusNotFound))
	})

	It("has a tool held that it calls destructive, though a glob makes it a read", func() {
		w.Shop.Add(&mcp.Tool{Name: "get_and_delete", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)}})
		w.Server(`rules: [{tools: ["get_*"], effect: Read}]`)
		w.Agent()
		Expect(w.Run(Turn(Call("get_order", `{}`), Call("get_and_delete", `{}`))).Approval().Spec.Tool).To(Equal("shop.get_and_delete"))
	})
})

var _ = Describe("An approved call", func() {
	for _, by := range []talker{talkers[0], talkers[3]} {
		Context("through "+by.name, func() {
			BeforeEach(func() { w.Setup("", "") })

			DescribeTable("keeps its approval while its server turns it away", func(status int) {
				var tries atomic.Int32
				bend(func(out http.ResponseWriter, request gjson.Result) string {
					if request.Get("method").Str != "tools/call" || tries.Add(1) > 1 {
						return ""
					}
					out.Header().Set("Retry-After", "1")
					out.WriteHeader(status)
					return `"error":{"code":-32000,"message":"not now"}`
				})
				results := by.talk(w.Alice, calls(fiveHundred))
				approveAll(1)
				Expect(results()).To(Equal([]string{refunded}))
				Expect(w.Outcome(onlyRequest[*v1alpha1.ToolApproval]()).Attempts).To(BeEquivalentTo(1))
				Expect(w.Shop.Calls()).To(HaveLen(1))
			}, Entry("with a 401", 401), Entry("with a 429", 429))

			It("has succeeded when its result is too large, and is cut and marked", func() {
				w.Shop.On("issue_refund", func(context.Context, ToolCall) *mcp.CallToolResult { return Text(strings.Repeat("x", 5<<20)) })
				results := by.talk(w.Alice, calls(fiveHundred))
				approveAll(1)
				Expect(results()).To(HaveExactElements(And(HavePrefix("xxx"), HaveSuffix("Ask for less at a time.]"))))
				Expect(w.Outcome(onlyRequest[*v1alpha1.ToolApproval]()).State).To(Equal(v1alpha1.ExecutionSucceeded))
			})
		})
	}

	It("has its approver's reason reach the model, and a gateway client", func() {
		w.Setup("", "")
		run := w.Run(bigRefund())
		answered := meanwhile(func(ctx context.Context) (gjson.Result, error) {
			return w.Gateway(w.Alice).Send(ctx, CallMessage("issue_refund", `{}`))
		})
		Eventually(w.Requests).Should(HaveLen(2))
		for _, request := range w.Requests() {
			w.CLI(w.Alice, "approve", request.GetName(), "--reason", "Only this once.").OK()
		}
		Expect(run.Succeeds()).To(HaveExactElements(And(HavePrefix(refunded), say("Only this once."))))
		Expect(answered()).To(HaveField("Raw", say(refunded, "Only this once.")))
	})
})
