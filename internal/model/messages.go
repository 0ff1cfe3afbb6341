package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// shortResultBytes is how much is kept of a result that is left out of a full context.
const shortResultBytes = 200

// message is a Message, with the provider's own form of it if that form is to go back.
type message struct {
	v1alpha1.Message
	raw json.RawMessage
}

// allMessages returns the whole conversation, before any adjustment.
func (r request) allMessages() []message {
	var messages []message
	for _, past := range r.Start.History {
		m := message{Message: past.Message}
		if past.API == r.api && past.Model == r.model {
			m.raw = past.Raw
		}
		messages = append(messages, m)
	}
	messages = append(messages, message{Message: v1alpha1.Message{User: r.Input}})
	for _, turn := range r.Turns {
		m := message{Message: turn.ForModel(r.Start.MaxResultBytes).Message}
		if turn.API == r.api {
			m.raw = turn.Raw
		}
		messages = append(messages, m)
	}
	return messages
}

// messages returns the conversation as it is sent.
func (r request) messages() []message {
	messages := r.allMessages()
	results := 0
	for i := range messages {
		m := &messages[i]
		if i < r.ReasoningFrom {
			m.raw = nil
		}
		m.Calls = slices.Clone(m.Calls)
		for j := range m.Calls {
			call := &m.Calls[j]
			if results < r.OmittedResults {
				call.Result = shortResult(call.Result)
			}
			if r.ShortCallIDs {
				call.ID = shortID(call.ID)
			}
			results++
		}
	}
	if r.ResumeAt > 0 {
		messages = slices.Insert(messages, min(r.ResumeAt, len(messages)), message{Message: v1alpha1.Message{User: "Go on with the task."}})
	}
	return messages[min(r.OmittedMessages, len(r.Start.History)):]
}

func shortResult(result string) string {
	const note = "\n[The rest of this result was left out, because the context is full.]"
	if len(result) <= shortResultBytes+len(note) {
		return result
	}
	return transcript.Prefix(result, shortResultBytes) + note
}

// shortID returns nine letters or digits, which is all that Mistral takes as a call's id.
func shortID(id string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:9] }

// replayParts returns the parts of a turn as the provider sent them, or else made
// from its text, and among them a part of callType for each of its calls to fill in.
func replayParts(m message, callType string, text object) (parts, calls []object) {
	if json.Unmarshal(m.raw, &parts) != nil && m.Text != "" {
		parts = []object{text}
	}
	// A turn with too many calls is replayed with only its first calls, and a call that has no result would be refused.
	parts = slices.DeleteFunc(parts, func(part object) bool {
		if !isType(part, callType) {
			return false
		}
		if len(calls) == len(m.Calls) {
			return true
		}
		calls = append(calls, part)
		return false
	})
	for len(calls) < len(m.Calls) {
		call := object{"type": encoded(callType)}
		parts = append(parts, call)
		calls = append(calls, call)
	}
	return parts, calls
}

// object is a provider's JSON, of which we change a few fields and keep the rest as it came.
type object = map[string]json.RawMessage

// encoded is for values made of strings and valid JSON, which always encode.
func encoded[T string | map[string]string | object | []object | []json.RawMessage](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func isType(o object, name string) bool { return string(o["type"]) == `"`+name+`"` }
