package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=runjournals,verbs=get;list;watch;create;delete

const (
	// format is the value of RunJournalSpec.Format that this file reads and writes.
	format = 1
	// segmentBytes is 1 MiB in base64, which leaves room in etcd's 1.5 MiB.
	segmentBytes = 768 << 10
	// requestsAtOnce bounds the reads or deletions of one stream that are in flight.
	requestsAtOnce = 16
)

// Kubernetes is a Log of RunJournal objects, called segments. A segment's name
// ends in its index, so the API server lets only one writer create the next.
//
// In a reusable stream, the first segment is the stream's existence: its UID is
// the generation, and later segments are named after that UID. Deleting the first
// segment therefore clears the stream in one step, and frees its name.
type Kubernetes struct {
	// Client must not read RunJournals from a cache.
	Client client.Client
	// Informers is needed only by Observe. It should hold only the RunJournals that have v1alpha1.LabelStreamKind.
	Informers cache.Informers
}

func segmentKey(stream Stream, at Position) client.ObjectKey {
	prefix := stream.Name
	if at.Index > 0 && stream.Kind.reusable() {
		prefix = at.generation
	}
	return client.ObjectKey{Namespace: stream.Namespace, Name: fmt.Sprintf("%s-%d", prefix, at.Index)}
}

func segmentNamed(key client.ObjectKey) *v1alpha1.RunJournal {
	return &v1alpha1.RunJournal{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}

// after returns the position that follows a segment.
func after(stream Stream, at Position, segment *v1alpha1.RunJournal) Position {
	if at.Index == 0 && stream.Kind.reusable() {
		at.generation = string(segment.UID)
	}
	at.Index++
	at.unfinished = 0
	if segment.Spec.More {
		at.unfinished = segment.Spec.Part + 1
	}
	return at
}

// Read implements Log.
func (k *Kubernetes) Read(ctx context.Context, stream Stream, from Position, expected int32) ([][]byte, Position, error) {
	entries, end, err := k.readEntries(ctx, stream, from, expected)
	if err == nil {
		err = k.checkGeneration(ctx, stream, end)
	}
	if errors.Is(err, ErrCleared) && from == (Position{}) {
		return k.Read(ctx, stream, from, 0)
	}
	if err != nil {
		return nil, Position{}, err
	}
	return entries, end, nil
}

func (k *Kubernetes) readEntries(ctx context.Context, stream Stream, from Position, expected int32) (entries [][]byte, end Position, err error) {
	end = Position{Index: from.Index - from.unfinished, generation: from.generation}
	var entry []byte
	for {
		// One segment past the last that is expected finds the end. In a longer stream, each batch is twice the one before.
		batch := min(max(1, expected+1-end.Index, end.Index-from.Index), requestsAtOnce)
		if end.Index == 0 && stream.Kind.reusable() {
			batch = 1 // the names of the others are not known yet
		}
		for _, read := range k.readSegments(ctx, stream, end, batch) {
			spec := read.segment.Spec
			switch {
			case apierrors.IsNotFound(read.err):
				return entries, end, nil
			case read.err != nil:
				return nil, end, fmt.Errorf("reading RunJournal %s: %w", segmentKey(stream, end).Name, read.err)
			case spec.Format != format:
				return nil, end, fmt.Errorf("RunJournal %s has format %d, which takes a newer Holdpoint", read.segment.Name, spec.Format)
			case spec.Cleared: // the writer of this segment may have died before it finished
				if err := k.deleteGeneration(ctx, stream, end); err != nil {
					return nil, end, err
				}
				return nil, end, ErrCleared
			case spec.Part == 0: // which also drops an entry whose last part never came
				entry = spec.Data
			default:
				entry = append(entry, spec.Data...)
			}
			if !spec.More {
				entries = append(entries, entry)
			}
			end = after(stream, end, &read.segment)
		}
	}
}

type segmentRead struct {
	segment v1alpha1.RunJournal
	err     error
}

func (k *Kubernetes) readSegments(ctx context.Context, stream Stream, first Position, count int32) []segmentRead {
	var readers sync.WaitGroup
	reads := make([]segmentRead, count)
	for i := range count {
		key := segmentKey(stream, Position{Index: first.Index + i, generation: first.generation})
		readers.Go(func() { reads[i].err = k.Client.Get(ctx, key, &reads[i].segment) })
	}
	readers.Wait()
	return reads
}

// checkGeneration returns ErrCleared if the stream that at is a position in no longer exists.
func (k *Kubernetes) checkGeneration(ctx context.Context, stream Stream, at Position) error {
	if at.generation == "" {
		return nil
	}
	var first v1alpha1.RunJournal
	err := withRetries(ctx, func() error { return k.Client.Get(ctx, segmentKey(stream, Position{}), &first) })
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("checking that stream %s still exists: %w", stream.Name, err)
	}
	if string(first.UID) != at.generation {
		return ErrCleared
	}
	return nil
}

// Append implements Log.
func (k *Kubernetes) Append(ctx context.Context, stream Stream, end Position, entry []byte) (Position, error) {
	at := end
	for part := int32(0); part == 0 || len(entry) > 0; part++ {
		share := min(len(entry), segmentBytes)
		spec := v1alpha1.RunJournalSpec{Part: part, More: share < len(entry), Data: entry[:share]}
		var err error
		if at, err = k.appendSegment(ctx, stream, at, spec); err != nil {
			return Position{}, err
		}
		entry = entry[share:]
	}
	return at, nil
}

func (k *Kubernetes) appendSegment(ctx context.Context, stream Stream, at Position, spec v1alpha1.RunJournalSpec) (Position, error) {
	segment, err := k.createSegment(ctx, newSegment(stream, at, spec))
	if err != nil {
		return at, err
	}
	// Clearing a stream frees the names of its segments, so this write may have landed in a stream that is gone.
	err = k.checkGeneration(ctx, stream, at)
	if errors.Is(err, ErrCleared) {
		_ = k.Client.Delete(ctx, segment) // nobody reads it, and the garbage collector deletes it otherwise
		return at, ErrConflict
	}
	return after(stream, at, segment), err
}

func newSegment(stream Stream, at Position, spec v1alpha1.RunJournalSpec) *v1alpha1.RunJournal {
	segment := segmentNamed(segmentKey(stream, at))
	segment.Spec = spec
	segment.Spec.Sequence = at.Index
	segment.Spec.Format = format
	if owner := stream.Owner; owner.UID != "" {
		segment.Spec.RunRef = v1alpha1.RunRef{LocalRef: v1alpha1.LocalRef{Name: owner.Name}, UID: owner.UID}
		segment.OwnerReferences = []metav1.OwnerReference{owner}
		metav1.SetMetaDataLabel(&segment.ObjectMeta, v1alpha1.LabelRunUID, string(owner.UID))
	}
	if at.Index == 0 && stream.Kind != KindJournal {
		metav1.SetMetaDataLabel(&segment.ObjectMeta, v1alpha1.LabelStreamKind, string(stream.Kind))
	}
	if at.generation != "" {
		segment.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindRunJournal,
			Name: segmentKey(stream, Position{}).Name, UID: types.UID(at.generation),
		}}
	}
	return segment
}

// createSegment returns the segment as it is stored.
func (k *Kubernetes) createSegment(ctx context.Context, wanted *v1alpha1.RunJournal) (*v1alpha1.RunJournal, error) {
	var stored *v1alpha1.RunJournal
	err := withRetries(ctx, func() error {
		stored = wanted.DeepCopy()
		err := k.Client.Create(ctx, stored)
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The segment is ours if an earlier try was stored and only its reply was lost.
		stored = &v1alpha1.RunJournal{}
		err = k.Client.Get(ctx, client.ObjectKeyFromObject(wanted), stored)
		if apierrors.IsNotFound(err) || (err == nil && !bytes.Equal(stored.Spec.Data, wanted.Spec.Data)) {
			return ErrConflict
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("writing RunJournal %s: %w", wanted.Name, err)
	}
	return stored, nil
}

// withRetries rides out a short outage of the API server, since an entry may be the only copy of a tool's result.
func withRetries(ctx context.Context, request func() error) error {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 10}
	for {
		err := request()
		final := errors.Is(err, ErrConflict) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
		if err == nil || final || backoff.Steps == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(backoff.Step()):
		}
	}
}

// Clear implements Log. It first takes the next position, so that it and a writer cannot both succeed.
func (k *Kubernetes) Clear(ctx context.Context, stream Stream, end Position) error {
	if end.generation == "" {
		return nil
	}
	if _, err := k.appendSegment(ctx, stream, end, v1alpha1.RunJournalSpec{Cleared: true}); err != nil {
		return err
	}
	return k.deleteGeneration(ctx, stream, end)
}

// deleteGeneration deletes a reusable stream's segments, up to and including the one at last.
func (k *Kubernetes) deleteGeneration(ctx context.Context, stream Stream, last Position) error {
	first := segmentNamed(segmentKey(stream, Position{}))
	err := k.Client.Delete(ctx, first, client.Preconditions{UID: new(types.UID(last.generation))})
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting RunJournal %s: %w", first.Name, err)
	}
	// The first segment owned the others, so the garbage collector deletes any that this misses. Not every control plane has one.
	var deletions errgroup.Group
	deletions.SetLimit(requestsAtOnce)
	for at := last; at.Index > 0; at.Index-- {
		segment := segmentNamed(segmentKey(stream, at))
		deletions.Go(func() error { return k.Client.Delete(ctx, segment) })
	}
	_ = deletions.Wait()
	return nil
}

// Delete implements Log.
func (k *Kubernetes) Delete(ctx context.Context, stream Stream) error {
	for at := (Position{}); ; at.Index++ {
		segment := segmentNamed(segmentKey(stream, at))
		err := k.Client.Delete(ctx, segment)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("deleting RunJournal %s: %w", segment.Name, err)
		}
	}
}

// Observe implements Log. It watches the metadata of first segments.
func (k *Kubernetes) Observe(ctx context.Context, found func(Stream, time.Time)) error {
	segments := &metav1.PartialObjectMetadata{}
	segments.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.KindRunJournal))
	informer, err := k.Informers.GetInformer(ctx, segments, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("watching RunJournals: %w", err)
	}
	report := func(object any) {
		first := object.(client.Object)
		if kind := Kind(first.GetLabels()[v1alpha1.LabelStreamKind]); kind != KindJournal && ctx.Err() == nil {
			found(Stream{Kind: kind, Namespace: first.GetNamespace(), Name: strings.TrimSuffix(first.GetName(), "-0")}, first.GetCreationTimestamp().Time)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: report,
		// A stream that was cleared and written again while the watch was down arrives as an update.
		UpdateFunc: func(_, object any) { report(object) },
	})
	return err
}
