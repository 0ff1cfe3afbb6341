package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Gateway is an Agent's tools, as one caller may use them.
type Gateway struct {
	Agent  *v1alpha1.Agent
	person *Person
	caller callers.Caller
}

// Gateway checks the person's right to use an Agent. It accepts a recent access review, or each call would cost a review.
func (p *Person) Gateway(ctx context.Context, namespace, name string) (*Gateway, error) {
	caller, err := p.withCachedReviews().callerOfAgent(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	agent, err := registry.Agent(ctx, p.backend.cached, namespace, name)
	if trouble.Is(err, registry.AgentNotFound) {
		return nil, Refuse(http.StatusNotFound, "%v", err)
	}
	return &Gateway{Agent: agent, person: p, caller: caller}, err
}

// Tools lists what the gateway offers. A server that is down keeps its last known tools.
func (g *Gateway) Tools(ctx context.Context) ([]registry.Entry, error) {
	offers, err := registry.ServersOffers(ctx, g.person.backend.cached, g.Agent)
	if IsTrouble(err) {
		err = nil
	}
	return registry.Named(g.Agent, offers), err
}

type (
	// Answer is a call's result, as one request gets it.
	Answer = callers.Answer
	// UnfinishedError is for a request that ends before its call does.
	UnfinishedError = callers.UnfinishedError
)

// GatewayRequest is one tools/call request.
type GatewayRequest struct {
	Tool transcript.Tool
	Args string
	// Key is the client's own idempotency key, if it sent a key.
	Key string
	// RequestID is from Gateway.RequestID. It is empty if the client cannot cancel by notification.
	RequestID string
	// Hold is called when the request starts to wait. It returns a context that ends when the request has waited long enough.
	Hold func() context.Context
}

// Call returns the result of a call. After any error but an *UnfinishedError, this request has run nothing.
func (g *Gateway) Call(ctx context.Context, request GatewayRequest) (Answer, error) {
	return g.person.backend.callers.Gateway(ctx, callers.GatewayCall{
		Caller: g.caller, Agent: g.Agent, Tool: request.Tool.Name, Alias: request.Tool.Alias, Args: request.Args, Key: request.Key,
	}, connection{gateway: g, request: request, ended: ctx.Err})
}

// RequestID names one of the caller's requests on every replica, by the request's MCP session and its JSON-RPC id.
func (g *Gateway) RequestID(session, id string) string {
	return fmt.Sprintf("cancelled-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{g.Agent.Name, g.caller.Username, session, id})))
}

// Cancel tells whichever replica serves a request that its caller has cancelled it. Some clients
// keep the connection open after that, and would never read a result that is sent on it.
func (g *Gateway) Cancel(ctx context.Context, requestID string) error {
	return store.Mark(ctx, g.person.backend.store, store.Marker(g.Agent.Namespace, requestID))
}

var errCancelled = errors.New("the caller has cancelled its request")

// connection implements callers.Connection.
type connection struct {
	gateway *Gateway
	request GatewayRequest
	// ended returns an error once the HTTP request has ended.
	ended func() error
}

func (c connection) Hold() context.Context { return c.request.Hold() }

func (c connection) CheckPresent(ctx context.Context) error {
	if c.request.RequestID != "" {
		cancelledAt, err := store.MarkedAt(ctx, c.gateway.person.backend.store, store.Marker(c.gateway.Agent.Namespace, c.request.RequestID))
		if err != nil {
			return err
		}
		if !cancelledAt.IsZero() {
			return errCancelled
		}
	}
	return c.ended()
}

func (c connection) CheckAllowed(ctx context.Context) error {
	_, err := c.gateway.person.callerOfAgent(ctx, c.gateway.Agent.Namespace, c.gateway.Agent.Name)
	return err
}
