package callers

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// GatewayCall is an MCP client's call to one of an Agent's tools.
type GatewayCall struct {
	Caller
	Agent             *v1alpha1.Agent
	Tool, Alias, Args string
	// Key is the client's own idempotency key, if it sent one.
	Key string
}

// gatewayCallID has the Agent's UID in it, so that a chat which is shown an id cannot guess a masked argument from the id.
func gatewayCallID(call GatewayCall, fingerprint string) string {
	if call.Key != "" {
		return call.callID(string(call.Agent.UID), call.Tool+"\n"+call.Key)
	}
	return call.callID(string(call.Agent.UID), "\n"+fingerprint)
}

// Gateway returns the result of a call, or an *UnfinishedError if the request ends first. After any other error, this request has run nothing.
func (s *Service) Gateway(ctx context.Context, call GatewayCall, connection Connection) (Answer, error) {
	invocation := gate.Invoke(call.Tool, call.Args)
	rule := transcript.SameArguments
	if call.Key != "" {
		rule = transcript.SameKey
	}
	e := s.newExchange(call.Caller, rule, gate.Call{
		Agent: call.Agent, Invocation: invocation, Alias: call.Alias, ID: gatewayCallID(call, invocation.Fingerprint), Judge: s.Judge,
	})
	e.call.Executor = whileCallerWaits{
		Executor: s.Tools(gate.ToolOptions{Owner: sessionOwner(call.Caller), PassOn: true, ReportsLoss: true}), exchange: e, connection: connection,
	}

	plainRead, err := e.looksLikePlainRead(ctx)
	if err != nil {
		return Answer{}, err
	}
	if plainRead {
		err = e.startAttempt(ctx)
	} else {
		err = e.open(ctx)
	}
	if err != nil {
		return Answer{}, err
	}
	return e.serve(ctx, connection)
}

func sessionOwner(caller Caller) mcpsession.Owner {
	if caller.Run != nil {
		return mcpsession.OwnerOf(caller.Run)
	}
	return mcpsession.Owner{Caller: caller.tag()}
}

// looksLikePlainRead reports, from the cache alone, whether the call only reads and has never been held. Its log need
// not be read then. Nothing rests on the answer: if the call is held or claimed after all, that write finds the log.
func (e *exchange) looksLikePlainRead(ctx context.Context) (bool, error) {
	requests, err := e.requestsOfCall(ctx)
	if err != nil || len(requests) > 0 {
		return false, err
	}
	target, err := e.call.Executor.Locate(ctx, &e.call)
	if err != nil {
		return false, nil //nolint:nilerr // the gate says what is wrong
	}
	book, err := e.Judge.Rulebook(ctx, e.call.Agent, nil, target)
	return err == nil && book.Effect() == v1alpha1.EffectRead, nil
}

// whileCallerWaits starts a held call only for a caller who is still there, and who may still make the call.
type whileCallerWaits struct {
	gate.Executor
	exchange   *exchange
	connection Connection
}

func (w whileCallerWaits) Prepare(ctx context.Context, call *gate.Call, clearance gate.Clearance) (gate.Prepared, error) {
	if w.exchange.request == nil {
		return w.Executor.Prepare(ctx, call, clearance)
	}
	var presence errgroup.Group
	presence.Go(func() error { return w.connection.CheckPresent(ctx) })
	allowedErr := w.connection.CheckAllowed(ctx)
	presentErr := presence.Wait()
	if allowedErr != nil {
		return gate.Prepared{}, callerError{allowedErr}
	}
	if presentErr != nil {
		return gate.Prepared{}, callerError{&UnfinishedError{}}
	}
	return w.Executor.Prepare(ctx, call, clearance)
}
