// Package live tells those who watch over HTTP that something has changed. It
// is fed by the manager's own watches, so a watcher adds none, and it never
// waits for one: a slow watcher just finds more to read when it comes back.
package live

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Topic is a run or a request by its name, or with no name all in a namespace,
// or with neither everything.
type Topic struct{ Namespace, Name string }

// Watcher gets at most one pending signal of each sort.
type Watcher struct {
	// Changed says that something stored has changed, and Wrote that a draft has grown.
	Changed, Wrote chan struct{}
}

// Hub is safe for concurrent use. Its zero value is ready.
type Hub struct {
	mu       sync.Mutex
	watchers map[Topic]map[*Watcher]bool
	drafts   map[types.UID]draft
	mirrors  map[*mirror]bool
}

type draft struct {
	transcript.Draft
	run Topic
}

// Until gives a context that also ends when another does, as a request must at shutdown.
func Until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Watch signals until ctx ends. Read the state after calling it, or a change may slip between.
func (h *Hub) Watch(ctx context.Context, topics ...Topic) *Watcher {
	w := &Watcher{Changed: make(chan struct{}, 1), Wrote: make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[Topic]map[*Watcher]bool{}
	}
	for _, topic := range topics {
		if h.watchers[topic] == nil {
			h.watchers[topic] = map[*Watcher]bool{}
		}
		h.watchers[topic][w] = true
	}
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, topic := range topics {
			if delete(h.watchers[topic], w); len(h.watchers[topic]) == 0 {
				delete(h.watchers, topic)
			}
		}
	})
	return w
}

// Signal leaves a signal on a channel with room for one, and never waits.
func Signal(pending chan<- struct{}) {
	select {
	case pending <- struct{}{}:
	default:
	}
}

// Changed tells the watchers of some names, of their namespace, and of everything.
func (h *Hub) Changed(namespace string, names ...string) {
	topics := []Topic{{}, {Namespace: namespace}}
	for _, name := range names {
		topics = append(topics, Topic{namespace, name})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		for w := range h.watchers[topic] {
			Signal(w.Changed)
		}
	}
}

// Write adds to the draft of a run's turn. A second try at the turn goes on from the first.
func (h *Hub) Write(run *v1alpha1.AgentRun, turn int32, delta string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.drafts[run.UID].Draft
	if d.Turn != turn {
		d = transcript.Draft{Turn: turn}
	}
	d.Deltas = append(d.Deltas, delta)
	h.setDraft(run.UID, draft{d, Topic{run.Namespace, run.Name}})
	for m := range h.mirrors {
		Signal(m.wake)
	}
}

func (h *Hub) setDraft(uid types.UID, d draft) {
	if h.drafts == nil {
		h.drafts = map[types.UID]draft{}
	}
	h.drafts[uid] = d
	for w := range h.watchers[d.run] {
		Signal(w.Wrote)
	}
}

// Draft gives what the model has written of a turn that is not stored yet.
func (h *Hub) Draft(run *v1alpha1.AgentRun) transcript.Draft {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.drafts[run.UID].Draft
	d.Deltas = slices.Clip(d.Deltas)
	return d
}

// DropDraft forgets a draft that has been stored, or never will be.
func (h *Hub) DropDraft(run *v1alpha1.AgentRun) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.drafts, run.UID)
}

// Feed passes on every change that a cache sees to the kinds that people watch.
func (h *Hub) Feed(ctx context.Context, informers cache.Informers) error {
	handler := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { h.observe(object, false) },
		UpdateFunc: func(_, object any) { h.observe(object, false) },
		DeleteFunc: func(object any) { h.observe(object, true) },
	}
	return Observe(ctx, informers, handler,
		&v1alpha1.AgentRun{}, &v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{}, &v1alpha1.AgentSession{},
		&v1alpha1.Agent{}, &v1alpha1.ToolServer{}, &v1alpha1.ApprovalPolicy{}, &v1alpha1.ClusterApprovalPolicy{})
}

func (h *Hub) observe(seen any, deleted bool) {
	object := LastSeen(seen)
	names := []string{object.GetName()}
	switch object := object.(type) {
	case *v1alpha1.AgentRun:
		if deleted || object.Status.Phase.Finished() {
			h.DropDraft(object)
		}
		if ref := object.Spec.SessionRef; ref != nil {
			names = append(names, ref.Name)
		}
	case v1alpha1.Request:
		if ref := object.RequestSpec().RunRef; ref != nil {
			names = append(names, ref.Name)
		}
	}
	h.Changed(object.GetNamespace(), names...)
}
