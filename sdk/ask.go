package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"time"
)

// Ask is a request for a yes or a no.
type Ask struct {
	// Name says what sort of thing is asked, in letters, digits, - and _.
	Name string `json:"name"`
	// Key says which one. Asking again with the same name and key, as after a restart,
	// gives the same approval or its stored decision. With no key, each Ask is new.
	Key     string `json:"key"`
	Title   string `json:"title"`
	Details string `json:"details"`
	// Yes and No are the buttons' labels.
	Yes string `json:"yes"`
	No  string `json:"no"`
	// ExpiresIn is a day when zero.
	ExpiresIn time.Duration `json:"-"`
	// Channel is where the person is told, if anywhere.
	Channel Channel `json:"channel,omitzero"`
}

// Channel names an ApprovalChannel, and a room or person there.
type Channel struct {
	Name   string `json:"name"`
	To     string `json:"to,omitempty"`
	Thread string `json:"thread,omitempty"`
}

// Decision is how an Ask ended.
type Decision struct {
	// Approved is true for a yes, and false for everything else.
	Approved bool
	// Status is approved, rejected, timed_out or cancelled.
	Status, Reason string
	DecidedBy      []string
}

// Question asks a person to choose, or to answer in their own words.
type Question struct {
	// Name and Key are as for an Ask.
	Name, Key string
	Text      string
	Choices   []string
	// ExpiresIn is never when zero.
	ExpiresIn time.Duration
	Channel   Channel
}

// Answer is a person's reply to a Question.
type Answer struct {
	Text string `json:"answer"`
	// Custom is true when Text is their own words, and none of the choices.
	Custom bool `json:"custom"`
}

// ErrUnanswered is for a Question that has expired or was cancelled.
var ErrUnanswered = errors.New("the question was not answered")

type record struct {
	ID, UID, Status, Reason string
	DecidedBy               []string
	Answers                 []Answer
}

type expiry struct {
	ExpiresInMs int64 `json:"expiresInMs,omitempty"`
}

// Ask waits for a person's decision, through restarts of the manager, until ctx ends.
func (c *Client) Ask(ctx context.Context, ask Ask) (Decision, error) {
	ask.Key = keyOr(ask.Key)
	r, err := c.raise(ctx, "/asks", "/approvals/", struct {
		Ask
		expiry
	}{ask, expiry{ask.ExpiresIn.Milliseconds()}})
	return Decision{err == nil && r.Status == "approved", r.Status, r.Reason, r.DecidedBy}, err
}

// Question waits for a person's answer, as Ask does.
func (c *Client) Question(ctx context.Context, question Question) (Answer, error) {
	type prompt struct {
		Question string   `json:"question"`
		Choices  []string `json:"choices"`
	}
	r, err := c.raise(ctx, "/questions", "/questions/", struct {
		Name      string   `json:"name"`
		Key       string   `json:"key"`
		Questions []prompt `json:"questions"`
		Channel   Channel  `json:"channel,omitzero"`
		expiry
	}{question.Name, keyOr(question.Key), []prompt{{question.Text, question.Choices}}, question.Channel, expiry{question.ExpiresIn.Milliseconds()}})
	if err != nil || len(r.Answers) == 0 {
		return Answer{}, cmp.Or(err, ErrUnanswered)
	}
	return r.Answers[0], nil
}

func (c *Client) raise(ctx context.Context, path, folder string, body any) (raised record, err error) {
	err = c.send(ctx, http.MethodPost, path, body, &raised)
	for err == nil && raised.Status == "pending" {
		var now record
		err = c.send(ctx, http.MethodGet, folder+raised.ID+hold, nil, &now)
		if refusal, ok := errors.AsType[*Error](err); (ok && refusal.Code == "not_found") || (err == nil && now.UID != raised.UID) {
			return record{Status: "cancelled", Reason: "its request was deleted"}, nil
		}
		raised = now
	}
	return raised, err
}

// keyOr makes up a key where there is none, so that a request whose answer was lost can be repeated. In a workload it does
// not, and the manager refuses: the program would make up another each time it starts again, and ask for ever.
func keyOr(key string) string {
	if os.Getenv("HOLDPOINT_RUN") != "" {
		return key
	}
	return cmp.Or(key, rand.Text())
}
