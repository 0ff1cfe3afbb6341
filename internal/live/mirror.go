package live

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// News is what only the leader knows of a run: more of its draft, or with no Deltas that its journal has grown.
type News struct {
	Run Topic
	UID types.UID
	// Deltas follow the first From of the draft of Turn.
	Turn   int32
	From   int
	Deltas []string
}

// mirror is one other replica. One that is slow finds more to send when it comes back.
type mirror struct {
	wake   chan struct{}
	stored map[types.UID]Topic
}

// Progressed tells every replica's watchers that a run's journal has grown.
func (h *Hub) Progressed(run *v1alpha1.AgentRun) {
	h.Changed(run.Namespace, run.Name)
	h.mu.Lock()
	defer h.mu.Unlock()
	for m := range h.mirrors {
		m.stored[run.UID] = Topic{run.Namespace, run.Name}
		Signal(m.wake)
	}
}

// Mirror sends the drafts so far, and then all news, until ctx ends or a send fails.
func (h *Hub) Mirror(ctx context.Context, send func([]News) error) error {
	m, sent := &mirror{make(chan struct{}, 1), map[types.UID]Topic{}}, map[types.UID]News{}
	h.mu.Lock()
	if h.mirrors == nil {
		h.mirrors = map[*mirror]bool{}
	}
	h.mirrors[m] = true
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.mirrors, m)
	}()
	for {
		if err := send(h.newsFor(m, sent)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-m.wake:
		}
	}
}

func (h *Hub) newsFor(m *mirror, sent map[types.UID]News) (all []News) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for uid, run := range m.stored {
		all = append(all, News{Run: run, UID: uid})
	}
	clear(m.stored)
	maps.DeleteFunc(sent, func(uid types.UID, last News) bool { return h.drafts[uid].Turn != last.Turn })
	for uid, d := range h.drafts {
		if from := min(sent[uid].From, len(d.Deltas)); from < len(d.Deltas) {
			all, sent[uid] = append(all, News{d.run, uid, d.Turn, from, slices.Clip(d.Deltas[from:])}), News{Turn: d.Turn, From: len(d.Deltas)}
		}
	}
	return all
}

// Learn takes in the leader's news.
func (h *Hub) Learn(news News) {
	if len(news.Deltas) == 0 {
		h.Changed(news.Run.Namespace, news.Run.Name)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.drafts[news.UID]
	if known.Turn != news.Turn {
		known.Deltas = nil
	}
	if news.From <= len(known.Deltas) {
		h.setDraft(news.UID, draft{transcript.Draft{Turn: news.Turn, Deltas: slices.Concat(known.Deltas[:news.From], news.Deltas)}, news.Run})
	}
}
