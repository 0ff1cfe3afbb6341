package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sort"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	keepAlive = 15 * time.Second
	// stalledAfter is how long a client may leave a line unread before it counts as gone.
	stalledAfter = 5 * time.Minute
)

var errClientGone = errors.New("the client has gone")

// lines writes one JSON object to a line, at once.
type lines struct {
	w       http.ResponseWriter
	control *http.ResponseController
}

func (e *exchange) lines() lines {
	for name, value := range map[string]string{
		"Content-Type": "application/x-ndjson; charset=utf-8", "Cache-Control": "no-cache, no-transform",
		"Connection": "keep-alive", "X-Accel-Buffering": "no",
	} {
		e.w.Header().Set(name, value)
	}
	return lines{e.w, http.NewResponseController(e.w)}
}

// send writes a blank line for nil, which clients skip.
func (l lines) send(value any) error {
	err := l.control.SetWriteDeadline(time.Now().Add(stalledAfter))
	if value == nil {
		_, err = io.WriteString(l.w, "\n")
	} else if err == nil {
		err = json.NewEncoder(l.w).Encode(value)
	}
	if err := cmp.Or(err, l.control.Flush(), l.control.SetWriteDeadline(time.Time{})); err != nil {
		return fmt.Errorf("%w: %w", errClientGone, err)
	}
	return nil
}

type streamOptions struct {
	// resumable numbers the events, and keeps the run going when the stream is closed.
	resumable bool
	// resumed skips the events up to after.
	resumed bool
	after   int
}

// stream is one client's view of one run.
type stream struct {
	streamOptions
	out     lines
	id      string
	history []message
	// sent holds the events that the client has, and count the id of the last.
	sent  map[transcript.EventKey]bool
	count int
	said  string
	// read is the run as of the last snapshot.
	read *v1alpha1.AgentRun
}

func (e *exchange) stream(ctx context.Context, run *v1alpha1.AgentRun, options streamOptions) error {
	ctx, cancel := live.Until(ctx, e.running)
	defer cancel()
	s := &stream{streamOptions: options, id: run.Name, history: []message{}, sent: map[transcript.EventKey]bool{}}
	follower, err := e.Follow(ctx, run)
	if err != nil && options.resumed {
		return err
	}
	history, historyErr := e.History(ctx, run)
	for _, m := range history {
		s.history = append(s.history, messagesOf(m)...)
	}
	s.out = e.lines()
	if err = cmp.Or(err, historyErr, s.frame("stream_start", 0, "")); err == nil {
		err = s.follow(ctx, follower)
	}

	switch {
	case err == nil:
	case e.running.Err() != nil && s.resumable:
		_ = s.frame("stream_end", max(s.count, s.after), "running") // there is nobody to tell of a failure
	case e.running.Err() != nil:
		_ = s.end(event{Type: "error", Error: shuttingDown(run)})
	case ctx.Err() == nil && !errors.Is(err, errClientGone):
		_ = s.end(event{Type: "error", Error: &namedError{"Error", access.Classify(err).Message}})
	}
	if err != nil && e.running.Err() == nil && !s.resumable {
		// Closing the stream is how Studio's clients stop a run, and one that was told of an error takes it for ended.
		stopping, done := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer done()
		if err := e.Stop(stopping, run); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Could not stop a run whose stream was closed", "AgentRun", run.Namespace+"/"+run.Name)
		}
	}
	return nil
}

func (s *stream) follow(ctx context.Context, follower *access.Follower) error {
	idle := time.NewTicker(keepAlive)
	defer idle.Stop()
	for lastLine := time.Now(); ; {
		snapshot, err := follower.Next(ctx, idle.C)
		if err != nil {
			return err
		}
		for _, happened := range s.news(snapshot) {
			if happened.Kind == transcript.Ended {
				return s.end(lastEvent(snapshot))
			}
			if err := s.tell(snapshot, happened); err != nil {
				return err
			}
		}
		// A cursor that is still ahead counted text which a crashed manager never stored. What comes next is new.
		s.count = max(s.count, s.after)
		if err := s.tellTrouble(snapshot.Run); err != nil {
			return err
		}
		if time.Since(lastLine) >= keepAlive {
			if lastLine = time.Now(); s.out.send(nil) != nil {
				return errClientGone
			}
		}
	}
}

// news spares a stream the whole story at each word that the model writes.
func (s *stream) news(snapshot transcript.Snapshot) []transcript.Event {
	draft := snapshot.Draft
	if snapshot.Run != s.read || !s.sent[transcript.EventKey{Kind: transcript.Thinking, Position: transcript.Position{Turn: draft.Turn}}] {
		s.read = snapshot.Run
		return snapshot.Events()
	}
	return draft.Since(sort.Search(len(draft.Deltas), func(i int) bool { return !s.sent[draft.Event(i).Key()] }))
}

func (s *stream) tell(snapshot transcript.Snapshot, happened transcript.Event) error {
	if s.sent[happened.Key()] {
		return nil
	}
	s.sent[happened.Key()] = true
	for _, e := range s.translate(snapshot, happened) {
		var err error
		switch s.count++; {
		case s.count > s.after:
			err = s.send(e)
		case happened.Kind == transcript.Requested && v1alpha1.IsPending(happened.Request):
			// Resuming empties the client's list of requests. Unwrapped, this leaves its cursor alone.
			err = s.out.send(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tellTrouble says why a stream has gone quiet, in an event that has no number and that clients may ignore.
func (s *stream) tellTrouble(run *v1alpha1.AgentRun) error {
	reason, said := transcript.Said(run)
	if (!run.InTrouble() && reason != v1alpha1.ReasonQueued) || said == s.said {
		return nil
	}
	s.said = said
	note := &logEntry{ID: run.Name + "/" + run.ResourceVersion, RunID: run.Name, Timestamp: at(time.Now()), Level: "warn", Category: "run", Event: reason, Message: said}
	if ref := run.Spec.SessionRef; ref != nil {
		note.SessionID = ref.Name
	}
	return s.out.send(event{Type: "session_log", Log: note})
}

func (s *stream) send(e event) error {
	if s.resumable {
		return s.out.send(frame{Type: "stream_event", StreamID: s.id, EventID: s.count, Event: &e})
	}
	return s.out.send(e)
}

func (s *stream) frame(kind string, id int, status string) error {
	if !s.resumable {
		return nil
	}
	return s.out.send(frame{Type: kind, StreamID: s.id, EventID: id, Status: status})
}

// end sends the last event, unless the client's cursor is on it. A cursor beyond it
// counted text that a crashed manager never stored, and that client gets it too.
func (s *stream) end(last event) error {
	status := "completed"
	if last.Error != nil {
		status = "error"
	}
	if s.count++; s.count != s.after {
		s.count = max(s.count, s.after+1)
		if err := s.send(last); err != nil {
			return err
		}
	}
	return s.frame("stream_end", s.count, status)
}

func lastEvent(snapshot transcript.Snapshot) event {
	if failure := failureOf(snapshot.Run); failure != nil {
		return event{Type: "error", Error: failure}
	}
	return event{Type: "final", RunID: snapshot.Run.Name, runResult: resultOf(snapshot)}
}

// translate gives Studio's events for one of ours. A turn's calls come before its end, so they go with the reply.
func (s *stream) translate(snapshot transcript.Snapshot, happened transcript.Event) []event {
	turn, step := happened.Position.Turn, happened.Step
	switch happened.Kind {
	case transcript.Thinking:
		messages := slices.Concat(s.history, runMessages(snapshot, int(turn)-1))
		return []event{{Type: "turn_start", Turn: turn, Prompt: &messages[len(messages)-1], History: messages[:len(messages)-1]}}
	case transcript.Wrote:
		return []event{{Type: "text_delta", Turn: turn, Delta: happened.Delta}}
	case transcript.Replied:
		var events []event
		choice := turnMessages(happened.Turn)[0].Content
		for i := range choice {
			if choice[i].Function != nil {
				events = append(events, event{Type: "tool_call", Turn: turn, ToolCall: &choice[i]})
			}
		}
		return append(events, event{Type: "turn_end", Turn: turn, Response: &turnResponse{choice, usageOf(happened.Turn.Usage), happened.Turn.Raw}})
	case transcript.Requested:
		return []event{requestEvent(happened.Request, "request", raisedRecord(happened.Request))}
	case transcript.Resolved:
		return []event{requestEvent(happened.Request, "result", recordOf(happened.Request))}
	case transcript.Returned:
		return []event{{Type: "tool_result", Turn: turn, toolResult: &toolResult{
			step.Alias, step.ID, internalCallID(snapshot.Run.Name, step.ID), cmp.Or(step.Args, "{}"), step.Result.Text,
		}}}
	default:
		return nil
	}
}

func requestEvent(request v1alpha1.Request, stage string, r *record) event {
	if request.Ref().Kind == v1alpha1.KindToolQuestion {
		return event{Type: "tool_question_" + stage, Question: r}
	}
	return event{Type: "tool_approval_" + stage, Approval: r}
}
