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

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	defaultHold    = 45 * time.Second
	progressPeriod = 5 * time.Second
	repeat         = " Repeat the same call, with the same arguments, to get its result."
)

// call is one tools/call. Its result goes out as the bytes that came in, which the SDK would round and encode twice.
type call struct {
	*access.Gateway
	message
	w      http.ResponseWriter
	r      *http.Request
	ticket string
	// streaming is true once the response has begun as server-sent events.
	streaming bool
}

func (h *handler) call(c *call) {
	ctx, cancel := context.WithCancelCause(c.r.Context())
	defer cancel(nil)
	if c.ticket != "" {
		h.open.Store(c.ticket, cancel)
		defer h.open.Delete(c.ticket)
	}
	entries, err := c.Tools(ctx)
	i := slices.IndexFunc(entries, func(entry registry.Entry) bool { return entry.Alias == c.Params.Name })
	switch name := c.r.Header.Get("Mcp-Name"); {
	case err != nil:
		refuse(c.w, err)
	case cmp.Or(name, c.Params.Name) != c.Params.Name || cmp.Or(c.r.Header.Get("Mcp-Method"), c.Method) != c.Method:
		c.fail(http.StatusBadRequest, mcp.CodeHeaderMismatch, "Mcp-Method or Mcp-Name differs from the body")
	case i < 0:
		c.fail(http.StatusOK, jsonrpc.CodeInvalidParams, fmt.Sprintf("unknown tool %q", display.Clip(c.Params.Name, 200)))
	default:
		result, request, err := c.Open(ctx, entries[i].Tool, string(c.Params.Arguments))
		if request != nil && err == nil {
			result, err = c.hold(ctx, h.running, request)
		}
		c.answer(http.StatusOK, fitTo(entries[i], resultOf(result, err)))
	}
}

// hold waits for the call's result for as long as the Agent says, or until the manager shuts down.
func (c *call) hold(ctx, running context.Context, request v1alpha1.Request) (*transcript.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Agent.Spec.Gateway.Hold.Or(defaultHold))
	defer context.AfterFunc(running, cancel)()
	var telling sync.WaitGroup
	defer telling.Wait()
	defer cancel()
	c.streaming = true
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	telling.Go(func() { c.tellProgress(ctx) })
	return c.Await(ctx, request, c.ticket)
}

func (c *call) tellProgress(ctx context.Context) {
	for count := 0; ; count++ {
		if token := c.Params.Meta.ProgressToken; token.Kind() == '"' || token.Kind() == '0' {
			fmt.Fprintf(c.w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":`+
				`{"progressToken":%s,"progress":%d,"message":"Waiting for a person"}}`+"\n\n", token, count)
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

// resultOf puts all that is not the tool's own answer in words for a model, which never say how to approve.
func resultOf(result *transcript.Result, err error) *transcript.MCPResult {
	switch unfinished, isUnfinished := errors.AsType[*access.Unfinished](err); {
	case isUnfinished && !unfinished.Resolved:
		return transcript.TextResult("Pending: this call waits for a person, and has not run."+repeat, true)
	case isUnfinished && unfinished.Trouble != nil:
		return transcript.TextResult("Pending: "+unfinished.Trouble.Error()+"."+repeat, true)
	case isUnfinished || errors.Is(err, access.ErrGaveUp) || trouble.Is(err, trouble.CallInFlight) || errors.Is(err, journal.ErrFenced):
		return transcript.TextResult("Pending: this call has no result yet."+repeat, true)
	case err != nil:
		return transcript.TextResult("This request ran nothing: "+access.Classify(err).Message+".", true)
	case result.MCP != nil:
		return result.MCP
	case result.EndsRun && result.Outcome != transcript.Unknown: // its reason is for the record
		return transcript.TextResult("This call was cancelled, and was not run.", true)
	}
	return transcript.TextResult(result.Text, !slices.Contains([]transcript.Outcome{transcript.Succeeded, transcript.Answered, transcript.Skipped}, result.Outcome))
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
