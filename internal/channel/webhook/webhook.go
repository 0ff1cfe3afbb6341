// Package webhook is a channel to any chat, by Standard Webhooks: signed events out, and signed replies in.
package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

type chat struct {
	*channel.Connection
	spec *v1alpha1.WebhookChannel
}

// New returns the Chat of a channel that has a webhook.
func New(connection *channel.Connection) channel.Chat {
	return &chat{connection, cmp.Or(connection.Channel.Spec.Webhook, &v1alpha1.WebhookChannel{})}
}

func (*chat) Listen(context.Context) {}

func (c *chat) can(capability v1alpha1.Capability) bool {
	return slices.Contains(c.spec.Capabilities, capability)
}

// keys reads a Secret's key, or during a rotation its keys.
func (c *chat) keys(ctx context.Context, ref v1alpha1.SecretKeyRef) ([][]byte, error) {
	const shortest, longest = 24, 64
	value, err := c.Secret(ctx, ref)
	var keys [][]byte
	for _, word := range strings.Fields(value) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(word, "whsec_"))
		if err != nil || len(key) < shortest || len(key) > longest {
			return nil, trouble.New("SecretInvalid", "key %s of Secret %s must be whsec_ and the base64 of %d to %d random bytes; "+
				"make one with: echo whsec_$(openssl rand -base64 32)", ref.Key, ref.Name, shortest, longest)
		}
		keys = append(keys, key)
	}
	return keys, err
}

// replyKeys refuses a key that events are signed with, or one of our own events could come back as a reply.
func (c *chat) replyKeys(ctx context.Context) ([][]byte, error) {
	out, err := c.keys(ctx, c.spec.SigningSecretRef)
	if err != nil || c.spec.ReplySecretRef == nil {
		return nil, err
	}
	in, err := c.keys(ctx, *c.spec.ReplySecretRef)
	for _, key := range in {
		if slices.ContainsFunc(out, func(other []byte) bool { return slices.Equal(key, other) }) {
			return nil, trouble.New("SecretInvalid", "signingSecretRef and replySecretRef hold the same key; give each direction its own")
		}
	}
	return in, err
}

func (c *chat) Check(ctx context.Context) (string, error) {
	_, err := c.replyKeys(ctx)
	if len(c.spec.Capabilities) == 0 {
		return "sends events, and takes no reply", err
	}
	return "sends events, and takes replies at /channels/" + c.Channel.Name, err
}

// event is what a webhook is POSTed.
type event struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      struct {
		channel.Notice
		Text string `json:"text"`
	} `json:"data"`
}

func typeOf(notice channel.Notice, last v1alpha1.Delivery) string {
	switch {
	case notice.Open() && last.DeliveredAt != nil:
		return "request.voted"
	case notice.Open() && notice.Escalated:
		return "request.escalated"
	case notice.Open():
		return "request.created"
	case last.Shown == string(v1alpha1.RequestApproved):
		return "call.ended"
	}
	return "request.resolved"
}

func (c *chat) Send(ctx context.Context, notice channel.Notice, last v1alpha1.Delivery) (string, error) {
	kind := typeOf(notice, last)
	id, err := c.sendEvent(ctx, kind, notice, last.DeliveredAt == nil)
	// A chat may drop the first as one that it has had, from before there was an outcome.
	if err == nil && kind == "request.resolved" && notice.Outcome != "" {
		_, err = c.sendEvent(ctx, "call.ended", notice, false)
	}
	return cmp.Or(last.MessageID, id), err
}

func (c *chat) sendEvent(ctx context.Context, kind string, notice channel.Notice, first bool) (string, error) {
	e := event{Type: kind, Timestamp: time.Now().UTC().Truncate(time.Second)}
	e.Data.Notice, e.Data.Text = notice, textOf(notice, first, c.can(v1alpha1.CapabilityText))
	body, _ := json.Marshal(e) // strings and times
	// An id stays the same across retries and crashes, so that the chat can drop a repeat.
	id := fmt.Sprintf("msg_%.16x", sha256.Sum256(fmt.Append(nil, notice.UID, notice.Escalated, kind, map[string]string{"request.voted": notice.Stage}[kind])))
	keys, err := c.keys(ctx, c.spec.SigningSecretRef)
	if err != nil {
		return "", err
	}
	var signatures []string
	for _, key := range keys {
		signer, _ := standardwebhooks.NewWebhookRaw(key) // keys has checked it
		signature, _ := signer.Sign(id, e.Timestamp, body)
		signatures = append(signatures, signature)
	}
	header := http.Header{"Content-Type": {"application/json"}}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(e.Timestamp.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return id, c.post(ctx, header, string(body))
}

func (c *chat) post(ctx context.Context, header http.Header, body string) error {
	endpoint, err := c.Endpoint(ctx, c.spec.URL, c.spec.Connection)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, channel.Timeout(c.spec.Connection))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.spec.URL, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	response, err := egress.Client(endpoint, 64<<10).Do(request)
	if err != nil { // its URL may hold a token, and whoever reads a request sees this
		return trouble.New("ChannelUnavailable", "the webhook of channel %s cannot be reached (%s)", c.Channel.Name, endpoint.Explain(err))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // so that the connection is used again
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	problem := trouble.New("ChannelUnavailable", "the webhook of channel %s answered HTTP %d", c.Channel.Name, response.StatusCode)
	problem.RetryAfter = egress.RetryAfter(response.Header)
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		problem.Reason = channel.RateLimited
	case http.StatusGone: // it asks us to stop
		problem.RetryAfter = time.Hour
	}
	return problem
}
