package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdpoint/holdpoint/internal/channel"
)

// ServeHTTP takes a click that Slack has signed.
func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || !c.signed(r, body) {
		http.Error(w, "the signature is wrong, or its timestamp is over five minutes off", http.StatusUnauthorized)
		return
	}
	if seen, _ := c.signatures.ContainsOrAdd(strings.ToLower(r.Header.Get("X-Slack-Signature")), true); seen { // Once covers other replicas, later
		http.Error(w, channel.ErrReplayed.Error(), http.StatusConflict)
		return
	}
	var event slack.InteractionCallback
	fields, _ := url.ParseQuery(string(body)) // a form that cannot be read has no payload
	if fields.Has("ssl_check") {
		return
	}
	if json.Unmarshal([]byte(fields.Get("payload")), &event) != nil {
		http.Error(w, "the form has no payload of an interaction", http.StatusBadRequest)
		return
	}
	ack, work, at := c.interact(&event)
	if work != nil {
		c.InBackground(func() { c.finishClick(r.Context(), event.User.ID, at, work) })
	}
	if ack != nil {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(ack) // Slack has gone
	}
}

func (c *chat) signed(r *http.Request, body []byte) bool {
	if c.spec.SigningSecretRef == nil {
		return false
	}
	secret, err := c.Secret(r.Context(), *c.spec.SigningSecretRef)
	if err != nil {
		return false
	}
	verifier, err := slack.NewSecretsVerifier(r.Header, secret)
	if err != nil {
		return false
	}
	if _, err := verifier.Write(body); err != nil {
		return false
	}
	return verifier.Ensure() == nil
}

// Listen keeps a Socket Mode connection open. Slack gives each click to any one replica's.
func (c *chat) Listen(ctx context.Context) {
	if c.spec.AppTokenSecretRef == nil {
		return
	}
	pause := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 7, Cap: time.Minute}
	for ctx.Err() == nil {
		err := c.listen(ctx)
		c.socket.Store(&err)
		select {
		case <-ctx.Done():
		case <-time.After(pause.Step()):
		}
	}
}

// listen returns when the connection cannot be made with the token that it started with.
func (c *chat) listen(ctx context.Context) error {
	const method = "Socket Mode"
	token, err := c.Secret(ctx, *c.spec.AppTokenSecretRef)
	if err != nil {
		return err
	}
	a, err := c.api(ctx, slack.OptionAppLevelToken(token))
	if err != nil {
		return err
	}
	a.endpoint.Conceal(token)
	transport := a.endpoint.Transport()
	tlsConfig := transport.Clone().TLSClientConfig
	tlsConfig.NextProtos = nil // a WebSocket starts in HTTP/1.1
	socket := socketmode.New(a.Client, socketmode.OptionDialer(&websocket.Dialer{
		Proxy: transport.Proxy, NetDialContext: transport.DialContext, TLSClientConfig: tlsConfig, HandshakeTimeout: 15 * time.Second,
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- socket.RunContext(ctx) }()
	for {
		select {
		case err := <-ended:
			return a.explain(method, cmp.Or(err, context.Canceled))
		case received := <-socket.Events:
			switch data := received.Data.(type) {
			case *socketmode.ConnectedEvent:
				c.socket.Store(nil)
			case *slack.ConnectionErrorEvent:
				c.socket.Store(new(a.explain(method, data.ErrorObj)))
			case slack.InteractionCallback:
				c.acknowledge(ctx, socket, received.Request.EnvelopeID, &data)
			}
		}
	}
}

func (c *chat) acknowledge(ctx context.Context, socket *socketmode.Client, envelope string, event *slack.InteractionCallback) {
	ack, work, at := c.interact(event)
	response := socketmode.Response{EnvelopeID: envelope}
	if ack != nil {
		response.Payload = ack
	}
	_ = socket.SendCtx(ctx, response) // if it is lost, Slack shows the person a warning
	if work != nil {
		c.InBackground(func() { c.finishClick(ctx, event.User.ID, at, work) })
	}
}
