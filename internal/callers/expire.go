package callers

import (
	"context"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// ShortestLifetime is the least time for which a new call log matters.
const ShortestLifetime = deliveryGrace

// Expire removes a call log that can no longer matter. It returns when to look again, or 0 if the log is gone.
func (s *Service) Expire(ctx context.Context, stream store.Stream) (time.Duration, error) {
	// A held call's log lasts as long as its request.
	requests, err := s.indexed(ctx, stream.Namespace, indexByCallID, strings.TrimPrefix(stream.Name, streamPrefix))
	if err != nil || len(requests) > 0 {
		return resultLifetime, err
	}
	log := newCallLog(s.Store, stream)
	if err := log.catchUp(ctx); err != nil || log.last() == nil {
		return 0, err
	}
	left, err := s.timeLeft(ctx, stream.Namespace, log.last())
	if err != nil || left > 0 {
		return left, err
	}
	return 0, log.clear(ctx)
}

func (s *Service) timeLeft(ctx context.Context, namespace string, last *attempt) (time.Duration, error) {
	now := time.Now()
	// The log may change before then, so the next look comes sooner while the attempt is young.
	nextLook := min(max(deliveryGrace, now.Sub(last.MadeAt)), resultLifetime)
	if last.Run != nil {
		ended, err := s.Gate.ConfirmRunEnded(ctx, namespace, last.Run)
		inFlight := last.result == nil && last.claim != nil && now.Before(last.claim.Execution.Deadline.Time)
		if ended == "" || inFlight {
			return nextLook, err
		}
		return 0, nil
	}
	until, forever := mattersUntil(last, s.Retention, now)
	if !forever {
		return min(until.Sub(now), nextLook), nil
	}
	if _, err := s.Gate.FetchAgent(ctx, namespace, last.Agent); !trouble.Is(err, registry.AgentNotFound) {
		return resultLifetime, err
	}
	return 0, nil
}
