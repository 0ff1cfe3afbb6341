package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

const (
	defaultHold    = 45 * time.Second
	progressPeriod = 5 * time.Second
	longestKey     = 256
	repeat         = " Repeat the same call, with the same arguments, to get its result."
)

// call is one tools/call. Its result goes out as the bytes that came in, which the SDK would round and encode twice.
type call struct {
	*access.Gateway
	message
	w http.ResponseWriter
	r *http.Request
	// requestID is empty if the client has no session.
	requestID string
	// streaming is true once the response has begun as server-sent events.
	streaming bool
}

func (h *handler) call(c *call) {
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	if c.requestID != "" {
		h.open.Store(c.requestID, cancel)
		defer h.open.Delete(c.requestID)
	}
	entries, err := c.Tools(ctx)
	i := slices.IndexFunc(entries, func(entry registry.Entry) bool { return entry.Alias == c.Params.Name })
	key, keyIsValid := c.key()
	switch name := c.r.Header.Get("Mcp-Name"); {
	case err != nil:
		refuse(c.w, err)
	case cmp.Or(name, c.Params.Name) != c.Params.Name || cmp.Or(c.r.Header.Get("Mcp-Method"), c.Method) != c.Method:
		c.fail(http.StatusBadRequest, mcp.CodeHeaderMismatch, "Mcp-Method or Mcp-Name differs from the body")
	case i < 0:
		c.fail(http.StatusOK, jsonrpc.CodeInvalidParams, fmt.Sprintf("unknown tool %q", display.Clip(c.Params.Name, 200)))
	case !keyIsValid:
		c.fail(http.StatusOK, jsonrpc.CodeInvalidParams, fmt.Sprintf(`_meta["holdpoint.dev/idempotencyKey"] must be a string of 1 to %d bytes, such as a UUID`, longestKey))
	default:
		answer, err := c.await(ctx, h.running, access.GatewayRequest{Tool: entries[i].Tool, Args: c.args(), Key: key, RequestID: c.requestID})
		c.answer(http.StatusOK, fitTo(entries[i], resultOf(answer, err)))
	}
}

// args reads null, which Go's clients send for a tool with no arguments, as none.
func (c *call) args() string {
	if c.Params.Arguments.Kind() == 'n' {
		return ""
	}
	return string(c.Params.Arguments)
}

// key returns the client's own idempotency key, or "" if it sent no key.
func (c *call) key() (key string, valid bool) {
	sent := c.Params.Meta.Key
	if len(sent) == 0 || sent.Kind() == 'n' {
		return "", true
	}
	err := json.Unmarshal(sent, &key)
	return key, err == nil && key != "" && len(key) <= longestKey
}

// await returns the call's answer. Once the call must wait, the response becomes a stream of progress,
// and the wait lasts for as long as the Agent says, or until the manager shuts down.
func (c *call) await(ctx, running context.Context, request access.GatewayRequest) (access.Answer, error) {
	var progress sync.WaitGroup
	defer progress.Wait()
	holding, endHold := context.WithCancel(ctx)
	defer endHold()
	request.Hold = sync.OnceValue(func() context.Context {
		c.streaming = true
		c.w.Header().Set("Content-Type", "text/event-stream")
		c.w.Header().Set("X-Accel-Buffering", "no")
		progress.Go(func() { c.tellProgress(holding) })
		progress.Go(func() {
			defer endHold()
			select {
			case <-time.After(c.Agent.Spec.Gateway.Hold.Or(defaultHold)):
			case <-running.Done():
			case <-holding.Done():
			}
		})
		return holding
	})
	return c.Call(ctx, request)
}

func (c *call) tellProgress(ctx context.Context) {
	for count := 0; ; count++ {
		if token := c.Params.Meta.ProgressToken; token.Kind() == '"' || token.Kind() == '0' {
			fmt.Fprintf(c.w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":`+
				`{"progressToken":%s,"progress":%d,"message":"Waiting for a person, or for the call's result"}}`+"\n\n", token, count)
		} else {
			fmt.Fprint(c.w, ": waiting\n\n")
		}
		_ = http.NewResponseController(c.w).Flush() // a client that has gone ends ctx
		select {
		case <-ctx.Done():
			return
		case <-time.After(progressPeriod):
		}
	}
}

// resultOf puts all that is not the tool's own answer in words for a model. Those words never say how to approve.
func resultOf(answer access.Answer, err error) *transcript.MCPResult {
	unfinished, isUnfinished := errors.AsType[*access.UnfinishedError](err)
	switch {
	case isUnfinished && unfinished.WaitsForPerson:
		return transcript.TextResult("Pending: this call waits for a person, and has not run."+repeat, true)
	case isUnfinished && unfinished.Trouble != nil:
		return transcript.TextResult("Pending: "+unfinished.Trouble.Error()+"."+repeat, true)
	case isUnfinished:
		return transcript.TextResult("Pending: this call has no result yet."+repeat, true)
	case err != nil:
		return transcript.TextResult("This request ran nothing: "+access.Classify(err).Message+".", true)
	}
	result := answer.MCP
	if result == nil || (result.Error != nil && answer.StaleNotice != "") {
		isError := !slices.Contains([]transcript.Outcome{transcript.Succeeded, transcript.Answered, transcript.Skipped}, answer.Outcome)
		result = transcript.TextResult(answer.TextForModel(), isError)
	}
	for _, note := range []string{answer.ApproversNote, answer.RepeatNotice} {
		if note != "" && result.Error == nil {
			withNote := *result
			withNote.Content = joinContent(result, transcript.TextResult(note, false))
			result = &withNote
		}
	}
	if answer.StaleNotice != "" {
		return &transcript.MCPResult{IsError: true, Content: joinContent(transcript.TextResult(answer.StaleNotice, true), result)}
	}
	return result
}

// joinContent returns the parts of two results as one JSON array, with each part's bytes unchanged.
func joinContent(first, second *transcript.MCPResult) []byte {
	var parts []string
	for _, part := range slices.Concat(gjson.ParseBytes(first.Content).Array(), gjson.ParseBytes(second.Content).Array()) {
		parts = append(parts, part.Raw)
	}
	return []byte("[" + strings.Join(parts, ",") + "]")
}

// fitTo keeps a client from throwing away a result whose structure is not what the tool's listing promises.
func fitTo(entry registry.Entry, result *transcript.MCPResult) *transcript.MCPResult {
	fitted := *result
	if fitted.StructuredContent.Kind() != '{' {
		fitted.StructuredContent = nil
		fitted.IsError = fitted.IsError || outputSchemaOf(entry) != ""
	}
	return &fitted
}

func (c *call) fail(status int, code int64, text string) {
	c.answer(status, &transcript.MCPResult{Error: &transcript.MCPError{Code: code, Message: text}})
}

func (c *call) answer(status int, result *transcript.MCPResult) {
	parts := net.Buffers{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,`, c.ID)}
	if result.Error != nil {
		encoded, _ := json.Marshal(result.Error) // it came from JSON
		parts = append(parts, []byte(`"error":`), encoded, []byte("}"))
	} else {
		parts = append(parts, []byte(`"result":{"content":`), result.Content)
		add := func(present bool, key string, value []byte) {
			if present {
				parts = append(parts, []byte(`,"`+key+`":`), value)
			}
		}
		add(len(result.StructuredContent) > 0, "structuredContent", result.StructuredContent)
		add(result.Meta.Kind() == '{', "_meta", result.Meta)
		add(result.IsError, "isError", []byte("true"))
		add(c.Params.Meta.Protocol != "", "resultType", []byte(`"complete"`))
		parts = append(parts, []byte("}}"))
	}
	if c.streaming {
		// An event is one line. In JSON, a line break is only ever white space.
		fmt.Fprintf(c.w, "data: %s\n\n", oneLine.Replace(string(bytes.Join(parts, nil))))
		return
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = parts.WriteTo(c.w) // the client has gone
}

var oneLine = strings.NewReplacer("\n", " ", "\r", " ")
