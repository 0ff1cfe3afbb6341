package scripted

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

type messagesRequest struct {
	Model        string
	Stream       bool
	MaxTokens    int `json:"max_tokens"`
	System       json.RawMessage
	CacheControl json.RawMessage `json:"cache_control"`
	Messages     []struct {
		Role    string
		Content []struct {
			Type, Text, ID, Name, Thinking, Signature string
			ToolUseID                                 string `json:"tool_use_id"`
			Input, Content                            json.RawMessage
		}
	}
	Tools []struct {
		Name, Description string
		InputSchema       json.RawMessage `json:"input_schema"`
	}
}

// signature binds a thinking block to the system prompt, the tools and the messages before it.
func (r messagesRequest) signature(before int, thinking string) string {
	bound, _ := json.Marshal([]any{r.System, r.Tools, r.Messages[:before], thinking}) // it was just decoded
	return fmt.Sprintf("%x", sha256.Sum256(bound))
}

// readMessages reads Anthropic's Messages.
func readMessages(body []byte, header http.Header) (*reader, writer) {
	var request messagesRequest
	r := &reader{err: json.Unmarshal(body, &request)}
	r.refuse(header.Get("Anthropic-Version") == "", "the anthropic-version header is required")
	r.refuse(request.Model == "" || request.MaxTokens < 1 || len(request.Messages) == 0, "model, max_tokens and messages are required")
	r.refuse(!request.Stream, "this stand-in only streams")
	r.Instructions = textOf(request.System)
	for _, tool := range request.Tools {
		err := r.addTool(tool.Name, tool.InputSchema)
		r.refuse(err != nil, "%w", err)
	}
	for i, message := range request.Messages {
		if r.refuse(len(message.Content) == 0, "messages.%d: content must not be empty", i); message.Role == "assistant" {
			r.assistant()
		}
		thought := false
		for _, block := range message.Content {
			r.refuse(block.Type == "text" && strings.TrimSpace(block.Text) == "", "messages.%d: text blocks must not be blank", i)
			switch message.Role + " " + block.Type {
			case "user text":
				r.user(block.Text)
			case "user tool_result":
				r.result(block.ToolUseID, textOf(block.Content))
			case "assistant text":
				r.text(block.Text)
			case "assistant thinking":
				r.refuse(block.Signature != request.signature(i, block.Thinking), "messages.%d: invalid signature in thinking block", i)
				thought = true
				r.Reasoning = append(r.Reasoning, block.Thinking)
			case "assistant tool_use":
				r.refuse(!thought && strings.HasSuffix(block.ID, thoughtMark) && isLastTurn(request, i), "messages.%d: the thinking block is missing", i)
				r.call(Call{block.ID, block.Name, string(block.Input)})
			default:
				r.refuse(true, "messages.%d: invalid %s block from %s", i, block.Type, message.Role)
			}
		}
	}
	return r, request.stream
}

// thoughtMark ends the id of a call that came after thinking, which must come back with its result.
const thoughtMark = "_thought"

// cachedTokens counts one for each message that an earlier request has had.
func (r messagesRequest) cachedTokens() int {
	if r.CacheControl == nil {
		return 0
	}
	return max(0, len(r.Messages)-2)
}

func isLastTurn(r messagesRequest, i int) bool { return i == len(r.Messages)-2 }

func (r messagesRequest) stream(w http.ResponseWriter, reply Reply) {
	event(w, object{"type": "message_start", "message": object{"id": "msg_scripted", "type": "message", "role": "assistant", "model": r.Model,
		"content": []object{}, "usage": object{"input_tokens": len(r.Messages), "cache_read_input_tokens": r.cachedTokens(), "output_tokens": 0}}})
	index := 0
	delta := func(delta object) { event(w, object{"type": "content_block_delta", "index": index, "delta": delta}) }
	block := func(start object, fill func()) {
		event(w, object{"type": "content_block_start", "index": index, "content_block": start})
		fill()
		event(w, object{"type": "content_block_stop", "index": index})
		index++
	}
	mark, stop := "", "end_turn"
	if reply.Thinking != "" {
		mark = thoughtMark
		block(object{"type": "thinking", "thinking": "", "signature": ""}, func() {
			delta(object{"type": "thinking_delta", "thinking": reply.Thinking})
			delta(object{"type": "signature_delta", "signature": r.signature(len(r.Messages), reply.Thinking)})
		})
	}
	block(object{"type": "text", "text": ""}, func() { reply.words(func(word string) { delta(object{"type": "text_delta", "text": word}) }) })
	for _, call := range reply.Calls {
		stop = "tool_use"
		block(object{"type": "tool_use", "id": call.ID + mark, "name": call.Name, "input": object{}}, func() {
			for _, half := range halves(call.Args) {
				delta(object{"type": "input_json_delta", "partial_json": half})
			}
		})
	}
	if reply.CutOff {
		stop = "max_tokens"
	} else if reply.Declined {
		stop = "refusal"
	}
	event(w, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": 1}})
	event(w, object{"type": "message_stop"})
}
