// Package gateway serves an agent's tools, guarded, to any MCP client. It keeps no
// session, so any replica serves any request. The SDK speaks for it, except in a call.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/version"
)

// Pattern is where the gateway is served.
const Pattern = "/mcp/{namespace}/{agent}"

const sessionHeader = "Mcp-Session-Id"

type handler struct {
	// running ends when the manager shuts down.
	running       context.Context //nolint:containedctx // it outlives any request
	backend       *access.Backend
	authenticator *auth.Authenticator
	sdk           http.Handler
	// open holds the context.CancelFunc of each call in progress, by its access.Gateway.RequestID.
	open sync.Map
}

type gatewayKey struct{}

// Handler serves Pattern.
func Handler(running context.Context, backend *access.Backend, authenticator *auth.Authenticator) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "holdpoint", Version: version.String()},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			gateway, _ := ctx.Value(gatewayKey{}).(*access.Gateway)
			if method == "tools/list" {
				return list(ctx, gateway)
			}
			result, err := next(ctx, method, request)
			if err != nil {
				return nil, err
			}
			switch greeting := result.(type) {
			case *mcp.InitializeResult:
				greeting.Instructions, err = instructions(ctx, gateway)
			case *mcp.DiscoverResult:
				greeting.CacheScope = "private"
				greeting.Instructions, err = instructions(ctx, gateway)
			}
			return result, err
		}
	})
	return http.NewCrossOriginProtection().Handler(&handler{
		running: running, backend: backend, authenticator: authenticator,
		// A page that rebinds its name to us has no token, and a sidecar's requests look just like its.
		sdk: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}),
	})
}

// message is what we read of a JSON-RPC message.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
		RequestID jsontext.Value `json:"requestId"`
		Meta      struct {
			ProgressToken jsontext.Value `json:"progressToken"`
			Key           jsontext.Value `json:"holdpoint.dev/idempotencyKey"`
			Protocol      string         `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	gateway, err := h.enter(r)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(r.Body)
	}
	if err != nil {
		if r.Header.Get("Authorization") != "" && access.Classify(err).Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		}
		refuse(w, err)
		return
	}
	// The gate says what is wrong with arguments, and the SDK with anything else.
	var m message
	if r.Method != http.MethodPost || jsonv2.Unmarshal(body, &m, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		m = message{}
	}
	requestID := func(id jsontext.Value) string {
		if session := r.Header.Get(sessionHeader); session != "" {
			return gateway.RequestID(session, string(id))
		}
		return "" // with no session, ids are not unique. Such a client cancels by closing its request.
	}
	switch m.Method {
	case "tools/call":
		if kind := m.ID.Kind(); kind == '"' || kind == '0' {
			h.call(&call{Gateway: gateway, message: m, w: w, r: r, requestID: requestID(m.ID)})
			return
		}
	case "notifications/cancelled":
		if err := h.cancel(r.Context(), gateway, requestID(m.Params.RequestID)); err != nil {
			refuse(w, err)
			return
		}
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text()) // it names nothing here, and only tells one client's ids from another's
	}
	r.Header.Del(sessionHeader)
	r.Body = io.NopCloser(bytes.NewReader(body))
	h.sdk.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), gatewayKey{}, gateway)))
}

func (h *handler) enter(r *http.Request) (*access.Gateway, error) {
	if r.Header.Get("Authorization") == "" { // a browser adds a cookie by itself
		return nil, auth.ErrAnonymous
	}
	person, err := h.backend.Identify(h.authenticator, r)
	if err != nil {
		return nil, err
	}
	return person.Gateway(r.Context(), r.PathValue("namespace"), r.PathValue("agent"))
}

func refuse(w http.ResponseWriter, err error) {
	refusal := access.Classify(err)
	if errors.Is(err, auth.ErrAnonymous) {
		w.Header().Set("WWW-Authenticate", cmp.Or(w.Header().Get("WWW-Authenticate"), "Bearer"))
		refusal.Message = "send a Kubernetes token as Authorization: Bearer <token>"
	}
	http.Error(w, refusal.Message, refusal.Status)
}

func (h *handler) cancel(ctx context.Context, gateway *access.Gateway, requestID string) error {
	if requestID == "" {
		return nil
	}
	if cancel, servedHere := h.open.Load(requestID); servedHere {
		cancel.(context.CancelFunc)()
		return nil
	}
	return gateway.Cancel(ctx, requestID)
}

// instructions joins those of each server that the Agent has a tool of.
func instructions(ctx context.Context, gateway *access.Gateway) (string, error) {
	entries, err := gateway.Tools(ctx)
	var texts []string
	for _, entry := range entries {
		if server := entry.Offer.Server; server != nil && server.Status.Instructions != "" && !slices.Contains(texts, server.Status.Instructions) {
			texts = append(texts, server.Status.Instructions)
		}
	}
	return strings.Join(texts, "\n\n"), err
}

// toolList is a tools/list result whose tools are as their servers described them.
type toolList struct {
	mcp.ResultBase
	mcp.Cacheable
	ResultType string            `json:"resultType"`
	Tools      []json.RawMessage `json:"tools"`
}

func list(ctx context.Context, gateway *access.Gateway) (*toolList, error) {
	entries, err := gateway.Tools(ctx)
	result := &toolList{Tools: make([]json.RawMessage, len(entries)), Cacheable: mcp.Cacheable{CacheScope: "private"}, ResultType: "complete"}
	for i, entry := range entries {
		// The paths are sound, so none of these fails.
		tool, _ := sjson.Set(cmp.Or(entry.Offer.Tool, &v1alpha1.Tool{}).Extras, "name", entry.Alias)
		if entry.Description != "" {
			tool, _ = sjson.Set(tool, "description", entry.Description)
		}
		tool, _ = sjson.SetRaw(tool, "inputSchema", string(entry.Schema))
		if schema := outputSchemaOf(entry); schema != "" {
			tool, _ = sjson.SetRaw(tool, "outputSchema", schema)
		}
		result.Tools[i] = json.RawMessage(tool)
	}
	return result, err
}

// outputSchemaOf leaves out one that is not of an object, for which clients refuse the whole list.
func outputSchemaOf(entry registry.Entry) string {
	if tool := entry.Offer.Tool; tool != nil && gjson.Get(tool.OutputSchema, "type").Str == "object" {
		return tool.OutputSchema
	}
	return ""
}
