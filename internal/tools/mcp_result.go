package tools

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func replyOf(result *wireResult) Reply {
	if result.ResultType == "input_required" {
		return Reply{Status: Failed, Text: "The tool asked for more input in the middle of the call, which an approved call cannot give."}
	}
	reply := Reply{Status: Succeeded, MCP: &result.MCPResult}
	if result.IsError {
		reply.Status = Failed
	}
	if string(result.StructuredContent) == "null" {
		result.StructuredContent = nil
	}
	result.Error = nil // no member of a result
	switch result.Content.Kind() {
	case '[':
	case '"':
		result.Content = fmt.Appendf(nil, `[{"type":"text","text":%s}]`, result.Content)
	case '{':
		result.Content = fmt.Appendf(nil, "[%s]", result.Content)
	default:
		result.Content = jsontext.Value("[]")
	}
	reply.structured = string(result.StructuredContent)
	return reply
}

// textOf gives a result as a model reads it.
func textOf(result *transcript.MCPResult) string {
	if result.Error != nil {
		return fmt.Sprintf("MCP error %d: %s", result.Error.Code, result.Error.Message)
	}
	var parts []string
	for _, content := range gjson.ParseBytes(result.Content).Array() {
		parts = append(parts, contentText(content))
	}
	if structured := gjson.ParseBytes(result.StructuredContent); structured.Exists() && !isRestated(structured, parts) {
		parts = append(parts, structured.Raw)
	}
	return strings.Join(parts, "\n")
}

// isRestated reports whether a result's text says all that its structure says. Servers often wrap the text, or a list of the parts, in one member.
func isRestated(structured gjson.Result, parts []string) bool {
	says := func(text string, value gjson.Result) bool {
		return (value.Type == gjson.String && value.Str == text) || (gjson.Valid(text) && reflect.DeepEqual(gjson.Parse(text).Value(), value.Value()))
	}
	candidates := []gjson.Result{structured}
	if members := structured.Map(); len(members) == 1 {
		candidates = slices.AppendSeq(candidates, maps.Values(members))
	}
	return slices.ContainsFunc(candidates, func(value gjson.Result) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return says(part, value) }) ||
			(value.IsArray() && len(parts) > 0 && slices.EqualFunc(parts, value.Array(), says))
	})
}

// contentText says what a part was when it cannot be given as text.
func contentText(content gjson.Result) string {
	switch content.Get("type").Str {
	case "text":
		return content.Get("text").Str
	case "resource_link":
		return fmt.Sprintf("[link to %s]", content.Get("uri").Str)
	case "image", "audio":
		size := base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(content.Get("data").Str, "=")))
		return fmt.Sprintf("[%s of %d bytes, not shown]", content.Get("mimeType").Str, size)
	}
	return cmp.Or(content.Get("resource.text").Str, "[binary content, not shown]")
}

func tooLargeToPass(result *transcript.MCPResult) bool {
	return max(len(result.Content)+len(result.Meta), len(result.StructuredContent)) > v1alpha1.MaxResultBytes
}

// fitToPass reports whether a result can go on to a client as it is. One that cannot goes as scrubbed text.
func fitToPass(result *transcript.MCPResult, endpoint *egress.Endpoint) bool {
	parts := []jsontext.Value{result.Content, result.StructuredContent, result.Meta}
	if result.Error != nil {
		parts[0], _ = json.Marshal(result.Error) // it was just decoded
	}
	for _, part := range parts {
		if !utf8.Valid(part) {
			return false
		}
		if endpoint.HasSecrets() && len(part) > 0 {
			plain := part.Clone() // with each character spelt one way, as a scrubber expects
			if plain.Format(jsontext.AllowDuplicateNames(true)) != nil || endpoint.Scrub(string(plain)) != string(plain) {
				return false
			}
		}
	}
	return true
}
