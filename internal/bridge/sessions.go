package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const (
	// waitForRoom is how long initialize waits for a free place before it says why it cannot be served.
	// It is shorter than the time that the manager allows, so that the manager hears the cause and tries again.
	waitForRoom = 10 * time.Second
	// unusedLifetime ends a session that has called no tool, and so has no state to lose. Its client has most likely died.
	unusedLifetime = 10 * time.Minute
	// idleLifetime ends a session that nobody has closed. No approval can wait that long.
	idleLifetime = v1alpha1.MaxExpiry + 24*time.Hour
)

// sessions runs one process for each session, up to a limit. It never ends a session to make room.
type sessions struct {
	start func(context.Context) (*child, error)
	// places holds one token for each process.
	places chan struct{}
	// running counts the goroutines that wait for a process to end.
	running sync.WaitGroup

	mu   sync.Mutex
	byID map[string]*session
}

type session struct {
	*child
	// expiry ends the process. It is set later at each call.
	expiry *time.Timer
}

// fullError is the answer to a new caller while every place is taken.
type fullError struct{ limit int }

func (e fullError) Error() string {
	return fmt.Sprintf("all %d sessions of the bridge are in use; wait for one to end, raise --max-sessions, "+
		"or use --shared if the server keeps no state", e.limit)
}

// open waits for a place, and starts a process in it.
func (s *sessions) open(ctx context.Context) (id string, process *child, err error) {
	select {
	case s.places <- struct{}{}:
	case <-time.After(waitForRoom):
		return "", nil, fullError{cap(s.places)}
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	process, err = s.start(ctx)
	if err != nil {
		<-s.places
		return "", nil, fmt.Errorf("starting a process for a new session (use --shared if only one can run): %w", err)
	}
	id = rand.Text()
	opened := &session{child: process, expiry: time.AfterFunc(unusedLifetime, func() { s.end(id) })}
	s.mu.Lock()
	s.byID[id] = opened
	s.mu.Unlock()
	s.running.Go(func() {
		<-process.ended
		s.end(id)
		<-s.places
	})
	return id, process, nil
}

// find returns a session's process, or nil. A call to a tool keeps the session for idleLifetime.
func (s *sessions) find(id string, callsTool bool) *child {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byID[id]
	if found == nil {
		return nil
	}
	if callsTool {
		found.expiry.Reset(idleLifetime)
	}
	return found.child
}

// end stops a session's process, if it has one.
func (s *sessions) end(id string) {
	s.mu.Lock()
	ending := s.byID[id]
	delete(s.byID, id)
	s.mu.Unlock()
	if ending != nil {
		ending.expiry.Stop()
		_ = ending.close() // it was asked to end, so its status says nothing
	}
}

// endAll returns when every process has ended.
func (s *sessions) endAll() {
	s.mu.Lock()
	for id := range s.byID {
		s.running.Go(func() { s.end(id) })
	}
	s.mu.Unlock()
	s.running.Wait()
}
