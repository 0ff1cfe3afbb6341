package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// story is a run's events, with a card for each request.
type story struct {
	transcript.Snapshot
	Events []transcript.Event
	Cards  map[types.UID]card
}

func (v *visit) stories(ctx context.Context, snapshots []transcript.Snapshot) ([]story, error) {
	mine, stories := v.Inbox(), make([]story, len(snapshots))
	for i, snapshot := range snapshots {
		stories[i] = story{Snapshot: snapshot, Events: snapshot.Events(), Cards: map[types.UID]card{}}
		for _, request := range snapshot.Requests {
			if request == nil || !v1alpha1.IsPending(request) {
				continue
			}
			c, err := v.card(ctx, mine, request, v.r.URL.Path)
			if err != nil {
				return nil, err
			}
			stories[i].Cards[request.GetUID()] = c
		}
	}
	return stories, nil
}

// thinking reports whether the model has the word.
func (s story) thinking() bool {
	last := s.Events[len(s.Events)-1].Kind
	reason, _ := transcript.Said(s.Run)
	return (last == transcript.Thinking || last == transcript.Wrote) && !s.Run.InTrouble() &&
		reason != v1alpha1.ReasonQueued && !s.Run.Spec.Suspend
}

func (s story) draft() string {
	if int(s.Draft.Turn) != len(s.Conversation.Turns)+1 {
		return ""
	}
	return s.Draft.Text()
}

// pause says what keeps a run, when that is neither the model's work nor a person.
func (s story) pause() string {
	reason, message := transcript.Said(s.Run)
	switch {
	case s.Run.InTrouble():
		return sentence("Retrying: " + message)
	case reason == v1alpha1.ReasonQueued || s.Run.Status.Phase == v1alpha1.RunSuspended:
		return sentence(reason + ": " + message)
	}
	return ""
}

func said(run *v1alpha1.AgentRun) string {
	_, message := transcript.Said(run)
	return line(message)
}

func (v *visit) runs(ctx context.Context) error {
	runs, err := v.Runs(ctx)
	if err != nil {
		return err
	}
	narrow := v.filter("Pending", "Running", "Waiting", "Suspended", "Succeeded", "Failed", "Cancelled")
	runs, pages := paginate(v, "page", slices.DeleteFunc(runs, func(run *v1alpha1.AgentRun) bool {
		return !narrow.passes(run.Namespace, string(run.Status.Phase), run.Name, run.Spec.AgentRef.Name, run.Spec.Requester.Username, headline(run))
	}))
	f := v.frame("Runs", "Runs")
	f.Live = "/live"
	return v.render(http.StatusOK, runsPage(f, runs, pages, narrow))
}

func headline(run *v1alpha1.AgentRun) string {
	first, _, _ := strings.Cut(strings.TrimSpace(run.Spec.Input[:min(len(run.Spec.Input), 1024)]), "\n")
	return display.Summary(first, 100)
}

func (v *visit) run(ctx context.Context) error {
	run, err := v.Run(ctx, v.r.PathValue("namespace"), v.r.PathValue("name"))
	if err != nil {
		return err
	}
	snapshots, err := v.Transcripts(ctx, run)
	if err != nil {
		return err
	}
	f := v.frame("Runs", run.Name)
	if !snapshots[0].Over() {
		f.Live = livePath("agentruns", run.Namespace, run.Name)
	}
	return v.render(http.StatusOK, runPage(f, story{Snapshot: snapshots[0], Events: snapshots[0].Events()}))
}

func (v *visit) stop(ctx context.Context) error {
	run, err := v.Run(ctx, v.r.PathValue("namespace"), v.r.PathValue("name"))
	if err == nil {
		err = v.Stop(ctx, run)
	}
	if err != nil {
		return err
	}
	return v.goTo(v.field("back"))
}

// longestResult keeps a page light. `holdpoint logs` has each result whole.
const longestResult = 20000

func (s story) cardOf(e transcript.Event) (card, bool) {
	if e.Request == nil {
		return card{}, false
	}
	c, waits := s.Cards[e.Request.GetUID()]
	return c, waits
}

func (s story) callID(e transcript.Event) string {
	return fmt.Sprintf("call-%s-%d-%d", s.Run.UID, e.Position.Turn, e.Position.Call)
}

// since gives how far into its run an event came.
func (s story) since(e transcript.Event) string {
	return "+" + took(s.TimeOf(e).Sub(s.TimeOf(transcript.Event{Kind: transcript.Prompted})))
}

func (s story) waited(resolved transcript.Event) string {
	return display.Span(s.TimeOf(resolved).Sub(resolved.Request.RequestSpec().RequestedAt.Time))
}

func tokens(usage *transcript.Usage) string {
	if usage == nil {
		return "tokens not reported"
	}
	return fmt.Sprintf("%s in, %d out", display.Count(int(usage.Input), "token"), usage.Output)
}
