// Package api serves the HTTP API, which Anvia Studio's clients can use as it is.
// openapi.yaml describes it, and tests check one against the other.
package api

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/version"
)

// OpenAPI describes every route.
//
//go:embed openapi.yaml
var OpenAPI []byte

// exchange is one request from a known person, in one namespace.
type exchange struct {
	*access.Person
	backend   *access.Backend
	w         http.ResponseWriter
	r         *http.Request
	namespace string
	// running ends when the manager shuts down.
	running context.Context //nolint:containedctx // it outlives the request
}

type route func(*exchange, context.Context) error

func routes() map[string]route {
	all := map[string]route{
		"GET /config":                         (*exchange).config,
		"GET /agents":                         (*exchange).listAgents,
		"GET /agents/{id}":                    (*exchange).getAgent,
		"GET /agents/{id}/tools":              (*exchange).listTools,
		"POST /agents/{id}/tools/{name}/runs": (*exchange).runAgentsTool,
		"POST /tools/{name}/runs":             (*exchange).runTool,
		"POST /agents/{id}/runs":              (*exchange).startRun,
		"POST /runs/{id}/stop":                (*exchange).stopRun,
		"POST /approvals/{id}/decision":       (*exchange).decide,
		"POST /questions/{id}/answer":         (*exchange).answer,
		"POST /asks":                          (*exchange).askApproval,
		"POST /questions":                     (*exchange).askQuestion,
		"POST /agents/{id}/calls":             (*exchange).permit,
		"POST /calls/{id}/outcome":            (*exchange).report,
		"GET /sessions":                       (*exchange).listSessions,
		"POST /sessions":                      (*exchange).openSession,
		"GET /sessions/{id}":                  (*exchange).getSession,
		"DELETE /sessions/{id}":               (*exchange).deleteSession,
		"GET /sessions/{id}/logs":             (*exchange).sessionLogs,
		"GET /sessions/{id}/traces":           (*exchange).noTraces,
		"GET /traces":                         (*exchange).noTraces,
		"GET /traces/{id}":                    (*exchange).noTraces,
	}
	for path, kind := range map[string]string{"approvals": v1alpha1.KindToolApproval, "questions": v1alpha1.KindToolQuestion} {
		all["GET /"+path] = func(e *exchange, ctx context.Context) error { return e.listRequests(ctx, kind, path) }
		all["GET /"+path+"/{id}"] = func(e *exchange, ctx context.Context) error { return e.getRequest(ctx, kind) }
	}
	return all
}

// forPods are the routes that a workload's token is good for.
var forPods = []string{
	"POST /asks", "POST /questions", "GET /approvals/{id}", "GET /questions/{id}", "POST /agents/{id}/calls", "POST /calls/{id}/outcome",
}

// Handler serves everything below /api/.
func Handler(running context.Context, backend *access.Backend, authenticator *auth.Authenticator) http.Handler {
	otherSites := http.NewCrossOriginProtection()
	identified := func(serve route) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			e := &exchange{backend: backend, w: w, r: r, namespace: r.PathValue("namespace"), running: running}
			person, err := backend.Identify(authenticator, r)
			switch {
			case errors.Is(err, auth.ErrAnonymous):
				w.Header().Set("WWW-Authenticate", "Bearer")
			case err != nil:
			// A browser adds a cookie by itself, and never a token.
			case r.Header.Get("Authorization") == "" && otherSites.Check(r) != nil:
				err = access.Refuse(http.StatusForbidden, "another site cannot use your login; it must send a token")
			case person.IsPod() && !slices.Contains(forPods, strings.Replace(r.Pattern, "/api/{namespace}", "", 1)):
				err = access.Refuse(http.StatusForbidden, "a workload's token is only for the gateway, calls and asks")
			case e.namespace != "" && len(validation.IsDNS1123Label(e.namespace)) > 0:
				err = access.Refuse(http.StatusNotFound, "%q is not the name of a namespace", display.Clip(e.namespace, 80))
			default:
				e.Person = person
				err = serve(e, r.Context())
			}
			if err != nil {
				e.fail(err)
			}
		}
	}
	mux := http.NewServeMux()
	for pattern, serve := range routes() {
		mux.Handle(strings.Replace(pattern, " ", " /api/{namespace}", 1), identified(serve))
	}
	mux.HandleFunc("GET /api/{namespace}/health", func(w http.ResponseWriter, _ *http.Request) {
		_ = (&exchange{w: w}).reply(http.StatusOK, health{Status: "ok", Runner: runner()})
	})
	mux.Handle("GET /api/openapi.yaml", identified(func(e *exchange, _ context.Context) error {
		e.w.Header().Set("Content-Type", "application/yaml")
		_, _ = e.w.Write(OpenAPI) // the client has gone
		return nil
	}))
	mux.Handle("/", identified(func(e *exchange, _ context.Context) error {
		return access.Refuse(http.StatusNotFound, "there is no route %s %s; /api/openapi.yaml lists them", e.r.Method, display.Summary(e.r.URL.Path, 200))
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any page may call with a token of its own. Browsers send no cookie under this header.
		w.Header().Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, "+access.RequesterHeader)
			w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
			w.Header().Set("Access-Control-Max-Age", "3600")
			w.WriteHeader(http.StatusNoContent)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func runner() runnerInfo {
	return runnerInfo{ID: "holdpoint", Name: "Holdpoint", Version: version.String()}
}

func (e *exchange) reply(status int, body any) error {
	e.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	e.w.WriteHeader(status)
	_ = json.NewEncoder(e.w).Encode(body) // the client has gone
	return nil
}

var errorCodes = map[int]string{
	http.StatusBadRequest: "bad_request", http.StatusUnauthorized: "unauthorized", http.StatusForbidden: "forbidden",
	http.StatusNotFound: "not_found", http.StatusConflict: "conflict", http.StatusRequestEntityTooLarge: "payload_too_large",
	http.StatusInternalServerError: "internal_error", http.StatusNotImplemented: "unsupported_capability",
	http.StatusServiceUnavailable: "unavailable",
}

// unsupported is a capability of Studio's that Holdpoint lacks.
type unsupported struct{ capability, message string }

func (u *unsupported) Error() string { return u.message }

func (*exchange) noTraces(context.Context) error {
	return &unsupported{"traces", "Holdpoint keeps no traces; a session's transcript and logs have its story"}
}

func (e *exchange) fail(err error) {
	refusal := access.Classify(err)
	body := errorBody{Message: refusal.Message}
	if missing, ok := errors.AsType[*unsupported](err); ok {
		refusal.Status, body.Details = http.StatusNotImplemented, &errorDetails{Capability: missing.capability}
	} else if failure, ok := errors.AsType[*namedError](err); ok {
		body.Details = &errorDetails{Name: failure.Name, Message: failure.Message}
	} else if refusal.Status == http.StatusInternalServerError {
		body.Details = &errorDetails{Name: "Error", Message: refusal.Message}
	}
	body.Code = errorCodes[refusal.Status]
	_ = e.reply(refusal.Status, map[string]errorBody{"error": body})
}
