package policy

import (
	"cmp"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// Call is what rules can know of a call, beyond its agent and tool.
type Call struct {
	Args      Args
	Requester v1alpha1.Identity
	Context   v1alpha1.Context
	RunName   string
	RunLabels map[string]string
}

// match is a rule with the result of its `when`.
type match struct {
	*rule
	matched bool
	err     error
}

// binds reports whether the rule's hold or denial applies. A failed `when` never lifts one.
func (m match) binds() bool { return m.matched || m.err != nil }

func (m match) why() string {
	switch {
	case m.err != nil:
		return "when failed (" + m.err.Error() + ")"
	case m.matched:
		return "matches"
	}
	return "when is false"
}

func evaluate(rules []*rule, vars *variables) []match {
	matches := make([]match, len(rules))
	for i, r := range rules {
		matches[i] = match{rule: r, matched: true}
		if r.when != nil {
			matches[i].matched, matches[i].err = r.when.eval(vars)
		}
	}
	return matches
}

func matchedRules(matches []match) []*rule {
	var rules []*rule
	for _, m := range matches {
		if m.matched {
			rules = append(rules, m.rule)
		}
	}
	return rules
}

// judgement is one call on its way through a Rulebook.
type judgement struct {
	Verdict
	book *Rulebook
	// settled is true once a rule that may do so has said whether to hold, so the default does not apply.
	settled bool
	// freed is true after a rule that says None for every call. No later hold can apply then.
	freed bool
}

// Judge applies the rules to a call. It cannot fail: what goes wrong holds or denies.
func (b *Rulebook) Judge(call Call) Verdict {
	vars := b.variables(call)
	policyVars := *vars
	policyVars.tool.Effect = string(b.policyEffect)
	own, untrusted, enforced := evaluate(b.own, vars), evaluate(b.untrusted, vars), evaluate(b.enforced, &policyVars)

	j := judgement{book: b, Verdict: Verdict{
		Action: Run, Effect: b.effect, Retry: b.retry, redaction: vars.redaction, requester: call.Requester, fallback: Fallback(b.sources.Agent, b.sources.Ancestors),
	}}
	ownExpiry := first(matchedRules(own), func(r *rule) v1alpha1.Duration { return r.ExpiresAfter })
	j.ownExpiry, j.ExpiresAfter = ownExpiry.Or(v1alpha1.DefaultExpiry), ownExpiry

	j.applyOwn(own, vars)
	j.applyUntrusted(untrusted, vars)
	for _, m := range enforced {
		j.tighten(m, &policyVars)
		j.settled = j.settled || (m.matched && m.Approval != "")
	}
	if !j.settled {
		j.applyDefault(own)
	}
	j.noteAudited(evaluate(b.audited, &policyVars))
	enforced = append(enforced, j.applyInherited(policyVars)...)
	if j.Action != Deny {
		j.describe(slices.Concat(own, untrusted), enforced, vars, &policyVars)
	}
	return j.Verdict
}

// applyOwn takes approval from the first matching rule that sets it. Later
// rules still deny. They also hold if their `when` fails, unless they could never have held.
func (j *judgement) applyOwn(own []match, vars *variables) {
	for _, m := range own {
		switch {
		case j.freed && m.Approval.Holds():
			j.note(m.name, "%s, but an earlier rule has set approval", m.why())
		case !m.matched || m.Approval == "" || m.Approval == v1alpha1.ApprovalDeny:
			j.tighten(m, vars)
		case j.settled:
			j.note(m.name, "matches, but an earlier rule has set approval")
		case m.Approval == v1alpha1.ApprovalNone:
			j.Steps = append(j.Steps, Step{m.name, "matches: no approval", Run})
		default:
			d := demand{rule: m.name, source: m.source, approval: m.Approval}
			if m.Approval == v1alpha1.ApprovalAlways {
				d.approvers = first(matchedRules(own), func(r *rule) *v1alpha1.Approvers { return r.Approvers })
			}
			j.hold(d, m.why())
		}
		j.settled = j.settled || (m.matched && m.Approval != "")
		j.freed = j.freed || m.freesEveryCall()
	}
}

// applyUntrusted lets a tool's own rule add caution. It never settles the
// matter, or a server could swap the default for approvers of its choosing.
func (j *judgement) applyUntrusted(untrusted []match, vars *variables) {
	for _, m := range untrusted {
		switch {
		case m.matched && m.Approval == v1alpha1.ApprovalNone:
			j.note(m.name, "matches, but a tool cannot free itself without trustAnnotations")
		case m.Approval.Holds() && (j.freed || (m.matched && j.settled)):
			j.note(m.name, "%s, but an earlier rule has set approval", m.why())
		default:
			j.tighten(m, vars)
			if m.binds() {
				j.shortenExpiry(min(j.ownExpiry, m.ExpiresAfter.Or(j.ownExpiry)))
			}
		}
	}
}

// tighten adds a rule's hold or denial, and nothing that it would grant.
func (j *judgement) tighten(m match, vars *variables) {
	switch {
	case m.binds() && m.Approval == v1alpha1.ApprovalDeny:
		j.deny(m.name, m.why()+": denies", cmp.Or(m.rejectMessage.eval(vars), "This call is not allowed by policy."))
		j.Forbidden = true
	case m.binds() && m.Approval.Holds():
		if m.err != nil {
			j.Details = append(j.Details, "Held because the condition of "+m.name+" could not be evaluated: "+m.err.Error()+".")
		}
		j.hold(demand{m.name, m.source, m.Approval, m.Approvers, m.ExpiresAfter}, m.why())
	case m.matched && m.Effect != "" && m.Effect == j.Effect:
		j.note(m.name, "matches: effect %s", m.Effect)
	default:
		j.note(m.name, "%s", m.why())
	}
}

// applyInherited holds a sub-agent's call as policies would if each agent above it made the call. It gives the rules that bind.
func (j *judgement) applyInherited(vars variables) (binding []match) {
	ancestors := j.book.sources.Ancestors
	defer func(own *v1alpha1.Approvers) { j.fallback = own }(j.fallback)
	for i, ancestor := range ancestors {
		agent := ancestor.Agent
		vars.agent = celObject{Name: agent.Name, Namespace: agent.Namespace, Labels: agent.Labels}
		vars.run = celObject{Name: ancestor.RunName, Namespace: agent.Namespace, Labels: ancestor.RunLabels}
		j.fallback = Fallback(agent, ancestors[i+1:])
		for _, m := range evaluate(j.book.inherited[i].enforced, &vars) {
			if m.binds() {
				j.tighten(m, &vars)
				binding = append(binding, m)
			}
		}
		j.noteAudited(evaluate(j.book.inherited[i].audited, &vars))
	}
	return binding
}

func (j *judgement) applyDefault(own []match) {
	spared := slices.IndexFunc(own, func(m match) bool {
		return m.names(j.book.tool) && m.Approval.Holds() && !m.binds()
	})
	switch {
	case j.Effect == v1alpha1.EffectRead:
		j.Steps = append(j.Steps, Step{SourceDefault, "no rule sets approval, and the effect is Read", Run})
	case spared >= 0:
		j.Steps = append(j.Steps, Step{own[spared].name, "names the tool and does not hold this call", Run})
	default:
		j.hold(demand{rule: SourceDefault, source: SourceDefault, approval: v1alpha1.ApprovalRequester},
			"no rule sets approval, and the tool may write")
	}
}

func (j *judgement) noteAudited(audited []match) {
	for _, m := range audited {
		step := Step{Rule: m.name, Outcome: "audit only: " + m.why()}
		if m.binds() && m.Approval != "" {
			would := Step{m.name, "would deny", Deny}
			requirement, err := decision.Require(m.source, m.Approval, m.Approvers, j.requester, j.fallback)
			if m.Approval.Holds() && err == nil {
				would = Step{m.name, "would hold for " + decision.Describe(requirement), Hold}
			}
			if !slices.Contains(j.WouldHold, would) {
				j.WouldHold = append(j.WouldHold, would)
			}
			step.Outcome += ": " + would.Outcome
		}
		j.Steps = append(j.Steps, step)
	}
}

// describe writes what a person would read, also for a call that only a hook may yet hold.
// A policy's title comes first, so that an Agent cannot dress up what the policy holds.
func (j *judgement) describe(own, enforced []match, vars, policyVars *variables) {
	title := func(r *rule) text { return r.title }
	reason := func(r *rule) text { return r.reason }
	rejectMessage := func(r *rule) text { return r.rejectMessage }

	j.Title = cmp.Or(firstText(enforced, title, policyVars), firstText(own, title, vars), "Call "+j.book.tool)
	j.RejectMessage = cmp.Or(firstText(own, rejectMessage, vars), firstText(enforced, rejectMessage, policyVars))
	j.addReason(firstText(own, reason, vars))
	for _, m := range slices.Concat(enforced, own) {
		if m.binds() {
			j.Channel = cmp.Or(j.Channel, m.Channel)
		}
	}
	j.Channel = cmp.Or(j.Channel, ChannelOf(j.book.sources.Agent, j.book.sources.Ancestors))
	for _, m := range enforced {
		if m.binds() {
			j.addReason(m.reason.eval(policyVars))
			j.shortenExpiry(m.ExpiresAfter.Or(v1alpha1.MaxExpiry))
		}
	}
	if len(j.Reasons) == 0 && slices.Contains(j.Causes(), SourceDefault) && j.Action == Hold {
		j.addReason("No rule says that this tool is safe to run unasked.")
	}
}

// firstText prefers a rule that matched to one that holds because its `when` failed.
func firstText(matches []match, get func(*rule) text, vars *variables) string {
	for _, applies := range []func(match) bool{
		func(m match) bool { return m.matched },
		func(m match) bool { return m.err != nil && m.Approval.Holds() },
	} {
		for _, m := range matches {
			if applies(m) && get(m.rule).isSet() {
				return get(m.rule).eval(vars)
			}
		}
	}
	return ""
}

func (b *Rulebook) variables(call Call) *variables {
	agent, server := b.sources.Agent, b.sources.Server
	return &variables{
		args:      jsonAdapter{}.NativeToValue(call.Args.Value),
		tool:      celTool{Name: b.tool, Server: server.Name, Effect: string(b.effect), Labels: server.Labels},
		agent:     celObject{Name: agent.Name, Namespace: agent.Namespace, Labels: agent.Labels},
		run:       celObject{Name: call.RunName, Namespace: agent.Namespace, Labels: call.RunLabels},
		requester: celUser{Username: call.Requester.Username, Groups: call.Requester.Groups},
		context:   call.Context,
		redaction: newRedaction(call.Args, b.Redact()),
	}
}
