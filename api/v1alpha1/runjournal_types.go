package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LabelRunUID on a RunJournal, a Job or a pod holds the UID of its run. A name may be too long for a label.
const LabelRunUID = "holdpoint.dev/run-uid"

// RunJournalSpec is one segment of a run's transcript.
type RunJournalSpec struct {
	// runRef is the run that the segment belongs to, or for a call through the gateway its approval or question.
	RunRef RunRef `json:"runRef"`

	// sequence is the segment's place in the journal, counted from 0.
	// +kubebuilder:validation:Minimum=0
	Sequence int32 `json:"sequence"`

	// format is the version of the encoding. In 1, the data of a write's parts,
	// joined, is gzip of JSON records, one to a line.
	// +kubebuilder:validation:Minimum=1
	Format int32 `json:"format"`

	// part is the segment's place, from 0, in a write too large for one object.
	// +optional
	Part int32 `json:"part,omitempty"`

	// more is true when the write goes on in the next segment. A write whose
	// last part never came is ignored.
	// +optional
	More bool `json:"more,omitempty"`

	// data is this segment's share of the write.
	// +kubebuilder:validation:MaxLength=1048576
	Data []byte `json:"data"`
}

// RunJournal is one immutable segment of a run's transcript, from which the run
// resumes. Only the manager writes it. Read it with `holdpoint logs RUN`.
// +kubebuilder:object:root=true
// +kubebuilder:selectablefield:JSONPath=`.spec.runRef.name`
// +kubebuilder:printcolumn:name="Run",type=string,JSONPath=`.spec.runRef.name`
// +kubebuilder:printcolumn:name="Sequence",type=integer,JSONPath=`.spec.sequence`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.spec == oldSelf.spec",message="a journal segment never changes"
type RunJournal struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec is the segment. It never changes.
	Spec RunJournalSpec `json:"spec"`
}

// RunJournalList is a list of RunJournals.
// +kubebuilder:object:root=true
type RunJournalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []RunJournal `json:"items"`
}
