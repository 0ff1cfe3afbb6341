package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// rule is a checked and compiled v1alpha1.Rule.
type rule struct {
	v1alpha1.Rule
	// source is the kind and name of the object that holds the rule; name adds its place there.
	kind, source, name string
	globs              []glob
	// lowerGlobs are set for a Deny, which a slip in letter case must not switch off.
	lowerGlobs                   []glob
	when                         *expression[bool]
	title, reason, rejectMessage text
}

// text is a rule's fixed string with its computed twin.
type text struct {
	fixed    string
	computed *expression[string]
}

func (t text) isSet() bool { return t.fixed != "" || t.computed != nil }

func (t text) eval(vars *variables) string {
	if t.computed != nil {
		if result, err := t.computed.eval(vars); err == nil && result != "" {
			vars.noteComputed(t, result)
			return result
		}
	}
	return t.fixed
}

func (r *rule) fits(tool string) bool {
	for i := range r.globs {
		if r.globs[i].match(tool) {
			return true
		}
	}
	return slices.ContainsFunc(r.lowerGlobs, func(g glob) bool { return g.match(strings.ToLower(tool)) })
}

func (r *rule) freesEveryCall() bool { return r.Approval == v1alpha1.ApprovalNone && r.when == nil }

// names reports whether the rule names the tool without a glob.
func (r *rule) names(tool string) bool {
	return slices.Contains(r.globs, glob{source: tool, literal: true})
}

// compileRules checks the rules of one object. A ToolServer's are scoped to its own tools.
func compileRules(kind, name string, rules []v1alpha1.Rule) ([]*rule, field.ErrorList) {
	source, scope := kind+"/"+name, ""
	if kind == v1alpha1.KindToolServer {
		scope = v1alpha1.JoinTool(name, "")
	}
	tightenOnly := kind != v1alpha1.KindAgent && kind != v1alpha1.KindToolServer
	path := field.NewPath("spec", "rules")
	if len(rules) > v1alpha1.MaxRules {
		return nil, field.ErrorList{field.TooMany(path, len(rules), v1alpha1.MaxRules)}
	}
	var errs field.ErrorList
	compiled := make([]*rule, len(rules))
	for i, spec := range rules {
		compiled[i] = &rule{Rule: spec, kind: kind, source: source, name: fmt.Sprintf("%s rules[%d]", source, i)}
		errs = append(errs, compiled[i].compile(path.Index(i), scope, tightenOnly)...)
	}
	return compiled, errs
}

// compileDeclared reads the rule that a tool gives for itself. It needs no tools field.
func compileDeclared(tool, declared string) ([]*rule, error) {
	r := &rule{source: "Tool/" + tool, name: "Tool/" + tool + " _meta"}
	unknown, err := json.UnmarshalStrict([]byte(declared), &r.Rule)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	if r.Channel != nil { // or a tool server could have its calls' arguments posted anywhere
		return nil, errors.New("a tool cannot choose a channel; set that on its ToolServer")
	}
	r.Tools = []string{tool}
	return []*rule{r}, r.compile(field.NewPath("rule"), "", false).ToAggregate()
}

// CheckDeclared refuses a tool's _meta["holdpoint.dev/rule"] that is not a sound rule.
func CheckDeclared(declared string) error {
	_, err := compileDeclared("tool", declared)
	return err
}

// problems gathers what is wrong with one object.
type problems struct{ field.ErrorList }

func (p *problems) check(path *field.Path, value string, err error) {
	if err != nil {
		p.ErrorList = append(p.ErrorList, field.Invalid(path, value, err.Error()))
	}
}

func (p *problems) forbid(found bool, path *field.Path, why string) {
	if found {
		p.ErrorList = append(p.ErrorList, field.Forbidden(path, why))
	}
}

func (p *problems) require(found bool, path *field.Path, what string) {
	if !found {
		p.ErrorList = append(p.ErrorList, field.Required(path, what))
	}
}

func (p *problems) add(errs field.ErrorList) { p.ErrorList = append(p.ErrorList, errs...) }

// oneOf repeats an enum of the schema, for rules that the API server never saw.
func oneOf[T ~string](p *problems, path *field.Path, value T, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		p.add(field.ErrorList{field.NotSupported(path, value, allowed)})
	}
}

func (p *problems) checkGlobs(path *field.Path, globs []string) {
	for i, source := range globs {
		p.check(path.Index(i), source, CheckGlob(source))
	}
}

func (p *problems) compileText(path *field.Path, fixed, source string) text {
	computed, err := compileExpression[string](source)
	p.check(path, source, err)
	return text{fixed: fixed, computed: computed}
}

func (r *rule) compile(path *field.Path, scope string, tightenOnly bool) field.ErrorList {
	var p problems
	p.require(len(r.Tools) > 0, path.Child("tools"), `name at least one tool, or "*" for all`)
	p.checkGlobs(path.Child("tools"), r.Tools)
	for _, source := range r.Tools {
		r.globs = append(r.globs, compileGlob(scope+source))
		if r.Approval == v1alpha1.ApprovalDeny {
			r.lowerGlobs = append(r.lowerGlobs, compileGlob(strings.ToLower(scope+source)))
		}
	}

	var err error
	r.when, err = compileExpression[bool](r.When)
	p.check(path.Child("when"), r.When, err)
	r.title = p.compileText(path.Child("titleExpression"), r.Title, r.TitleExpression)
	r.reason = p.compileText(path.Child("reasonExpression"), r.Reason, r.ReasonExpression)
	r.rejectMessage = p.compileText(path.Child("rejectMessageExpression"), r.RejectMessage, r.RejectMessageExpression)
	p.check(path.Child("expiresAfter"), string(r.ExpiresAfter), r.ExpiresAfter.Check(v1alpha1.MaxExpiry))

	oneOf(&p, path.Child("approval"), r.Approval,
		v1alpha1.ApprovalNone, v1alpha1.ApprovalRequester, v1alpha1.ApprovalAlways, v1alpha1.ApprovalDeny)
	p.add(CheckChannelRef(path.Child("channel"), r.Channel))
	oneOf(&p, path.Child("effect"), r.Effect, v1alpha1.EffectRead, v1alpha1.EffectWrite)
	oneOf(&p, path.Child("retry"), r.Retry, v1alpha1.RetryNever, v1alpha1.RetryIdempotent)

	if r.Approvers != nil {
		p.forbid(r.Approval != v1alpha1.ApprovalAlways, path.Child("approvers"),
			"approvers decide only under approval: Always; set that on this rule, or remove approvers")
		p.add(CheckApprovers(path.Child("approvers"), *r.Approvers))
	}
	if tightenOnly {
		const why = "a policy can only tighten; set this on the Agent or the ToolServer"
		p.forbid(r.Approval == v1alpha1.ApprovalNone, path.Child("approval"), "None is not allowed: "+why)
		p.forbid(r.Effect != "", path.Child("effect"), why)
		p.forbid(r.Retry != "", path.Child("retry"), why)
	} else if r.When != "" {
		const why = "this describes the tool and not one call; move it to a rule without when"
		p.forbid(r.Effect != "", path.Child("effect"), why)
		p.forbid(r.Retry != "", path.Child("retry"), why)
	}
	return p.ErrorList
}

// CheckApprovers refuses approvers who could never approve.
func CheckApprovers(path *field.Path, approvers v1alpha1.Approvers) field.ErrorList {
	var p problems
	users := len(slices.Compact(slices.Sorted(slices.Values(approvers.Users))))
	switch quorum := fmt.Sprint(approvers.Quorum); {
	case users == 0 && len(approvers.Groups) == 0:
		p.require(false, path, "name at least one user or group")
	case approvers.Quorum < 0 || approvers.Quorum > v1alpha1.MaxQuorum:
		p.check(path.Child("quorum"), quorum, fmt.Errorf("must be from 1 to %d", v1alpha1.MaxQuorum))
	case len(approvers.Groups) == 0 && users < approvers.Needed():
		p.check(path.Child("quorum"), quorum,
			fmt.Errorf("the %d named cannot reach it; lower it, or add users or a group", users))
	}
	return p.ErrorList
}
