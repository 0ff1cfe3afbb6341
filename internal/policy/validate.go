package policy

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// The checks in this file run at admission, and on files in `holdpoint policy`.

const longestTimeout = time.Hour

var specPath = field.NewPath("spec")

// CheckAgent lists what is wrong with an Agent.
func CheckAgent(agent *v1alpha1.Agent) field.ErrorList {
	spec := agent.Spec
	_, errs := compileRules(v1alpha1.KindAgent, agent.Name, spec.Rules)
	p := problems{errs}
	for i, ref := range spec.ToolServerRefs {
		p.checkGlobs(specPath.Child("toolServerRefs").Index(i).Child("tools"), ref.Tools)
		p.forbid(ref.Name == v1alpha1.AgentServer && len(spec.AgentRefs) > 0, specPath.Child("toolServerRefs").Index(i),
			"with agentRefs, agent.<name> is a sub-agent; give the ToolServer another name")
	}
	p.add(CheckChannelRef(specPath.Child("channel"), spec.Channel))
	p.check(specPath.Child("gateway", "hold"), string(spec.Gateway.Hold), spec.Gateway.Hold.Check(longestTimeout))
	oneOf(&p, specPath.Child("gateway", "execute"), spec.Gateway.Execute, v1alpha1.ExecuteWithCaller, v1alpha1.ExecuteOnApproval)
	if spec.FallbackApprovers != nil {
		p.add(CheckApprovers(specPath.Child("fallbackApprovers"), *spec.FallbackApprovers))
	}
	if model := spec.Model; model != nil {
		if model.BaseURL != "" {
			p.checkURL(specPath.Child("model", "baseURL"), model.BaseURL)
		}
		p.checkConnection(specPath.Child("model"), model.Connection)
		p.checkParameters(specPath.Child("model", "parameters"), model.Parameters)
	}
	if spec.RetryFor != "" {
		p.check(specPath.Child("retryFor"), string(spec.RetryFor), spec.RetryFor.Check(v1alpha1.MaxExpiry))
	}
	if workload := spec.Workload; workload != nil {
		path := specPath.Child("workload")
		p.forbid(spec.Model != nil, path, "set either model or workload; a workload calls its own model")
		p.forbid(len(spec.AgentRefs) > 0, path, "only an Agent with a model can have agentRefs")
		p.check(path.Child("suspendAfter"), string(workload.SuspendAfter), workload.SuspendAfter.Check(v1alpha1.MaxExpiry))
	}
	if hook := spec.Hook; hook != nil {
		p.checkURL(specPath.Child("hook", "url"), hook.URL)
		p.checkConnection(specPath.Child("hook"), hook.Connection)
	}
	if questions := spec.Questions; questions != nil {
		path := specPath.Child("questions")
		p.check(path.Child("expiresAfter"), string(questions.ExpiresAfter), questions.ExpiresAfter.Check(v1alpha1.MaxExpiry))
		if questions.Answerers != nil {
			p.add(CheckApprovers(path.Child("answerers"), v1alpha1.Approvers{People: *questions.Answerers}))
		}
	}
	return p.ErrorList
}

// CheckToolServer lists what is wrong with a ToolServer, its tools' schemas aside.
func CheckToolServer(server *v1alpha1.ToolServer) field.ErrorList {
	spec := server.Spec
	_, errs := compileRules(v1alpha1.KindToolServer, server.Name, spec.Rules)
	p := problems{errs}
	name := field.NewPath("metadata", "name")
	p.forbid(strings.Contains(server.Name, "."), name,
		"a dot divides server from tool, as in shop.issue_refund; use a dash")
	p.forbid(server.Name == v1alpha1.AskServer, name, `"ask" is kept for asks; choose another name`)
	p.forbid(server.Name == v1alpha1.LocalServer, name, `"local" is kept for tools that their caller runs; choose another name`)
	p.require(spec.MCP != nil || spec.HTTP != nil, specPath, "set mcp.url or http.tools")
	p.forbid(spec.MCP != nil && spec.HTTP != nil, specPath.Child("http"), "set either mcp or http; use two ToolServers for both")
	if spec.MCP != nil {
		p.checkURL(specPath.Child("mcp", "url"), spec.MCP.URL)
		oneOf(&p, specPath.Child("mcp", "session"), spec.MCP.Session, v1alpha1.SessionPerCaller, v1alpha1.SessionShared)
	}
	if spec.HTTP != nil {
		for i, tool := range spec.HTTP.Tools {
			p.checkURL(specPath.Child("http", "tools").Index(i).Child("url"), tool.URL)
		}
	}
	p.checkConnection(specPath, spec.Connection)
	return p.ErrorList
}

// CheckPolicy lists what is wrong with a policy of either kind.
func CheckPolicy(policy Policy) field.ErrorList {
	_, errs := compileRules(policy.Kind, policy.Meta.Name, policy.Spec.Rules)
	p := problems{errs}
	p.require(len(policy.Spec.Rules) > 0, specPath.Child("rules"), "add at least one rule")
	oneOf(&p, specPath.Child("enforcement"), policy.Spec.Enforcement, v1alpha1.Enforce, v1alpha1.Audit)
	p.checkSelector(specPath.Child("agentSelector"), policy.Spec.AgentSelector)
	p.checkSelector(specPath.Child("namespaceSelector"), policy.NamespaceSelector)
	return p.ErrorList
}

// ownedParameters would change the conversation, or give the model tools that the gate never sees.
var ownedParameters = []string{
	"model", "messages", "input", "system", "instructions", "tools", "functions", "mcp_servers", "prompt",
	"stream", "n", "store", "background", "conversation", "previous_response_id",
}

func (p *problems) checkParameters(path *field.Path, parameters *runtime.RawExtension) {
	if parameters == nil {
		return
	}
	var set map[string]json.RawMessage
	p.forbid(json.Unmarshal(parameters.Raw, &set) != nil, path, "write a mapping, such as {max_tokens: 4096}")
	for _, name := range slices.Sorted(maps.Keys(set)) {
		p.forbid(slices.Contains(ownedParameters, name), path.Child(name), "Holdpoint sets this itself; leave it out")
		p.forbid(!parameterName.MatchString(name), path.Child(name), "a name has only lower-case letters, digits and _")
	}
}

var parameterName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func (p *problems) checkSelector(path *field.Path, selector *metav1.LabelSelector) {
	p.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path))
}

func (p *problems) checkURL(path *field.Path, raw string) {
	parsed, err := url.Parse(raw)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" {
		p.check(path, raw, errors.New("write a whole URL that starts with http:// or https://"))
		return
	}
	p.forbid(parsed.User != nil, path, "a URL must not hold credentials; put them in a Secret and name it in headers")
}

func (p *problems) checkConnection(path *field.Path, connection v1alpha1.Connection) {
	p.check(path.Child("timeout"), string(connection.Timeout), connection.Timeout.Check(longestTimeout))
	if len(connection.CABundle) > 0 {
		_, err := cert.NewPoolFromBytes(connection.CABundle)
		p.forbid(err != nil, path.Child("caBundle"), "it holds no certificate; give the base64 of a PEM file")
	}
}
