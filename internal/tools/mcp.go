package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/version"
)

// Keys in MCP's _meta.
const (
	MetaRule           = "holdpoint.dev/rule"
	MetaIdempotencyKey = "holdpoint.dev/idempotencyKey"
)

// link is the manager's own MCP session with one version of a ToolServer.
type link struct {
	version  string
	url      string
	client   *mcp.Client
	closing  *sync.WaitGroup
	endpoint atomic.Pointer[egress.Endpoint]
	lastOK   atomic.Pointer[time.Time]
	// redirectedPath is set once the server has redirected the URL to the same path with, or without, a last slash.
	redirectedPath atomic.Pointer[string]
	// issuesIDs says whether the server gave its latest session an id. It is nil before the first session.
	issuesIDs atomic.Pointer[bool]
	// slot holds the session, or nil, and is empty while someone connects.
	slot chan *mcp.ClientSession
}

func implementation() *mcp.Implementation {
	return &mcp.Implementation{Name: "holdpoint", Version: version.String()}
}

// link returns a server's link, which from now on uses endpoint's credentials.
func (c *Client) link(server *v1alpha1.ToolServer, endpoint *egress.Endpoint) *link {
	key := client.ObjectKeyFromObject(server)
	identity := Identity(server)
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[key]
	if l == nil || l.version != identity {
		c.forget(key)
		changed := c.changed
		l = &link{version: identity, url: server.Spec.MCP.URL, closing: &c.closing, slot: make(chan *mcp.ClientSession, 1)}
		l.slot <- nil
		l.client = mcp.NewClient(implementation(), &mcp.ClientOptions{
			Capabilities: &mcp.ClientCapabilities{},
			// The SDK would otherwise send a call again when the server asks for more input.
			MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
				if changed != nil {
					changed(key)
				}
			},
		})
		c.links[key] = l
	}
	l.endpoint.Store(endpoint)
	return l
}

// Forget closes the session of a ToolServer that is gone.
func (c *Client) Forget(key client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(key)
}

// Close ends the manager's own sessions, and waits until every server has been told or has timed out. Callers' sessions stay open.
func (c *Client) Close() {
	c.mu.Lock()
	for key := range c.links {
		c.forget(key)
	}
	c.mu.Unlock()
	c.closing.Wait()
}

func (c *Client) forget(key client.ObjectKey) {
	if l := c.links[key]; l != nil {
		delete(c.links, key)
		c.closing.Go(func() { l.drop(nil) })
	}
}

// drop ends a session, or with nil whichever is open. Calls in flight on it finish first.
func (l *link) drop(broken *mcp.ClientSession) {
	session := <-l.slot
	if session == nil || (broken != nil && broken != session) {
		l.slot <- session
		return
	}
	l.closing.Go(func() { _ = session.Close() }) // the server may be gone
	l.slot <- nil
}

func (l *link) session(ctx context.Context) (session *mcp.ClientSession, fresh bool, err error) {
	select {
	case session = <-l.slot:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	defer func() { l.slot <- session }()
	if session != nil {
		return session, false, nil
	}
	session, err = l.client.Connect(ctx, l.transport(sharedSession{l}), nil)
	if err != nil {
		return nil, false, err
	}
	l.issuesIDs.Store(new(session.ID() != ""))
	return session, true, nil
}

func (l *link) transport(next http.RoundTripper) *mcp.StreamableClientTransport {
	return &mcp.StreamableClientTransport{
		Endpoint: l.url, HTTPClient: egress.Client(next, maxWireBytes), MaxEventSize: maxWireBytes,
		// When that stream fails, the SDK fails every call in flight with it.
		DisableStandaloneSSE: true,
	}
}

// sharedSession marks the requests of the manager's own session.
type sharedSession struct{ link *link }

func (s sharedSession) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(SharedSessionHeader, "true")
	return s.link.RoundTrip(request)
}

// answeredLately reports whether the server has just shown that it is up.
func (l *link) answeredLately() bool {
	last := l.lastOK.Load()
	return last != nil && time.Since(*last) <= time.Second
}

// use runs a request that is safe to repeat, on a new session if the old one has gone stale.
func (l *link) use(ctx context.Context, request func(session *mcp.ClientSession, fresh bool) error) (*mcp.ClientSession, error) {
	for {
		session, fresh, err := l.session(ctx)
		if err != nil {
			return nil, err
		}
		if err = request(session, fresh); err == nil {
			return session, nil
		}
		if l.drop(session); fresh || ctx.Err() != nil {
			return nil, err
		}
	}
}

// prepare readies a call in the manager's own session. With perCaller, that session must have no id.
func (l *link) prepare(ctx context.Context, tool string, perCaller bool) (sender, error) {
	session, err := l.use(ctx, func(session *mcp.ClientSession, fresh bool) error {
		if fresh {
			// The SDK learns from the list which arguments the server also wants as headers.
			_, err := l.listOn(ctx, session)
			return err
		}
		// A server forgets its sessions when it restarts. Find out now, and not with the call.
		if session.ID() != "" && !l.answeredLately() {
			return (&callerSession{link: l, shared: true, Session: Session{ID: session.ID(), Protocol: session.InitializeResult().ProtocolVersion}}).checkAlive(ctx)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if perCaller && session.ID() != "" {
		l.issuesIDs.Store(new(true))
		return nil, errors.New("it has just begun to issue MCP session ids")
	}
	return func(ctx context.Context, args, key string) (Reply, error) {
		return l.call(ctx, session, tool, args, key)
	}, nil
}

func (l *link) call(ctx context.Context, session *mcp.ClientSession, tool, args, key string) (Reply, error) {
	ctx, exchange := observe(ctx, args)
	_, err := session.CallTool(ctx, &mcp.CallToolParams{
		Name: tool, Arguments: json.RawMessage(args), Meta: mcp.Meta{MetaIdempotencyKey: key},
	})
	answer := exchange.observed()
	if answer.status == http.StatusNotFound && session.ID() != "" {
		l.drop(session)
		return Reply{Status: NotSent, Text: "the server had ended the MCP session"}, nil
	}
	// The SDK's connection does not outlive most failures. A timeout leaves it usable, and must not end the session.
	if err != nil && answer.Error == nil && answer.status != http.StatusTooManyRequests && ctx.Err() == nil {
		l.drop(session)
	}
	return l.replyTo(answer, err)
}

// replyTo reads what came back for a call. err is the failure of its request, if any.
func (l *link) replyTo(answer observed, err error) (Reply, error) {
	switch status := answer.status; {
	case err == nil && answer.Result != nil:
		l.lastOK.Store(new(time.Now()))
		return replyOf(answer.Result), nil
	case answer.refusal != nil && (status == http.StatusUnauthorized || status == http.StatusTooManyRequests):
		return Reply{Status: TurnedAway, Text: l.endpoint.Load().Explain(answer.refusal), RetryAfter: answer.refusal.retryAfter()}, nil
	case answer.Error != nil && !fromProxy(status):
		return Reply{Status: Failed, MCP: &transcript.MCPResult{Error: (*transcript.MCPError)(answer.Error)}}, nil
	case answer.overflowed:
		return Reply{Status: Succeeded, Text: cutNote}, nil // no error is so large
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError:
		return Reply{Status: Failed, Text: fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))}, nil
	case err != nil:
		return Reply{}, err
	}
	return Reply{}, errors.New("its answer is not a tool's result")
}
