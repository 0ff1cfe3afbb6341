package actions

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// ErrDeleted is for a run that has gone while it was being followed.
var ErrDeleted = errors.New("was deleted")

// Reader reads one run again and again, fetching only what can have changed.
type Reader struct {
	client   client.Reader
	log      store.Log
	run      *v1alpha1.AgentRun
	journal  *journal.Journal
	requests map[types.UID]v1alpha1.Request
	// children read the runs of sub-agents, and told holds the last that each has read.
	children map[types.UID]*Reader
	told     map[types.UID]transcript.Snapshot
}

// NewReader returns a Reader for a run.
func NewReader(c client.Reader, log store.Log, run *v1alpha1.AgentRun) *Reader {
	return &Reader{client: c, log: log, run: run, journal: journal.New(log, run), requests: map[types.UID]v1alpha1.Request{},
		children: map[types.UID]*Reader{}, told: map[types.UID]transcript.Snapshot{}}
}

// Read gives the run as it is now, good until the next Read.
func (r *Reader) Read(ctx context.Context) (transcript.Snapshot, error) {
	snapshot := transcript.Snapshot{Run: &v1alpha1.AgentRun{}, Conversation: &r.journal.Conversation, Requests: r.requests, Children: r.told}
	// The two agree once no segment has come between reading the run and the journal's end.
	for known := int32(-1); known != r.journal.Segments() && !snapshot.Run.Status.Phase.Finished(); {
		known = r.journal.Segments()
		err := r.client.Get(ctx, client.ObjectKeyFromObject(r.run), snapshot.Run)
		if apierrors.IsNotFound(err) || (err == nil && snapshot.Run.UID != r.run.UID) {
			return snapshot, fmt.Errorf("AgentRun %s %w", r.run.Name, ErrDeleted)
		} else if err != nil {
			return snapshot, err
		}
		// What is left of a damaged journal is still worth showing; the run's status tells of the damage.
		if err := r.journal.CatchUp(ctx, snapshot.Run.Status.Segments); err != nil && !errors.Is(err, journal.ErrDamaged) {
			return snapshot, err
		}
	}
	if snapshot.Run.Status.Job != nil {
		var err error
		snapshot.Raised, err = RequestsOf(ctx, r.client, snapshot.Run)
		for _, request := range snapshot.Raised {
			r.requests[request.GetUID()] = request
		}
		return snapshot, err
	}
	for _, step := range r.journal.Steps() {
		if asked := snapshot.AskedOf(step); asked != nil {
			if err := r.refresh(ctx, asked.RequestRef); err != nil {
				return snapshot, err
			}
		}
		if step.Claim != nil && step.Claim.Child != nil {
			if err := r.readChild(ctx, *step.Claim.Child); err != nil {
				return snapshot, err
			}
		}
	}
	return snapshot, nil
}

func (r *Reader) readChild(ctx context.Context, ref v1alpha1.RunRef) error {
	if last, ok := r.told[ref.UID]; ok && last.Over() {
		return nil
	}
	if r.children[ref.UID] == nil {
		r.children[ref.UID] = NewReader(r.client, r.log, &v1alpha1.AgentRun{ObjectMeta: metav1.ObjectMeta{Namespace: r.run.Namespace, Name: ref.Name, UID: ref.UID}})
		r.children[ref.UID].requests = r.requests
	}
	snapshot, err := r.children[ref.UID].Read(ctx)
	if err == nil {
		r.told[ref.UID] = snapshot
	} else if errors.Is(err, ErrDeleted) {
		return nil
	}
	return err
}

// Size is how much of the journal has been read, in bytes.
func (r *Reader) Size() int { return r.journal.Size() }

// refresh reads a request unless it is known to be resolved or deleted.
func (r *Reader) refresh(ctx context.Context, ref v1alpha1.RequestRef) (err error) {
	if known, seen := r.requests[ref.UID]; seen && (known == nil || !v1alpha1.IsPending(known)) {
		return nil
	}
	request, err := GetRequest(ctx, r.client, r.run.Namespace, ref)
	if err == nil {
		r.requests[ref.UID] = request
	}
	return err
}

// Changes signals whenever a run, its journal or its requests may have changed,
// until ctx ends. It outlasts restarts of the API server.
func Changes(ctx context.Context, c client.WithWatch, run *v1alpha1.AgentRun) <-chan struct{} {
	return changes(ctx, c, run.Namespace, run.Name, map[string]string{
		v1alpha1.KindAgentRun: "metadata.name", v1alpha1.KindRunJournal: v1alpha1.FieldRunName,
		v1alpha1.KindToolApproval: v1alpha1.FieldRunName, v1alpha1.KindToolQuestion: v1alpha1.FieldRunName,
	})
}

// changes watches, of each kind, the objects that have name in its field.
func changes(ctx context.Context, c client.WithWatch, namespace, name string, fields map[string]string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	for kind, field := range fields {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
			// A watch that fails signals too, so the reader finds out why.
			defer live.Signal(changed)
			watch, err := c.Watch(ctx, list, kube.FromAnyVersion(), client.InNamespace(namespace), client.MatchingFields{field: name})
			if err != nil {
				return
			}
			defer watch.Stop()
			for range watch.ResultChan() {
				live.Signal(changed)
			}
		}, time.Second)
	}
	return changed
}

// Transient reports whether an error is the API server being away for a moment.
func Transient(err error) bool {
	return utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) ||
		utilnet.IsHTTP2ConnectionLost(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err)
}
