package model

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// openAIOptions go to a bare service, since openai.NewClient would add the manager's own OPENAI_* variables.
func openAIOptions(r request) []option.RequestOption {
	options := []option.RequestOption{option.WithBaseURL(r.baseURL), option.WithHTTPClient(r.http), option.WithMaxRetries(0)}
	if r.apiKey != "" {
		options = append(options, option.WithHeader("Authorization", "Bearer "+r.apiKey))
	}
	for name := range r.query { // such as Azure's api-version
		options = append(options, option.WithQuery(name, r.query.Get(name)))
	}
	for name, value := range r.parameters {
		options = append(options, option.WithJSONSet(name, value))
	}
	return options
}

// openAIChat has the SDK send the request, and reads the response itself: the SDK's types fit only OpenAI's own server.
func openAIChat(ctx context.Context, r request) (*transcript.Reply, error) {
	params := openai.ChatCompletionNewParams{Model: r.model, Messages: chatMessages(r)}
	for _, tool := range r.tools() {
		function := shared.FunctionDefinitionParam{Name: tool.Alias, Description: openai.String(tool.Description)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(function))
	}
	var response *http.Response
	options := []option.RequestOption{option.WithResponseBodyInto(&response)}
	if r.OnText != nil {
		options = append(options, option.WithJSONSet("stream", true))
		if !r.NoStreamOptions {
			params.StreamOptions.IncludeUsage = openai.Bool(true)
		}
	}
	service := openai.NewChatCompletionService(openAIOptions(r)...)
	if _, err := service.New(ctx, params, options...); err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// Some servers stream, or do not, whatever they were asked.
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return readChatStream(r, response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, unfinished(1, err)
	}
	if !gjson.ValidBytes(body) {
		return nil, errNoReply
	}
	completion := gjson.ParseBytes(body)
	if err := errorIn(completion); err != nil {
		return nil, err
	}
	return chatReply(completion.Get("choices.0.message"), completion.Get("choices.0.finish_reason").Str, completion.Get("usage"))
}

// errorIn returns the error that a completion or a chunk carries. OpenRouter sends its providers' errors under a status of 200.
func errorIn(completion gjson.Result) error {
	for _, carrier := range []gjson.Result{completion, completion.Get("choices.0")} {
		if carrier.Get("error").String() != "" || carrier.Get("object").Str == "error" {
			return refusalIn(carrier.Raw)
		}
	}
	return nil
}

// chatEndings has each finish_reason that compatible servers are known to send, in lower case.
var chatEndings = map[string]transcript.Ending{
	"stop": transcript.Complete, "tool_calls": transcript.Complete, "function_call": transcript.Complete, "tool_call": transcript.Complete,
	"eos": transcript.Complete, "eos_token": transcript.Complete, "end_turn": transcript.Complete, "tool_use": transcript.Complete,
	"stop_sequence": transcript.Complete, "": transcript.Complete,
	"length": transcript.CutOff, "max_tokens": transcript.CutOff, "model_length": transcript.CutOff,
	"content_filter": transcript.Declined, "safety": transcript.Declined, "recitation": transcript.Declined,
	"prohibited_content": transcript.Declined, "refusal": transcript.Declined,
}

func chatReply(message gjson.Result, finishReason string, usage gjson.Result) (*transcript.Reply, error) {
	var raw object
	if json.Unmarshal([]byte(message.Raw), &raw) != nil || raw == nil {
		return nil, errNoReply
	}
	ending, known := chatEndings[strings.ToLower(finishReason)]
	if !known {
		return nil, fmt.Errorf("its finish_reason is %q", finishReason)
	}
	reply := &transcript.Reply{Text: contentText(message.Get("content")), Ending: ending}
	if refusal := message.Get("refusal").Str; refusal != "" {
		reply.Ending = transcript.Declined
		reply.Text = refusal
	}
	var calls []json.RawMessage
	for _, sent := range message.Get("tool_calls").Array() {
		call := transcript.Call{ID: sent.Get("id").String(), Alias: sent.Get("function.name").Str, Args: argumentsOf(sent.Get("function.arguments"))}
		if finishReason == "" && !isWholeObject(call.Args) { // nothing says that this call is whole
			reply.Ending = transcript.CutOff
		}
		if addCall(reply, call) {
			calls = append(calls, json.RawMessage(sent.Raw))
		}
	}
	if len(calls) == 0 && slices.Contains([]string{"tool_calls", "tool_call", "function_call", "tool_use"}, strings.ToLower(finishReason)) {
		return nil, errLostCall
	}
	if len(calls) > 0 {
		raw["tool_calls"] = encoded(calls)
	}
	reply.Raw = encoded(raw)
	if usage.IsObject() {
		reply.Usage = &transcript.Usage{
			Input: usage.Get("prompt_tokens").Int(), Output: usage.Get("completion_tokens").Int(),
			// The second is DeepSeek's.
			CachedInput: max(usage.Get("prompt_tokens_details.cached_tokens").Int(), usage.Get("prompt_cache_hit_tokens").Int()),
		}
	}
	return reply, nil
}

// contentText reads content that is a string, or a list of parts of which some are reasoning.
func contentText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.Array() {
		if kind := part.Get("type").Str; kind == "text" || kind == "output_text" {
			text.WriteString(part.Get("text").Str)
		}
	}
	return text.String()
}

func chatMessages(r request) []openai.ChatCompletionMessageParamUnion {
	var messages []openai.ChatCompletionMessageParamUnion
	if r.Start.Instructions != "" {
		messages = append(messages, openai.SystemMessage(r.Start.Instructions))
	}
	afterResult := false
	for _, m := range r.messages() {
		if m.User != "" && afterResult { // Mistral refuses a person's words straight after a result
			messages = append(messages, openai.AssistantMessage("(The run ended here.)"))
		}
		afterResult = len(m.Calls) > 0
		if m.User != "" {
			messages = append(messages, openai.UserMessage(m.User))
			continue
		}
		messages = append(messages, param.Override[openai.ChatCompletionMessageParamUnion](chatReplay(m, r.Adjustments)))
		for _, call := range m.Calls {
			messages = append(messages, openai.ToolMessage(call.Result, call.ID))
		}
	}
	return messages
}

// chatReplay sends a turn back with the provider's own extras, such as reasoning
// and signatures. Only what a provider would refuse is changed: missing or
// repeated ids, and names and arguments that are malformed.
func chatReplay(m message, adjustments transcript.Adjustments) json.RawMessage {
	var sent []object
	var replay object
	if json.Unmarshal(m.raw, &replay) != nil || replay == nil { // a turn from history, or from another API
		replay = object{"content": encoded(m.Text)}
	}
	_ = json.Unmarshal(replay["tool_calls"], &sent) // what cannot be read has no extras to keep
	calls := make([]object, len(m.Calls))
	for i, call := range m.Calls {
		calls[i] = object{}
		if i < len(sent) {
			maps.Copy(calls[i], sent[i])
		}
		calls[i]["id"], calls[i]["type"] = encoded(call.ID), encoded("function")
		calls[i]["function"] = encoded(map[string]string{"name": replayableName(call), "arguments": replayableArgs(call)})
	}
	isAbsent := func(name string) bool { return replay[name] == nil || string(replay[name]) == "null" }
	if adjustments.NoNullContent && isAbsent("content") {
		replay["content"] = encoded("")
	}
	// DeepSeek and Kimi want this member even on a turn that had no reasoning.
	if adjustments.AlwaysReasoning && isAbsent("reasoning_content") {
		replay["reasoning_content"] = encoded(" ")
	}
	replay["role"] = encoded("assistant")
	if delete(replay, "tool_calls"); len(calls) > 0 {
		replay["tool_calls"] = encoded(calls)
	}
	return encoded(replay)
}
