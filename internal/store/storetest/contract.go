// Package storetest is the contract that every store.Log must keep.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/store"
)

// Subject is a Log under test, and a namespace in which it has no stream yet.
type Subject struct {
	gomega.Gomega
	Log       store.Log
	Namespace string
}

// Contract lists the checks, by what each shows.
var Contract = []struct {
	Name  string
	Check func(Subject, context.Context)
}{
	{"returns entries in order, from any position", Subject.checkOrder},
	{"lets one of many writers append at a position", Subject.checkRace},
	{"stores an entry of several megabytes", Subject.checkLargeEntry},
	{"clears a stream only at its end", Subject.checkClear},
	{"refuses a position from before a stream was cleared", Subject.checkStalePosition},
	{"lets either an append or a clear succeed", Subject.checkClearRace},
	{"deletes a journal", Subject.checkDelete},
	{"reports every stream but journals", Subject.checkObserve},
}

var everyKind = []store.Kind{store.KindJournal, store.KindCall}

func (s Subject) stream(kind store.Kind, name string) store.Stream {
	return store.Stream{Kind: kind, Namespace: s.Namespace, Name: name + string(kind)}
}

func (s Subject) append(ctx context.Context, stream store.Stream, end store.Position, entries ...string) store.Position {
	for _, entry := range entries {
		var err error
		end, err = s.Log.Append(ctx, stream, end, []byte(entry))
		s.Expect(err).NotTo(gomega.HaveOccurred())
	}
	return end
}

func (s Subject) read(ctx context.Context, stream store.Stream, from store.Position) (texts []string) {
	entries, _, err := s.Log.Read(ctx, stream, from, 0)
	s.Expect(err).NotTo(gomega.HaveOccurred())
	for _, entry := range entries {
		texts = append(texts, string(entry))
	}
	return texts
}

func (s Subject) checkOrder(ctx context.Context) {
	for _, kind := range everyKind {
		stream := s.stream(kind, "order")
		s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.BeEmpty())
		middle := s.append(ctx, stream, store.Position{}, "a", "b")
		end := s.append(ctx, stream, middle, "c", "d", "e", "f", "g")
		s.Expect(s.read(ctx, stream, middle)).To(gomega.Equal([]string{"c", "d", "e", "f", "g"}))
		s.Expect(s.read(ctx, stream, end)).To(gomega.BeEmpty())
		for _, expected := range []int32{0, 3, 40} {
			entries, readEnd, err := s.Log.Read(ctx, stream, store.Position{}, expected)
			s.Expect(string(bytes.Join(entries, nil)), err).To(gomega.Equal("abcdefg"))
			s.Expect(readEnd).To(gomega.Equal(end))
		}
	}
}

func (s Subject) checkRace(ctx context.Context) {
	for _, kind := range everyKind {
		stream := s.stream(kind, "race")
		for round := range 3 {
			_, end, err := s.Log.Read(ctx, stream, store.Position{}, 0)
			s.Expect(err).NotTo(gomega.HaveOccurred())
			var (
				writers   sync.WaitGroup
				conflicts atomic.Int32
			)
			for writer := range 8 {
				writers.Go(func() {
					if _, err := s.Log.Append(ctx, stream, end, fmt.Append(nil, round, writer)); errors.Is(err, store.ErrConflict) {
						conflicts.Add(1)
					}
				})
			}
			writers.Wait()
			s.Expect(conflicts.Load()).To(gomega.BeEquivalentTo(7))
			s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.HaveLen(round + 1))
		}
	}
}

func (s Subject) checkLargeEntry(ctx context.Context) {
	large := make([]byte, 2<<20)
	_, _ = rand.Read(large) // it never fails
	for _, kind := range everyKind {
		stream := s.stream(kind, "large")
		s.append(ctx, stream, store.Position{}, string(large), "small")
		entries := s.read(ctx, stream, store.Position{})
		s.Expect(len(entries) == 2 && entries[0] == string(large) && entries[1] == "small").To(gomega.BeTrue())
	}
}

func (s Subject) checkClear(ctx context.Context) {
	stream := s.stream(store.KindCall, "clear")
	middle := s.append(ctx, stream, store.Position{}, "a")
	end := s.append(ctx, stream, middle, "b", "c")
	s.Expect(s.Log.Clear(ctx, stream, middle)).To(gomega.MatchError(store.ErrConflict))
	s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.HaveLen(3))
	s.Expect(s.Log.Clear(ctx, stream, end)).To(gomega.Succeed())
	s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.BeEmpty())
	s.append(ctx, stream, store.Position{}, "x")
	s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.Equal([]string{"x"}))
}

func (s Subject) checkStalePosition(ctx context.Context) {
	stream := s.stream(store.KindCall, "stale")
	stale := s.append(ctx, stream, store.Position{}, "a", "b")
	s.Expect(s.Log.Clear(ctx, stream, stale)).To(gomega.Succeed())
	refused := func() {
		s.Expect(s.Log.Append(ctx, stream, stale, []byte("late"))).Error().To(gomega.MatchError(store.ErrConflict))
		s.Expect(s.Log.Clear(ctx, stream, stale)).To(gomega.MatchError(store.ErrConflict))
		s.Expect(s.Log.Read(ctx, stream, stale, 0)).Error().To(gomega.MatchError(store.ErrCleared))
	}
	refused()
	s.append(ctx, stream, store.Position{}, "x", "y") // the same length as before
	refused()
	s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.Equal([]string{"x", "y"}))
}

func (s Subject) checkClearRace(ctx context.Context) {
	for round := range 10 {
		stream := s.stream(store.KindCall, fmt.Sprint("clear-race-", round))
		end := s.append(ctx, stream, store.Position{}, "a")
		var (
			rivals              sync.WaitGroup
			appendErr, clearErr error
		)
		rivals.Go(func() { _, appendErr = s.Log.Append(ctx, stream, end, []byte("b")) })
		rivals.Go(func() { clearErr = s.Log.Clear(ctx, stream, end) })
		rivals.Wait()
		s.Expect([]error{appendErr, clearErr}).To(gomega.ConsistOf(gomega.BeNil(), gomega.MatchError(store.ErrConflict)))
		s.Expect(len(s.read(ctx, stream, store.Position{})) == 2).To(gomega.Equal(appendErr == nil))
	}
}

func (s Subject) checkDelete(ctx context.Context) {
	stream := s.stream(store.KindJournal, "delete")
	s.append(ctx, stream, store.Position{}, "a", "b")
	for range 2 {
		s.Expect(s.Log.Delete(ctx, stream)).To(gomega.Succeed())
		s.Expect(s.read(ctx, stream, store.Position{})).To(gomega.BeEmpty())
	}
}

func (s Subject) checkObserve(ctx context.Context) {
	earlier, later := s.stream(store.KindCall, "earlier"), store.Marker(s.Namespace, "later")
	s.append(ctx, earlier, store.Position{}, "a", "b")
	var (
		mu    sync.Mutex
		found = map[string]store.Kind{}
	)
	s.Expect(s.Log.Observe(ctx, func(stream store.Stream, createdAt time.Time) {
		mu.Lock()
		defer mu.Unlock()
		if stream.Namespace == s.Namespace && time.Since(createdAt) < time.Hour {
			found[stream.Name] = stream.Kind
		}
	})).To(gomega.Succeed())
	s.append(ctx, s.stream(store.KindJournal, "journal"), store.Position{}, "a")
	s.Expect(store.Mark(ctx, s.Log, later)).To(gomega.Succeed())
	s.Eventually(func(g gomega.Gomega) {
		mu.Lock()
		defer mu.Unlock()
		g.Expect(found).To(gomega.Equal(map[string]store.Kind{earlier.Name: store.KindCall, later.Name: store.KindMarker}))
	}).Should(gomega.Succeed())
}
