// Package audit is the record of who asked, who decided and what came of it:
// as JSON lines, as Kubernetes Events, and as an export from stored requests.
package audit

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Kind says what an entry records.
type Kind string

// The values of Kind.
const (
	// Verdict is what the gate made of a call.
	Verdict Kind = "verdict"
	// WouldHold is what a policy in Audit would have made of it.
	WouldHold Kind = "wouldHold"
	// Decision is one person's vote or answer.
	Decision Kind = "decision"
	// Resolution is a request that ended without a person: it timed out or was cancelled.
	Resolution Kind = "resolution"
	// Outcome is how a call that was let through ended.
	Outcome Kind = "outcome"
)

// Entry is one audit line.
type Entry struct {
	Time time.Time `json:"time"`
	// ID is the same when an entry is written twice, as it can be across a crash.
	ID   string `json:"id"`
	Kind Kind   `json:"event"`
	// Result is such as Hold, Approve, TimedOut or Succeeded.
	Result string `json:"result"`

	Namespace string `json:"namespace"`
	Agent     string `json:"agent,omitempty"`
	Run       string `json:"run,omitempty"`
	// Request is such as ToolApproval/refund-42-x7k2m.
	Request   string `json:"request,omitempty"`
	Requester string `json:"requester"`
	Tool      string `json:"tool"`
	Title     string `json:"title,omitempty"`
	Args      string `json:"args,omitempty"`
	// Digest is left out when arguments are redacted, since a short value could be guessed from it.
	Digest string `json:"digest,omitempty"`
	// Rules caused the verdict.
	Rules    []string `json:"rules,omitempty"`
	Deciders string   `json:"deciders,omitempty"`

	By     string   `json:"by,omitempty"`
	Groups []string `json:"groups,omitempty"`
	Via    string   `json:"via,omitempty"`
	Scope  string   `json:"scope,omitempty"`
	// Reason is the rule's, the person's or the tool's own words.
	Reason string `json:"reason,omitempty"`
}

// Entries tells a request's story so far, oldest first and redacted. A later
// version of the request gives the same entries and perhaps more.
func Entries(request v1alpha1.Request) []Entry {
	spec, status := request.RequestSpec(), request.RequestStatus()
	base := Entry{
		Namespace: request.GetNamespace(), Request: request.Ref().Kind + "/" + request.GetName(),
		Requester: spec.Requester.Username, Title: spec.Title, Deciders: spec.Deciders, Tool: transcript.AskQuestion,
	}
	if spec.AgentRef != nil {
		base.Agent = spec.AgentRef.Name
	}
	if spec.RunRef != nil {
		base.Run = spec.RunRef.Name
	}
	var redactor Redactor
	approval, _ := request.(*v1alpha1.ToolApproval)
	reason := ""
	if approval != nil {
		base.Tool, base.Digest, base.Rules = approval.Spec.Tool, approval.Spec.Digest, approval.Spec.Rules
		base.Title = cmp.Or(approval.Spec.RedactedTitle, spec.Title)
		reason = cmp.Or(approval.Spec.RedactedReason, approval.Spec.Reason)
		redactor = NewRedactor(approval.Spec.Args, approval.Spec.Redact)
	}

	var entries []Entry
	add := func(at time.Time, kind Kind, result, reason string) *Entry {
		entry := base
		entry.Time, entry.Kind, entry.Result, entry.Reason = at.UTC(), kind, result, reason
		entry.ID = fmt.Sprintf("%s/%d", request.GetUID(), len(entries))
		entries = append(entries, redactor.Apply(entry))
		return &entries[len(entries)-1]
	}
	if created := request.GetCreationTimestamp().Time; spec.Restored {
		add(created, Verdict, "Restored", "").By = spec.CreatedBy
	} else {
		add(created, Verdict, "Hold", reason).By = spec.CreatedBy
	}
	if approval != nil {
		for _, vote := range approval.Status.Decisions {
			entry := add(vote.DecidedAt.Time, Decision, string(vote.Verdict), vote.Reason)
			entry.By, entry.Groups, entry.Via, entry.Scope = vote.Username, vote.Groups, vote.Via, string(vote.Scope)
		}
	}
	if question, ok := request.(*v1alpha1.ToolQuestion); ok && status.Phase == v1alpha1.RequestAnswered {
		entry := add(status.ResolvedAt.Time, Decision, "Answer", answers(question))
		entry.By, entry.Groups, entry.Via = question.Status.AnsweredBy.Username, question.Status.AnsweredBy.Groups, question.Status.Via
	}
	if status.Phase == v1alpha1.RequestTimedOut || status.Phase == v1alpha1.RequestCancelled {
		add(status.ResolvedAt.Time, Resolution, string(status.Phase), status.Message)
	}
	if approval != nil && approval.Status.Execution.Finished() {
		execution := approval.Status.Execution
		add(execution.FinishedAt.Time, Outcome, string(execution.State), execution.Message)
	}
	return entries
}

func answers(question *v1alpha1.ToolQuestion) string {
	var given []string
	for _, answer := range question.Status.Answers {
		given = append(given, answer.QuestionID+"="+answer.Answer)
	}
	return strings.Join(given, "; ")
}

// Sentence tells an entry in words, for an Event.
func (e Entry) Sentence() string {
	var sentence string
	switch rules := strings.Join(e.Rules, ", "); {
	case e.Kind == Verdict && e.Result == "Hold":
		sentence = fmt.Sprintf("%q waits for %s", e.Title, e.Deciders)
	case e.Kind == Decision:
		verb := map[string]string{"Approve": "approved", "Reject": "rejected", "Answer": "answered"}[e.Result]
		sentence = fmt.Sprintf("%s %s %q", e.By, verb, e.Title)
		if e.Scope != "" {
			sentence += " and the tool for the rest of the run"
		}
		if strings.HasPrefix(e.Via, v1alpha1.KindToolApproval) {
			sentence += " beforehand, in " + e.Via
		}
	case rules != "" && e.Request == "":
		sentence = fmt.Sprintf("%s: %s by %s", e.Tool, e.Result, rules)
	default:
		sentence = e.Tool + ": " + e.Result
	}
	if e.Reason != "" {
		sentence += " (" + e.Reason + ")"
	}
	return sentence
}
