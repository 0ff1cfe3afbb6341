package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/bridge"
)

// TestMain lets the test binary play a stdio server, built on the official SDK.
func TestMain(m *testing.M) {
	if os.Getenv("BE_AN_MCP_SERVER") == "" {
		os.Exit(m.Run())
	}
	fmt.Println("echo server 1.0\n" + `{"level":30,"msg":"a log line, as JSON"}`)
	server := mcp.NewServer(&mcp.Implementation{Name: "echo"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if strings.Contains(string(request.Params.Arguments), "crash") {
				os.Exit(3)
			}
			fmt.Print("working {50%}\r\nstill working... ") // as many servers do, though the protocol forbids it
			return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: request.Params.Arguments}, nil
		})
	var calls atomic.Int32
	server.AddTool(&mcp.Tool{Name: "count", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(calls.Add(1))}}}, nil
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func serve(t *testing.T, options bridge.Options) (*bridge.Bridge, string) {
	t.Helper()
	options.Command = func() *exec.Cmd {
		command := exec.CommandContext(t.Context(), os.Args[0])
		command.Env = []string{"BE_AN_MCP_SERVER=1"}
		return command
	}
	running, err := bridge.Start(t.Context(), options)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	server := httptest.NewServer(running.Handler())
	t.Cleanup(func() {
		server.Close()
		_ = running.Close() // the test's context has killed the processes
	})
	return running, server.URL + "/mcp"
}

func connect(ctx context.Context, url, protocol string) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
}

// count returns how many times the session's process has been asked.
func count(t *testing.T, session *mcp.ClientSession) string {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "count"})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return result.Content[0].(*mcp.TextContent).Text
}

func TestEachSessionHasItsOwnProcess(t *testing.T) {
	g := NewWithT(t)
	running, url := serve(t, bridge.Options{MaxSessions: 2})
	alice, err := connect(t.Context(), url, "")
	g.Expect(err).NotTo(HaveOccurred())
	bob, err := connect(t.Context(), url, "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]string{count(t, alice), count(t, alice), count(t, bob)}).To(Equal([]string{"1", "2", "1"}))

	third := make(chan *mcp.ClientSession, 1)
	go func() {
		carol, _ := connect(t.Context(), url, "")
		third <- carol
	}()
	g.Consistently(third, "300ms").ShouldNot(Receive(), "a new caller waits")
	g.Expect(count(t, alice)).To(Equal("3"), "and no session is ended for it")
	g.Expect(bob.Close()).To(Succeed())
	g.Expect(count(t, <-third)).To(Equal("1"))

	g.Expect(echo(t, url, `{}`, "Mcp-Session-Id", bob.ID())).To(HavePrefix("404"))
	g.Expect(echo(t, url, `{}`)).To(And(HavePrefix("400"), ContainSubstring("--shared")))
	g.Expect(echo(t, url, `{"do":"crash"}`, "Mcp-Session-Id", alice.ID())).To(HavePrefix("502"))
	g.Eventually(echo, "10s").WithArguments(t, url, `{}`, "Mcp-Session-Id", alice.ID()).Should(HavePrefix("404"))
	g.Expect(connect(t.Context(), url, "")).NotTo(BeNil(), "the crash has freed a place")
	g.Expect(running.Ended()).NotTo(BeClosed())
}

func TestASharedBridgeHasOneProcessAndNoSessions(t *testing.T) {
	g := NewWithT(t)
	_, url := serve(t, bridge.Options{Shared: true})
	for _, want := range []string{"1", "2"} {
		session, err := connect(t.Context(), url, "")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(session.ID()).To(BeEmpty())
		g.Expect(count(t, session)).To(Equal(want))
	}
}

func echo(t *testing.T, url, args string, header ...string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url,
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":`+args+`}}`))
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
		request.Host = request.Header.Get("Host")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestTheOfficialClientListsAndCalls(t *testing.T) {
	g := NewWithT(t)
	_, url := serve(t, bridge.Options{MaxSessions: 1})
	for _, protocol := range []string{"", "2025-06-18"} {
		session, err := connect(t.Context(), url, protocol)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(session.InitializeResult().ProtocolVersion).To(HavePrefix(protocol))
		g.Expect(session.ListTools(t.Context(), nil)).To(HaveField("Tools", HaveLen(2)))
		g.Expect(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo"})).To(HaveField("IsError", false))
		g.Expect(session.Close()).To(Succeed())
	}
}

func TestCallersWithOneIDGetTheirOwnExactAnswers(t *testing.T) {
	_, url := serve(t, bridge.Options{Shared: true})
	answers := make([]string, 32)
	argsOf := func(i int) string { return fmt.Sprintf(`{"n":%d,"f":1.10,"s":"<&>"}`, 9007199254740993+i) }
	var callers sync.WaitGroup
	for i := range answers {
		callers.Go(func() { answers[i] = echo(t, url, argsOf(i)) })
	}
	callers.Wait()
	for i, answer := range answers {
		NewWithT(t).Expect(answer).To(ContainSubstring(argsOf(i)[:30]))
	}
}

func TestRefusals(t *testing.T) {
	g := NewWithT(t)
	_, guarded := serve(t, bridge.Options{Shared: true, Token: "open-sesame"})
	g.Expect(echo(t, guarded, `{}`)).To(HavePrefix("401"))
	g.Expect(echo(t, guarded, `{}`, "Authorization", "Bearer open-sesame")).To(HavePrefix("200"))

	running, url := serve(t, bridge.Options{Shared: true})
	g.Expect(echo(t, url, `{}`, "Origin", "https://example.com")).To(HavePrefix("403"))
	g.Expect(echo(t, url, `{}`, "Host", "example.com")).To(HavePrefix("403"))
	g.Expect(echo(t, url, `{}`, "Mcp-Protocol-Version", "1999-01-01")).To(HavePrefix("400"))
	g.Expect(echo(t, url, `{`)).To(HavePrefix("400"))
	g.Expect(echo(t, url, `{"do":"crash"}`)).To(HavePrefix("502"), "the caller must take the outcome as unknown")
	g.Eventually(running.Ended()).Should(BeClosed())
}

func TestACommandThatIsNoServer(t *testing.T) {
	command := func() *exec.Cmd { return exec.CommandContext(t.Context(), "echo", "hello") }
	NewWithT(t).Expect(bridge.Start(t.Context(), bridge.Options{Command: command})).Error().To(
		MatchError(ContainSubstring("did not answer as an MCP server")))
}
