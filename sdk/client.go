// Package sdk lets a Go program ask a person, guard its own functions, and take
// part in Holdpoint's rules. It speaks only HTTP, and imports only the standard library.
package sdk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// Client talks to a Holdpoint manager. It is safe for concurrent use.
type Client struct {
	// URL is the manager's HTTP server, such as https://holdpoint.example.com.
	URL string
	// Namespace is "default" when empty.
	Namespace string
	// Token is a Kubernetes bearer token. When it is empty, TokenFile is read for each request, so the token may rotate.
	Token, TokenFile string
	// For is the person to ask, if not the token's own user. That takes the "represent" verb.
	For string
	// HTTP is http.DefaultClient when nil. Give it no timeout under a minute.
	HTTP *http.Client
	// Patience is how long to go on trying a manager that fails. When zero, it is for as long as the context lasts.
	Patience time.Duration
}

// FromEnv reads HOLDPOINT_URL, HOLDPOINT_NAMESPACE, HOLDPOINT_TOKEN, HOLDPOINT_TOKEN_FILE and HOLDPOINT_FOR.
func FromEnv() *Client {
	return &Client{
		URL: os.Getenv("HOLDPOINT_URL"), Namespace: os.Getenv("HOLDPOINT_NAMESPACE"), For: os.Getenv("HOLDPOINT_FOR"),
		Token: os.Getenv("HOLDPOINT_TOKEN"), TokenFile: os.Getenv("HOLDPOINT_TOKEN_FILE"),
	}
}

// Error is the manager's refusal of a request.
type Error struct {
	// Status is the HTTP status.
	Status        int `json:"-"`
	Code, Message string
}

func (e *Error) Error() string {
	return cmp.Or(e.Message, fmt.Sprintf("the server answered HTTP %d, and not as Holdpoint does", e.Status))
}

// hold is how long the manager keeps one request waiting, which is within most proxies' patience.
const hold = "?wait=25s"

// send makes a request that is safe to repeat, and repeats it while the manager is away, until ctx ends.
func (c *Client) send(ctx context.Context, method, path string, body, reply any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // or a command's && would be stored as \u0026\u0026
	if err := encoder.Encode(body); err != nil {
		return err
	}
	var failingSince time.Time
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := c.sendOnce(ctx, method, path, encoded.Bytes(), reply)
		if !passing(err) || ctx.Err() != nil {
			return err
		}
		if failingSince = cmp.Or(failingSince, time.Now()); c.Patience > 0 && time.Since(failingSince) > c.Patience {
			return fmt.Errorf("the manager does not answer: %w", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

func passing(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status >= http.StatusInternalServerError || refusal.Status == http.StatusTooManyRequests
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded)
}

func (c *Client) sendOnce(ctx context.Context, method, path string, body []byte, reply any) error {
	token, err := c.token()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	if method == http.MethodGet {
		body = nil
	}
	address := strings.TrimSuffix(c.URL, "/") + "/api/" + url.PathEscape(cmp.Or(c.Namespace, "default")) + path
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Holdpoint-Requester": {c.For}}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		refusal := &Error{Status: response.StatusCode}
		_ = json.Unmarshal(text, &struct{ Error *Error }{refusal}) // a proxy's page has no message
		return refusal
	case reply != nil && json.Unmarshal(text, reply) != nil:
		return &Error{Status: response.StatusCode}
	}
	return nil
}

func (c *Client) token() (string, error) {
	switch {
	case c.URL == "":
		return "", errors.New("the manager's URL is not set; set it, or HOLDPOINT_URL")
	case c.Token == "" && c.TokenFile == "":
		return "", errors.New("there is no token; set one, or HOLDPOINT_TOKEN or HOLDPOINT_TOKEN_FILE")
	case c.Token != "":
		return strings.TrimSpace(c.Token), nil
	}
	token, err := os.ReadFile(c.TokenFile)
	return strings.TrimSpace(string(token)), err
}
