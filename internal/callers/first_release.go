package callers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// This file copies what the first release stored of a call into the call's log, the first time that the log is needed.
// That release had no call log. It stored:
//
//   - a request for each held attempt, with a name made from the call's id, and the claim in its status.execution
//   - that attempt's result and deliveries, in a stream named after the request's UID
//   - a note of the claim, which outlasted the approval's deletion
//   - a stream for each attempt at a workload's unheld write

// firstReleaseKey returns the id that an attempt had. The calls API has the number 0.
func firstReleaseKey(callID string, number int32) string {
	if number == 0 {
		return callID
	}
	return fmt.Sprint(callID, "-", number)
}

func firstReleaseName(stem, callID string, number int32) string {
	if number == 0 {
		return actions.NameFor(stem, callID)
	}
	return actions.NameFor(stem, fmt.Sprint(callID, " ", number))
}

// firstReleaseNote returns the stream that has the note of a claim. All attempts at a gateway call shared a note, unless the caller was a workload.
func firstReleaseNote(namespace, callID, requestName string, sharedNote bool) store.Stream {
	if sharedNote {
		return store.Stream{Namespace: namespace, Name: callID}
	}
	return store.Stream{Namespace: namespace, Name: requestName}
}

func (e *exchange) readFirstRelease(ctx context.Context, name string) ([]transcript.Record, error) {
	records, _, err := journal.Open(e.Store, store.Stream{Namespace: e.caller.Namespace, Name: name}).Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading what an earlier release stored of the call: %w", err)
	}
	return records, nil
}

// importFirstRelease fills an empty log.
func (e *exchange) importFirstRelease(ctx context.Context) error {
	requests, err := e.requestsOfCall(ctx)
	if err != nil {
		return err
	}
	byNumber, latest := map[int32]v1alpha1.Request{}, int32(0)
	for _, request := range requests {
		if number := request.RequestSpec().Attempt; request.GetName() == firstReleaseName(e.nameStem(), e.call.ID, number) {
			byNumber[number] = request
			latest = max(latest, number)
		}
	}
	var records []transcript.Record
	if e.caller.Run != nil && e.rule == transcript.SameArguments {
		records, err = e.firstReleaseOfWorkload(ctx, byNumber, latest)
	} else if request := byNumber[latest]; request != nil {
		records, err = e.firstReleaseOfRequest(ctx, request)
	}
	if err != nil || len(records) == 0 {
		return err
	}
	if err := e.log.append(ctx, records...); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return e.log.catchUp(ctx)
}

// firstReleaseOfWorkload returns every attempt, since a pod that starts again goes through them all.
func (e *exchange) firstReleaseOfWorkload(ctx context.Context, requests map[int32]v1alpha1.Request, latest int32) (all []transcript.Record, err error) {
	for number := int32(1); ; number++ {
		var records []transcript.Record
		if request := requests[number]; request != nil {
			records, err = e.firstReleaseOfRequest(ctx, request)
		} else if records, err = e.readFirstRelease(ctx, firstReleaseKey(e.call.ID, number)); len(records) > 0 {
			records = e.asAttempt(transcript.Attempt{Number: number, MadeAt: records[0].At}, records)
		}
		if err != nil || (len(records) == 0 && number > latest) {
			return all, err
		}
		all = append(all, records...)
	}
}

func (e *exchange) firstReleaseOfRequest(ctx context.Context, request v1alpha1.Request) ([]transcript.Record, error) {
	spec := request.RequestSpec()
	first := transcript.Attempt{Number: spec.Attempt, Request: request.GetName(), MadeAt: spec.RequestedAt.Time}
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		first.Fingerprint = gate.Invoke(approval.Spec.Tool, approval.Spec.Args).Fingerprint
		if slices.Contains(approval.Spec.Rules, policy.SourceRepeat) {
			first.Follows = &transcript.UnknownCall{}
		}
	}
	records, err := e.readFirstRelease(ctx, string(request.GetUID()))
	if err != nil {
		return nil, err
	}
	// The claim must outlast its approval's deletion from now on too.
	if approval, ok := request.(*v1alpha1.ToolApproval); ok && approval.Status.Execution != nil && !approval.Status.Execution.Finished() {
		records = slices.Insert(records, 0, transcript.Record{Claim: gate.ClaimOn(approval)})
	} else if ok && len(records) == 0 {
		if result, recorded := gate.RecordedOutcome(approval); recorded {
			result.Request = new(approval.Ref())
			records = []transcript.Record{{Result: &result}}
		}
	}
	return e.asAttempt(first, records), nil
}

func (e *exchange) asAttempt(first transcript.Attempt, records []transcript.Record) []transcript.Record {
	first.Rule = e.rule
	first.Agent = e.call.Agent.Name
	if e.caller.Run != nil {
		first.Run = new(e.caller.Run.Ref())
	}
	records = slices.Insert(records, 0, transcript.Record{Attempt: &first})
	for i := range records {
		records[i].AttemptID = firstReleaseKey(e.call.ID, first.Number)
	}
	return records
}

// importDeletedApproval is called before a new attempt is held. If the call was claimed on an approval that has
// since been deleted, it stores that as an attempt whose outcome is unknown, and returns store.ErrConflict.
func (e *exchange) importDeletedApproval(ctx context.Context) error {
	if e.rule == transcript.SameKey || (e.caller.Run == nil && e.previous != nil) {
		return nil
	}
	number := e.attempt.Number
	sharedNote := number > 0 && e.caller.Run == nil
	note := firstReleaseNote(e.caller.Namespace, e.call.ID, firstReleaseName(e.nameStem(), e.call.ID, number), sharedNote)
	records, err := e.readFirstRelease(ctx, note.Name)
	if err != nil || len(records) == 0 || records[0].Claim == nil || records[0].Claim.Approval == nil {
		return err
	}
	claim := records[0].Claim
	claim.Repeatable = false
	result := gate.UnknownResult("its approval was deleted after the call was claimed")
	result.Request = claim.Approval
	first := transcript.Attempt{Number: number, Request: claim.Approval.Name, MadeAt: records[0].At}
	if err := e.log.append(ctx, e.asAttempt(first, []transcript.Record{{Claim: claim}, {Result: &result}})...); err != nil {
		return err
	}
	_ = e.Store.Delete(ctx, note) // if the note stays, it can only cause one more warning
	return store.ErrConflict
}

// DeleteFirstRelease removes the streams that the first release kept beside a request, once the request has been removed.
func (s *Service) DeleteFirstRelease(ctx context.Context, request v1alpha1.Request) error {
	spec := request.RequestSpec()
	if _, isCall := s.LogOf(request); !isCall {
		return nil
	}
	note := firstReleaseNote(request.GetNamespace(), spec.CallID, request.GetName(), spec.Attempt > 0 && spec.RunRef == nil)
	if err := s.Store.Delete(ctx, note); err != nil {
		return err
	}
	return s.Store.Delete(ctx, store.Stream{Namespace: request.GetNamespace(), Name: string(request.GetUID())})
}
