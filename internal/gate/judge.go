package gate

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// target is a call's tool and rules as they are now.
type target struct {
	agent   *v1alpha1.Agent
	server  *v1alpha1.ToolServer
	tool    *v1alpha1.Tool
	book    *policy.Rulebook
	verdict policy.Verdict
	// subAgent is true when the tool is another Agent.
	subAgent bool
	// deciders waits for the last part of step 3, which runs beside the next write. Nothing may be called until it has returned nil.
	deciders func() error
}

// judge is steps 1 and 2. It gives a request to wait for, a target that may be
// called unasked, or an error, which may be an ending.
func (p *passage) judge(ctx context.Context) (v1alpha1.Request, *target, error) {
	// A request that was raised just before a crash stands, whatever policy says now.
	if request, err := p.findUnrecorded(ctx); request != nil || err != nil {
		return request, nil, err
	}
	request, t, err := p.judgeAfresh(ctx)
	if ended, ok := errors.AsType[*ending](err); ok {
		var rules []string
		if t != nil && t.verdict.Action == policy.Deny {
			rules = t.verdict.Causes()
		} else if ended.byHook {
			rules = []string{policy.SourceHook}
		}
		p.record(audit.Verdict, string(ended.outcome), rules, ended.text, true)
	}
	if request != nil || err != nil {
		return request, nil, err
	}
	return nil, t, nil
}

func (p *passage) judgeAfresh(ctx context.Context) (v1alpha1.Request, *target, error) {
	if p.Tool == transcript.AskQuestion {
		request, err := p.raiseQuestion(ctx)
		return request, nil, err
	}
	t, err := p.locate(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(p.argsErr, tools.CheckArgs(t.tool, p.args)); err != nil {
		return nil, t, end(transcript.Invalid, "This call was not run: %v.", err)
	}
	precedent := p.Ledger.Precedent(p.fingerprint())
	if precedent != nil && precedent.Outcome == transcript.Rejected {
		return nil, t, end(transcript.Rejected, "%s", precedent.Text)
	}
	if err := p.evaluate(ctx, t, false); err != nil {
		return nil, t, err
	}
	if precedent != nil {
		t.verdict.HoldAsRepeat()
	}
	switch t.verdict.Action {
	case policy.Run:
		return nil, t, nil
	case policy.Hold:
		request, err := p.raiseApproval(ctx, t)
		return request, t, err
	default:
		p.recordWouldHold(t)
		return nil, t, end(transcript.Denied, "%s", t.verdict.RejectMessage)
	}
}

// locate finds the call's tool, and the rules that bear on it.
func (p *passage) locate(ctx context.Context) (*target, error) {
	t, err := p.locateTool(ctx)
	if err != nil {
		return nil, err
	}
	return t, p.openRules(ctx, t)
}

func (p *passage) locateTool(ctx context.Context) (t *target, err error) {
	t = &target{deciders: func() error { return nil }}
	if p.direct && p.Agent == "" {
		t.agent = p.anyAgent()
	} else if t.agent, err = registry.Agent(ctx, p.Client, p.Namespace, p.Agent); err != nil {
		return nil, err
	}
	serverName, toolName := v1alpha1.SplitTool(p.Tool)
	if p.local {
		t.server, t.tool = registry.Local(p.Namespace, toolName)
		return t, nil
	}
	if registry.HasSubAgent(t.agent, p.Tool) && p.Run != nil && p.attemptNumber == 0 {
		offer, err := registry.SubAgent(ctx, p.Client, p.Namespace, toolName)
		t.server, t.tool, t.subAgent = offer.Server, offer.Tool, true
		return t, err
	}
	if policy.Offers(t.agent, serverName, toolName) {
		if t.server, err = registry.Server(ctx, p.Client, p.Namespace, serverName); err != nil {
			return nil, err
		}
		if t.tool = t.server.FindTool(toolName); t.tool != nil {
			return t, nil
		}
		if err := registry.Ready(t.server); err != nil {
			return nil, err
		}
	}
	return nil, refuse("the agent has no tool %s", display.Summary(p.Tool, 200))
}

// openRules blocks until policies are loaded, since the cache answers nothing before then.
func (p *passage) openRules(ctx context.Context, t *target) error {
	if err := registry.Ready(t.server); err != nil {
		return err
	}
	sources, err := registry.Sources(ctx, p.Client, t.agent)
	if err != nil {
		return err
	}
	if sources.Ancestors, err = p.lineage(ctx); err != nil {
		return err
	}
	if t.book, err = p.Rules.Open(sources.For(t.server, t.tool)); err != nil {
		return trouble.New("RulesInvalid", "%v; fix it", err)
	}
	p.redactor = new(audit.NewRedactor(p.Args, t.book.Redact()))
	return nil
}

// evaluate asks the rules, and then the hook unless they deny.
func (p *passage) evaluate(ctx context.Context, t *target, recheck bool) error {
	call := policy.Call{Args: p.args, Requester: p.Requester, Context: p.Context, RunLabels: p.RunLabels}
	if p.Run != nil {
		call.RunName = p.Run.Name
	}
	if t.verdict = t.book.Judge(call); t.verdict.Action == policy.Deny {
		return nil
	}
	answer, err := p.askHook(ctx, t.agent, t.verdict.Effect, recheck)
	if err == nil && answer.Verdict == hookRequestApproval {
		t.verdict.HoldForHook(answer.Reason, answer.RejectMessage)
	}
	return err
}

func (p *passage) recordWouldHold(t *target) {
	if len(t.verdict.WouldHold) == 0 {
		return
	}
	action := policy.Hold
	var rules, outcomes []string
	for _, step := range t.verdict.WouldHold {
		rules, outcomes = append(rules, step.Rule), append(outcomes, step.Outcome)
		if step.Action == policy.Deny {
			action = policy.Deny
		}
	}
	p.record(audit.WouldHold, "Would"+string(action), rules, strings.Join(outcomes, "; "), true)
}
