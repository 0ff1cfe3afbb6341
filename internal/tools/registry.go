package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const (
	anyObject = `{"type":"object","properties":{}}`
	// registryBytes leaves room for the spec in etcd's 1.5 MiB.
	registryBytes = 768 << 10
	listTimeout   = 15 * time.Second
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_./:-]{1,128}$`)

// ValidName reports whether a tool may have a name.
func ValidName(name string) bool { return toolName.MatchString(name) }

// Registry is what a server offers, sorted by name.
type Registry struct {
	Tools   []v1alpha1.Tool
	Skipped []v1alpha1.SkippedTool
	// Instructions are what an MCP server says of how to use its tools.
	Instructions string
}

// List asks a server for its tools. A broken tool is skipped, and costs the others nothing.
func (c *Client) List(ctx context.Context, server *v1alpha1.ToolServer) (Registry, error) {
	listed := Registry{Tools: HTTPTools(server)}
	err := c.withEndpoint(ctx, server, urlOf(server, ""), func(ctx context.Context, endpoint *egress.Endpoint) (err error) {
		if server.Spec.MCP != nil {
			listed, err = c.link(server, endpoint).list(ctx)
		}
		return err
	})
	if err != nil {
		return Registry{}, err
	}
	return sift(listed)
}

// HTTPTools gives the tools that a server's spec lists.
func HTTPTools(server *v1alpha1.ToolServer) []v1alpha1.Tool {
	if server.Spec.HTTP == nil {
		return nil
	}
	text := func(schema *runtime.RawExtension) string {
		if schema == nil {
			return ""
		}
		return string(schema.Raw)
	}
	var listed []v1alpha1.Tool
	for _, tool := range server.Spec.HTTP.Tools {
		listed = append(listed, v1alpha1.Tool{
			Name: tool.Name, Description: tool.Description,
			InputSchema: cmp.Or(text(tool.InputSchema), anyObject), OutputSchema: text(tool.OutputSchema),
		})
	}
	return listed
}

func sift(unchecked Registry) (Registry, error) {
	listed := unchecked.Tools
	slices.SortStableFunc(listed, func(a, b v1alpha1.Tool) int { return cmp.Compare(a.Name, b.Name) })
	listings := map[string]int{}
	for _, tool := range listed {
		listings[tool.Name]++
	}
	registry := Registry{Skipped: unchecked.Skipped, Instructions: unchecked.Instructions}
	for _, tool := range listed {
		err := CheckTool(tool)
		if listings[tool.Name] > 1 {
			err = errors.New("the server lists this name more than once")
		}
		if err != nil {
			registry.Skipped = append(registry.Skipped, v1alpha1.SkippedTool{
				Name: display.Summary(tool.Name, 128), Problem: display.Summary(err.Error(), 256),
			})
			continue
		}
		registry.Tools = append(registry.Tools, tool)
	}
	if stored, _ := json.Marshal(registry); len(stored) > registryBytes {
		return Registry{}, trouble.New("TooManyTools", "the tools of this server take %d KiB to describe, and the limit is %d KiB; "+
			"have it serve fewer", len(stored)>>10, registryBytes>>10)
	}
	return registry, nil
}

// CheckTool refuses a tool whose calls could not be checked or judged.
func CheckTool(tool v1alpha1.Tool) error {
	if !ValidName(tool.Name) {
		return errors.New("a name has only letters, digits and _ - . / : and at most 128 of them")
	}
	var root struct{ Type string }
	if err := json.Unmarshal([]byte(tool.InputSchema), &root); err != nil || root.Type != "object" {
		return errors.New(`inputSchema must have "type": "object"`)
	}
	if err := CheckSchema(tool.InputSchema); err != nil {
		return fmt.Errorf("inputSchema is not a JSON Schema that stands alone: %w", err)
	}
	if tool.OutputSchema != "" {
		if err := CheckSchema(tool.OutputSchema); err != nil {
			return fmt.Errorf("outputSchema is not a JSON Schema that stands alone: %w", err)
		}
	}
	if tool.DeclaredRule != "" {
		if err := policy.CheckDeclared(tool.DeclaredRule); err != nil {
			return fmt.Errorf("the rule in _meta is broken: %w", err)
		}
	}
	return nil
}

func urlOf(server *v1alpha1.ToolServer, tool string) string {
	if server.Spec.MCP != nil {
		return server.Spec.MCP.URL
	}
	if server.Spec.HTTP != nil {
		for _, candidate := range server.Spec.HTTP.Tools {
			if candidate.Name == tool {
				return candidate.URL
			}
		}
	}
	return ""
}
