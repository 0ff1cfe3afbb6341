package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// DefaultMaxTurns applies when an Agent sets no maxTurns.
const DefaultMaxTurns = 20

// DefaultMaxResultBytes applies when an Agent sets no maxResultBytes.
const DefaultMaxResultBytes = 100 << 10

// DefaultRetryFor applies when an Agent sets no retryFor.
const DefaultRetryFor = time.Hour

// AgentSpec says how an agent thinks, what it can call and how its calls are guarded.
// +kubebuilder:pruning:PreserveUnknownFields
type AgentSpec struct {
	// description tells people what the agent is for.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Description string `json:"description,omitempty"`

	// quickPrompts are prompts that the console and Studio's clients offer to try.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=1024
	QuickPrompts []string `json:"quickPrompts,omitempty"`

	// instructions are the system prompt. A run keeps the ones it started with.
	// +optional
	// +kubebuilder:validation:MaxLength=262144
	Instructions string `json:"instructions,omitempty"`

	// model drives the agent's runs. With neither a model nor a workload, the Agent only guards outside agents.
	// +optional
	Model *Model `json:"model,omitempty"`

	// workload makes each run a Job of your own program. Set either model or workload.
	// +optional
	Workload *Workload `json:"workload,omitempty"`
	// toolServerRefs name the ToolServers, in this namespace, whose tools the agent gets.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	ToolServerRefs []ToolServerRef `json:"toolServerRefs,omitempty"`

	// agentRefs offer other Agents of this namespace as tools, named agent.<name>.
	// Each call is a child AgentRun for the same requester.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	AgentRefs []AgentRef `json:"agentRefs,omitempty"`
	// rules guard the agent's calls. Each field comes from the first matching
	// rule that sets it: these, then the ToolServer's, then the tool's own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Rules []Rule `json:"rules,omitempty"`

	// fallbackApprovers decide in the requester's place when that is a service
	// account. Without them, such a call is refused at once.
	// +optional
	FallbackApprovers *Approvers `json:"fallbackApprovers,omitempty"`

	// hook is asked about every call, and again after an approval. It can stop
	// or hold a call, and waives nothing. When it fails, the call is refused.
	// +optional
	Hook *Hook `json:"hook,omitempty"`

	// questions, when present even as {}, gives the model the tool ask_question.
	// +optional
	Questions *Questions `json:"questions,omitempty"`

	// channel is where people are told of the agent's requests, unless the run or a rule names another.
	// +optional
	Channel *ChannelRef `json:"channel,omitempty"`
	// maxTurns is how many replies the model may give in one run; 20 when
	// absent. If the last one still calls tools, they do not run and the run fails.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	MaxTurns int32 `json:"maxTurns,omitempty"`

	// maxResultBytes is the most that the model sees of one tool result; 102400
	// when absent. The cut is marked, and the journal keeps the whole result.
	// +optional
	// +kubebuilder:validation:Minimum=256
	// +kubebuilder:validation:Maximum=4194304
	MaxResultBytes int32 `json:"maxResultBytes,omitempty"`

	// retryFor is how long a run retries an error, such as a model that is down, before it
	// fails as GaveUp, from 1s to 720h; 1h when absent. Time spent waiting for a person does not count.
	// +optional
	RetryFor Duration `json:"retryFor,omitempty"`

	// gateway says how a held call through the MCP gateway waits and runs.
	// +optional
	Gateway Gateway `json:"gateway,omitzero"`
}

// Workload is an agent's own program. Whoever writes it must be allowed to create Jobs.
// +kubebuilder:pruning:PreserveUnknownFields
type Workload struct {
	// template is a pod template, whose first container is the agent. That gets the run's
	// input, the manager's URLs and a token in variables that start HOLDPOINT_.
	Template runtime.RawExtension `json:"template"`
	// suspendAfter is how long a pod may wait for a person before it is removed, from 1s to 720h.
	// The decision starts the program again, from its beginning. When absent, the pod stays.
	// +optional
	SuspendAfter Duration `json:"suspendAfter,omitempty"`
}

// AgentRef offers an Agent as a tool. Whoever writes it must hold "use" on that Agent.
// +kubebuilder:pruning:PreserveUnknownFields
type AgentRef struct {
	LocalRef `json:",inline"`
}

// Execute says when an approved call through the gateway runs.
// +kubebuilder:validation:Enum=WithCaller;OnApproval
type Execute string

// The values of Execute.
const (
	ExecuteWithCaller Execute = "WithCaller"
	ExecuteOnApproval Execute = "OnApproval"
)

// Gateway says how a held call through the MCP gateway waits and runs.
// +kubebuilder:pruning:PreserveUnknownFields
type Gateway struct {
	// hold is how long a call waits before its caller is told to repeat it, from
	// 1s to 1h; 45s when absent. Keep it under the client's own timeout.
	// +optional
	Hold Duration `json:"hold,omitempty"`
	// execute is WithCaller, the default, which runs an approved call only while its
	// caller waits or when it repeats the call, or OnApproval, which runs it at once.
	// +optional
	Execute Execute `json:"execute,omitempty"`
}

// ModelAPI is a model provider's wire format.
// +kubebuilder:validation:Enum=OpenAIChat;OpenAIResponses;Anthropic
type ModelAPI string

// The values of ModelAPI.
const (
	OpenAIChat      ModelAPI = "OpenAIChat"
	OpenAIResponses ModelAPI = "OpenAIResponses"
	Anthropic       ModelAPI = "Anthropic"
)

// Model is a language model behind an HTTP API.
// +kubebuilder:pruning:PreserveUnknownFields
type Model struct {
	// api is the wire format: OpenAIChat (Chat Completions, which Ollama, vLLM and
	// LiteLLM also speak), OpenAIResponses or Anthropic (Messages).
	// When absent, it is OpenAIResponses for OpenAI's own endpoint, and otherwise OpenAIChat.
	// +optional
	API ModelAPI `json:"api,omitempty"`

	// baseURL is where the API is served, such as http://ollama:11434/v1. When
	// absent, it is the provider's own.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	BaseURL string `json:"baseURL,omitempty"`

	// name of the model, as the provider spells it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// apiKeySecretRef holds the API key. When absent, none is sent.
	// +optional
	APIKeySecretRef *SecretKeyRef `json:"apiKeySecretRef,omitempty"`

	// parameters are added to each request in the provider's own spelling, such
	// as max_tokens, thinking or reasoning. They cannot replace the
	// conversation or the tools.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`

	Connection `json:",inline"`
}

// ToolServerRef gives an agent some or all of a server's tools.
// +kubebuilder:pruning:PreserveUnknownFields
type ToolServerRef struct {
	LocalRef `json:",inline"`

	// tools are globs over the server's own tool names. When absent, the agent gets them all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=400
	Tools []string `json:"tools,omitempty"`
}

// Hook is an HTTP endpoint that has a say in every call.
// +kubebuilder:pruning:PreserveUnknownFields
type Hook struct {
	// url is POSTed the call, and answers {verdict, reason, rejectMessage}, with
	// a verdict of run, skip, cancel or requestApproval.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`

	Connection `json:",inline"`
}

// Questions says who answers the model's questions.
// +kubebuilder:pruning:PreserveUnknownFields
type Questions struct {
	// answerers may answer. When absent, the requester does.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Answerers *People `json:"answerers,omitempty"`

	// expiresAfter is how long a question stays open, from 1s to 720h. When
	// absent, it stays open until it is answered or its run ends.
	// +optional
	ExpiresAfter Duration `json:"expiresAfter,omitempty"`
}

// Agent is a model with instructions, tools and the rules that guard them.
// Start it with an AgentRun.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=holdpoint,shortName=hpagent
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.model.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Agent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says how the agent thinks, what it can call and how its calls are guarded.
	Spec AgentSpec `json:"spec"`

	// status says whether the agent's tools are there.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status ConfigStatus `json:"status,omitzero"`
}

// AgentList is a list of Agents.
// +kubebuilder:object:root=true
type AgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Agent `json:"items"`
}
