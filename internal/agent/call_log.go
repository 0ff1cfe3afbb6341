package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// callLog is the gate.CallLog of one call in a run. The claim and the result are in the run's journal, and the request is on the run's status.
type callLog struct {
	run  *activeRun
	step *transcript.Step
}

func (r *activeRun) logOf(step *transcript.Step) callLog { return callLog{run: r, step: step} }

func (l callLog) Record() gate.CallRecord {
	record := gate.CallRecord{Claim: l.step.Claim, Result: l.step.Result}
	if asked := l.run.askedAt(l.step); asked != nil {
		record.Request = &asked.RequestRef
	}
	return record
}

// PriorResult gives no idempotency key, so a person sees every repeat of a call whose outcome is unknown.
func (l callLog) PriorResult(fingerprint string) *gate.PriorResult {
	prior := l.run.journal.PriorResult(fingerprint, l.step.Position)
	if prior == nil {
		return nil
	}
	return &gate.PriorResult{Outcome: prior.Outcome, Text: prior.Text}
}

// CameBefore relies on calls ending in order: a call that has its result came before this call.
func (l callLog) CameBefore(approval *v1alpha1.ToolApproval) bool {
	return slices.ContainsFunc(l.run.journal.Steps(), func(step *transcript.Step) bool {
		return step.Result != nil && step.Result.Request != nil && step.Result.Request.UID == approval.UID
	})
}

func (l callLog) CheckWriter() error { return l.run.Leading() }

func (callLog) RequestName(call *gate.Call) string {
	return actions.NameFor(call.Run.Name, call.Key+"\n"+v1alpha1.CallDigest(call.Tool, call.Args.Text))
}

func (l callLog) PendingRequests(context.Context) (count, limit int, err error) {
	for _, step := range l.run.journal.Open() {
		if l.run.askedAt(step) != nil {
			count++
		}
	}
	return count, v1alpha1.MaxPendingPerRun, nil
}

// ReserveRequest has nothing to store: the request's name follows from the turn, which is in the journal.
func (callLog) ReserveRequest(context.Context) error { return nil }

func (l callLog) SaveClaim(ctx context.Context, claim transcript.Claim) error {
	claim.Position = l.step.Position
	return l.run.append(ctx, transcript.Record{Claim: &claim})
}

func (l callLog) ReleaseClaim(ctx context.Context, claim transcript.Claim) error {
	return l.SaveClaim(ctx, claim)
}

// SaveResult needs no lease. A result is true whichever manager saw it, and the journal refuses a second result.
func (l callLog) SaveResult(ctx context.Context, result transcript.Result) error {
	result.Position = l.step.Position
	if asked := l.run.askedAt(l.step); asked != nil {
		result.RaisedWith = asked.RaisedWith
	}
	err := l.run.append(ctx, transcript.Record{Result: &result})
	if errors.Is(err, journal.ErrFull) {
		return errors.Join(err, gate.ErrNoRoom)
	}
	return err
}
