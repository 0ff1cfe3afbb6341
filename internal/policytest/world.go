// Package policytest judges calls against manifests in files, with no cluster,
// and compares the verdicts with a table.
package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/tools"
)

type key struct{ kind, namespace, name string }

// World is what a cluster would hold if the files were applied.
type World struct {
	// Tables are the PolicyTests among the files.
	Tables []Table

	namespace string
	objects   map[key]manifest.Object
	origins   map[key]string
	labels    map[string]map[string]string
	policies  []policy.Policy
}

// Load reads documents, passing over other projects' kinds. Objects with no
// namespace are in the one given. It reports every problem, each with its file.
func Load(documents []manifest.Document, namespace string) (*World, error) {
	w := &World{
		namespace: namespace, objects: map[key]manifest.Object{}, origins: map[key]string{}, labels: map[string]map[string]string{},
	}
	var problems []error
	for _, document := range documents {
		for _, err := range w.add(document) {
			problems = append(problems, fmt.Errorf("%s: %w", document.Where, err))
		}
	}
	return w, errors.Join(problems...)
}

// ourOtherKinds have no bearing on a verdict.
var ourOtherKinds = []string{v1alpha1.KindAgentRun, v1alpha1.KindAgentSession, v1alpha1.KindToolApproval, v1alpha1.KindToolQuestion, v1alpha1.KindRunJournal}

func (w *World) add(document manifest.Document) []error {
	ours, known := document.APIVersion == v1alpha1.GroupVersion.String(), manifest.New(document.Kind) != nil
	switch {
	case document.APIVersion == "v1" && document.Kind == "Namespace":
		var namespace corev1.Namespace
		if err := json.Unmarshal(document.JSON, &namespace); err != nil {
			return []error{manifest.WrongType(err)}
		}
		w.labels[namespace.Name] = namespace.Labels
	case document.Kind == tableKind:
		table, problems := decodeTable(document)
		w.Tables = append(w.Tables, table)
		return problems
	case strings.HasPrefix(strings.ToLower(document.Kind), "policytest") || (document.APIVersion == "" && gjson.GetBytes(document.JSON, "cases.0.expect").Exists()):
		return []error{fmt.Errorf("it has cases, and its kind is %q; write kind: %s", document.Kind, tableKind)}
	case ours && known:
		return w.addObject(document)
	case ours && slices.Contains(ourOtherKinds, document.Kind):
	case strings.Contains(strings.ToLower(document.APIVersion), "holdpoint") || (known && document.APIVersion == ""):
		// Passed over, a misspelt policy would make tests pass that should not.
		return []error{fmt.Errorf("apiVersion %q has no kind %q; write apiVersion: %s, with a kind such as Agent, ToolServer, "+
			"ApprovalPolicy or ClusterApprovalPolicy", document.APIVersion, document.Kind, v1alpha1.GroupVersion)}
	}
	return nil
}

func (w *World) addObject(document manifest.Document) []error {
	object, problems, err := manifest.Decode(document.Kind, document.JSON)
	switch {
	case err != nil:
		return []error{err}
	case len(problems) > 0:
		return problems.ToAggregate().Errors()
	case object.GetName() == "":
		return []error{errors.New("metadata.name is missing")}
	case document.Kind == v1alpha1.KindClusterApprovalPolicy:
		object.SetNamespace("")
	default:
		object.SetNamespace(cmp.Or(object.GetNamespace(), w.namespace))
	}
	k := key{document.Kind, object.GetNamespace(), object.GetName()}
	if other, taken := w.origins[k]; taken {
		return []error{fmt.Errorf("%s %s is also in %s; give only one of them", k.kind, k.name, other)}
	}
	w.objects[k], w.origins[k] = object, document.Where
	switch object := object.(type) {
	case *v1alpha1.ApprovalPolicy:
		w.policies = append(w.policies, policy.Namespaced(object))
	case *v1alpha1.ClusterApprovalPolicy:
		w.policies = append(w.policies, policy.Clusterwide(object))
	}
	return nil
}

// Sources finds an agent's tool. With no namespace, the agent must be in the
// world's own or be the only one of its name. An MCP server's tools are those in
// its status or in listed; if neither has any, every name is a tool with no hints.
func (w *World) Sources(namespace, agentName, toolName string, listed []ListedTool) (policy.Sources, error) {
	agent, err := w.agent(namespace, agentName)
	if err != nil {
		return policy.Sources{}, err
	}
	serverName, ownName := v1alpha1.SplitTool(toolName)
	if serverName == v1alpha1.LocalServer && tools.ValidName(ownName) {
		return w.sources(agent).For(registry.Local(agent.Namespace, ownName)), nil
	}
	if registry.HasSubAgent(agent, toolName) {
		offer := registry.AsTool(agent.Namespace, ownName, "")
		return w.sources(agent).For(offer.Server, offer.Tool), nil
	}
	if !policy.Offers(agent, serverName, ownName) || ownName == "" {
		return policy.Sources{}, fmt.Errorf("Agent %s has no tool %s; write it as <server>.<tool>, and check the Agent's toolServerRefs", //nolint:staticcheck // a kind
			agent.Name, toolName)
	}
	server, ok := w.objects[key{v1alpha1.KindToolServer, agent.Namespace, serverName}].(*v1alpha1.ToolServer)
	if !ok {
		return policy.Sources{}, fmt.Errorf("the files have no ToolServer %s in namespace %s; add the file that has it", serverName, agent.Namespace)
	}
	var known []v1alpha1.Tool
	for _, tool := range listed {
		if listedServer, name := v1alpha1.SplitTool(tool.Name); listedServer == serverName {
			known = append(known, tool.entry(name))
		}
	}
	if known = slices.Concat(tools.HTTPTools(server), known, server.Status.Tools); len(known) == 0 {
		known = []v1alpha1.Tool{ListedTool{}.entry(ownName)}
	}
	i := slices.IndexFunc(known, func(tool v1alpha1.Tool) bool { return tool.Name == ownName })
	if i < 0 {
		return policy.Sources{}, fmt.Errorf("ToolServer %s has no tool %s; check the name", serverName, ownName)
	}
	return w.sources(agent).For(server, &known[i]), tools.CheckTool(known[i])
}

func (w *World) sources(agent *v1alpha1.Agent) policy.Sources {
	labels := map[string]string{}
	maps.Copy(labels, w.labels[agent.Namespace])
	labels[corev1.LabelMetadataName] = agent.Namespace
	return policy.Sources{Agent: agent, Policies: w.policies, NamespaceLabels: labels}
}

func (w *World) agent(namespace, name string) (*v1alpha1.Agent, error) {
	if agent, ok := w.objects[key{v1alpha1.KindAgent, cmp.Or(namespace, w.namespace), name}]; ok {
		return agent.(*v1alpha1.Agent), nil
	}
	var namespaces []string
	for k := range w.objects {
		if k.kind == v1alpha1.KindAgent && k.name == name {
			namespaces = append(namespaces, k.namespace)
		}
	}
	switch slices.Sort(namespaces); {
	case len(namespaces) == 0:
		return nil, fmt.Errorf("the files have no Agent %s; add the file that has it", name)
	case len(namespaces) == 1 && namespace == "":
		return w.agent(namespaces[0], name)
	}
	return nil, fmt.Errorf("the files have Agent %s in namespace %s; say which you mean", name, display.List(namespaces, "and"))
}
