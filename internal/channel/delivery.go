package channel

import (
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const (
	// announceWindow is how long after its end a request that was never announced is still announced.
	announceWindow = time.Hour
	// updateWindow is how long after its end a request's message is still brought up to date.
	updateWindow = 7 * 24 * time.Hour
)

// destination is one of the two places in which a request can be announced.
type destination int

const (
	// primary is the place in the request's spec.channel.
	primary destination = iota
	// escalation is the place that the request escalates to.
	escalation
)

// statusPath is the JSON pointer to the destination's delivery.
func (d destination) statusPath() string {
	if d == escalation {
		return "/status/escalation"
	}
	return "/status/delivery"
}

// statusField returns the field of a request's status that holds the destination's delivery.
func (d destination) statusField(request v1alpha1.Request) **v1alpha1.Delivery {
	if d == escalation {
		return &request.RequestStatus().Escalation
	}
	return &request.RequestStatus().Delivery
}

// delivery returns what the destination has been told of a request.
func (d destination) delivery(request v1alpha1.Request) v1alpha1.Delivery {
	if stored := *d.statusField(request); stored != nil {
		return *stored
	}
	return v1alpha1.Delivery{}
}

// isOutOfDate reports whether the destination has yet to be told where a request stands.
func (d destination) isOutOfDate(request v1alpha1.Request) bool {
	spec, status := request.RequestSpec(), request.RequestStatus()
	if spec.Channel == nil || spec.Restored || (d == escalation && spec.Channel.Escalate == nil) {
		return false
	}
	last, pending := d.delivery(request), v1alpha1.IsPending(request)
	switch {
	case last.DeliveredAt != nil:
		return (pending || time.Since(status.ResolvedAt.Time) < updateWindow) && last.Shown != stageOf(request)
	case d == escalation:
		return pending && timeUntilEscalation(spec) <= 0
	default:
		return pending || time.Since(status.ResolvedAt.Time) < announceWindow
	}
}

func timeUntilEscalation(spec *v1alpha1.RequestSpec) time.Duration {
	return time.Until(spec.RequestedAt.Add(spec.Channel.Escalate.After.Or(0)))
}

// progress is the part of a request whose change can call for a message. It leaves out
// failures of delivery, or the manager's own record of a failure would cut its back-off short.
type progress struct{ stage, shownAtPrimary, shownAtEscalation string }

func progressOf(request v1alpha1.Request) progress {
	return progress{stageOf(request), primary.delivery(request).Shown, escalation.delivery(request).Shown}
}
