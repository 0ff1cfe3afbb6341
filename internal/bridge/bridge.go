// Package bridge serves a stdio MCP server over streamable HTTP. It passes
// JSON-RPC on without decoding params or results, so no number is rounded.
package bridge

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/holdpoint/holdpoint/internal/tools"
)

const maxRequestBytes = 4 << 20

// Options say what a Bridge serves, and to whom.
type Options struct {
	// Command returns a new command for the stdio server.
	Command func() *exec.Cmd
	// Token, if set, must come as a bearer token.
	Token string
	// Shared serves every client from one process, with no session ids.
	Shared bool
	// MaxSessions bounds the processes that run for sessions.
	MaxSessions int
}

// Bridge serves one stdio server.
type Bridge struct {
	options Options
	// first is the process that starts with the bridge. It serves the manager's own session, and with Shared everyone.
	first *child
	// firstID is the session id of first, where the bridge issues ids.
	firstID  string
	sessions sessions
}

// Start runs the server's first process, which shows that the command works.
func Start(ctx context.Context, options Options) (*Bridge, error) {
	start := func(ctx context.Context) (*child, error) { return startChild(ctx, options.Command()) }
	first, err := start(ctx)
	if err != nil {
		return nil, err
	}
	return &Bridge{
		options: options, first: first, firstID: rand.Text(),
		sessions: sessions{start: start, places: make(chan struct{}, options.MaxSessions), byID: map[string]*session{}},
	}, nil
}

// Ended is closed when the first process has gone. The end of another process ends only its session.
func (b *Bridge) Ended() <-chan struct{} { return b.first.ended }

// Close ends every process, and returns the exit status of the first.
func (b *Bridge) Close() error {
	b.sessions.endAll()
	return b.first.close()
}

// Handler serves the server at /mcp.
func (b *Bridge) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /mcp", b.guarded(b.serveMessage))
	mux.HandleFunc("DELETE /mcp", b.guarded(func(w http.ResponseWriter, r *http.Request) {
		b.sessions.end(r.Header.Get(tools.SessionHeader))
		w.WriteHeader(http.StatusNoContent)
	}))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (b *Bridge) guarded(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token, protocol := b.options.Token, r.Header.Get("Mcp-Protocol-Version")
		switch {
		case rebound(r):
			http.Error(w, "on loopback, the Host must be localhost or a loopback address", http.StatusForbidden)
		case token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1:
			http.Error(w, "send the bridge's token as Authorization: Bearer <token>", http.StatusUnauthorized)
		case protocol != "" && !slices.Contains(protocols, protocol):
			http.Error(w, "the bridge speaks MCP "+strings.Join(protocols, ", "), http.StatusBadRequest)
		default:
			serve(w, r)
		}
	}
}

// rebound spots a web page that has pointed its own name at this machine's loopback.
func rebound(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return local != nil && local.IP.IsLoopback() && host != "localhost" && !ip.IsLoopback()
}

func (b *Bridge) serveMessage(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		http.Error(w, "the request is over the limit of 4 MiB, or was cut off", http.StatusRequestEntityTooLarge)
		return
	}
	message, err := jsonrpc.DecodeMessage(body)
	if err != nil {
		http.Error(w, "the body must be one JSON-RPC message: "+err.Error(), http.StatusBadRequest)
		return
	}
	request, ok := message.(*jsonrpc.Request)
	if !ok || !request.IsCall() {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	switch request.Method {
	case "initialize":
		b.serveInitialize(w, r, request)
	case "server/discover", "subscriptions/listen":
		respond(w, http.StatusOK, request, &jsonrpc.Response{
			Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "holdpoint bridge does not pass on " + request.Method},
		})
	default:
		b.serveRequest(w, r, request)
	}
}

func (b *Bridge) serveInitialize(w http.ResponseWriter, r *http.Request, request *jsonrpc.Request) {
	process := b.first
	switch {
	case b.options.Shared:
	case r.Header.Get(tools.SharedSessionHeader) != "":
		w.Header().Set(tools.SessionHeader, b.firstID)
	default:
		id, opened, err := b.sessions.open(r.Context())
		if err != nil {
			respond(w, http.StatusServiceUnavailable, request, &jsonrpc.Response{Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}})
			return
		}
		w.Header().Set(tools.SessionHeader, id)
		process = opened
	}
	greeting, err := process.greet(request.Params)
	respond(w, http.StatusOK, request, &jsonrpc.Response{Result: greeting, Error: err})
}

func (b *Bridge) serveRequest(w http.ResponseWriter, r *http.Request, request *jsonrpc.Request) {
	process := b.first
	switch id := r.Header.Get(tools.SessionHeader); {
	case id == b.firstID || (id == "" && b.options.Shared):
	case id == "":
		http.Error(w, "send initialize first, and then its Mcp-Session-Id with each request; or start the bridge with --shared", http.StatusBadRequest)
		return
	default:
		process = b.sessions.find(id, request.Method == "tools/call")
	}
	if process == nil {
		http.Error(w, "this session has ended; send initialize to start another", http.StatusNotFound)
		return
	}
	response, err := process.call(r.Context(), request.Method, request.Params)
	if err != nil {
		// 502 tells the caller that the request may have been acted on.
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	respond(w, http.StatusOK, request, response)
}

func respond(w http.ResponseWriter, status int, request *jsonrpc.Request, response *jsonrpc.Response) {
	response.ID = request.ID
	body, err := jsonrpc.EncodeMessage(response)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}

// greet repeats the child's greeting, in an older version if the client speaks no newer.
func (c *child) greet(params json.RawMessage) (json.RawMessage, error) {
	var hello struct {
		ProtocolVersion string `json:"protocolVersion"`
	}
	_ = json.Unmarshal(params, &hello) // with no version asked for, ours stands
	greeting := maps.Clone(c.greeting)
	if asked := strconv.Quote(hello.ProtocolVersion); slices.Contains(protocols, hello.ProtocolVersion) && asked < string(greeting["protocolVersion"]) {
		greeting["protocolVersion"] = json.RawMessage(asked)
	}
	return json.Marshal(greeting)
}
