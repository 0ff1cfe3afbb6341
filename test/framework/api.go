package framework

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/jsonpath"

	"github.com/holdpoint/holdpoint/internal/server/api"
)

// tokenUsers are those who also have a bearer token, in the form of the API server's token file.
const tokenUsers = `token-alice,alice,
token-bob,bob,,finance
token-carol,carol,,finance
token-dana,dana,,finance
token-owner,owner,
token-stranger,stranger,
token-system:serviceaccount:ci:robot,system:serviceaccount:ci:robot,,"system:serviceaccounts,finance"
`

// Token is the user's bearer token.
func (u *User) Token() string { return cmp.Or(u.issued, "token-"+u.Name) }

// OpenAPI is the published document, with the routes that it lists.
var OpenAPI = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	document, err := openapi3.NewLoader().LoadFromData(api.OpenAPI)
	Expect(err).NotTo(HaveOccurred())
	document.Servers = nil // API.Send matches the path below the namespace
	router, err := legacy.NewRouter(document)
	Expect(err).NotTo(HaveOccurred())
	return document, router
})

// JSON is a value as a client sees it.
type JSON []byte

// Get gives the values at a JSONPath such as .error.code, with spaces between.
func (j JSON) Get(path string) string {
	GinkgoHelper()
	var (
		value any
		found strings.Builder
	)
	Expect(json.Unmarshal(j, &value)).To(Succeed(), string(j))
	query := jsonpath.New("").AllowMissingKeys(true)
	Expect(query.Parse("{" + path + "}")).To(Succeed())
	Expect(query.Execute(&found, value)).To(Succeed())
	return found.String()
}

// String lets matchers and failures treat it as text.
func (j JSON) String() string { return string(j) }

// API is a client of the HTTP API, which checks every answer against the OpenAPI document.
type API struct {
	Header  http.Header
	w       *World
	manager *Manager
}

// API gives a client with a user's token, or with none for nil.
func (w *World) API(user *User) API {
	a := API{Header: http.Header{}, w: w, manager: w.Manager}
	if user != nil {
		a.Header.Set("Authorization", "Bearer "+user.Token())
	}
	return a
}

// On gives the same client at another replica.
func (a API) On(manager *Manager) API {
	a.manager = manager
	return a
}

// Open sends a request such as "GET /agents", and leaves its response unread.
func (a API) Open(ctx context.Context, route, body string) *http.Response {
	GinkgoHelper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, a.manager.HTTP+"/api/"+a.w.Namespace+path, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	request.Header = a.Header.Clone()
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	return response
}

// Send sends a request and checks its status.
func (a API) Send(status int, route, body string) JSON {
	GinkgoHelper()
	response := a.Open(a.w.Ctx, route, body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	Expect(response.StatusCode).To(Equal(status), "%s gave %s", route, text)

	_, router := OpenAPI()
	request := response.Request
	request.URL.Path = strings.TrimPrefix(request.URL.Path, "/api/"+a.w.Namespace)
	documented, params, err := router.FindRoute(request)
	Expect(err).NotTo(HaveOccurred(), route)
	Expect(openapi3filter.ValidateResponse(a.w.Ctx, &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, PathParams: params, Route: documented},
		Status:                 status, Header: response.Header, Body: io.NopCloser(bytes.NewReader(text)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})).To(Succeed(), "%s gave %s", route, text)
	return text
}

// Get reads a path that must be there.
func (a API) Get(path string) JSON {
	GinkgoHelper()
	return a.Send(http.StatusOK, "GET "+path, "")
}

// Post sends a body that must be accepted.
func (a API) Post(path, body string) JSON {
	GinkgoHelper()
	return a.Send(http.StatusOK, "POST "+path, body)
}

// Stream is an open stream of a run.
type Stream struct {
	// Lines holds what has been read so far.
	Lines []JSON
	Close func()
	next  chan json.RawMessage
}

// Stream starts or resumes a run of the agent support.
func (a API) Stream(body string) *Stream {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(a.w.Ctx) //nolint:gosec // the next line
	DeferCleanup(cancel)
	response := a.Open(ctx, "POST /agents/support/runs", body) //nolint:bodyclose // its reader does
	Expect(response).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPHeaderWithValue("Content-Type", "application/x-ndjson; charset=utf-8")))
	s := &Stream{Close: cancel, next: make(chan json.RawMessage, 1000)}
	go func() {
		defer close(s.next)
		defer response.Body.Close()
		for decoder := json.NewDecoder(response.Body); ; {
			var line json.RawMessage
			if decoder.Decode(&line) != nil {
				return
			}
			s.next <- line
		}
	}()
	return s
}

// Until reads up to an event of a type, wrapped or not, and gives that event.
func (s *Stream) Until(kind string) JSON {
	GinkgoHelper()
	document, _ := OpenAPI()
	for {
		var (
			line  json.RawMessage
			value any
		)
		Eventually(s.next).Should(Receive(&line), "waiting for %s after %s", kind, s.Lines)
		s.Lines = append(s.Lines, JSON(line))
		Expect(json.Unmarshal(line, &value)).To(Succeed())
		schema := document.Components.Schemas["Event"]
		if strings.HasPrefix(JSON(line).Get(".type"), "stream_") {
			schema = document.Components.Schemas["Frame"]
		}
		Expect(schema.Value.VisitJSON(value)).To(Succeed(), string(line))
		event := unwrapped(JSON(line))
		if event.Get(".type") == kind {
			return event
		}
		Expect(event.Get(".type")).NotTo(BeElementOf("final", "error", "stream_end"), "waiting for %s after %s", kind, s.Lines)
	}
}

func unwrapped(line JSON) JSON {
	if line.Get(".type") == "stream_event" {
		return JSON(line.Get(".event"))
	}
	return line
}

// Types lists the types of the events read so far.
func (s *Stream) Types() []string {
	types := make([]string, len(s.Lines))
	for i, line := range s.Lines {
		types[i] = unwrapped(line).Get(".type")
	}
	return types
}
