package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/version"
)

// protocols are the versions of MCP that begin with initialize, newest first.
var protocols = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

var errChildEnded = errors.New("the MCP server has ended")

// child is one process of a stdio MCP server.
type child struct {
	connection *stdio
	// greeting is the server's answer to initialize.
	greeting map[string]json.RawMessage
	// ended is closed when the server has gone.
	ended chan struct{}

	mu      sync.Mutex
	lastID  int
	waiting map[jsonrpc.ID]chan *jsonrpc.Response
}

// startChild runs a server and greets it.
func startChild(ctx context.Context, command *exec.Cmd) (*child, error) {
	connection, err := startStdio(command)
	if err != nil {
		return nil, err
	}
	c := &child{connection: connection, ended: make(chan struct{}), waiting: map[jsonrpc.ID]chan *jsonrpc.Response{}}
	go c.receive(context.WithoutCancel(ctx)) // it ends with the process
	hello := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"holdpoint-bridge","version":%q}}`,
		protocols[0], version.String())
	response, err := c.call(ctx, "initialize", json.RawMessage(hello))
	if err == nil {
		err = errors.Join(response.Error, json.Unmarshal(response.Result, &c.greeting),
			connection.Write(ctx, &jsonrpc.Request{Method: "notifications/initialized"}))
	}
	if err != nil || c.greeting == nil {
		return nil, fmt.Errorf("%s did not answer as an MCP server on stdio; it may need an argument to serve stdio: %w",
			command.Args[0], errors.Join(err, c.close()))
	}
	return c, nil
}

// close ends the server, and returns its exit status.
func (c *child) close() error { return c.connection.Close() }

func (c *child) receive(ctx context.Context) {
	var answers sync.WaitGroup
	defer answers.Wait()
	defer close(c.ended)
	for {
		message, err := c.connection.Read()
		if err != nil {
			return
		}
		switch message := message.(type) {
		case *jsonrpc.Response:
			if reply := c.forget(message.ID); reply != nil {
				reply <- message
			}
		case *jsonrpc.Request:
			// The bridge has no stream on which to pass a server's own requests to a client.
			if message.IsCall() {
				answers.Go(func() { _ = c.connection.Write(ctx, tools.AnswerServer(message)) }) // a broken pipe ends the loop
			}
		}
	}
}

func (c *child) forget(id jsonrpc.ID) chan *jsonrpc.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.waiting[id]
	delete(c.waiting, id)
	return reply
}

// call sends a request once, under an id of our own, and cancels it if ctx ends first.
func (c *child) call(ctx context.Context, method string, params json.RawMessage) (*jsonrpc.Response, error) {
	reply := make(chan *jsonrpc.Response, 1)
	c.mu.Lock()
	c.lastID++
	number := c.lastID
	id, _ := jsonrpc.MakeID(float64(number)) // a number is always an id
	c.waiting[id] = reply
	c.mu.Unlock()
	defer c.forget(id)

	if err := c.connection.Write(ctx, &jsonrpc.Request{ID: id, Method: method, Params: params}); err != nil {
		return nil, err
	}
	select {
	case response := <-reply:
		return response, nil
	case <-c.ended:
		if len(reply) > 0 {
			return <-reply, nil
		}
		return nil, errChildEnded
	case <-ctx.Done():
		cancel := &jsonrpc.Request{Method: "notifications/cancelled", Params: fmt.Appendf(nil, `{"requestId":%d}`, number)}
		writing, stop := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer stop()
		return nil, errors.Join(ctx.Err(), c.connection.Write(writing, cancel))
	}
}
