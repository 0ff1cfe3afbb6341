package v1alpha1

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ApprovalChannelSpec says where people are told of requests, and who a sender there is.
// Its Secrets are in the manager's namespace.
// +kubebuilder:pruning:PreserveUnknownFields
type ApprovalChannelSpec struct {
	// slack is a Slack app. Set either slack or webhook.
	// +optional
	Slack *SlackChannel `json:"slack,omitempty"`
	// webhook is any chat behind Standard Webhooks. Set either slack or webhook.
	// +optional
	Webhook *WebhookChannel `json:"webhook,omitempty"`
	// namespaceSelector selects the namespaces whose requests may use the channel. When empty or absent, it selects all.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// identities map senders to users. A sender who is not mapped decides nothing.
	// +optional
	Identities Identities `json:"identities,omitzero"`
}

// SlackChannel is a Slack app.
// +kubebuilder:pruning:PreserveUnknownFields
type SlackChannel struct {
	// botTokenSecretRef holds the bot's token, which starts xoxb-.
	BotTokenSecretRef SecretKeyRef `json:"botTokenSecretRef"`
	// appTokenSecretRef holds the app's token, which starts xapp-, for clicks by Socket Mode.
	// +optional
	AppTokenSecretRef *SecretKeyRef `json:"appTokenSecretRef,omitempty"`
	// signingSecretRef holds the signing secret, for clicks that Slack POSTs to /channels/<name>.
	// +optional
	SigningSecretRef *SecretKeyRef `json:"signingSecretRef,omitempty"`
	// apiURL is where Slack's Web API is served. When absent, it is Slack's own.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	APIURL string `json:"apiURL,omitempty"`

	Connection `json:",inline"`
}

// Capability is a form of reply that a chat can give.
// +kubebuilder:validation:Enum=Buttons;Text
type Capability string

// The values of Capability.
const (
	CapabilityButtons Capability = "Buttons"
	CapabilityText    Capability = "Text"
)

// WebhookChannel is any chat behind Standard Webhooks.
// +kubebuilder:pruning:PreserveUnknownFields
type WebhookChannel struct {
	// url is POSTed a signed event for each request and each resolution.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`
	// signingSecretRef holds the whsec_ key that events are signed with, or during a rotation two with a space between.
	SigningSecretRef SecretKeyRef `json:"signingSecretRef"`
	// replySecretRef holds another such key, which replies to /channels/<name> must be signed with.
	// +optional
	ReplySecretRef *SecretKeyRef `json:"replySecretRef,omitempty"`
	// capabilities are the forms of reply that count. With none, the channel only tells.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=2
	Capabilities []Capability `json:"capabilities,omitempty"`

	Connection `json:",inline"`
}

// Identities map senders to users. The first that fits counts: users, byEmail, byID.
// +kubebuilder:pruning:PreserveUnknownFields
type Identities struct {
	// users lists senders one by one.
	// +optional
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MaxItems=1000
	Users []MappedUser `json:"users,omitempty"`
	// byEmail makes a username of a sender's email address.
	// +optional
	ByEmail *ByEmail `json:"byEmail,omitempty"`
	// byID makes a username of any sender's id, as for end customers.
	// +optional
	ByID *ByID `json:"byID,omitempty"`
	// slackGroups give a mapped sender a group for each Slack user group that they are in when they click.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	SlackGroups []MappedGroup `json:"slackGroups,omitempty"`
}

// MappedUser is one sender.
// +kubebuilder:pruning:PreserveUnknownFields
type MappedUser struct {
	// id is the sender's in the chat, such as U012AB3CD.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	ID string `json:"id"`

	Identity `json:",inline"`
}

// ByEmail maps a sender by their email address, in lower case.
// +kubebuilder:pruning:PreserveUnknownFields
type ByEmail struct {
	// domains are those whose addresses count.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	Domains []string `json:"domains"`
	// usernamePrefix goes before the address. Make it what the API server puts before OIDC usernames.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	UsernamePrefix string `json:"usernamePrefix,omitempty"`
}

// ByID maps every sender by their id.
// +kubebuilder:pruning:PreserveUnknownFields
type ByID struct {
	// usernamePrefix goes before the id, and keeps senders apart from the cluster's users. It ends in a colon, as customer: does.
	// +kubebuilder:validation:MaxLength=128
	UsernamePrefix string `json:"usernamePrefix"`
	// groups are given to each sender.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=512
	Groups []string `json:"groups,omitempty"`
}

// MappedGroup is one Slack user group.
// +kubebuilder:pruning:PreserveUnknownFields
type MappedGroup struct {
	// id is the user group's, such as S012AB3CD.
	// +kubebuilder:validation:Pattern=`^[A-Z0-9]+$`
	// +kubebuilder:validation:MaxLength=32
	ID string `json:"id"`
	// group is what its members get.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Group string `json:"group"`
}

// ApprovalChannel is a chat in which requests reach people, and can be decided.
// It vouches for who a sender is, so only a cluster admin should write one.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint,scope=Cluster
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Failure",type=string,JSONPath=`.status.conditions[?(@.type=="DeliveryFailing")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ApprovalChannel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says where people are told, and who a sender there is.
	Spec ApprovalChannelSpec `json:"spec"`
	// status says whether the channel's credentials work. DeliveryFailing is present while its latest message has failed.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status ConfigStatus `json:"status,omitzero"`
}

// ApprovalChannelList is a list of ApprovalChannels.
// +kubebuilder:object:root=true
type ApprovalChannelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ApprovalChannel `json:"items"`
}

// SecretRefs lists every Secret that the channel uses.
func (s *ApprovalChannelSpec) SecretRefs() []*SecretKeyRef {
	var refs []*SecretKeyRef
	if s.Slack != nil {
		refs = append(s.Slack.SecretRefs(), &s.Slack.BotTokenSecretRef, s.Slack.AppTokenSecretRef, s.Slack.SigningSecretRef)
	}
	if s.Webhook != nil {
		refs = append(append(refs, s.Webhook.SecretRefs()...), &s.Webhook.SigningSecretRef, s.Webhook.ReplySecretRef)
	}
	return slices.DeleteFunc(refs, func(ref *SecretKeyRef) bool { return ref == nil })
}

// ChannelRef says where people are told of a request.
// +kubebuilder:pruning:PreserveUnknownFields
type ChannelRef struct {
	// The name is an ApprovalChannel's.
	LocalRef `json:",inline"`
	// to is the room or the person, such as a Slack channel's id.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	To string `json:"to,omitempty"`
	// thread is a thread there, such as the ts of a Slack message.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Thread string `json:"thread,omitempty"`
	// escalate tells a second place of a request that is still open. It does not change who may decide.
	// +optional
	Escalate *Escalation `json:"escalate,omitempty"`
}

// Escalation is a second place to tell.
// +kubebuilder:pruning:PreserveUnknownFields
type Escalation struct {
	// after is how long the request must have been open, from 1s to 720h.
	After Duration `json:"after"`
	// to is the second room or person.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	To string `json:"to"`
}

// Delivery says what one place has been told of a request.
type Delivery struct {
	// deliveredAt is when the place was first told. It is absent until then.
	// +optional
	DeliveredAt *metav1.Time `json:"deliveredAt,omitempty"`
	// messageID names the message in the chat, so that it can be changed.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	MessageID string `json:"messageID,omitempty"`
	// shown is how far the request had come in the latest message, such as Pending/1 after one vote.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Shown string `json:"shown,omitempty"`
	// failure is why the latest try failed. It is being retried.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Failure string `json:"failure,omitempty"`
}

// DescribeDelivery says where people have been told of a request. It is empty for one with no channel.
func DescribeDelivery(request Request) string {
	ref, status := request.RequestSpec().Channel, request.RequestStatus()
	if ref == nil {
		return ""
	}
	describe := func(to string, delivery *Delivery) string {
		switch place := strings.TrimSuffix(ref.Name+"/"+to, "/"); {
		case delivery == nil:
			return place + ", not told yet"
		case delivery.Failure != "":
			return place + ", failing: " + delivery.Failure
		default:
			return place + ", told"
		}
	}
	if status.Escalation != nil {
		return describe(ref.To, status.Delivery) + "; escalated to " + describe(ref.Escalate.To, status.Escalation)
	}
	return describe(ref.To, status.Delivery)
}
