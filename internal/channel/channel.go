// Package channel tells people of requests in their chat, and takes their replies. It decides
// nothing: a reply becomes the same status patch as any other decision, in the name of the mapped sender.
package channel

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels/status,verbs=patch

// Pattern is where a chat sends its replies.
const Pattern = "POST /channels/{name}"

// RateLimited is the reason of a *trouble.Error that only says that a chat takes no more messages just now.
const RateLimited = "RateLimited"

// Chat is one version of an ApprovalChannel, at work on one replica. A *trouble.Error from a Chat may name a time to wait.
type Chat interface {
	// Check returns an error if the channel's credentials do not work.
	Check(context.Context) (summary string, err error)
	// Send posts a notice, or changes the message that the last delivery names. It returns the message's id.
	Send(ctx context.Context, notice Notice, last v1alpha1.Delivery) (messageID string, err error)
	// Listen takes the replies that are not sent to Pattern, until ctx ends.
	Listen(context.Context)
	// Handler takes the replies that are sent to Pattern.
	http.Handler
}

// Connection is what the manager gives a Chat to work with.
type Connection struct {
	*ReplyHandler
	Channel  *v1alpha1.ApprovalChannel
	egress   *egress.Egress
	registry *Registry
	// lastSecrets holds the last value of each v1alpha1.SecretKeyRef.
	lastSecrets sync.Map
}

// Secret reads one of the channel's Secrets. While the API server is slow it returns the last value, so that a click is acknowledged in time.
func (c *Connection) Secret(ctx context.Context, ref v1alpha1.SecretKeyRef) (string, error) {
	last, haveLast := c.lastSecrets.Load(ref)
	if haveLast {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
	}
	value, err := c.egress.Secret(ctx, c.Namespace, ref)
	_, secretIsUnusable := errors.AsType[*trouble.Error](err)
	switch {
	case err == nil:
		c.lastSecrets.Store(ref, value)
	case secretIsUnusable:
		c.lastSecrets.Delete(ref)
	case haveLast:
		return last.(string), nil
	}
	return value, err
}

// Endpoint reads the Secrets that requests to the chat need.
func (c *Connection) Endpoint(ctx context.Context, url string, settings v1alpha1.Connection) (*egress.Endpoint, error) {
	return c.egress.Open(ctx, c.Namespace, url, settings)
}

// ChatOf returns the Chat of the channel that a request was sent to, which may be another channel, or nil. It reads only from the cache.
func (c *Connection) ChatOf(ctx context.Context, target Target) Chat {
	namespace, name, _ := strings.Cut(target.Request, "/")
	request := v1alpha1.NewRequest(target.Kind)
	if c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, request) != nil || request.RequestSpec().Channel == nil {
		return nil
	}
	registered, _ := c.registry.find(request.RequestSpec().Channel.Name)
	return registered.Chat
}

// Timeout bounds one request to a chat.
func Timeout(settings v1alpha1.Connection) time.Duration {
	return settings.Timeout.Or(15 * time.Second)
}
