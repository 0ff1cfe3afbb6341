// Package slack is a channel to Slack: messages with buttons, and clicks by Socket Mode or signed HTTP.
package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/slack-go/slack"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

type chat struct {
	*channel.Connection
	spec *v1alpha1.SlackChannel
	// socket says why Socket Mode is down, and is nil while it is not.
	socket atomic.Pointer[error]
	team   atomic.Pointer[slack.AuthTestResponse]
	// byEmail holds the id that Slack gave for an address, or "" if it has none.
	byEmail *lru.Cache[string, lookup]
	// signatures are those of the latest clicks over HTTP.
	signatures *lru.Cache[string, bool]
}

// New returns the Chat of a channel that has slack.
func New(connection *channel.Connection) channel.Chat {
	byEmail, _ := lru.New[string, lookup](4096) // fails only on a size below 1
	signatures, _ := lru.New[string, bool](4096)
	return &chat{Connection: connection, spec: connection.Channel.Spec.Slack, byEmail: byEmail, signatures: signatures}
}

// api is Slack's Web API, with today's token.
type api struct {
	*slack.Client
	endpoint *egress.Endpoint
}

func (c *chat) api(ctx context.Context, options ...slack.Option) (api, error) {
	token, err := c.Secret(ctx, c.spec.BotTokenSecretRef)
	if err != nil {
		return api{}, err
	}
	endpoint, err := c.Endpoint(ctx, c.spec.APIURL, c.spec.Connection)
	if err != nil {
		return api{}, err
	}
	endpoint.Conceal(token)
	client := egress.Client(endpoint, 4<<20)
	client.Timeout = channel.Timeout(c.spec.Connection)
	url := strings.TrimSuffix(cmp.Or(c.spec.APIURL, slack.APIURL), "/") + "/"
	return api{slack.New(token, append(options, slack.OptionHTTPClient(client), slack.OptionAPIURL(url))...), endpoint}, nil
}

var cures = map[string]string{
	"channel_not_found": "give the channel's id in to, and invite the app if it is private",
	"not_in_channel":    "invite the app to the channel",
	"is_archived":       "name a channel that is in use",
	"invalid_auth":      "put a good token in its Secret",
	"token_revoked":     "put a good token in its Secret",
	"missing_scope":     "add the scope to the app, and install it again",
}

// explain turns a failure into trouble with its cure.
func (a api) explain(method string, err error) error {
	if err == nil {
		return nil
	}
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return &trouble.Error{Reason: channel.RateLimited, Message: "Slack asks us to slow down", RetryAfter: max(limited.RetryAfter, time.Second)}
	}
	said := fmt.Sprintf("Slack's %s failed (%s); %s", method, a.endpoint.Explain(err), cures[err.Error()])
	return trouble.New("ChannelUnavailable", "%s", strings.TrimSuffix(said, "; "))
}

func (c *chat) Check(ctx context.Context) (string, error) {
	for _, ref := range c.Channel.Spec.SecretRefs() {
		if _, err := c.Secret(ctx, *ref); err != nil {
			return "", err
		}
	}
	a, err := c.api(ctx)
	if err != nil {
		return "", err
	}
	team, err := a.AuthTestContext(ctx)
	if err != nil {
		return "", a.explain("auth.test", err)
	}
	if down := c.socket.Load(); down != nil {
		return "", *down
	}
	return "posts to the workspace " + team.Team, nil
}

func (c *chat) Send(ctx context.Context, notice channel.Notice, last v1alpha1.Delivery) (string, error) {
	if notice.To == "" {
		return "", trouble.New("ChannelUnavailable", "the request names no Slack channel; set channel.to to one's id, such as C012AB3CD")
	}
	a, err := c.api(ctx)
	if err != nil {
		return "", err
	}
	content := []slack.MsgOption{
		slack.MsgOptionText(fallback(notice), true), slack.MsgOptionBlocks(blocksOf(notice, c.mentions(ctx, a, notice))...),
		slack.MsgOptionDisableMarkdown(), slack.MsgOptionParse(false), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl(),
	}
	if room, ts, posted := strings.Cut(last.MessageID, "/"); posted {
		if _, _, _, err = a.UpdateMessageContext(ctx, room, ts, content...); err != nil && err.Error() == "message_not_found" {
			err = nil // someone has deleted it
		}
		return last.MessageID, a.explain("chat.update", err)
	}
	if notice.Thread != "" {
		content = append(content, slack.MsgOptionTS(notice.Thread))
	}
	room, ts, err := a.PostMessageContext(ctx, notice.To, content...)
	return room + "/" + ts, a.explain("chat.postMessage", err)
}
