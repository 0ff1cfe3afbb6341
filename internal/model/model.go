// Package model asks a language model for its next turn.
package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	defaultTimeout = 5 * time.Minute
	// maxReplyBytes allows for a stream, which wraps each token in an event.
	maxReplyBytes = 64 << 20
	// maxEmptyReplies is how often a model may answer one prompt with nothing. Each of those replies is billed.
	maxEmptyReplies = 3
	// maxChatTools is the most tools that OpenAI takes on Chat Completions.
	maxChatTools = 128
	openAIHost   = "api.openai.com"
)

// Prompt is all that a model is shown. Every call in Turns has its result.
type Prompt struct {
	Start *transcript.Start
	Input string
	Turns []*transcript.Turn
	// OnText, if set, is given the reply's text as it comes. If a request that has sent text is repeated, the repeat sends no text.
	OnText func(delta string)
}

// providers hold each API's own base URL and its client.
var providers = map[v1alpha1.ModelAPI]struct {
	baseURL string
	ask     func(context.Context, request) (*transcript.Reply, error)
}{
	v1alpha1.OpenAIChat:      {"https://" + openAIHost + "/v1", openAIChat},
	v1alpha1.OpenAIResponses: {"https://" + openAIHost + "/v1", openAIResponses},
	v1alpha1.Anthropic:       {"https://api.anthropic.com", anthropicMessages},
}

// APIOf returns the API that a model is asked in. OpenAI's current models take tools only on Responses, which few other servers speak.
func APIOf(spec *v1alpha1.Model) v1alpha1.ModelAPI {
	if spec.API != "" {
		return spec.API
	}
	base, err := url.Parse(spec.BaseURL)
	if spec.BaseURL == "" || (err == nil && strings.HasSuffix("."+base.Hostname(), "."+openAIHost)) {
		return v1alpha1.OpenAIResponses
	}
	return v1alpha1.OpenAIChat
}

// CheckToolCount returns trouble if a model's API does not take so many tools.
func CheckToolCount(spec *v1alpha1.Model, count int) error {
	if spec == nil || APIOf(spec) != v1alpha1.OpenAIChat || count <= maxChatTools {
		return nil
	}
	return trouble.New("TooManyTools", "the agent has %d tools, and Chat Completions takes at most %d; name fewer in toolServerRefs[].tools, or use another spec.model.api",
		count, maxChatTools)
}

// Client reaches models. It repeats a request only after changing it, or after an empty reply. The run makes every other retry, and shows why.
type Client struct{ Egress *egress.Egress }

// request is one call to a provider.
type request struct {
	Prompt
	transcript.Adjustments
	api           v1alpha1.ModelAPI
	model, apiKey string
	// baseURL has no query. That is in query, which goes with each request.
	baseURL    string
	query      url.Values
	parameters map[string]json.RawMessage
	timeout    time.Duration
	endpoint   *egress.Endpoint
	http       *http.Client
}

// Next returns the model's next reply. An error that a user can act on is a *trouble.Error.
func (c *Client) Next(ctx context.Context, agent *v1alpha1.Agent, prompt Prompt) (*transcript.Reply, error) {
	r, err := c.newRequest(ctx, agent, prompt)
	if err != nil {
		return nil, err
	}
	sentText := false
	if prompt.OnText != nil {
		r.OnText = func(delta string) {
			sentText = true
			prompt.OnText(delta)
		}
	}
	var billed []*transcript.Usage
	for {
		reply, err := r.send(ctx)
		if refused, ok := errors.AsType[*refusal](err); ok {
			if !r.adjustTo(refused) {
				return nil, r.troubleOf(refused)
			}
		} else if err != nil {
			return nil, err
		} else {
			billed = append(billed, reply.Usage)
			if !isEmpty(reply) {
				reply.Usage = transcript.SumUsage(billed)
				return reply, nil
			}
		}
		if len(billed) == maxEmptyReplies {
			return nil, trouble.Final("ModelReplyEmpty", "%s replied %d times with neither text nor a call; "+
				"check that the server parses this model's tool calls, or use another model", r.subject(), maxEmptyReplies)
		}
		if sentText {
			r.OnText = nil
		}
	}
}

func isEmpty(reply *transcript.Reply) bool {
	return reply.Ending == transcript.Complete && len(reply.Calls) == 0 && strings.TrimSpace(reply.Text) == ""
}

func (c *Client) newRequest(ctx context.Context, agent *v1alpha1.Agent, prompt Prompt) (*request, error) {
	spec := agent.Spec.Model
	r := &request{Prompt: prompt, api: APIOf(spec), model: spec.Name, timeout: spec.Timeout.Or(defaultTimeout)}
	fullURL := cmp.Or(spec.BaseURL, providers[r.api].baseURL)
	base, err := url.Parse(fullURL)
	if err != nil {
		return nil, trouble.New("ModelNotFound", "the Agent's spec.model.baseURL is not a URL; fix it")
	}
	r.query = base.Query()
	base.RawQuery = ""
	r.baseURL = base.String()
	if r.endpoint, err = c.Egress.Open(ctx, agent.Namespace, fullURL, spec.Connection); err != nil {
		return nil, err
	}
	if spec.Parameters != nil {
		if err := json.Unmarshal(spec.Parameters.Raw, &r.parameters); err != nil {
			return nil, fmt.Errorf("reading the model's parameters: %w", err)
		}
	}
	if spec.APIKeySecretRef != nil {
		if r.apiKey, err = c.Egress.Secret(ctx, agent.Namespace, *spec.APIKeySecretRef); err != nil {
			return nil, err
		}
		r.endpoint.Conceal(r.apiKey)
	}
	if count := len(prompt.Turns); count > 0 {
		if last := prompt.Turns[count-1]; last.API == r.api && last.Model == r.model {
			r.Adjustments = last.Adjustments
		}
	}
	return r, nil
}

func (r request) subject() string {
	return fmt.Sprintf("the model %s at %s", r.model, egress.Origin(r.baseURL))
}

func (r request) emit(delta string) {
	if r.OnText != nil && delta != "" {
		r.OnText(delta)
	}
}

// send makes one request. Its error is a *refusal if the provider has said what is wrong.
func (r request) send(ctx context.Context) (*transcript.Reply, error) {
	watcher := &responseWatcher{next: r.endpoint}
	r.http = egress.Client(watcher, maxReplyBytes)
	callCtx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	reply, err := providers[r.api].ask(callCtx, r)
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		r.complete(reply)
		return reply, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case callCtx.Err() != nil:
		return nil, trouble.Costly("ModelTimeout", "%s gave no reply within %s; check it, or raise the Agent's spec.model.timeout",
			r.subject(), v1alpha1.DurationOf(r.timeout))
	case watcher.refusal != nil:
		return nil, watcher.refusal
	case isRefusal:
		return nil, refused
	case !watcher.answered:
		return nil, trouble.New("ModelUnavailable", "%s cannot be reached (%s); start it, or fix the Agent's spec.model.baseURL",
			r.subject(), r.endpoint.Explain(err))
	case errors.Is(err, errBrokenOff):
		return nil, trouble.Costly("ModelUnavailable", "%s: %s; check the provider", r.subject(), r.endpoint.Explain(err))
	}
	return nil, trouble.Costly("ModelReplyInvalid", "%s sent something that is not a reply (%s); check the Agent's spec.model.baseURL and api",
		r.subject(), r.endpoint.Explain(err))
}

// complete adds to a reply what is the same for every API.
func (r request) complete(reply *transcript.Reply) {
	reply.API = r.api
	reply.Model = r.model
	reply.Adjustments = r.Adjustments
	// vLLM reports a call that the token limit has cut off as finished, and may even close its JSON.
	limit := r.outputLimit()
	if reply.Ending == transcript.Complete && len(reply.Calls) > 0 && limit > 0 && reply.Usage != nil && reply.Usage.Output >= limit {
		reply.Ending = transcript.CutOff
	}
}

// outputLimit returns the most tokens that the request lets a reply have, or 0 if the request sets no limit.
func (r request) outputLimit() int64 {
	for _, name := range []string{"max_completion_tokens", "max_output_tokens", "max_tokens"} {
		var limit int64
		if json.Unmarshal(r.parameters[name], &limit) == nil && limit > 0 {
			return limit
		}
	}
	if r.api == v1alpha1.Anthropic {
		return cmp.Or(r.MaxTokens, defaultMaxTokens)
	}
	return 0
}
