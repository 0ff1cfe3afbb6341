package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// maxWireBytes allows for a result that is sent twice, as text and as structure, and escaped.
const maxWireBytes = 6 * v1alpha1.MaxResultBytes

// exchange is the HTTP side of one tools/call or tools/list. The SDK hides three things
// that the gate's promises need: the exact bytes out, the status, and the exact bytes in.
type exchange struct {
	// args is empty for a list.
	args string
	// emptyCursor is true for a list whose cursor is "", which the SDK would leave out.
	emptyCursor bool

	mu      sync.Mutex
	started bool
	seen    observed
}

// observed is what came back.
type observed struct {
	status     int
	refusal    *httpRefusal
	overflowed bool
	ID         jsontext.Value `json:"id"`
	Result     *wireResult    `json:"result"`
	Error      *jsonrpc.Error `json:"error"`
}

type wireResult struct {
	transcript.MCPResult
	ResultType string           `json:"resultType"`
	Tools      []jsontext.Value `json:"tools"`
	NextCursor jsontext.Value   `json:"nextCursor"`
}

type exchangeKey struct{}

func observe(ctx context.Context, args string) (context.Context, *exchange) {
	e := &exchange{args: args}
	return context.WithValue(ctx, exchangeKey{}, e), e
}

func (e *exchange) observed() observed {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.seen
}

func (e *exchange) note(change func(*observed)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.seen)
}

// RoundTrip implements http.RoundTripper for the link's session. A reply that the SDK cannot
// use is an error for that request alone: given it, the SDK would fail the calls of other runs too.
func (l *link) RoundTrip(request *http.Request) (response *http.Response, err error) {
	e, ok := request.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		e = &exchange{}
	}
	first := e.start()
	if first && e.args != "" {
		if request, err = e.restoreArgs(request); err != nil {
			return nil, err
		}
	}
	if first && e.emptyCursor {
		if request, err = withBody(request, func(body []byte) ([]byte, error) { return sjson.SetBytes(body, "params.cursor", "") }); err != nil {
			return nil, err
		}
	}
	noteRefusal(request, nil)
	if response, err = l.send(request, e.args == ""); err != nil {
		return nil, err
	}
	if first {
		e.note(func(o *observed) { o.status = response.StatusCode })
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxWireBytes)
	switch accepted, kind := response.StatusCode < http.StatusMultipleChoices, response.Header.Get("Content-Type"); {
	case accepted && e.args == "" && isNotification(request):
		// Servers answer one with 200 and null, {}, text or even an error, where the protocol wants 202 and nothing.
		_ = response.Body.Close() // nothing in it matters
		response.StatusCode = http.StatusAccepted
		response.Body = http.NoBody
	case accepted && strings.HasPrefix(kind, "text/event-stream"):
		response.Body = &events{exchange: e, Closer: response.Body, lines: bufio.NewReaderSize(response.Body, 16<<10)}
	case request.Method == http.MethodPost && (!accepted || strings.HasPrefix(kind, "application/json")):
		if err := e.takeBody(request, response); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// send follows the one redirect that is harmless and common: from /mcp to /mcp/, or back. Only a request that mayRepeat learns of it.
func (l *link) send(request *http.Request, mayRepeat bool) (*http.Response, error) {
	if path := l.redirectedPath.Load(); path != nil {
		request = request.Clone(request.Context())
		request.URL.Path = *path
		return l.endpoint.Load().RoundTrip(request)
	}
	response, err := l.endpoint.Load().RoundTrip(request)
	if err != nil || !mayRepeat || request.GetBody == nil {
		return response, err
	}
	// Only the path counts. Behind a proxy, a server often has its own scheme and host wrong.
	location, err := response.Location()
	if err != nil || location.Path == request.URL.Path || strings.TrimSuffix(location.Path, "/") != strings.TrimSuffix(request.URL.Path, "/") {
		return response, nil //nolint:nilerr // it is no redirect
	}
	_ = response.Body.Close() // nothing in it matters
	l.redirectedPath.Store(&location.Path)
	request = request.Clone(request.Context())
	if request.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return l.send(request, false)
}

func isNotification(request *http.Request) bool {
	if request.GetBody == nil {
		return false
	}
	body, err := request.GetBody()
	if err != nil {
		return false
	}
	message, _ := io.ReadAll(body) // it is in memory
	return strings.HasPrefix(gjson.GetBytes(message, "method").Str, "notifications/")
}

// start is true for the request itself. Later ones under its context cancel or resume it.
func (e *exchange) start() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := !e.started
	e.started = true
	return first
}

// restoreArgs puts back the white space that the SDK took out of the arguments.
func (e *exchange) restoreArgs(request *http.Request) (*http.Request, error) {
	const key = `"arguments":`
	compact := bytes.NewBufferString(key)
	if err := json.Compact(compact, []byte(e.args)); err != nil || compact.Len() == len(key)+len(e.args) {
		return request, err
	}
	return withBody(request, func(body []byte) ([]byte, error) {
		return bytes.Replace(body, compact.Bytes(), []byte(key+e.args), 1), nil
	})
}

func withBody(request *http.Request, change func([]byte) ([]byte, error)) (*http.Request, error) {
	body, err := io.ReadAll(request.Body)
	if err == nil {
		body, err = change(body)
	}
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return request, nil
}

func (e *exchange) takeBody(request *http.Request, response *http.Response) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return e.failed(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := &httpRefusal{status: response.StatusCode, header: response.Header, body: string(body)}
		e.note(func(o *observed) { o.refusal = refusal })
		noteRefusal(request, refusal)
	}
	body = e.take(body)
	message, _ := jsonrpc.DecodeMessage(body)
	answer, isAnswer := message.(*jsonrpc.Response)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices && (!isAnswer || answer.Error == nil):
		return errors.New("HTTP " + response.Status)
	case !isAnswer && response.StatusCode == http.StatusOK && len(body) > 0:
		return errors.New("its answer is not JSON-RPC")
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func (e *exchange) failed(err error) error {
	if egress.TooLarge(err) {
		e.note(func(o *observed) { o.overflowed = true })
	}
	return err
}

// take keeps a message if it is the answer, and gives what the SDK is to see in its place.
func (e *exchange) take(message []byte) []byte {
	var answer observed
	if jsonv2.Unmarshal(message, &answer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil ||
		(answer.Result == nil && answer.Error == nil) {
		return message
	}
	e.note(func(o *observed) { o.Result, o.Error = answer.Result, answer.Error })
	switch {
	case answer.Error != nil:
	case e.args != "": // decoding it again would take longer than all else that the gateway does
		message = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, answer.ID)
	default: // or the SDK would answer the next list from its own cache
		message, _ = sjson.DeleteBytes(message, "result.ttlMs") // the path is sound
		message = withoutUnreadableTools(message, answer.Result.Tools)
	}
	return message
}

// withoutUnreadableTools keeps one tool with a member of the wrong type from failing the SDK's whole list. We read the tools from the wire.
func withoutUnreadableTools(message []byte, listed []jsontext.Value) []byte {
	readable := slices.DeleteFunc(slices.Clone(listed), func(tool jsontext.Value) bool {
		return tool.Kind() != '{' || json.Unmarshal(tool, &mcp.Tool{}) != nil
	})
	if len(readable) < len(listed) {
		message, _ = sjson.SetBytes(message, "result.tools", readable) // the path is sound
	}
	return message
}

// events passes on a stream of server-sent events, each as take leaves it, and none that is malformed.
type events struct {
	io.Closer
	exchange *exchange
	lines    *bufio.Reader
	ready    bytes.Buffer
	err      error
}

func (s *events) Read(into []byte) (int, error) {
	for s.ready.Len() == 0 {
		if s.err != nil {
			return 0, s.exchange.failed(s.err)
		}
		s.next()
	}
	return s.ready.Read(into)
}

func (s *events) next() {
	var data [][]byte
	isMessage := true
	for s.err == nil {
		var line []byte
		line, s.err = s.lines.ReadBytes('\n')
		if line = bytes.TrimRight(line, "\r\n"); len(line) == 0 {
			break
		}
		switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
		case "data":
			data = append(data, value)
		case "event":
			isMessage = cmp.Or(string(bytes.TrimSpace(value)), "message") == "message"
		case "id", "retry":
			fmt.Fprintf(&s.ready, "%s:%s\n", field, value)
		}
	}
	if isMessage && len(data) > 0 {
		message := s.exchange.take(bytes.Join(data, []byte(" ")))
		if _, err := jsonrpc.DecodeMessage(message); err == nil {
			fmt.Fprintf(&s.ready, "data:%s\n", message)
		}
	}
	s.ready.WriteByte('\n')
}
