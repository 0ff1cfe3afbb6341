// Package journal stores records in a store.Log. A run's journal is its
// transcript, and also the log of its calls.
package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Errors that no retry can mend.
var (
	ErrFull    = errors.New("the run's journal has reached its limit of 32 MiB")
	ErrDamaged = errors.New("the run's journal is damaged")
)

// Journal is one run's transcript. It is not safe for concurrent use.
type Journal struct {
	transcript.Conversation
	// Paused is true if the last work on the run ended well, with the run's status written.
	Paused bool

	records *Stream
	// damage is set once a record could not be read. Nothing after that record is ever added.
	damage error
	// writeFailed is true after a write that may or may not have been stored.
	writeFailed bool
}

// StreamOf names the stream of a run's journal.
func StreamOf(run *v1alpha1.AgentRun) store.Stream {
	return store.Stream{Namespace: run.Namespace, Name: string(run.UID), Owner: run.Ref().Owner()}
}

// New returns a run's journal with nothing read yet.
func New(log store.Log, run *v1alpha1.AgentRun) *Journal {
	return &Journal{records: Open(log, StreamOf(run))}
}

// Segments counts the segments that have been read and written.
func (j *Journal) Segments() int32 { return j.records.end.Index }

// Size counts the bytes of those segments, before compression.
func (j *Journal) Size() int { return j.records.size }

// CatchUp reads what is new. The run is known to have had at least knownSegments.
func (j *Journal) CatchUp(ctx context.Context, knownSegments int32) error {
	if j.damage != nil {
		return j.damage
	}
	records, err := j.records.read(ctx, knownSegments)
	if errors.Is(err, ErrDamaged) {
		j.damage = err
	} else if err != nil {
		return err
	}
	if err := j.apply(records); err != nil {
		j.damage = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if j.damage == nil && j.Segments() < knownSegments {
		return fmt.Errorf("%w: RunJournal %s-%d was deleted", ErrDamaged, j.records.stream.Name, j.Segments())
	}
	return j.damage
}

// Append stores records, all or none, and then adds them to the conversation. It returns
// store.ErrConflict if another manager has written to the journal.
func (j *Journal) Append(ctx context.Context, records ...transcript.Record) error {
	entry, size, err := encode(stamp(records))
	if err != nil {
		return err
	}
	if j.Size()+size > v1alpha1.MaxJournalBytes {
		return ErrFull
	}
	if err := j.records.appendEntry(ctx, entry, size); err != nil {
		j.writeFailed = true
		return err
	}
	return j.apply(records)
}

func (j *Journal) apply(records []transcript.Record) error {
	for _, record := range records {
		if err := j.Apply(record); err != nil {
			return err
		}
	}
	return nil
}
