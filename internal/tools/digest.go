package tools

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Digest covers where a call to a tool goes, what it must look like, and the
// credentials that go with it. A Secret's value may rotate; its name may not.
func Digest(server *v1alpha1.ToolServer, tool *v1alpha1.Tool) string {
	headers := slices.SortedFunc(slices.Values(server.Spec.Headers), func(a, b v1alpha1.Header) int { return cmp.Compare(a.Name, b.Name) })
	input, output := tool.InputSchema, tool.OutputSchema
	if server.Spec.MCP != nil {
		input, output = sortKeys(input), sortKeys(output)
	}
	identity, _ := json.Marshal(struct { // strings always encode
		MCP                                  bool
		URL, Name, InputSchema, OutputSchema string
		Headers                              []v1alpha1.Header
	}{server.Spec.MCP != nil, urlOf(server, tool.Name), tool.Name, input, output, headers})
	return fmt.Sprintf("sha256:%x", sha256.Sum256(identity))
}

// Identity changes when a ToolServer is made again, or gets another URL or other credentials.
// An MCP session is never carried from one Identity to another.
func Identity(server *v1alpha1.ToolServer) string {
	return string(server.UID) + Digest(server, &v1alpha1.Tool{})
}

// sortKeys keeps a server that lists a schema's keys in another order from counting as another tool.
func sortKeys(schema string) string {
	var (
		decoded any
		text    strings.Builder
	)
	if json.Unmarshal([]byte(schema), &decoded) != nil {
		return schema
	}
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(decoded) // it came from JSON
	return strings.TrimSpace(text.String())
}
