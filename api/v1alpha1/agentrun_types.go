package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AgentRunSpec is a task for an Agent. Only suspend and stop can change.
type AgentRunSpec struct {
	// agentRef names the Agent. Creating the run takes the "use" verb on it.
	AgentRef LocalRef `json:"agentRef"`

	// input is the prompt, of at most 512 KiB.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=524288
	Input string `json:"input"`

	// context is shown to approvers and given to rules and the hook. The model
	// does not see it. It is the creator's own word: nothing verifies it.
	// +optional
	Context Context `json:"context,omitempty"`

	// sessionRef adds the run to an AgentSession of the requester's. It then waits
	// for the session's earlier runs, which are its history.
	// +optional
	SessionRef *SessionRef `json:"sessionRef,omitempty"`

	// parentRef is the run whose model called this one as a sub-agent. Only the manager sets it.
	// +optional
	ParentRef *RunRef `json:"parentRef,omitempty"`
	// history is an earlier conversation that the client brings, in place of a
	// session. It is text for the model: no call in it runs, or counts as approved.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	History []Message `json:"history,omitempty"`

	// channel is where people are told of the run's requests, whatever its rules and its Agent say.
	// +optional
	Channel *ChannelRef `json:"channel,omitempty"`
	// maxTurns takes the place of the Agent's for this run.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1002
	MaxTurns int32 `json:"maxTurns,omitempty"`

	// stream has the model send its text as it comes, for someone who is watching
	// over HTTP. It matters only with OpenAIChat; the other APIs always do.
	// +optional
	Stream bool `json:"stream,omitempty"`

	Origin `json:",inline"`

	// suspend pauses the run before its next step, until it is set to false.
	// Open approvals can still be decided, and still expire.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// stop ends the run for good: its open approvals and questions are
	// cancelled, and a call in flight is interrupted. It cannot be undone.
	// +optional
	Stop bool `json:"stop,omitempty"`
}

// Message is a person's words, or else a model's with the calls that it made.
type Message struct {
	// user is what the person said.
	// +optional
	User string `json:"user,omitempty"`

	// text is what the model said.
	// +optional
	Text string `json:"text,omitempty"`

	// calls are the model's calls, each with its result.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Calls []PastCall `json:"calls,omitempty"`
}

// PastCall is a call that has its result.
type PastCall struct {
	// id is the call's id. One that is missing or repeated is replaced.
	// +optional
	ID string `json:"id,omitempty"`

	// name is the tool's name as the model saw it.
	Name string `json:"name"`

	// args are the arguments as JSON text.
	// +optional
	Args string `json:"args,omitempty"`

	// result is what the model was told.
	// +optional
	Result string `json:"result,omitempty"`

	// failed is true when the result is an error.
	// +optional
	Failed bool `json:"failed,omitempty"`
}

// Context is a few facts about a run, such as a ticket number.
// +kubebuilder:validation:MaxProperties=32
type Context map[string]string

// RunPhase sums up where a run stands.
// +kubebuilder:validation:Enum=Pending;Running;Waiting;Suspended;Succeeded;Failed;Cancelled
type RunPhase string

// The values of RunPhase.
const (
	RunPending   RunPhase = "Pending"
	RunRunning   RunPhase = "Running"
	RunWaiting   RunPhase = "Waiting"
	RunSuspended RunPhase = "Suspended"
	RunSucceeded RunPhase = "Succeeded"
	RunFailed    RunPhase = "Failed"
	RunCancelled RunPhase = "Cancelled"
)

// Finished reports whether the phase is final.
func (p RunPhase) Finished() bool {
	return p == RunSucceeded || p == RunFailed || p == RunCancelled
}

// RequestRef names one ToolApproval or ToolQuestion.
type RequestRef struct {
	// kind is ToolApproval or ToolQuestion.
	// +kubebuilder:validation:Enum=ToolApproval;ToolQuestion
	Kind string `json:"kind"`

	// name of the request.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// uid of the request.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}

// AskedCall ties a call to the request that was raised for it.
type AskedCall struct {
	// turn is the model's reply that made the call, counted from 1.
	Turn int32 `json:"turn"`

	// call is the call's place in that reply, counted from 1.
	Call int32 `json:"call"`

	// raisedWith is the call whose turn it was when this request was raised.
	// +optional
	RaisedWith int32 `json:"raisedWith,omitempty"`

	RequestRef `json:",inline"`
}

// JobRef names one Job, and not a later one of the same name.
type JobRef struct {
	// name of the Job.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// uid of the Job.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}

// AgentRunStatus says where a run stands. Only the manager writes it.
type AgentRunStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// phase is Pending, Running, Waiting (for a person), Suspended, Succeeded,
	// Failed or Cancelled. Running is written only when work lasts over a second.
	// +optional
	Phase RunPhase `json:"phase,omitempty"`

	// waitingFor lists the run's open approvals and questions, and those of its sub-agents.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	WaitingFor []RequestRef `json:"waitingFor,omitempty"`

	// asked lists every request of the current turn, open or not, so that one
	// which is deleted reads as cancelled and is not raised again.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Asked []AskedCall `json:"asked,omitempty"`

	// job is the Job of a run whose Agent has a workload.
	// +optional
	Job *JobRef `json:"job,omitempty"`
	// segments is how many RunJournal segments the run had at this write. If
	// fewer are found, the run fails instead of repeating work.
	// +optional
	Segments int32 `json:"segments,omitempty"`

	// messages counts the prompt, the model's replies and the batches of results, at this write.
	// +optional
	Messages int32 `json:"messages,omitempty"`

	// tokens is what the model has reported using, input and output together, at this write.
	// +optional
	Tokens int64 `json:"tokens,omitempty"`

	// cachedTokens is how many of those tokens were input that the provider read from its cache.
	// +optional
	CachedTokens int64 `json:"cachedTokens,omitempty"`

	// retryingSince is when the run began to retry its present error. After the Agent's retryFor, the run fails.
	// +optional
	RetryingSince *metav1.Time `json:"retryingSince,omitempty"`

	// output is the model's last reply. A longer one than 65,536 characters is
	// cut here, and says so; `holdpoint logs` has it whole.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	Output string `json:"output,omitempty"`

	// finishedAt is when the run reached its final phase.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// conditions hold Finished, whose reason and message always say what the run
	// is doing or what keeps it; Waiting; OutcomeUnknown, when a call may or may
	// not have acted; and kstatus's Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// No write changes both spec and status, so a changed status spares the API server a comparison of specs, which is slow.

// AgentRun is one task for an Agent. It pauses, at no cost, while a call waits
// for a person, and goes on where it was after any restart.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.spec.agentRef.name`
// +kubebuilder:selectablefield:JSONPath=`.spec.sessionRef.name`
// +kubebuilder:selectablefield:JSONPath=`.spec.parentRef.name`
// +kubebuilder:printcolumn:name="Agent",type=string,JSONPath=`.spec.agentRef.name`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester.username`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Finished")].message`
// +kubebuilder:validation:XValidation:rule="self.status.phase != oldSelf.status.phase || (self.spec.agentRef == oldSelf.spec.agentRef && self.spec.input == oldSelf.spec.input && has(self.spec.context) == has(oldSelf.spec.context) && (!has(self.spec.context) || self.spec.context == oldSelf.spec.context) && has(self.spec.channel) == has(oldSelf.spec.channel) && (!has(self.spec.channel) || self.spec.channel == oldSelf.spec.channel))",message="only spec.suspend and spec.stop can change; create a new AgentRun for a new task"
// +kubebuilder:validation:XValidation:rule="self.status.phase != oldSelf.status.phase || (has(self.spec.requester) == has(oldSelf.spec.requester) && (!has(self.spec.requester) || self.spec.requester == oldSelf.spec.requester) && has(self.spec.createdBy) == has(oldSelf.spec.createdBy) && (!has(self.spec.createdBy) || self.spec.createdBy == oldSelf.spec.createdBy) && has(self.spec.restored) == has(oldSelf.spec.restored) && (!has(self.spec.restored) || self.spec.restored == oldSelf.spec.restored) && has(self.spec.parentRef) == has(oldSelf.spec.parentRef) && (!has(self.spec.parentRef) || self.spec.parentRef == oldSelf.spec.parentRef))",message="who a run is for, and who created it, never change"
// +kubebuilder:validation:XValidation:rule="self.status.phase != oldSelf.status.phase || (has(self.spec.sessionRef) == has(oldSelf.spec.sessionRef) && (!has(self.spec.sessionRef) || self.spec.sessionRef == oldSelf.spec.sessionRef) && has(self.spec.history) == has(oldSelf.spec.history) && (!has(self.spec.history) || self.spec.history == oldSelf.spec.history) && has(self.spec.maxTurns) == has(oldSelf.spec.maxTurns) && (!has(self.spec.maxTurns) || self.spec.maxTurns == oldSelf.spec.maxTurns) && has(self.spec.stream) == has(oldSelf.spec.stream) && (!has(self.spec.stream) || self.spec.stream == oldSelf.spec.stream))",message="only spec.suspend and spec.stop can change; create a new AgentRun for a new task"
// +kubebuilder:validation:XValidation:rule="!oldSelf.spec.?stop.orValue(false) || self.spec.?stop.orValue(false)",message="a stopped run never resumes; create a new AgentRun"
// +kubebuilder:validation:XValidation:rule="!(oldSelf.status.phase in ['Succeeded','Failed','Cancelled']) || self.status.phase == oldSelf.status.phase",message="a finished run never changes its phase"
type AgentRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec is the task. Only suspend and stop can change.
	Spec AgentRunSpec `json:"spec"`

	// status says where the run stands. Only the manager writes it.
	// +optional
	// +kubebuilder:default={phase: Pending, observedGeneration: 0}
	Status AgentRunStatus `json:"status,omitzero"`
}

// AgentRunList is a list of AgentRuns.
// +kubebuilder:object:root=true
type AgentRunList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []AgentRun `json:"items"`
}

// Ref names this run for the objects that belong to it.
func (r *AgentRun) Ref() RunRef { return RunRef{LocalRef: LocalRef{Name: r.Name}, UID: r.UID} }

// Ended says why the run can start nothing more, as in "was stopped". It is
// empty while the run is live.
func (r *AgentRun) Ended() string {
	switch {
	case r.DeletionTimestamp != nil:
		return "was deleted"
	case r.Spec.Restored:
		return "was restored from a copy"
	case r.Spec.Stop:
		return "was stopped"
	case r.Status.Phase.Finished():
		return "has ended"
	}
	return ""
}

// AnnotationHookCancelled is on a workload's run that the manager has stopped for its hook, and holds the hook's reason.
const AnnotationHookCancelled = "holdpoint.dev/hook-cancelled"

// The reasons of a run's Finished condition while all goes well.
const (
	ReasonRunning = "Running"
	ReasonQueued  = "Queued"
)

// InTrouble reports whether the run waits for a cause outside it to go, such as a model that is down.
func (r *AgentRun) InTrouble() bool {
	finished := meta.FindStatusCondition(r.Status.Conditions, ConditionFinished)
	return (r.Status.Phase == RunPending || r.Status.Phase == RunRunning) &&
		finished != nil && finished.Reason != ReasonRunning && finished.Reason != ReasonQueued
}
