package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
	"github.com/holdpoint/holdpoint/internal/version"
)

// Keys in MCP's _meta.
const (
	MetaRule           = "holdpoint.dev/rule"
	MetaIdempotencyKey = "holdpoint.dev/idempotencyKey"
)

// link is the MCP session of one version of a ToolServer.
type link struct {
	version  string
	url      string
	client   *mcp.Client
	endpoint atomic.Pointer[egress.Endpoint]
	lastOK   atomic.Pointer[time.Time]
	// slot holds the session, or nil, and is empty while someone connects.
	slot chan *mcp.ClientSession
}

// link gives a server's link, which from now on uses endpoint's credentials.
func (c *Client) link(server *v1alpha1.ToolServer, endpoint *egress.Endpoint) *link {
	key := client.ObjectKeyFromObject(server)
	// A session is never shared between URLs or credentials.
	identity := string(server.UID) + Digest(server, &v1alpha1.Tool{})
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[key]
	if l == nil || l.version != identity {
		c.forget(key)
		changed := c.changed
		l = &link{version: identity, url: server.Spec.MCP.URL, slot: make(chan *mcp.ClientSession, 1)}
		l.slot <- nil
		l.client = mcp.NewClient(&mcp.Implementation{Name: "holdpoint", Version: version.String()}, &mcp.ClientOptions{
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

func (c *Client) forget(key client.ObjectKey) {
	if l := c.links[key]; l != nil {
		delete(c.links, key)
		go l.drop(nil)
	}
}

// drop ends a session, or with nil whichever is open. Calls in flight on it finish first.
func (l *link) drop(broken *mcp.ClientSession) {
	session := <-l.slot
	if session != nil && (broken == nil || broken == session) {
		go session.Close()
		session = nil
	}
	l.slot <- session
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
	session, err = l.client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: l.url, HTTPClient: egress.Client(l, maxWireBytes), MaxEventSize: maxWireBytes,
		// When that stream fails, the SDK fails every call in flight with it.
		DisableStandaloneSSE: true,
	}, nil)
	return session, true, err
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

func (l *link) list(ctx context.Context) (listed []v1alpha1.Tool, err error) {
	_, err = l.use(ctx, func(session *mcp.ClientSession, _ bool) error {
		listed, err = l.listOn(ctx, session)
		return err
	})
	return listed, err
}

func (l *link) listOn(ctx context.Context, session *mcp.ClientSession) ([]v1alpha1.Tool, error) {
	var listed []v1alpha1.Tool
	for cursor := ""; ; {
		watched, exchange := observe(ctx, "")
		page, err := session.ListTools(watched, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		for _, tool := range cmp.Or(exchange.observed().Result, &wireResult{}).Tools {
			if tool.Kind() == '{' && tool.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) == nil {
				listed = append(listed, entryOf(gjson.Parse(l.endpoint.Load().Scrub(string(tool)))))
			}
		}
		if len(listed) > v1alpha1.MaxTools {
			return nil, trouble.New("TooManyTools", "the server lists more than the limit of %d tools; have it serve fewer", v1alpha1.MaxTools)
		}
		if cursor = page.NextCursor; cursor == "" {
			l.lastOK.Store(new(time.Now()))
			return listed, nil
		}
	}
}

// entryOf reads a tool from the wire, since the SDK rounds large integers and reorders a schema's keys.
func entryOf(tool gjson.Result) v1alpha1.Tool {
	present := func(path string) string {
		if value := tool.Get(path); value.Type != gjson.Null {
			return value.Raw
		}
		return ""
	}
	rule := "_meta." + gjson.Escape(MetaRule)
	entry := v1alpha1.Tool{
		Name: tool.Get("name").Str, Description: tool.Get("description").Str, DeclaredRule: present(rule),
		InputSchema: present("inputSchema"), OutputSchema: present("outputSchema"),
		ReadOnlyHint: tool.Get("annotations.readOnlyHint").Bool(), IdempotentHint: tool.Get("annotations.idempotentHint").Bool(),
	}
	if extras, _ := sjson.Delete(tool.Get("{title,annotations,icons,_meta}").Raw, rule); extras != "{}" { // the path is sound
		entry.Extras = extras
	}
	return entry
}

func (l *link) prepare(ctx context.Context, tool string) (func(ctx context.Context, args, key string) (Reply, error), error) {
	session, err := l.use(ctx, func(session *mcp.ClientSession, fresh bool) error {
		if fresh {
			// The SDK learns from the list which arguments the server also wants as headers.
			_, err := l.listOn(ctx, session)
			return err
		}
		// A server forgets its sessions when it restarts. Find out now, and not with the call.
		if last := l.lastOK.Load(); session.ID() != "" && (last == nil || time.Since(*last) > time.Second) {
			return session.Ping(ctx, nil)
		}
		return nil
	})
	return func(ctx context.Context, args, key string) (Reply, error) {
		return l.call(ctx, session, tool, args, key)
	}, err
}

func (l *link) call(ctx context.Context, session *mcp.ClientSession, tool, args, key string) (Reply, error) {
	ctx, exchange := observe(ctx, args)
	_, err := session.CallTool(ctx, &mcp.CallToolParams{
		Name: tool, Arguments: json.RawMessage(args), Meta: mcp.Meta{MetaIdempotencyKey: key},
	})
	answer := exchange.observed()
	if err == nil && answer.Result != nil {
		l.lastOK.Store(new(time.Now()))
		return replyOf(answer.Result), nil
	}
	status := answer.status
	if status == http.StatusNotFound && session.ID() != "" {
		l.drop(session)
		return Reply{Fate: NotSent, Text: "the server had ended the MCP session"}, nil
	}
	if answer.Error != nil && !fromProxy(status) {
		return Reply{Fate: Failed, MCP: &transcript.MCPResult{Error: (*transcript.MCPError)(answer.Error)}}, nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		l.drop(session)
	}
	switch {
	case answer.overflowed:
		return tooLarge, nil
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError:
		return Reply{Fate: Failed, Text: fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))}, nil
	}
	return Reply{}, cmp.Or(err, errors.New("its answer is not a tool's result"))
}
