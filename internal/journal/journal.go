// Package journal stores a run's transcript, or a gateway call's result, as immutable RunJournal
// segments. Their names are sequential, so of two writers only one can add the next.
package journal

import (
	"cmp"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Journal is one run's transcript. It is not safe for concurrent use.
type Journal struct {
	transcript.Conversation
	segments
	// Paused is true if the last work on the run ended well, with its status written.
	Paused bool
}

// New gives a run's journal with nothing read yet.
func New(uncached client.Client, run *v1alpha1.AgentRun) *Journal {
	j := &Journal{}
	j.segments = segments{uncached: uncached, namespace: run.Namespace, owner: run.Ref(), ownerKind: v1alpha1.KindAgentRun, add: j.Apply}
	return j
}

// Kept is what has become of a call through the gateway, and who has had its result. It is not safe for concurrent use.
type Kept struct {
	Claim     *transcript.Claim
	Result    *transcript.Result
	Handovers []transcript.Handover
	segments
}

func newKept(uncached client.Client, ownerKind string, owner client.Object, stem string) *Kept {
	k := &Kept{}
	k.segments = segments{
		uncached: uncached, namespace: owner.GetNamespace(), add: k.apply, stem: stem,
		ownerKind: ownerKind, owner: v1alpha1.RunRef{LocalRef: v1alpha1.LocalRef{Name: owner.GetName()}, UID: owner.GetUID()},
	}
	return k
}

// KeptFor gives the journal that a request owns, with nothing read yet.
func KeptFor(uncached client.Client, request v1alpha1.Request) *Kept {
	return newKept(uncached, request.Ref().Kind, request, "")
}

// KeptIn does the same for a workload's call that has no request, and that key names.
func KeptIn(uncached client.Client, run *v1alpha1.AgentRun, key string) *Kept {
	return newKept(uncached, v1alpha1.KindAgentRun, run, key)
}

// ClaimOf gives the journal that says that an outside caller's approval was claimed.
// The Agent owns it, so that it outlasts the approval's deletion.
func ClaimOf(uncached client.Client, agent *v1alpha1.Agent, approval *v1alpha1.ToolApproval) *Kept {
	return newKept(uncached, v1alpha1.KindAgent, agent, claimStem(approval))
}

// claimStem is the same for all attempts at a gateway's call, since only their approvals count them. A workload counts its own.
func claimStem(approval *v1alpha1.ToolApproval) string {
	if approval.Spec.Attempt > 0 && approval.Spec.RunRef == nil {
		return approval.Spec.CallID
	}
	return approval.Name
}

func (k *Kept) apply(record transcript.Record) error {
	if k.Claim, k.Result = cmp.Or(record.Claim, k.Claim), cmp.Or(k.Result, record.Result); record.Handover != nil {
		k.Handovers = append(k.Handovers, *record.Handover)
	}
	return nil
}
