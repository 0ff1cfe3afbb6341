package model

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// readChatStream puts chunks together into the message that would have come whole.
// The SDK's own accumulator trusts ids and indexes, which compatible servers get wrong.
func readChatStream(r request, response *http.Response) (*transcript.Reply, error) {
	draft := chatDraft{tools: r.Start.Tools}
	events := ssestream.NewDecoder(response)
	chunks, done := 0, false
	for !done && events.Next() {
		data := strings.TrimSpace(string(events.Event().Data))
		done = data == "[DONE]"
		if done || data == "" {
			continue
		}
		if !gjson.Valid(data) { // it may have been part of a call
			return nil, unfinished(chunks, errNoReply)
		}
		chunks++
		chunk := gjson.Parse(data)
		if err := errorIn(chunk); err != nil {
			return nil, err
		}
		r.emit(draft.add(chunk))
	}
	if events.Err() != nil || chunks == 0 || (draft.finishReason == "" && !done) {
		return nil, unfinished(chunks, events.Err())
	}
	return chatReply(gjson.ParseBytes(draft.message()), draft.finishReason, draft.usage)
}

type chatDraft struct {
	tools []transcript.Tool
	// fields are all of the message but its calls: content, refusal, and reasoning of any type.
	fields       mergedValue
	calls        []*callDraft
	finishReason string
	usage        gjson.Result
}

type callDraft struct {
	index, id, name string
	args            streamedArgs
	extras          mergedValue
	// mayBeEcho is true for a call that began by repeating the name and id of a whole call. With no arguments, it is only that repeat.
	mayBeEcho bool
}

// add takes a chunk, and returns the text in it.
func (d *chatDraft) add(chunk gjson.Result) (text string) {
	if usage := chunk.Get("usage"); usage.IsObject() {
		d.usage = usage
	}
	for _, choice := range chunk.Get("choices").Array() {
		if choice.Get("index").Int() != 0 {
			continue
		}
		// A proxy may add a last "stop" after "length".
		if reason := choice.Get("finish_reason").Str; reason != "" && chatEndings[strings.ToLower(d.finishReason)] == transcript.Complete {
			d.finishReason = reason
		}
		delta := choice.Get("delta")
		d.fields.addMembers(delta, "role", "tool_calls")
		pieces := delta.Get("tool_calls").Array()
		for position, piece := range pieces {
			index := piece.Get("index").String()
			if index == "" && len(pieces) > 1 {
				index = strconv.Itoa(position)
			}
			d.addPiece(index, piece)
		}
		text += contentText(delta.Get("content"))
	}
	return text
}

func (d *chatDraft) addPiece(index string, piece gjson.Result) {
	id, name := piece.Get("id").String(), piece.Get("function.name").Str
	args := argumentsOf(piece.Get("function.arguments"))
	call := d.latestCall(index, id, name)
	switch {
	case call == nil && name == "" && args == "" && id == "":
		return
	case call == nil:
		call = d.newCall(index)
	case name == "" || call.name == "":
	case call.args.text() == "" && d.continuesName(call.name, name):
		call.name += name
	case name != call.name || (id != "" && call.id != "" && id != call.id):
		call = d.newCall(index)
	case id != "" && call.args.text() == "{}": // that only stood in for the arguments which follow
	case isWholeObject(call.args.text()) && !isFiller(args):
		// Ollama gives every call index 0 and perhaps no id, and LiteLLM may give two calls one id.
		call = d.newCall(index)
		call.mayBeEcho = true
	}
	call.id = cmp.Or(call.id, id)
	call.name = cmp.Or(call.name, name)
	call.args.add(args)
	call.extras.addMembers(piece, "index", "id", "type", "function")
}

func isFiller(args string) bool { return args != "" && strings.TrimSpace(args) == "" }

func (d *chatDraft) newCall(index string) *callDraft {
	call := &callDraft{index: index}
	d.calls = append(d.calls, call)
	return call
}

// latestCall returns the call that a piece may go on with, or nil.
func (d *chatDraft) latestCall(index, id, name string) *callDraft {
	find := func(fits func(*callDraft) bool) *callDraft {
		for _, call := range slices.Backward(d.calls) {
			if fits(call) {
				return call
			}
		}
		return nil
	}
	sameID := func(call *callDraft) bool { return id != "" && call.id == id }
	exact := find(func(call *callDraft) bool { return call.index == index && sameID(call) })
	atIndex := find(func(call *callDraft) bool { return call.index == index })
	if name != "" {
		return cmp.Or(exact, atIndex)
	}
	// Some servers count chunks, and not calls, in the index.
	return cmp.Or(exact, find(sameID), atIndex, find(func(*callDraft) bool { return id == "" }))
}

// continuesName reports whether a server is sending a tool's name in pieces.
func (d *chatDraft) continuesName(start, piece string) bool {
	isTool := func(name string) bool {
		return slices.ContainsFunc(d.tools, func(tool transcript.Tool) bool { return tool.Alias == name })
	}
	return (!isTool(start) || !isTool(piece)) &&
		slices.ContainsFunc(d.tools, func(tool transcript.Tool) bool { return strings.HasPrefix(tool.Alias, start+piece) })
}

func (d *chatDraft) message() json.RawMessage {
	message := d.fields.object()
	message["role"] = encoded("assistant")
	if message["content"] == nil {
		message["content"] = json.RawMessage("null")
	}
	var calls []object
	for i, call := range d.calls {
		args := call.args.text()
		namedBefore := slices.ContainsFunc(d.calls[:i], func(earlier *callDraft) bool {
			return call.id != "" && earlier.id == call.id && earlier.name == call.name
		})
		if (call.mayBeEcho && args == "") || (namedBefore && (args == "" || args == "{}")) {
			continue
		}
		whole := call.extras.object()
		whole["id"] = encoded(call.id)
		whole["type"] = encoded("function")
		whole["function"] = encoded(map[string]string{"name": call.name, "arguments": args})
		calls = append(calls, whole)
	}
	if len(calls) > 0 {
		message["tool_calls"] = encoded(calls)
	}
	return encoded(message)
}
