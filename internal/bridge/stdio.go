package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	// exitTimeout is how long a server has to end after its input is closed, and again after SIGTERM.
	exitTimeout  = 5 * time.Second
	maxLineBytes = 256 << 20
)

// stdio carries messages to and from a process. Unlike the SDK's transport, it passes over the log lines that many servers print on stdout.
type stdio struct {
	command *exec.Cmd
	input   io.WriteCloser
	lines   *bufio.Scanner
	writing sync.Mutex
	// Close ends the process, and returns its exit status.
	Close func() error
}

func startStdio(command *exec.Cmd) (*stdio, error) {
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	command.WaitDelay = exitTimeout // a grandchild may keep stderr open
	s := &stdio{command: command, input: input, lines: bufio.NewScanner(output)}
	s.lines.Buffer(nil, maxLineBytes)
	s.Close = sync.OnceValue(s.stop)
	return s, command.Start()
}

func (s *stdio) stop() error {
	_ = s.input.Close() // the process may have ended
	terminate := time.AfterFunc(exitTimeout, func() { _ = s.command.Process.Signal(syscall.SIGTERM) })
	defer terminate.Stop()
	kill := time.AfterFunc(2*exitTimeout, func() { _ = s.command.Process.Kill() })
	defer kill.Stop()
	return s.command.Wait()
}

// Write sends one message.
func (s *stdio) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err = s.input.Write(append(line, '\n'))
	return err
}

// messageStart finds a message after text that was printed with no line break, such as progress or a byte order mark.
var messageStart = regexp.MustCompile(`\{\s*"(jsonrpc|id|result|error|method)"`)

// Read returns the next message. Other lines go where the server's stderr goes.
func (s *stdio) Read() (jsonrpc.Message, error) {
	for s.lines.Scan() {
		line := s.lines.Bytes()
		if start := messageStart.FindIndex(line); start != nil {
			message, err := jsonrpc.DecodeMessage(bytes.Clone(line[start[0]:]))
			// After other text, a request is one of ours that the server has logged.
			_, isResponse := message.(*jsonrpc.Response)
			if err == nil && (isResponse || len(bytes.TrimSpace(line[:start[0]])) == 0) {
				return message, nil
			}
		}
		if s.command.Stderr != nil && len(bytes.TrimSpace(line)) > 0 {
			fmt.Fprintf(s.command.Stderr, "%s\n", line)
		}
	}
	return nil, cmp.Or(s.lines.Err(), io.EOF)
}
