package transcript

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// EventKind says what happened.
type EventKind string

// The values of EventKind.
const (
	Prompted  EventKind = "prompt"
	Thinking  EventKind = "thinking"
	Wrote     EventKind = "delta"
	Replied   EventKind = "reply"
	Called    EventKind = "call"
	Requested EventKind = "request"
	Resolved  EventKind = "resolution"
	Returned  EventKind = "result"
	Ended     EventKind = "end"
)

// Event is one thing that happened in a run.
type Event struct {
	Kind EventKind
	// Position is that of a call. For Wrote, Call counts the turn's deltas.
	Position Position
	Delta    string
	// Turn is set from Replied on.
	Turn    *Turn
	Step    *Step
	Request v1alpha1.Request
	// Child is set for a request of a sub-agent's. Position, Turn and Step are then that run's.
	Child *v1alpha1.AgentRun
}

// EventKey is the same for the same event in every later snapshot.
type EventKey struct {
	Kind     EventKind
	Position Position
	Child    types.UID
}

// Key identifies the event.
func (e Event) Key() EventKey {
	key := EventKey{Kind: e.Kind, Position: e.Position}
	if e.Child != nil {
		key.Child = e.Child.UID
	}
	return key
}

// Events tells the run so far. A later snapshot gives the same events and then
// more, so it stops at the first thing that is still open.
func (s Snapshot) Events() []Event {
	t := teller{Snapshot: s, events: []Event{{Kind: Prompted}}}
	if !t.raised() {
		return t.events
	}
	number, whole := int32(1), true
	for _, turn := range s.Conversation.Turns {
		deltas := turn.Deltas
		if len(deltas) == 0 && turn.Text != "" {
			deltas = []string{turn.Text}
		}
		t.think(number, deltas)
		t.events = append(t.events, Event{Kind: Replied, Position: Position{Turn: number}, Turn: turn})
		var open bool
		if whole, open = t.calls(turn); open {
			return t.events
		}
		number++
	}
	if last := s.Conversation.LastTurn(); (last == nil && s.Run.Status.Job == nil) || (last != nil && whole && len(last.Calls) > 0) {
		if s.Draft.Turn != number {
			s.Draft.Deltas = nil
		}
		t.think(number, s.Draft.Deltas)
	}
	if s.Run.Status.Phase.Finished() {
		t.events = append(t.events, Event{Kind: Ended})
	}
	return t.events
}

// Over reports whether the run has ended and nothing more is to be told of it.
func (s Snapshot) Over() bool {
	if !s.Run.Status.Phase.Finished() {
		return false
	}
	events := s.Events()
	return events[len(events)-1].Kind == Ended
}

type teller struct {
	Snapshot
	events []Event
}

func (t *teller) think(number int32, deltas []string) {
	t.events = append(t.events, Event{Kind: Thinking, Position: Position{Turn: number}})
	t.events = append(t.events, Draft{number, deltas}.Since(0)...)
}

// calls tells a turn's calls. It reports whether all have results, and whether more is to come of them.
func (t *teller) calls(turn *Turn) (whole, open bool) {
	add := func(kind EventKind, step *Step) {
		t.events = append(t.events, Event{Kind: kind, Position: step.Position, Turn: turn, Step: step, Request: t.RequestOf(step)})
	}
	steps := turn.Steps[:min(len(turn.Steps), v1alpha1.MaxCallsPerTurn)]
	for _, step := range steps {
		add(Called, step)
	}
	whole = true
	for i, step := range steps {
		// Requests are told together, as they were raised.
		for _, later := range steps[i:] {
			if asked := t.AskedOf(later); asked != nil && cmp.Or(asked.RaisedWith, asked.Call) == step.Position.Call {
				add(Requested, later)
			}
		}
		if request := t.RequestOf(step); request != nil {
			if v1alpha1.IsPending(request) {
				return false, true
			}
			add(Resolved, step)
		}
		t.childsRequests(step)
		switch {
		case step.Result != nil:
			add(Returned, step)
		case !t.Run.Status.Phase.Finished():
			return false, true
		default:
			whole = false
		}
	}
	return whole, false
}

// raised tells a workload's requests. It reports whether the run's end can be told after them.
func (t *teller) raised() (settled bool) {
	settled = true
	for i, request := range t.Raised {
		at := Position{Call: int32(i + 1)}
		if t.events = append(t.events, Event{Kind: Requested, Position: at, Request: request}); v1alpha1.IsPending(request) {
			settled = false
		} else {
			t.events = append(t.events, Event{Kind: Resolved, Position: at, Request: request})
		}
	}
	return settled
}

// childsRequests tells whom a call's sub-agent has waited for.
func (t *teller) childsRequests(step *Step) {
	if step.Claim == nil || step.Claim.Child == nil {
		return
	}
	if child, ok := t.Children[step.Claim.Child.UID]; ok {
		if t.Run.Status.Phase.Finished() && !child.Over() {
			child = child.stopped(t.Run.Status)
		}
		for _, e := range child.Events() {
			if e.Child = cmp.Or(e.Child, child.Run); e.Kind == Requested || e.Kind == Resolved {
				t.events = append(t.events, e)
			}
		}
	}
}

// stopped is a child as it is about to be, now that its parent has ended: nobody can decide its requests.
func (s Snapshot) stopped(parent v1alpha1.AgentRunStatus) Snapshot {
	s.Run, s.Requests = s.Run.DeepCopy(), maps.Clone(s.Requests)
	s.Run.Status.Phase, s.Run.Status.FinishedAt = v1alpha1.RunCancelled, parent.FinishedAt
	s.Raised = slices.Clone(s.Raised)
	defer func() {
		for i, request := range s.Raised {
			s.Raised[i] = s.Requests[request.GetUID()]
		}
	}()
	for uid, request := range s.Requests {
		if request != nil && v1alpha1.IsPending(request) {
			s.Requests[uid] = request.DeepCopyObject().(v1alpha1.Request)
			decision.Cancel(s.Requests[uid], "its run was stopped", parent.FinishedAt.Time)
		}
	}
	return s
}

// TimeOf says when an event happened. The API rounds times down to the second,
// so none is given as earlier than what must have come before it.
func (s Snapshot) TimeOf(e Event) time.Time {
	times := []time.Time{s.Run.CreationTimestamp.Time}
	if ref := s.Run.Spec.SessionRef; ref != nil && ref.JoinedAt != nil {
		times = append(times, ref.JoinedAt.Time)
	}
	switch e.Kind {
	case Replied, Called:
		times = append(times, e.Turn.At)
	case Requested:
		times = append(times, e.Request.RequestSpec().RequestedAt.Time)
	case Resolved:
		times = append(times, e.Request.RequestSpec().RequestedAt.Time, e.Request.RequestStatus().ResolvedAt.Time)
	case Returned:
		times = append(times, e.Step.ResultAt)
	case Ended:
		if times = append(times, s.Run.Status.FinishedAt.Time); len(s.Conversation.Turns) > 0 {
			times = append(times, s.Conversation.LastTurn().At)
		}
	default:
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
