package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// extraTurns is how many more model calls Studio allows than its maxTurns says.
const extraTurns = 2

func (e *exchange) startRun(ctx context.Context) error {
	agent, err := e.Agent(ctx, "use", e.namespace, e.r.PathValue("id"))
	if err != nil {
		return err
	}
	body := e.body(false)
	if body.has("resume") {
		return e.resume(ctx, agent, body)
	}
	spec, err := readRun(agent, body)
	detach := body.flag("detach")
	if err := cmp.Or(body.Err(), err); err != nil {
		return err
	}
	if ref := spec.SessionRef; ref != nil {
		if _, err := e.Session(ctx, e.namespace, ref.Name); err != nil {
			return err
		}
	}
	// A client that goes away during the write must not leave a run that nobody stops.
	starting, done := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer done()
	run, err := e.Start(starting, e.namespace, spec)
	switch {
	case err != nil:
		return err
	case spec.Stream:
		return e.stream(ctx, run, streamOptions{resumable: detach})
	}
	return e.buffered(ctx, run)
}

func readRun(agent *v1alpha1.Agent, body object) (v1alpha1.AgentRunSpec, error) {
	spec := v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: agent.Name}}
	c := conversation{open: map[string]*v1alpha1.PastCall{}}
	listName, lastRole := "messages", ""
	if body.has("message") {
		listName = "history"
	}
	earlier := body.children(listName)
	for _, m := range earlier {
		lastRole = c.read(m)
	}
	switch {
	case jsontext.Value(body.fields["message"]).Kind() == '"':
		c.history, lastRole = append(c.history, v1alpha1.Message{User: body.text("message")}), "user"
	case body.has("message"):
		lastRole = c.read(body.child("message"))
	default:
		body.refuse(len(earlier) == 0, "message", "be given, or else messages, with the prompt last")
	}
	if body.refuse(lastRole != "user", "the prompt", "be the user's"); body.Err() != nil {
		return spec, body.Err()
	}
	last := len(c.history) - 1
	spec.Input, spec.History = c.history[last].User, transcript.Portable(transcript.Tidy(transcript.AsHistory(c.history[:last])))

	if body.has("sessionId") {
		spec.SessionRef = &v1alpha1.SessionRef{LocalRef: v1alpha1.LocalRef{Name: body.word("sessionId")}}
		body.refuse(body.has("history") || (listName == "messages" && len(earlier) > 1), "sessionId", "come without history, which the session has")
	}
	spec.Stream = body.flag("stream")
	spec.MaxTurns = cmp.Or(agent.Spec.MaxTurns, v1alpha1.DefaultMaxTurns) + extraTurns
	if turns := body.count("maxTurns", 0); body.has("maxTurns") {
		spec.MaxTurns = int32(min(turns, 1000)) + extraTurns //nolint:gosec // bounded here
	}
	spec.Context = field[v1alpha1.Context](body, "context", "an object of strings")
	spec.Channel = body.channel()
	checkIgnored(body)
	if c.attachments {
		return spec, &unsupported{"attachments", "Holdpoint passes only text to a model; send the message without its image or file"}
	}
	body.refuse(strings.TrimSpace(spec.Input) == "", "the prompt", "have some text")
	return spec, nil
}

// checkIgnored refuses the wrong type in fields that Studio has and Holdpoint has no use for.
func checkIgnored(body object) {
	body.count("toolConcurrency", 1)
	if jsontext.Value(body.fields["model"]).Kind() == '"' {
		body.word("model")
	} else if model := body.child("model"); body.has("model") {
		model.word("provider")
		model.word("model")
	}
	body.child("metadata")
	trace := body.child("trace")
	for _, name := range []string{"name", "userId", "sessionId", "version", "traceId"} {
		trace.text(name)
	}
	field[[]string](trace, "tags", "a list of strings")
	trace.child("metadata")
	trace.flag("failOnObserverError")
}

// buffered answers when the run ends. A client that goes away cancels nothing.
func (e *exchange) buffered(ctx context.Context, run *v1alpha1.AgentRun) error {
	ctx, cancel := live.Until(ctx, e.running)
	defer cancel()
	follower, err := e.Follow(ctx, run)
	for err == nil {
		var snapshot transcript.Snapshot
		if snapshot, err = follower.Next(ctx, nil); err == nil && snapshot.Over() {
			if failure := failureOf(snapshot.Run); failure != nil {
				return failure
			}
			return e.reply(http.StatusOK, resultOf(snapshot))
		}
	}
	if e.running.Err() != nil {
		return shuttingDown(run)
	}
	return err
}

func shuttingDown(run *v1alpha1.AgentRun) *namedError {
	return &namedError{"ShuttingDownError", "the manager is restarting, and run " + run.Name + " goes on; resume its stream by that id"}
}

func resultOf(s transcript.Snapshot) *runResult {
	result := &runResult{Usage: usageOf(new(s.Conversation.Usage())), Messages: runMessages(s, len(s.Conversation.Turns))}
	if turn := s.Conversation.LastTurn(); turn != nil {
		result.Output = turn.Text
	}
	return result
}

// failureOf gives nil for a run that has succeeded.
func failureOf(run *v1alpha1.AgentRun) *namedError {
	if run.Status.Phase == v1alpha1.RunSucceeded {
		return nil
	}
	reason, message := transcript.Said(run)
	if run.Status.Phase == v1alpha1.RunCancelled {
		reason = "PromptCancelled"
	}
	return &namedError{reason + "Error", message}
}

func (e *exchange) stopRun(ctx context.Context) error {
	run, err := e.Run(ctx, e.namespace, e.r.PathValue("id"))
	if err == nil {
		err = e.Stop(ctx, run)
	}
	if err != nil {
		return err
	}
	status := v1alpha1.RunCancelled
	if run.Status.Phase.Finished() {
		status = run.Status.Phase
	}
	return e.reply(http.StatusOK, map[string]string{"runId": run.Name, "status": strings.ToLower(string(status))})
}

// resume starts no run. It takes up a stream where the client's cursor is.
func (e *exchange) resume(ctx context.Context, agent *v1alpha1.Agent, body object) error {
	cursor := body.child("resume")
	id, after := cursor.word("streamId"), cursor.count("after", 0)
	if body.Err() != nil {
		return body.Err()
	}
	run, err := e.Run(ctx, e.namespace, id)
	switch {
	case (err == nil && run.Spec.AgentRef.Name != agent.Name) || (err != nil && access.Classify(err).Status == http.StatusNotFound):
		out := e.lines()
		return cmp.Or(out.send(frame{Type: "stream_start", StreamID: id}), out.send(frame{Type: "stream_end", StreamID: id, Status: "missing"}))
	case err != nil:
		return err
	}
	return e.stream(ctx, run, streamOptions{resumable: true, resumed: true, after: after})
}
