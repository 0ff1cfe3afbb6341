package channel

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	longestPause = time.Hour
	// rateLimitsTolerated is how many tries in a row may meet a rate limit before that counts as a failure.
	rateLimitsTolerated = 3
	// jobTimeout allows for the two requests that a job can make to a chat, each with the longest timeout that a channel can set.
	jobTimeout = 2*time.Hour + time.Minute
)

// job is to bring one destination of one request up to date.
type job struct {
	// request is the request as it was last seen.
	request v1alpha1.Request
	to      destination
	// rateLimited counts the tries in a row that have met a rate limit.
	rateLimited int
}

type jobKey struct {
	request types.UID
	to      destination
}

func (j job) key() jobKey { return jobKey{j.request.GetUID(), j.to} }

// queueKey sets apart what a chat limits apart: each room's new messages, and each room's changes to old messages.
type queueKey struct {
	channel, room string
	isChange      bool
}

func (j job) queue() queueKey {
	ref := j.request.RequestSpec().Channel
	key := queueKey{channel: ref.Name, room: ref.To, isChange: j.to.delivery(j.request).DeliveredAt != nil}
	if j.to == escalation {
		key.room = ref.Escalate.To
	}
	return key
}

// queues works through each queue's jobs in order. A queue has a goroutine only while it has jobs, and holds up no other queue.
type queues struct {
	ctx     context.Context //nolint:containedctx // it ends the queues
	work    func(context.Context, job) error
	backoff workqueue.TypedRateLimiter[jobKey]
	running sync.WaitGroup

	mu      sync.Mutex
	waiting map[queueKey][]jobKey
	jobs    map[jobKey]*queuedJob
	// pauseEnders holds, by the name of an ApprovalChannel, a Go channel that is closed to end the pauses of that ApprovalChannel's queues.
	pauseEnders map[string]chan struct{}
}

// queuedJob is a job that is in a queue, is in progress, or waits to be retried.
type queuedJob struct {
	job
	// changed is true if the request has changed since work on the job began.
	changed bool
	retry   *time.Timer
}

func newQueues(ctx context.Context, work func(context.Context, job) error) *queues {
	return &queues{
		ctx: ctx, work: work, waiting: map[queueKey][]jobKey{}, jobs: map[jobKey]*queuedJob{}, pauseEnders: map[string]chan struct{}{},
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[jobKey](500*time.Millisecond, 2*time.Minute),
	}
}

// add queues a job. A job that is queued already keeps its place, and a job that waits to be retried is retried now.
func (q *queues) add(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if queued := q.jobs[j.key()]; queued != nil {
		queued.job = j
		queued.changed = true
		retryCancelled := queued.retry != nil && queued.retry.Stop()
		if !retryCancelled {
			return
		}
	}
	q.enqueue(j)
}

// enqueue needs q.mu.
func (q *queues) enqueue(j job) {
	if q.ctx.Err() != nil {
		return
	}
	queue := j.queue()
	_, hasGoroutine := q.waiting[queue]
	q.jobs[j.key()] = &queuedJob{job: j}
	q.waiting[queue] = append(q.waiting[queue], j.key())
	if !hasGoroutine {
		q.running.Go(func() { q.workThrough(queue) })
	}
}

func (q *queues) workThrough(queue queueKey) {
	rateLimited := 0
	for {
		j, found := q.peek(queue)
		if !found {
			return
		}
		pauseEnded := q.pauseEnder(queue.channel)
		j.rateLimited = rateLimited
		err := q.runJob(j)
		var pause time.Duration
		if problem, ok := errors.AsType[*trouble.Error](err); ok {
			pause = problem.RetryAfter
		}
		if trouble.Is(err, RateLimited) { // the job keeps its place
			rateLimited++
			doublings := min(max(0, rateLimited-rateLimitsTolerated), 7)
			pause = max(pause, time.Second<<doublings)
		} else {
			rateLimited = 0
			q.finishFirst(queue, err)
		}
		select {
		case <-q.ctx.Done():
		case <-pauseEnded:
		case <-time.After(min(pause, longestPause)):
		}
	}
}

// runJob outlasts a shutdown, so that a message that has been sent is also recorded.
func (q *queues) runJob(j job) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(q.ctx), jobTimeout)
	defer cancel()
	return q.work(ctx, j)
}

func (q *queues) pauseEnder(channel string) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.pauseEnders[channel] == nil {
		q.pauseEnders[channel] = make(chan struct{})
	}
	return q.pauseEnders[channel]
}

// endPauses makes a channel's paused queues go on now.
func (q *queues) endPauses(channel string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if ender := q.pauseEnders[channel]; ender != nil {
		close(ender)
		delete(q.pauseEnders, channel)
	}
}

// peek returns a queue's first job. If there is none, the queue's goroutine must end.
func (q *queues) peek(queue queueKey) (first job, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting[queue]) == 0 || q.ctx.Err() != nil {
		delete(q.waiting, queue)
		return job{}, false
	}
	queued := q.jobs[q.waiting[queue][0]]
	queued.changed = false
	return queued.job, true
}

// finishFirst takes the first job off a queue. It queues the job again if the job failed or its request has changed.
func (q *queues) finishFirst(queue queueKey, failure error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	key := q.waiting[queue][0]
	q.waiting[queue] = q.waiting[queue][1:]
	queued := q.jobs[key]
	switch {
	case queued.changed:
		q.enqueue(queued.job)
	case failure != nil:
		queued.retry = time.AfterFunc(wait.Jitter(q.backoff.When(key), 0.2), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.enqueue(queued.job)
		})
	default:
		q.backoff.Forget(key)
		delete(q.jobs, key)
	}
}

// wait returns when ctx has ended and every queue's goroutine has returned.
func (q *queues) wait() {
	<-q.ctx.Done()
	q.mu.Lock()
	q.mu.Unlock() //nolint:staticcheck // whoever enqueues after this sees that ctx has ended
	q.running.Wait()
}
