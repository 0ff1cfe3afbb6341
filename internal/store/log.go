// Package store keeps append-only streams of bytes. Every promise that involves
// two managers, or a restart, rests on one rule here: of two writers who append
// at the same position, only one succeeds.
package store

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// ErrConflict means that the stream no longer ends at the given position. Read it again.
	ErrConflict = errors.New("another writer has changed the stream")
	// ErrCleared means that the position is from before the stream was cleared. Read it from the start.
	ErrCleared = errors.New("the stream has been cleared")
)

// Log is a set of append-only streams. Implementations are safe for concurrent
// use, and pass the suite in package storetest.
type Log interface {
	// Read returns the entries after from, and the position of the stream's end.
	// The zero Position is the start. expected is the least Index that the caller
	// believes the end to have; it only lets the Log read ahead.
	Read(ctx context.Context, stream Stream, from Position, expected int32) (entries [][]byte, end Position, err error)
	// Append stores one entry, whole or not at all, if the stream ends at end.
	// After an error other than ErrConflict, the entry may have been stored.
	Append(ctx context.Context, stream Stream, end Position, entry []byte) (Position, error)
	// Clear empties a stream of a reusable Kind, if the stream ends at end.
	Clear(ctx context.Context, stream Stream, end Position) error
	// Delete removes a stream whose name will never be used again.
	Delete(ctx context.Context, stream Stream) error
	// Observe calls found for each stream that exists now or is created before
	// ctx ends, journals aside. It may name a stream more than once.
	Observe(ctx context.Context, found func(stream Stream, createdAt time.Time)) error
}

// Kind says what a stream holds.
type Kind string

// The values of Kind.
const (
	// KindJournal is a run's transcript.
	KindJournal Kind = ""
	// KindCall is the attempts at one call from outside the manager.
	KindCall Kind = "call"
	// KindSession is the MCP session that one caller has with one server.
	KindSession Kind = "mcp-session"
	// KindMarker is a fact that is remembered for a short time. See Mark.
	KindMarker Kind = "marker"
)

// reusable reports whether a stream of this kind can be cleared and then written again.
func (k Kind) reusable() bool { return k == KindCall || k == KindSession }

// Stream names a stream. Its Name is unique in its Namespace, whatever its Kind.
type Stream struct {
	Kind      Kind
	Namespace string
	Name      string
	// Owner, if it has a UID, is the object with which a cluster deletes the stream.
	Owner metav1.OwnerReference
}

// Position is a place in a stream.
type Position struct {
	// Index grows with each entry, by more than one for a large entry.
	Index int32
	// generation tells a reusable stream from the one that had its name before it was cleared.
	generation string
	// unfinished counts the last segments before Index that belong to an entry that is not whole yet.
	unfinished int32
}
