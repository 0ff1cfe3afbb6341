package framework

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
)

// Gateway is a client of an Agent's MCP gateway, on one manager.
type Gateway struct {
	Header  http.Header
	Manager *Manager
	agent   string
	w       *World
}

// Gateway returns a client of the Agent support, with a user's token.
func (w *World) Gateway(user *User) Gateway {
	return Gateway{Header: w.API(user).Header, Manager: w.Manager, agent: "support", w: w}
}

// Of returns the same client for another Agent.
func (g Gateway) Of(agent string) Gateway {
	g.agent = agent
	return g
}

// On gives the same client at another replica.
func (g Gateway) On(manager *Manager) Gateway {
	g.Manager = manager
	return g
}

// URL is where the gateway is served.
func (g Gateway) URL() string { return g.Manager.HTTP + "/mcp/" + g.w.Namespace + "/" + g.agent }

// RoundTrip implements http.RoundTripper.
func (g Gateway) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, g.Header)
	return http.DefaultTransport.RoundTrip(request)
}

// Connect opens a session of the official Go client, in some version of MCP or else the newest.
func (g Gateway) Connect(protocol string, options *mcp.ClientOptions) *mcp.ClientSession {
	GinkgoHelper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(g.w.Ctx,
		&mcp.StreamableClientTransport{Endpoint: g.URL(), HTTPClient: &http.Client{Transport: g}}, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(session.Close)
	return session
}

// Send posts one message, and gives the last that comes back, exactly as it came.
func (g Gateway) Send(ctx context.Context, message string) (gjson.Result, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.URL(), strings.NewReader(message))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := g.RoundTrip(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return gjson.Result{}, fmt.Errorf("HTTP %d: %s", response.StatusCode, body)
	}
	if response.Header.Get("Content-Type") == "text/event-stream" {
		body = body[bytes.LastIndex(body, []byte("\ndata:"))+len("\ndata:"):]
	}
	return gjson.ParseBytes(body), err
}

// Try calls a tool, and gives the text of its result, after "error: " if it is one.
func (g Gateway) Try(ctx context.Context, tool, args string) (string, error) {
	answer, err := g.Send(ctx, CallMessage(tool, args))
	text := answer.Get("result.content.0.text").Str + answer.Get("error.message").Str
	if answer.Get("result.isError").Bool() || answer.Get("error").Exists() {
		text = "error: " + text
	}
	return text, err
}

// Call is Try for a request that must be served.
func (g Gateway) Call(tool, args string) string {
	GinkgoHelper()
	text, err := g.Try(g.w.Ctx, tool, args)
	Expect(err).NotTo(HaveOccurred())
	return text
}

// CallMessage is a tools/call with the id 1.
func CallMessage(tool, args string) string { return KeyedCallMessage(tool, args, "") }

// KeyedCallMessage is CallMessage with the client's own idempotency key, unless key is empty.
func KeyedCallMessage(tool, args, key string) string {
	meta := ""
	if key != "" {
		meta = fmt.Sprintf(`,"_meta":{"holdpoint.dev/idempotencyKey":%q}`, key)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s%s}}`, tool, args, meta)
}
