package tools

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
)

// schemas is keyed by a schema's text. lru.New fails only on a size below 1.
var schemas, _ = lru.New[string, *jsonschema.Schema](4096)

func compileSchema(text string) (*jsonschema.Schema, error) {
	if schema, ok := schemas.Get(text); ok {
		return schema, nil
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	makeDefaultsOptional(document)
	var firstErr error
	// A schema that names no draft is 2020-12 by the specification, but generators write older drafts without saying so.
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		schema, err := compileAs(draft, document)
		if err == nil {
			schemas.Add(text, schema)
			return schema, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

func compileAs(draft *jsonschema.Draft, document any) (*jsonschema.Schema, error) {
	const location = "holdpoint:///schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	// The default loader would follow a $ref to the manager's own files.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(compilePattern)
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// makeDefaultsOptional lets a required property be absent if it has a default. Zod lists such properties as required, and its servers fill them in.
func makeDefaultsOptional(document any) {
	if alternatives, isList := document.([]any); isList {
		for _, alternative := range alternatives {
			makeDefaultsOptional(alternative)
		}
	}
	schema, _ := document.(map[string]any)
	properties, _ := schema["properties"].(map[string]any)
	if required, isList := schema["required"].([]any); isList {
		schema["required"] = slices.DeleteFunc(required, func(name any) bool {
			property, _ := properties[fmt.Sprint(name)].(map[string]any)
			_, hasDefault := property["default"]
			_, tellsAlternativesApart := property["const"]
			return hasDefault && !tellsAlternativesApart
		})
	}
	for keyword, value := range schema {
		switch keyword {
		case "items", "additionalProperties", "prefixItems", "anyOf", "allOf", "oneOf":
			makeDefaultsOptional(value)
		case "properties", "$defs", "definitions":
			named, _ := value.(map[string]any)
			makeDefaultsOptional(slices.Collect(maps.Values(named)))
		}
	}
}

// pattern is an ECMAScript expression, as JSON Schema wants; Go's own have no look-ahead.
type pattern struct{ *regexp2.Regexp }

func compilePattern(source string) (jsonschema.Regexp, error) {
	compiled, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = 250 * time.Millisecond
	return pattern{compiled}, nil
}

func (p pattern) MatchString(text string) bool {
	matched, err := p.Regexp.MatchString(text)
	return err == nil && matched
}

// CheckSchema refuses a schema that cannot be used.
func CheckSchema(text string) error {
	if _, err := compileSchema(text); err != nil {
		return errors.New(flatten(err))
	}
	return nil
}

// CheckArgs refuses arguments that do not fit a tool's schema.
func CheckArgs(tool *v1alpha1.Tool, args policy.Args) error {
	if err := validate(tool.InputSchema, args.Value); err != nil {
		return fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
	}
	return nil
}

// validate checks decoded JSON, with its numbers as json.Number, against a schema.
func validate(schemaText string, value any) error {
	schema, err := compileSchema(schemaText)
	if err == nil {
		err = schema.Validate(value)
	}
	if err != nil {
		return errors.New(flatten(err))
	}
	return nil
}

func validateText(schemaText, text string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	return validate(schemaText, value)
}

// flatten turns the library's tree of causes into one line, without its heading.
func flatten(err error) string {
	lines := strings.Split(err.Error(), "\n")
	if len(lines) > 1 {
		lines = lines[1:]
	}
	for i, line := range lines {
		lines[i] = strings.TrimPrefix(strings.TrimLeft(line, " -"), "at '': ")
	}
	return display.Summary(strings.Join(lines, "; "), 1024)
}
