package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// keyless serves the model as Ollama would, with no key.
func keyless(model *Model) string {
	return Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+APIKey)
		model.ServeHTTP(w, r)
	})).URL
}

var _ = Describe("Real MCP servers behind the bridge", func() {
	It("reads a file at once, and changes it once, after a killed manager and the requester's approval", func() {
		d, files, model := startDev(GinkgoT().TempDir()), GinkgoT().TempDir(), NewModel()
		path, received := filepath.Join(files, "notes.txt"), filepath.Join(d.dir, "received.jsonl")
		Expect(os.WriteFile(path, []byte("count: x\n"), 0o600)).To(Succeed())
		server := d.bridge("files", "--shared", "--", "sh", "-c", `tee "$0" | "$1" "$2"`, received, fromNPM("mcp-server-filesystem"), files)
		d.apply(strings.NewReplacer("http://127.0.0.1:8080", server, "http://127.0.0.1:11434", keyless(model)), "examples/filesystem/agent.yaml")

		// Each time that this edit runs, the file grows.
		prompt := model.Script(
			Turn(Call("read_text_file", fmt.Sprintf(`{"path":%q}`, path))),
			Turn(Call("edit_file", fmt.Sprintf(`{"path":%q,"edits":[{"oldText":"x","newText":"xx"}]}`, path))))
		approval := d.start("editor", "edit", prompt)
		Expect(model.Requests(prompt)[1].LastResults()).To(Equal([]string{"count: x\n"}))
		Expect(d.as("alice", "holdpoint show "+approval).OK()).To(And(HavePrefix("Change "+path), ContainSubstring(`newText: "xx"`)))

		d.killManager()
		Expect(d.as("bob", "kubectl approve "+approval).Failed()).To(ContainSubstring("waits for alice"))
		Expect(os.ReadFile(path)).To(BeEquivalentTo("count: x\n"))

		d.as("alice", "kubectl approve "+approval).OK()
		Expect(d.as("alice", "holdpoint logs -f edit").OK()).To(ContainSubstring("Succeeded: finished after 3 turns"))
		Expect(os.ReadFile(path)).To(BeEquivalentTo("count: xx\n"))
		Eventually(func() int {
			text, _ := os.ReadFile(received)
			return strings.Count(string(text), `"tools/call"`)
		}).Should(Equal(2), "one read and one edit")
		Expect(model.Requests(prompt)).To(HaveLen(3))
	})

	It("writes to staging at once, and to production after two from on-call", func() {
		d, model := startDev(GinkgoT().TempDir()), NewModel()
		d.as("admin", "kubectl create namespace staging && kubectl create namespace production").OK()
		// With no --shared, the run has a process of its own.
		server := d.bridge("kubernetes-mcp", "--", fromNPM("kubernetes-mcp-server"), "--kubeconfig", filepath.Join(d.dir, "admin.kubeconfig"))
		// The local cluster's one group stands in for on-call.
		d.apply(strings.NewReplacer("http://kubernetes-mcp:8080", server, "http://ollama:11434", keyless(model), "[oncall]", "[finance]"),
			"examples/production-writes/policy.yaml", "examples/production-writes/agent.yaml")
		Expect(d.as("admin", "kubectl wait hpts,hpagent,clusterapprovalpolicy --all --for=condition=Ready && kubectl get hpts,hpagent").OK()).NotTo(
			ContainSubstring("no tool fits"))

		write := func(namespace string) scripted.Call {
			return Call("resources_create_or_update", fmt.Sprintf(`{"resource":%q}`,
				"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flags, namespace: "+namespace+"}\ndata: {password: hunter2hunter2}\n"))
		}
		prompt := model.Script(Turn(write("staging"), Call("resources_list", `{"apiVersion":"v1","kind":"Secret"}`), write("production")))
		approval := d.start("ops", "rollout", prompt)
		configMaps := func() []string {
			return strings.Fields(d.as("admin", "kubectl get configmaps -A --field-selector metadata.name=flags -o 'jsonpath={..namespace}'").OK())
		}
		Expect(d.as("bob", "kubectl approve "+approval).OK()).To(HavePrefix("Apply ConfigMap production/flags: approved by bob; still needs 1"))
		Expect(configMaps()).To(ConsistOf("staging"))
		d.as("carol", "kubectl approve "+approval).OK()
		Expect(d.as("alice", "holdpoint logs -f rollout").OK()).To(ContainSubstring("Agents do not touch Secrets."))
		Expect(configMaps()).To(ConsistOf("staging", "production"))
		Expect(os.ReadFile(filepath.Join(d.dir, "audit.jsonl"))).To(And(ContainSubstring("[redacted]"), Not(ContainSubstring("hunter2"))))
	})
})
