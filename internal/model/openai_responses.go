package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

func openAIResponses(ctx context.Context, r request) (*transcript.Reply, error) {
	params := responses.ResponseNewParams{Model: r.model, Store: openai.Bool(false)}
	// Nothing is stored at the provider, so reasoning must come back encrypted to be replayed.
	if !r.NoEncryptedReasoning {
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if r.Start.Instructions != "" {
		params.Instructions = openai.String(r.Start.Instructions)
	}
	for _, m := range r.messages() {
		for _, item := range responseItems(m) {
			params.Input.OfInputItemList = append(params.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](encoded(item)))
		}
	}
	for _, tool := range r.tools() {
		function := responses.FunctionToolParam{Name: tool.Alias, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: &function})
	}
	service := responses.NewResponseService(openAIOptions(r)...)
	stream := service.NewStreaming(ctx, params)
	defer stream.Close()

	// An item is whole only in its own done event.
	var items []responses.ResponseOutputItemUnion
	events := 0
	for ; stream.Next(); events++ {
		switch event := stream.Current(); event.Type {
		case "response.output_text.delta":
			r.emit(event.Delta)
		case "response.output_item.done":
			items = append(items, event.AsResponseOutputItemDone().Item)
		case "response.completed", "response.incomplete":
			return responsesReply(event.Response, items), nil
		case "response.failed":
			return nil, refusalIn(`{"error":` + cmp.Or(event.Response.Error.RawJSON(), "null") + `}`)
		case "error":
			return nil, refusalIn(event.RawJSON())
		}
	}
	if failure, ok := errors.AsType[*ssestream.StreamError](stream.Err()); ok {
		return nil, refusalIn(string(failure.Event.Data))
	}
	return nil, unfinished(events, stream.Err())
}

func responsesReply(response responses.Response, items []responses.ResponseOutputItemUnion) *transcript.Reply {
	reply := &transcript.Reply{Ending: transcript.Complete}
	if response.IncompleteDetails.Reason == "content_filter" {
		reply.Ending = transcript.Declined
	} else if response.Status != responses.ResponseStatusCompleted {
		reply.Ending = transcript.CutOff
	}
	if len(response.Output) > len(items) { // some compatible servers send no done event for an item
		items = response.Output
	}
	raw := []json.RawMessage{}
	for _, item := range items {
		if addResponseItem(reply, item) {
			raw = append(raw, json.RawMessage(item.RawJSON()))
		}
	}
	reply.Raw = encoded(raw)
	if usage := response.Usage; response.JSON.Usage.Valid() {
		reply.Usage = &transcript.Usage{Input: usage.InputTokens, Output: usage.OutputTokens, CachedInput: usage.InputTokensDetails.CachedTokens}
	}
	return reply
}

// addResponseItem adds an item's text or call to a reply, and reports whether the item is to be replayed.
func addResponseItem(reply *transcript.Reply, item responses.ResponseOutputItemUnion) bool {
	switch item.Type {
	case "function_call":
		call := item.AsFunctionCall()
		if call.Status == "incomplete" && reply.Ending == transcript.Complete {
			reply.Ending = transcript.CutOff
		}
		return addCall(reply, transcript.Call{ID: call.CallID, Alias: call.Name, Args: argumentsOf(gjson.Get(item.RawJSON(), "arguments"))})
	case "message":
		for _, part := range item.AsMessage().Content {
			reply.Text += part.Text + part.Refusal
			if part.Type == "refusal" {
				reply.Ending = transcript.Declined
			}
		}
	}
	return true
}

// responseItems replays every item of a turn in order, reasoning included, and then each call's result.
func responseItems(m message) []object {
	if m.User != "" {
		return []object{{"role": encoded("user"), "content": encoded(m.User)}}
	}
	items, calls := replayParts(m, "function_call", object{"role": encoded("assistant"), "content": encoded(m.Text)})
	for i, call := range m.Calls {
		calls[i]["call_id"], calls[i]["name"], calls[i]["arguments"] = encoded(call.ID), encoded(replayableName(call)), encoded(replayableArgs(call))
		items = append(items, object{"type": encoded("function_call_output"), "call_id": encoded(call.ID), "output": encoded(call.Result)})
	}
	return items
}
