package gate

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Judge says which rules apply to a call.
type Judge interface {
	// Rules returns the rules on a call's tool, as they are now.
	Rules(ctx context.Context, call *Call, target Target) (Rules, error)
	// CheckQuestion returns a *Refusal if a call to ask_question must not reach a person.
	CheckQuestion(ctx context.Context, call *Call) error
}

// Rules are the rules on one tool.
type Rules interface {
	// Redact names the arguments that are masked in logs.
	Redact() []string
	Verdict(ctx context.Context, call *Call, stage Stage) (policy.Verdict, error)
}

// Stage says how far a call has come when it is judged.
type Stage struct {
	// Recheck is true when the call was let through earlier, and is about to start.
	Recheck    bool
	ApprovedBy []string
}

func (c *callState) openRules(ctx context.Context) (Rules, error) {
	rules, err := c.Judge.Rules(ctx, &c.Call, c.target)
	if err != nil {
		return nil, err
	}
	c.redactor = new(audit.NewRedactor(c.ArgsText, rules.Redact()))
	return rules, nil
}

// AgentJudge judges a call by the rules of its Agent and its ToolServer, by policies, and by its Agent's hook.
type AgentJudge struct {
	// Cache answers nothing until it has loaded the policies, so no call is judged without them.
	Cache    client.Reader
	Compiler *policy.Compiler
	Egress   *egress.Egress
}

// Rules implements Judge.
func (j *AgentJudge) Rules(ctx context.Context, call *Call, target Target) (Rules, error) {
	book, err := j.Rulebook(ctx, call.Agent, call.Ancestors, target)
	if err != nil {
		return nil, err
	}
	return agentRules{Rulebook: book, judge: j}, nil
}

// Rulebook returns the rules and policies on one Agent's use of a tool.
func (j *AgentJudge) Rulebook(ctx context.Context, agent *v1alpha1.Agent, ancestors []*v1alpha1.AgentRun, target Target) (*policy.Rulebook, error) {
	if err := registry.Ready(target.Server); err != nil {
		return nil, err
	}
	sources, err := registry.Sources(ctx, j.Cache, agent)
	if err != nil {
		return nil, err
	}
	if sources.Ancestors, err = agentsOf(ctx, j.Cache, ancestors); err != nil {
		return nil, err
	}
	book, err := j.Compiler.Open(sources.For(target.Server, target.Tool))
	if err != nil {
		return nil, trouble.New("RulesInvalid", "%v; fix it", err)
	}
	return book, nil
}

// CheckQuestion implements Judge. The hook may skip or cancel a question. If the hook asks for a person, a person is about to be asked anyway.
func (j *AgentJudge) CheckQuestion(ctx context.Context, call *Call) error {
	_, err := j.askHook(ctx, call, hookQuery{})
	return err
}

// agentsOf returns the agents on whose behalf a sub-agent's call is made, nearest first.
func agentsOf(ctx context.Context, cache client.Reader, runs []*v1alpha1.AgentRun) ([]policy.Ancestor, error) {
	ancestors := make([]policy.Ancestor, len(runs))
	for i, run := range runs {
		agent, err := registry.Agent(ctx, cache, run.Namespace, run.Spec.AgentRef.Name)
		if err != nil {
			return nil, fmt.Errorf("reading the Agent of run %s: %w", run.Name, err)
		}
		ancestors[i] = policy.Ancestor{Agent: agent, RunName: run.Name, RunLabels: run.Labels}
	}
	return ancestors, nil
}

type agentRules struct {
	*policy.Rulebook
	judge *AgentJudge
}

// Verdict asks the rules, and then the hook unless the rules deny the call.
func (r agentRules) Verdict(ctx context.Context, call *Call, stage Stage) (policy.Verdict, error) {
	facts := policy.Call{Args: call.Args, Requester: call.Requester, Context: call.Context, RunLabels: call.RunLabels}
	if call.Run != nil {
		facts.RunName = call.Run.Name
	}
	verdict := r.Judge(facts)
	if verdict.Action == policy.Deny {
		return verdict, nil
	}
	answer, err := r.judge.askHook(ctx, call, hookQuery{Stage: stage, effect: verdict.Effect, redact: r.Redact})
	if err != nil {
		return policy.Verdict{}, err
	}
	if answer.Verdict == hookRequestApproval {
		verdict.HoldForHook(answer.Reason, answer.RejectMessage)
	}
	return verdict, nil
}
