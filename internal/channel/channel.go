// Package channel tells people of requests where they are, and takes their replies. It decides
// nothing: a reply becomes the same status patch as any other, in the name of the mapped sender.
package channel

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels/status,verbs=patch

// Pattern is where a chat sends its replies.
const Pattern = "POST /channels/{name}"

// Chat is one version of an ApprovalChannel, at work on one replica. A *trouble.Error from it may name a time to wait.
type Chat interface {
	// Check says whether its credentials work.
	Check(context.Context) (summary string, err error)
	// Tell sends a notice, or changes the message that the last delivery names. It gives the message's id.
	Tell(ctx context.Context, notice Notice, last v1alpha1.Delivery) (messageID string, err error)
	// Listen takes replies that are not sent to Pattern, until ctx ends.
	Listen(context.Context)
	http.Handler
}

// Line is what a Chat has of the manager.
type Line struct {
	*Desk
	Channel *v1alpha1.ApprovalChannel
	egress  *egress.Egress
	// known holds the last value of each v1alpha1.SecretKeyRef.
	known sync.Map
}

// Secret reads one of the channel's Secrets. While the API server is slow it gives the last value, so that a click is acknowledged in time.
func (l *Line) Secret(ctx context.Context, ref v1alpha1.SecretKeyRef) (string, error) {
	last, haveLast := l.known.Load(ref)
	if haveLast {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
	}
	value, err := l.egress.Secret(ctx, l.Namespace, ref)
	switch _, isTrouble := errors.AsType[*trouble.Error](err); {
	case err == nil:
		l.known.Store(ref, value)
	case isTrouble:
		l.known.Delete(ref)
	case haveLast:
		return last.(string), nil
	}
	return value, err
}

// Open reads a connection's Secrets.
func (l *Line) Open(ctx context.Context, connection v1alpha1.Connection) (*egress.Endpoint, error) {
	return l.egress.Open(ctx, l.Namespace, connection)
}

// Timeout bounds one request to a chat.
func Timeout(connection v1alpha1.Connection) time.Duration {
	return connection.Timeout.Or(15 * time.Second)
}
