package gate

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
)

// What is stored is found again by these names, so no release may change one.
func TestGeneratedNames(t *testing.T) {
	g := NewWithT(t)
	const args = `{"orderId": "42", "amount": 250.0}`
	run := &v1alpha1.RunRef{LocalRef: v1alpha1.LocalRef{Name: "big"}, UID: "run-uid"}
	caller := Caller{Username: "robot", Requester: v1alpha1.Identity{Username: "alice"}}

	inRun := (&Gate{}).passage(Call{Agent: "support", Run: run, Key: "run-uid-1-2", Tool: "shop.issue_refund", Args: args})
	relayed := (&Gate{}).passage(Call{Agent: "support", Tool: "shop.issue_refund", Args: args})
	relayed.ID, relayed.attemptNumber = caller.callID("agent-uid", "\n"+relayed.fingerprint()), 2
	local := (&Gate{}).passage(Call{Agent: "support", Key: caller.callID("support", "step-1"), Tool: "local.drop", Args: args})
	local.local = true
	g.Expect([]string{
		inRun.fingerprint(), inRun.requestMeta().Name, actions.NameFor("billing", inRun.Key),
		relayed.ID, relayed.requestMeta().Name, local.Key, local.requestMeta().Name,
	}).To(Equal([]string{
		"sha256:9f0bf3096f3bf846a970d66cf0d7cc69e932057b774f347741749526d49cdf16", "big-008356xj", "billing-wtaeatk1",
		"506a27f1c37a3cfe6aa502f18bb4e32f-3553f276302051388eb0bd2ec43992bb", "support-4vkyf8gw",
		"506a27f1c37a3cfe6aa502f18bb4e32f-2c29e98d66adaf334379aa22e454cb86", "support-y0xccj26",
	}))
}
