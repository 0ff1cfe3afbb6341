// Package codingagent speaks the tool hooks of Claude Code and Codex, and writes them into their settings.
package codingagent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/sdk"
)

// Client is a coding agent.
type Client string

// The values of Client.
const (
	ClaudeCode Client = "claude-code"
	Codex      Client = "codex"
)

// Check refuses a client that is not known.
func (c Client) Check() error {
	if c != ClaudeCode && c != Codex {
		return errors.New("give --format claude-code or --format codex")
	}
	return nil
}

// toolUse is the hook's input. Its other fields keep changing, and are ignored.
type toolUse struct {
	Event       string          `json:"hook_event_name"`
	Session     string          `json:"session_id"`
	ID          string          `json:"tool_use_id"`
	Tool        string          `json:"tool_name"`
	Input       json.RawMessage `json:"tool_input"`
	Dir         string          `json:"cwd"`
	ReviewOnly  bool            `json:"review_only"`
	Interrupted bool            `json:"is_interrupt"`
}

// Hook judges the tool use in input, and writes the client's answer. With an
// error nothing is written, and the caller must exit 2, or the tool would run.
func (c Client) Hook(ctx context.Context, manager *sdk.Client, agent string, input []byte, out io.Writer) error {
	var use toolUse
	if strictjson.Unmarshal(input, &use, jsontext.AllowInvalidUTF8(true)) != nil || use.Tool == "" || use.ID == "" || use.Input == nil {
		return errors.New("standard input is not the JSON of a PreToolUse event, with tool_name, tool_input and tool_use_id")
	}
	if c == Codex && use.ReviewOnly { // nothing will run
		return nil
	}
	var args any = use.Input
	if jsontext.Value(use.Input).Kind() != '{' {
		args = map[string]json.RawMessage{"input": use.Input}
	}
	permit, err := manager.Permit(ctx, sdk.Call{
		Agent: agent, Tool: use.Tool, Args: args, Key: fmt.Sprintf("%s %s %x", use.Session, use.ID, sha256.Sum256(use.Input)),
		Context: map[string]string{"client": string(c), "directory": use.Dir},
	})
	if err == nil && permit.ID != "" {
		use.noteApproval(manager, permit.ID)
	}
	switch _, denied := errors.AsType[*sdk.DeniedError](err); {
	case denied || errors.Is(err, sdk.ErrClaimed):
		return answer(out, "deny", "Holdpoint: "+err.Error())
	// Silence leaves the client's own permissions in force. Codex takes a plain allow for a failure.
	case err != nil || permit.ID == "" || c == Codex:
		return err
	}
	return answer(out, "allow", "Approved in Holdpoint as "+permit.ID)
}

func answer(out io.Writer, decision, reason string) error {
	return json.NewEncoder(out).Encode(map[string]map[string]string{
		"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason},
	})
}
