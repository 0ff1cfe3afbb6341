package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// DirectCall is a person's own call to a tool, with no model and no approval.
type DirectCall struct {
	Who       v1alpha1.Caller
	Namespace string
	// Agent lends its Deny rules. With none, those of every Agent and policy in the namespace count.
	Agent      string
	Tool, Args string
}

// Direct runs a call at once for someone who holds the "run" verb on its tool.
// That stands in for any approval and for the hook, but not for a Deny.
func (g *Gate) Direct(ctx context.Context, call DirectCall) (transcript.Result, error) {
	p := g.passage(Call{
		Namespace: call.Namespace, Agent: call.Agent, Requester: call.Who.Identity, Key: "direct-" + rand.Text(), Tool: call.Tool, Args: call.Args,
	})
	p.direct = true
	t, err := p.clearDirect(ctx, call.Who)
	if ended, ok := errors.AsType[*ending](err); ok {
		var rules []string
		if t != nil && t.verdict.Forbidden {
			rules = t.verdict.Causes()
		}
		p.record(audit.Verdict, string(ended.outcome), rules, ended.text, false)
		return transcript.Result{Outcome: ended.outcome, Text: ended.text}, nil
	} else if err != nil {
		return transcript.Result{}, err
	}
	prepared, err := p.Tools.Prepare(ctx, t.server, t.tool, tools.Options{})
	if err != nil {
		return transcript.Result{}, err
	}
	p.record(audit.Verdict, string(policy.Run), []string{sourceDirect}, "", false)
	// A caller who goes away must not turn a call into an Unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tools.Timeout(t.server))
	defer cancel()
	result := transcript.Result{Outcome: transcript.Failed}
	switch reply := p.send(ctx, prepared); reply.Status {
	case tools.Succeeded:
		result.Outcome, result.Text = transcript.Succeeded, reply.Text
	case tools.Lost:
		result.Outcome, result.Text = transcript.Unknown, unknown(reply.Text).text
	default:
		result.Text = reply.Text
	}
	p.record(audit.Outcome, string(result.Outcome), []string{sourceDirect}, messageOf(result), false)
	return result, nil
}

const sourceDirect = "direct run"

func (p *passage) clearDirect(ctx context.Context, who v1alpha1.Caller) (*target, error) {
	if allowed, err := authz.As(p.Client, who).MayRun(ctx, p.Namespace, p.Tool); err != nil {
		return nil, err
	} else if !allowed {
		return nil, end(transcript.Denied, `%s lacks the "run" verb on tool %s in namespace %s; ask an administrator for the holdpoint-tool-runner role`,
			who.Username, p.Tool, p.Namespace)
	}
	t, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	views, err := p.viewsOf(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(p.argsErr, tools.CheckArgs(t.tool, p.args)); err != nil {
		return t, end(transcript.Invalid, "This call was not run: %v.", err)
	}
	for _, view := range views {
		if view.verdict = view.book.Judge(policy.Call{Args: p.args, Requester: p.Requester}); view.verdict.Forbidden {
			return view, end(transcript.Denied, "%s", view.verdict.RejectMessage)
		}
	}
	return t, nil
}

// viewsOf gives the tool as each Agent has it, when the call names none: leaving the agent out must lift no Deny or redaction.
func (p *passage) viewsOf(ctx context.Context, t *target) ([]*target, error) {
	views, redact := []*target{t}, slices.Clone(t.book.Redact())
	if p.Agent != "" {
		return views, nil
	}
	var agents v1alpha1.AgentList
	if err := p.Client.List(ctx, &agents, client.InNamespace(p.Namespace)); err != nil {
		return nil, err
	}
	for i := range agents.Items {
		if view := (&target{agent: &agents.Items[i], server: t.server, tool: t.tool}); policy.Offers(view.agent, t.server.Name, t.tool.Name) {
			if err := p.openRules(ctx, view); err != nil {
				return nil, err
			}
			views, redact = append(views, view), append(redact, view.book.Redact()...)
		}
	}
	p.redactor = new(audit.NewRedactor(p.Args, redact))
	return views, nil
}

// anyAgent stands for the agent of a direct call that names none.
func (p *passage) anyAgent() *v1alpha1.Agent {
	server, _ := v1alpha1.SplitTool(p.Tool)
	return &v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace},
		Spec:       v1alpha1.AgentSpec{ToolServerRefs: []v1alpha1.ToolServerRef{{LocalRef: v1alpha1.LocalRef{Name: server}}}},
	}
}
