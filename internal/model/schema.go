package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// This file makes the copy of a tool's schema that a model is shown. One schema that a provider refuses fails every request.
// The copy is the same for every API, since any API may be a proxy's. The gate checks arguments against the original.

const plainSchema = `{"type":"object","properties":{}}`

// tools returns the tools as they are sent.
func (r request) tools() []transcript.Tool {
	tools := slices.Clone(r.Start.Tools)
	for i := range tools {
		tool := &tools[i]
		if slices.Contains(r.PlainTools, tool.Alias) {
			tool.Description = strings.TrimSpace(tool.Description + "\n\nThe arguments must fit this JSON Schema: " + string(tool.Schema))
			tool.Schema = json.RawMessage(plainSchema)
		} else {
			tool.Schema = json.RawMessage(portableRoot(gjson.ParseBytes(tool.Schema)))
		}
	}
	return tools
}

// members is a JSON object that keeps its order, which is the order in which a model writes the arguments.
type members struct{ keys, texts []string }

func (m *members) add(key, value string) {
	if !slices.Contains(m.keys, key) {
		m.keys = append(m.keys, key)
		m.texts = append(m.texts, string(encoded(key))+":"+value)
	}
}

func (m *members) String() string { return "{" + strings.Join(m.texts, ",") + "}" }

var (
	combinators = []string{"anyOf", "oneOf", "allOf"}
	// notAtRoot are what Anthropic or OpenAI refuses at the top of a schema.
	notAtRoot = append([]string{"enum", "not", "const", "$ref"}, combinators...)
)

// portableRoot returns an object's schema that has properties, among them those of each alternative that it loses.
func portableRoot(schema gjson.Result) string {
	var root, properties members
	addProperties(&properties, schema, schema, 0)
	schema.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "properties" {
			root.add(key.Str, properties.String())
		} else if !slices.Contains(notAtRoot, key.Str) {
			addKeyword(&root, key.Str, value)
		}
		return true
	})
	root.add("properties", properties.String())
	return root.String()
}

func addProperties(properties *members, root, schema gjson.Result, depth int) {
	const deepest = 3 // a $ref can lead in a circle
	if depth > deepest {
		return
	}
	schema.Get("properties").ForEach(func(name, property gjson.Result) bool {
		properties.add(name.Str, portable(property))
		return true
	})
	if pointer, local := strings.CutPrefix(schema.Get(gjson.Escape("$ref")).Str, "#/"); local {
		target := root
		for name := range strings.SplitSeq(pointer, "/") {
			target = target.Get(gjson.Escape(name))
		}
		addProperties(properties, root, target, depth+1)
	}
	for _, combinator := range combinators {
		for _, alternative := range schema.Get(combinator).Array() {
			addProperties(properties, root, alternative, depth+1)
		}
	}
}

func portable(schema gjson.Result) string {
	if schema.IsArray() {
		var alternatives []string
		for _, alternative := range schema.Array() {
			alternatives = append(alternatives, portable(alternative))
		}
		return "[" + strings.Join(alternatives, ",") + "]"
	}
	if !schema.IsObject() {
		return schema.Raw
	}
	var copied members
	schema.ForEach(func(key, value gjson.Result) bool {
		addKeyword(&copied, key.Str, value)
		return true
	})
	if strings.Contains(schema.Get("type").Raw, `"array"`) { // OpenAI refuses an array with no items
		copied.add("items", "{}")
	}
	return copied.String()
}

func addKeyword(schema *members, keyword string, value gjson.Result) {
	switch keyword {
	case "$schema": // Anthropic reads every schema as draft 2020-12
	case "pattern":
		if isPortablePattern(value.Str) {
			schema.add(keyword, value.Raw)
		}
	case "exclusiveMinimum", "exclusiveMaximum":
		if !value.IsBool() { // as in draft 4
			schema.add(keyword, value.Raw)
		}
	case "items":
		if value.IsArray() { // a tuple of draft 7
			schema.add(keyword, `{"anyOf":`+portable(value)+`}`)
		} else {
			schema.add(keyword, portable(value))
		}
	case "anyOf", "oneOf", "allOf", "prefixItems", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else":
		schema.add(keyword, portable(value))
	case "properties", "patternProperties", "$defs", "definitions":
		var named members
		value.ForEach(func(name, member gjson.Result) bool {
			if keyword != "patternProperties" || isPortablePattern(name.Str) {
				named.add(name.Str, portable(member))
			}
			return true
		})
		schema.add(keyword, named.String())
	default:
		schema.add(keyword, value.Raw)
	}
}

// isPortablePattern is false for look-around and back-references, which Go lacks as providers do, and for Unicode classes, which OpenAI lacks.
func isPortablePattern(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil && !strings.Contains(strings.ToLower(pattern), `\p`)
}
