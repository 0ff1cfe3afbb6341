package mcpsession

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	// idleTimeout is how long a session stays open with no call and no open request.
	idleTimeout = 30 * time.Minute
	// usePeriod is how often a replica tells the others that a session is in use.
	usePeriod = 10 * time.Minute
	// lostLifetime is how long a loss waits for an outside caller to hear of it.
	lostLifetime = 24 * time.Hour
)

func useMarker(stream store.Stream, at time.Time) store.Stream {
	return store.Marker(stream.Namespace, fmt.Sprintf("%s-used-%d", stream.Name, at.Truncate(usePeriod).Unix()))
}

// noteUse keeps the leader from closing a session that this replica uses. It writes at most once in usePeriod.
func (s *Sessions) noteUse(ctx context.Context, log *sessionLog) {
	now := time.Now()
	if now.Sub(log.usedAt) < usePeriod {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if store.Mark(ctx, s.store, useMarker(log.stream, now)) == nil { // otherwise the next call tries again
		log.usedAt = now
	}
}

// Closer closes the sessions that nobody needs any more. It runs only on the leader.
type Closer struct {
	actions.Cluster
	Sessions *Sessions
	// CallerWaits reports whether an outside caller has a request open.
	CallerWaits func(ctx context.Context, namespace, caller string) (bool, error)

	mu sync.Mutex
	// streams holds, by the UID of their owner, the session logs that Check has seen.
	streams map[types.UID][]store.Stream
}

// OwnerEnded returns the session logs to check again, now that a run or an AgentSession has ended.
func (c *Closer) OwnerEnded(owner types.UID) []store.Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	streams := c.streams[owner]
	delete(c.streams, owner)
	return streams
}

func (c *Closer) remember(owner types.UID, stream store.Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams == nil {
		c.streams = map[types.UID][]store.Stream{}
	}
	if owner != "" && !slices.Contains(c.streams[owner], stream) {
		c.streams[owner] = append(c.streams[owner], stream)
	}
}

func (c *Closer) forget(owner types.UID, stream store.Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams[owner] = slices.DeleteFunc(c.streams[owner], func(other store.Stream) bool { return other == stream })
	if len(c.streams[owner]) == 0 {
		delete(c.streams, owner)
	}
}

// Check closes a session whose owner has ended or is idle. It returns when to check again, or 0 if the log is gone.
func (c *Closer) Check(ctx context.Context, stream store.Stream) (next time.Duration, err error) {
	err = c.Sessions.withLog(ctx, stream, func(log *sessionLog) error {
		next, err = c.check(ctx, log)
		return err
	})
	return next, err
}

func (c *Closer) check(ctx context.Context, log *sessionLog) (time.Duration, error) {
	if err := log.catchUp(ctx); err != nil || log.latest == nil {
		return 0, err
	}
	owner := log.latest.Owner
	// Before the owner is read, or it could end unnoticed between the two.
	c.remember(uidOf(owner), log.stream)
	activity, err := c.activityOf(ctx, log.stream.Namespace, owner)
	switch {
	case err != nil:
		return 0, err
	case activity == ended:
		return 0, c.remove(ctx, log)
	case activity == waiting:
		return idleTimeout, nil
	case log.open == nil && owner.Caller == "":
		return idleTimeout, nil
	case log.open == nil:
		if left := time.Until(log.changedAt.Add(lostLifetime)); left > 0 {
			return min(left, idleTimeout), nil
		}
		return 0, c.remove(ctx, log)
	}
	return c.closeIfIdle(ctx, log)
}

func (c *Closer) closeIfIdle(ctx context.Context, log *sessionLog) (time.Duration, error) {
	left, err := c.timeUntilIdle(ctx, log)
	if err != nil || left > 0 {
		return left, err
	}
	// A caller who goes on still remembers the state that it set up, so it must hear that the state is gone.
	if err := c.closeAtServer(ctx, log); err != nil {
		return 0, err
	}
	return idleTimeout, log.append(ctx, transcript.MCPSessionEvent{Lost: true})
}

// timeUntilIdle allows for calls that were made up to usePeriod after the latest marker, and that may still be running.
func (c *Closer) timeUntilIdle(ctx context.Context, log *sessionLog) (time.Duration, error) {
	server, err := c.serverOf(ctx, log)
	if client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	window := max(idleTimeout, tools.Timeout(server)) + usePeriod
	if left := time.Until(log.usedAt.Add(window)); left > 0 {
		return left, nil
	}
	now := time.Now()
	for age := time.Duration(0); age <= window; age += usePeriod {
		markedAt, err := store.MarkedAt(ctx, c.Sessions.store, useMarker(log.stream, now.Add(-age)))
		if err != nil {
			return 0, err
		}
		if !markedAt.IsZero() {
			return time.Until(markedAt.Add(window)), nil
		}
	}
	return 0, nil
}

// remove closes the session first. After a crash between the two steps, the log is still there to try again.
func (c *Closer) remove(ctx context.Context, log *sessionLog) error {
	if err := c.closeAtServer(ctx, log); err != nil {
		return err
	}
	if err := log.records.Clear(ctx); err != nil {
		return fmt.Errorf("removing an MCP session's log: %w", err)
	}
	c.forget(uidOf(log.latest.Owner), log.stream)
	log.sessionState = sessionState{}
	return nil
}

func (c *Closer) closeAtServer(ctx context.Context, log *sessionLog) error {
	if log.open == nil {
		return nil
	}
	server, err := c.serverOf(ctx, log)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return c.Sessions.closeAt(ctx, server, log.open)
}

func (c *Closer) serverOf(ctx context.Context, log *sessionLog) (*v1alpha1.ToolServer, error) {
	server := &v1alpha1.ToolServer{}
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: log.stream.Namespace, Name: log.open.Server}, server)
	return server, err
}

// activity says what a session's owner is doing.
type activity int

const (
	// quiet is an owner that may make another call, and waits for nothing.
	quiet activity = iota
	// waiting is an owner that is at work, or has a request open.
	waiting
	// ended is an owner that will never make another call.
	ended
)

func (c *Closer) activityOf(ctx context.Context, namespace string, owner Owner) (activity, error) {
	switch {
	case owner.Run != nil:
		run, err := c.FetchRun(ctx, namespace, *owner.Run)
		if run == nil || run.Status.Phase.Finished() {
			return ended, err
		}
		return activityOfRuns(run), nil
	case owner.AgentSession != nil:
		return c.activityOfChat(ctx, namespace, *owner.AgentSession)
	}
	waits, err := c.CallerWaits(ctx, namespace, owner.Caller)
	if waits {
		return waiting, err
	}
	return quiet, err
}

func (c *Closer) activityOfChat(ctx context.Context, namespace string, ref v1alpha1.SessionRef) (activity, error) {
	runs, err := actions.SessionRuns(ctx, c.Client, namespace, ref.Name, ref.UID)
	if err != nil || activityOfRuns(runs...) == waiting {
		return waiting, err
	}
	for _, reader := range []client.Reader{c.Client, c.APIReader} {
		var chat v1alpha1.AgentSession
		if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &chat); client.IgnoreNotFound(err) != nil {
			return quiet, err
		}
		if chat.UID == ref.UID {
			return quiet, nil
		}
	}
	return ended, nil
}

func activityOfRuns(runs ...*v1alpha1.AgentRun) activity {
	for _, run := range runs {
		paused := run.Status.Phase == v1alpha1.RunSuspended && len(run.Status.WaitingFor) == 0
		if !run.Status.Phase.Finished() && !paused {
			return waiting
		}
	}
	return quiet
}
