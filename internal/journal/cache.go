package journal

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/store"
)

const (
	cacheBytes = 32 << 20
	// overhead covers the memory that a Journal takes beyond its records. It also keeps the cache to 2,048 journals.
	overhead = 16 << 10
)

// Cache keeps the journals of recently paused runs in memory, so that a decision need not
// wait for a journal to be read again. A stale journal does no harm, since its next write fails.
type Cache struct {
	log store.Log

	mu       sync.Mutex
	journals *simplelru.LRU[types.UID, *Journal]
	bytes    int
}

// NewCache returns an empty Cache.
func NewCache(log store.Log) *Cache {
	c := &Cache{log: log}
	c.journals, _ = simplelru.NewLRU(math.MaxInt32, func(_ types.UID, j *Journal) { c.bytes -= j.Size() + overhead }) // fails only on a size below 1
	return c
}

// Take returns a run's journal, for the caller's sole use.
func (c *Cache) Take(ctx context.Context, run *v1alpha1.AgentRun) (*Journal, error) {
	c.mu.Lock()
	j, cached := c.journals.Peek(run.UID)
	c.journals.Remove(run.UID)
	c.mu.Unlock()
	if cached && j.Segments() >= run.Status.Segments {
		return j, nil
	}
	j = New(c.log, run)
	return j, j.CatchUp(ctx, run.Status.Segments)
}

// PausedAt reports whether the cache holds a run's journal, paused at the segment that the run's status names.
func (c *Cache) PausedAt(run *v1alpha1.AgentRun) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	j, cached := c.journals.Peek(run.UID)
	return cached && j.Paused && j.Segments() == run.Status.Segments
}

// Put returns a journal to the cache. The caller must not use the journal again.
func (c *Cache) Put(j *Journal) {
	if j.writeFailed {
		return
	}
	run := j.records.stream.Owner.UID
	c.mu.Lock()
	defer c.mu.Unlock()
	c.journals.Remove(run)
	c.journals.Add(run, j)
	c.bytes += j.Size() + overhead
	for c.bytes > cacheBytes {
		c.journals.RemoveOldest()
	}
}
