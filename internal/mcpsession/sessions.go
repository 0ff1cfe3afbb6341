// Package mcpsession gives each caller an MCP session of its own with each
// server, so that no call acts on state that another caller has set up. A
// session's id is stored, so every replica goes on in the same session.
package mcpsession

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// ErrLost is for a call that was made before its caller heard that the server had lost the session.
// The caller may be counting on state that is gone.
var ErrLost = errors.New("the session was lost before this call could start")

// cleanupTimeout bounds work that must be done even if the caller has gone.
const cleanupTimeout = 10 * time.Second

// Owner is whose calls share a session.
type Owner = transcript.MCPSessionOwner

// OwnerOf returns the owner of the sessions that a run's calls use.
func OwnerOf(run *v1alpha1.AgentRun) Owner {
	if ref := run.Spec.SessionRef; ref != nil {
		return Owner{AgentSession: ref}
	}
	return Owner{Run: new(run.Ref())}
}

// uidOf returns the UID of an owner that is an object in the cluster, and otherwise "".
func uidOf(owner Owner) types.UID {
	switch {
	case owner.AgentSession != nil:
		return owner.AgentSession.UID
	case owner.Run != nil:
		return owner.Run.UID
	}
	return ""
}

func streamOf(server types.NamespacedName, owner Owner) store.Stream {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", server.Name, uidOf(owner), owner.Caller))
	return store.Stream{Kind: store.KindSession, Namespace: server.Namespace, Name: fmt.Sprintf("mcp-%.16x", sum)}
}

// Servers opens and closes sessions at MCP servers. *tools.Client is one.
type Servers interface {
	OpenSession(context.Context, *v1alpha1.ToolServer) (tools.Session, error)
	CloseSession(context.Context, *v1alpha1.ToolServer, tools.Session) error
}

// Sessions finds, opens and stores sessions. It is safe for concurrent use.
type Sessions struct {
	store   store.Log
	servers Servers
	// logs spares each call a read. A stale log does no harm: its session is unknown to the server, and the log is then read again.
	logs *lru.Cache[store.Stream, *sessionLog]
}

// New returns Sessions that are kept in log.
func New(log store.Log, servers Servers) *Sessions {
	logs, _ := lru.New[store.Stream, *sessionLog](4096) // fails only on a size below 1
	return &Sessions{store: log, servers: servers, logs: logs}
}

// withLog runs work with sole use of a session log. It runs work again if another replica writes to the log first.
func (s *Sessions) withLog(ctx context.Context, stream store.Stream, work func(*sessionLog) error) error {
	log := &sessionLog{stream: stream, records: journal.Open(s.store, stream), lock: make(chan struct{}, 1)}
	if cached, found, _ := s.logs.PeekOrAdd(stream, log); found {
		log = cached
		s.logs.Get(stream) // which keeps a session that is in use from being evicted
	}
	select {
	case log.lock <- struct{}{}:
		defer func() { <-log.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		err := work(log)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if err := log.catchUp(ctx); err != nil {
			return err
		}
	}
}

// Find returns the session in which a call must be made, and opens a session if the owner has none.
// madeAt is when the caller made the call. The error is ErrLost if the call must not be made.
func (s *Sessions) Find(ctx context.Context, server *v1alpha1.ToolServer, owner Owner, madeAt time.Time) (session tools.Session, err error) {
	identity := tools.Identity(server)
	err = s.withLog(ctx, streamOf(client.ObjectKeyFromObject(server), owner), func(log *sessionLog) error {
		if log.open == nil || log.open.ServerIdentity != identity || time.Since(log.usedAt) >= usePeriod {
			if err := log.catchUp(ctx); err != nil {
				return err
			}
		}
		// The caller's state is at the server's old address, or under its old credentials.
		if log.open != nil && log.open.ServerIdentity != identity {
			_ = s.closeAt(ctx, server, log.open) // the server ends the session by itself in time
			if err := log.append(ctx, transcript.MCPSessionEvent{Lost: true}); err != nil {
				return err
			}
		}
		if log.lossUnreported || !madeAt.After(log.reportedAt) {
			return ErrLost
		}
		if log.open == nil {
			session, err = s.open(ctx, log, server, owner)
			return err
		}
		session = tools.Session{ID: log.open.ID, Protocol: log.open.Protocol}
		s.noteUse(ctx, log)
		return nil
	})
	return session, err
}

func (s *Sessions) open(ctx context.Context, log *sessionLog, server *v1alpha1.ToolServer, owner Owner) (tools.Session, error) {
	session, err := s.servers.OpenSession(ctx, server)
	if err != nil || session.ID == "" {
		return session, err
	}
	// A session that is not stored is never closed, so a caller who goes away must not cut this short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	err = log.append(ctx, transcript.MCPSessionEvent{Opened: &transcript.MCPSession{
		ID: session.ID, Protocol: session.Protocol, Server: server.Name, ServerIdentity: tools.Identity(server), URLDigest: urlDigest(server), Owner: owner,
	}})
	if errors.Is(err, store.ErrConflict) {
		_ = s.servers.CloseSession(ctx, server, session) // another replica has opened one first, and this one holds nothing
	}
	return session, err
}

func urlDigest(server *v1alpha1.ToolServer) string {
	if server.Spec.MCP == nil {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(server.Spec.MCP.URL)))
}

// closeAt closes a session, unless its ToolServer now has another URL: the session's id must not go to another server.
func (s *Sessions) closeAt(ctx context.Context, server *v1alpha1.ToolServer, session *transcript.MCPSession) error {
	if urlDigest(server) != session.URLDigest {
		return nil
	}
	return s.servers.CloseSession(ctx, server, tools.Session{ID: session.ID, Protocol: session.Protocol})
}

// RecordLoss records that a server does not know a session.
func (s *Sessions) RecordLoss(ctx context.Context, server *v1alpha1.ToolServer, owner Owner, lost tools.Session) error {
	return s.withLog(ctx, streamOf(client.ObjectKeyFromObject(server), owner), func(log *sessionLog) error {
		if log.open == nil || log.open.ID != lost.ID {
			return nil
		}
		return log.append(ctx, transcript.MCPSessionEvent{Lost: true})
	})
}

// RecordReport records that an owner is being told of its session's loss. Calls that it makes from now on start a new session.
func (s *Sessions) RecordReport(ctx context.Context, server types.NamespacedName, owner Owner) error {
	return s.withLog(ctx, streamOf(server, owner), func(log *sessionLog) error {
		if err := log.catchUp(ctx); err != nil { // another replica may have met the loss
			return err
		}
		if !log.lossUnreported {
			return nil
		}
		return log.append(ctx, transcript.MCPSessionEvent{Reported: true})
	})
}

// sessionLog is what the records of one owner's sessions with one server add up to.
type sessionLog struct {
	// lock is a mutex that can be waited for with a context.
	lock    chan struct{}
	stream  store.Stream
	records *journal.Stream
	sessionState
}

type sessionState struct {
	// latest is the session that was opened last, and open is the same session until it is lost.
	latest, open *transcript.MCPSession
	// usedAt is when the session was opened, or when this replica last stored a marker of its use.
	usedAt         time.Time
	lossUnreported bool
	// reportedAt is when the owner was last told of a loss.
	reportedAt time.Time
	// changedAt is the time of the latest record.
	changedAt time.Time
}

func (l *sessionLog) catchUp(ctx context.Context) error {
	records, cleared, err := l.records.Read(ctx)
	if err != nil {
		return fmt.Errorf("reading an MCP session's log: %w", err)
	}
	if cleared {
		l.sessionState = sessionState{}
	}
	l.apply(records)
	return nil
}

func (l *sessionLog) append(ctx context.Context, event transcript.MCPSessionEvent) error {
	records := []transcript.Record{{MCPSession: &event}}
	if err := l.records.Append(ctx, records...); err != nil {
		return fmt.Errorf("writing an MCP session's log: %w", err)
	}
	l.apply(records)
	return nil
}

func (l *sessionLog) apply(records []transcript.Record) {
	for _, record := range records {
		l.changedAt = record.At
		switch event := record.MCPSession; {
		case event == nil:
		case event.Opened != nil:
			l.latest = event.Opened
			l.open = event.Opened
			l.usedAt = record.At
		case event.Lost:
			l.open = nil
			l.lossUnreported = true
		case event.Reported:
			l.lossUnreported = false
			l.reportedAt = record.At
		}
	}
}
