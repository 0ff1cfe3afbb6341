package tools

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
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
	if result.Content.Kind() != '[' {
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
	return cmp.Or(strings.Join(parts, "\n"), string(result.StructuredContent))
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
