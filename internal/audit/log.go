package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

const (
	// longestLoggedText keeps a line within what log collectors take whole.
	longestLoggedText = 4096
	longestNoteBytes  = 1024
	// eventDelay keeps Events off the path from a decision to its call.
	eventDelay = 100 * time.Millisecond
)

// WriteJSON writes an entry as one line that is safe in a terminal.
func WriteJSON(out io.Writer, entry Entry) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(entry); err != nil {
		return err
	}
	_, err := io.WriteString(out, display.JSON([]byte(line.String())))
	return err
}

// Log writes audit lines at once, and Events a moment later. An Event may be
// dropped when the API server cannot keep up; a line never is.
type Log struct {
	client client.Writer
	events chan *eventsv1.Event

	mu  sync.Mutex
	out io.Writer
}

// NewLog gives a Log, whose Events flow once it is started.
func NewLog(out io.Writer, c client.Writer) *Log {
	return &Log{client: c, out: out, events: make(chan *eventsv1.Event, 4096)}
}

// Subject is what an Event is about.
type Subject = corev1.ObjectReference

// SubjectOf names one of our objects.
func SubjectOf(kind string, object metav1.Object) Subject {
	return Subject{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind,
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}
}

// RunSubject names the run behind a reference, if there is one.
func RunSubject(namespace string, ref *v1alpha1.RunRef) []Subject {
	if ref == nil {
		return nil
	}
	return []Subject{SubjectOf(v1alpha1.KindAgentRun, &metav1.ObjectMeta{Namespace: namespace, Name: ref.Name, UID: ref.UID})}
}

// Record writes a redacted entry, and an Event on each subject.
func (l *Log) Record(entry Entry, subjects ...Subject) {
	entry.Args, entry.Reason = display.Clip(entry.Args, longestLoggedText), display.Clip(entry.Reason, longestLoggedText)
	l.mu.Lock()
	err := WriteJSON(l.out, entry)
	l.mu.Unlock()
	if err != nil {
		log.Log.Error(err, "Could not write an audit line", "id", entry.ID)
	}
	switch entry.Kind {
	case Verdict:
		telemetry.Verdicts.WithLabelValues(entry.Result).Inc()
	case Outcome:
		telemetry.Calls.WithLabelValues(entry.Result).Inc()
	}
	reason, ok := eventReasons[entry.Result]
	if entry.Kind == WouldHold {
		reason, ok = "WouldHold", true
	}
	if !ok {
		reason = "Call" + entry.Result
	}
	for _, subject := range subjects {
		l.Event(subject, !ok, reason, entry.Sentence())
	}
}

// eventReasons are for results in the ordinary course of things. Any other is a warning.
var eventReasons = map[string]string{
	"Hold": "Held", "Approve": "Approved", "Reject": "Rejected", "Answer": "Answered", "Restored": "Restored",
	"TimedOut": "TimedOut", "Cancelled": "Cancelled", "Succeeded": "CallSucceeded", "Skipped": "CallSkipped",
}

// Event adds to what `kubectl describe` shows of a subject.
func (l *Log) Event(subject Subject, warning bool, reason, note string) {
	select {
	case l.events <- newEvent(subject, warning, reason, note):
	default:
	}
}

// newEvent makes an Event and does not send it.
func newEvent(subject Subject, warning bool, reason, note string) *eventsv1.Event {
	note = display.Summary(note, longestNoteBytes)
	if len(note) > longestNoteBytes {
		note = display.Clip(note, longestNoteBytes/4)
	}
	now := time.Now()
	event := &eventsv1.Event{
		// `kubectl describe` shows Events in the order of their names.
		ObjectMeta: metav1.ObjectMeta{Namespace: subject.Namespace, Name: fmt.Sprintf("%s.%x", subject.UID, now.UnixNano())},
		EventTime:  metav1.NewMicroTime(now), ReportingController: "holdpoint.dev/manager", ReportingInstance: "leader",
		Regarding: subject, Type: corev1.EventTypeNormal, Action: reason, Reason: reason, Note: note,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	return event
}

// NeedLeaderElection implements manager.LeaderElectionRunnable: any replica's gate has Events to send.
func (*Log) NeedLeaderElection() bool { return false }

// Start sends Events, in order, until ctx ends.
func (l *Log) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-l.events:
			time.Sleep(time.Until(event.EventTime.Add(eventDelay)))
			if err := l.client.Create(ctx, event); err != nil {
				log.FromContext(ctx).V(1).Info("Dropped an Event", "reason", event.Reason, "error", err.Error())
			}
		}
	}
}
