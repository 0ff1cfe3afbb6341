// Package tools lists and calls the tools of ToolServers, over MCP or plain
// HTTP. It decides nothing: only the gate may call a tool.
package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// DefaultTimeout is for a ToolServer that sets none.
const DefaultTimeout = time.Minute

// Timeout bounds one call to a server's tools.
func Timeout(server *v1alpha1.ToolServer) time.Duration {
	return server.Spec.Timeout.Or(DefaultTimeout)
}

// Client keeps one MCP connection for each ToolServer, for lists and for calls that need no session of their own.
// It is safe for concurrent use.
type Client struct {
	egress *egress.Egress
	// closing counts the sessions that are being closed in the background.
	closing sync.WaitGroup

	mu      sync.Mutex
	links   map[client.ObjectKey]*link
	changed func(client.ObjectKey)
}

// NewClient gives a Client that goes out through e.
func NewClient(e *egress.Egress) *Client {
	return &Client{egress: e, links: map[client.ObjectKey]*link{}}
}

// OnChange sets what is told when a server says that its tools have changed.
func (c *Client) OnChange(changed func(client.ObjectKey)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
}

// DeliveryStatus says what is known of a call after it was tried.
type DeliveryStatus int

// The values of DeliveryStatus. The zero value claims the least.
const (
	// Lost is a call that may have acted, and whose answer never came.
	Lost DeliveryStatus = iota
	// NotSent is a call that cannot have reached the tool.
	NotSent
	// TurnedAway is a call that an MCP server refused unread, with a 401 or a 429.
	TurnedAway
	// Failed is a call that the tool or its server answered with an error.
	Failed
	// Succeeded is a call that the tool answered with a result.
	Succeeded
)

func (s DeliveryStatus) String() string {
	return [...]string{"Lost", "NotSent", "TurnedAway", "Failed", "Succeeded"}[s]
}

// Reply is the end of one try. Text is the result, or else the cause.
type Reply struct {
	Status DeliveryStatus
	// SessionLost is true for a call that was NotSent because the server does not know its Session.
	SessionLost bool
	// RetryAfter is how long a server that has TurnedAway the call asks to be left alone.
	RetryAfter time.Duration
	Text       string
	// MCP is the server's whole answer, for a call that was made to be passed on. With it, a success has no Text.
	MCP *transcript.MCPResult
	// structured is what outputSchema describes.
	structured string
}

// Options say how a call is made.
type Options struct {
	// Session is the caller's own MCP session. It is nil unless NeedsSession says otherwise.
	Session *Session
	// Probe first checks that something listens.
	Probe bool
	// PassOn asks for the answer as an MCP client is to get it, and not as text.
	PassOn bool
}

// sender sends one call, once.
type sender func(ctx context.Context, args, idempotencyKey string) (Reply, error)

// Prepared is a tool that is ready to be called: its Secrets are read and its session is open.
type Prepared struct {
	passOn   bool
	server   *v1alpha1.ToolServer
	tool     *v1alpha1.Tool
	endpoint *egress.Endpoint
	send     sender
}

// Prepare does all that can fail before a call, so that a server that is down uses up no approval.
// It returns ErrSessionLost if the server does not know the Session in options.
func (c *Client) Prepare(ctx context.Context, server *v1alpha1.ToolServer, tool *v1alpha1.Tool, options Options) (*Prepared, error) {
	prepared := &Prepared{server: server, tool: tool, passOn: options.PassOn}
	url := urlOf(server, tool.Name)
	err := c.withEndpoint(ctx, server, url, func(ctx context.Context, endpoint *egress.Endpoint) (err error) {
		prepared.endpoint = endpoint
		if options.Probe {
			if err := c.egress.Probe(ctx, url); err != nil {
				return err
			}
		}
		switch {
		case server.Spec.MCP == nil:
			prepared.send = func(ctx context.Context, args, key string) (Reply, error) { return post(ctx, endpoint, url, args, key) }
		case options.Session != nil:
			prepared.send, err = c.link(server, endpoint).prepareIn(ctx, *options.Session, tool.Name)
		default:
			prepared.send, err = c.link(server, endpoint).prepare(ctx, tool.Name, perCaller(server))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return prepared, nil
}

// withEndpoint reads a server's Secrets and runs requests that are not calls. It puts their failure in words for a person.
func (c *Client) withEndpoint(ctx context.Context, server *v1alpha1.ToolServer, url string, requests func(context.Context, *egress.Endpoint) error) error {
	endpoint, err := c.egress.Open(ctx, server.Namespace, url, server.Spec.Connection)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, min(Timeout(server), listTimeout))
	defer cancel()
	ctx, refused := noteRefusals(ctx)
	err = requests(ctx, endpoint)
	if err == nil || errors.Is(err, ErrSessionLost) {
		return err
	}
	return unavailable(server, url, endpoint, err, refused.Load())
}

// Call sends args once, exactly as they are, and checks the result.
func (p *Prepared) Call(ctx context.Context, args, idempotencyKey string) Reply {
	tracked, connected := egress.Track(ctx)
	reply, err := p.send(tracked, args, idempotencyKey)
	if err != nil {
		reply = Reply{Status: Lost, Text: p.endpoint.Explain(err)}
		switch {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			reply.Text = fmt.Sprintf("no answer within the timeout of %s", v1alpha1.DurationOf(Timeout(p.server)))
		case ctx.Err() != nil:
			reply.Text = "interrupted: " + context.Cause(ctx).Error()
		}
		if !connected() {
			reply.Status = NotSent
		}
		return reply
	}
	return p.finish(reply)
}

// checkOutput holds a success against the tool's outputSchema. note is for the model, about an MCP result that does not fit.
func (p *Prepared) checkOutput(reply Reply) (checked Reply, note string) {
	if reply.Status != Succeeded || p.tool.OutputSchema == "" || len(reply.structured) > v1alpha1.MaxResultBytes {
		return reply, ""
	}
	if err := validateText(p.tool.OutputSchema, cmp.Or(reply.structured, "null")); err != nil {
		misfit := "The tool ran, but its result does not fit its outputSchema: " + err.Error()
		if p.server.Spec.MCP == nil { // the ToolServer's author has said what a success looks like
			return Reply{Status: Failed, Text: misfit}, ""
		}
		return reply, misfit + "\n"
	}
	if p.passOn && reply.MCP == nil {
		reply.MCP = transcript.TextResult(reply.Text, false)
		reply.MCP.StructuredContent = []byte(reply.structured)
		reply.Text = ""
	}
	return reply, ""
}

// finish checks an answer, masks secrets in it, and cuts it to the limit.
func (p *Prepared) finish(reply Reply) Reply {
	reply, note := p.checkOutput(reply)
	if whole := reply.MCP; whole != nil {
		if !p.passOn || note != "" || tooLargeToPass(whole) || !fitToPass(whole, p.endpoint) {
			reply.MCP = nil
		}
		if reply.MCP == nil || reply.Status != Succeeded {
			reply.Text = textOf(whole)
		}
		if note == "" && p.passOn && reply.MCP == nil && reply.Status == Succeeded && p.tool.OutputSchema != "" {
			note = "The tool ran, and its result can be given only as text: "
		}
	}
	if reply.Status == Failed && p.endpoint.ScrubError(reply.Text) != reply.Text {
		reply.Text = p.endpoint.ScrubError(reply.Text)
		reply.MCP = nil
	}
	tooLarge := len(reply.Text) > v1alpha1.MaxResultBytes
	reply.Text = p.endpoint.Scrub(strings.ToValidUTF8(note+reply.Text, "\ufffd"))
	if tooLarge {
		reply.Text = transcript.Prefix(reply.Text, max(0, min(len(reply.Text), v1alpha1.MaxResultBytes)-secretMargin)) + "\n" + cutNote
	}
	return reply
}

const (
	cutNote = "[The tool ran. Its result is over the limit of 4 MiB, and the rest was cut. Ask for less at a time.]"
	// secretMargin is left out before a cut, so that no part of a secret which the cut has split is kept.
	secretMargin = 16 << 10
)

func post(ctx context.Context, endpoint *egress.Endpoint, url, args, key string) (Reply, error) {
	status, body, err := endpoint.PostJSON(ctx, url, args, http.Header{"Idempotency-Key": {key}}, v1alpha1.MaxResultBytes+secretMargin)
	switch {
	case err != nil && !egress.TooLarge(err): // finish cuts what is too large
		return Reply{}, err
	case status < http.StatusMultipleChoices:
		return Reply{Status: Succeeded, Text: string(body), structured: string(body)}, nil
	case fromProxy(status):
		return Reply{}, fmt.Errorf("HTTP %d %s", status, http.StatusText(status))
	}
	return Reply{Status: Failed, Text: strings.TrimSpace(fmt.Sprintf("HTTP %d %s: %s", status, http.StatusText(status), body))}, nil
}

// fromProxy reports whether a status may come from a proxy that passed the call on and lost the answer.
func fromProxy(status int) bool { return status >= http.StatusBadGateway }
