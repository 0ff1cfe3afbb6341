package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/transcript"
)

// addCall adds a call to a reply, and reports whether the call is new. Some
// servers send one call twice, and the same id, name and arguments are one call.
func addCall(reply *transcript.Reply, call transcript.Call) (isNew bool) {
	call.Args = unwrapArgs(call.Args)
	if slices.ContainsFunc(reply.Calls, func(earlier transcript.Call) bool {
		sameID := earlier.ID == call.ID || earlier.ID == "" || call.ID == ""
		return sameID && earlier.Alias == call.Alias && sameArgs(earlier.Args, call.Args)
	}) {
		return false
	}
	reply.Calls = append(reply.Calls, call)
	return true
}

func sameArgs(a, b string) bool { return a == b || comparableArgs(a) == comparableArgs(b) }

func comparableArgs(args string) string {
	value := jsontext.Value(cmp.Or(args, "{}"))
	if value.Format(jsontext.ReorderRawObjects(true)) != nil {
		return args
	}
	return string(value)
}

// unwrapArgs undoes a proxy's second encoding of an object as a string.
func unwrapArgs(args string) string {
	value := gjson.Parse(args)
	if value.Type == gjson.String && gjson.Valid(args) && isWholeObject(value.Str) {
		return value.Str
	}
	return args
}

// argumentsOf also takes arguments that a server sent as an object, in place of the object's text.
func argumentsOf(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return value.Raw
	}
	return value.String()
}

func isWholeObject(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && gjson.Valid(text)
}

// streamedArgs puts a call's arguments together. Most servers send consecutive pieces. Others send
// all that there is so far each time, send the whole again at the end, or add "{}" before or after.
type streamedArgs struct {
	joined strings.Builder
	// latest is the last piece that was not empty. cumulative is true while each piece has begun with the piece before.
	latest     string
	cumulative bool
}

func (a *streamedArgs) add(piece string) {
	if piece == "" {
		return
	}
	a.cumulative = a.latest == "" || (a.cumulative && strings.HasPrefix(piece, a.latest))
	a.latest = piece
	a.joined.WriteString(piece)
}

// text returns the arguments. If the pieces make no sense in any of those ways, it returns them joined, and the gate refuses that.
func (a *streamedArgs) text() string {
	joined := a.joined.String()
	if !strings.HasSuffix(strings.TrimSpace(joined), "}") || gjson.Valid(joined) {
		return joined
	}
	if a.cumulative && isWholeObject(a.latest) {
		return a.latest
	}
	only := "{}"
	for decoder := jsontext.NewDecoder(strings.NewReader(joined)); decoder.InputOffset() < int64(len(strings.TrimRight(joined, " \t\r\n"))); {
		value, err := decoder.ReadValue()
		switch next := string(value); {
		case err != nil:
			return joined
		case only == "{}":
			only = next
		case next != "{}" && !sameArgs(only, next):
			return joined
		}
	}
	return only
}
