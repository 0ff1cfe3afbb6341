package webhook

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/question"
	"github.com/holdpoint/holdpoint/internal/server/access"
)

// incoming is a sender with their text, or with the button that they pressed.
type incoming struct {
	Sender   string            `json:"sender"`
	Text     *string           `json:"text"`
	Approval string            `json:"approval"`
	Question string            `json:"question"`
	UID      types.UID         `json:"uid"`
	Verdict  string            `json:"verdict"`
	Reason   string            `json:"reason"`
	Answers  []question.Answer `json:"answers"`
}

// response has words to show to the sender.
type response struct {
	Recorded bool   `json:"recorded"`
	Text     string `json:"text"`
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var statusMessage string
	body, err := c.readSigned(r)
	if err == nil {
		err = c.Once(r.Context(), r.Header.Get(standardwebhooks.HeaderWebhookID), func() (err error) {
			statusMessage, err = c.handleReply(r.Context(), body)
			return err
		})
	}
	status, answer := http.StatusOK, response{true, "Recorded: " + statusMessage + "."}
	if err != nil {
		refusal := access.Classify(err)
		status, answer = refusal.Status, response{false, "Nothing was recorded: " + strings.TrimSuffix(refusal.Message, ".") + "."}
	}
	answer.Text = display.Chat(display.Line(answer.Text))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the chat has gone
}

func (c *chat) readSigned(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	keys, err := c.replyKeys(r.Context())
	if err != nil { // whose words are not for a caller who has proved nothing yet
		return nil, access.Refuse(http.StatusServiceUnavailable, "the channel is not ready; see its status")
	}
	if !slices.ContainsFunc(keys, func(key []byte) bool {
		verifier, _ := standardwebhooks.NewWebhookRaw(key) // replyKeys has checked it
		return verifier.Verify(body, r.Header) == nil
	}) {
		return nil, access.Refuse(http.StatusUnauthorized, "the signature is wrong, or its timestamp is over five minutes off; sign with the key in replySecretRef")
	}
	return body, nil
}

func (c *chat) handleReply(ctx context.Context, body []byte) (string, error) {
	var in incoming
	if jsonv2.Unmarshal(body, &in) != nil || in.Sender == "" || (in.Text == nil) == (in.Approval+in.Question == "") {
		return "", access.Refuse(http.StatusBadRequest, `send {"sender", "text"}, {"sender", "approval", "uid", "verdict", "reason"} `+
			`or {"sender", "question", "uid", "answers"}, with strings for values and no key twice`)
	}
	sender, needed := channel.Sender{ID: in.Sender, Email: in.Sender}, v1alpha1.CapabilityButtons
	if in.Text != nil {
		needed = v1alpha1.CapabilityText
	}
	if !c.can(needed) {
		return "", access.Refuse(http.StatusForbidden, "this channel's capabilities do not include %s", needed)
	}
	reply, err := in.replyOfButton()
	if in.Text != nil {
		reply, err = c.replyOfText(ctx, sender, *in.Text)
	}
	if err != nil {
		return "", err
	}
	return c.Submit(ctx, sender, reply)
}

func (c *chat) replyOfText(ctx context.Context, sender channel.Sender, text string) (channel.Reply, error) {
	const mostNamed = 3
	reply, isCommand := ParseText(text)
	if isCommand {
		return reply, nil
	}
	var hints []string
	pending := c.PendingFor(ctx, sender)
	for _, request := range pending[:min(len(pending), mostNamed)] {
		notice := channel.NoticeOf(request, false, "")
		hints = append(hints, howToReply(notice.Kind, notice.Request, len(notice.Questions)))
	}
	if len(hints) == 0 {
		hints = []string{howToReply(v1alpha1.KindToolApproval, "NAMESPACE/NAME", 0)}
	}
	return reply, access.Refuse(http.StatusBadRequest, "that is not a decision. %s", strings.Join(hints, " "))
}

func (in incoming) replyOfButton() (channel.Reply, error) {
	verdict := map[string]v1alpha1.Verdict{"approve": v1alpha1.Approve, "reject": v1alpha1.Reject}[strings.ToLower(in.Verdict)]
	switch {
	case in.UID == "":
		return channel.Reply{}, access.Refuse(http.StatusBadRequest, "uid is missing; send the one from the event that the person saw")
	case in.Question != "":
		return channel.Reply{
			Target: channel.Target{Kind: v1alpha1.KindToolQuestion, Request: in.Question, UID: in.UID},
			Answers: func([]v1alpha1.Question) (answers []v1alpha1.Answer) {
				for _, answer := range in.Answers {
					answers = append(answers, v1alpha1.Answer(answer))
				}
				return answers
			},
		}, nil
	case verdict == "":
		return channel.Reply{}, access.Refuse(http.StatusBadRequest, "verdict must be Approve or Reject")
	}
	return channel.Reply{Target: channel.Target{Kind: v1alpha1.KindToolApproval, Request: in.Approval, UID: in.UID}, Verdict: verdict, Reason: in.Reason}, nil
}
