package gate

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	// createTimeout bounds the creation of a sub-agent's run.
	createTimeout     = 10 * time.Second
	earlierCallsStand = "Calls that it had made by then stand."
)

// SubAgentExecutor starts a child run for a run's call to another Agent.
type SubAgentExecutor struct {
	actions.Cluster
	Store store.Log
}

// ChildName returns the name of the run that a call starts. The name comes from the call, so no crash starts two runs.
func ChildName(call *Call) string {
	_, agent := v1alpha1.SplitTool(call.Tool)
	return actions.NameFor(agent, call.Key)
}

// Locate implements Executor.
func (e SubAgentExecutor) Locate(ctx context.Context, call *Call) (Target, error) {
	if !registry.HasSubAgent(call.Agent, call.Tool) {
		return Target{}, noSuchTool(call)
	}
	_, name := v1alpha1.SplitTool(call.Tool)
	offer, err := registry.SubAgent(ctx, e.Client, call.Agent.Namespace, name)
	return Target(offer), err
}

// Prepare implements Executor.
func (e SubAgentExecutor) Prepare(_ context.Context, call *Call, clearance Clearance) (Prepared, error) {
	input, _ := call.Args.Value["input"].(string)
	if strings.TrimSpace(input) == "" {
		return Prepared{}, Refuse("its input is blank")
	}
	if len(call.Ancestors) >= v1alpha1.MaxAgentDepth {
		return Prepared{}, Refuse("sub-agents go at most %d deep; do the task yourself", v1alpha1.MaxAgentDepth)
	}
	child := &v1alpha1.AgentRun{
		ObjectMeta: metav1.ObjectMeta{Namespace: call.Agent.Namespace, Name: ChildName(call), OwnerReferences: []metav1.OwnerReference{call.Run.Owner()}},
		Spec: v1alpha1.AgentRunSpec{
			AgentRef: v1alpha1.LocalRef{Name: clearance.Tool.Name}, Input: input, Context: call.Context, Channel: call.Channel, ParentRef: call.Run,
			Origin: v1alpha1.Origin{Requester: call.Requester},
		},
	}
	return Prepared{
		NeedsClaim: true, Repeatable: true, Timeout: createTimeout,
		Start: func(ctx context.Context, _ string) Report { return e.create(ctx, call, child) },
	}, nil
}

func (e SubAgentExecutor) create(ctx context.Context, call *Call, child *v1alpha1.AgentRun) Report {
	err := e.Client.Create(ctx, child)
	switch {
	case err == nil:
		return Report{Status: Delegated, Child: new(child.Ref())}
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return Report{Status: NotStarted, Cause: actions.Reason(err)}
	case apierrors.IsAlreadyExists(err):
		var report Report
		if report, err = e.findChild(ctx, call); err == nil {
			return report
		}
	}
	return Report{Status: Unseen, Cause: err.Error()}
}

// findChild looks, past the cache, for a child run that was created and never noted.
func (e SubAgentExecutor) findChild(ctx context.Context, call *Call) (Report, error) {
	child := &v1alpha1.AgentRun{}
	if err := e.APIReader.Get(ctx, client.ObjectKey{Namespace: call.Agent.Namespace, Name: ChildName(call)}, child); err != nil {
		return Report{Status: Unseen, Cause: "its run could not be found"}, client.IgnoreNotFound(err)
	}
	if child.Spec.Restored || child.Spec.ParentRef == nil || *child.Spec.ParentRef != *call.Run {
		return finished(transcript.Refused, nameTaken().Text), nil
	}
	return Report{Status: Delegated, Child: new(child.Ref())}, nil
}

// Follow implements Executor. A finished child's answer is the call's result.
func (e SubAgentExecutor) Follow(ctx context.Context, call *Call, claim transcript.Claim) (Report, error) {
	if claim.Child == nil {
		return e.findChild(ctx, call)
	}
	child, err := e.FetchRun(ctx, call.Agent.Namespace, *claim.Child)
	switch {
	case err != nil:
		return Report{}, err
	case child == nil:
		return finished(transcript.Failed, "The sub-agent's run was deleted. "+earlierCallsStand), nil
	case !child.Status.Phase.Finished():
		return Report{Status: Delegated, Child: claim.Child}, nil
	}
	_, message := transcript.Said(child)
	report := finished(transcript.Failed, "The sub-agent did not finish: "+message+". "+earlierCallsStand)
	if child.Status.Phase == v1alpha1.RunSucceeded {
		output, err := e.outputOf(ctx, child)
		if err != nil {
			return Report{}, err
		}
		report = finished(transcript.Succeeded, output)
	}
	if unknown := meta.FindStatusCondition(child.Status.Conditions, v1alpha1.ConditionOutcomeUnknown); unknown != nil {
		report = finished(transcript.Unknown, report.Result.Text+"\n\n"+unknown.Message)
	}
	return report, nil
}

// outputOf reads a long answer from the child's journal, since its status has only the start.
func (e SubAgentExecutor) outputOf(ctx context.Context, child *v1alpha1.AgentRun) (string, error) {
	if utf8.RuneCountInString(child.Status.Output) < v1alpha1.MaxOutputLength {
		return child.Status.Output, nil
	}
	whole := journal.New(e.Store, child)
	if err := whole.CatchUp(ctx, 0); err != nil {
		return "", fmt.Errorf("reading the journal of run %s: %w", child.Name, err)
	}
	if turn := whole.LastTurn(); turn != nil {
		return turn.Text, nil
	}
	return child.Status.Output, nil
}
