// Package registry reads an agent's tools and the policies that bind it. What it
// returns may be shared with a cache, and must not be changed.
package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/question"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=agents;toolservers;approvalpolicies;clusterapprovalpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// Reasons for trouble that callers tell apart.
const (
	AgentNotFound      = "AgentNotFound"
	ToolServerNotFound = "ToolServerNotFound"
)

// Agent reads an Agent. One that is missing is trouble.
func Agent(ctx context.Context, reader client.Reader, namespace, name string) (*v1alpha1.Agent, error) {
	agent := &v1alpha1.Agent{}
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, agent, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return nil, trouble.New(AgentNotFound, "Agent %s does not exist in namespace %s; create it, or check the name", name, namespace)
	}
	return agent, err
}

// Server reads a ToolServer. One that is missing is trouble.
func Server(ctx context.Context, reader client.Reader, namespace, name string) (*v1alpha1.ToolServer, error) {
	server := &v1alpha1.ToolServer{}
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, server, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return nil, trouble.New(ToolServerNotFound,
			"ToolServer %s does not exist in namespace %s; create it, or take it out of the Agent's toolServerRefs", name, namespace)
	}
	return server, err
}

// Ready is trouble unless a server's registry describes its present spec.
func Ready(server *v1alpha1.ToolServer) error {
	ready := meta.FindStatusCondition(server.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || server.Status.ObservedGeneration != server.Generation:
		return trouble.New("ToolServerNotReady", "ToolServer %s has not listed its tools yet", server.Name)
	case ready.Status != metav1.ConditionTrue:
		return trouble.New(ready.Reason, "%s", ready.Message)
	}
	return nil
}

// Local stands in for the server and the entry of a tool that its caller runs. It takes any object.
func Local(namespace, tool string) (*v1alpha1.ToolServer, *v1alpha1.Tool) {
	return standIn(namespace, v1alpha1.LocalServer), &v1alpha1.Tool{Name: tool, InputSchema: `{"type":"object"}`}
}

func standIn(namespace, name string) *v1alpha1.ToolServer {
	server := &v1alpha1.ToolServer{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	server.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	return server
}

// HasSubAgent reports whether a tool's full name is that of one of an agent's sub-agents.
func HasSubAgent(agent *v1alpha1.Agent, tool string) bool {
	server, name := v1alpha1.SplitTool(tool)
	return server == v1alpha1.AgentServer && slices.ContainsFunc(agent.Spec.AgentRefs, func(ref v1alpha1.AgentRef) bool { return ref.Name == name })
}

// SubAgent reads an Agent as a tool. One that is missing is trouble.
func SubAgent(ctx context.Context, reader client.Reader, namespace, name string) (Offer, error) {
	var agent v1alpha1.Agent
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &agent, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		err = trouble.New("SubAgentNotFound", "Agent %s does not exist in namespace %s; create it, or take it out of agentRefs", name, namespace)
	}
	return AsTool(namespace, name, agent.Spec.Description), err
}

// AsTool offers an agent to another. The call is a read, since each of the sub-agent's own calls is judged in its turn.
func AsTool(namespace, name, description string) Offer {
	server := standIn(namespace, v1alpha1.AgentServer)
	server.Spec.TrustAnnotations = true
	return Offer{server, &v1alpha1.Tool{
		Name: name, ReadOnlyHint: true, Description: strings.TrimSpace("Hand a task to the agent " + name + ", and wait for its answer. " + description),
		InputSchema: `{"type":"object","required":["input"],"properties":{"input":{"type":"string","minLength":1,` +
			`"description":"The whole task. The agent sees nothing else of this conversation."}}}`,
	}}
}

// Offer is a tool that an agent has.
type Offer struct {
	Server *v1alpha1.ToolServer
	Tool   *v1alpha1.Tool
}

// Name is the tool's full name.
func (o Offer) Name() string { return v1alpha1.JoinTool(o.Server.Name, o.Tool.Name) }

// Offers lists an agent's tools, and then its sub-agents. With an error, which is for
// the first that is missing or not ready, it still lists all that are known.
func Offers(ctx context.Context, reader client.Reader, agent *v1alpha1.Agent) ([]Offer, error) {
	offers, firstErr := ServersOffers(ctx, reader, agent)
	for _, ref := range agent.Spec.AgentRefs {
		offer, err := SubAgent(ctx, reader, agent.Namespace, ref.Name)
		offers, firstErr = append(offers, offer), cmp.Or(firstErr, err)
	}
	return offers, firstErr
}

// ServersOffers is Offers without the sub-agents.
func ServersOffers(ctx context.Context, reader client.Reader, agent *v1alpha1.Agent) (offers []Offer, firstErr error) {
	for _, ref := range agent.Spec.ToolServerRefs {
		server, err := Server(ctx, reader, agent.Namespace, ref.Name)
		if err == nil {
			err = Ready(server)
			for i := range server.Status.Tools {
				if tool := &server.Status.Tools[i]; policy.Offers(agent, server.Name, tool.Name) {
					offers = append(offers, Offer{server, tool})
				}
			}
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return offers, firstErr
}

// ToolsOf gives an agent's tools as a model sees them: offers, in order, and then ask_question if it may ask.
func ToolsOf(agent *v1alpha1.Agent, offers []Offer) []transcript.Tool {
	var tools []transcript.Tool
	for _, offer := range offers {
		tools = append(tools, transcript.Tool{Name: offer.Name(), Description: offer.Tool.Description, Schema: []byte(offer.Tool.InputSchema)})
	}
	if agent.Spec.Questions != nil {
		tools = append(tools, question.Tool())
	}
	model.AssignAliases(tools)
	return tools
}

// Entry is a tool of an agent's, with the rules on it. For ask_question it has only its Tool.
type Entry struct {
	transcript.Tool
	Offer Offer
	Book  *policy.Rulebook
}

// Entries lists an agent's tools with their rules. Trouble comes with all that is known.
func Entries(ctx context.Context, reader client.Reader, rules *policy.Compiler, agent *v1alpha1.Agent) ([]Entry, error) {
	sources, err := Sources(ctx, reader, agent)
	if err != nil {
		return nil, err
	}
	offers, problem := Offers(ctx, reader, agent)
	entries := Named(agent, offers)
	for i, offer := range offers {
		if entries[i].Book, err = rules.Open(sources.For(offer.Server, offer.Tool)); err != nil {
			return nil, err
		}
	}
	return entries, problem
}

// Named is Entries without the rules.
func Named(agent *v1alpha1.Agent, offers []Offer) []Entry {
	tools := ToolsOf(agent, offers)
	entries := make([]Entry, len(tools))
	for i, tool := range tools {
		if entries[i].Tool = tool; i < len(offers) {
			entries[i].Offer = offers[i]
		}
	}
	return entries
}

// Guard sums up the rules on the tool.
func (e Entry) Guard() v1alpha1.Guard {
	if e.Book == nil {
		return v1alpha1.Guard{Approval: v1alpha1.BadgeNone, Effect: v1alpha1.EffectRead}
	}
	return e.Book.Guard()
}

// Sources gathers the policies that can bind an agent. The caller adds a tool with For.
func Sources(ctx context.Context, reader client.Reader, agent *v1alpha1.Agent) (policy.Sources, error) {
	var (
		namespaced  v1alpha1.ApprovalPolicyList
		clusterwide v1alpha1.ClusterApprovalPolicyList
	)
	sources := policy.Sources{Agent: agent}
	if err := reader.List(ctx, &namespaced, client.InNamespace(agent.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return sources, fmt.Errorf("reading policies: %w", err)
	}
	for i := range namespaced.Items {
		sources.Policies = append(sources.Policies, policy.Namespaced(&namespaced.Items[i]))
	}
	if err := reader.List(ctx, &clusterwide, client.UnsafeDisableDeepCopy); err != nil {
		return sources, fmt.Errorf("reading cluster policies, which takes the ClusterRole holdpoint-policy-reader: %w", err)
	}
	for i := range clusterwide.Items {
		sources.Policies = append(sources.Policies, policy.Clusterwide(&clusterwide.Items[i]))
	}
	if slices.ContainsFunc(sources.Policies, func(p policy.Policy) bool { return p.NamespaceSelector != nil }) {
		var namespace corev1.Namespace
		if err := reader.Get(ctx, client.ObjectKey{Name: agent.Namespace}, &namespace, client.UnsafeDisableDeepCopy); err != nil {
			return sources, fmt.Errorf("reading the labels of the namespace: %w", err)
		}
		sources.NamespaceLabels = namespace.Labels
	}
	return sources, nil
}
