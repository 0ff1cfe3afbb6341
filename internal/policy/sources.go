package policy

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Policy is an ApprovalPolicy or a ClusterApprovalPolicy.
type Policy struct {
	Kind              string
	Meta              *metav1.ObjectMeta
	Spec              *v1alpha1.ApprovalPolicySpec
	NamespaceSelector *metav1.LabelSelector
}

// Namespaced views an ApprovalPolicy as a Policy.
func Namespaced(p *v1alpha1.ApprovalPolicy) Policy {
	return Policy{Kind: v1alpha1.KindApprovalPolicy, Meta: &p.ObjectMeta, Spec: &p.Spec}
}

// Clusterwide views a ClusterApprovalPolicy as a Policy.
func Clusterwide(p *v1alpha1.ClusterApprovalPolicy) Policy {
	return Policy{
		Kind: v1alpha1.KindClusterApprovalPolicy, Meta: &p.ObjectMeta,
		Spec: &p.Spec.ApprovalPolicySpec, NamespaceSelector: p.Spec.NamespaceSelector,
	}
}

// Covers reports whether the policy reaches a namespace.
func (p Policy) Covers(namespace string, namespaceLabels map[string]string) bool {
	if p.Kind == v1alpha1.KindApprovalPolicy {
		return p.Meta.Namespace == namespace
	}
	return selects(p.NamespaceSelector, namespaceLabels)
}

// Selects reports whether the policy binds an agent in a namespace that it
// covers. An agent with no name stands for any, so every policy binds it.
func (p Policy) Selects(agent *v1alpha1.Agent) bool {
	return agent.Name == "" || selects(p.Spec.AgentSelector, agent.Labels)
}

// selects takes a selector that cannot be read as selecting all, which only tightens.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(labels.Set(set))
}

// Sources are the objects whose rules can bear on one tool.
type Sources struct {
	Agent  *v1alpha1.Agent
	Server *v1alpha1.ToolServer
	Tool   *v1alpha1.Tool
	// Policies may hold any policy; those that do not bind Agent are passed over.
	Policies        []Policy
	NamespaceLabels map[string]string
	// Ancestors are the agents above a sub-agent, nearest first.
	Ancestors []Ancestor
}

// Ancestor is an agent whose run has led to a sub-agent's.
type Ancestor struct {
	Agent     *v1alpha1.Agent
	RunName   string
	RunLabels map[string]string
}

// For narrows the sources to one tool.
func (s Sources) For(server *v1alpha1.ToolServer, tool *v1alpha1.Tool) Sources {
	s.Server, s.Tool = server, tool
	return s
}

// Fallback gives an agent's fallback approvers, or else those of the nearest agent above it.
func Fallback(agent *v1alpha1.Agent, ancestors []Ancestor) *v1alpha1.Approvers {
	fallback := agent.Spec.FallbackApprovers
	for _, ancestor := range ancestors {
		fallback = cmp.Or(fallback, ancestor.Agent.Spec.FallbackApprovers)
	}
	return fallback
}

// ChannelOf does the same for its channel.
func ChannelOf(agent *v1alpha1.Agent, ancestors []Ancestor) *v1alpha1.ChannelRef {
	channel := agent.Spec.Channel
	for _, ancestor := range ancestors {
		channel = cmp.Or(channel, ancestor.Agent.Spec.Channel)
	}
	return channel
}
