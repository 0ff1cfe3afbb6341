// Package model asks a language model for its next turn.
package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	defaultTimeout = 5 * time.Minute
	// maxReplyBytes allows for a stream, which wraps each token in an event.
	maxReplyBytes = 64 << 20
	longestWait   = time.Hour
)

// Prompt is all that a model is shown. Every call in Turns has its result.
type Prompt struct {
	Start *transcript.Start
	Input string
	Turns []*transcript.Turn
	// OnText, if set, is given the reply's text as it comes.
	OnText func(delta string)
}

// message is a Message, with the provider's own form of it if that is the provider being asked.
type message struct {
	v1alpha1.Message
	raw json.RawMessage
}

func (r request) messages() []message {
	var messages []message
	for _, past := range r.Start.History {
		messages = append(messages, message{Message: past})
	}
	messages = append(messages, message{Message: v1alpha1.Message{User: r.Input}})
	for _, turn := range r.Turns {
		m := message{Message: turn.Message()}
		if turn.API == r.api {
			m.raw = turn.Raw
		}
		messages = append(messages, m)
	}
	return messages
}

func (r request) emit(delta string) {
	if r.OnText != nil && delta != "" {
		r.OnText(delta)
	}
}

// providers hold each API's own base URL and its client.
var providers = map[v1alpha1.ModelAPI]struct {
	baseURL string
	ask     func(context.Context, request) (*transcript.Reply, error)
}{
	v1alpha1.OpenAIChat:      {"https://api.openai.com/v1", openAIChat},
	v1alpha1.OpenAIResponses: {"https://api.openai.com/v1", openAIResponses},
	v1alpha1.Anthropic:       {"https://api.anthropic.com", anthropicMessages},
}

// Client reaches models. It never retries: the run does, and shows why.
type Client struct{ Egress *egress.Egress }

// request is one call to a provider.
type request struct {
	Prompt
	api                    v1alpha1.ModelAPI
	model, baseURL, apiKey string
	parameters             map[string]json.RawMessage
	http                   *http.Client
}

// Next gives the model's next reply, or a *trouble.Error.
func (c *Client) Next(ctx context.Context, agent *v1alpha1.Agent, prompt Prompt) (*transcript.Reply, error) {
	spec := agent.Spec.Model
	endpoint, err := c.Egress.Open(ctx, agent.Namespace, spec.Connection)
	if err != nil {
		return nil, err
	}
	r := request{Prompt: prompt, api: cmp.Or(spec.API, v1alpha1.OpenAIChat), model: spec.Name}
	provider := providers[r.api]
	r.baseURL = cmp.Or(spec.BaseURL, provider.baseURL)
	if spec.Parameters != nil {
		if err := json.Unmarshal(spec.Parameters.Raw, &r.parameters); err != nil {
			return nil, err
		}
	}
	if spec.APIKeySecretRef != nil {
		if r.apiKey, err = c.Egress.Secret(ctx, agent.Namespace, *spec.APIKeySecretRef); err != nil {
			return nil, err
		}
		endpoint.Conceal(r.apiKey)
	}
	answered := &answerSeen{next: endpoint}
	r.http = egress.Client(answered, maxReplyBytes)

	timeout := spec.Timeout.Or(defaultTimeout)
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := provider.ask(callCtx, r)
	subject := fmt.Sprintf("the model %s at %s", spec.Name, r.baseURL)
	switch {
	case err == nil:
		reply.API, reply.Model = r.api, spec.Name
		return reply, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case callCtx.Err() != nil:
		return nil, trouble.New("ModelTimeout", "%s gave no reply within %s; check it, or raise the Agent's spec.model.timeout",
			subject, v1alpha1.DurationOf(timeout))
	case answered.response == nil:
		return nil, trouble.New("ModelUnavailable", "%s cannot be reached (%s); start it, or fix the Agent's spec.model.baseURL",
			subject, endpoint.Explain(err))
	case answered.response.StatusCode >= http.StatusMultipleChoices:
		return nil, refused(subject, answered.response, endpoint.Explain(err))
	case errors.Is(err, errBrokenOff):
		return nil, trouble.New("ModelUnavailable", "%s: %s; check the provider", subject, endpoint.Explain(err))
	}
	garbled := trouble.New("ModelReplyInvalid", "%s sent something that is not a reply (%s); check the Agent's spec.model.baseURL and api",
		subject, endpoint.Explain(err))
	garbled.Costly = true
	return nil, garbled
}

// answerSeen keeps the response, whose status each SDK reports in its own way or not at all.
type answerSeen struct {
	next     http.RoundTripper
	response *http.Response
}

func (a *answerSeen) RoundTrip(request *http.Request) (*http.Response, error) {
	var err error
	a.response, err = a.next.RoundTrip(request)
	return a.response, err
}

func refused(subject string, response *http.Response, detail string) error {
	said := fmt.Sprintf("%s answered %d (%s)", subject, response.StatusCode, display.Clip(detail, 300))
	var problem *trouble.Error
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests:
		problem = trouble.New("ModelRateLimited", "%s; wait, or raise the quota", said)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		problem = trouble.New("ModelUnauthorized", "%s; check the key in the Agent's spec.model.apiKeySecretRef", said)
	case code >= http.StatusInternalServerError || code == http.StatusRequestTimeout || code == http.StatusConflict:
		problem = trouble.New("ModelUnavailable", "%s; check the provider", said)
	default:
		problem = trouble.New("ModelRefusedRequest", "%s; fix the Agent's spec.model, or stop the run", said)
		problem.Costly = true
	}
	problem.RetryAfter = min(egress.RetryAfter(response.Header), longestWait)
	return problem
}

var (
	errNoReply   = errors.New("it holds no message")
	errBrokenOff = errors.New("its reply broke off")
)

// unfinished explains a stream that ended before its last event.
func unfinished(events int, err error) error {
	if events == 0 {
		return cmp.Or(err, errNoReply)
	}
	return fmt.Errorf("%w (%w)", errBrokenOff, cmp.Or(err, io.ErrUnexpectedEOF))
}

// object is a provider's JSON, of which we change a few fields and keep the rest as it came.
type object = map[string]json.RawMessage

// encoded is for values made of strings and valid JSON, which always encode.
func encoded[T string | map[string]string | object | []object | []json.RawMessage](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func isType(o object, name string) bool { return string(o["type"]) == `"`+name+`"` }
