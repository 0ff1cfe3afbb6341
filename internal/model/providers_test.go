package model_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/scripted"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// provider is a run against a server that answers as the stand-in does, unless instead gives a status.
type provider struct {
	transcript.Conversation
	t       *testing.T
	spec    v1alpha1.Model
	reply   scripted.Reply
	instead func(request string) (status int, body string)
	// requests has each request's body, and urls its URL.
	requests, urls []string
}

func newProvider(t *testing.T, api v1alpha1.ModelAPI, tools ...transcript.Tool) *provider {
	p := &provider{t: t, reply: scripted.Reply{Text: "ok"}, instead: func(string) (int, string) { return 0, "" }}
	p.Start = &transcript.Start{Tools: tools}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		p.requests = append(p.requests, string(sent))
		p.urls = append(p.urls, r.URL.String())
		status, body := p.instead(string(sent))
		if status == 0 {
			r.Body = io.NopCloser(strings.NewReader(string(sent)))
			scripted.Model{Script: func(scripted.Conversation) scripted.Reply { return p.reply }}.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if strings.Contains(body, "data: ") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	p.spec = v1alpha1.Model{API: api, BaseURL: server.URL + "/v1", Name: "m"}
	return p
}

func (p *provider) always(status int, body string) *provider {
	p.instead = func(string) (int, string) { return status, body }
	return p
}

func (p *provider) next() (*transcript.Reply, error) {
	client := model.Client{Egress: egress.New(nil, true)}
	return client.Next(p.t.Context(), &v1alpha1.Agent{Spec: v1alpha1.AgentSpec{Model: &p.spec}},
		model.Prompt{Start: p.Start, Input: "the task", Turns: p.Turns, OnText: func(string) {}})
}

// call plays a turn with one call, which gets a result.
func (p *provider) call(result string) {
	g := NewWithT(p.t)
	p.reply = scripted.Reply{Thinking: "hm", Calls: []scripted.Call{{ID: fmt.Sprint("a_long_id_", len(p.Turns)), Name: "get", Args: "{}"}}}
	reply, err := p.next()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(p.Apply(transcript.Record{Reply: reply})).To(Succeed())
	g.Expect(p.Apply(transcript.Record{Result: &transcript.Result{Position: p.LastTurn().Steps[0].Position, Outcome: transcript.Succeeded, Text: result}})).To(Succeed())
}

const chat, responses, messages = v1alpha1.OpenAIChat, v1alpha1.OpenAIResponses, v1alpha1.Anthropic

func TestEachErrorIsFinalOrPassingAndKeepsItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		api                v1alpha1.ModelAPI
		status             int
		body, want, saying string
	}{
		"OpenAI's quota":       {chat, 429, `{"error":{"message":"Check your plan","code":"insufficient_quota"}}`, "final ModelQuotaExhausted", "your plan"},
		"Gemini's rate limit":  {chat, 429, `[{"error":{"code":429,"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}}]`, "ModelRateLimited", "(You exceeded"},
		"Bedrock's rate limit": {chat, 429, `{"message":"Too many tokens, please wait"}`, "ModelRateLimited", "please wait"},
		"Cohere's context":     {chat, 400, `{"message":"too many tokens: size limit exceeded"}`, "final ContextFull", "size limit"},
		"Gemini's wrong key":   {chat, 400, `[{"error":{"code":400,"message":"API key not valid."}}]`, "ModelUnauthorized", "(API key not valid.)"},
		"Mistral's model":      {chat, 400, `{"object":"error","message":"Invalid model: m","type":"invalid_model"}`, "ModelNotFound", "(Invalid model: m)"},
		"Ollama's model":       {chat, 404, `{"error":"model 'm' not found"}`, "ModelNotFound", "(model 'm' not found)"},
		"Ollama's tools":       {chat, 400, `{"error":{"message":"m does not support tools"}}`, "final ModelRefusedRequest", "support tools"},
		"Azure's filter":       {chat, 400, `{"error":{"message":"Filtered.","code":"content_filter"}}`, "final ModelDeclined", "Filtered."},
		"Groq's garbled call":  {chat, 400, `{"error":{"message":"Failed to call a function.","code":"tool_use_failed","failed_generation":"context length"}}`, "costly ModelReplyInvalid", "could not read"},
		"a call that is lost":  {chat, 200, `{"choices":[{"finish_reason":"tool_calls","message":{"content":"Deleting."}}]}`, "costly ModelReplyInvalid", "holds none"},
		"vLLM's context":       {chat, 400, `{"object":"error","message":"This model's maximum context length is 4096 tokens."}`, "final ContextFull", "4096"},
		"llama.cpp's context":  {chat, 400, `{"error":{"message":"the request exceeds the available context size"}}`, "final ContextFull", "exceeds"},
		"OpenRouter's 200":     {chat, 200, `{"error":{"code":400,"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}`, "final ContextFull", "too long"},
		"OpenRouter's credit":  {chat, 402, `{"error":{"message":"Insufficient credits"}}`, "final ModelQuotaExhausted", "credits"},
		"an error in a chunk":  {chat, 200, "data: {\"error\":{\"code\":502,\"message\":\"Gone away\"}}\n\n", "costly ModelUnavailable", "Gone away"},
		"a proxy's timeout":    {chat, 504, `<html>`, "costly ModelUnavailable", "504"},
		"Responses' context": {responses, 200, "data: {\"type\":\"error\",\"error\":{\"code\":\"context_length_exceeded\",\"message\":\"Too much.\"}}\n\n",
			"final ContextFull", "Too much."},
		"Responses' failure": {responses, 200, "data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"insufficient_quota\",\"message\":\"Pay.\"}}}\n\n",
			"final ModelQuotaExhausted", "Pay."},
		"Anthropic's credit":   {messages, 400, `{"type":"error","error":{"message":"Your credit balance is too low"}}`, "final ModelQuotaExhausted", "balance"},
		"Anthropic's overload": {messages, 200, "event: error\ndata: {\"type\":\"error\",\"error\":{\"message\":\"Overloaded\"}}\n\n", "costly ModelUnavailable", "Overloaded"},
	} {
		_, err := newProvider(t, c.api).always(c.status, c.body).next()
		problem, _ := errors.AsType[*trouble.Error](err)
		g := NewWithT(t)
		g.Expect(problem).To(HaveField("Message", ContainSubstring(c.saying)), name)
		kind := map[[2]bool]string{{true, false}: "final ", {false, true}: "costly "}[[2]bool{problem.Final, problem.Costly}]
		g.Expect(kind+problem.Reason).To(Equal(c.want), name)
	}
}

func TestARequestThatIsRefusedIsAdjustedOnceForTheWholeRun(t *testing.T) {
	for name, c := range map[string]struct {
		api              v1alpha1.ModelAPI
		culprit, refusal string
	}{
		"a model that does not reason": {responses, "encrypted_content\"]", "Encrypted content is not supported with this model."},
		"a proxy with no caching":      {messages, "cache_control", "cache_control: Extra inputs are not permitted"},
		"an older Claude":              {messages, ":32000", "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"},
		"Mistral's options":            {chat, "stream_options", "stream_options: Extra inputs are not permitted"},
		"LM Studio's content":          {chat, `"content":null`, "Invalid 'content': 'content' field must be a string or an array of objects."},
		"Mistral's ids":                {chat, "a_long_id", "Tool call id was a_long_id_0 but must be a-z, A-Z, 0-9, with a length of 9."},
		"an odd property":              {messages, `"properties":{"a[]"`, "tools.1.custom.input_schema.properties: Property keys should match pattern"},
	} {
		p := newProvider(t, c.api, transcript.Tool{Alias: "get", Schema: []byte(`{"type":"object","properties":{"kept":{}}}`)},
			transcript.Tool{Alias: "odd", Schema: []byte(`{"type":"object","properties":{"a[]":{}}}`)})
		p.instead = func(request string) (int, string) {
			if !strings.Contains(request, c.culprit) {
				return 0, ""
			}
			p.reply.Thinking = ""
			return http.StatusBadRequest, fmt.Sprintf(`{"error":{"message":%q}}`, c.refusal)
		}
		p.call("one")
		p.call("two")
		NewWithT(t).Expect(p.requests).To(And(HaveLen(3), HaveEach(ContainSubstring(`"properties":{"kept"`))), name)
	}
}

func TestAFullContextKeepsTheTaskAndTheLatestResultAndLosesBoundReasoning(t *testing.T) {
	g, p := NewWithT(t), newProvider(t, messages)
	p.instead = func(request string) (int, string) {
		if len(request) < 25_000 {
			return 0, ""
		}
		return http.StatusBadRequest, `{"error":{"message":"prompt is too long"}}`
	}
	for turn := range 8 {
		p.call(strings.Repeat(fmt.Sprint(turn), 8000))
	}
	p.call("")
	last := p.requests[len(p.requests)-1]
	g.Expect(last).To(And(ContainSubstring("the task"), ContainSubstring(strings.Repeat("7", 8000)), ContainSubstring(strings.Repeat("0", 200)+`\n[The rest`)))
	g.Expect(strings.Count(last, `"tool_result"`)).To(Equal(8))
}

func TestAChatThatOutgrowsItsContextLosesItsOldestMessages(t *testing.T) {
	g, p := NewWithT(t), newProvider(t, chat)
	for i := range 10 {
		p.Start.History = append(p.Start.History, transcript.AsHistory([]v1alpha1.Message{{User: fmt.Sprint("question ", i)}, {Text: strings.Repeat("x", 1000)}})...)
	}
	p.instead = func(request string) (int, string) {
		if len(request) < 4000 {
			return 0, ""
		}
		return http.StatusRequestEntityTooLarge, ""
	}
	g.Expect(p.next()).To(HaveField("Text", "ok"))
	g.Expect(gjson.Get(p.requests[len(p.requests)-1], `messages.#(role=="user")#.content`).Raw).To(Equal(`["question 8","question 9","the task"]`))
}

func TestATurnWithNoReasoningGetsBlankReasoningIfTheProviderWantsSome(t *testing.T) {
	p := newProvider(t, chat)
	p.Start.History = transcript.AsHistory([]v1alpha1.Message{{User: "hi"}, {Text: "hello"}})
	p.instead = func(request string) (int, string) {
		if strings.Contains(request, "reasoning_content") {
			return 0, ""
		}
		return http.StatusBadRequest, `{"error":{"message":"The reasoning_content in the thinking mode must be passed back to the API."}}`
	}
	NewWithT(t).Expect(p.next()).To(HaveField("Text", "ok"))
}

func TestACallThatUsedTheLastTokenIsCutOff(t *testing.T) {
	p := newProvider(t, chat)
	p.reply = scripted.Reply{Calls: []scripted.Call{{ID: "a", Name: "purge", Args: "{}"}}}
	NewWithT(t).Expect(p.next()).To(HaveField("Ending", transcript.Complete))
	p.spec.Parameters = &runtime.RawExtension{Raw: []byte(`{"max_tokens":1}`)} // the stand-in always reports one
	NewWithT(t).Expect(p.next()).To(HaveField("Ending", transcript.CutOff))
}

func TestARepeatedCallIsOneCallOnEveryAPI(t *testing.T) {
	for _, api := range []v1alpha1.ModelAPI{chat, responses, messages} {
		p := newProvider(t, api)
		p.reply = scripted.Reply{Calls: []scripted.Call{{ID: "a", Name: "get", Args: `{"a":1,"b":2}`}, {ID: "a", Name: "get", Args: `{"b": 2, "a": 1}`}, {ID: "b", Name: "get", Args: `{"a":1,"b":2}`}}}
		NewWithT(t).Expect(p.next()).To(HaveField("Calls", HaveExactElements(HaveField("ID", "a"), HaveField("ID", "b"))), string(api))
	}
}

func TestAProxyMayEndATurnThatHasACallWithEndTurn(t *testing.T) {
	var stream strings.Builder
	for _, event := range []string{
		`{"type":"message_start","message":{"content":[]}}`, `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"get","input":{}}}`,
		`{"type":"content_block_stop","index":0}`, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, `{"type":"message_stop"}`,
	} {
		fmt.Fprintf(&stream, "event: %s\ndata: %s\n\n", gjson.Get(event, "type").Str, event)
	}
	NewWithT(t).Expect(newProvider(t, messages).always(200, stream.String()).next()).To(And(HaveField("Ending", transcript.Complete), HaveField("Calls", HaveLen(1))))
}

func TestASchemaIsCopiedInAFormThatProvidersTake(t *testing.T) {
	for original, want := range map[string]string{
		`{"type":"object"}`: `{"type":"object","properties":{}}`,
		`{"$schema":"x","type":"object","oneOf":[{"properties":{"b":{"type":"array"}}},{"$ref":"#/$defs/A"}],"$defs":{"A":{"properties":{"a":true}}}}`: `{"type":"object","$defs":{"A":{"properties":{"a":true}}},"properties":{"b":{"type":"array","items":{}},"a":true}}`,
		`{"type":"object","properties":{"pattern":{"pattern":"(?<=a)b"},"z":{"pattern":"^a$","default":{"pattern":"(?!"}}}}`:                           `{"type":"object","properties":{"pattern":{},"z":{"pattern":"^a$","default":{"pattern":"(?!"}}}}`,
	} {
		p := newProvider(t, chat, transcript.Tool{Alias: "get", Schema: []byte(original)}).always(500, "")
		_, _ = p.next()
		NewWithT(t).Expect(gjson.Get(p.requests[0], "tools.0.function.parameters").Raw).To(Equal(want))
	}
}

func TestAQueryInTheBaseURLIsSentAndNeverShown(t *testing.T) {
	for _, api := range []v1alpha1.ModelAPI{chat, responses, messages} {
		p := newProvider(t, api).always(404, `{"error":"no route for key=swordfish99"}`)
		p.spec.BaseURL += "?key=swordfish99"
		NewWithT(t).Expect(p.next()).Error().To(MatchError(Not(ContainSubstring("swordfish"))))
		NewWithT(t).Expect(p.urls).To(HaveExactElements(MatchRegexp(`^/v1/[a-z/]+\?key=swordfish99$`)))
	}
}

func TestOnlyOpenAIsOwnEndpointDefaultsToResponses(t *testing.T) {
	for baseURL, want := range map[string]v1alpha1.ModelAPI{
		"": responses, "https://api.openai.com/v1": responses, "https://eu.api.openai.com/v1": responses, "http://ollama:11434/v1": chat,
	} {
		NewWithT(t).Expect(model.APIOf(&v1alpha1.Model{BaseURL: baseURL})).To(Equal(want))
	}
}
