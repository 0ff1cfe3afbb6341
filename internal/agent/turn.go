package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// askModel gets the model's next turn, and stores the turn before any of its calls starts.
func (r *activeRun) askModel(ctx context.Context, agent *v1alpha1.Agent) error {
	if agent.Spec.Model == nil {
		return trouble.New("NoModel", "Agent %s has no model to run on; set its spec.model, or spec.workload", agent.Name)
	}
	var records []transcript.Record
	start := r.journal.Start
	if start == nil {
		var err error
		if start, err = r.newStart(ctx, agent); err != nil {
			return err
		}
		records = append(records, transcript.Record{Start: start})
	}

	turn := int32(len(r.journal.Turns) + 1) //nolint:gosec // bounded by maxTurns
	prompt := model.Prompt{Start: start, Input: r.run.Spec.Input, Turns: r.journal.Turns}
	// Watchers cannot be made to forget the text of a try that broke off, so a later try is not streamed.
	var shown strings.Builder
	shown.WriteString(r.draft().Text())
	if r.run.Spec.Stream && shown.Len() == 0 {
		prompt.OnText = func(delta string) {
			shown.WriteString(delta)
			r.Hub.Write(r.run, turn, delta)
		}
	}
	reply, err := r.sendPrompt(ctx, agent, prompt)
	if err != nil {
		return err
	}
	r.journal.UniqueIDs(start, reply)
	if r.run.Spec.Stream {
		r.showRest(turn, shown.String(), reply.Text)
	}
	reply.Deltas = r.draft().Deltas
	records = append(records, transcript.Record{Reply: reply})
	records = append(records, resultsIfCutOff(turn, reply)...)
	if err := r.appendTurn(ctx, records...); err != nil {
		return err
	}
	r.Hub.DropDraft(r.run)
	r.asked = nil
	clear(r.requests)
	return nil
}

// showRest sends watchers the part of a reply that they have not seen.
func (r *activeRun) showRest(turn int32, alreadyShown, text string) {
	rest, continues := strings.CutPrefix(text, alreadyShown)
	if rest == "" {
		return
	}
	if !continues {
		rest = "\n\n" + rest
	}
	r.Hub.Write(r.run, turn, rest)
}

// resultsIfCutOff refuses every call of a reply that was cut off, since a call that was cut off can look whole.
func resultsIfCutOff(turn int32, reply *transcript.Reply) (records []transcript.Record) {
	if reply.Ending != transcript.CutOff || len(reply.Calls) > v1alpha1.MaxCallsPerTurn {
		return nil
	}
	at := transcript.Position{Turn: turn}
	for range reply.Calls {
		at.Call++
		records = append(records, transcript.Record{Result: &transcript.Result{Position: at, Outcome: transcript.Invalid,
			Text: "Your reply was cut off by the token limit, so none of its calls was run. Try again with less in one reply."}})
	}
	return records
}

// sendPrompt asks the model, and gives up when the manager shuts down.
func (r *activeRun) sendPrompt(ctx context.Context, agent *v1alpha1.Agent, prompt model.Prompt) (*transcript.Reply, error) {
	done := r.reportIfLasting(ctx, "waiting for the model "+agent.Spec.Model.Name)
	defer done()
	modelCtx, cancel := live.Until(ctx, r.draining)
	defer cancel()

	span := telemetry.Span{Name: "model", Start: time.Now(), Run: r.run.UID, Facts: map[string]string{"gen_ai.request.model": agent.Spec.Model.Name}}
	reply, err := r.Models.Next(modelCtx, agent, prompt)
	if err != nil {
		span.Result = "error"
		span.Failed = true
		span.End()
		return nil, err
	}
	var usage transcript.Usage
	if reply.Usage != nil {
		usage = *reply.Usage
	}
	telemetry.Tokens.WithLabelValues(agent.Namespace, "input").Add(float64(max(0, usage.Input)))
	telemetry.Tokens.WithLabelValues(agent.Namespace, "output").Add(float64(max(0, usage.Output)))
	telemetry.CachedTokens.WithLabelValues(agent.Namespace).Add(float64(max(0, usage.CachedInput)))
	span.Result = string(reply.Ending)
	span.End()
	return reply, nil
}

// draft returns what watchers have been sent of the next turn.
func (r *activeRun) draft() transcript.Draft {
	if draft := r.Hub.Draft(r.run); int(draft.Turn) == len(r.journal.Turns)+1 {
		return draft
	}
	return transcript.Draft{}
}

// storeInterruptedReply stores what a person has read of a turn that their stop interrupted.
func (r *activeRun) storeInterruptedReply(ctx context.Context) {
	draft := r.draft()
	if len(draft.Deltas) == 0 {
		return
	}
	var records []transcript.Record
	if r.journal.Start == nil {
		records = append(records, transcript.Record{Start: &transcript.Start{}})
	}
	records = append(records, transcript.Record{Reply: &transcript.Reply{Text: draft.Text(), Deltas: draft.Deltas, Ending: transcript.Interrupted}})
	if err := r.appendTurn(ctx, records...); err != nil { // a failure here must not keep the run from stopping
		log.FromContext(ctx).Error(err, "Could not store an interrupted reply")
	}
}

// newStart fixes the instructions, the tools and the history for the whole run.
func (r *activeRun) newStart(ctx context.Context, agent *v1alpha1.Agent) (*transcript.Start, error) {
	offers, err := registry.Offers(ctx, r.Client, agent)
	if err != nil {
		return nil, err
	}
	maxResultBytes := int(cmp.Or(agent.Spec.MaxResultBytes, v1alpha1.DefaultMaxResultBytes))
	history, err := actions.ReadHistory(ctx, r.Client, r.Store, r.run, maxResultBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the session's history: %w", err)
	}
	return &transcript.Start{
		Instructions: agent.Spec.Instructions, Tools: registry.ToolsOf(agent, offers), MaxResultBytes: maxResultBytes,
		History: history.Messages, UnknownCalls: history.UnknownCalls,
	}, nil
}
