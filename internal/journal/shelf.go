package journal

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const (
	shelfBytes = 32 << 20
	// overhead covers what a Journal takes beyond its records, and keeps the shelf to 2,048 of them.
	overhead = 16 << 10
)

// Shelf keeps the journals of lately paused runs in memory, so that a decision
// need not wait for one to be read again. A stale one does no harm: its next
// write is fenced.
type Shelf struct {
	uncached client.Client

	mu       sync.Mutex
	journals *simplelru.LRU[types.UID, *Journal]
	bytes    int
}

// NewShelf gives an empty Shelf.
func NewShelf(uncached client.Client) *Shelf {
	s := &Shelf{uncached: uncached}
	s.journals, _ = simplelru.NewLRU(math.MaxInt32, func(_ types.UID, j *Journal) { s.bytes -= j.size + overhead })
	return s
}

// Take gives the caller sole use of a run's journal.
func (s *Shelf) Take(ctx context.Context, run *v1alpha1.AgentRun) (*Journal, error) {
	s.mu.Lock()
	j, ok := s.journals.Peek(run.UID)
	s.journals.Remove(run.UID)
	s.mu.Unlock()
	if ok && j.count >= run.Status.Segments {
		return j, nil
	}
	j = New(s.uncached, run)
	return j, j.CatchUp(ctx, run.Status.Segments)
}

// PausedAt reports whether the shelf holds a run's journal, paused at the segment that the run's status names.
func (s *Shelf) PausedAt(run *v1alpha1.AgentRun) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, ok := s.journals.Peek(run.UID)
	return ok && j.Paused && j.count == run.Status.Segments
}

// Put hands a journal back. The caller must not use it again.
func (s *Shelf) Put(j *Journal) {
	if j.suspect {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journals.Remove(j.owner.UID)
	s.journals.Add(j.owner.UID, j)
	for s.bytes += j.size + overhead; s.bytes > shelfBytes; {
		s.journals.RemoveOldest()
	}
}
