package v1alpha1

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Condition types. Ready, Reconciling and Stalled mean what kstatus says they mean.
const (
	ConditionReady           = "Ready"
	ConditionReconciling     = "Reconciling"
	ConditionStalled         = "Stalled"
	ConditionWaiting         = "Waiting"
	ConditionFinished        = "Finished"
	ConditionOutcomeUnknown  = "OutcomeUnknown"
	ConditionDeliveryFailing = "DeliveryFailing"
	ConditionResolved        = "Resolved"
	ConditionApproved        = "Approved"
)

// Field selectors that the API server accepts for our kinds.
const (
	FieldPhase       = "status.phase"
	FieldRunName     = "spec.runRef.name"
	FieldAgentName   = "spec.agentRef.name"
	FieldSessionName = "spec.sessionRef.name"
	FieldParentName  = "spec.parentRef.name"
)

// AnnotationOnBehalfOf is how the manager creates an object for a person who
// came through HTTP. It holds a Caller as JSON, and admission consumes it.
const AnnotationOnBehalfOf = "holdpoint.dev/on-behalf-of"

// LocalRef names an object in the same namespace.
type LocalRef struct {
	// name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// RunRef names one AgentRun, and not a later one of the same name.
type RunRef struct {
	LocalRef `json:",inline"`

	// uid of the AgentRun.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}

// Owner makes the run the owner of an object, which is then deleted with it.
func (r RunRef) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: GroupVersion.String(), Kind: KindAgentRun, Name: r.Name, UID: r.UID}
}

// SecretKeyRef names one key of a Secret in the same namespace. Whoever writes
// the reference must be allowed to get that Secret. White space around the
// value is ignored, and a changed value is in use within five seconds.
type SecretKeyRef struct {
	LocalRef `json:",inline"`

	// key in the Secret's data.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// Header is an HTTP header that the manager adds to its requests.
// +kubebuilder:validation:XValidation:rule="has(self.value) != has(self.secretKeyRef)",message="set either value or secretKeyRef"
type Header struct {
	// name of the header, such as Authorization.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_-]+$`
	Name string `json:"name"`

	// value of the header, for one that is not secret.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Value string `json:"value,omitempty"`

	// secretKeyRef holds the whole value, with any "Bearer " in front.
	// +optional
	SecretKeyRef *SecretKeyRef `json:"secretKeyRef,omitempty"`
}

// Connection says how the manager talks to an endpoint.
type Connection struct {
	// headers are added to every request.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Headers []Header `json:"headers,omitempty"`

	// timeout bounds one request, from 1s to 1h. When absent it is 60s for a
	// tool, 5m for a model, 15s for a channel and 10s for a hook.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// caBundle is the base64 of the PEM certificates to trust for this
	// endpoint. When absent, the system's are trusted.
	// +optional
	// +kubebuilder:validation:MaxLength=262144
	CABundle []byte `json:"caBundle,omitempty"`
}

// SecretRefs lists the Secrets behind the headers, with a nil for each that has none.
func (c Connection) SecretRefs() []*SecretKeyRef {
	refs := make([]*SecretKeyRef, len(c.Headers))
	for i, header := range c.Headers {
		refs[i] = header.SecretKeyRef
	}
	return refs
}

// Duration is a length of time in hours, minutes and seconds, such as 90s, 30m or 1h30m.
// +kubebuilder:validation:MaxLength=32
type Duration string

// Or gives the duration, or fallback when it is absent or unreadable.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}

// Check refuses a duration that is set and is not between a second and longest.
func (d Duration) Check(longest time.Duration) error {
	if d == "" {
		return nil
	}
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fmt.Errorf("write a duration in h, m and s, such as 90s, 30m or %s; a day is 24h", DurationOf(longest))
	}
	if parsed < MinExpiry || parsed > longest {
		return fmt.Errorf("must be from 1s to %s", DurationOf(longest))
	}
	return nil
}

// DurationOf writes d as a person would: 30m, not 30m0s.
func DurationOf(d time.Duration) Duration {
	text := d.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return Duration(text)
}

// Identity is a user as the API server knows them.
type Identity struct {
	// username is the name that `kubectl auth whoami` shows.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Username string `json:"username"`

	// groups are the user's groups at that time.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=512
	Groups []string `json:"groups,omitempty"`
}

// IsServiceAccount reports whether the identity is a program's and not a person's.
func (i Identity) IsServiceAccount() bool {
	return strings.HasPrefix(i.Username, "system:serviceaccount:")
}

// Origin says for whom an object was made, and by whom. Admission stamps it.
type Origin struct {
	// requester is the person this is for. Leave it out and it is you. Naming
	// anyone else takes the "represent" verb on that user and on each group.
	// +optional
	Requester Identity `json:"requester,omitzero"`

	// createdBy is the user who created this object. Never set it: an object
	// that arrives with it is taken for a restored copy.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	CreatedBy string `json:"createdBy,omitempty"`

	// restored is true when the object arrived already stamped, as from a
	// backup. It then ends Cancelled, and nothing runs.
	// +optional
	Restored bool `json:"restored,omitempty"`
}

// ConfigStatus is the status that Agents, ToolServers, policies and channels share.
type ConfigStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// unmatchedGlobs are the globs in the spec that fit no known tool. Each is
	// either misspelt or waiting for a tool that does not exist yet.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=400
	UnmatchedGlobs []string `json:"unmatchedGlobs,omitempty"`

	// conditions hold Ready, and while that is false either Reconciling (it may
	// mend by itself) or Stalled (the spec must change).
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
