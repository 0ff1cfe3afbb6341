package tools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// RateLimited is the reason for trouble with a server that is up, and asks for fewer requests.
const RateLimited = "ToolServerRateLimited"

// httpRefusal is a response whose status is 300 or more. The MCP SDK's errors do not keep it.
type httpRefusal struct {
	status int
	header http.Header
	body   string
}

func (r *httpRefusal) Error() string {
	said := fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))
	if body := strings.TrimSpace(r.body); body != "" && !strings.HasPrefix(body, "<") {
		said += ": " + body
	}
	return said
}

func (r *httpRefusal) retryAfter() time.Duration { return egress.RetryAfter(r.header) }

type refusalKey struct{}

// noteRefusals returns where the latest response under a context is kept, if that response was a refusal.
func noteRefusals(ctx context.Context) (context.Context, *atomic.Pointer[httpRefusal]) {
	latest := &atomic.Pointer[httpRefusal]{}
	return context.WithValue(ctx, refusalKey{}, latest), latest
}

func noteRefusal(request *http.Request, refusal *httpRefusal) {
	if latest, ok := request.Context().Value(refusalKey{}).(*atomic.Pointer[httpRefusal]); ok && request.Method == http.MethodPost {
		latest.Store(refusal)
	}
}

// unavailable says why a server cannot be used, and what cures that. refusal may be nil.
func unavailable(server *v1alpha1.ToolServer, url string, endpoint *egress.Endpoint, err error, refusal *httpRefusal) error {
	if problem, ok := errors.AsType[*trouble.Error](err); ok {
		return problem
	}
	cause, cure := endpoint.Explain(err), "start it, or fix its URL or headers"
	answer, answered := errors.AsType[*jsonrpc.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		cause = "it did not answer in time"
	case refusal != nil:
		cause, cure = display.Clip(endpoint.Explain(refusal), 300), cureOf(refusal)
	case answered && answer.Code == jsonrpc.CodeMethodNotFound:
		cure = "it serves no tools, and Holdpoint uses neither resources nor prompts"
	}
	problem := trouble.New(trouble.ToolServerUnavailable, "ToolServer %s at %s cannot be used (%s); %s", server.Name, egress.Origin(url), cause, cure)
	if refusal != nil && refusal.status == http.StatusTooManyRequests {
		problem.Reason = RateLimited
		problem.RetryAfter = min(refusal.retryAfter(), time.Hour)
	}
	return problem
}

func cureOf(refusal *httpRefusal) string {
	switch status := refusal.status; {
	case status == http.StatusUnauthorized && strings.Contains(refusal.header.Get("WWW-Authenticate"), "resource_metadata"):
		return "it wants an OAuth login, which Holdpoint cannot do, so put a token of its in spec.headers"
	case status == http.StatusMisdirectedRequest || (status == http.StatusForbidden && strings.Contains(strings.ToLower(refusal.body), "host")):
		return "it refuses the URL's host name, so add that name to the server's allowed hosts"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "check the credentials in spec.headers"
	case status == http.StatusTooManyRequests:
		return "wait, or raise its rate limit"
	case status < http.StatusBadRequest:
		return "Holdpoint follows no redirect, so give the URL that it redirects to, on " + egress.Origin(refusal.header.Get("Location"))
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return "check the URL's path, which is often /mcp; a server with only the old SSE transport, at /sse, needs `holdpoint bridge` and its stdio mode"
	}
	return "start it, or fix its URL or headers"
}
