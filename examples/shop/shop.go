// Package shop is an example MCP server. It knows nothing of approvals: it does
// what it is told, and keeps a ledger by which its calls can be counted.
package shop

import (
	"context"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Manifests are the ToolServer and the Agent that guard the shop.
//
//go:embed shop.yaml
var Manifests string

// Entry is one call that changed something.
type Entry struct {
	Tool    string  `json:"tool"`
	OrderID string  `json:"orderId"`
	Amount  float64 `json:"amount,omitempty"`
	Size    string  `json:"size,omitempty"`
	// Key is the call's idempotency key.
	Key string `json:"key,omitempty"`
	// Repeats counts the later calls with the same key, which did nothing.
	Repeats int `json:"repeats,omitempty"`
}

type shop struct {
	mu     sync.Mutex
	ledger []Entry
	logged bool
}

type orderArgs struct {
	OrderID string `json:"orderId" jsonschema:"the order's number"`
}

type order struct {
	OrderID  string  `json:"orderId"`
	Item     string  `json:"item"`
	Total    float64 `json:"total"`
	Refunded float64 `json:"refunded"`
}

type refundArgs struct {
	orderArgs
	Amount float64 `json:"amount" jsonschema:"how much to pay back"`
}

type replacementArgs struct {
	orderArgs
	Size string `json:"size" jsonschema:"s, m or l"`
}

// ServeStdio serves the tools on standard input and output, and logs each call that changes something.
func ServeStdio(ctx context.Context) error {
	return (&shop{logged: true}).server().Run(ctx, &mcp.StdioTransport{})
}

func (s *shop) server() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name: "get_order", Description: "Look up an order.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, s.getOrder)
	mcp.AddTool(server, &mcp.Tool{Name: "issue_refund", Description: "Pay money back on an order."}, s.issueRefund)
	mcp.AddTool(server, &mcp.Tool{Name: "send_replacement", Description: "Send an order's item again, in some size."}, s.sendReplacement)
	return server
}

// Handler serves the tools at /mcp, to those who bring the token, and the ledger at /ledger.
func Handler(token string) http.Handler {
	s := &shop{ledger: []Entry{}}
	server := s.server()
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})

	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /ledger", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.ledger) // the client has gone
	})
	return mux
}

// getOrder finds any order: each is for one jacket.
func (s *shop) getOrder(_ context.Context, _ *mcp.CallToolRequest, args orderArgs) (*mcp.CallToolResult, order, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := order{OrderID: args.OrderID, Item: "jacket", Total: 20000}
	for _, entry := range s.ledger {
		if entry.OrderID == args.OrderID {
			found.Refunded += entry.Amount
		}
	}
	return nil, found, nil
}

func (s *shop) issueRefund(_ context.Context, request *mcp.CallToolRequest, args refundArgs) (*mcp.CallToolResult, any, error) {
	if args.Amount <= 0 {
		return nil, nil, fmt.Errorf("the amount must be above zero, and is %v", args.Amount)
	}
	s.enter(request, Entry{OrderID: args.OrderID, Amount: args.Amount})
	return say("Refunded %v on order %s.", args.Amount, args.OrderID), nil, nil
}

func (s *shop) sendReplacement(_ context.Context, request *mcp.CallToolRequest, args replacementArgs) (*mcp.CallToolResult, any, error) {
	s.enter(request, Entry{OrderID: args.OrderID, Size: args.Size})
	return say("A replacement in size %s is on its way for order %s.", args.Size, args.OrderID), nil, nil
}

// enter acts once for each idempotency key, which is what lets a rule say `retry: Idempotent`.
func (s *shop) enter(request *mcp.CallToolRequest, entry Entry) {
	entry.Tool = request.Params.Name
	if s.logged {
		log.Printf("%s on order %s", entry.Tool, entry.OrderID)
	}
	entry.Key, _ = request.Params.Meta["holdpoint.dev/idempotencyKey"].(string)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.ledger, func(e Entry) bool { return e.Key != "" && e.Key == entry.Key }); i >= 0 {
		s.ledger[i].Repeats++
		return
	}
	s.ledger = append(s.ledger, entry)
}

func say(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
