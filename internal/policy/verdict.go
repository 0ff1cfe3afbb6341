package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// Action is what happens to a call. The zero value is none of them, so it runs nothing.
type Action string

// The values of Action.
const (
	Run  Action = "Run"
	Hold Action = "Hold"
	Deny Action = "Deny"
)

// The sources of holds that no rule makes.
const (
	SourceDefault = "default"
	SourceHook    = "hook"
	SourceRepeat  = "repeat"
)

// Step is one rule's part in a verdict.
type Step struct {
	// Rule is such as "Agent/support rules[0]", or a source above.
	Rule string `json:"rule"`
	// Outcome says in words what the rule did.
	Outcome string `json:"outcome"`
	// Action is set when the rule ran, held or denied the call.
	Action Action `json:"action,omitempty"`
}

// Verdict is what the rules make of a call.
type Verdict struct {
	Action Action          `json:"verdict"`
	Effect v1alpha1.Effect `json:"effect"`
	Retry  v1alpha1.Retry  `json:"retry"`

	// These six are set for a hold.
	Channel      *v1alpha1.ChannelRef   `json:"channel,omitempty"`
	Requirements []v1alpha1.Requirement `json:"requirements,omitempty"`
	Title        string                 `json:"title,omitempty"`
	Reasons      []string               `json:"reasons,omitempty"`
	Details      []string               `json:"details,omitempty"`
	ExpiresAfter v1alpha1.Duration      `json:"expiresAfter,omitempty"`

	// RejectMessage is what the caller is told of a denial, or of a rejection with no reason.
	RejectMessage string `json:"rejectMessage,omitempty"`
	// Steps are the rules whose globs fit, in the order applied.
	Steps []Step `json:"steps"`
	// WouldHold are the rules of policies in Audit that would have held or denied the call.
	WouldHold []Step `json:"wouldHold,omitempty"`

	redaction *redaction

	// Forbidden is true when a Deny rule matched, and not just when nobody could approve.
	Forbidden bool `json:"-"`

	// waived is true when the requester's own right stands in for any approval.
	waived    bool
	requester v1alpha1.Identity
	// fallback stands in for a requester that is a service account.
	fallback *v1alpha1.Approvers
	// ownExpiry is the agent's own, which also stands for holds that set none.
	ownExpiry time.Duration
}

// Waived returns a verdict that runs a call with nobody asked, and that nothing holds afterwards. source names the right that allows this.
func Waived(source string, verdict Verdict) Verdict {
	return Verdict{Action: Run, Effect: verdict.Effect, Retry: verdict.Retry, Steps: []Step{{source, "needs no approval", Run}}, waived: true}
}

// Causes names the rules that made the verdict what it is.
func (v *Verdict) Causes() []string {
	var causes []string
	for _, step := range v.Steps {
		if step.Action == v.Action && !slices.Contains(causes, step.Rule) {
			causes = append(causes, step.Rule)
		}
	}
	return causes
}

// HoldForHook adds the hold that a hook asked for.
func (v *Verdict) HoldForHook(reason, rejectMessage string) {
	v.addReason(reason)
	if v.RejectMessage == "" {
		v.RejectMessage = rejectMessage
	}
	v.hold(demand{rule: SourceHook, source: SourceHook, approval: v1alpha1.ApprovalAlways}, "asks for approval")
}

// HoldAsRepeat makes sure that a person sees a call which may already have acted.
func (v *Verdict) HoldAsRepeat() {
	v.Details = append(v.Details, "An earlier identical call ended with an unknown outcome. "+
		"It may already have acted: check before you approve this one.")
	for i := range v.Requirements {
		v.Requirements[i].Approval = v1alpha1.ApprovalAlways
	}
	if v.Action == Run && !v.waived {
		v.hold(demand{rule: SourceRepeat, source: SourceRepeat, approval: v1alpha1.ApprovalAlways},
			"an identical call ended Unknown")
	}
}

// demand is a hold before it is fitted to the requester.
type demand struct {
	rule, source string
	approval     v1alpha1.Approval
	approvers    *v1alpha1.Approvers
	expiresAfter v1alpha1.Duration
}

func (v *Verdict) hold(d demand, why string) {
	requirement, err := decision.Require(d.source, d.approval, d.approvers, v.requester, v.fallback)
	if err == nil {
		v.addRequirement(requirement)
		err = decision.Decidable(v.Requirements, v.requester)
	}
	if err != nil {
		v.deny(d.rule, why+": "+err.Error(), "This call needs an approval that nobody can give: "+err.Error()+".")
		return
	}
	v.Steps = append(v.Steps, Step{d.rule, why + ": holds for " + decision.Describe(requirement), Hold})
	if v.Action != Deny {
		v.Action = Hold
	}
	v.shortenExpiry(d.expiresAfter.Or(v.ownExpiry))
}

func (v *Verdict) addRequirement(next v1alpha1.Requirement) {
	for i := range v.Requirements {
		if have := &v.Requirements[i]; sameApprovers(have.Approvers, next.Approvers) {
			if next.Approval == v1alpha1.ApprovalAlways && have.Approval != next.Approval {
				*have = next
			}
			return
		}
	}
	v.Requirements = append(v.Requirements, next)
}

func sameApprovers(a, b v1alpha1.Approvers) bool {
	return slices.Equal(a.Users, b.Users) && slices.Equal(a.Groups, b.Groups) &&
		a.Needed() == b.Needed() && a.ExcludeRequester == b.ExcludeRequester
}

func (v *Verdict) shortenExpiry(limit time.Duration) {
	v.ExpiresAfter = v1alpha1.DurationOf(min(limit, v.ExpiresAfter.Or(v1alpha1.MaxExpiry)))
}

func (v *Verdict) deny(rule, outcome, message string) {
	v.Steps = append(v.Steps, Step{rule, outcome, Deny})
	if !v.Forbidden {
		v.Action, v.RejectMessage = Deny, message
	}
}

func (v *Verdict) addReason(reason string) {
	if reason != "" && !slices.Contains(v.Reasons, reason) {
		v.Reasons = append(v.Reasons, reason)
	}
}

func (v *Verdict) note(rule, format string, args ...any) {
	v.Steps = append(v.Steps, Step{Rule: rule, Outcome: fmt.Sprintf(format, args...)})
}
