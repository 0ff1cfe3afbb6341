package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// ErrDelegated is for a call to a sub-agent whose run goes on. Pass again when that run has changed.
var ErrDelegated = errors.New("the sub-agent's run has not ended")

// delegate is steps 4 and 5 for a sub-agent. The child's name comes from the call, so no crash starts two.
func (p *passage) delegate(ctx context.Context, t *target) error {
	input, _ := p.args.Value["input"].(string)
	if strings.TrimSpace(input) == "" {
		return refuse("its input is blank")
	} else if len(p.Ancestors) >= v1alpha1.MaxAgentDepth {
		return refuse("sub-agents go at most %d deep; do the task yourself", v1alpha1.MaxAgentDepth)
	}
	if err := p.lastLook(ctx, t); err != nil {
		return err
	}
	child := &v1alpha1.AgentRun{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: actions.NameFor(t.tool.Name, p.Key), OwnerReferences: []metav1.OwnerReference{p.Run.Owner()},
		},
		Spec: v1alpha1.AgentRunSpec{
			AgentRef: v1alpha1.LocalRef{Name: t.tool.Name}, Input: input, Context: p.Context, Channel: p.Channel, ParentRef: p.Run,
			Origin: v1alpha1.Origin{Requester: p.Requester},
		},
	}
	err := p.Client.Create(ctx, child)
	if key := client.ObjectKeyFromObject(child); apierrors.IsAlreadyExists(err) {
		child = &v1alpha1.AgentRun{}
		if err = p.Live.Get(ctx, key, child); err == nil && (child.Spec.Restored || child.Spec.ParentRef == nil || *child.Spec.ParentRef != *p.Run) {
			return errNameTaken
		}
	}
	if err != nil {
		return err
	}
	now := metav1.Now()
	claim := transcript.Claim{Child: new(child.Ref()), Execution: v1alpha1.Execution{
		State: v1alpha1.ExecutionStarted, ClaimID: rand.Text(), Attempts: 1, StartedAt: &now, Deadline: new(metav1.NewTime(now.Add(claimMargin))),
	}}
	if err = p.Ledger.SaveClaim(context.WithoutCancel(ctx), claim); err == nil && p.approval != nil {
		err = p.saveClaim(ctx, claim)
	}
	return cmp.Or(err, ErrDelegated)
}

// collect makes a finished child's answer the call's result.
func (p *passage) collect(ctx context.Context, ref v1alpha1.RunRef) error {
	const mayHaveActed = " Calls that it had made by then stand."
	child, err := p.FetchRun(ctx, p.Namespace, ref)
	switch {
	case err != nil:
		return err
	case child == nil:
		return end(transcript.Failed, "The sub-agent's run was deleted.%s", mayHaveActed)
	case !child.Status.Phase.Finished():
		return ErrDelegated
	}
	outcome, text := transcript.Succeeded, child.Status.Output
	if child.Status.Phase != v1alpha1.RunSucceeded {
		_, said := transcript.Said(child)
		outcome, text = transcript.Failed, "The sub-agent did not finish: "+said+"."+mayHaveActed
	} else if whole := journal.New(p.Client, child); utf8.RuneCountInString(text) >= v1alpha1.MaxOutputLength {
		if err := whole.CatchUp(ctx, 0); err != nil || whole.LastTurn() == nil {
			return cmp.Or[error](err, end(outcome, "%s", text))
		}
		text = whole.LastTurn().Text
	}
	if lost := meta.FindStatusCondition(child.Status.Conditions, v1alpha1.ConditionOutcomeUnknown); lost != nil {
		outcome, text = transcript.Unknown, text+"\n\n"+lost.Message
	}
	return end(outcome, "%s", text)
}

// lineage gives the agents on whose behalf the call is made, nearest first.
func (p *passage) lineage(ctx context.Context) ([]policy.Ancestor, error) {
	ancestors := make([]policy.Ancestor, len(p.Ancestors))
	for i, run := range p.Ancestors {
		agent, err := registry.Agent(ctx, p.Client, p.Namespace, run.Spec.AgentRef.Name)
		if err != nil {
			return nil, err
		}
		ancestors[i] = policy.Ancestor{Agent: agent, RunName: run.Name, RunLabels: run.Labels}
	}
	return ancestors, nil
}
