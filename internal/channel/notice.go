package channel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Notice is a request as a chat may show it, with redacted arguments masked in all of its text.
// That text is still its authors' own: a chat must make it inert. Its JSON is the data of a webhook's event.
type Notice struct {
	Kind string `json:"kind"`
	// Request is <namespace>/<name>.
	Request string    `json:"request"`
	UID     types.UID `json:"uid"`
	To      string    `json:"to,omitempty"`
	Thread  string    `json:"thread,omitempty"`
	// Escalated is true in the place that the request has escalated to.
	Escalated bool `json:"escalated,omitempty"`

	Title        string              `json:"title"`
	Details      string              `json:"details,omitempty"`
	Tool         string              `json:"tool,omitempty"`
	Effect       v1alpha1.Effect     `json:"effect,omitempty"`
	Args         string              `json:"args,omitempty"`
	Reason       string              `json:"reason,omitempty"`
	ApproveLabel string              `json:"approveLabel,omitempty"`
	RejectLabel  string              `json:"rejectLabel,omitempty"`
	Questions    []v1alpha1.Question `json:"questions,omitempty"`
	Requester    string              `json:"requester"`
	Agent        string              `json:"agent,omitempty"`
	Context      map[string]string   `json:"context,omitempty"`
	ExpiresAt    time.Time           `json:"expiresAt,omitzero"`
	// URL is the request's page in the console, if the manager knows its own address.
	URL string `json:"url,omitempty"`

	Phase v1alpha1.RequestPhase `json:"phase"`
	// Progress says who has decided, and who is still needed.
	Progress   string                  `json:"progress"`
	ResolvedAt time.Time               `json:"resolvedAt,omitzero"`
	Outcome    v1alpha1.ExecutionState `json:"outcome,omitempty"`

	// Stage is what a Delivery records once this notice has been shown.
	Stage string `json:"-"`
	// Needed are the requirements that are still open, and Excluded those who cannot help meet them.
	Needed   []v1alpha1.Requirement `json:"-"`
	Excluded []string               `json:"-"`
}

// NoticeOf describes a request for the place in its spec.channel, or with escalated for the place that it escalates to.
func NoticeOf(request v1alpha1.Request, escalated bool, consoleURL string) Notice {
	spec, status := request.RequestSpec(), request.RequestStatus()
	n := Notice{
		Kind: request.Ref().Kind, Request: request.GetNamespace() + "/" + request.GetName(), UID: request.GetUID(),
		To: spec.Channel.To, Thread: spec.Channel.Thread, Escalated: escalated,
		Requester: spec.Requester.Username, Phase: status.Phase, Progress: cmp.Or(status.Message, "waits for "+spec.Deciders),
		Context: map[string]string{}, Needed: spec.Requirements, Stage: stageOf(request),
	}
	if escalated {
		n.To, n.Thread = spec.Channel.Escalate.To, ""
	}
	if consoleURL != "" {
		n.URL = strings.TrimSuffix(consoleURL, "/") + v1alpha1.ConsolePath(request)
	}
	if spec.AgentRef != nil {
		n.Agent = spec.AgentRef.Name
	}
	if spec.ExpiresAt != nil {
		n.ExpiresAt = spec.ExpiresAt.UTC()
	}
	if status.ResolvedAt != nil {
		n.ResolvedAt = status.ResolvedAt.UTC()
	}
	var redactor audit.Redactor
	title := spec.Title
	switch request := request.(type) {
	case *v1alpha1.ToolApproval:
		redactor = audit.NewRedactor(request.Spec.Args, request.Spec.Redact)
		n.addApproval(request, redactor)
		title = cmp.Or(request.Spec.RedactedTitle, title)
	case *v1alpha1.ToolQuestion:
		n.Questions = request.Spec.Questions
		for _, answer := range request.Status.Answers {
			n.Progress += "; " + answer.QuestionID + ": " + answer.Answer
		}
	}
	n.Title = redactor.Scrub(title)
	n.Details = redactor.Scrub(spec.Details)
	for key, value := range spec.Context {
		n.Context[key] = redactor.Scrub(value)
	}
	return n
}

func (n *Notice) addApproval(approval *v1alpha1.ToolApproval, redactor audit.Redactor) {
	spec, votes := approval.Spec, approval.Status.Decisions
	n.Tool = spec.Tool
	n.Effect = spec.Effect
	n.Args = redactor.Args()
	n.Reason = redactor.Scrub(cmp.Or(spec.RedactedReason, spec.Reason))
	n.ApproveLabel = cmp.Or(strings.TrimSpace(spec.ApproveLabel), "Approve")
	n.RejectLabel = cmp.Or(strings.TrimSpace(spec.RejectLabel), "Reject")
	n.Needed = decision.Unmet(spec.Requirements, votes, spec.Requester)
	n.Excluded = decision.Approvers(votes)
	if n.Phase == v1alpha1.RequestRejected && votes[len(votes)-1].Reason != "" {
		n.Progress += ": " + redactor.Scrub(votes[len(votes)-1].Reason)
	}
	if execution := approval.Status.Execution; execution.Finished() {
		n.Outcome = execution.State
	}
}

// Open reports whether the request can still be decided.
func (n Notice) Open() bool { return n.Phase == v1alpha1.RequestPending }

// stageOf returns a value that changes whenever the request's message must change: at each vote, at the resolution and at the outcome.
func stageOf(request v1alpha1.Request) string {
	stage := string(request.RequestStatus().Phase)
	switch approval, ok := request.(*v1alpha1.ToolApproval); {
	case ok && approval.Status.Phase == v1alpha1.RequestPending:
		return fmt.Sprint(stage, "/", len(approval.Status.Decisions))
	case ok && approval.Status.Execution.Finished():
		return stage + "/" + string(approval.Status.Execution.State)
	}
	return stage
}

// Facts are the lines that a person needs beside the title and the arguments.
func (n Notice) Facts() []string {
	var lines []string
	add := func(name, value string) {
		if value != "" {
			lines = append(lines, name+": "+display.Summary(value, 500))
		}
	}
	add("Tool", n.Tool)
	add("Effect", map[v1alpha1.Effect]string{v1alpha1.EffectRead: "it changes nothing", v1alpha1.EffectWrite: "it may change something"}[n.Effect])
	add("Why held", n.Reason)
	add("Requester", n.Requester)
	add("Agent", n.Agent)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(n.Context)) {
		pairs = append(pairs, key+"="+n.Context[key])
	}
	add("Context", strings.Join(pairs, ", "))
	return lines
}

var outcomes = map[v1alpha1.ExecutionState]string{
	v1alpha1.ExecutionSucceeded: "The call succeeded.", v1alpha1.ExecutionFailed: "The call failed.",
	v1alpha1.ExecutionRefused: "The call was refused, and did not run.", v1alpha1.ExecutionUnknown: "The call's outcome is unknown: check at the tool.",
}

// StatusText says who has decided and when, and how the call ended.
func (n Notice) StatusText() string {
	if n.Open() {
		return "Pending: " + display.Summary(n.Progress, 1000)
	}
	return strings.TrimSpace(fmt.Sprintf("%s at %s: %s\n%s", n.Phase, Clock(n.ResolvedAt), display.Summary(n.Progress, 1000), outcomes[n.Outcome]))
}

// Clock writes a time for people in any zone.
func Clock(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 UTC") }

// ShowCommand prints the whole request.
func (n Notice) ShowCommand() string {
	namespace, name, _ := strings.Cut(n.Request, "/")
	return "holdpoint show " + name + " -n " + namespace
}
