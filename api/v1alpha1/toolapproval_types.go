package v1alpha1

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ToolApprovalSpec is the exact call that waits. It never changes.
type ToolApprovalSpec struct {
	// tool is <server>.<tool>. In an approval that you create yourself, which
	// runs nothing, it is ask.<name>.
	// +kubebuilder:validation:MaxLength=400
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]+\.[A-Za-z0-9_./:-]+$`
	Tool string `json:"tool"`

	// args are the call's arguments: the JSON text that the tool will get, byte for byte.
	// +optional
	// +kubebuilder:validation:MaxLength=524288
	Args string `json:"args,omitempty"`

	// digest is the SHA-256 of tool, a newline and args. Admission stamps it.
	// +optional
	// +kubebuilder:validation:MaxLength=71
	Digest string `json:"digest,omitempty"`

	// toolDigest covers the tool's URL, schemas and header references. If they
	// change before the call starts, the call is refused.
	// +optional
	// +kubebuilder:validation:MaxLength=71
	ToolDigest string `json:"toolDigest,omitempty"`

	// effect says whether the tool changes anything.
	// +optional
	Effect Effect `json:"effect,omitempty"`

	// retry says whether the call is sent again if its outcome is lost.
	// +optional
	Retry Retry `json:"retry,omitempty"`

	// reason says why the call is held.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Reason string `json:"reason,omitempty"`

	// rejectMessage is what the model is told if the call is rejected with no reason.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	RejectMessage string `json:"rejectMessage,omitempty"`

	// approveLabel is the word for yes, such as Deploy.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ApproveLabel string `json:"approveLabel,omitempty"`

	// rejectLabel is the word for no, such as Hold back.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	RejectLabel string `json:"rejectLabel,omitempty"`

	// rules are the rules that held the call, such as "Agent/support rules[0]".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=512
	Rules []string `json:"rules,omitempty"`

	// redact names the arguments that are masked in logs, Events and exports.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=128
	Redact []string `json:"redact,omitempty"`

	// redactedTitle stands in for the title in logs, Events and chats, if a rule computed the title from a redacted argument.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	RedactedTitle string `json:"redactedTitle,omitempty"`

	// redactedReason does the same for the reason.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	RedactedReason string `json:"redactedReason,omitempty"`

	RequestSpec `json:",inline"`
}

// Verdict is a person's yes or no.
// +kubebuilder:validation:Enum=Approve;Reject
type Verdict string

// The values of Verdict.
const (
	Approve Verdict = "Approve"
	Reject  Verdict = "Reject"
)

// Scope says how far an approval reaches.
// +kubebuilder:validation:Enum=Call;Run
type Scope string

// The values of Scope.
const (
	ScopeCall Scope = "Call"
	ScopeRun  Scope = "Run"
)

// Decision is what a person sends to decide.
type Decision struct {
	// verdict is Approve or Reject.
	// +optional
	Verdict Verdict `json:"verdict,omitempty"`

	// reason is kept on record. A rejection's reason is also what the model is told.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Reason string `json:"reason,omitempty"`

	// scope is Call, the default, or Run, which also approves the run's later
	// calls to this tool that only Requester rules hold.
	// +optional
	Scope Scope `json:"scope,omitempty"`

	// uid is the metadata.uid of the approval that you read. With it, your
	// decision cannot land on another approval of the same name.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid,omitempty"`

	Proxy `json:",inline"`
}

// Vote is a decision on record.
type Vote struct {
	Caller `json:",inline"`

	// verdict is Approve or Reject.
	Verdict Verdict `json:"verdict"`

	// reason is the person's own words.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Reason string `json:"reason,omitempty"`

	// scope is Run when the tool was approved for the rest of the run.
	// +optional
	Scope Scope `json:"scope,omitempty"`

	// decidedAt is when the decision was admitted.
	DecidedAt metav1.Time `json:"decidedAt"`

	// admittedUnder is the UID of the webhook configuration that admitted the vote. A vote from under another does not count.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	AdmittedUnder types.UID `json:"admittedUnder,omitempty"`

	// via is "kubernetes" for the person's own request to the API server, or
	// ToolApproval/<name> for a call that an approval for the run covered.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Via string `json:"via,omitempty"`
}

// ExecutionState says what became of a call that was let through.
// +kubebuilder:validation:Enum=Started;Undelivered;Succeeded;Failed;Unknown;Refused
type ExecutionState string

// The values of ExecutionState.
const (
	ExecutionStarted     ExecutionState = "Started"
	ExecutionUndelivered ExecutionState = "Undelivered"
	ExecutionSucceeded   ExecutionState = "Succeeded"
	ExecutionFailed      ExecutionState = "Failed"
	ExecutionUnknown     ExecutionState = "Unknown"
	ExecutionRefused     ExecutionState = "Refused"
)

// Execution is the claim on a call, and then its outcome.
type Execution struct {
	// state is Started (claimed) or Undelivered (the tool was out of reach, and
	// it will be tried again), and then for good Succeeded, Failed, Unknown (it
	// may have acted) or Refused (it never ran).
	State ExecutionState `json:"state"`

	// claimID is unique to the attempt that holds the claim.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ClaimID string `json:"claimID,omitempty"`

	// attempts counts the claims so far.
	// +optional
	Attempts int32 `json:"attempts,omitempty"`

	// startedAt is when the call was last claimed.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// deadline is when another manager may take the claim for abandoned.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// finishedAt is when the final state was reached.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// message gives the cause of any state but Started and Succeeded.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Message string `json:"message,omitempty"`
}

// Finished reports whether there is an execution and its state is final.
func (e *Execution) Finished() bool {
	return e != nil && e.FinishedAt != nil
}

// End gives the execution, which may be nil, in a final state.
func (e *Execution) End(state ExecutionState, message string, now time.Time) *Execution {
	ended := *cmp.Or(e, &Execution{})
	ended.State, ended.Message, ended.FinishedAt, ended.Deadline = state, message, new(metav1.NewTime(now)), nil
	return &ended
}

// ToolApprovalStatus is the record of who decided and what became of the call.
type ToolApprovalStatus struct {
	RequestStatus `json:",inline"`

	// decision is how you decide, and the only field that you can set. It is
	// never stored: admission checks it and adds it to decisions under your name.
	// +optional
	Decision *Decision `json:"decision,omitempty"`

	// decisions are the votes, oldest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Decisions []Vote `json:"decisions,omitempty"`

	// execution says what became of the approved call.
	// +optional
	Execution *Execution `json:"execution,omitempty"`
}

// No write changes both spec and status, so a changed status spares the API server a comparison of specs, which is slow.

// ToolApproval is one tool call that waits for a person. Decide it with
// `kubectl approve NAME` or `kubectl reject NAME`.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.spec.runRef.name`
// +kubebuilder:printcolumn:name="Title",type=string,JSONPath=`.spec.title`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester.username`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Deciders",type=string,JSONPath=`.spec.deciders`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name="Call",type=string,JSONPath=`.status.execution.state`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Tool",type=string,JSONPath=`.spec.tool`,priority=1
// +kubebuilder:printcolumn:name="Run",type=string,JSONPath=`.spec.runRef.name`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,priority=1
// +kubebuilder:validation:XValidation:rule="self.status.phase != oldSelf.status.phase || (has(self.status.execution) && (!has(oldSelf.status.execution) || self.status.execution.state != oldSelf.status.execution.state)) || self.spec == oldSelf.spec",message="spec is immutable: what was shown is what runs"
// +kubebuilder:validation:XValidation:rule="!self.?status.?decision.hasValue()",message="status.decision is never stored; the Holdpoint webhook must consume it"
// +kubebuilder:validation:XValidation:rule="oldSelf.status.phase == 'Pending' || (self.status.phase == oldSelf.status.phase && has(self.status.decisions) == has(oldSelf.status.decisions) && (!has(self.status.decisions) || self.status.decisions == oldSelf.status.decisions) && has(self.status.resolvedAt) == has(oldSelf.status.resolvedAt) && (!has(self.status.resolvedAt) || self.status.resolvedAt == oldSelf.status.resolvedAt))",message="a resolved approval never changes"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status.execution) || (has(self.status.execution) && (oldSelf.status.execution.state in ['Started','Undelivered'] || self.status.execution == oldSelf.status.execution))",message="a claim is never removed, and a recorded outcome never changes"
type ToolApproval struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec is the exact call that waits. It never changes.
	Spec ToolApprovalSpec `json:"spec"`

	// status is the record of who decided and what became of the call.
	// +optional
	// +kubebuilder:default={phase: Pending, conditions: {{type: Resolved, status: "False", reason: Pending, message: "", lastTransitionTime: "1970-01-01T00:00:00Z"}, {type: Reconciling, status: "True", reason: Pending, message: "", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status ToolApprovalStatus `json:"status,omitzero"`
}

// ToolApprovalList is a list of ToolApprovals.
// +kubebuilder:object:root=true
type ToolApprovalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ToolApproval `json:"items"`
}

// Ref implements Request.
func (a *ToolApproval) Ref() RequestRef {
	return RequestRef{Kind: KindToolApproval, Name: a.Name, UID: a.UID}
}

// RequestSpec implements Request.
func (a *ToolApproval) RequestSpec() *RequestSpec { return &a.Spec.RequestSpec }

// RequestStatus implements Request.
func (a *ToolApproval) RequestStatus() *RequestStatus { return &a.Status.RequestStatus }

// IsAsk reports whether the approval only asks, with no call behind it.
func (a *ToolApproval) IsAsk() bool {
	server, _ := SplitTool(a.Spec.Tool)
	return server == AskServer
}

// IsLocal reports whether the call is one that its caller makes, once it is told to.
func (a *ToolApproval) IsLocal() bool {
	server, _ := SplitTool(a.Spec.Tool)
	return server == LocalServer
}

// CallDigest gives the value of spec.digest. A tool's name has no newline, so
// no two calls share the hashed text.
func CallDigest(tool, args string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(tool+"\n"+args)))
}

// ViaGrant starts the via of a vote that an approval for the rest of the run has given. That approval's name follows.
const ViaGrant = KindToolApproval + "/"
