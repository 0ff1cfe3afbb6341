package agent

import (
	"cmp"
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// think asks the model for a turn, and stores it before any of its calls start.
func (p *pass) think(ctx context.Context, agent *v1alpha1.Agent) error {
	if agent.Spec.Model == nil {
		return trouble.New("NoModel", "Agent %s has no model to run on; set its spec.model, or spec.workload", agent.Name)
	}
	var records []transcript.Record
	start := p.journal.Start
	if start == nil {
		var err error
		if start, err = p.freeze(ctx, agent); err != nil {
			return err
		}
		records = append(records, transcript.Record{Start: start})
	}

	modelCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.draining, cancel)()
	done := p.working(ctx, "waiting for the model "+agent.Spec.Model.Name)
	number := int32(len(p.journal.Turns) + 1) //nolint:gosec // bounded by maxTurns
	prompt := model.Prompt{Start: start, Input: p.run.Spec.Input, Turns: p.journal.Turns}
	// Watchers cannot be made to forget the text of a try that broke off, so a later one is not streamed.
	shown := p.draft().Text()
	if p.run.Spec.Stream && shown == "" {
		prompt.OnText = func(delta string) { p.Hub.Write(p.run, number, delta) }
	}
	reply, err := p.next(modelCtx, agent, prompt)
	done()
	if err != nil {
		return err
	}
	p.journal.UniqueIDs(start, reply)
	if rest, continues := strings.CutPrefix(reply.Text, shown); shown != "" && rest != "" {
		if !continues {
			rest = "\n\n" + rest
		}
		p.Hub.Write(p.run, number, rest)
	}
	reply.Deltas = p.draft().Deltas
	records = append(records, transcript.Record{Reply: reply})
	if reply.Ending == transcript.CutOff && len(reply.Calls) <= v1alpha1.MaxCallsPerTurn {
		// A call that was cut off can look whole, so none of the turn's calls runs.
		at := transcript.Position{Turn: number}
		for range reply.Calls {
			at.Call++
			records = append(records, transcript.Record{Result: &transcript.Result{Position: at, Outcome: transcript.Invalid,
				Text: "Your reply was cut off by the token limit, so none of its calls was run. Try again with less in one reply."}})
		}
	}
	if err := p.appendTurn(ctx, records...); err != nil {
		return err
	}
	p.Hub.DropDraft(p.run)
	p.asked = nil
	clear(p.requests)
	return nil
}

func (p *pass) next(ctx context.Context, agent *v1alpha1.Agent, prompt model.Prompt) (*transcript.Reply, error) {
	span := telemetry.Span{Name: "model", Start: time.Now(), Run: p.run.UID, Result: "error", Facts: map[string]string{"gen_ai.request.model": agent.Spec.Model.Name}}
	reply, err := p.Models.Next(ctx, agent, prompt)
	if span.Failed = err != nil; err == nil {
		usage := cmp.Or(reply.Usage, &transcript.Usage{})
		telemetry.Tokens.WithLabelValues(agent.Namespace, "input").Add(float64(max(0, usage.Input)))
		telemetry.Tokens.WithLabelValues(agent.Namespace, "output").Add(float64(max(0, usage.Output)))
		span.Result = string(reply.Ending)
	}
	span.End()
	return reply, err
}

// draft gives what watchers have been sent of the next turn.
func (p *pass) draft() transcript.Draft {
	if draft := p.Hub.Draft(p.run); int(draft.Turn) == len(p.journal.Turns)+1 {
		return draft
	}
	return transcript.Draft{}
}

// keepDraft stores what a person has read of a turn that their stop interrupted.
func (p *pass) keepDraft(ctx context.Context) {
	draft := p.draft()
	if len(draft.Deltas) == 0 {
		return
	}
	records := []transcript.Record{{Start: &transcript.Start{}}, {Reply: &transcript.Reply{Text: draft.Text(), Deltas: draft.Deltas, Ending: transcript.Interrupted}}}
	if p.journal.Start != nil {
		records = records[1:]
	}
	if err := p.appendTurn(ctx, records...); err != nil { // which must not keep the run from stopping
		log.FromContext(ctx).Error(err, "Could not store an interrupted reply")
	}
}

// freeze fixes the instructions, the tools and the history for the whole run.
func (p *pass) freeze(ctx context.Context, agent *v1alpha1.Agent) (*transcript.Start, error) {
	offers, err := registry.Offers(ctx, p.Gate.Client, agent)
	if err != nil {
		return nil, err
	}
	history, err := actions.History(ctx, p.Gate.Client, p.run)
	return &transcript.Start{Instructions: agent.Spec.Instructions, Tools: registry.ToolsOf(agent, offers), History: history}, err
}
