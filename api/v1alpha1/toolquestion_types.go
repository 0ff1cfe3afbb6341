package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ToolQuestionSpec is what is asked. It never changes.
type ToolQuestionSpec struct {
	// questions are answered together.
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Questions []Question `json:"questions"`

	RequestSpec `json:",inline"`
}

// Question is one thing to answer, by a choice or in free text.
type Question struct {
	// id names the question in its answer.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	ID string `json:"id"`

	// question is the text that the person reads.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Question string `json:"question"`

	// choices are the answers on offer.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Choices []Choice `json:"choices"`
}

// Choice is an answer on offer.
type Choice struct {
	// label is the text that the person reads.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Label string `json:"label"`

	// value names the choice in an answer.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Value string `json:"value"`
}

// Answer is the answer to one question.
type Answer struct {
	// questionID is the id of the question.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	QuestionID string `json:"questionID,omitempty"`

	// answer is a choice's label or value, or with custom your own words.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Answer string `json:"answer,omitempty"`

	// choice is the value of the choice that was picked.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Choice string `json:"choice,omitempty"`

	// custom is true when the answer is free text.
	// +optional
	Custom bool `json:"custom,omitempty"`
}

// Response is what a person sends to answer.
type Response struct {
	// answers hold exactly one answer for each question.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Answers []Answer `json:"answers,omitempty"`

	// uid is the metadata.uid of the ToolQuestion that you read. With it, your
	// answers cannot land on another of the same name.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid,omitempty"`

	Proxy `json:",inline"`
}

// ToolQuestionStatus is the record of who answered, and what.
type ToolQuestionStatus struct {
	RequestStatus `json:",inline"`

	// response is how you answer, and the only field that you can set. It is
	// never stored: admission checks it and copies it to answers under your name.
	// +optional
	Response *Response `json:"response,omitempty"`

	// answers are in the order of the questions.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Answers []Answer `json:"answers,omitempty"`

	// answeredBy is who answered.
	// +optional
	AnsweredBy *Identity `json:"answeredBy,omitempty"`

	// via is "kubernetes" for the person's own request to the API server.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Via string `json:"via,omitempty"`
}

// ToolQuestion is a model's question that waits for a person. Answer it with
// `kubectl answer NAME ID=VALUE`.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.spec.runRef.name`
// +kubebuilder:printcolumn:name="Title",type=string,JSONPath=`.spec.title`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester.username`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Answerers",type=string,JSONPath=`.spec.deciders`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Run",type=string,JSONPath=`.spec.runRef.name`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,priority=1
// +kubebuilder:validation:XValidation:rule="self.spec == oldSelf.spec",message="spec is immutable: what was asked stays as it was"
// +kubebuilder:validation:XValidation:rule="!self.?status.?response.hasValue()",message="status.response is never stored; the Holdpoint webhook must consume it"
// +kubebuilder:validation:XValidation:rule="oldSelf.status.phase == 'Pending' || (self.status.phase == oldSelf.status.phase && has(self.status.answers) == has(oldSelf.status.answers) && (!has(self.status.answers) || self.status.answers == oldSelf.status.answers) && has(self.status.answeredBy) == has(oldSelf.status.answeredBy) && (!has(self.status.answeredBy) || self.status.answeredBy == oldSelf.status.answeredBy) && has(self.status.via) == has(oldSelf.status.via) && (!has(self.status.via) || self.status.via == oldSelf.status.via) && has(self.status.resolvedAt) == has(oldSelf.status.resolvedAt) && (!has(self.status.resolvedAt) || self.status.resolvedAt == oldSelf.status.resolvedAt))",message="a resolved question never changes"
type ToolQuestion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec is what is asked. It never changes.
	Spec ToolQuestionSpec `json:"spec"`

	// status is the record of who answered, and what.
	// +optional
	// +kubebuilder:default={phase: Pending, conditions: {{type: Resolved, status: "False", reason: Pending, message: "", lastTransitionTime: "1970-01-01T00:00:00Z"}, {type: Reconciling, status: "True", reason: Pending, message: "", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status ToolQuestionStatus `json:"status,omitzero"`
}

// ToolQuestionList is a list of ToolQuestions.
// +kubebuilder:object:root=true
type ToolQuestionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ToolQuestion `json:"items"`
}

// Ref implements Request.
func (q *ToolQuestion) Ref() RequestRef {
	return RequestRef{Kind: KindToolQuestion, Name: q.Name, UID: q.UID}
}

// RequestSpec implements Request.
func (q *ToolQuestion) RequestSpec() *RequestSpec { return &q.Spec.RequestSpec }

// RequestStatus implements Request.
func (q *ToolQuestion) RequestStatus() *RequestStatus { return &q.Status.RequestStatus }

// NewRequest gives an empty request of a kind that a RequestRef names.
func NewRequest(kind string) Request {
	if kind == KindToolQuestion {
		return &ToolQuestion{}
	}
	return &ToolApproval{}
}
