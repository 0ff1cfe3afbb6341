// Package v1alpha1 holds the kinds of the holdpoint.dev API group.
// +kubebuilder:object:generate=true
// +groupName=holdpoint.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "holdpoint.dev", Version: "v1alpha1"}

// The kinds, as references and messages spell them.
const (
	KindAgent                 = "Agent"
	KindAgentRun              = "AgentRun"
	KindAgentSession          = "AgentSession"
	KindApprovalChannel       = "ApprovalChannel"
	KindApprovalPolicy        = "ApprovalPolicy"
	KindClusterApprovalPolicy = "ClusterApprovalPolicy"
	KindRunJournal            = "RunJournal"
	KindToolApproval          = "ToolApproval"
	KindToolQuestion          = "ToolQuestion"
	KindToolServer            = "ToolServer"
)

// AddToScheme registers every kind of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Agent{}, &AgentList{},
		&AgentRun{}, &AgentRunList{},
		&AgentSession{}, &AgentSessionList{},
		&ApprovalChannel{}, &ApprovalChannelList{},
		&ApprovalPolicy{}, &ApprovalPolicyList{},
		&ClusterApprovalPolicy{}, &ClusterApprovalPolicyList{},
		&RunJournal{}, &RunJournalList{},
		&ToolApproval{}, &ToolApprovalList{},
		&ToolQuestion{}, &ToolQuestionList{},
		&ToolServer{}, &ToolServerList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
