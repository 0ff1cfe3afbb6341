package model

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// This file says what a provider's error means. Statuses alone cannot: a full context, a wrong key and a content filter can each be a 400.

const (
	longestWait     = time.Hour
	maxRefusalBytes = 64 << 10
)

// refusal is a provider's own word on why it gives no reply.
type refusal struct {
	// status is 200 for an error in the body of a success, or in a stream.
	status     int
	body       string
	retryAfter time.Duration
}

func (e *refusal) Error() string { return e.message() }

// refusalIn is for an error that a provider sends after it has answered 200.
func refusalIn(body string) *refusal { return &refusal{status: http.StatusOK, body: body} }

// message finds the provider's words. Gemini wraps its error in an array, Mistral and vLLM have
// no member "error", Ollama's is a string, and OpenRouter puts the real cause under "metadata".
func (e *refusal) message() string {
	body := gjson.Parse(e.body)
	if body.IsArray() {
		body = body.Get("0")
	}
	for _, path := range []string{"error.message", "message", "detail", "error"} {
		if said := body.Get(path).String(); said != "" && gjson.Valid(e.body) {
			return strings.TrimSpace(said + " " + body.Get("error.metadata.raw").String())
		}
	}
	return cmp.Or(strings.TrimSpace(e.body), "no reason given")
}

// says looks in the whole body, for its codes, and in the message, which has its escapes undone.
func (e *refusal) says(pattern *regexp.Regexp) bool {
	return pattern.MatchString(e.message()) || pattern.MatchString(e.body)
}

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

var (
	contextFull = anyOf(
		`context[ _](length|window|size|limit)`,               // OpenAI, vLLM, llama.cpp, Mistral, OpenRouter, LiteLLM
		`(prompt|input) is too long`, `too many input tokens`, // Anthropic, Bedrock
		`input token count.*exceeds`,                          // Gemini
		`maximum (prompt|model) length`,                       // xAI, vLLM
		`reduce the length of the`, `request[ _]too[ _]large`, // Groq; OpenAI, for a request larger than a minute's quota
		"`inputs` (tokens|must have less)", `string too long`, // TGI, OpenAI
	)
	// Bedrock says this of a rate limit too.
	tooManyTokens = anyOf(`too many tokens`, `length of all messages`, `input tokens exceed`, `model token limit`)
	outOfCredit   = anyOf(`insufficient_quota`, `credit balance is too low`, `billing_(hard_limit|not_active|error)`, `budget has been exceeded`)
	filtered      = anyOf(`"content_filter"`, `content[_ ]?(management )?policy`, `ResponsibleAIPolicyViolation`, `flagged as potentially violating`, `content filtering policy`)
	wrongKey      = anyOf(`API[ _]key (not valid|expired|invalid)`, `(incorrect|invalid)[ _]api[ _]key`)
	wrongModel    = anyOf(`model_not_found`, `invalid[ _]model`, `not a valid model`, `model\b.{0,200}(not found|does not exist|not exist)`, `model identifier is invalid`)
	garbledCall   = anyOf(`tool_use_failed`, `error parsing tool call`, `MALFORMED_FUNCTION_CALL`)
	invalidInBody = anyOf(`invalid_request_error`, `"code": ?"?400`)
)

func (e *refusal) isContextFull() bool {
	return e.status == http.StatusRequestEntityTooLarge || e.says(contextFull) || (e.blamesRequest() && e.says(tooManyTokens))
}

// blamesRequest reports whether the provider finds fault with what it was sent.
func (e *refusal) blamesRequest() bool {
	if e.status == http.StatusOK {
		return e.says(invalidInBody)
	}
	return e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity
}

// troubleOf sorts a refusal that no change to the request can get round: it is final, it waits for a fix, or it passes.
func (r request) troubleOf(e *refusal) *trouble.Error {
	detail := display.Clip(r.endpoint.Explain(e), 400)
	said := fmt.Sprintf("%s answered %d (%s)", r.subject(), e.status, detail)
	if e.status == http.StatusOK {
		said = fmt.Sprintf("%s: its reply broke off (%s)", r.subject(), detail)
	}
	var problem *trouble.Error
	switch {
	case e.says(garbledCall): // the body quotes the model, whose words can match any pattern and can hold a redacted argument
		problem = trouble.Costly("ModelReplyInvalid", "%s wrote a tool call that its server could not read; if that goes on, use a model that is better at calling tools", r.subject())
	case e.isContextFull():
		problem = trouble.Final("ContextFull", "%s, with every tool result left out; use a model with a larger context, a shorter task or fewer tools", said)
	case e.status == http.StatusPaymentRequired || e.says(outOfCredit):
		problem = trouble.Final("ModelQuotaExhausted", "%s; add credit or raise the budget at the provider, and start a new run", said)
	case e.says(filtered):
		problem = trouble.Final("ModelDeclined", "%s; reword the task, or change the provider's content filter", said)
	case e.status == http.StatusTooManyRequests:
		problem = trouble.New("ModelRateLimited", "%s; wait, or raise the quota", said)
	case e.status == http.StatusUnauthorized || e.status == http.StatusForbidden || e.says(wrongKey):
		problem = trouble.New("ModelUnauthorized", "%s; check the key in the Agent's spec.model.apiKeySecretRef", said)
	case isWrongAddress(e.status) || (e.blamesRequest() && e.says(wrongModel)):
		problem = trouble.New("ModelNotFound", "%s; check the Agent's spec.model.name, baseURL and api", said)
	case e.blamesRequest():
		problem = trouble.Final("ModelRefusedRequest", "%s; fix the Agent's spec.model, and start a new run", said)
	case e.status == http.StatusOK || e.status == http.StatusGatewayTimeout: // the model has been at work
		problem = trouble.Costly("ModelUnavailable", "%s; check the provider", said)
	default:
		problem = trouble.New("ModelUnavailable", "%s; check the provider", said)
	}
	problem.RetryAfter = min(e.retryAfter, longestWait)
	return problem
}

func isWrongAddress(status int) bool {
	redirected := status >= http.StatusMultipleChoices && status < http.StatusBadRequest
	return redirected || status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusGone
}

// responseWatcher keeps a refusal, which each SDK reports in its own way or not at all.
type responseWatcher struct {
	next     http.RoundTripper
	answered bool
	refusal  *refusal
}

func (w *responseWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	w.answered = err == nil
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the status says enough if the body is lost
	w.refusal = &refusal{status: response.StatusCode, body: string(body), retryAfter: egress.RetryAfter(response.Header)}
	kept := *response
	kept.Body = io.NopCloser(bytes.NewReader(body))
	return &kept, nil
}

var (
	errNoReply   = errors.New("it holds no message")
	errLostCall  = errors.New("it says that it makes a call, and holds none")
	errBrokenOff = errors.New("its reply broke off")
)

// unfinished explains a stream that ended before its last event.
func unfinished(events int, err error) error {
	if events == 0 {
		return cmp.Or(err, errNoReply)
	}
	return fmt.Errorf("%w (%w)", errBrokenOff, cmp.Or(err, io.ErrUnexpectedEOF))
}
