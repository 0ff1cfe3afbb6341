package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=runjournals,verbs=get;create;delete

// segmentBytes is 1 MiB in base64, which leaves room in etcd's 1.5 MiB.
const segmentBytes = 768 << 10

const readsAtOnce = 16

// Errors that no retry of the same write can mend.
var (
	ErrFull    = errors.New("the run's journal has reached its limit of 32 MiB")
	ErrDamaged = errors.New("the run's journal is damaged")
	ErrFenced  = errors.New("another manager has written to the run's journal")
)

// segments is the stored side of a journal.
type segments struct {
	// uncached must not read RunJournals from a cache.
	uncached  client.Client
	namespace string
	owner     v1alpha1.RunRef
	ownerKind string
	// stem starts the names of the segments, if the UID of the owner does not.
	stem string
	// add takes each record that is read or written.
	add func(transcript.Record) error

	count int32
	size  int
	// partial is a write whose last part has not been read.
	partial []byte
	// suspect is true after a failed write, which may or may not have been stored.
	suspect bool
}

// Segments counts the segments read and written.
func (j *segments) Segments() int32 { return j.count }

// Size counts their bytes, before compression.
func (j *segments) Size() int { return j.size }

func (j *segments) nextKey() client.ObjectKey { return j.key(j.count) }

func (j *segments) key(sequence int32) client.ObjectKey {
	return client.ObjectKey{Namespace: j.namespace, Name: fmt.Sprintf("%s-%d", cmp.Or(j.stem, string(j.owner.UID)), sequence)}
}

// Delete removes the segments that are named after a run or a request.
func Delete(ctx context.Context, c client.Writer, owner client.Object) error {
	if approval, ok := owner.(*v1alpha1.ToolApproval); ok && !approval.IsAsk() && (approval.IsLocal() || approval.Spec.Attempt > 0) {
		if err := DeleteClaimOf(ctx, c, approval); err != nil {
			return err
		}
	}
	for j := (segments{namespace: owner.GetNamespace(), stem: string(owner.GetUID())}); ; j.count++ {
		if err := j.deleteNext(ctx, c); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
}

// DeleteClaimOf removes the one segment of a ClaimOf.
func DeleteClaimOf(ctx context.Context, c client.Writer, approval *v1alpha1.ToolApproval) error {
	return client.IgnoreNotFound((&segments{namespace: approval.Namespace, stem: claimStem(approval)}).deleteNext(ctx, c))
}

func (j *segments) deleteNext(ctx context.Context, c client.Writer) error {
	return c.Delete(ctx, &v1alpha1.RunJournal{ObjectMeta: metav1.ObjectMeta{Namespace: j.namespace, Name: j.nextKey().Name}})
}

// CatchUp reads the segments that it has not read. The run is known to have had atLeast of them.
func (j *segments) CatchUp(ctx context.Context, atLeast int32) error {
	for {
		// One past the last that is known finds the end.
		for _, read := range j.readAhead(ctx, min(max(1, atLeast+1-j.count), readsAtOnce)) {
			switch segment := read.segment; {
			case apierrors.IsNotFound(read.err) && j.count < atLeast:
				return fmt.Errorf("%w: RunJournal %s was deleted", ErrDamaged, j.nextKey().Name)
			case read.err != nil:
				return client.IgnoreNotFound(read.err)
			case segment.Spec.Format != format:
				return fmt.Errorf("RunJournal %s has format %d, which takes a newer Holdpoint", segment.Name, segment.Spec.Format)
			}
			if err := j.absorb(read.segment.Spec); err != nil {
				return fmt.Errorf("%w: RunJournal %s: %w", ErrDamaged, read.segment.Name, err)
			}
			j.count++
		}
	}
}

type segmentRead struct {
	segment v1alpha1.RunJournal
	err     error
}

// readAhead asks for the next few segments together, since a long run has hundreds.
func (j *segments) readAhead(ctx context.Context, count int32) []segmentRead {
	var readers sync.WaitGroup
	reads := make([]segmentRead, count)
	for i := range count {
		readers.Go(func() { reads[i].err = j.uncached.Get(ctx, j.key(j.count+i), &reads[i].segment) })
	}
	readers.Wait()
	return reads
}

func (j *segments) absorb(segment v1alpha1.RunJournalSpec) error {
	if segment.Part == 0 {
		j.partial = nil
	}
	if j.partial = append(j.partial, segment.Data...); segment.More {
		return nil
	}
	records, size, err := decode(j.partial)
	if j.partial = nil; err != nil {
		return err
	}
	return j.apply(records, size)
}

func (j *segments) apply(records []transcript.Record, size int) error {
	j.size += size
	for _, record := range records {
		if err := j.add(record); err != nil {
			return err
		}
	}
	return nil
}

// Append stores records, all or none, and then adds them to what has been read.
func (j *segments) Append(ctx context.Context, records ...transcript.Record) error {
	for i := range records {
		records[i].At = time.Now().UTC().Truncate(time.Millisecond)
	}
	data, size, err := encode(records)
	if err != nil {
		return err
	}
	if j.size+size > v1alpha1.MaxJournalBytes {
		return ErrFull
	}
	j.suspect = true
	for part := int32(0); len(data) > 0; part++ {
		share := min(len(data), segmentBytes)
		if err := j.create(ctx, part, data[:share], share < len(data)); err != nil {
			return err
		}
		j.count++
		data = data[share:]
	}
	j.suspect = false
	return j.apply(records, size)
}

// create rides out a short outage of the API server, since what it stores may
// be the only copy of a tool's result.
func (j *segments) create(ctx context.Context, part int32, data []byte, more bool) error {
	key := j.nextKey()
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 10}
	for {
		err := j.uncached.Create(ctx, &v1alpha1.RunJournal{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace, Name: key.Name,
				Labels: map[string]string{v1alpha1.LabelRunUID: string(j.owner.UID)},
				OwnerReferences: []metav1.OwnerReference{{
					APIVersion: v1alpha1.GroupVersion.String(), Kind: j.ownerKind, Name: j.owner.Name, UID: j.owner.UID,
				}},
			},
			Spec: v1alpha1.RunJournalSpec{RunRef: j.owner, Sequence: j.count, Format: format, Part: part, More: more, Data: data},
		})
		if apierrors.IsAlreadyExists(err) {
			// Ours, if an earlier try was stored and only its reply was lost.
			var stored v1alpha1.RunJournal
			if err = j.uncached.Get(ctx, key, &stored); err == nil && !bytes.Equal(stored.Spec.Data, data) {
				return ErrFenced
			}
		}
		if err == nil || backoff.Steps == 0 || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(backoff.Step()):
		}
	}
}
