package agent

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// What is stored is found again by these names, so no release may change one.
func TestGeneratedNames(t *testing.T) {
	g := NewWithT(t)
	run := &v1alpha1.AgentRun{ObjectMeta: metav1.ObjectMeta{Name: "big", UID: "run-uid"}}
	call := &gate.Call{Key: callKey(run, transcript.Position{Turn: 1, Call: 2}), Invocation: gate.Invoke("shop.issue_refund", `{"orderId": "42", "amount": 250.0}`)}
	call.SetRun(run, nil)
	g.Expect(journal.StreamOf(run).Name).To(Equal("run-uid"))
	g.Expect(callLog{}.RequestName(call)).To(Equal("big-008356xj"))
	call.Tool = "agent.billing"
	g.Expect(gate.ChildName(call)).To(Equal("billing-wtaeatk1"))
}
