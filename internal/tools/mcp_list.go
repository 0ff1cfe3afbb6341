package tools

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const maxInstructions = 16384

// list returns a server's tools before they are checked.
func (l *link) list(ctx context.Context) (listed Registry, err error) {
	_, err = l.use(ctx, func(session *mcp.ClientSession, _ bool) error {
		listed, err = l.listOn(ctx, session)
		return err
	})
	return listed, err
}

// listOn follows cursors until one is absent or comes again. The empty string is a cursor, though many servers mean "no more" by it.
func (l *link) listOn(ctx context.Context, session *mcp.ClientSession) (Registry, error) {
	listed := Registry{Instructions: display.Clip(l.endpoint.Load().Scrub(session.InitializeResult().Instructions), maxInstructions)}
	followed := map[string]bool{}
	for cursor := ""; ; {
		watched, exchange := observe(ctx, "")
		exchange.emptyCursor = len(followed) > 0 && cursor == ""
		_, err := session.ListTools(watched, &mcp.ListToolsParams{Cursor: cursor})
		answer := exchange.observed()
		if exchange.emptyCursor && answer.Error != nil {
			break
		}
		if err != nil {
			return Registry{}, err
		}
		page := cmp.Or(answer.Result, &wireResult{})
		for _, tool := range page.Tools {
			l.addTool(&listed, tool)
		}
		if len(listed.Tools)+len(listed.Skipped) > v1alpha1.MaxTools || len(followed) > v1alpha1.MaxTools {
			return Registry{}, trouble.New("TooManyTools", "the server lists more than the limit of %d tools or pages; have it serve fewer", v1alpha1.MaxTools)
		}
		cursor = gjson.ParseBytes(page.NextCursor).Str
		if page.NextCursor.Kind() != '"' || followed[cursor] {
			break
		}
		followed[cursor] = true
	}
	l.lastOK.Store(new(time.Now()))
	return listed, nil //nolint:nilerr // a server that refuses the empty cursor has no more pages
}

// addTool passes over a tool that is listed again just as before, as when pages overlap.
func (l *link) addTool(listed *Registry, sent jsontext.Value) {
	if sent.Kind() != '{' || sent.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return
	}
	tool := gjson.Parse(l.endpoint.Load().Scrub(string(sent)))
	entry := entryOf(tool)
	if tool.Get("execution.taskSupport").Str == "required" {
		skipped := v1alpha1.SkippedTool{Name: display.Summary(entry.Name, 128), Problem: "it runs only as an MCP task, which Holdpoint cannot start"}
		if !slices.Contains(listed.Skipped, skipped) {
			listed.Skipped = append(listed.Skipped, skipped)
		}
	} else if !slices.Contains(listed.Tools, entry) {
		listed.Tools = append(listed.Tools, entry)
	}
}

// entryOf reads a tool from the wire, since the SDK rounds large integers and reorders a schema's keys.
func entryOf(tool gjson.Result) v1alpha1.Tool {
	present := func(path string) string {
		if value := tool.Get(path); value.Type != gjson.Null {
			return value.Raw
		}
		return ""
	}
	rule := "_meta." + gjson.Escape(MetaRule)
	entry := v1alpha1.Tool{
		Name: tool.Get("name").Str, Description: tool.Get("description").Str, DeclaredRule: present(rule),
		InputSchema: mendInputSchema(present("inputSchema")), OutputSchema: present("outputSchema"),
		ReadOnlyHint: tool.Get("annotations.readOnlyHint").Bool(), IdempotentHint: tool.Get("annotations.idempotentHint").Bool(),
	}
	// The hint means nothing on a tool that only reads, and mcp-go sets it on every tool unless told otherwise.
	entry.DestructiveHint = tool.Get("annotations.destructiveHint").Bool() && !entry.ReadOnlyHint
	if extras, _ := sjson.Delete(tool.Get("{title,annotations,icons,_meta}").Raw, rule); extras != "{}" { // the path is sound
		entry.Extras = extras
	}
	return entry
}

// mendInputSchema reads what servers send for a tool with no arguments: no schema, a schema with
// no type, null for an empty list as Go writes it, and [] for an empty object as PHP does.
func mendInputSchema(schema string) string {
	if schema == "" {
		return anyObject
	}
	if !gjson.Parse(schema).IsObject() {
		return schema
	}
	// The paths are sound, so none of these fails.
	for _, keyword := range []string{"properties", "required"} {
		if sent := gjson.Get(schema, keyword).Raw; sent == "null" || (sent == "[]" && keyword == "properties") {
			schema, _ = sjson.Delete(schema, keyword)
		}
	}
	if !gjson.Get(schema, "type").Exists() {
		schema, _ = sjson.Set(schema, "type", "object")
	}
	return schema
}
