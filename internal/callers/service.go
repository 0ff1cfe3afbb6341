// Package callers is the ways in for programs outside the manager: the MCP
// gateway, the calls API and the tool runner. Such a caller has no journal, and
// may repeat a call on any replica. This package keeps a log for each call,
// tells a repeat from a new call, and hands each attempt to the gate.
package callers

import (
	"context"
	"sync"
	"time"

	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

var errShuttingDown = trouble.New("ShuttingDown", "the manager is restarting")

// Service takes outside callers' calls through the gate, on any replica. It is safe for concurrent use.
type Service struct {
	Gate  *gate.Gate
	Judge *gate.AgentJudge
	// Tools returns the executor of a call to a ToolServer.
	Tools    func(gate.ToolOptions) gate.Executor
	Sessions *mcpsession.Sessions
	Store    store.Log
	Hub      *live.Hub
	// Retention is how long finished requests are kept. Zero is for ever.
	Retention time.Duration

	// background counts the attempts in flight.
	background sync.WaitGroup

	mu      sync.Mutex
	closing bool
	// inFlight holds, by attempt id, a channel that is closed when this replica stops processing that attempt.
	// It spares repeats some work. The call's log is what keeps them from running it twice.
	inFlight map[string]chan struct{}
}

// Start implements manager.Runnable. At shutdown it waits for the calls in flight.
func (s *Service) Start(ctx context.Context) error {
	<-ctx.Done()
	s.Drain()
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Service) NeedLeaderElection() bool { return false }

// Drain refuses new calls for good, and returns when no call is in flight.
func (s *Service) Drain() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.background.Wait()
}

// inBackground starts work on an attempt, unless this replica is at work on that attempt already.
// done is closed when the work, whoever started it, has returned.
func (s *Service) inBackground(attemptID string, work func()) (done <-chan struct{}, started bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, found := s.inFlight[attemptID]; found {
		return other, false, nil
	}
	if s.closing {
		return nil, false, errShuttingDown
	}
	if s.inFlight == nil {
		s.inFlight = map[string]chan struct{}{}
	}
	returned := make(chan struct{})
	s.inFlight[attemptID] = returned
	s.background.Go(func() {
		defer close(returned)
		work()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.inFlight, attemptID)
	})
	return returned, true, nil
}
