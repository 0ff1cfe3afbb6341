package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// ToolExecutor sends a call to a ToolServer.
type ToolExecutor struct {
	Cache    client.Reader
	Tools    *tools.Client
	Sessions *mcpsession.Sessions
	ToolOptions
}

// With returns the executor for one call.
func (e ToolExecutor) With(options ToolOptions) Executor {
	e.ToolOptions = options
	return e
}

// ToolOptions say whom a call to a ToolServer is for.
type ToolOptions struct {
	// Owner is whose MCP session the call is made in.
	Owner mcpsession.Owner
	// PassOn keeps the server's whole answer, for a caller that is itself an MCP client.
	PassOn bool
	// ReportsLoss is true if the way in records by itself, when it delivers the refusal, that the owner has heard of a lost session.
	ReportsLoss bool
}

// Locate implements Executor.
func (e ToolExecutor) Locate(ctx context.Context, call *Call) (Target, error) {
	serverName, toolName := v1alpha1.SplitTool(call.Tool)
	if !policy.Offers(call.Agent, serverName, toolName) {
		return Target{}, noSuchTool(call)
	}
	server, err := registry.Server(ctx, e.Cache, call.Agent.Namespace, serverName)
	if err != nil {
		return Target{}, err
	}
	if tool := server.FindTool(toolName); tool != nil {
		return Target{Server: server, Tool: tool}, nil
	}
	// A server that is not ready may yet list the tool.
	if err := registry.Ready(server); err != nil {
		return Target{}, err
	}
	return Target{}, noSuchTool(call)
}

// Prepare implements Executor.
func (e ToolExecutor) Prepare(ctx context.Context, call *Call, clearance Clearance) (Prepared, error) {
	server := clearance.Server
	options := tools.Options{Probe: clearance.Retry, PassOn: e.PassOn}
	var err error
	if options.Session, err = e.findSession(ctx, call, server); err != nil {
		return Prepared{}, err
	}
	prepared, err := e.Tools.Prepare(ctx, server, clearance.Tool, options)
	if errors.Is(err, tools.ErrSessionLost) {
		if err := e.Sessions.RecordLoss(ctx, server, e.Owner, *options.Session); err != nil {
			return Prepared{}, err
		}
		// That refuses the call, unless another replica has dealt with the loss before the call was made.
		if options.Session, err = e.findSession(ctx, call, server); err != nil {
			return Prepared{}, err
		}
		prepared, err = e.Tools.Prepare(ctx, server, clearance.Tool, options)
	}
	if err != nil {
		return Prepared{}, err
	}
	return Prepared{
		NeedsClaim: !clearance.PlainRead,
		Repeatable: clearance.PlainRead || clearance.Idempotent,
		Timeout:    tools.Timeout(server),
		Start: func(ctx context.Context, idempotencyKey string) Report {
			reply := send(ctx, call, prepared, idempotencyKey)
			if reply.SessionLost {
				_ = e.Sessions.RecordLoss(ctx, server, e.Owner, *options.Session) // if this fails, the next try meets the loss again
			}
			return reportOfReply(reply)
		},
	}, nil
}

// findSession returns nil for a server whose callers need no sessions of their own.
func (e ToolExecutor) findSession(ctx context.Context, call *Call, server *v1alpha1.ToolServer) (*tools.Session, error) {
	needed, err := e.Tools.NeedsSession(ctx, server)
	if !needed {
		return nil, err
	}
	session, err := e.Sessions.Find(ctx, server, e.Owner, call.MadeAt)
	if !errors.Is(err, mcpsession.ErrLost) {
		return &session, err
	}
	if !e.ReportsLoss {
		if err := e.Sessions.RecordReport(ctx, client.ObjectKeyFromObject(server), e.Owner); err != nil {
			return nil, err
		}
	}
	refusal := Refuse("the server %s forgot its state when its MCP session ended, so what earlier calls set up there is gone. "+
		"Set that up again if this call needs it, and then repeat the call", server.Name)
	refusal.LostSession = server.Name
	return nil, refusal
}

func send(ctx context.Context, call *Call, prepared *tools.Prepared, idempotencyKey string) tools.Reply {
	span := telemetry.Span{Name: "tool", Start: time.Now(), Facts: map[string]string{"gen_ai.tool.name": call.Tool, "k8s.namespace.name": call.Agent.Namespace}}
	if call.Run != nil {
		span.Run = call.Run.UID
	}
	reply := prepared.Call(ctx, call.Args.Text, idempotencyKey)
	span.Result = reply.Status.String()
	span.Failed = reply.Status != tools.Succeeded
	span.End()
	return reply
}

func reportOfReply(reply tools.Reply) Report {
	switch reply.Status {
	case tools.Succeeded:
		return Report{Status: Finished, Result: transcript.Result{Outcome: transcript.Succeeded, Text: reply.Text, MCP: reply.MCP}}
	case tools.Failed:
		text := cmp.Or(reply.Text, "The tool reported an error, and gave no detail.")
		return Report{Status: Finished, Result: transcript.Result{Outcome: transcript.Failed, Text: text, MCP: reply.MCP}}
	case tools.NotSent:
		return Report{Status: NotStarted, Cause: reply.Text}
	case tools.TurnedAway:
		return Report{Status: TurnedAway, Cause: reply.Text, RetryAfter: reply.RetryAfter}
	default:
		return Report{Status: Unseen, Cause: reply.Text}
	}
}

// Follow implements Executor. Only the manager that sent a call can see its answer.
func (ToolExecutor) Follow(context.Context, *Call, transcript.Claim) (Report, error) {
	return Report{Status: Unseen}, nil
}
