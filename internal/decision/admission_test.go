package decision

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

func TestOnlyAnApprovalFromBeforeStampsMayHaveVotesWithNone(t *testing.T) {
	g, upgrade := NewWithT(t), time.Unix(1000, 0)
	admission := Admission{Configuration: "now", StampingSince: upgrade}
	approval := &v1alpha1.ToolApproval{Status: v1alpha1.ToolApprovalStatus{Decisions: []v1alpha1.Vote{{}, {AdmittedUnder: "earlier"}, {AdmittedUnder: "now"}}}}
	approval.CreationTimestamp = metav1.NewTime(upgrade)
	g.Expect(admission.Admitted(approval)).To(Equal([]v1alpha1.Vote{{AdmittedUnder: "now"}}))
	approval.CreationTimestamp = metav1.NewTime(upgrade.Add(-time.Second))
	g.Expect(admission.Admitted(approval)).To(Equal([]v1alpha1.Vote{{}, {AdmittedUnder: "now"}}))
}

func TestAVoteKeepsScopesAndNoCredential(t *testing.T) {
	who := v1alpha1.Caller{Identity: v1alpha1.Identity{Username: "alice"}, Extra: map[string]v1alpha1.ExtraValue{
		"iam.gke.io/user-assertion": {"secret"}, "user-assertion.cloud.google.com": {"secret"}, "scopes": {"read"},
	}}
	approval := &v1alpha1.ToolApproval{}
	approval.Spec.Requester = who.Identity
	approval.Status.Phase = v1alpha1.RequestPending
	status, err := Decide(approval, v1alpha1.Decision{Verdict: v1alpha1.Reject}, Facts{Who: who})
	NewWithT(t).Expect(status.Decisions, err).To(HaveExactElements(HaveField("Extra", Equal(map[string]v1alpha1.ExtraValue{"scopes": {"read"}}))))
}
