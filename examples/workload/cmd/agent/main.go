// Command agent is an example workload. Given "Refund 250 on order 42", it looks the order
// up, asks its requester, and refunds it. Where a real agent would think, it reads two numbers.
//
// It may be started again from here, after an eviction or a long wait. Its ask
// then gets the stored decision, and its refund the stored result.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdpoint/holdpoint/sdk"
)

func main() {
	output, err := work(context.Background(), sdk.FromEnv(), os.Getenv("HOLDPOINT_INPUT"))
	if err == nil {
		err = sdk.Finish(output)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, holdpoint *sdk.Client, task string) (string, error) {
	var (
		amount float64
		order  string
	)
	if _, err := fmt.Sscanf(task, "Refund %g on order %s", &amount, &order); err != nil {
		return "", errors.New(`the task must be such as "Refund 250 on order 42"`)
	}
	tools, err := mcp.NewClient(&mcp.Implementation{Name: "refunder"}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: os.Getenv("HOLDPOINT_MCP_URL"), HTTPClient: &http.Client{Transport: holdpoint}}, nil)
	if err != nil {
		return "", err
	}
	defer tools.Close()
	found, err := call(ctx, tools, "get_order", map[string]any{"orderId": order})
	if err != nil {
		return "", err
	}
	log.Print(found)
	decision, err := holdpoint.Ask(ctx, sdk.Ask{Name: "refund", Key: order, Title: "Go ahead with order " + order + "?"})
	if err != nil || !decision.Approved {
		return "Nothing was refunded: the ask was " + decision.Status + ".", err
	}
	return call(ctx, tools, "issue_refund", map[string]any{"orderId": order, "amount": amount})
}

// call repeats a call for as long as it is held.
func call(ctx context.Context, tools *mcp.ClientSession, name string, args map[string]any) (string, error) {
	for {
		result, err := tools.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			return "", err
		}
		if text := result.Content[0].(*mcp.TextContent).Text; !result.IsError || !strings.HasPrefix(text, "Pending:") {
			return text, nil
		}
	}
}
