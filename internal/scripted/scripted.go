// Package scripted stands in for a language model in the demo, the tests and the
// benchmarks. It speaks a provider's wire format and refuses what the provider
// refuses, but a function writes its replies.
package scripted

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Conversation is what the model was sent.
type Conversation struct {
	Instructions string
	Prompt       string
	// Tools are the names on offer.
	Tools []string
	// Turns are the model's earlier replies to Prompt.
	Turns []Turn
	// Earlier is the conversation before Prompt, a line for each message, call and result.
	Earlier []string

	// Reasoning is the thinking that has come back, of every turn.
	Reasoning []string

	lines []string
}

func (c *Conversation) addPrompt(text string) {
	c.Prompt, c.Turns, c.Earlier = text, nil, slices.Clone(c.lines)
	c.lines = append(c.lines, "user: "+text)
}

// addTool refuses what any of the providers refuses in a schema, since a proxy for one API may serve another's models.
func (c *Conversation) addTool(name string, schema json.RawMessage) error {
	var root struct {
		Type                            string
		Properties, AnyOf, OneOf, AllOf json.RawMessage
	}
	_ = json.Unmarshal(schema, &root) // what cannot be read has no type
	refused := root.Properties == nil || root.AnyOf != nil || root.OneOf != nil || root.AllOf != nil || lookAround.Match(schema)
	if !toolName.MatchString(name) || slices.Contains(c.Tools, name) || root.Type != "object" || refused {
		return fmt.Errorf("invalid tool %q", name)
	}
	c.Tools = append(c.Tools, name)
	return nil
}

// reader checks what every provider does: each call has an id of its own, and then one result, in order.
type reader struct {
	Conversation
	ids, unanswered []string
	err             error
}

func (r *reader) refuse(wrong bool, format string, args ...any) {
	if wrong && r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *reader) answered() {
	r.refuse(len(r.unanswered) > 0, "each tool call must be followed by its result: %v", r.unanswered)
}

func (r *reader) user(text string) {
	r.answered()
	r.addPrompt(text)
}

func (r *reader) assistant() {
	r.answered()
	r.Turns = append(r.Turns, Turn{})
}

func (r *reader) text(text string) {
	if text != "" {
		r.lines = append(r.lines, "assistant: "+text)
	}
}

// call refuses arguments that are not JSON, as vLLM and Ollama do.
func (r *reader) call(call Call) {
	r.refuse(call.ID == "" || slices.Contains(r.ids, call.ID) || !toolName.MatchString(call.Name) || !json.Valid([]byte(call.Args)),
		"invalid tool call %q: its id, name or arguments", call.ID)
	r.ids, r.unanswered, r.lines = append(r.ids, call.ID), append(r.unanswered, call.ID), append(r.lines, "call: "+call.Name)
	turn := &r.Turns[len(r.Turns)-1]
	turn.Calls = append(turn.Calls, call)
}

func (r *reader) result(id, text string) {
	if r.refuse(len(r.unanswered) == 0 || r.unanswered[0] != id, "the result for %q answers no call, or is out of order", id); r.err != nil {
		return
	}
	turn := &r.Turns[len(r.Turns)-1]
	r.unanswered, turn.Results, r.lines = r.unanswered[1:], append(turn.Results, text), append(r.lines, "result: "+text)
}

var (
	toolName   = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	lookAround = regexp.MustCompile(`"pattern":"[^"]*\(\?[=!]`)
)

// Turn is an earlier reply, with the result of each of its calls.
type Turn struct {
	Calls   []Call
	Results []string
}

// LastResults gives the results of the latest turn.
func (c Conversation) LastResults() []string {
	if len(c.Turns) == 0 {
		return nil
	}
	return c.Turns[len(c.Turns)-1].Results
}

// Call is a tool call. ID is sent as it is, even when empty.
type Call struct{ ID, Name, Args string }

// Reply is the model's next turn.
type Reply struct {
	Text  string
	Calls []Call
	// Thinking comes first, signed, on the APIs that have it. It must come back unchanged.
	Thinking string
	// Midway is called in a stream, once the first word of Text is sent.
	Midway func()
	// CutOff ends the reply as the token limit does.
	CutOff bool
	// Declined ends it as a content filter does.
	Declined bool
	// Instead answers in the model's place, to play a provider's faults.
	Instead http.HandlerFunc
}

// Model is an http.Handler.
type Model struct {
	Script func(Conversation) Reply
	// APIKey, if set, must come with each request.
	APIKey string
}

// ServeHTTP implements http.Handler.
func (m Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api, known := map[string]func([]byte, http.Header) (*reader, writer){
		"/v1/chat/completions": readChat, "/v1/responses": readResponses, "/v1/messages": readMessages,
	}[r.URL.Path]
	if r.Method != http.MethodPost || !known {
		Refuse(w, http.StatusNotFound, "Invalid URL ("+r.Method+" "+r.URL.Path+")")
		return
	}
	sent, want := r.Header.Get("Authorization"), "Bearer "+m.APIKey
	if r.URL.Path == "/v1/messages" {
		sent, want = r.Header.Get("X-Api-Key"), m.APIKey
	}
	if m.APIKey != "" && sent != want {
		Refuse(w, http.StatusUnauthorized, "Incorrect API key provided: "+sent)
		return
	}
	body, _ := io.ReadAll(r.Body) // what is cut off is refused below
	request, write := api(body, r.Header)
	if request.answered(); request.err != nil {
		Refuse(w, http.StatusBadRequest, request.err.Error())
		return
	}
	if reply := m.Script(request.Conversation); reply.Instead != nil {
		reply.Instead(w, r)
	} else {
		write(w, reply)
	}
}

// writer sends a reply in one API's form.
type writer func(http.ResponseWriter, Reply)

// event sends one server-sent event, named for its type if it has one.
func event(w http.ResponseWriter, data object) {
	w.Header().Set("Content-Type", "text/event-stream")
	if name, ok := data["type"]; ok {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	text, _ := json.Marshal(data) // our own objects always encode
	fmt.Fprintf(w, "data: %s\n\n", text)
	_ = http.NewResponseController(w).Flush() // the client has gone
}

// words sends a reply's text a word at a time.
func (r Reply) words(send func(string)) {
	for i, word := range strings.SplitAfter(r.Text, " ") {
		if word != "" {
			send(word)
		}
		if i == 0 && r.Midway != nil {
			r.Midway()
		}
	}
}

// halves splits arguments in two, as a stream does.
func halves(args string) []string {
	runes := []rune(args)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

// Refuse answers with a provider's error.
func Refuse(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, object{"type": "error", "error": object{"message": message, "type": "invalid_request_error", "param": nil, "code": nil}})
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
