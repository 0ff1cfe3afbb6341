package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("The gateway, for calls that need nobody,", func() {
	var alice Gateway
	BeforeEach(func() { alice = w.Gateway(w.Alice) })

	DescribeTable("serves the official client, with progress while a call is held", func(protocol string) {
		w.Setup("", "")
		var progress atomic.Int32
		session := alice.Connect(protocol, &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progress.Add(1) },
		})
		Expect(session.InitializeResult().ProtocolVersion).To(Equal(protocol))
		Expect(session.ListTools(w.Ctx, nil)).To(HaveField("Tools", HaveLen(3)))
		Expect(session.CallTool(w.Ctx, &mcp.CallToolParams{Name: "get_order"})).To(HaveField("Content", Text("get_order done").Content))
		Expect(session.CallTool(w.Ctx, &mcp.CallToolParams{Name: "nothing"})).Error().To(refuse(`unknown tool "nothing"`))
		result := meanwhile(func(ctx context.Context) (*mcp.CallToolResult, error) {
			return session.CallTool(ctx, &mcp.CallToolParams{Name: "issue_refund", Meta: mcp.Meta{"progressToken": "p"}})
		})
		Eventually(progress.Load).ShouldNot(BeZero())
		Expect(w.Approve(w.Alice, onlyRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		Expect(result()).To(HaveField("Content", Text("issue_refund done").Content))
		Expect(w.Shop.Calls()).To(HaveLen(2))
	}, Entry(nil, "2025-06-18"), Entry(nil, "2025-11-25"), Entry(nil, "2026-07-28"))

	everyTransport(func(transport string) {
		It("delivers arguments unchanged, with a key for each call, and asks the API server nothing for a read", func() {
			w.Server(transport, `rules: [{tools: [get_order], effect: Read}, {tools: ["*"], approval: None}]`)
			w.Agent()
			const args = `{"id": 9007199254740993, "price":1.10,"note":"<a> & 🙂"}`
			Expect(alice.Call("issue_refund", args)).To(Equal("issue_refund done"))
			Expect(alice.Call("issue_refund", args)).To(Equal("issue_refund done"))
			reads := func() []Request { return w.Manager.Proxy.Seen(w.Namespace + "/runjournals") }
			Eventually(func(g Gomega) { // the leader reads a new session's log once
				before := len(reads())
				g.Expect(alice.Call("get_order", args)).To(Equal("get_order done"))
				g.Expect(reads()).To(HaveLen(before))
			}).Should(Succeed())
			calls := w.Shop.Calls("issue_refund")
			Expect(calls).To(HaveExactElements(HaveField("Args", args), HaveField("Args", args)))
			Expect(calls[0].Key).NotTo(BeElementOf("", calls[1].Key))
		})

		It("sends a write once when its reply is lost, and holds its repeat", func() {
			w.Server(transport, `rules: [{tools: ["*"], approval: None}]`)
			w.Agent(`gateway: {hold: 1s}`)
			w.Shop.DropReplies("issue_refund", 1)
			Expect(alice.Call("issue_refund", `{}`)).To(say("error: ", "outcome of this call is unknown"))
			Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
			Expect(onlyRequest[*v1alpha1.ToolApproval]().Spec.Details).To(say("may already have acted"))
			Expect(w.Reject(w.Alice, onlyRequest[*v1alpha1.ToolApproval](), "It has.")).To(Succeed())
			Expect(alice.Call("issue_refund", `{}`)).To(Equal("error: " + rejectedFor("It has.")))
			Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})
	})

	It("finishes a write whose caller has gone, and gives its repeat the result", func() {
		w.Setup(`{tools: [issue_refund], approval: None}`, "")
		w.Agent(`gateway: {hold: 1s}`)
		var interrupted atomic.Bool
		alice.Header.Set("Mcp-Session-Id", "one")
		w.Shop.On("issue_refund", func(ctx context.Context, _ ToolCall) *mcp.CallToolResult {
			_, err := alice.Send(w.Ctx, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
			interrupted.Store(err != nil || ctx.Err() != nil)
			return Text("refunded")
		})
		Expect(alice.Call("issue_refund", `{}`)).To(HavePrefix("error: Pending"))
		Expect(alice.Call("issue_refund", `{}`)).To(Equal("refunded"))
		Expect(interrupted.Load()).To(BeFalse())
		Expect(w.Shop.Calls()).To(HaveLen(1))
	})

	It("lists no outputSchema that would make a client refuse the whole list", func() {
		w.Server(`{mcp: null, http: {tools: [{name: get_order, url: $SHOP/http/get_order, outputSchema: {type: array}}]}}`)
		w.Agent()
		w.Shop.On("get_order", Answers("[1]"))
		Expect(alice.Connect("", nil).ListTools(w.Ctx, nil)).To(HaveField("Tools", ConsistOf(HaveField("OutputSchema", BeNil()))))
		Expect(alice.Send(w.Ctx, CallMessage("get_order", `{}`))).To(HaveField("Raw", say(`"result":{"content":[{"type":"text","text":"[1]"}]}`)))
	})

	It("tries a read again when its reply is lost", func() {
		w.Setup("", "")
		w.Shop.DropReplies("get_order", 1)
		Expect(alice.Call("get_order", `{}`)).To(Equal("get_order done"))
	})

	It("passes schemas, annotations, images, structure and errors on intact, held or not", func() {
		const (
			schema    = `{"type":"object","properties":{"z":{"type":"integer","maximum":9007199254740993},"a":{"type":"string"}}}`
			structure = `{"z":9007199254740993,"a":"1.10"}`
		)
		w.Shop.Add(&mcp.Tool{
			Name: "get_order", Title: "An order", InputSchema: json.RawMessage(schema), OutputSchema: json.RawMessage(schema),
			Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)}, Meta: mcp.Meta{"ui": "card"},
		})
		w.Shop.On("get_order", func(context.Context, ToolCall) *mcp.CallToolResult {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")}}, StructuredContent: json.RawMessage(structure)}
		})
		w.Shop.MCP.AddTool(&mcp.Tool{Name: "broken", InputSchema: json.RawMessage(schema)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: -32001, Message: "locked"}
		})
		w.Setup(`{tools: [broken], effect: Read}, {tools: [get_order], when: has(args.a), approval: Requester}`, "")
		listed, err := alice.Send(w.Ctx, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		Expect(err).NotTo(HaveOccurred())
		Expect(listed.Get(`result.tools.#(name=="get_order").[inputSchema,outputSchema,title,annotations.destructiveHint,_meta]`).Raw).To(
			Equal(`[` + schema + `,` + schema + `,"An order",false,{"ui":"card"}]`))

		held := meanwhile(func(ctx context.Context) (gjson.Result, error) {
			return alice.Send(ctx, CallMessage("get_order", `{"a":""}`))
		})
		Expect(w.Approve(w.Alice, onlyRequest[*v1alpha1.ToolApproval]())).To(Succeed())
		for _, call := range []func() (gjson.Result, error){held, func() (gjson.Result, error) { return alice.Send(w.Ctx, CallMessage("get_order", `{}`)) }} {
			Expect(call()).To(HaveField("Raw", say(`"content":[{"type":"image","mimeType":"image/png","data":"cG5n"}]`, `"structuredContent":`+structure)))
		}
		Expect(alice.Send(w.Ctx, CallMessage("broken", `{}`))).To(HaveField("Raw", say(`"error":{"code":-32001,"message":"locked"}`)))
	})

	It("keeps a server's credentials out of a result, however they are spelt", func() {
		w.Secret("shop", "Bearer s3cr<t>-token")
		w.Server(`headers: [{name: Authorization, secretKeyRef: {name: shop, key: key}}]`)
		w.Agent()
		w.Shop.On("get_order", func(_ context.Context, call ToolCall) *mcp.CallToolResult {
			return Text("you sent " + call.Header.Get("Authorization"))
		})
		Expect(alice.Call("get_order", `{}`)).To(Equal("you sent [redacted]"))
	})

	It("refuses bad arguments, and a denied tool as tool errors, and cuts too large a result", func() {
		w.Setup(`{tools: [delete_order], approval: Deny, rejectMessage: Never.}`, "")
		for _, args := range []string{`{"amount":1,"amount":5000}`, `[]`, `"{}"`} {
			Expect(alice.Call("issue_refund", args)).To(HavePrefix("error: This call was not run"), args)
		}
		Expect(alice.Call("delete_order", `{}`)).To(Equal("error: " + deniedFor("Never.")))
		Expect(w.Shop.Calls()).To(BeEmpty())
		Expect(w.Requests()).To(BeEmpty())
		w.Shop.On("get_order", Answers(strings.Repeat("x", v1alpha1.MaxResultBytes-100)))
		Expect(strings.Count(alice.Call("get_order", `{}`), "x")).To(Equal(v1alpha1.MaxResultBytes - 100))
		w.Shop.On("get_order", Answers(strings.Repeat("x", v1alpha1.MaxResultBytes+1)))
		Expect(alice.Call("get_order", `{}`)).To(say("over the limit of 4 MiB"))
	})

	It("serves only a token that may use the agent, for someone whom it may represent", func() {
		w.Setup("", "")
		Expect(w.Gateway(nil).Try(w.Ctx, "get_order", `{}`)).Error().To(refuse("HTTP 401", "Bearer"))
		Expect(w.Gateway(w.User("stranger")).Try(w.Ctx, "get_order", `{}`)).Error().To(refuse("HTTP 403", "may not use"))
		alice.Header.Set("Holdpoint-Requester", "bob")
		Expect(alice.Try(w.Ctx, "get_order", `{}`)).Error().To(refuse("HTTP 403", "may not represent"))
		alice = w.Gateway(w.Alice)
		alice.Header.Set("Origin", "http://elsewhere.example")
		Expect(alice.Try(w.Ctx, "get_order", `{}`)).Error().To(refuse("HTTP 403"))
		Expect(w.Shop.Calls()).To(BeEmpty())
	})

	It("loses only the tools of a server that is down, slow or broken", func() {
		down, slow := NewShop(), NewShop()
		slow.Add(&mcp.Tool{Name: "bent", InputSchema: json.RawMessage(`{"type":"object","properties":{"a":{"$ref":"#/nowhere"}}}`)})
		for name, shop := range map[string]*Shop{"down": down, "slow": slow} {
			w.Put(w.Object(v1alpha1.KindToolServer, name, BaseServer, fmt.Sprintf(`mcp: {url: "%s/mcp"}`, shop.URL)))
		}
		w.Server()
		w.Agent(`toolServerRefs: [{name: missing}, {name: down}, {name: slow}, {name: shop}]`)
		down.Down()
		DeferCleanup(slow.Block("get_order"))
		meanwhile(func(ctx context.Context) (string, error) { return alice.Try(ctx, "slow__get_order", `{}`) })
		Eventually(slow.Calls).Should(HaveLen(1))
		Expect(alice.Connect("", nil).ListTools(w.Ctx, nil)).To(HaveField("Tools", HaveLen(9)))
		Expect(alice.Call("down__get_order", `{}`)).To(say("error: ", "ToolServer down"))
		Expect(alice.Call("shop__get_order", `{}`)).To(Equal("get_order done"))
	})

	It("is not upset by a malformed event in a server's stream", func() {
		w.Setup("", "")
		w.Shop.Intercept(func(out http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte("tools/call")) {
				return false
			}
			out.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(out, "nonsense\n\ndata: {\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\r\ndata: \"result\":{\"content\":[{\"type\":\"text\",\"text\":\"fine\"}]}}\r\n\r\n", gjson.GetBytes(body, "id").Raw)
			return true
		})
		Expect(alice.Call("get_order", `{}`)).To(Equal("fine"))
	})
})
