package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MarkerLifetime is the least time for which a marker is kept. It covers the
// longest that a request can be held open.
const MarkerLifetime = time.Hour

// Marker names a fact that every replica must know for a short time, such as that a client has cancelled a request.
func Marker(namespace, name string) Stream {
	return Stream{Kind: KindMarker, Namespace: namespace, Name: name}
}

// Mark stores a marker. Storing it twice is no error.
func Mark(ctx context.Context, log Log, marker Stream) error {
	_, err := log.Append(ctx, marker, Position{}, []byte(time.Now().UTC().Format(time.RFC3339)))
	if err != nil && !errors.Is(err, ErrConflict) {
		return fmt.Errorf("storing marker %s: %w", marker.Name, err)
	}
	return nil
}

// MarkedAt returns when a marker was stored, or the zero time if it does not exist.
func MarkedAt(ctx context.Context, log Log, marker Stream) (time.Time, error) {
	entries, _, err := log.Read(ctx, marker, Position{}, 0)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading marker %s: %w", marker.Name, err)
	}
	if len(entries) == 0 {
		return time.Time{}, nil
	}
	return time.Parse(time.RFC3339, string(entries[0]))
}

// ExpireMarker deletes a marker that has outlived MarkerLifetime. For a younger marker it returns the time left.
func ExpireMarker(ctx context.Context, log Log, marker Stream) (time.Duration, error) {
	markedAt, err := MarkedAt(ctx, log, marker)
	if err != nil || markedAt.IsZero() {
		return 0, err
	}
	if left := time.Until(markedAt.Add(MarkerLifetime)); left > 0 {
		return left, nil
	}
	return 0, log.Delete(ctx, marker)
}
