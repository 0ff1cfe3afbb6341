package callers

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/gate"
)

// What is stored is found again by these names, so no release may change one.
func TestGeneratedNames(t *testing.T) {
	g := NewWithT(t)
	caller := Caller{Username: "robot", Requester: v1alpha1.Identity{Username: "alice"}}
	call := GatewayCall{Caller: caller, Agent: &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{UID: "agent-uid"}}, Tool: "shop.issue_refund"}
	fingerprint := gate.Invoke(call.Tool, `{"orderId": "42", "amount": 250.0}`).Fingerprint
	g.Expect(fingerprint).To(Equal("sha256:9f0bf3096f3bf846a970d66cf0d7cc69e932057b774f347741749526d49cdf16"))

	byArguments := gatewayCallID(call, fingerprint)
	g.Expect(byArguments).To(Equal("506a27f1c37a3cfe6aa502f18bb4e32f-3553f276302051388eb0bd2ec43992bb"))
	g.Expect(streamOf("default", byArguments).Name).To(Equal("call-" + byArguments))
	g.Expect(firstReleaseName("support", byArguments, 2)).To(Equal("support-4vkyf8gw"))
	call.Key = "step-1"
	g.Expect(gatewayCallID(call, fingerprint)).To(Equal("506a27f1c37a3cfe6aa502f18bb4e32f-5f3689c990140be5405108e0a9c52ccf"))

	local := caller.callID("support", "step-1")
	g.Expect(local).To(Equal("506a27f1c37a3cfe6aa502f18bb4e32f-2c29e98d66adaf334379aa22e454cb86"))
	g.Expect(firstReleaseName("support", local, 0)).To(Equal("support-y0xccj26"))
}
