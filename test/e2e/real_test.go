package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/holdpoint/holdpoint/test/framework"
)

const fastMCPServer = `
import sys
from fastmcp import FastMCP
server = FastMCP("notes")
@server.tool
def save(note: str, tags: list[str] | None = None) -> dict[str, str]:
    with open(sys.argv[2], "a") as log:
        log.write(note + "\n")
    return {"saved": note}
server.run(transport="http", host="127.0.0.1", port=int(sys.argv[1]))
`

func inBin(path string) string { return filepath.Join(Root(), "bin", path) }

func awaitHTTP(url string) {
	GinkgoHelper()
	Eventually(http.Get).WithArguments(url).WithTimeout(2 * time.Minute).Should(HaveField("StatusCode", BeNumerically("<", 500)))
}

func (d *dev) applyYAML(text string) {
	GinkgoHelper()
	command := d.shell("admin", "kubectl apply -f - && kubectl wait hpts,hpagent --all --for=condition=Ready --timeout=1m")
	command.Stdin = strings.NewReader(text)
	Exec(command).OK()
}

// agentWith has a ToolServer of its own, with no rules, so each call is held.
func agentWith(name, server, model string) string {
	return fmt.Sprintf(`{apiVersion: holdpoint.dev/v1alpha1, kind: ToolServer, metadata: {name: %[1]s}, spec: {%[2]s}}
---
{apiVersion: holdpoint.dev/v1alpha1, kind: Agent, metadata: {name: %[1]s}, spec: {toolServerRefs: [{name: %[1]s}], %[3]s}}`, name, server, model)
}

// serveSmolLM2 returns the base URL of llama.cpp's server.
func serveSmolLM2() string {
	home, address := GinkgoT().TempDir(), FreeAddress()
	ollama := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(context.Background(), inBin(".llama/bin/ollama"), args...)
		command.Dir, command.Env = inBin(".smollm2"), []string{"HOME=" + home, "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1"}
		return command
	}
	converter := background(ollama("serve"))
	awaitHTTP("http://" + address)
	Exec(ollama("create", "smollm2")).OK()
	weights := regexp.MustCompile(`(?m)^FROM (/.*)$`).FindStringSubmatch(Exec(ollama("show", "--modelfile", "smollm2")).OK())[1]
	converter.Terminate()

	address = FreeAddress()
	host, port, _ := strings.Cut(address, ":")
	background(exec.CommandContext(context.Background(), inBin(".llama/bin/llama-server"), "--model", weights, "--host", host, "--port", port,
		"--jinja", "--chat-template-file", filepath.Join(Root(), "test/e2e/testdata/tools.jinja"), "--ctx-size", "2048", "--parallel", "1", "--threads", "1"))
	awaitHTTP("http://" + address + "/health")
	return "http://" + address + "/v1"
}

var _ = Describe("Real-world", func() {
	BeforeEach(func() {
		if os.Getenv("HOLDPOINT_REAL") == "" {
			Skip("these download a model and more servers; run them with `make test-real`")
		}
	})

	It("servers each take one approved call", func() {
		d, model, files := startDev(GinkgoT().TempDir()), NewModel(), GinkgoT().TempDir()
		program := func(name string) string { return filepath.Join(Root(), "test/e2e/servers/node_modules/.bin", name) }
		page := Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/v1") { // Notion's own API is the one stand-in
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, `{"object":"user","name":"Walnut"}`)
				return
			}
			fmt.Fprint(w, "<title>Walnut</title>")
		})).URL
		chromium, err := exec.LookPath("chromium")
		Expect(err).NotTo(HaveOccurred())
		modelSpec := fmt.Sprintf(`model: {name: scripted, baseURL: "%s/v1"}`, keyless(model))
		approveOne := func(name, tool, args, result string) {
			GinkgoHelper()
			By(name)
			prompt := model.Script(Turn(Call(tool, args)))
			d.as("alice", "kubectl approve "+d.start(name, name, prompt)).OK()
			d.as("alice", "holdpoint logs -f "+name).OK()
			Expect(model.Requests(prompt)).To(HaveLen(2))
			Expect(model.Requests(prompt)[1].LastResults()).To(HaveExactElements(ContainSubstring(result)))
			Expect(d.as("alice", "kubectl get toolapprovals --field-selector spec.runRef.name="+name+" -o jsonpath={..execution.state}").OK()).To(Equal("Succeeded"))
		}

		for _, server := range []struct {
			name               string
			command            []string
			tool, args, result string
		}{
			{"everything", []string{program("mcp-server-everything")}, "get-structured-content", `{"location":"Chicago"}`, "humidity"},
			{"memory", []string{"env", "MEMORY_FILE_PATH=" + files + "/memory.jsonl", program("mcp-server-memory")},
				"create_entities", `{"entities":[{"name":"Walnut","entityType":"tree","observations":[]}]}`, "Walnut"},
			{"thinking", []string{program("mcp-server-sequential-thinking")},
				"sequentialthinking", `{"thought":"a","nextThoughtNeeded":false,"thoughtNumber":1,"totalThoughts":1}`, `"thoughtHistoryLength": 1`},
			{"files", []string{fromNPM("mcp-server-filesystem"), files}, "write_file", `{"path":"` + files + `/note","content":"a"}`, "Successfully wrote"},
			{"cluster", []string{fromNPM("kubernetes-mcp-server"), "--kubeconfig", filepath.Join(d.dir, "admin.kubeconfig")}, "namespaces_list", `{}`, "kube-system"},
			{"browser", []string{program("playwright-mcp"), "--headless", "--isolated", "--no-sandbox", "--executable-path", chromium, "--output-dir", files},
				"browser_navigate", `{"url":"` + page + `"}`, "Walnut"},
			{"notion", []string{"env", "BASE_URL=" + page, "NOTION_TOKEN=none", program("notion-mcp-server")}, "API-get-self", `{}`, "Walnut"},
		} {
			url := d.bridge(server.name, append([]string{"--"}, server.command...)...)
			d.applyYAML(agentWith(server.name, fmt.Sprintf(`mcp: {url: "%s/mcp"}, headers: [{name: Authorization, secretKeyRef: {name: %s, key: token}}]`, url, server.name), modelSpec))
			approveOne(server.name, server.tool, server.args, server.result)
		}
		Expect(d.as("alice", "kubectl get hpts -o jsonpath={..skippedTools[*].problem}").OK()).To(Equal("it runs only as an MCP task, which Holdpoint cannot start"))

		address := FreeAddress()
		background(exec.CommandContext(context.Background(), "env", "FASTMCP_CHECK_FOR_UPDATES=off",
			inBin(".fastmcp/bin/python"), "-c", fastMCPServer, address[strings.Index(address, ":")+1:], files+"/notes"))
		awaitHTTP("http://" + address)
		d.applyYAML(agentWith("fastmcp", `mcp: {url: "http://`+address+`/mcp/"}`, modelSpec))
		approveOne("fastmcp", "save", `{"note":"Walnut"}`, "Walnut")
		Expect(os.ReadFile(files + "/notes")).To(BeEquivalentTo("Walnut\n"))
	})

	It("model has its call held, approved and run once, streamed and not", func() {
		d, shop := startDev(GinkgoT().TempDir()), NewShop()
		d.applyYAML(agentWith("shop",
			`http: {tools: [{name: issue_refund, url: "`+shop.URL+`/http/issue_refund", inputSchema: {type: object, required: [order], properties: {order: {enum: ["42"]}}}}]}`,
			`model: {name: smollm2, baseURL: "`+serveSmolLM2()+`", parameters: {tool_choice: required, parallel_tool_calls: false, temperature: 0, max_tokens: 60}}`))
		// So small a model calls a tool only when it has seen that done.
		const example = `[{"user":"Refund order 41."},{"calls":[{"name":"issue_refund","args":"{\"order\":\"41\"}","result":"done"}]}]`
		start := func(name, input string, stream bool) {
			d.as("alice", fmt.Sprintf(`kubectl create -f - <<<'{"apiVersion":"holdpoint.dev/v1alpha1","kind":"AgentRun","metadata":{"name":%q},`+
				`"spec":{"agentRef":{"name":"shop"},"input":%q,"stream":%t,"history":%s}}'`, name, input, stream, example)).OK()
		}
		status := func(name, path string) func() string {
			return func() string { return d.as("alice", "kubectl get agentrun/"+name+" -o 'jsonpath={"+path+"}'").OK() }
		}
		for i, stream := range []bool{false, true} {
			name := fmt.Sprint("stream-", stream)
			start(name, "Refund order 42.", stream)
			waitsFor := status(name, ".status.waitingFor[*].name")
			Eventually(waitsFor).WithTimeout(time.Minute).ShouldNot(BeEmpty(), status(name, ".status"))
			first := waitsFor()
			Expect(shop.Calls()).To(HaveLen(i))
			d.as("alice", "kubectl approve "+first).OK()
			// The prompt, a reply, its result, and whatever the model makes of that.
			Eventually(status(name, ".status.messages")).WithTimeout(2*time.Minute).Should(BeElementOf("4", "5"), status(name, ".status"))
			d.as("alice", "holdpoint stop "+name)
			Expect(shop.Calls()).To(And(HaveLen(i+1), HaveEach(HaveField("Args", MatchJSON(`{"order":"42"}`)))))
		}

		By("failing when the server says that its context is full")
		start("too-long", strings.Repeat("Refund order 42. ", 1000), false)
		Eventually(status("too-long", `.status.conditions[?(@.type=="Finished")].reason`)).Should(Equal("ContextFull"))
	})
})
