package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
)

const (
	// SessionHeader carries an MCP session's id.
	SessionHeader = "Mcp-Session-Id"
	// SharedSessionHeader marks the manager's own session, which lists tools and holds no caller's state.
	// `holdpoint bridge` gives that session no process of its own.
	SharedSessionHeader = "Holdpoint-Shared-Session"

	// sessionProtocol is the newest version of MCP that has sessions.
	sessionProtocol = "2025-11-25"
	// pingTimeout is how long a ping waits before the server is asked in another way.
	pingTimeout = 2 * time.Second
	// cancelTimeout bounds the notification that tells a server that nobody waits for a call.
	cancelTimeout = 2 * time.Second
)

// ErrSessionLost means that a server does not know a session that it has issued.
var ErrSessionLost = errors.New("the server has forgotten the MCP session")

// Session is all that any replica needs to go on in one caller's MCP session.
type Session struct {
	// ID is empty if the server has stopped issuing ids.
	ID       string
	Protocol string
}

func perCaller(server *v1alpha1.ToolServer) bool {
	return server.Spec.MCP != nil && server.Spec.MCP.Session != v1alpha1.SessionShared
}

// NeedsSession reports whether each caller of a server must have a Session of its own.
func (c *Client) NeedsSession(ctx context.Context, server *v1alpha1.ToolServer) (needs bool, err error) {
	if !perCaller(server) {
		return false, nil
	}
	err = c.withLink(ctx, server, func(ctx context.Context, l *link) error {
		if l.issuesIDs.Load() == nil {
			if _, err := l.list(ctx); err != nil {
				return err
			}
		}
		needs = *l.issuesIDs.Load()
		return nil
	})
	return needs, err
}

// OpenSession starts a new session with an MCP server.
func (c *Client) OpenSession(ctx context.Context, server *v1alpha1.ToolServer) (session Session, err error) {
	err = c.withLink(ctx, server, func(ctx context.Context, l *link) (err error) {
		session, err = l.initialize(ctx)
		return err
	})
	return session, err
}

// CloseSession tells an MCP server that a session is over. A server may decline, or have forgotten the session already.
func (c *Client) CloseSession(ctx context.Context, server *v1alpha1.ToolServer, session Session) error {
	return c.withLink(ctx, server, func(ctx context.Context, l *link) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodDelete, l.url, nil)
		if err != nil {
			return err
		}
		response, err := (&callerSession{link: l, Session: session}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if fromProxy(response.StatusCode) {
			return errors.New("HTTP " + response.Status)
		}
		return nil
	})
}

func (c *Client) withLink(ctx context.Context, server *v1alpha1.ToolServer, requests func(context.Context, *link) error) error {
	return c.withEndpoint(ctx, server, server.Spec.MCP.URL, func(ctx context.Context, endpoint *egress.Endpoint) error {
		return requests(ctx, c.link(server, endpoint))
	})
}

func (l *link) initialize(ctx context.Context) (Session, error) {
	params, _ := json.Marshal(struct { // strings always encode
		ProtocolVersion string              `json:"protocolVersion"`
		Capabilities    struct{}            `json:"capabilities"`
		ClientInfo      *mcp.Implementation `json:"clientInfo"`
	}{ProtocolVersion: sessionProtocol, ClientInfo: implementation()})
	session := &callerSession{link: l}
	watched, exchange := observe(ctx, "")
	response, err := session.send(watched, newRequest("initialize", params))
	if refusal := exchange.observed().Error; refusal != nil {
		return Session{}, refusal
	}
	if err != nil {
		return Session{}, err
	}
	var greeting mcp.InitializeResult
	if err := json.Unmarshal(response.Result, &greeting); err != nil {
		return Session{}, fmt.Errorf("reading its answer to initialize: %w", err)
	}
	session.Protocol = greeting.ProtocolVersion
	if id := session.issued.Load(); id != nil {
		session.ID = *id
	}
	l.issuesIDs.Store(new(session.ID != ""))
	l.lastOK.Store(new(time.Now()))
	_, err = session.send(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
	return session.Session, err
}

// prepareIn readies a call in a caller's own session.
func (l *link) prepareIn(ctx context.Context, session Session, tool string) (sender, error) {
	caller := &callerSession{link: l, Session: session}
	if !l.answeredLately() {
		if err := caller.checkAlive(ctx); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, args, key string) (Reply, error) { return caller.call(ctx, tool, args, key) }, nil
}

// callerSession sends requests in a session that another replica may have opened. The SDK's
// client cannot join a session, so this uses only the SDK's transport, afresh for each request.
type callerSession struct {
	link *link
	Session
	// shared is true in the manager's own session.
	shared bool
	// issued is the id that the server has put on a response.
	issued atomic.Pointer[string]
}

// RoundTrip implements http.RoundTripper. It hides the session's id from the transport, which would end the session when it is closed.
func (s *callerSession) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if s.ID != "" {
		request.Header.Set(SessionHeader, s.ID)
	}
	if s.shared {
		request.Header.Set(SharedSessionHeader, "true")
	}
	if s.Protocol != "" {
		request.Header.Set("Mcp-Protocol-Version", s.Protocol)
	}
	response, err := s.link.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if id := response.Header.Get(SessionHeader); id != "" {
		s.issued.Store(&id)
		response.Header.Del(SessionHeader)
	}
	return response, nil
}

// newRequest gives the request a random id, since ids must be unique among all the replicas that use a session.
func newRequest(method string, params json.RawMessage) *jsonrpc.Request {
	id, _ := jsonrpc.MakeID(rand.Text()) // a string is always an id
	return &jsonrpc.Request{ID: id, Method: method, Params: params}
}

// send sends one message and returns the response, which is nil for a notification.
func (s *callerSession) send(ctx context.Context, request *jsonrpc.Request) (*jsonrpc.Response, error) {
	connection, err := s.link.transport(s).Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	if err := connection.Write(ctx, request); err != nil || !request.IsCall() {
		return nil, err
	}
	for {
		message, err := connection.Read(ctx)
		if err != nil {
			return nil, err
		}
		switch message := message.(type) {
		case *jsonrpc.Response:
			if message.ID == request.ID {
				return message, message.Error
			}
		case *jsonrpc.Request:
			if message.IsCall() {
				_ = connection.Write(ctx, AnswerServer(message)) // if the server needed the answer, its own response says so
			}
		}
	}
}

// AnswerServer answers a request from an MCP server to a client that offers no capability.
func AnswerServer(request *jsonrpc.Request) *jsonrpc.Response {
	if request.Method == "ping" {
		return &jsonrpc.Response{ID: request.ID, Result: json.RawMessage(`{}`)}
	}
	return &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Holdpoint does not offer " + request.Method}}
}

// checkAlive checks that the server is up and knows the session. Some servers refuse a ping or never answer one, so a list has the last word.
// The specification has a server answer 404 to a session that it does not know. Servers built from the TypeScript SDK's examples answer 400.
func (s *callerSession) checkAlive(ctx context.Context) error {
	pingCtx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := s.send(pingCtx, newRequest("ping", nil)); err == nil {
		return nil
	}
	ctx, exchange := observe(ctx, "")
	_, err := s.send(ctx, newRequest("tools/list", json.RawMessage(`{}`)))
	if status := exchange.observed().status; s.ID != "" && (status == http.StatusNotFound || status == http.StatusBadRequest) {
		return ErrSessionLost
	}
	return err
}

func (s *callerSession) call(ctx context.Context, tool, args, key string) (Reply, error) {
	name, _ := json.Marshal(tool) // strings always encode
	meta, _ := json.Marshal(mcp.Meta{MetaIdempotencyKey: key})
	request := newRequest("tools/call", fmt.Appendf(nil, `{"name":%s,"_meta":%s,"arguments":%s}`, name, meta, args))
	watched, exchange := observe(ctx, args)
	_, err := s.send(watched, request)
	if err != nil && ctx.Err() != nil {
		s.cancel(ctx, request)
	}
	answer := exchange.observed()
	// A 400 can also be about the call itself, so only another request tells.
	forgotten := answer.status == http.StatusNotFound || (answer.status == http.StatusBadRequest && errors.Is(s.checkAlive(ctx), ErrSessionLost))
	if forgotten && s.ID != "" {
		return Reply{Status: NotSent, SessionLost: true, Text: ErrSessionLost.Error()}, nil
	}
	return s.link.replyTo(answer, err)
}

func (s *callerSession) cancel(ctx context.Context, request *jsonrpc.Request) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	params, _ := json.Marshal(mcp.CancelledParams{RequestID: request.ID.Raw()})             // a string always encodes
	_, _ = s.send(ctx, &jsonrpc.Request{Method: "notifications/cancelled", Params: params}) // it is only a courtesy
}
