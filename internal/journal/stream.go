package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Stream reads and writes the records of one stream, and remembers how far it has read.
// It is not safe for concurrent use.
type Stream struct {
	log    store.Log
	stream store.Stream
	end    store.Position
	// size counts the bytes read and written, before compression.
	size int
}

// Open returns a Stream that has read nothing yet.
func Open(log store.Log, stream store.Stream) *Stream { return &Stream{log: log, stream: stream} }

// Read returns the records that are new since the last Read or Append. If the stream has been
// cleared meanwhile, cleared is true and the records are those from its new start.
func (s *Stream) Read(ctx context.Context) (records []transcript.Record, cleared bool, err error) {
	records, err = s.read(ctx, 0)
	if !errors.Is(err, store.ErrCleared) {
		return records, false, err
	}
	restarted := Open(s.log, s.stream)
	if records, err = restarted.read(ctx, 0); err != nil {
		return nil, false, err
	}
	*s = *restarted
	return records, true, nil
}

// read also returns, with ErrDamaged, the records that came before the damage.
func (s *Stream) read(ctx context.Context, expected int32) ([]transcript.Record, error) {
	entries, end, err := s.log.Read(ctx, s.stream, s.end, expected)
	if err != nil {
		return nil, err
	}
	s.end = end
	var records []transcript.Record
	for _, entry := range entries {
		decoded, size, err := decode(entry)
		if err != nil {
			return records, fmt.Errorf("%w: an entry of stream %s cannot be read: %w", ErrDamaged, s.stream.Name, err)
		}
		records = append(records, decoded...)
		s.size += size
	}
	return records, nil
}

// Append stores records, all or none, and sets the time of those that have none. It returns
// store.ErrConflict if the stream has changed since the last Read or Append.
func (s *Stream) Append(ctx context.Context, records ...transcript.Record) error {
	entry, size, err := encode(stamp(records))
	if err != nil {
		return err
	}
	return s.appendEntry(ctx, entry, size)
}

func stamp(records []transcript.Record) []transcript.Record {
	for i := range records {
		if records[i].At.IsZero() {
			records[i].At = time.Now().UTC().Truncate(time.Millisecond)
		}
	}
	return records
}

func (s *Stream) appendEntry(ctx context.Context, entry []byte, size int) error {
	end, err := s.log.Append(ctx, s.stream, s.end, entry)
	if err != nil {
		return err
	}
	s.end = end
	s.size += size
	return nil
}

// Clear empties the stream. It returns store.ErrConflict if the stream has changed since the last Read or Append.
func (s *Stream) Clear(ctx context.Context) error {
	if err := s.log.Clear(ctx, s.stream, s.end); err != nil {
		return err
	}
	*s = *Open(s.log, s.stream)
	return nil
}
