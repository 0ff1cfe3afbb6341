package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LabelRunUID on a RunJournal, a Job or a pod holds the UID of its run. A name may be too long for a label.
const LabelRunUID = "holdpoint.dev/run-uid"

// LabelStreamKind is on the first RunJournal of each stream that is not a run's transcript, and says what the stream holds.
const LabelStreamKind = "holdpoint.dev/stream"

// RunJournalSpec is one segment of a stream, such as a run's transcript.
type RunJournalSpec struct {
	// runRef is the run whose transcript the segment belongs to. It is absent in
	// other streams, such as the log of a call through the gateway.
	// +optional
	RunRef RunRef `json:"runRef,omitzero"`

	// sequence is the segment's place in its stream, counted from 0.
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

	// cleared is true in the last segment of a stream that is being removed.
	// +optional
	Cleared bool `json:"cleared,omitempty"`

	// data is this segment's share of the write. It is absent where cleared is true.
	// +optional
	// +kubebuilder:validation:MaxLength=1048576
	Data []byte `json:"data,omitempty"`
}

// RunJournal is one immutable segment of a run's transcript, from which the run
// resumes, or of the log of an outside caller's call. Only the manager writes it.
// Read a transcript with `holdpoint logs RUN`.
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
