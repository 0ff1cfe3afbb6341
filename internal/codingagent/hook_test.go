package codingagent_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/codingagent"
	"github.com/holdpoint/holdpoint/sdk"
)

// Silence with no error would let the tool run, so no input may lead to it while the manager refuses.
func FuzzHook(f *testing.F) {
	f.Add([]byte(`{"session_id":"s","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"ls"},"cwd":"/"}`))
	f.Add([]byte(`{"tool_use_id":"1","tool_name":"apply_patch","tool_input":"text","review_only":true}`))
	f.Add([]byte(`{"tool_use_id":"1","tool_name":"Bash","tool_input":{},"review_only":false,"Review_Only":true}`))
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	f.Cleanup(refusing.Close)
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, client := range []codingagent.Client{codingagent.ClaudeCode, codingagent.Codex} {
			var out bytes.Buffer
			err := client.Hook(t.Context(), &sdk.Client{URL: refusing.URL, Token: "t", Patience: time.Second}, "coder", input, &out)
			nothingWillRun := client == codingagent.Codex && gjson.GetBytes(input, "review_only").Type == gjson.True
			NewWithT(t).Expect(err != nil || nothingWillRun || gjson.Get(out.String(), "hookSpecificOutput.permissionDecision").Str == "deny").To(BeTrue())
		}
	})
}
