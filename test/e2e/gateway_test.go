package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("The gateway", Ordered, ContinueOnFailure, func() {
	var (
		d     *dev
		shop  *Shop
		token string
	)
	BeforeAll(func() {
		d, shop = startDev(GinkgoT().TempDir()), NewShop()
		addConformanceTools(shop)
		token = d.as("alice", "kubectl config view --raw -o 'jsonpath={.users[0].user.token}'").OK()
		d.apply(strings.NewReplacer("$SHOP", shop.URL), "test/e2e/testdata/gateway.yaml")
		d.as("admin", "kubectl wait hpagent --all --for=condition=Ready").OK()
	})
	// start runs an example beside the packages that it imports.
	start := func(example, agent, timeout string, model *Model) *gexec.Session {
		dir := GinkgoT().TempDir()
		Expect(os.Symlink(filepath.Join(Root(), "test", "e2e", "node_modules"), filepath.Join(dir, "node_modules"))).To(Succeed())
		Expect(os.CopyFS(dir, os.DirFS(filepath.Join(Root(), "examples", "gateway")))).To(Succeed())
		command := exec.CommandContext(context.Background(), fromNPM("tsx"), filepath.Join(dir, example), "Refund order 42")
		command.Env = append(os.Environ(), "HOLDPOINT_MCP_URL="+d.URL+"/mcp/default/"+agent, "HOLDPOINT_TOKEN="+token, "TIMEOUT_MS="+timeout,
			"MODEL=scripted", "OPENAI_API_KEY="+APIKey, "OPENAI_BASE_URL="+model.URL+"/v1", "OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false")
		return background(command)
	}
	approve := func() { d.as("alice", "kubectl approve $(holdpoint list -o name)").OK() }

	It("gives the official TypeScript client a result after its own timeout", func() {
		before := len(shop.Calls())
		session := start("client.mts", "patient", "1000", NewModel())
		Eventually(session).Should(gbytes.Say("timed out"))
		approve()
		Eventually(session).Should(gexec.Exit(0))
		Expect(session).To(gbytes.Say("issue_refund done"))
		Expect(shop.Calls()[before:]).To(HaveLen(1))
	})

	for _, example := range []string{"openai-agents.mts", "langgraph.mts"} {
		DescribeTable("guards "+example+", with a decision that comes", func(agent, timeout, told string) {
			model, before, approved := NewModel(), len(shop.Calls()), false
			// The model repeats the call, but only once a person has approved it with nobody waiting.
			model.Override(func(c scripted.Conversation) *scripted.Reply {
				defer GinkgoRecover()
				results := c.LastResults()
				if len(results) > 0 && strings.Contains(results[0], "issue_refund done") {
					return &scripted.Reply{Text: "Refunded."}
				} else if len(results) > 0 && !approved {
					Expect(results[0]).To(MatchRegexp(told))
					Expect(shop.Calls()[before:]).To(BeEmpty())
					approve()
					approved = true
				}
				tool := c.Tools[slices.IndexFunc(c.Tools, func(name string) bool { return strings.HasSuffix(name, "issue_refund") })]
				return &scripted.Reply{Calls: []scripted.Call{{ID: fmt.Sprint("call_", len(c.Turns)), Name: tool, Args: `{"orderId":"42"}`}}}
			})
			session := start(example, agent, timeout, model)
			Eventually(session).Should(gexec.Exit(0))
			Expect(session).To(gbytes.Say("Refunded."))
			Expect(model.Requests("Refund order 42")).To(HaveLen(3))
			Expect(shop.Calls()[before:]).To(HaveExactElements(HaveField("Args", `{"orderId":"42"}`)))
		},
			Entry("after the hold", "brisk", "60000", "Pending: .* Repeat the same call"),
			Entry("after the client's own timeout", "patient", "2000", "timeout|An error occurred"),
		)
	}

	It("passes the MCP conformance suite, but for what the docs say that it does not serve", func() {
		target, err := url.Parse(d.URL)
		Expect(err).NotTo(HaveOccurred())
		proxy := httputil.NewSingleHostReverseProxy(target) // the suite cannot send a token
		front := Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Authorization", "Bearer "+token)
			proxy.ServeHTTP(w, r)
		}))
		command := exec.CommandContext(context.Background(), fromNPM("conformance"), "server", "--suite", "all", "--url", front.URL+"/mcp/default/brisk",
			"--expected-failures", filepath.Join(Root(), "test", "e2e", "testdata", "not-served.yaml"))
		command.Dir = GinkgoT().TempDir()
		Expect(Exec(command).OK()).To(ContainSubstring("✓ tools-call-image"))
	})
})

// addConformanceTools adds those that the suite calls, with the results that it wants.
func addConformanceTools(shop *Shop) {
	text, image := &mcp.TextContent{Text: "This is a simple text response for testing."}, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")}
	resource := &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "test://embedded-resource", MIMEType: "text/plain", Text: "text"}}
	for name, content := range map[string][]mcp.Content{
		"test_simple_text": {text}, "test_image_content": {image}, "test_audio_content": {&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("wav")}},
		"test_embedded_resource": {resource}, "test_multiple_content_types": {text, image, resource}, "test_error_handling": {text},
	} {
		shop.Add(&mcp.Tool{Name: name, Description: name})
		shop.On(name, func(context.Context, ToolCall) *mcp.CallToolResult {
			return &mcp.CallToolResult{Content: content, IsError: name == "test_error_handling"}
		})
	}
	shop.Add(&mcp.Tool{Name: "issue_refund", Description: "Refund an order.", InputSchema: json.RawMessage(`{"type":"object","properties":{"orderId":{"type":"string"}}}`)})
	shop.Add(&mcp.Tool{Name: "json_schema_2020_12_tool", Description: "A schema with references.", InputSchema: json.RawMessage(
		`{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","$defs":{"address":{"type":"object"}},` +
			`"properties":{"address":{"$ref":"#/$defs/address"}},"additionalProperties":false}`)})
}
