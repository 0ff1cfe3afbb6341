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
	// patience is how many tries in a row may be too soon before that counts as a failure.
	patience = 3
)

// job is to bring one of a request's two places up to date.
type job struct {
	// request is as it was last seen.
	request   v1alpha1.Request
	escalated bool
	// limited counts the tries in a row that were too soon.
	limited int
}

type jobKey struct {
	uid       types.UID
	escalated bool
}

// laneKey sets apart what a chat limits apart: each room's new messages, and its changes to old ones.
type laneKey struct {
	channel, to string
	change      bool
}

func (j job) key() jobKey { return jobKey{j.request.GetUID(), j.escalated} }

func (j job) lane() laneKey {
	ref := j.request.RequestSpec().Channel
	key := laneKey{ref.Name, ref.To, deliveryOf(j.request, j.escalated).DeliveredAt != nil}
	if j.escalated {
		key.to = ref.Escalate.To
	}
	return key
}

// lanes works through each lane's jobs in order. A lane has a goroutine only while it has jobs, and holds up no other.
type lanes struct {
	ctx     context.Context //nolint:containedctx // it ends the lanes
	work    func(context.Context, job) error
	backoff workqueue.TypedRateLimiter[jobKey]
	running sync.WaitGroup

	mu      sync.Mutex
	waiting map[laneKey][]jobKey
	jobs    map[jobKey]*slot
	// woken holds, for each channel, what is closed to end its pauses.
	woken map[string]chan struct{}
}

// slot is a job that is in a lane, under way or to be retried.
type slot struct {
	job
	// again is true when there was news while it was under way.
	again bool
	retry *time.Timer
}

func newLanes(ctx context.Context, work func(context.Context, job) error) *lanes {
	return &lanes{
		ctx: ctx, work: work, waiting: map[laneKey][]jobKey{}, jobs: map[jobKey]*slot{}, woken: map[string]chan struct{}{},
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[jobKey](500*time.Millisecond, 2*time.Minute),
	}
}

func (l *lanes) add(j job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.jobs[j.key()]; s != nil {
		if s.job, s.again = j, true; s.retry == nil || !s.retry.Stop() {
			return
		}
	}
	l.enqueue(j)
}

func (l *lanes) enqueue(j job) {
	if l.ctx.Err() != nil {
		return
	}
	lane := j.lane()
	_, active := l.waiting[lane]
	l.jobs[j.key()], l.waiting[lane] = &slot{job: j}, append(l.waiting[lane], j.key())
	if !active {
		l.running.Go(func() { l.drain(lane) })
	}
}

func (l *lanes) drain(lane laneKey) {
	limited := 0
	for j, more := l.first(lane); more; j, more = l.first(lane) {
		woken := l.wakeUp(lane.channel)
		j.limited = limited
		err := l.work(context.WithoutCancel(l.ctx), j)
		pause := time.Duration(0)
		if problem, ok := errors.AsType[*trouble.Error](err); ok {
			pause = problem.RetryAfter
		}
		if limited++; trouble.Is(err, RateLimited) { // it keeps its place
			pause = max(pause, time.Second<<min(max(0, limited-patience), 7))
		} else {
			limited = 0
			l.done(lane, err)
		}
		select {
		case <-l.ctx.Done():
		case <-woken:
		case <-time.After(min(pause, longestPause)):
		}
	}
}

func (l *lanes) wakeUp(channel string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.woken[channel] == nil {
		l.woken[channel] = make(chan struct{})
	}
	return l.woken[channel]
}

// wake ends the pauses of a channel that has changed.
func (l *lanes) wake(channel string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if woken := l.woken[channel]; woken != nil {
		close(woken)
		delete(l.woken, channel)
	}
}

func (l *lanes) first(lane laneKey) (job, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting[lane]) == 0 || l.ctx.Err() != nil {
		delete(l.waiting, lane)
		return job{}, false
	}
	s := l.jobs[l.waiting[lane][0]]
	s.again = false
	return s.job, true
}

func (l *lanes) done(lane laneKey, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := l.waiting[lane][0]
	l.waiting[lane] = l.waiting[lane][1:]
	switch s := l.jobs[key]; {
	case s.again:
		l.enqueue(s.job)
	case err != nil:
		s.retry = time.AfterFunc(wait.Jitter(l.backoff.When(key), 0.2), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.enqueue(s.job)
		})
	default:
		l.backoff.Forget(key)
		delete(l.jobs, key)
	}
}

// wait returns when the lanes have ended.
func (l *lanes) wait() {
	<-l.ctx.Done()
	l.mu.Lock()
	l.mu.Unlock() //nolint:staticcheck // whoever enqueues after this sees that ctx has ended
	l.running.Wait()
}
