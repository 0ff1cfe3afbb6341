package access

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Ask raises an approval or a question, which admission checks and stamps as the person's own.
func (p *Person) Ask(ctx context.Context, asking actions.Asking, request v1alpha1.Request) (v1alpha1.Request, error) {
	if err := p.Require(ctx, "get", ResourceOf(request.Ref().Kind), asking.Namespace, ""); err != nil {
		return nil, err
	}
	caller, err := p.caller(ctx, asking.Namespace)
	if err != nil {
		return nil, err
	}
	if count, limit := p.backend.gate.Pending(ctx, caller); count >= limit {
		asking.NoRoom = actions.Conflict("%d requests already wait for a person, which is the limit; ask again when some are settled", limit)
	}
	if p.IsPod() {
		return p.askForRun(ctx, caller, asking, request)
	}
	asking.Caller, asking.For = p.Who.Username, p.Represents
	return actions.Ask(ctx, actions.OnBehalfOf(p.backend.direct, p.Who), asking, request)
}

// caller checks "represent" itself, since the gate raises approvals in the manager's name.
func (p *Person) caller(ctx context.Context, namespace string) (gate.Caller, error) {
	caller := gate.Caller{Namespace: namespace, Username: p.Who.Username, Requester: p.Who.Identity}
	if p.IsPod() {
		caller.Username, caller.Requester, caller.Run, caller.Pod = p.Who.Username+" "+p.Who.UserUID, p.run.Spec.Requester, p.run, p.pod
	}
	if p.Represents == "" || p.Represents == caller.Requester.Username {
		return caller, nil
	}
	caller.Requester = v1alpha1.Identity{Username: p.Represents}
	return caller, p.Require(ctx, "represent", "users", namespace, p.Represents)
}

// user is caller, for one that must be allowed to use an agent.
func (p *Person) user(ctx context.Context, namespace, agent string) (gate.Caller, error) {
	if err := p.Require(ctx, "use", "agents", namespace, agent); err != nil {
		return gate.Caller{}, err
	}
	return p.caller(ctx, namespace)
}

// LocalCall is a call that the person will make themselves.
type LocalCall = gate.LocalCall

// Permit asks the gate about a call that the person will make themselves. It answers when that is settled, or when wait ends.
func (p *Person) Permit(ctx, wait context.Context, namespace string, call LocalCall) (permit gate.Permit, err error) {
	var watcher *live.Watcher
	for races := 0; ; {
		if call.Caller, err = p.user(ctx, namespace, call.Agent); err != nil {
			return permit, err
		}
		switch permit, err = p.backend.gate.Local(ctx, call); {
		case errors.Is(err, gate.ErrRaced) && races < 8:
			races++
			time.Sleep(5 * time.Millisecond << races) // for the cache
			continue
		case errors.Is(err, gate.ErrRaced):
			return permit, Refuse(http.StatusServiceUnavailable, "%v; send the same again", err)
		case trouble.Is(err, registry.AgentNotFound):
			return permit, Refuse(http.StatusNotFound, "%v", err)
		case err != nil || permit.Status != gate.PermitPending || wait.Err() != nil:
			return permit, err
		case watcher == nil:
			call.Held = permit.ID
			watcher = p.backend.hub.Watch(wait, live.Topic{Namespace: namespace, Name: permit.ID})
			continue
		}
		select {
		case <-wait.Done():
			return permit, nil
		case <-watcher.Changed:
		}
	}
}

// Report records how the person's own approved call ended.
func (p *Person) Report(ctx context.Context, namespace, id string, result transcript.Result) error {
	caller, err := p.caller(ctx, namespace)
	if err != nil {
		return err
	}
	return p.backend.gate.Report(ctx, caller, id, result)
}
