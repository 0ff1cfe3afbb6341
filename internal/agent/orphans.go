package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// interruptGrace is how long the manager that makes a call has to report it, once the call's run is gone.
const interruptGrace = 10 * time.Second

// CloseOrphan gives an outcome to an approved call whose run has ended. cause says how, as in "its run was stopped".
// It returns how long to wait if the holder of a claim may still report, and otherwise 0.
func (l *Loop) CloseOrphan(ctx context.Context, approval *v1alpha1.ToolApproval, cause string) (time.Duration, error) {
	run, err := actions.GetRun(ctx, l.APIReader, approval.Namespace, *approval.Spec.RunRef)
	if err != nil {
		return 0, fmt.Errorf("reading run %s: %w", approval.Spec.RunRef.Name, err)
	}
	if run == nil || run.DeletionTimestamp != nil {
		return l.closeWithoutJournal(ctx, approval, "its run was deleted, with the journal that says whether the call started")
	}
	r := &activeRun{Loop: l, run: run, asked: run.Status.Asked, journal: journal.New(l.Store, run)}
	err = r.journal.CatchUp(ctx, run.Status.Segments)
	if errors.Is(err, journal.ErrDamaged) {
		return l.closeWithoutJournal(ctx, approval, "its run's journal is damaged")
	}
	if err != nil {
		return 0, err
	}
	// The garbage collector may have taken the claim's segment while the journal was being read.
	if run, err := actions.GetRun(ctx, l.APIReader, run.Namespace, run.Ref()); err != nil || run == nil || run.DeletionTimestamp != nil {
		return time.Millisecond, err
	}

	call := gate.Call{Agent: r.agentStub(), Invocation: gate.Invoke(approval.Spec.Tool, approval.Spec.Args), ID: approval.Spec.CallID}
	call.SetRun(run, nil)
	call.Log = orphanLog{record: r.recordOf(approval)}
	result, err := l.Gate.Close(ctx, call, cause)
	if result.State == gate.Running {
		return max(time.Until(result.Deadline), time.Millisecond), err
	}
	return 0, err
}

func (l *Loop) closeWithoutJournal(ctx context.Context, approval *v1alpha1.ToolApproval, cause string) (time.Duration, error) {
	due := approval.Status.ResolvedAt.Add(interruptGrace)
	if claim := gate.ClaimOn(approval); claim.MayHaveActed() && claim.Execution.Deadline != nil {
		due = claim.Execution.Deadline.Time
	}
	if wait := time.Until(due); wait > 0 {
		return wait, nil
	}
	return 0, l.Gate.ReportLostLog(ctx, approval, cause)
}

// recordOf returns what the journal has of an approval's call.
func (r *activeRun) recordOf(approval *v1alpha1.ToolApproval) gate.CallRecord {
	ref := approval.Ref()
	steps := r.journal.Steps()
	i := slices.IndexFunc(steps, func(step *transcript.Step) bool {
		if step.Result != nil && step.Result.Request != nil {
			return *step.Result.Request == ref
		}
		asked := r.askedAt(step)
		return asked != nil && asked.RequestRef == ref
	})
	if i < 0 { // the run ended before it had the approval on record
		return gate.CallRecord{Request: &ref}
	}
	return gate.CallRecord{Request: &ref, Claim: steps[i].Claim, Result: steps[i].Result}
}

// orphanLog lets the gate read a call of a run that has ended, and stores nothing: only the run's own
// loop writes the journal. A claim that comes later does no harm, since the gate then sees that the run has ended.
type orphanLog struct {
	gate.CallLog
	record gate.CallRecord
}

func (l orphanLog) Record() gate.CallRecord { return l.record }

func (orphanLog) SaveResult(context.Context, transcript.Result) error { return nil }
