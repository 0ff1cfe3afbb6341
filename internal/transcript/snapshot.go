package transcript

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Snapshot is all that is known of a run at one moment.
type Snapshot struct {
	Run          *v1alpha1.AgentRun
	Conversation *Conversation
	// Requests are the approvals and questions of the run's calls. A deleted one is nil.
	Requests map[types.UID]v1alpha1.Request
	// Raised are the requests of a workload, which has no calls in its journal, oldest first.
	Raised []v1alpha1.Request
	// Children are the runs of sub-agents. Their requests are in Requests too.
	Children map[types.UID]Snapshot
	Draft    Draft
}

// Draft is the text of a turn that the model has not finished.
type Draft struct {
	Turn   int32
	Deltas []string
}

// Text is the draft so far.
func (d Draft) Text() string { return strings.Join(d.Deltas, "") }

// Event tells one of the draft's deltas.
func (d Draft) Event(i int) Event {
	return Event{Kind: Wrote, Position: Position{Turn: d.Turn, Call: int32(i + 1)}, Delta: d.Deltas[i]} //nolint:gosec // a reply's size is bounded
}

// Since tells the deltas that follow the first few.
func (d Draft) Since(told int) []Event {
	var events []Event
	for i := told; i < len(d.Deltas); i++ {
		events = append(events, d.Event(i))
	}
	return events
}

// Said gives the reason and the message of a run's Finished condition.
func Said(run *v1alpha1.AgentRun) (reason, message string) {
	finished := cmp.Or(meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionFinished), &metav1.Condition{})
	return finished.Reason, finished.Message
}

// AskedOf gives the record of a call's approval or question, if it has one.
func (s Snapshot) AskedOf(step *Step) *v1alpha1.AskedCall {
	if result := step.Result; result != nil && result.Request != nil {
		return &v1alpha1.AskedCall{Turn: result.Turn, Call: result.Call, RaisedWith: result.RaisedWith, RequestRef: *result.Request}
	}
	return Asked(s.Run.Status.Asked, step.Position)
}

// Asked finds a call in a run's record of requests, or gives nil.
func Asked(record []v1alpha1.AskedCall, at Position) *v1alpha1.AskedCall {
	for i, asked := range record {
		if asked.Turn == at.Turn && asked.Call == at.Call {
			return &record[i]
		}
	}
	return nil
}

// RequestOf gives the approval or question of a call, or nil if it has none.
// One that was deleted comes back with what the journal knows of it.
func (s Snapshot) RequestOf(step *Step) v1alpha1.Request {
	asked := s.AskedOf(step)
	if asked == nil {
		return nil
	}
	if request := s.Requests[asked.UID]; request != nil {
		return request
	}
	request, at := v1alpha1.NewRequest(asked.Kind), metav1.NewTime(s.Conversation.Turns[step.Position.Turn-1].At)
	request.SetNamespace(s.Run.Namespace)
	request.SetName(asked.Name)
	request.SetCreationTimestamp(at)
	*request.RequestSpec() = v1alpha1.RequestSpec{
		RunRef: new(s.Run.Ref()), AgentRef: &s.Run.Spec.AgentRef, CallID: step.ID, CalledAs: step.Alias,
		Title: step.Name(), Deciders: "a person", Origin: s.Run.Spec.Origin, RequestedAt: metav1.NewMicroTime(at.Time),
	}
	result := cmp.Or(step.Result, &Result{})
	*request.RequestStatus() = v1alpha1.RequestStatus{Phase: cmp.Or(phaseBehind[result.Outcome], v1alpha1.RequestCancelled), Message: "its record was deleted", ResolvedAt: &at}
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		approval.Spec.Tool, approval.Spec.Args = step.Tool, step.Args
		if result.Outcome == Rejected {
			approval.Spec.RejectMessage = result.Text
		}
	}
	return request
}

// phaseBehind is how a request must have been resolved, for its call to have an outcome.
var phaseBehind = map[Outcome]v1alpha1.RequestPhase{
	Succeeded: v1alpha1.RequestApproved, Failed: v1alpha1.RequestApproved, Unknown: v1alpha1.RequestApproved,
	Rejected: v1alpha1.RequestRejected, TimedOut: v1alpha1.RequestTimedOut, Answered: v1alpha1.RequestAnswered,
}
