package access

import (
	"context"
	"net/http"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Ask creates an approval or a question, which admission checks and stamps as the person's own.
func (p *Person) Ask(ctx context.Context, asking actions.Asking, request v1alpha1.Request) (v1alpha1.Request, error) {
	if err := p.Require(ctx, "get", ResourceOf(request.Ref().Kind), asking.Namespace, ""); err != nil {
		return nil, err
	}
	caller, err := p.caller(ctx, asking.Namespace)
	if err != nil {
		return nil, err
	}
	count, limit, err := p.backend.callers.PendingRequests(ctx, caller)
	if err != nil {
		return nil, err
	}
	if count >= limit {
		asking.NoRoom = actions.Conflict("%d requests already wait for a person, which is the limit; ask again when some are settled", limit)
	}
	if p.IsPod() {
		return p.askForRun(ctx, caller, asking, request)
	}
	asking.Caller = p.Who.Username
	asking.For = p.Represents
	return actions.Ask(ctx, actions.OnBehalfOf(p.backend.uncached, p.Who), asking, request)
}

// caller returns the person as an outside caller. It checks the "represent" verb here, since
// the gate creates requests in the manager's name and admission therefore does not check that verb.
func (p *Person) caller(ctx context.Context, namespace string) (callers.Caller, error) {
	caller := callers.Caller{Namespace: namespace, Username: p.Who.Username, Requester: p.Who.Identity}
	if p.IsPod() {
		caller = callers.Caller{Namespace: namespace, Username: p.Who.Username + " " + p.Who.UserUID, Requester: p.run.Spec.Requester, Run: p.run, Pod: p.pod}
	}
	if p.Represents == "" || p.Represents == caller.Requester.Username {
		return caller, nil
	}
	caller.Requester = v1alpha1.Identity{Username: p.Represents}
	return caller, p.Require(ctx, "represent", "users", namespace, p.Represents)
}

// callerOfAgent is caller, for a person who must be allowed to use an Agent.
func (p *Person) callerOfAgent(ctx context.Context, namespace, agent string) (callers.Caller, error) {
	if err := p.Require(ctx, "use", "agents", namespace, agent); err != nil {
		return callers.Caller{}, err
	}
	return p.caller(ctx, namespace)
}

// LocalCall is a call that the person will make themselves.
type LocalCall = callers.LocalCall

// Permit asks the gate about a call that the person will make themselves. It answers when the call is settled, or when wait ends.
func (p *Person) Permit(ctx, wait context.Context, namespace string, call LocalCall) (callers.Permit, error) {
	caller, err := p.callerOfAgent(ctx, namespace, call.Agent)
	if err != nil {
		return callers.Permit{}, err
	}
	call.Caller = caller
	permit, err := p.backend.callers.Permit(ctx, wait, call, func(ctx context.Context) error {
		_, err := p.callerOfAgent(ctx, namespace, call.Agent)
		return err
	})
	if trouble.Is(err, registry.AgentNotFound) {
		return permit, Refuse(http.StatusNotFound, "%v", err)
	}
	return permit, err
}

// Report records how the person's own approved call ended.
func (p *Person) Report(ctx context.Context, namespace, id string, result transcript.Result) error {
	caller, err := p.caller(ctx, namespace)
	if err != nil {
		return err
	}
	return p.backend.callers.Report(ctx, caller, id, result)
}
