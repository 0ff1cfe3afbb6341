// Package egress is the manager's one way out to tools, models and hooks. It
// dials only allowed addresses, follows no redirect and never
// sends a request twice.
package egress

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const shortestSecret = 8

// Egress opens endpoints. It is safe for concurrent use.
type Egress struct {
	live       client.Reader
	dialer     *dialer
	secrets    *lru.Cache[client.ObjectKey, cachedSecret]
	transports *lru.Cache[[sha256.Size]byte, *http.Transport]
}

// New gives an Egress that reads Secrets through live.
func New(live client.Reader, allowLoopback bool) *Egress {
	e := &Egress{live: live, dialer: newDialer(httpproxy.FromEnvironment(), allowLoopback)}
	e.secrets, _ = lru.New[client.ObjectKey, cachedSecret](256) // fails only on a size below 1
	e.transports, _ = lru.New[[sha256.Size]byte, *http.Transport](256)
	return e
}

// Endpoint is a Connection with its Secrets read.
type Endpoint struct {
	header    http.Header
	transport *http.Transport
	secrets   []string
	// url may have a secret in its path or its query.
	url string
}

// Open reads a connection's Secrets. Open again for each request, to follow rotation.
func (e *Egress) Open(ctx context.Context, namespace, rawURL string, connection v1alpha1.Connection) (*Endpoint, error) {
	transport, err := e.transport(connection.CABundle)
	if err != nil {
		return nil, err
	}
	endpoint := &Endpoint{header: http.Header{}, transport: transport, url: rawURL}
	for _, header := range connection.Headers {
		value := strings.TrimSpace(header.Value)
		if header.SecretKeyRef != nil {
			if value, err = e.Secret(ctx, namespace, *header.SecretKeyRef); err != nil {
				return nil, err
			}
			endpoint.Conceal(value)
		}
		endpoint.header.Set(header.Name, value)
	}
	return endpoint, nil
}

func (e *Egress) transport(caBundle []byte) (*http.Transport, error) {
	key := sha256.Sum256(caBundle)
	if transport, ok := e.transports.Get(key); ok {
		return transport, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(caBundle) > 0 {
		var err error
		if config.RootCAs, err = cert.NewPoolFromBytes(caBundle); err != nil {
			return nil, trouble.New("InvalidCABundle", "caBundle holds no certificate; give the base64 of a PEM file")
		}
	}
	transport := &http.Transport{
		Proxy:               e.dialer.proxyFor,
		DialContext:         e.dialer.dial,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 64,
		// Node and uvicorn close idle connections after 5s. A call that races that close is Unknown.
		IdleConnTimeout: 4 * time.Second,
	}
	e.transports.Add(key, transport)
	return transport, nil
}

// Probe checks that something listens at a URL, without sending it a byte.
func (e *Egress) Probe(ctx context.Context, rawURL string) error {
	target, err := url.Parse(rawURL)
	if err != nil {
		return err
	}
	if proxy, err := e.dialer.proxyFor((&http.Request{URL: target}).WithContext(ctx)); proxy != nil || err != nil {
		return err // only the proxy can tell, and only with a request
	}
	connection, err := e.dialer.dial(ctx, "tcp", hostPort(target))
	if err != nil {
		return err
	}
	return connection.Close()
}

// Conceal adds a secret for Scrub to mask, with and without a scheme such as
// "Bearer". A short value is left, since masking it would garble ordinary text.
func (e *Endpoint) Conceal(secret string) {
	for _, value := range []string{secret, secret[strings.LastIndex(secret, " ")+1:]} {
		if len(value) >= shortestSecret {
			e.secrets = append(e.secrets, value)
		}
	}
}

// HasSecrets reports whether Scrub can find anything.
func (e *Endpoint) HasSecrets() bool { return len(e.secrets) > 0 }

// Scrub masks the endpoint's secrets in what it sent back.
func (e *Endpoint) Scrub(text string) string { return display.NewScrubber(e.secrets...).Scrub(text) }

// Explain puts a failed request's cause in one short line that holds no secret.
func (e *Endpoint) Explain(err error) string {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return display.Summary(e.ScrubError(ownEnd.ReplaceAllString(err.Error(), "")), 512)
}

// ScrubError is Scrub for an error's text, in which a server may also repeat the URL that it was asked for.
func (e *Endpoint) ScrubError(text string) string {
	target, err := url.Parse(e.url)
	if err != nil {
		return e.Scrub(text)
	}
	parts := []string{target.RawQuery, target.Path, target.EscapedPath()}
	for _, values := range target.Query() {
		parts = append(parts, values...)
	}
	for segment := range strings.SplitSeq(target.Path, "/") {
		if strings.ContainsAny(segment, "0123456789") { // a plain word is more likely a tool's name than a token
			parts = append(parts, segment)
		}
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < shortestSecret })
	return display.NewScrubber(append(parts, e.secrets...)...).Scrub(strings.ReplaceAll(text, e.url, Origin(e.url)))
}

// Origin returns a URL's scheme and host. That is all of a URL that a message may show, since the rest can hold a secret.
func Origin(rawURL string) string {
	target, err := url.Parse(rawURL)
	if err != nil {
		return "its URL"
	}
	return target.Scheme + "://" + target.Host
}

// ownEnd is our end of a connection, whose port would make each try's message a new one.
var ownEnd = regexp.MustCompile(`\S+:\d+->`)

// RoundTrip implements http.RoundTripper.
func (e *Endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, e.header)
	// With GetBody and an Idempotency-Key, Go sends a request again when a kept-alive connection drops.
	request.GetBody = nil
	return e.transport.RoundTrip(request)
}

// Transport is for a connection that is not a request, such as a WebSocket. It dials only allowed addresses.
func (e *Endpoint) Transport() *http.Transport { return e.transport }

// Client gives a client for transport that follows no redirect, and fails
// on reading past limit bytes of a body.
func Client(transport http.RoundTripper, limit int64) *http.Client {
	return &http.Client{
		Transport:     limited{transport, limit},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type limited struct {
	next  http.RoundTripper
	limit int64
}

func (l limited) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, l.limit)
	}
	return response, err
}

// TooLarge reports whether an error came from a Client's limit.
func TooLarge(err error) bool {
	_, ok := errors.AsType[*http.MaxBytesError](err)
	return ok
}

// PostJSON sends body and reads at most limit bytes of the reply. The status is 0 if none came.
func (e *Endpoint) PostJSON(ctx context.Context, url, body string, header http.Header, limit int64) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	response, err := Client(e, limit).Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Track reports whether a request under the returned context got as far as a
// connection. If it did not, the other side cannot have seen it.
func Track(ctx context.Context) (context.Context, func() bool) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	return httptrace.WithClientTrace(ctx, trace), connected.Load
}

// RetryAfter gives how long a response asks its client to wait, or zero.
func RetryAfter(headers http.Header) time.Duration {
	header := headers.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}
