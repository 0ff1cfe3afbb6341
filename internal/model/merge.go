package model

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// mergedValue adds up the deltas of one JSON value in a Chat Completions stream. Reasoning comes as a string (DeepSeek), a list
// of details (OpenRouter), a list of blocks (LiteLLM) or parts of the content (Mistral), and must go back as it would have come whole.
type mergedValue struct {
	text    strings.Builder
	items   []*mergedValue
	members map[string]*mergedValue
	// other is the latest value that is not put together from pieces.
	other string
}

// textFields are the members whose strings come in pieces. Any other string, such as a type or a signature, comes whole.
var textFields = []string{"content", "refusal", "reasoning", "reasoning_content", "reasoning_text", "text", "summary", "thinking"}

func (v *mergedValue) addMembers(delta gjson.Result, except ...string) {
	if !delta.IsObject() {
		return
	}
	if v.members == nil {
		v.members = map[string]*mergedValue{}
	}
	signs := delta.Get("signature").Str != ""
	delta.ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null || slices.Contains(except, key.Str) {
			return true
		}
		if v.members[key.Str] == nil {
			v.members[key.Str] = &mergedValue{}
		}
		member := v.members[key.Str]
		// LiteLLM sends a block's whole text again with its signature.
		if !signs || value.Str == "" || value.Str != member.text.String() {
			member.add(key.Str, value)
		}
		return true
	})
}

func (v *mergedValue) add(name string, delta gjson.Result) {
	isPiece := delta.Type == gjson.String && delta.Str != "" && slices.Contains(textFields, name)
	switch {
	case isPiece && len(v.items) > 0:
		v.addItem(textPart(delta.Str))
	case isPiece:
		v.text.WriteString(delta.Str)
	case delta.IsObject():
		v.addMembers(delta)
	case delta.IsArray() && len(delta.Array()) > 0:
		if v.text.Len() > 0 {
			v.addItem(textPart(v.text.String()))
			v.text.Reset()
		}
		for _, item := range delta.Array() {
			v.addItem(item)
		}
	case v.other == "" || delta.Raw != `""`:
		v.other = delta.Raw
	}
}

func textPart(text string) gjson.Result {
	return gjson.ParseBytes(encoded(map[string]string{"type": "text", "text": text}))
}

func (v *mergedValue) addItem(delta gjson.Result) {
	if count := len(v.items); count > 0 && v.items[count-1].isContinuedBy(delta) {
		v.items[count-1].addMembers(delta)
		return
	}
	item := &mergedValue{}
	item.add("", delta)
	isPiece := slices.ContainsFunc(textFields, func(name string) bool { return delta.Get(name).Exists() }) && delta.Get("signature").Str == ""
	// A sealed item comes whole, and may come twice.
	if isPiece || !slices.ContainsFunc(v.items, func(earlier *mergedValue) bool { return string(earlier.encode()) == string(item.encode()) }) {
		v.items = append(v.items, item)
	}
}

// isContinuedBy reports whether delta is more of this item: it has the same type and index, and neither is sealed.
func (v *mergedValue) isContinuedBy(delta gjson.Result) bool {
	member := func(name string) string {
		if found := v.members[name]; found != nil {
			return gjson.Parse(found.other).String()
		}
		return ""
	}
	sealed := member("signature") != "" || member("data") != "" || delta.Get("data").Str != ""
	return member("type") != "" && !sealed && member("type") == delta.Get("type").Str && member("index") == delta.Get("index").String()
}

func (v *mergedValue) object() object {
	whole := object{}
	for name, member := range v.members {
		whole[name] = member.encode()
	}
	return whole
}

func (v *mergedValue) encode() json.RawMessage {
	switch {
	case len(v.items) > 0:
		var items []json.RawMessage
		for _, item := range v.items {
			items = append(items, item.encode())
		}
		return encoded(items)
	case v.text.Len() > 0:
		return encoded(v.text.String())
	case v.members != nil:
		return encoded(v.object())
	}
	return json.RawMessage(v.other)
}
