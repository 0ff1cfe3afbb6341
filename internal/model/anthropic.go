package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	// defaultMaxTokens is needed since this API has no default. Current models think within it. A parameter replaces it.
	defaultMaxTokens = 32000
	maxPauses        = 5
)

func anthropicMessages(ctx context.Context, r request) (*transcript.Reply, error) {
	// A bare service, since anthropic.NewClient would add the manager's own ANTHROPIC_* variables.
	options := []option.RequestOption{
		option.WithBaseURL(strings.TrimSuffix(strings.TrimSuffix(r.baseURL, "/"), "/v1")), option.WithHTTPClient(r.http), option.WithMaxRetries(0),
	}
	if r.apiKey != "" {
		options = append(options, option.WithHeader("X-Api-Key", r.apiKey))
	}
	for name := range r.query {
		options = append(options, option.WithQuery(name, r.query.Get(name)))
	}
	if !r.NoCacheControl {
		options = append(options, option.WithJSONSet("cache_control", json.RawMessage(`{"type":"ephemeral"}`)))
	}
	for name, value := range r.parameters {
		options = append(options, option.WithJSONSet(name, value))
	}
	params := anthropic.MessageNewParams{Model: r.model, MaxTokens: r.outputLimit()}
	if r.Start.Instructions != "" {
		params.System = []anthropic.TextBlockParam{{Text: r.Start.Instructions}}
	}
	for _, tool := range r.tools() {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Alias, Description: anthropic.String(tool.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Schema),
		}})
	}

	turn := anthropicTurn{reply: transcript.Reply{Usage: &transcript.Usage{}}, blocks: []json.RawMessage{}}
	messages := r.messages()
	for pauses := 0; pauses <= maxPauses; pauses++ {
		params.Messages = anthropicHistory(messages)
		if pauses > 0 {
			params.Messages = append(params.Messages, anthropicMessage("assistant", encoded(turn.blocks)))
		}
		stop, err := turn.stream(ctx, r, anthropic.NewMessageService(options...), params)
		if err != nil {
			return nil, err
		}
		if stop != anthropic.StopReasonPauseTurn {
			return turn.end(stop)
		}
	}
	return nil, fmt.Errorf("it paused more than %d times", maxPauses)
}

// anthropicTurn is a reply that may take several requests.
type anthropicTurn struct {
	reply  transcript.Reply
	blocks []json.RawMessage
}

func (t *anthropicTurn) stream(ctx context.Context, r request, service anthropic.MessageService, params anthropic.MessageNewParams) (anthropic.StopReason, error) {
	stream := service.NewStreaming(ctx, params)
	defer stream.Close()
	var message anthropic.Message
	// Accumulate turns broken arguments into {}, which could then run. These are as they were sent.
	args := map[int64]*streamedArgs{}
	events := 0
	for ; stream.Next(); events++ {
		event := stream.Current()
		if err := message.Accumulate(event); err != nil {
			return "", err
		}
		switch event.Type {
		case "content_block_delta":
			r.emit(event.Delta.Text)
			if args[event.Index] == nil {
				args[event.Index] = &streamedArgs{}
			}
			args[event.Index].add(event.Delta.PartialJSON)
		case "message_stop":
			t.add(message, args)
			return message.StopReason, nil
		}
	}
	if failure, ok := errors.AsType[*anthropic.Error](stream.Err()); ok { // an error event, such as "overloaded"
		return "", refusalIn(failure.RawJSON())
	}
	return "", unfinished(events, stream.Err())
}

func (t *anthropicTurn) add(message anthropic.Message, args map[int64]*streamedArgs) {
	for i, block := range message.Content {
		if block.Type == "text" {
			t.reply.Text += block.Text
		}
		if block.Type == "tool_use" {
			call := transcript.Call{ID: block.ID, Alias: block.Name, Args: string(block.Input)}
			if sent := args[int64(i)]; sent != nil {
				call.Args = cmp.Or(sent.text(), call.Args)
			}
			if !addCall(&t.reply, call) {
				continue
			}
		}
		t.blocks = append(t.blocks, json.RawMessage(block.RawJSON()))
	}
	total, used := t.reply.Usage, message.Usage
	total.Input += used.InputTokens + used.CacheReadInputTokens + used.CacheCreationInputTokens
	total.Output += used.OutputTokens
	total.CachedInput += used.CacheReadInputTokens
	total.CacheCreation += used.CacheCreationInputTokens
}

func (t *anthropicTurn) end(stop anthropic.StopReason) (*transcript.Reply, error) {
	t.reply.Raw = encoded(t.blocks)
	if stop == "tool_use" && len(t.reply.Calls) == 0 {
		return nil, errLostCall
	}
	switch stop {
	case "tool_use", "end_turn": // proxies end a turn that has calls with end_turn
		t.reply.Ending = transcript.Complete
	case "stop_sequence": // it can fall within a call
		t.reply.Ending = transcript.Complete
		if len(t.reply.Calls) > 0 {
			t.reply.Ending = transcript.CutOff
		}
	case "max_tokens":
		t.reply.Ending = transcript.CutOff
	case "model_context_window_exceeded":
		return nil, refusalIn("the reply reached the end of the context window")
	case "refusal":
		t.reply.Ending = transcript.Declined
	default:
		return nil, fmt.Errorf("its stop_reason is %q", stop)
	}
	return &t.reply, nil
}

func anthropicMessage(role string, content json.RawMessage) anthropic.MessageParam {
	return param.Override[anthropic.MessageParam](encoded(object{"role": encoded(role), "content": content}))
}

// anthropicHistory gives the same bytes for the same past every time, since thinking blocks are signed over it.
func anthropicHistory(messages []message) []anthropic.MessageParam {
	textBlock := func(text string) object { return object{"type": encoded("text"), "text": encoded(text)} }
	var history []anthropic.MessageParam
	for _, m := range messages {
		if m.User != "" {
			history = append(history, anthropicMessage("user", encoded([]object{textBlock(m.User)})))
			continue
		}
		blocks, calls := replayParts(m, "tool_use", textBlock(m.Text))
		var results []object
		for i, call := range m.Calls {
			calls[i]["id"], calls[i]["name"], calls[i]["input"] = encoded(call.ID), encoded(replayableName(call)), json.RawMessage(replayableArgs(call))
			results = append(results, object{
				"type": encoded("tool_result"), "tool_use_id": encoded(call.ID), "content": encoded(call.Result), "is_error": fmt.Append(nil, call.Failed),
			})
		}
		blocks = slices.DeleteFunc(blocks, func(block object) bool {
			var text string
			return isType(block, "text") && json.Unmarshal(block["text"], &text) == nil && strings.TrimSpace(text) == ""
		})
		if len(blocks) > 0 {
			history = append(history, anthropicMessage("assistant", encoded(blocks)))
		}
		if len(results) > 0 {
			history = append(history, anthropicMessage("user", encoded(results)))
		}
	}
	return history
}
