// Package transcript is what a run has said and done: the records of its
// journal, the conversation that they add up to, and the events that tell it.
package transcript

import (
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// Record is one line of a journal, a call log or a session log, with exactly one of
// its pointers set. Its JSON is a stored format: add fields, and never change one.
type Record struct {
	At     time.Time `json:"at"`
	Start  *Start    `json:"start,omitempty"`
	Reply  *Reply    `json:"reply,omitempty"`
	Claim  *Claim    `json:"claim,omitempty"`
	Result *Result   `json:"result,omitempty"`

	// AttemptID says, in an outside caller's call log, which attempt the record is about.
	AttemptID string    `json:"attemptID,omitempty"`
	Attempt   *Attempt  `json:"attempt,omitempty"`
	Delivery  *Delivery `json:"handover,omitempty"`

	MCPSession *MCPSessionEvent `json:"mcpSession,omitempty"`
}

// Start is what a run freezes, so that every model request begins the same.
type Start struct {
	Instructions string `json:"instructions,omitempty"`
	Tools        []Tool `json:"tools,omitempty"`
	// History is the conversation before the run's own prompt.
	History []PastMessage `json:"history,omitempty"`
	// MaxResultBytes is the most that the model sees of one result. With 0 it sees all.
	MaxResultBytes int `json:"maxResultBytes,omitempty"`
	// UnknownCalls are the fingerprints of calls that ended Unknown earlier in the run's session.
	UnknownCalls []string `json:"unknownCalls,omitempty"`
}

// PastMessage is a message of an earlier run. A model's message may also be there in its provider's own form, with its reasoning.
type PastMessage struct {
	v1alpha1.Message
	API   v1alpha1.ModelAPI `json:"api,omitempty"`
	Model string            `json:"model,omitempty"`
	Raw   json.RawMessage   `json:"raw,omitempty"`
}

// Tool is a tool as the model sees it.
type Tool struct {
	// Alias is the name that the model uses.
	Alias string `json:"alias"`
	// Name is <server>.<tool>, or AskQuestion.
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema"`
}

// AskQuestion is the name of the built-in tool that asks a person.
const AskQuestion = "ask_question"

// Ending says how a model's reply ended.
type Ending string

// The values of Ending. Only the calls of a Complete reply may run.
const (
	Complete Ending = "complete"
	CutOff   Ending = "cutOff"
	Declined Ending = "declined"
	// Interrupted is the text that had come when the run was stopped.
	Interrupted Ending = "interrupted"
)

// Reply is one turn of the model.
type Reply struct {
	Text   string `json:"text,omitempty"`
	Calls  []Call `json:"calls,omitempty"`
	Ending Ending `json:"ending"`
	Usage  *Usage `json:"usage,omitempty"`
	// Deltas are the pieces of text that watchers were sent, those of failed tries
	// too, so that a stream which resumes counts its events as it did before.
	Deltas []string `json:"deltas,omitempty"`

	API   v1alpha1.ModelAPI `json:"api"`
	Model string            `json:"model"`
	// Raw is the message as the provider sent it, which is what goes back to it.
	Raw json.RawMessage `json:"raw"`
	// Adjustments are how the request had to be changed for the provider to take it. The next turn starts from them.
	Adjustments Adjustments `json:"adjustments,omitzero"`
}

// Adjustments are changes to a model request. None of them changes the journal.
type Adjustments struct {
	// OmittedResults counts the oldest results of which only the start is sent.
	OmittedResults int `json:"omittedResults,omitempty"`
	// OmittedMessages counts the oldest messages of Start.History that are not sent.
	OmittedMessages int `json:"omittedMessages,omitempty"`
	// ReasoningFrom counts the oldest messages that are sent without their reasoning.
	ReasoningFrom int `json:"reasoningFrom,omitempty"`
	// ResumeAt is how many messages come before a note that asks the model to go on, or 0 for no note.
	ResumeAt int `json:"resumeAt,omitempty"`
	// PlainTools are the aliases of the tools whose schemas are sent in their descriptions.
	PlainTools []string `json:"plainTools,omitempty"`
	// MaxTokens replaces the default limit of a reply.
	MaxTokens int64 `json:"maxTokens,omitempty"`

	NoEncryptedReasoning bool `json:"noEncryptedReasoning,omitempty"`
	NoCacheControl       bool `json:"noCacheControl,omitempty"`
	NoStreamOptions      bool `json:"noStreamOptions,omitempty"`
	NoNullContent        bool `json:"noNullContent,omitempty"`
	AlwaysReasoning      bool `json:"alwaysReasoning,omitempty"`
	ShortCallIDs         bool `json:"shortCallIDs,omitempty"`
}

// Usage counts tokens. Input includes the cached ones.
type Usage struct {
	Input         int64 `json:"input"`
	Output        int64 `json:"output"`
	CachedInput   int64 `json:"cachedInput,omitempty"`
	CacheCreation int64 `json:"cacheCreation,omitempty"`
}

// Call is a model's request to use a tool.
type Call struct {
	// ID is the provider's, unless that was missing or used before in the run.
	ID    string `json:"id"`
	Alias string `json:"alias"`
	Args  string `json:"args"`
}

// Position is a call's place in a run. Both numbers count from 1.
type Position struct {
	Turn int32 `json:"turn"`
	Call int32 `json:"call"`
}

// Claim is one manager's sole right to start a call. A later Claim for the same call replaces it.
type Claim struct {
	Position
	// Execution has the state Started while the call may have acted, and Undelivered once it is known not to have.
	Execution v1alpha1.Execution `json:"execution"`
	// Repeatable is true for a call that is safe to start again.
	Repeatable bool `json:"repeatable,omitempty"`
	// IdempotencyKey is what the tool gets with every try.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	// Child is the run that a call to a sub-agent has started.
	Child *v1alpha1.RunRef `json:"child,omitempty"`
	// Postponements counts the times that the server has turned the call away unread, and NotBefore is when to try next.
	Postponements int       `json:"postponements,omitempty"`
	NotBefore     time.Time `json:"notBefore,omitzero"`
	// Approval is the approval that the claim uses up, if the call needed one.
	Approval *v1alpha1.RequestRef `json:"approval,omitempty"`
}

// MayHaveActed reports whether there is a claim whose call may have reached the tool.
func (c *Claim) MayHaveActed() bool {
	return c != nil && c.Execution.State == v1alpha1.ExecutionStarted
}

// Outcome says how a call ended.
type Outcome string

// The values of Outcome. The first four are also the final states of an execution.
const (
	Succeeded Outcome = "Succeeded"
	Failed    Outcome = "Failed"
	Unknown   Outcome = "Unknown"
	Refused   Outcome = "Refused"
	Invalid   Outcome = "Invalid"
	Denied    Outcome = "Denied"
	Skipped   Outcome = "Skipped"
	Rejected  Outcome = "Rejected"
	TimedOut  Outcome = "TimedOut"
	Cancelled Outcome = "Cancelled"
	Answered  Outcome = "Answered"
)

// Result is the one result of a call.
type Result struct {
	Position
	Outcome Outcome `json:"outcome"`
	// Text is the tool's answer, or why the call did not run. See TextForModel.
	Text string `json:"text"`
	// ApproversNote has the reasons that people gave when they approved the call.
	ApproversNote string `json:"approversNote,omitempty"`
	// Fingerprint is the same for calls with the same tool and arguments.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Request is the approval or question that the call waited for.
	Request *v1alpha1.RequestRef `json:"request,omitempty"`
	// EndedAt is set if the call ended before its result was stored, as when nobody came for a rejection.
	EndedAt time.Time `json:"endedAt,omitzero"`
	// RaisedWith is the position of the call that the run was processing when it created Request.
	RaisedWith int32 `json:"raisedWith,omitempty"`
	// EndsRun is true when the hook cancelled the run over this call.
	EndsRun bool `json:"endsRun,omitempty"`
	// LostSession names the ToolServer whose lost MCP session the call was refused for.
	LostSession string `json:"lostSession,omitempty"`
	// MCP is the tool's whole answer, for a call through the gateway.
	MCP *MCPResult `json:"mcp,omitempty"`
}

// TextForCaller returns what an outside caller is told. The hook's reason for cancelling a run is for the record, and not for a model.
func (r Result) TextForCaller() string {
	if r.EndsRun && r.Outcome != Unknown {
		return "This call was cancelled, and was not run."
	}
	return r.Text
}

// TextForModel is TextForCaller for a reader who is not shown the outcome. A bare reason, such as "use 16", would read as the tool's answer.
func (r Result) TextForModel() string {
	text := r.TextForCaller()
	if text == decision.DefaultRejectText {
		return text
	}
	switch r.Outcome {
	case Rejected:
		return "This call was not run: a person rejected it.\n" + text
	case Denied:
		return "This call was not run: policy denies it.\n" + text
	case TimedOut:
		return "This call was not run: its request expired.\n" + text
	}
	return text
}

// MCPResult is an MCP server's answer to a call, with its parts as they were sent.
type MCPResult struct {
	Content           jsontext.Value `json:"content,omitempty"`
	StructuredContent jsontext.Value `json:"structuredContent,omitempty"`
	Meta              jsontext.Value `json:"_meta,omitempty"`
	IsError           bool           `json:"isError,omitempty"`
	// Error is set, and nothing else, when the answer was a JSON-RPC error.
	Error *MCPError `json:"rpcError,omitempty"`
}

// MCPError is a JSON-RPC error.
type MCPError struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// TextResult is an answer that is only text.
func TextResult(text string, isError bool) *MCPResult {
	content, _ := jsontext.AppendQuote([]byte(`[{"type":"text","text":`), text) // invalid UTF-8 is replaced
	return &MCPResult{Content: append(content, "}]"...), IsError: isError}
}
