package api

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/server/access"
)

// object is a JSON object of a request's, which keeps the first thing found wrong with it.
type object struct {
	path   string
	fields map[string]json.RawMessage
	err    *error
}

func badRequest(format string, args ...any) error {
	return access.Refuse(http.StatusBadRequest, format, args...)
}

// body reads the request's JSON object. A repeated key is refused, so that no two readers see different decisions.
func (e *exchange) body(nullIsEmpty bool) object {
	o := object{err: new(error)}
	raw, err := io.ReadAll(e.r.Body)
	switch raw = bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\ufeff"))); {
	case err != nil:
		*o.err = err
	case nullIsEmpty && string(raw) == "null":
	case jsontext.Value(raw).Kind() != '{':
		*o.err = badRequest("the body must be one JSON object")
	default:
		if err := jsonv2.Unmarshal(raw, &o.fields, jsontext.AllowInvalidUTF8(true)); err != nil {
			*o.err = badRequest("the body must be one JSON object, with no key twice (%s)", display.Summary(err.Error(), 200))
		}
	}
	return o
}

// only refuses any other field. Studio's routes ignore those, but on ours a misspelt one could change what is judged or asked.
func (o object) only(names ...string) object {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		o.refuse(!slices.Contains(names, name), display.Summary(name, 80), "be left out, or spelt as one of "+display.List(names, "and"))
	}
	return o
}

func (o object) Err() error { return *o.err }

func (o object) has(name string) bool { return o.fields[name] != nil }

func (o object) refuse(wrong bool, name, must string) {
	if wrong && *o.err == nil {
		*o.err = badRequest("%s%s must %s", o.path, name, must)
	}
}

// field reads an optional field. null is the wrong type for every one.
func field[T any](o object, name, kind string) T {
	var value T
	if raw := o.fields[name]; raw != nil {
		o.refuse(string(raw) == "null" || json.Unmarshal(raw, &value) != nil, name, "be "+kind)
	}
	return value
}

func (o object) text(name string) string { return field[string](o, name, "a string") }

func (o object) flag(name string) bool { return field[bool](o, name, "true or false") }

// word reads a string that must be there, trimmed.
func (o object) word(name string) string {
	word := strings.TrimSpace(o.text(name))
	o.refuse(word == "", name, "be a string that is not blank")
	return word
}

func (o object) count(name string, least int) int {
	kind := "a whole number of at least " + strconv.Itoa(least)
	number := field[float64](o, name, kind)
	o.refuse(o.has(name) && (number < float64(least) || number > 1<<40 || number != float64(int(number))), name, "be "+kind)
	return int(number)
}

func (o object) child(name string) object {
	return object{path: o.path + name + ".", fields: field[map[string]json.RawMessage](o, name, "an object"), err: o.err}
}

func (o object) children(name string) []object {
	var children []object
	for i, fields := range field[[]map[string]json.RawMessage](o, name, "a list of objects") {
		o.refuse(fields == nil, name, "be a list of objects")
		children = append(children, object{path: o.path + name + "[" + strconv.Itoa(i) + "].", fields: fields, err: o.err})
	}
	return children
}

// channel reads where people are to be told. Admission checks the rest.
func (o object) channel() *v1alpha1.ChannelRef {
	return field[*v1alpha1.ChannelRef](o, "channel", "an object such as {name, to, thread}")
}

func (e *exchange) query(name string) string { return strings.TrimSpace(e.r.URL.Query().Get(name)) }

// queryCount reads a whole number from the query.
func (e *exchange) queryCount(name string, least, fallback int) (int, error) {
	if e.query(name) == "" {
		return fallback, nil
	}
	number, err := strconv.Atoi(e.query(name))
	if err != nil || number < least {
		return 0, badRequest("%s must be a whole number of at least %d", name, least)
	}
	return number, nil
}
