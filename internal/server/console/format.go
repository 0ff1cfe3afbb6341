package console

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Every text that a model, tool or user controls goes through line or text.
// templ then escapes it, and nothing is ever read as Markdown.
var (
	line = display.Line
	text = display.Text
)

// sentence ends a message with a full stop. Its first letter stays, since that may be a name's.
func sentence(message string) string { return strings.TrimSuffix(line(message), ".") + "." }

func iso(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func left(until time.Time) string { return display.Span(time.Until(until)) + " left" }

// took writes how long a step lasted, to the millisecond while that matters.
func took(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	}
	return display.Span(d)
}

// label gives a phase or an outcome in plain words.
func label[T ~string](state T) string {
	if words, ok := map[T]string{"TimedOut": "Timed out", "Unknown": "Outcome unknown", "Invalid": "Bad arguments"}[state]; ok {
		return words
	}
	return string(state)
}

// tone picks a badge's colour. Its words always say the same.
func tone[T ~string](state T) string {
	switch state {
	case "Approved", "Answered", "Succeeded", "none":
		return "good"
	case "Pending", "Waiting", "Suspended", "Unknown", "Undelivered", "required":
		return "wait"
	case "Rejected", "Failed", "Refused", "Denied", "Invalid", "denied":
		return "bad"
	}
	return "plain"
}

var requestPath = v1alpha1.ConsolePath

func runPath(namespace, name string) string { return "/runs/" + namespace + "/" + name }

func agentID(agent *v1alpha1.Agent) string { return agent.Namespace + "/" + agent.Name }

func livePath(resource, namespace, name string) string {
	return "/live?" + url.Values{"of": {resource + "/" + namespace + "/" + name}}.Encode()
}

const pageSize = 25

// pager is one page of a list, with links that keep the rest of the query.
type pager struct {
	From, To, Total int
	Previous, Next  string
}

func paginate[T any](v *visit, key string, items []T) ([]T, pager) {
	last := max(1, (len(items)+pageSize-1)/pageSize)
	number, _ := strconv.Atoi(v.param(key)) // anything else is the first page
	number = min(max(number, 1), last)
	link := func(to int) string {
		if to < 1 || to > last {
			return ""
		}
		query := v.r.URL.Query()
		query.Set(key, strconv.Itoa(to))
		return v.r.URL.Path + "?" + query.Encode()
	}
	p := pager{From: (number - 1) * pageSize, To: min(number*pageSize, len(items)), Total: len(items), Previous: link(number - 1), Next: link(number + 1)}
	return items[p.From:p.To], p
}

// filter narrows a list of requests or runs.
type filter struct {
	Search, Phase, Namespace string
	Phases, Namespaces       []string
}

func (v *visit) filter(phases ...string) filter {
	return filter{Search: v.param("q"), Phase: v.param("phase"), Namespace: v.param("namespace"), Phases: phases}
}

func (f *filter) isSet() bool { return f.Search != "" || f.Phase != "" || f.Namespace != "" }

// passes also notes the namespace, to offer it in the filter's own list.
func (f *filter) passes(namespace, phase string, texts ...string) bool {
	if i, found := slices.BinarySearch(f.Namespaces, namespace); !found {
		f.Namespaces = slices.Insert(f.Namespaces, i, namespace)
	}
	if (f.Phase != "" && f.Phase != phase) || (f.Namespace != "" && f.Namespace != namespace) {
		return false
	}
	search := strings.ToLower(f.Search)
	return search == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}
