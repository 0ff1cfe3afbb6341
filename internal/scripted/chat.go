package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

type chatRequest struct {
	Model    string
	Stream   bool
	Messages []struct {
		Role, Content string
		Reasoning     string `json:"reasoning_content"`
		ToolCallID    string `json:"tool_call_id"`
		ToolCalls     []struct {
			ID, Type string
			Function struct{ Name, Arguments string }
		} `json:"tool_calls"`
	}
	Tools []struct {
		Function struct {
			Name       string
			Parameters json.RawMessage
		}
	}
}

// readChat reads OpenAI's Chat Completions.
func readChat(body []byte, _ http.Header) (*reader, writer) {
	var request chatRequest
	r := &reader{err: json.Unmarshal(body, &request)}
	r.refuse(request.Model == "" || len(request.Messages) == 0, "model and messages are required")
	r.refuse(request.Tools != nil && len(request.Tools) == 0, "tools must not be empty")
	for _, tool := range request.Tools {
		err := r.addTool(tool.Function.Name, tool.Function.Parameters)
		r.refuse(err != nil, "%w", err)
	}
	r.refuse(len(request.Tools) > 128, "Invalid 'tools': array too long. Expected an array with maximum length 128")
	for i, message := range request.Messages {
		if message.Reasoning != "" {
			r.Reasoning = append(r.Reasoning, message.Reasoning)
		}
		r.refuse(i > 0 && message.Role == "user" && request.Messages[i-1].Role == "tool", "Unexpected role 'user' after role 'tool'") // as Mistral does
		switch message.Role {
		case "system":
			r.Instructions = message.Content
		case "user":
			r.user(message.Content)
		case "tool":
			r.result(message.ToolCallID, message.Content)
		case "assistant":
			r.assistant()
			r.text(message.Content)
			for _, call := range message.ToolCalls {
				r.refuse(call.Type != "function", "invalid type of tool call %q", call.ID)
				r.call(Call{call.ID, call.Function.Name, call.Function.Arguments})
			}
		default:
			r.refuse(true, "invalid role %q", message.Role)
		}
	}
	if request.Stream {
		return r, request.stream
	}
	return r, request.write
}

func (r chatRequest) usage() object {
	return object{"prompt_tokens": len(r.Messages), "completion_tokens": 1, "total_tokens": len(r.Messages) + 1}
}

func finishReason(reply Reply) string {
	switch {
	case reply.CutOff:
		return "length"
	case reply.Declined:
		return "content_filter"
	case len(reply.Calls) > 0:
		return "tool_calls"
	}
	return "stop"
}

func (r chatRequest) write(w http.ResponseWriter, reply Reply) {
	message := object{"role": "assistant", "content": nil, "refusal": nil}
	if reply.Text != "" || len(reply.Calls) == 0 {
		message["content"] = reply.Text
	}
	if reply.Thinking != "" {
		message["reasoning_content"] = reply.Thinking
	}
	var calls []object
	for _, call := range reply.Calls {
		calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
		message["tool_calls"] = calls
	}
	writeJSON(w, http.StatusOK, object{
		"id": "chatcmpl-" + rand.Text(), "object": "chat.completion", "created": 0, "model": r.Model, "usage": r.usage(),
		"choices": []object{{"index": 0, "message": message, "finish_reason": finishReason(reply)}},
	})
}

func (r chatRequest) stream(w http.ResponseWriter, reply Reply) {
	chunk := func(delta object, finish any) {
		event(w, object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "model": r.Model,
			"choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	chunk(object{"role": "assistant", "reasoning_content": reply.Thinking}, nil)
	reply.words(func(word string) { chunk(object{"content": word}, nil) })
	for i, call := range reply.Calls {
		chunk(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}}, nil)
		for _, half := range halves(call.Args) {
			chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": half}}}}, nil)
		}
	}
	chunk(object{}, finishReason(reply))
	event(w, object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "choices": []object{}, "usage": r.usage()})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
