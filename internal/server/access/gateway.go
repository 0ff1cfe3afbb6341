package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=get

// Gateway is an agent's tools, as one caller may use them.
type Gateway struct {
	Agent  *v1alpha1.Agent
	person *Person
	caller gate.Caller
}

// Gateway checks the person's right to an agent. It believes a recent answer, or each call would cost an access review.
func (p *Person) Gateway(ctx context.Context, namespace, name string) (*Gateway, error) {
	caller, err := p.remembering().user(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	agent, err := registry.Agent(ctx, p.backend.cached, namespace, name)
	if trouble.Is(err, registry.AgentNotFound) {
		return nil, Refuse(http.StatusNotFound, "%v", err)
	}
	return &Gateway{agent, p, caller}, err
}

// Tools lists what the gateway offers. A server that is down keeps its last known tools.
func (g *Gateway) Tools(ctx context.Context) ([]registry.Entry, error) {
	offers, err := registry.ServersOffers(ctx, g.person.backend.cached, g.Agent)
	if IsTrouble(err) {
		err = nil
	}
	return registry.Named(g.Agent, offers), err
}

// Open gives the result of a call that needs nobody, or else the request that it waits for.
func (g *Gateway) Open(ctx context.Context, tool transcript.Tool, args string) (*transcript.Result, v1alpha1.Request, error) {
	return g.person.backend.relay.Open(ctx, gate.RelayedCall{Caller: g.caller, Agent: g.Agent, Tool: tool.Name, Alias: tool.Alias, Args: args})
}

// Unfinished says how far a held call had come when its caller stopped waiting.
type Unfinished struct {
	Resolved bool
	// Trouble is why the latest try to run it failed, if it did.
	Trouble error
}

func (*Unfinished) Error() string { return "the call has no result yet" }

// Await gives a held call's result, and puts on record that its caller has it. When ctx
// ends first, the error is an *Unfinished. The ticket names the caller's request, as in GiveUp.
func (g *Gateway) Await(ctx context.Context, request v1alpha1.Request, ticket string) (*transcript.Result, error) {
	b, ref, progress := g.person.backend, request.Ref(), &Unfinished{}
	changed := b.hub.Watch(ctx, live.Topic{Namespace: g.Agent.Namespace, Name: ref.Name}).Changed
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		var retry <-chan time.Time
		request, err := b.gate.Fetch(ctx, g.Agent.Namespace, ref)
		if err == nil && request == nil {
			return &transcript.Result{Outcome: transcript.Cancelled, Text: gate.TextDeleted}, nil
		}
		if err == nil && !v1alpha1.IsPending(request) {
			progress.Resolved = true
			var result *transcript.Result
			if result, err = g.collect(ctx, request, ticket); err == nil || errors.Is(err, ErrGaveUp) || isRefusal(err) {
				return result, err
			}
		}
		if problem, isTrouble := errors.AsType[*trouble.Error](err); isTrouble && problem.RetryWithin > 0 {
			retry = time.After(problem.RetryWithin) // another replica has the claim, and its outcome will signal
		} else if err != nil {
			if retry = time.After(pause); isTrouble {
				progress.Trouble, retry = err, time.After(max(pause, time.Second))
			}
		}
		select {
		case <-ctx.Done():
			return nil, progress
		case <-changed:
		case <-retry:
		}
	}
}

func (g *Gateway) collect(ctx context.Context, request v1alpha1.Request, ticket string) (*transcript.Result, error) {
	var checks errgroup.Group
	checks.Go(func() error { return g.checkPresent(ctx, ticket) })
	checks.Go(func() error {
		_, err := g.person.user(ctx, g.Agent.Namespace, g.Agent.Name)
		return err
	})
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case done := <-g.person.backend.relay.Complete(ctx, request):
		if done.Err != nil {
			return nil, done.Err
		}
		if err := g.checkPresent(ctx, ticket); err != nil {
			return nil, err
		}
		// Once this is on its way, the result must be too.
		answer := done.Val.(*gate.Answer)
		return answer.Result, answer.HandOver(context.WithoutCancel(ctx), g.caller.Pod)
	}
}

// ErrGaveUp is for a request that its caller has cancelled.
var ErrGaveUp = errors.New("the caller has cancelled its request")

// Ticket names one of the caller's requests, by its session and its id.
func (g *Gateway) Ticket(session, id string) string {
	return fmt.Sprintf("gave-up.%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{g.Agent.Namespace, g.Agent.Name, g.caller.Username, session, id})))
}

// GiveUp tells the replica that holds a request that its caller has cancelled it. Some clients keep
// the connection open after that, and a result sent on it would be lost. An Event goes away by itself.
func (g *Gateway) GiveUp(ctx context.Context, ticket string) error {
	if !g.person.backend.relay.Waits(ctx, g.caller) {
		return nil
	}
	event := audit.NewEvent(audit.SubjectOf(v1alpha1.KindAgent, g.Agent), false, "CallerGaveUp", g.caller.Username+" stopped waiting for a call")
	event.Name = ticket
	return client.IgnoreAlreadyExists(g.person.backend.direct.Create(ctx, event))
}

func (g *Gateway) checkPresent(ctx context.Context, ticket string) error {
	if ticket == "" {
		return ctx.Err()
	}
	err := g.person.backend.direct.Get(ctx, client.ObjectKey{Namespace: g.Agent.Namespace, Name: ticket}, &eventsv1.Event{})
	if err == nil {
		return ErrGaveUp
	}
	return client.IgnoreNotFound(err)
}
