package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

// Memory is a Log for tests. Its zero value is empty and ready.
type Memory struct {
	mu        sync.Mutex
	streams   map[streamKey]*memoryStream
	observers []func(*memoryStream)
}

type streamKey struct{ namespace, name string }

type memoryStream struct {
	Stream
	createdAt  time.Time
	generation string
	entries    [][]byte
}

func keyOf(stream Stream) streamKey { return streamKey{stream.Namespace, stream.Name} }

// end returns the zero Position for a stream that does not exist.
func (s *memoryStream) end() Position {
	if s == nil {
		return Position{}
	}
	return Position{Index: int32(len(s.entries)), generation: s.generation} //nolint:gosec // tests store few entries
}

// Read implements Log.
func (m *Memory) Read(_ context.Context, stream Stream, from Position, _ int32) ([][]byte, Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stored := m.streams[keyOf(stream)]
	if from.generation != "" && from.generation != stored.end().generation {
		return nil, Position{}, ErrCleared
	}
	if stored == nil {
		return nil, from, nil
	}
	return slices.Clone(stored.entries[from.Index:]), stored.end(), nil
}

// Append implements Log.
func (m *Memory) Append(_ context.Context, stream Stream, end Position, entry []byte) (Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stored := m.streams[keyOf(stream)]
	if stored.end() != end {
		return Position{}, ErrConflict
	}
	if stored == nil {
		stored = m.create(stream)
	}
	stored.entries = append(stored.entries, bytes.Clone(entry))
	return stored.end(), nil
}

func (m *Memory) create(stream Stream) *memoryStream {
	created := &memoryStream{Stream: stream, createdAt: time.Now()}
	if stream.Kind.reusable() {
		created.generation = rand.Text()
	}
	if m.streams == nil {
		m.streams = map[streamKey]*memoryStream{}
	}
	m.streams[keyOf(stream)] = created
	for _, observer := range m.observers {
		observer(created)
	}
	return created
}

// Clear implements Log.
func (m *Memory) Clear(_ context.Context, stream Stream, end Position) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.streams[keyOf(stream)].end() != end {
		return ErrConflict
	}
	delete(m.streams, keyOf(stream))
	return nil
}

// Delete implements Log.
func (m *Memory) Delete(_ context.Context, stream Stream) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.streams, keyOf(stream))
	return nil
}

// Observe implements Log. found must not call the Log.
func (m *Memory) Observe(ctx context.Context, found func(Stream, time.Time)) error {
	observer := func(stored *memoryStream) {
		if stored.Kind != KindJournal && ctx.Err() == nil {
			found(stored.Stream, stored.createdAt)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observers = append(m.observers, observer)
	for _, stored := range m.streams {
		observer(stored)
	}
	return nil
}
