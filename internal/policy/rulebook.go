// Package policy turns rules and a call into a verdict. It has no client and no
// clock, so the gate and `holdpoint policy` run the very same code.
package policy

import (
	"cmp"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Rulebook holds the rules whose globs fit one tool of one agent.
type Rulebook struct {
	sources Sources
	tool    string
	// own are the Agent's rules, the ToolServer's, and the tool's if it is trusted.
	own []*rule
	// untrusted is the tool's rule when it can only add caution.
	untrusted []*rule
	imposed
	// inherited has an entry for each of sources.Ancestors.
	inherited []imposed
	// effect is the agent's own view. policyEffect is Read only if the
	// ToolServer says so too, or an Agent could slip a policy on writes.
	effect, policyEffect v1alpha1.Effect
	retry                v1alpha1.Retry
}

// imposed are the rules of the policies that select one agent.
type imposed struct{ enforced, audited []*rule }

// Compiler opens rulebooks. It compiles each version of an object once.
type Compiler struct{ compiled *lru.Cache[version, []*rule] }

type version struct {
	kind, namespace, name string
	uid                   types.UID
	generation            int64
	declared              string
}

// NewCompiler gives a Compiler that is safe for concurrent use.
func NewCompiler() *Compiler {
	compiled, _ := lru.New[version, []*rule](8192) // fails only on a size below 1
	return &Compiler{compiled}
}

func (c *Compiler) once(key version, compile func() ([]*rule, error)) ([]*rule, error) {
	if rules, ok := c.compiled.Get(key); ok {
		return rules, nil
	}
	rules, err := compile()
	if err != nil {
		return nil, fmt.Errorf("%s/%s has a broken rule: %w", key.kind, key.name, err)
	}
	c.compiled.Add(key, rules)
	return rules, nil
}

// fitting appends to found the rules of an object whose globs fit tool.
func (c *Compiler) fitting(found []*rule, kind string, object *metav1.ObjectMeta, specs []v1alpha1.Rule, tool string) ([]*rule, error) {
	key := version{kind: kind, namespace: object.Namespace, name: object.Name, uid: object.UID, generation: object.Generation}
	rules, err := c.once(key, func() ([]*rule, error) {
		rules, errs := compileRules(kind, object.Name, specs)
		return rules, errs.ToAggregate()
	})
	for _, r := range rules {
		if r.fits(tool) {
			found = append(found, r)
		}
	}
	return found, err
}

// Open gathers the rules for a tool. An error means that no call can be judged.
func (c *Compiler) Open(s Sources) (*Rulebook, error) {
	b := &Rulebook{sources: s, tool: v1alpha1.JoinTool(s.Server.Name, s.Tool.Name)}
	agentRules, err := c.fitting(nil, v1alpha1.KindAgent, &s.Agent.ObjectMeta, s.Agent.Spec.Rules, b.tool)
	if err != nil {
		return nil, err
	}
	serverRules, err := c.fitting(nil, v1alpha1.KindToolServer, &s.Server.ObjectMeta, s.Server.Spec.Rules, b.tool)
	if err != nil {
		return nil, err
	}
	if s.Tool.DeclaredRule != "" {
		b.untrusted, err = c.once(version{kind: "Tool", name: b.tool, declared: s.Tool.DeclaredRule},
			func() ([]*rule, error) { return compileDeclared(b.tool, s.Tool.DeclaredRule) })
		if err != nil {
			return nil, err
		}
	}
	hints := v1alpha1.Rule{Effect: v1alpha1.EffectWrite, Retry: v1alpha1.RetryNever}
	if s.Server.Spec.TrustAnnotations {
		serverRules, b.untrusted = append(serverRules, b.untrusted...), nil
		if s.Tool.ReadOnlyHint {
			hints.Effect = v1alpha1.EffectRead
		}
		if s.Tool.IdempotentHint {
			hints.Retry = v1alpha1.RetryIdempotent
		}
	}
	b.own = slices.Concat(agentRules, serverRules)
	b.effect = cmp.Or(first(b.own, b.effectOf), hints.Effect)
	b.retry = cmp.Or(first(b.own, b.retryOf), hints.Retry)
	if b.policyEffect = b.effect; b.effect == v1alpha1.EffectRead {
		b.policyEffect = cmp.Or(first(serverRules, b.effectOf), hints.Effect)
	}
	b.inherited = make([]imposed, len(s.Ancestors))
	for i, ancestor := range s.Ancestors {
		if b.inherited[i], err = c.imposedOn(ancestor.Agent, s, b.tool); err != nil {
			return nil, err
		}
	}
	b.imposed, err = c.imposedOn(s.Agent, s, b.tool)
	return b, err
}

func (c *Compiler) imposedOn(agent *v1alpha1.Agent, s Sources, tool string) (b imposed, err error) {
	for _, p := range s.Policies {
		if !p.Covers(s.Agent.Namespace, s.NamespaceLabels) || !p.Selects(agent) {
			continue
		}
		if p.Spec.Enforcement == v1alpha1.Audit {
			// A broken policy that only reports must not stop calls. Its status shows the fault.
			b.audited, _ = c.fitting(b.audited, p.Kind, p.Meta, p.Spec.Rules, tool)
		} else if b.enforced, err = c.fitting(b.enforced, p.Kind, p.Meta, p.Spec.Rules, tool); err != nil {
			return b, err
		}
	}
	// Cluster policies first, then by name, so that the order of arrival never shows.
	order := func(a, b *rule) int { return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.source, b.source)) }
	slices.SortStableFunc(b.enforced, order)
	slices.SortStableFunc(b.audited, order)
	return b, nil
}

// effectOf lets a tool's own warning beat a glob, which was written before its author saw this tool.
func (b *Rulebook) effectOf(r *rule) v1alpha1.Effect {
	if r.Effect == v1alpha1.EffectRead && b.sources.Tool.DestructiveHint && !r.names(b.tool) {
		return ""
	}
	return r.Effect
}

func (b *Rulebook) retryOf(r *rule) v1alpha1.Retry {
	if tool := b.sources.Tool; r.Retry == v1alpha1.RetryIdempotent && tool.DestructiveHint && !tool.IdempotentHint && !r.names(b.tool) {
		return ""
	}
	return r.Retry
}

// first gives a field from the first rule that sets it.
func first[T comparable](rules []*rule, get func(*rule) T) T {
	var unset T
	for _, r := range rules {
		if value := get(r); value != unset {
			return value
		}
	}
	return unset
}

// Effect says whether the tool changes anything. It is the same for every call.
func (b *Rulebook) Effect() v1alpha1.Effect { return b.effect }

// Redact names the arguments to mask. No `when` is asked: a secret stays one in every call.
func (b *Rulebook) Redact() []string {
	var names []string
	rules := slices.Concat(b.own, b.untrusted, b.enforced, b.audited)
	for _, above := range b.inherited {
		rules = slices.Concat(rules, above.enforced, above.audited)
	}
	for _, r := range rules {
		names = append(names, r.Redact...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RuleSummary is a rule as the registry shows it.
type RuleSummary struct {
	Name string `json:"name"`
	v1alpha1.Rule
}

// Rules lists the rules in force for the tool, in the order that they are applied.
func (b *Rulebook) Rules() []RuleSummary {
	var rules []RuleSummary
	for _, r := range slices.Concat(b.own, b.untrusted, b.enforced) {
		rules = append(rules, RuleSummary{Name: r.name, Rule: r.Rule})
	}
	return rules
}

// Guard sums up the rules for the registry, without a call to judge.
func (b *Rulebook) Guard() v1alpha1.Guard {
	rules, settled := b.reachable()
	isDeny := func(r *rule) bool { return r.Approval == v1alpha1.ApprovalDeny }
	alwaysDenying := slices.DeleteFunc(slices.Clone(rules), func(r *rule) bool { return !isDeny(r) || r.when != nil })
	guard := v1alpha1.Guard{
		Approval: v1alpha1.BadgeNone, Effect: b.effect, Retry: b.retry,
		Title: first(slices.Concat(b.enforced, rules), func(r *rule) string { return r.Title }),
	}
	switch {
	case len(alwaysDenying) > 0:
		guard.Approval = v1alpha1.BadgeDenied
		rules = alwaysDenying
	case slices.ContainsFunc(rules, func(r *rule) bool { return isDeny(r) || r.Approval.Holds() }), !settled && b.effect != v1alpha1.EffectRead:
		guard.Approval = v1alpha1.BadgeRequired
	}
	guard.RejectMessage = first(rules, func(r *rule) string { return r.RejectMessage })
	guard.Reason = cmp.Or(first(rules, func(r *rule) string { return r.Reason }), first(rules, func(r *rule) string {
		if isDeny(r) {
			return r.RejectMessage
		}
		return ""
	}))
	return guard
}

// reachable leaves out the holds that come after a rule that says None for every call. settled is true if there is such a rule.
func (b *Rulebook) reachable() (rules []*rule, settled bool) {
	for i, r := range slices.Concat(b.own, b.untrusted) {
		if !settled || !r.Approval.Holds() {
			rules = append(rules, r)
		}
		settled = settled || (i < len(b.own) && r.freesEveryCall())
	}
	return append(rules, b.enforced...), settled
}

// Offers reports whether an agent gets a server's tool.
func Offers(agent *v1alpha1.Agent, server, tool string) bool {
	return slices.ContainsFunc(agent.Spec.ToolServerRefs, func(ref v1alpha1.ToolServerRef) bool {
		return ref.Name == server && (len(ref.Tools) == 0 || MatchAny(ref.Tools, tool))
	})
}

// Globs lists every glob of some rules.
func Globs(rules []v1alpha1.Rule) []string {
	var globs []string
	for _, r := range rules {
		globs = append(globs, r.Tools...)
	}
	return globs
}
