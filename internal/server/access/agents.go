package access

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Agents lists the Agents of a namespace. With no namespace, it lists every namespace that the person can see.
func (p *Person) Agents(ctx context.Context, namespace string) ([]*v1alpha1.Agent, error) {
	var list v1alpha1.AgentList
	if err := p.list(ctx, "agents", namespace, &list); err != nil {
		return nil, err
	}
	agents, err := visibleItems(ctx, p, "agents", namespace, list.Items)
	slices.SortFunc(agents, func(a, b *v1alpha1.Agent) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return agents, err
}

// Agent reads an Agent for a person who holds verb on it. verb is get or use.
func (p *Person) Agent(ctx context.Context, verb, namespace, name string) (*v1alpha1.Agent, error) {
	agent := &v1alpha1.Agent{}
	return agent, p.get(ctx, verb, "agents", namespace, name, agent)
}

// Tools lists an agent's tools by the names that its model uses. If a server is missing or down, it returns the known tools with the error.
func (p *Person) Tools(ctx context.Context, agent *v1alpha1.Agent) ([]registry.Entry, error) {
	for _, ref := range agent.Spec.ToolServerRefs {
		if err := p.Require(ctx, "get", "toolservers", agent.Namespace, ref.Name); err != nil {
			return nil, err
		}
	}
	return p.backend.Tools(ctx, agent)
}

// Tools is Person.Tools with no check of rights. Its caller must show no more than whether the Agent has a guard.
func (b *Backend) Tools(ctx context.Context, agent *v1alpha1.Agent) ([]registry.Entry, error) {
	entries, err := registry.Entries(ctx, b.cached, b.callers.Judge.Compiler, agent)
	slices.SortFunc(entries, func(a, b registry.Entry) int { return cmp.Compare(a.Alias, b.Alias) })
	return entries, err
}

// Tool finds one of an agent's tools, by the model's name for the tool or by the tool's full name.
func (p *Person) Tool(ctx context.Context, agent *v1alpha1.Agent, name string) (registry.Entry, error) {
	entries, err := p.Tools(ctx, agent)
	if i := slices.IndexFunc(entries, func(e registry.Entry) bool { return e.Alias == name || e.Name == name }); i >= 0 {
		return entries[i], nil
	}
	if err == nil || IsTrouble(err) {
		err = Refuse(http.StatusNotFound, "agent %s has no tool %q", agent.Name, name)
	}
	return registry.Entry{}, err
}

// Rules lists the rules on a tool. The rules of a policy that the person may not read have only their names.
func (p *Person) Rules(ctx context.Context, entry registry.Entry) ([]policy.RuleSummary, error) {
	if entry.Book == nil {
		return nil, nil
	}
	rules := entry.Book.Rules()
	for kind, stored := range map[string]struct{ resource, namespace string }{
		v1alpha1.KindApprovalPolicy:        {"approvalpolicies", entry.Offer.Server.Namespace},
		v1alpha1.KindClusterApprovalPolicy: {"clusterapprovalpolicies", ""},
	} {
		readable, err := p.mayList(ctx, stored.resource, stored.namespace)
		if err != nil {
			return nil, err
		}
		for i, rule := range rules {
			if !readable && strings.HasPrefix(rule.Name, kind+"/") {
				rules[i] = policy.RuleSummary{Name: rule.Name}
			}
		}
	}
	return rules, nil
}

// MayCall reports whether the person holds the "run" verb on a tool.
func (p *Person) MayCall(ctx context.Context, namespace, tool string) (bool, error) {
	return p.may.MayRun(ctx, namespace, tool)
}

// Call runs a tool at once, with no approval. That takes the "run" verb on the tool, and a Deny still refuses the call.
func (p *Person) Call(ctx context.Context, namespace, agent, tool, args string) (transcript.Result, error) {
	answer, err := p.backend.callers.Run(ctx, callers.RunnerCall{Who: p.Who, Namespace: namespace, Agent: agent, Tool: tool, Args: args})
	result := answer.Result
	switch {
	case errors.Is(err, callers.ErrNoSuchTool), trouble.Is(err, registry.ToolServerNotFound):
		return result, Refuse(http.StatusNotFound, "there is no tool %q in namespace %s; write it as <server>.<tool>, as `holdpoint tools` does", tool, namespace)
	case IsTrouble(err):
		return transcript.Result{Outcome: transcript.Failed, Text: "This call was not run: " + err.Error()}, nil
	case err != nil:
		return result, err
	case result.Outcome == transcript.Denied:
		return result, Refuse(http.StatusForbidden, "%s", result.Text)
	case answer.StaleNotice != "":
		return transcript.Result{Outcome: transcript.Failed, Text: answer.StaleNotice + "\n\n" + result.Text}, nil
	case result.Outcome == transcript.Refused:
		result.Outcome = transcript.Failed
	}
	if answer.RepeatNotice != "" {
		result.Text += "\n\n" + answer.RepeatNotice
	}
	return result, nil
}
