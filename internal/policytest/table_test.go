package policytest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/policytest"
)

const (
	agent  = "apiVersion: holdpoint.dev/v1alpha1\nkind: Agent\nmetadata: {name: support, namespace: shop}\nspec:\n  toolServerRefs: [{name: shop}]\n"
	server = "apiVersion: holdpoint.dev/v1alpha1\nkind: ToolServer\nmetadata: {name: shop, namespace: shop}\nspec:\n  mcp: {url: http://shop}\n"
	prod   = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {env: prod}}\n"
	freeze = `apiVersion: holdpoint.dev/v1alpha1
kind: ClusterApprovalPolicy
metadata: {name: freeze}
spec:
  namespaceSelector: {matchLabels: {env: prod, kubernetes.io/metadata.name: shop}}
  rules:
  - tools: ["*"]
    when: |
      args.amount > 100
    approval: Deny
    rejectMessage: Gelé.
`
	table = "kind: PolicyTest\ncases:\n- agent: support\n  tool: shop.refund\n  args: {amount: 500}\n  expect: {verdict: Deny, rejectMessage: Gelé.}\n"
	all   = agent + "---\n" + server + "--- # the namespace\n" + prod + "---\n---\n" + freeze + "---\n" + table
)

func run(t *testing.T, files map[string]string) ([]policytest.Result, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		NewWithT(t).Expect(os.MkdirAll(filepath.Dir(name), 0o700)).To(Succeed())
		NewWithT(t).Expect(os.WriteFile(name, []byte(text), 0o600)).To(Succeed())
	}
	documents, err := manifest.ReadPaths([]string{".", "."}, nil)
	if err != nil {
		return nil, err
	}
	world, err := policytest.Load(documents, "default")
	if err != nil {
		return nil, err
	}
	return world.Run(policy.NewCompiler(), world.Tables[0]), nil
}

func TestFilesAsPeopleKeepThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(all)
	inList := "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(freeze, "\n", "\n  ")
	for name, files := range map[string]map[string]string{
		"one file":            {"all.yaml": all},
		"Windows line ends":   {"all.yaml": "\ufeff" + strings.ReplaceAll(all, "\n", "\r\n")},
		"PowerShell's UTF-16": {"all.yaml": utf16},
		"folders with other things in them": {
			"base/agent.yml": agent, "base/deep/SERVER.YAML": server, "list.yaml": inList, "tests/cases.yaml": table,
			"ns.json":            `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop","labels":{"env":"prod"}}}`,
			"kustomization.yaml": "resources: [base]", "playbook.yaml": "- hosts: all", "empty.yaml": "", "README.md": "{{",
			"other.yaml": "apiVersion: kagent.dev/v1\nkind: Agent\nspec: {anything: 1}", ".git/x.yaml": "{{",
		},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(run(t, files)).To(HaveExactElements(And(HaveField("Err", BeNil()), HaveField("Differences", BeEmpty()))))
		})
	}
}

func TestMistakesNameTheirFile(t *testing.T) {
	for cause, change := range map[string][2]string{
		"document 4: spec.rules[0].whne: Forbidden: unknown field": {"when:", "whne:"},
		`unknown field "cases[0].expect.verdit"`:                   {"verdict:", "verdit:"},
		`has no kind "ClusterAprovalPolicy"`:                       {"ClusterApprovalPolicy", "ClusterAprovalPolicy"},
		`apiVersion "holdpoint.dev/v1" has no kind`:                {"v1alpha1\nkind: Cluster", "v1\nkind: Cluster"},
		"spec.rules.tools must be a list":                          {`tools: ["*"]`, "tools: refund"},
		`key "approval" already set`:                               {"approval: Deny", "approval: Deny\n    approval: None"},
		`Unsupported value: "deny"`:                                {"approval: Deny", "approval: deny"},
		"must be Run, Hold, Deny or Invalid":                       {"verdict: Deny", "verdict: Denied"},
		"Agent support is also in":                                 {server, agent},
		`its kind is "PolicyTests"`:                                {"kind: PolicyTest", "kind: PolicyTests"},
		`its kind is ""`:                                           {"kind: PolicyTest", "Kind: PolicyTest"},
		"is not valid YAML":                                        {"  rules:", "\trules:"},
	} {
		_, err := run(t, map[string]string{"dir/all.yaml": strings.Replace(all, change[0], change[1], 1)})
		NewWithT(t).Expect(err).To(MatchError(And(HavePrefix(filepath.Join("dir", "all.yaml")), ContainSubstring(cause))))
	}
}

func TestAWrongExpectationGivesItsDifferences(t *testing.T) {
	results, err := run(t, map[string]string{"all.yaml": strings.Replace(all, "env: prod}}\n", "env: test}}\n", 1) +
		"- {agent: support, tool: shop.refund, args: '{\"a\":1,\"a\":2}', expect: {verdict: Invalid}}\n" +
		"- {agent: support, tool: bank.refund, expect: {verdict: Hold}}\n"})
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(results[0].Differences).To(Equal([]policytest.Difference{{Field: "verdict", Want: "Deny", Got: "Hold"}, {Field: "rejectMessage", Want: "Gelé."}}))
	g.Expect(results[1].Differences).To(BeEmpty())
	g.Expect(results[2].Err).To(MatchError(ContainSubstring("has no tool bank.refund")))
}
