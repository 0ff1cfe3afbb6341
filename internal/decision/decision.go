// Package decision says what a decision or an answer does to a request: it
// gives the next status, or a refusal with the cause and the cure. It has no
// client and no clock; the admission webhook brings it the facts.
package decision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Facts are what admission knows when a decision or an answer arrives.
type Facts struct {
	// Who is the person, as the API server or the manager vouches for them.
	Who v1alpha1.Caller
	Via string
	Now time.Time
	// MayApprove says whether Who holds the "approve" verb on the tool.
	MayApprove bool
	// Admission says which of the stored votes count, and stamps the new vote.
	Admission Admission
	// RunEnded says why the request's run can go no further, and is empty if it can.
	RunEnded string
}

// Fault sorts refusals by what the caller can do about them.
type Fault int

// The values of Fault.
const (
	// Malformed is a patch to write differently.
	Malformed Fault = iota
	// Forbidden is a matter for someone else.
	Forbidden
	// TooLate is a matter that is already settled.
	TooLate
)

// Refusal is why nothing was recorded.
type Refusal struct {
	Fault   Fault
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse makes a Refusal.
func Refuse(fault Fault, format string, args ...any) error {
	return &Refusal{Fault: fault, Message: display.Line(fmt.Sprintf(format, args...))}
}

// RightPatch shows the one status patch that a person may send to a request.
func RightPatch(request v1alpha1.Request) string {
	command, status := "approve", `{"decision":{"verdict":"Approve","reason":"checked"}}`
	if question, ok := request.(*v1alpha1.ToolQuestion); ok {
		first := question.Spec.Questions[0]
		command = "answer"
		status = fmt.Sprintf(`{"response":{"answers":[{"questionID":%q,"answer":%[2]q,"choice":%[2]q}]}}`,
			display.Clip(first.ID, 64), display.Clip(first.Choices[0].Value, 64))
	}
	return fmt.Sprintf(`use "kubectl %s", or: kubectl patch %s %s -n %s --subresource=status --type=merge -p '{"status":%s}'`,
		command, strings.ToLower(request.Ref().Kind), request.GetName(), request.GetNamespace(), status)
}

// Decide gives an approval's status after one more decision.
func Decide(approval *v1alpha1.ToolApproval, d v1alpha1.Decision, facts Facts) (v1alpha1.ToolApprovalStatus, error) {
	d.Reason = strings.TrimSpace(d.Reason)
	if v1alpha1.IsPending(approval) { // so that those whose votes no longer count can vote again
		approval = approval.DeepCopy()
		approval.Status.Decisions = facts.Admission.Admitted(approval)
	}
	if err := checkForm(approval, d); err != nil {
		return approval.Status, err
	}
	if err := checkOpen(approval, d.UID, facts); err != nil {
		return approval.Status, err
	}
	if err := CheckDecider(approval, d.Verdict, facts.Who.Identity, facts.MayApprove); err != nil {
		return approval.Status, err
	}

	next := *approval.Status.DeepCopy()
	vote := v1alpha1.Vote{Caller: withoutCredentials(facts.Who), AdmittedUnder: facts.Admission.Configuration,
		Verdict: d.Verdict, Reason: d.Reason, DecidedAt: stamp(facts.Now), Via: facts.Via}
	if d.Scope == v1alpha1.ScopeRun {
		vote.Scope = d.Scope
	}
	next.Decisions = append(next.Decisions, vote)
	unmet := Unmet(approval.Spec.Requirements, next.Decisions, approval.Spec.Requester)
	switch approvedBy := "approved by " + display.List(Approvers(next.Decisions), "and"); {
	case d.Verdict == v1alpha1.Reject:
		resolve(&next.RequestStatus, v1alpha1.KindToolApproval, v1alpha1.RequestRejected, "rejected by "+vote.Username, facts.Now)
	case len(unmet) == 0:
		resolve(&next.RequestStatus, v1alpha1.KindToolApproval, v1alpha1.RequestApproved, approvedBy, facts.Now)
	case len(next.Decisions) >= v1alpha1.MaxDecisions/2 && sameNeeds(approval, unmet):
		return approval.Status, Refuse(Forbidden, "your vote is not needed; it waits for %s", Describe(unmet...))
	default:
		next.Message = display.Summary(approvedBy+"; still needs "+Describe(unmet...), v1alpha1.MaxMessageLength)
	}
	return next, nil
}

// sameNeeds reports whether a vote brought the approval no closer.
func sameNeeds(approval *v1alpha1.ToolApproval, unmet []v1alpha1.Requirement) bool {
	before := Unmet(approval.Spec.Requirements, approval.Status.Decisions, approval.Spec.Requester)
	return slices.EqualFunc(before, unmet, func(a, b v1alpha1.Requirement) bool { return a.Quorum == b.Quorum })
}

// DefaultRejectText is for a rejection for which neither the person nor a rule gave a reason.
const DefaultRejectText = "This call was rejected, and was not run."

// RejectText is what the caller is told of a rejected call.
func RejectText(approval *v1alpha1.ToolApproval) string {
	votes := approval.Status.Decisions
	return cmp.Or(votes[len(votes)-1].Reason, approval.Spec.RejectMessage, DefaultRejectText)
}

// ApproversNote returns the reasons that were given with approvals, for the model, or "" if there are none. It names nobody.
func ApproversNote(votes []v1alpha1.Vote) string {
	var lines []string
	for _, vote := range votes {
		if vote.Verdict == v1alpha1.Approve && vote.Reason != "" && !strings.HasPrefix(vote.Via, v1alpha1.ViaGrant) {
			lines = append(lines, "[The person who approved this call added: "+vote.Reason+"]")
		}
	}
	return strings.Join(lines, "\n")
}

// Approvers names those who voted to approve.
func Approvers(votes []v1alpha1.Vote) []string {
	var names []string
	for _, vote := range votes {
		if vote.Verdict == v1alpha1.Approve {
			names = append(names, vote.Username)
		}
	}
	return names
}

// checkForm repeats the schema's checks, which never see a field that admission consumes.
func checkForm(approval *v1alpha1.ToolApproval, d v1alpha1.Decision) error {
	switch {
	case d.Verdict != v1alpha1.Approve && d.Verdict != v1alpha1.Reject:
		return Refuse(Malformed, "status.decision.verdict must be Approve or Reject, and is %q; %s",
			display.Clip(string(d.Verdict), 32), RightPatch(approval))
	case utf8.RuneCountInString(d.Reason) > v1alpha1.MaxMessageLength:
		return Refuse(Malformed, "the reason is longer than %d characters; shorten it", v1alpha1.MaxMessageLength)
	case d.Scope == "" || d.Scope == v1alpha1.ScopeCall:
		return nil
	case d.Scope != v1alpha1.ScopeRun:
		return Refuse(Malformed, "status.decision.scope must be Call or Run, and is %q", display.Clip(string(d.Scope), 32))
	case d.Verdict != v1alpha1.Approve:
		return Refuse(Malformed, "scope Run goes only with Approve; reject this call without it, or stop the run")
	case approval.IsAsk() || !CoverableForRun(&approval.Spec.RequestSpec):
		return Refuse(Malformed, "only a run's call that Requester rules alone hold can be approved for the rest of the run; "+
			"approve this call by itself")
	}
	return nil
}

// checkOpen refuses anything sent to a request that can no longer be resolved by a person.
func checkOpen(request v1alpha1.Request, shown types.UID, facts Facts) error {
	spec, status := request.RequestSpec(), request.RequestStatus()
	switch {
	case shown != "" && shown != request.GetUID():
		return Refuse(TooLate, "the one that you read was deleted, and this is another of the same name; read it again first")
	case status.Phase != v1alpha1.RequestPending:
		return Refuse(TooLate, "it is already %s (%s), and that is final", status.Phase, status.Message)
	case spec.Restored:
		return Refuse(TooLate, "it was restored from a copy, so it is being cancelled; start a new run")
	case Expired(spec, facts.Now):
		return Refuse(TooLate, "it expired at %s; start a new run if it is still wanted", spec.ExpiresAt.UTC().Format(time.RFC3339))
	case facts.RunEnded != "":
		return Refuse(TooLate, "its run %s, so it is being cancelled; start a new run if it is still wanted", facts.RunEnded)
	}
	return nil
}

// CheckDecider refuses a vote by someone who may not cast it.
func CheckDecider(approval *v1alpha1.ToolApproval, verdict v1alpha1.Verdict, who v1alpha1.Identity, mayApprove bool) error {
	spec := &approval.Spec.RequestSpec
	switch {
	case verdict == v1alpha1.Reject && who.Username == spec.Requester.Username && !who.IsServiceAccount():
		return nil
	case slices.Contains(Approvers(approval.Status.Decisions), who.Username):
		return Refuse(TooLate, "%s has already approved, and one person is one vote; it waits for %s",
			who.Username, StillNeeded(approval))
	case !FitsAny(spec, who):
		return Refuse(Forbidden, "%s may not decide it; it waits for %s", who.Username, StillNeeded(approval))
	case !mayApprove:
		return Refuse(Forbidden, `%s lacks the "approve" verb on tool %s in namespace %s; `+
			"ask an administrator for the holdpoint-user role", who.Username, approval.Spec.Tool, approval.Namespace)
	}
	return nil
}

// Expired reports whether a request's time is up.
func Expired(spec *v1alpha1.RequestSpec, now time.Time) bool {
	return spec.ExpiresAt != nil && !now.Before(spec.ExpiresAt.Time)
}

// TimeOut ends a pending request that nobody resolved in time.
func TimeOut(request v1alpha1.Request, now time.Time) {
	resolve(request.RequestStatus(), request.Ref().Kind, v1alpha1.RequestTimedOut,
		"not resolved within "+string(request.RequestSpec().ExpiresAfter), now)
}

// Cancel ends a pending request that nothing waits for any more.
func Cancel(request v1alpha1.Request, why string, now time.Time) {
	resolve(request.RequestStatus(), request.Ref().Kind, v1alpha1.RequestCancelled, why, now)
}

func resolve(status *v1alpha1.RequestStatus, kind string, phase v1alpha1.RequestPhase, message string, now time.Time) {
	at := stamp(now)
	status.Phase, status.Message, status.ResolvedAt = phase, display.Summary(message, v1alpha1.MaxMessageLength), &at
	status.Conditions = nil
	set := func(condition string, value metav1.ConditionStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: condition, Status: value, Reason: string(phase), Message: status.Message, LastTransitionTime: at,
		})
	}
	set(v1alpha1.ConditionResolved, metav1.ConditionTrue)
	switch {
	case phase == v1alpha1.RequestApproved:
		set(v1alpha1.ConditionApproved, metav1.ConditionTrue)
	case kind == v1alpha1.KindToolApproval:
		set(v1alpha1.ConditionApproved, metav1.ConditionFalse)
		set(v1alpha1.ConditionStalled, metav1.ConditionTrue)
	case phase != v1alpha1.RequestAnswered:
		set(v1alpha1.ConditionStalled, metav1.ConditionTrue)
	}
}

// stamp is a time as the API stores it.
func stamp(now time.Time) metav1.Time { return metav1.NewTime(now.Truncate(time.Second)) }
