// Package integration tests the real manager on a real API server, as ordinary
// users under the shipped roles. Calls are counted at the tool.
package integration

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

func TestIntegration(t *testing.T) {
	RunSuite(t, "Integration")
}

var (
	cluster *Cluster
	// w is new for each spec.
	w *World
)

var _ = BeforeSuite(func(ctx SpecContext) { cluster = StartCluster(ctx) })

var _ = BeforeEach(func() { w = cluster.NewWorld() })

func refund(args string) scripted.Call { return Call("issue_refund", args) }

// bigRefund is a turn with one call that the default holds.
func bigRefund() scripted.Reply { return Turn(refund(`{"amount":500}`)) }

func say(parts ...string) types.GomegaMatcher {
	var matchers []types.GomegaMatcher
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return And(matchers...)
}

func refuse(parts ...string) types.GomegaMatcher { return MatchError(say(parts...)) }

// everyTransport runs specs against MCP with sessions, the newest MCP, and plain HTTP.
func everyTransport(specs func(transport string)) {
	Context("over MCP with sessions", func() { specs("{}") })
	Context("over stateless MCP", func() { specs(Stateless) })
	Context("over plain HTTP", func() { specs(PlainHTTP) })
}

// rejectedFor and deniedFor are what a model is told.
func rejectedFor(reason string) string {
	return "This call was not run: a person rejected it.\n" + reason
}

func deniedFor(reason string) string { return "This call was not run: policy denies it.\n" + reason }
