package sdk

import (
	"cmp"
	"errors"
	"net/http"
	"os"
)

// RoundTrip makes the Client a transport for an MCP client of the gateway, which adds today's token to each request.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Holdpoint-Requester", c.For)
	return cmp.Or(cmp.Or(c.HTTP, http.DefaultClient).Transport, http.DefaultTransport).RoundTrip(request)
}

// Finish leaves the output of a workload's run, which counts once the program exits 0.
func Finish(output string) error {
	const longest = 4096 // the kubelet would keep only the end
	if len(output) > longest {
		return errors.New("a workload's output takes 4 KiB; store the rest somewhere, and say where")
	}
	return os.WriteFile("/dev/termination-log", []byte(output), 0o600)
}
