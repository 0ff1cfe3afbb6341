package callers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// sourceRunner is what the audit trail names as the rule that let a runner's call through.
const sourceRunner = "direct run"

// ErrNoSuchTool is for a runner's call to a tool that does not exist.
var ErrNoSuchTool = errors.New("there is no such tool")

// RunnerCall is a person's own call to a tool, with no model and no approval.
type RunnerCall struct {
	Who       v1alpha1.Caller
	Namespace string
	// Agent lends its Deny rules. With no Agent, the Deny rules of every Agent and policy in the namespace count.
	Agent      string
	Tool, Args string
}

// Run makes a call at once for someone who holds the "run" verb on its tool.
// That verb stands in for any approval and for the hook. It does not lift a Deny.
func (s *Service) Run(ctx context.Context, call RunnerCall) (Answer, error) {
	allowed, err := authz.As(s.Gate.Client, call.Who).MayRun(ctx, call.Namespace, call.Tool)
	if err != nil {
		return Answer{}, err
	}
	if !allowed {
		return s.denyRun(call), nil
	}
	agent, err := s.runnersAgent(ctx, call)
	if err != nil {
		return Answer{}, err
	}
	caller := Caller{Namespace: call.Namespace, Username: call.Who.Username, Requester: call.Who.Identity}
	invocation := gate.Invoke(call.Tool, call.Args)
	e := s.newExchange(caller, transcript.SameArguments, gate.Call{
		Agent: agent, Invocation: invocation, ID: caller.callID("runner "+call.Agent, invocation.Fingerprint),
		Judge: runnerJudge{s.Judge}, Executor: s.Tools(gate.ToolOptions{Owner: sessionOwner(caller), ReportsLoss: true}),
	})
	if err := e.open(ctx); err != nil {
		return Answer{}, err
	}
	answer, err := e.serve(ctx, runnersConnection(func() context.Context { return ctx }))
	if err == nil && answer.Outcome == transcript.Refused {
		if _, err := e.call.Executor.Locate(ctx, &e.call); errors.As(err, new(*gate.Refusal)) {
			return Answer{}, ErrNoSuchTool
		}
	}
	return answer, err
}

func (s *Service) denyRun(call RunnerCall) Answer {
	text := fmt.Sprintf(`%s lacks the "run" verb on tool %s in namespace %s; ask an administrator for the holdpoint-tool-runner role`,
		call.Who.Username, call.Tool, call.Namespace)
	s.Gate.Audit.Record(audit.Entry{
		Time: time.Now().UTC(), ID: rand.Text() + "/" + string(audit.Verdict), Kind: audit.Verdict, Result: string(transcript.Denied), Reason: text,
		Namespace: call.Namespace, Agent: call.Agent, Requester: call.Who.Username, Tool: call.Tool,
	})
	return Answer{Result: transcript.Result{Outcome: transcript.Denied, Text: text}}
}

// runnersAgent returns the Agent that a call names, or else a nameless Agent that has the tool's server.
func (s *Service) runnersAgent(ctx context.Context, call RunnerCall) (*v1alpha1.Agent, error) {
	if call.Agent != "" {
		return registry.Agent(ctx, s.Gate.Client, call.Namespace, call.Agent)
	}
	server, _ := v1alpha1.SplitTool(call.Tool)
	return &v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: call.Namespace},
		Spec:       v1alpha1.AgentSpec{ToolServerRefs: []v1alpha1.ToolServerRef{{LocalRef: v1alpha1.LocalRef{Name: server}}}},
	}, nil
}

// runnersConnection waits for as long as its request is open. It returns that request's context.
type runnersConnection func() context.Context

func (c runnersConnection) Hold() context.Context              { return c() }
func (c runnersConnection) CheckPresent(context.Context) error { return c().Err() }
func (runnersConnection) CheckAllowed(context.Context) error   { return nil }

// runnerJudge applies only Deny rules.
type runnerJudge struct{ agents *gate.AgentJudge }

// Rules reads the rules of every Agent that has the tool, if the call names no Agent. Leaving the Agent out must lift no Deny and no redaction.
func (j runnerJudge) Rules(ctx context.Context, call *gate.Call, target gate.Target) (gate.Rules, error) {
	agents := []*v1alpha1.Agent{call.Agent}
	if call.Agent.Name == "" {
		var all v1alpha1.AgentList
		if err := j.agents.Cache.List(ctx, &all, client.InNamespace(call.Agent.Namespace)); err != nil {
			return nil, fmt.Errorf("listing Agents: %w", err)
		}
		for i := range all.Items {
			if agent := &all.Items[i]; policy.Offers(agent, target.Server.Name, target.Tool.Name) {
				agents = append(agents, agent)
			}
		}
	}
	books := make(denyRules, len(agents))
	for i, agent := range agents {
		var err error
		if books[i], err = j.agents.Rulebook(ctx, agent, nil, target); err != nil {
			return nil, err
		}
	}
	return books, nil
}

func (runnerJudge) CheckQuestion(context.Context, *gate.Call) error {
	return gate.Refuse("the runner asks no questions")
}

// denyRules has the rulebook of the call's own Agent first.
type denyRules []*policy.Rulebook

func (books denyRules) Redact() []string {
	var names []string
	for _, book := range books {
		names = slices.Concat(names, book.Redact())
	}
	return names
}

func (books denyRules) Verdict(_ context.Context, call *gate.Call, _ gate.Stage) (policy.Verdict, error) {
	facts := policy.Call{Args: call.Args, Requester: call.Requester}
	var own policy.Verdict
	for i, book := range books {
		verdict := book.Judge(facts)
		if verdict.Forbidden {
			return verdict, nil
		}
		if i == 0 {
			own = verdict
		}
	}
	return policy.Waived(sourceRunner, own), nil
}
