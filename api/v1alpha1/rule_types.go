package v1alpha1

// Approval is what a rule asks for before a call runs.
// +kubebuilder:validation:Enum=None;Requester;Always;Deny
type Approval string

// The values of Approval.
const (
	ApprovalNone      Approval = "None"
	ApprovalRequester Approval = "Requester"
	ApprovalAlways    Approval = "Always"
	ApprovalDeny      Approval = "Deny"
)

// Holds reports whether a person is asked.
func (a Approval) Holds() bool { return a == ApprovalRequester || a == ApprovalAlways }

// Effect says whether a tool changes anything.
// +kubebuilder:validation:Enum=Read;Write
type Effect string

// The values of Effect.
const (
	EffectRead  Effect = "Read"
	EffectWrite Effect = "Write"
)

// Retry says whether a call whose outcome was lost may be sent again.
// +kubebuilder:validation:Enum=Never;Idempotent
type Retry string

// The values of Retry.
const (
	RetryNever      Retry = "Never"
	RetryIdempotent Retry = "Idempotent"
)

// Rule says what happens to the calls that it matches. A field that is not
// listed here is refused, whatever the client's validation setting.
// +kubebuilder:pruning:PreserveUnknownFields
type Rule struct {
	// tools are globs, in which * is any text, ? is one character and [a-z] is
	// one of a range. On a ToolServer they fit that server's own tool names;
	// elsewhere they fit <server>.<tool>.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=400
	Tools []string `json:"tools"`

	// when is a CEL condition over args, tool, agent, run, requester and context.
	// When absent, the rule matches every call to its tools. If it fails to
	// evaluate, the rule's hold or denial applies and the rule grants nothing.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	When string `json:"when,omitempty"`

	// approval is None (run), Requester (the person the call is for decides),
	// Always (approvers decide, each time) or Deny (refuse without asking).
	// +optional
	Approval Approval `json:"approval,omitempty"`

	// approvers decide under approval Always. When absent, the requester does.
	// +optional
	Approvers *Approvers `json:"approvers,omitempty"`

	// effect is Read for a tool that changes nothing, which then runs unless a
	// rule holds it. A tool that no rule describes is a Write. Not allowed with
	// when, or in a policy.
	// +optional
	Effect Effect `json:"effect,omitempty"`

	// retry is Idempotent when the tool honours the idempotency key, so that a
	// call whose outcome was lost is sent again. The default is Never. Not
	// allowed with when, or in a policy.
	// +optional
	Retry Retry `json:"retry,omitempty"`

	// title tells the approver in one line what the call will do.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Title string `json:"title,omitempty"`

	// titleExpression computes the title in CEL. If it fails, title is used,
	// or else a plain one that names the tool.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	TitleExpression string `json:"titleExpression,omitempty"`

	// reason tells the approver why the call is held.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Reason string `json:"reason,omitempty"`

	// reasonExpression computes the reason in CEL. If it fails, reason is used.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	ReasonExpression string `json:"reasonExpression,omitempty"`

	// rejectMessage is what the model is told of a denied call, and of one that
	// is rejected with no reason.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	RejectMessage string `json:"rejectMessage,omitempty"`

	// rejectMessageExpression computes the reject message in CEL. If it fails,
	// rejectMessage is used.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	RejectMessageExpression string `json:"rejectMessageExpression,omitempty"`

	// expiresAfter is how long the approval stays open, from 1s to 720h. The
	// default is 24h. Where several rules hold a call, the shortest counts.
	// +optional
	ExpiresAfter Duration `json:"expiresAfter,omitempty"`

	// channel is where people are told of a held call, unless its run names another.
	// +optional
	Channel *ChannelRef `json:"channel,omitempty"`
	// redact names arguments, at any depth and in any letter case, whose values
	// are masked in logs, Events and exports. It applies to every call to the
	// rule's tools, whatever when says. Approvers and the tool get the values.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=128
	Redact []string `json:"redact,omitempty"`
}

// People is a set of users and groups, named as the API server names them.
type People struct {
	// users are usernames. A service account counts only where it is named here.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Users []string `json:"users,omitempty"`

	// groups are group names. Every person in one of them counts.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Groups []string `json:"groups,omitempty"`
}

// Approvers says who may decide a held call. Each of them also needs the
// "approve" verb on the tool.
// +kubebuilder:pruning:PreserveUnknownFields
type Approvers struct {
	People `json:",inline"`

	// quorum is how many different people must approve; one when absent. One
	// rejection rejects, whatever the quorum.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	Quorum int32 `json:"quorum,omitempty"`

	// excludeRequester keeps the requester's own approval from counting.
	// +optional
	ExcludeRequester bool `json:"excludeRequester,omitempty"`
}

// Needed is the quorum, with its default.
func (a Approvers) Needed() int { return max(1, int(a.Quorum)) }
