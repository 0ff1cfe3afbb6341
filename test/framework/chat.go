package framework

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/test/slackfake"
)

// The keys of a Chat's two directions.
const (
	EventKey = "whsec_ZXZlbnRzLWV2ZW50cy1ldmVudHMtZXZlbnRz"
	ReplyKey = "whsec_cmVwbGllcy1yZXBsaWVzLXJlcGxpZXMtcmVw"
)

// Channel puts an ApprovalChannel named as the world's namespace is, or with a suffix. Its specs
// can name the keys of the Secret $SECRET: events, replies, bot, app and signing.
func (w *World) Channel(suffix string, specs ...string) metav1.Condition {
	GinkgoHelper()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "holdpoint-system", Name: w.Namespace},
		StringData: map[string]string{
			"events": EventKey, "replies": ReplyKey + "\n", "bot": slackfake.BotToken, "app": slackfake.AppToken, "signing": slackfake.SigningSecret,
		},
	}
	Expect(client.IgnoreAlreadyExists(w.Admin.Create(w.Ctx, secret))).To(Succeed())
	return w.Put(w.Object(v1alpha1.KindApprovalChannel, w.Namespace+suffix, specs...))
}

// Chat is the far end of a webhook channel. It takes only events that are rightly signed.
type Chat struct {
	*Server
	w *World

	mu     sync.Mutex
	events []ChatEvent
	// refuse, if it gives true, has answered an event.
	refuse func(http.ResponseWriter) bool
}

// ChatEvent is one try at delivering an event.
type ChatEvent struct {
	JSON
	ID      string
	At      time.Time
	Refused bool
}

// Chat starts a Chat.
func (w *World) Chat() *Chat {
	c := &Chat{w: w}
	verifier, err := standardwebhooks.NewWebhook(EventKey)
	Expect(err).NotTo(HaveOccurred())
	c.Server = Serve(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if verifier.Verify(body, r.Header) != nil {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.events = append(c.events, ChatEvent{body, r.Header.Get("webhook-id"), time.Now(), c.refuse != nil && c.refuse(out)})
	}))
	return c
}

// Spec is an ApprovalChannel's, for this chat, with some capabilities.
func (c *Chat) Spec(capabilities string) string {
	return fmt.Sprintf(`webhook: {url: %q, capabilities: [%s], signingSecretRef: {name: $SECRET, key: events}, replySecretRef: {name: $SECRET, key: replies}}`,
		c.URL, capabilities)
}

// Refuse sets what may answer an event in the chat's place.
func (c *Chat) Refuse(refuse func(http.ResponseWriter) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refuse = refuse
}

// Tries lists every try at delivering an event.
func (c *Chat) Tries() []ChatEvent {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.events)
}

// Events lists the events of a type that were taken.
func (c *Chat) Events(kind string) []ChatEvent {
	return slices.DeleteFunc(c.Tries(), func(e ChatEvent) bool { return e.Refused || e.Get(".type") != kind })
}

// Event waits for the one event of a type.
func (c *Chat) Event(kind string) ChatEvent {
	GinkgoHelper()
	Eventually(c.Events).WithArguments(kind).Should(HaveLen(1))
	return c.Events(kind)[0]
}

// Signed is a reply with all that its signature covers.
type Signed struct {
	Body, ID, Key string
	At            time.Time
}

// Sign gives a reply with a new id.
func Sign(body string) Signed { return Signed{body, rand.Text(), ReplyKey, time.Now()} }

// Send posts a reply to a manager, and gives the status with the response's text.
func (c *Chat) Send(manager *Manager, reply Signed) string {
	GinkgoHelper()
	signer, _ := standardwebhooks.NewWebhook(reply.Key)
	signature, _ := signer.Sign(reply.ID, reply.At, []byte(reply.Body))
	request, _ := http.NewRequestWithContext(c.w.Ctx, http.MethodPost, manager.HTTP+"/channels/"+c.w.Namespace, strings.NewReader(reply.Body))
	request.Header = http.Header{"Webhook-Id": {reply.ID}, "Webhook-Timestamp": {fmt.Sprint(reply.At.Unix())}, "Webhook-Signature": {signature}}
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", JSON(body).Get(".text"))
}

// Say sends a sender's text.
func (c *Chat) Say(sender, text string) string {
	GinkgoHelper()
	body, _ := json.Marshal(map[string]string{"sender": sender, "text": text})
	return c.Send(c.w.Manager, Sign(string(body)))
}
