package callers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// callLog is the attempts at one call, oldest first. It is not safe for concurrent use.
type callLog struct {
	records  *journal.Stream
	attempts []*attempt
}

// attempt is what the records of one attempt add up to.
type attempt struct {
	id string
	transcript.Attempt
	// stored is false for a new attempt that is only in memory.
	stored bool
	// records counts the attempt's records.
	records int

	claim  *transcript.Claim
	result *transcript.Result
	// endedAt is when the call ended.
	endedAt time.Time
	// recipients have had the result. A recipient is a pod's UID, or "" for any other caller.
	recipients  []string
	deliveredAt time.Time
}

func newCallLog(log store.Log, stream store.Stream) *callLog {
	return &callLog{records: journal.Open(log, stream)}
}

func (l *callLog) find(id string) *attempt {
	if i := slices.IndexFunc(l.attempts, func(a *attempt) bool { return a.id == id }); i >= 0 {
		return l.attempts[i]
	}
	return nil
}

func (l *callLog) last() *attempt {
	if len(l.attempts) == 0 {
		return nil
	}
	return l.attempts[len(l.attempts)-1]
}

// catchUp reads what other requests have written.
func (l *callLog) catchUp(ctx context.Context) error {
	records, cleared, err := l.records.Read(ctx)
	if err != nil {
		return fmt.Errorf("reading the call's log: %w", err)
	}
	if cleared {
		l.attempts = nil
	}
	l.apply(records)
	return nil
}

// append returns store.ErrConflict if the log has changed since it was read.
func (l *callLog) append(ctx context.Context, records ...transcript.Record) error {
	if err := l.records.Append(ctx, records...); err != nil {
		return err
	}
	l.apply(records)
	return nil
}

// appendTo adds a record to a stored attempt. It returns store.ErrConflict only if that attempt has changed.
func (l *callLog) appendTo(ctx context.Context, a *attempt, record transcript.Record) error {
	record.AttemptID = a.id
	for known := a.records; ; {
		err := l.append(ctx, record)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		if l.find(a.id) != a || a.records != known {
			return store.ErrConflict
		}
	}
}

func (l *callLog) clear(ctx context.Context) error {
	if err := l.records.Clear(ctx); err != nil {
		return err
	}
	l.attempts = nil
	return nil
}

func (l *callLog) apply(records []transcript.Record) {
	for _, record := range records {
		if record.Attempt != nil {
			l.attempts = append(l.attempts, &attempt{id: record.AttemptID, Attempt: *record.Attempt, stored: true})
		}
		if a := l.find(record.AttemptID); a != nil {
			a.apply(record)
		}
	}
}

func (a *attempt) apply(record transcript.Record) {
	a.records++
	switch {
	case record.Claim != nil:
		a.claim = record.Claim
	case record.Result != nil && a.result == nil:
		a.result = record.Result
		a.endedAt = record.At
		if !record.Result.EndedAt.IsZero() {
			a.endedAt = record.Result.EndedAt
		}
	case record.Delivery != nil:
		a.recipients = append(a.recipients, record.Delivery.Pod)
		a.deliveredAt = record.At
	}
}
