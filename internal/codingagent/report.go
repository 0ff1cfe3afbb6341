package codingagent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdpoint/holdpoint/sdk"
)

const failureEvent = "PostToolUseFailure"

// afterEvents are those by which the client says that a tool has ended.
func (c Client) afterEvents() []string {
	if c == Codex {
		return []string{"PostToolUse"}
	}
	return []string{"PostToolUse", failureEvent}
}

// notePath is where the hook before a tool leaves its approval's name for the hook after it, which is another process.
func (u toolUse) notePath(manager *sdk.Client) string {
	return filepath.Join(filepath.Dir(manager.TokenFile), fmt.Sprintf("%.16x.running", sha256.Sum256([]byte(u.Session+" "+u.ID))))
}

func (u toolUse) noteApproval(manager *sdk.Client, name string) {
	_ = os.WriteFile(u.notePath(manager), []byte(name), 0o600) // without it, the outcome is Unknown
}

// Report records how the tool use in input ended, if a person had approved it.
func Report(ctx context.Context, manager *sdk.Client, input []byte) error {
	var use toolUse
	if err := json.Unmarshal(input, &use, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	approval, err := os.ReadFile(use.notePath(manager))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var failure error
	if use.Interrupted {
		failure = context.Canceled
	} else if use.Event == failureEvent {
		failure = errors.New("the client says that the tool failed") // its own words may hold the tool's output
	}
	return errors.Join(manager.Report(ctx, sdk.Permit{ID: string(approval)}, failure), os.Remove(use.notePath(manager)))
}
