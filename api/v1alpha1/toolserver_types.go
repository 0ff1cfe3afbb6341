package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ToolServerSpec says where tools are served and how they are guarded.
// +kubebuilder:pruning:PreserveUnknownFields
type ToolServerSpec struct {
	// mcp is an MCP server that speaks streamable HTTP. Set either mcp or http.
	// +optional
	MCP *MCPServer `json:"mcp,omitempty"`

	// http lists tools that are plain HTTP endpoints. Set either mcp or http.
	// +optional
	HTTP *HTTPServer `json:"http,omitempty"`

	Connection `json:",inline"`

	// trustAnnotations lets the server's own word loosen the guard: its
	// readOnlyHint and idempotentHint set effect and retry, and the rule that a
	// tool declares counts in full. Otherwise its word can only add caution.
	// +optional
	TrustAnnotations bool `json:"trustAnnotations,omitempty"`

	// rules guard this server's tools, for every Agent. An Agent's own rules
	// come first, but cannot lift a Deny.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Rules []Rule `json:"rules,omitempty"`
}

// MCPServer is an MCP server that speaks streamable HTTP.
// +kubebuilder:pruning:PreserveUnknownFields
type MCPServer struct {
	// url of the MCP endpoint, such as http://shop:8080/mcp. Put a stdio server
	// behind `holdpoint bridge`.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`

	// session says who shares an MCP session, on a server that issues session
	// ids. With PerCaller, the default, each AgentSession, each other run, and each
	// outside caller and requester has its own. With Shared, all share one; set
	// that only if the server keeps no state between calls.
	// +optional
	Session MCPSessionMode `json:"session,omitempty"`
}

// MCPSessionMode says who shares an MCP session.
// +kubebuilder:validation:Enum=PerCaller;Shared
type MCPSessionMode string

// The values of MCPSessionMode.
const (
	SessionPerCaller MCPSessionMode = "PerCaller"
	SessionShared    MCPSessionMode = "Shared"
)

// HTTPServer lists tools that are plain HTTP endpoints.
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPServer struct {
	// tools are the endpoints.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Tools []HTTPTool `json:"tools"`
}

// HTTPTool is an endpoint that is POSTed a call's arguments as JSON. The body
// of its reply is the result.
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPTool struct {
	// name of the tool.
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_./:-]+$`
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// description tells the model what the tool does.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	Description string `json:"description,omitempty"`

	// url that is POSTed to.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`

	// inputSchema is the JSON Schema of the arguments. When absent, any object passes.
	// +optional
	InputSchema *runtime.RawExtension `json:"inputSchema,omitempty"`

	// outputSchema is the JSON Schema of the result. When absent, any text passes.
	// +optional
	OutputSchema *runtime.RawExtension `json:"outputSchema,omitempty"`
}

// Badge sums up how rules treat a tool. It cannot know what a hook will say.
// +kubebuilder:validation:Enum=required;none;denied
type Badge string

// The values of Badge.
const (
	BadgeRequired Badge = "required"
	BadgeNone     Badge = "none"
	BadgeDenied   Badge = "denied"
)

// Tool is one entry of the registry.
type Tool struct {
	// name of the tool on its server. Elsewhere it is <server>.<name>.
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// description is what the model is told of the tool.
	// +optional
	Description string `json:"description,omitempty"`

	// inputSchema is the JSON Schema of the arguments, as JSON text.
	InputSchema string `json:"inputSchema"`

	// outputSchema is the JSON Schema of the result, as JSON text.
	// +optional
	OutputSchema string `json:"outputSchema,omitempty"`

	// readOnlyHint is the server's own claim. It counts only under trustAnnotations.
	// +optional
	ReadOnlyHint bool `json:"readOnlyHint,omitempty"`

	// idempotentHint is the server's own claim. It counts only under trustAnnotations.
	// +optional
	IdempotentHint bool `json:"idempotentHint,omitempty"`

	// destructiveHint is the server's own warning. With it, only a rule that names
	// the tool exactly can make the tool a read, or have it sent again.
	// +optional
	DestructiveHint bool `json:"destructiveHint,omitempty"`

	// declaredRule is the tool's _meta["holdpoint.dev/rule"], as JSON text.
	// +optional
	DeclaredRule string `json:"declaredRule,omitempty"`
	// extras are the tool's title, annotations, icons and _meta, as a JSON object, for the gateway to pass on.
	// +optional
	Extras string `json:"extras,omitempty"`

	Guard `json:",inline"`
}

// Guard is what can be said of a tool before there is a call. In a ToolServer's
// status it leaves out Agents' rules and policies; `holdpoint tools AGENT` adds them.
type Guard struct {
	// approval is "required" when a rule or the default may hold the tool,
	// "denied" when a rule refuses every call, and otherwise "none".
	// +optional
	Approval Badge `json:"approval,omitempty"`

	// effect is Read or Write.
	// +optional
	Effect Effect `json:"effect,omitempty"`

	// retry is Never or Idempotent.
	// +optional
	Retry Retry `json:"retry,omitempty"`

	// title is the fixed title of the first rule that has one.
	// +optional
	Title string `json:"title,omitempty"`

	// reason is the fixed reason of the first rule that has one.
	// +optional
	Reason string `json:"reason,omitempty"`

	// rejectMessage is the fixed reject message of the first rule that has one.
	// +optional
	RejectMessage string `json:"rejectMessage,omitempty"`
}

// SkippedTool is a tool that the server lists and Holdpoint does not offer.
type SkippedTool struct {
	// name of the tool.
	Name string `json:"name"`

	// problem says what is wrong with it.
	Problem string `json:"problem"`
}

// ToolServerStatus is the registry of a server's tools.
type ToolServerStatus struct {
	ConfigStatus `json:",inline"`

	// tools are the server's tools, by name. While the server is not Ready they
	// are the last ones seen, and none is called.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	Tools []Tool `json:"tools,omitempty"`

	// skippedTools have a broken name, schema or declared rule, and cannot be called.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	SkippedTools []SkippedTool `json:"skippedTools,omitempty"`

	// instructions are what an MCP server says of how to use its tools. The gateway passes them on.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	Instructions string `json:"instructions,omitempty"`
}

// ToolServer is a source of tools: an MCP server, or a list of HTTP endpoints.
// The manager holds its credentials, so agents reach it only through the gate.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint,shortName=hpts
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.mcp.url`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ToolServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says where the tools are served and how they are guarded.
	Spec ToolServerSpec `json:"spec"`

	// status is the registry of the server's tools.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status ToolServerStatus `json:"status,omitzero"`
}

// ToolServerList is a list of ToolServers.
// +kubebuilder:object:root=true
type ToolServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ToolServer `json:"items"`
}

// FindTool gives the registry's entry for a tool, or nil.
func (s *ToolServer) FindTool(name string) *Tool {
	for i := range s.Status.Tools {
		if s.Status.Tools[i].Name == name {
			return &s.Status.Tools[i]
		}
	}
	return nil
}

// AskServer stands in place of a server in the tool name of an ask. No ToolServer may take the name.
const AskServer = "ask"

// LocalServer does the same for a tool that runs in its caller's own process.
const LocalServer = "local"

// AgentServer does the same for a sub-agent, among the tools of an Agent that has agentRefs.
const AgentServer = "agent"

// JoinTool gives a tool's full name.
func JoinTool(server, tool string) string { return server + "." + tool }

// SplitTool undoes JoinTool. A server's name has no dot, so the first one divides.
func SplitTool(fullName string) (server, tool string) {
	server, tool, _ = strings.Cut(fullName, ".")
	return server, tool
}
