package integration

import (
	"fmt"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("The example for coding agents", func() {
	BeforeEach(func() {
		example, err := os.ReadFile(Root() + "/examples/coding-agent/agent.yaml")
		Expect(err).NotTo(HaveOccurred())
		Expect(manifest.ApplyYAML(w.Ctx, w.Owner, w.Namespace, string(example))).To(Succeed())
	})
	use := func(directory, tool, args string) string {
		GinkgoHelper()
		return w.API(w.Alice).Post("/agents/coder/calls",
			fmt.Sprintf(`{"tool":%q,"args":%s,"key":%q,"context":{"directory":%q}}`, tool, args, directory+tool+args, directory)).Get(".status")
	}

	It("lets reads inside the project run, and holds the rest", func() {
		const project = "/home/alice/shop"
		for _, call := range [][3]string{
			{"run", "Read", `{"file_path":"/home/alice/shop/main.go"}`}, {"run", "Read", `{"file_path":"docs/environment.md"}`},
			{"run", "Grep", `{"pattern":"/etc/.."}`}, {"run", "Glob", `{"pattern":"**/*.go","path":"/home/alice/shop"}`},
			{"run", "TaskCreate", `{}`}, {"run", "Agent", `{}`}, {"run", "AskUserQuestion", `{}`},
			{"pending", "Read", `{"file_path":"~/.ssh/id_ed25519"}`}, {"pending", "Read", `{"file_path":"/home/alice/.kube/config"}`},
			{"pending", "Read", `{"file_path":"/home/alice/shop/../notes"}`}, {"pending", "Read", `{"file_path":"/home/alice/shop-old/a"}`},
			{"pending", "Read", `{"file_path":"/home/alice/shop/admin.kubeconfig"}`}, {"pending", "Read", `{"file_path":".env"}`},
			{"pending", "Grep", `{"pattern":"KEY","path":"/home/alice"}`}, {"pending", "Glob", `{"pattern":"/etc/**"}`},
		} {
			Expect(use(project, call[1], call[2])).To(Equal(call[0]), call[2])
		}
		Expect(use("/home/alice", "Grep", `{"pattern":"KEY"}`)).To(Equal("pending"))
	})

	It("shows commands and contents to the approver, and to no log or Event", func() {
		use("/shop", "Write", `{"file_path":".env","content":"API_KEY=hunter2hunter2"}`)
		use("/shop", "Bash", `{"command":"export API_KEY=hunter2hunter2"}`)
		use("/shop", "apply_patch", `{"command":"*** Add File: .env\n+API_KEY=hunter2hunter2"}`)
		for _, request := range w.Requests() {
			Expect(w.CLI(w.Alice, "show", request.GetName()).OK()).To(say("hunter2hunter2"))
		}
		Eventually(w.Manager.Audit).WithArguments(w.Namespace).Should(And(HaveLen(3), HaveEach(HaveField("Kind", audit.Verdict))))
		events := func() string { return w.Kubectl(w.Admin, "get", "events", "-o", "json").OK() }
		Eventually(events).Should(say("Run [redacted]", "Change .env", "Apply a patch"))
		Expect(fmt.Sprint(w.Manager.Audit(w.Namespace), events(), w.CLI(w.Alice, "audit").OK())).NotTo(say("hunter2"))
	})
})
