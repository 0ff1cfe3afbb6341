package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Request is a ToolApproval or a ToolQuestion: something that waits for a person.
// +kubebuilder:object:generate=false
type Request interface {
	metav1.Object
	runtime.Object
	Ref() RequestRef
	RequestSpec() *RequestSpec
	RequestStatus() *RequestStatus
}

// ConsolePath is where the console shows a request.
func ConsolePath(request Request) string {
	page := map[string]string{KindToolApproval: "/approvals/", KindToolQuestion: "/questions/"}[request.Ref().Kind]
	return page + request.GetNamespace() + "/" + request.GetName()
}

// IsPending reports whether a request waits for a person.
func IsPending(request Request) bool { return request.RequestStatus().Phase == RequestPending }

// Settled reports whether nothing more can come of a request: it is resolved, and any call behind it has its outcome.
func Settled(request Request) bool {
	if approval, ok := request.(*ToolApproval); ok && approval.Status.Phase == RequestApproved {
		return approval.IsAsk() || approval.Status.Execution.Finished()
	}
	return !IsPending(request)
}

// RequestSpec is what approvals and questions share.
type RequestSpec struct {
	// runRef is the run that waits. When it ends, the request is cancelled.
	// +optional
	RunRef *RunRef `json:"runRef,omitempty"`

	// agentRef is the Agent that made the call.
	// +optional
	AgentRef *LocalRef `json:"agentRef,omitempty"`

	// callID is the call's id in the run's transcript.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	CallID string `json:"callID,omitempty"`

	// attempt counts, from 1, its caller's identical calls through the gateway. They share a callID.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Attempt int32 `json:"attempt,omitempty"`
	// calledAs is the name that the model used for the tool.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	CalledAs string `json:"calledAs,omitempty"`

	// sessionRef is the session of the run.
	// +optional
	SessionRef *LocalRef `json:"sessionRef,omitempty"`

	// title says in one line what is asked.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Title string `json:"title,omitempty"`

	// details say more, such as that an identical call may already have acted.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	Details string `json:"details,omitempty"`

	// context is the run's context.
	// +optional
	Context Context `json:"context,omitempty"`
	// channel is where people are told of the request, and can decide it.
	// +optional
	Channel *ChannelRef `json:"channel,omitempty"`

	Origin `json:",inline"`

	// requirements say who decides. All must be met, and a vote counts toward
	// each that it fits. When absent, the requester alone decides.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Requirements []Requirement `json:"requirements,omitempty"`

	// deciders is the requirements in words. Admission stamps it.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Deciders string `json:"deciders,omitempty"`

	// requestedAt is the time of creation, finer than metadata has it. Admission stamps it.
	// +optional
	RequestedAt metav1.MicroTime `json:"requestedAt,omitzero"`

	// expiresAfter is how long the request stays open, from 1s to 720h. When
	// absent, an approval gets 24h and a question does not expire.
	// +optional
	ExpiresAfter Duration `json:"expiresAfter,omitempty"`

	// expiresAt is when the request times out. Admission stamps it.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// Requirement is one rule's demand on who decides.
type Requirement struct {
	// source is what made the demand, such as ApprovalPolicy/big-refunds.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Source string `json:"source,omitempty"`

	// approval is Requester when approving the tool for the rest of the run
	// meets this requirement, and otherwise Always.
	// +optional
	Approval Approval `json:"approval,omitempty"`

	Approvers `json:",inline"`
}

// RequestPhase sums up where an approval or a question stands.
// +kubebuilder:validation:Enum=Pending;Approved;Rejected;Answered;TimedOut;Cancelled
type RequestPhase string

// The values of RequestPhase. All but Pending are final.
const (
	RequestPending   RequestPhase = "Pending"
	RequestApproved  RequestPhase = "Approved"
	RequestRejected  RequestPhase = "Rejected"
	RequestAnswered  RequestPhase = "Answered"
	RequestTimedOut  RequestPhase = "TimedOut"
	RequestCancelled RequestPhase = "Cancelled"
)

// RequestStatus is what the statuses of approvals and questions share.
type RequestStatus struct {
	// Damaged is true for a stored status that admission would have refused. It is read as Cancelled.
	Damaged bool `json:"-"`

	// phase is Pending, and then for good one of Approved or Rejected (an
	// approval), Answered (a question), TimedOut or Cancelled.
	// +optional
	Phase RequestPhase `json:"phase,omitempty"`

	// message says who has decided and who is still needed, or how the request ended.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Message string `json:"message,omitempty"`

	// resolvedAt is when the request left Pending.
	// +optional
	ResolvedAt *metav1.Time `json:"resolvedAt,omitempty"`

	// delivery says what the place in spec.channel has been told.
	// +optional
	Delivery *Delivery `json:"delivery,omitempty"`
	// escalation says the same of the place that the request escalates to.
	// +optional
	Escalation *Delivery `json:"escalation,omitempty"`
	// conditions hold Resolved, on an approval also Approved, and kstatus's
	// Reconciling (while pending) and Stalled (when the answer was not a yes).
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Caller is an Identity with all else that an access review takes.
type Caller struct {
	Identity `json:",inline"`

	// userUID is the user's UID, where the authenticator gives one.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	UserUID string `json:"userUID,omitempty"`

	// extra is what the authenticator added, such as a token's scopes.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Extra map[string]ExtraValue `json:"extra,omitempty"`
}

// ExtraValue is the list of values under one key of a user's extra.
// +listType=atomic
// +kubebuilder:validation:MaxItems=256
type ExtraValue []string

// Proxy is how the manager passes on a person's decision. Nobody else may set it.
type Proxy struct {
	// onBehalfOf is the person who decided. Only the manager may set it, and
	// every check then applies to that person.
	// +optional
	OnBehalfOf *Caller `json:"onBehalfOf,omitempty"`

	// via says how the decision reached the manager. Only the manager may set it.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Via string `json:"via,omitempty"`
}
