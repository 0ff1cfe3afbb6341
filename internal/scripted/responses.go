package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

type responsesRequest struct {
	Model, Instructions string
	Stream              bool
	Store               *bool
	Include             []string
	Input               []struct {
		ID, Type, Role, Name, Arguments, Output string
		CallID                                  string `json:"call_id"`
		EncryptedContent                        string `json:"encrypted_content"`
		Content, Summary                        json.RawMessage
	}
	Tools []struct {
		Name       string
		Parameters json.RawMessage
	}
}

// readResponses reads OpenAI's Responses, for a client that stores nothing there.
func readResponses(body []byte, _ http.Header) (*reader, writer) {
	var request responsesRequest
	r := &reader{err: json.Unmarshal(body, &request)}
	r.refuse(request.Model == "" || len(request.Input) == 0, "model and input are required")
	r.refuse(!request.Stream || request.Store == nil || *request.Store, "this stand-in only streams, and stores nothing")
	r.Instructions = request.Instructions
	for _, tool := range request.Tools {
		err := r.addTool(tool.Name, tool.Parameters)
		r.refuse(err != nil, "%w", err)
	}
	inTurn, reasoned := false, []string{}
	for _, item := range request.Input {
		byModel := item.Role != "user" && item.Type != "function_call_output"
		if byModel && !inTurn {
			r.assistant()
		}
		switch inTurn = byModel; {
		case item.Role == "user":
			r.user(textOf(item.Content))
		case item.Role == "assistant":
			r.text(textOf(item.Content))
		case item.Type == "function_call_output":
			r.result(item.CallID, item.Output)
		case item.Type == "reasoning":
			r.refuse(item.EncryptedContent != "sealed:"+item.ID, "item %q not found: items are not persisted when store is false", item.ID)
			reasoned = append(reasoned, item.ID)
			r.Reasoning = append(r.Reasoning, textOf(item.Summary))
		case item.Type == "function_call":
			_, needs, _ := strings.Cut(item.ID, "_after_")
			r.refuse(needs != "" && !slices.Contains(reasoned, needs), "item %q was provided without its required reasoning item", item.ID)
			r.call(Call{item.CallID, item.Name, item.Arguments})
		default:
			r.refuse(true, "invalid item of type %q", item.Type)
		}
	}
	return r, request.stream
}

// textOf reads content that is a string or a list of text parts.
func textOf(content json.RawMessage) string {
	var (
		text  string
		parts []struct{ Text string }
	)
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &parts) == nil {
		for _, part := range parts {
			text += part.Text
		}
	}
	return text
}

func (r responsesRequest) stream(w http.ResponseWriter, reply Reply) {
	event(w, object{"type": "response.created", "response": object{"id": "resp_scripted", "status": "in_progress"}})
	done := func(item object) { event(w, object{"type": "response.output_item.done", "item": item}) }
	after := ""
	if reply.Thinking != "" {
		id := fmt.Sprint("rs_", len(r.Input))
		event(w, object{"type": "response.output_item.added", "item": object{"type": "reasoning", "id": id, "summary": []object{}}})
		item := object{"type": "reasoning", "id": id, "summary": []object{{"type": "summary_text", "text": reply.Thinking}}}
		if slices.Contains(r.Include, "reasoning.encrypted_content") {
			item["encrypted_content"] = "sealed:" + id
		}
		done(item)
		after = "_after_" + id
	}
	if reply.Text != "" {
		reply.words(func(word string) { event(w, object{"type": "response.output_text.delta", "delta": word}) })
		done(object{"type": "message", "id": fmt.Sprint("msg_", len(r.Input)), "role": "assistant", "status": "completed",
			"content": []object{{"type": "output_text", "text": reply.Text, "annotations": []object{}}}})
	}
	for i, call := range reply.Calls {
		done(object{"type": "function_call", "id": fmt.Sprint("fc_", len(r.Input), "_", i, after), "call_id": call.ID, "name": call.Name, "arguments": call.Args})
	}
	response := object{"id": "resp_scripted", "status": "completed",
		"usage": object{"input_tokens": len(r.Input), "output_tokens": 1, "total_tokens": len(r.Input) + 1}}
	if reply.CutOff {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	} else if reply.Declined {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "content_filter"}
	}
	event(w, object{"type": fmt.Sprint("response.", response["status"]), "response": response})
}
