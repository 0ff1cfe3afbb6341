package gate

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func TestRecoverClaim(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		state      v1alpha1.ExecutionState
		left       time.Duration
		repeatable bool
		attempts   int32
		want       recovery
	}{
		"before its deadline":               {v1alpha1.ExecutionStarted, time.Second, true, 1, waitForHolder},
		"at its deadline":                   {v1alpha1.ExecutionStarted, 0, false, 1, giveUp},
		"idempotent, past its deadline":     {v1alpha1.ExecutionStarted, -time.Second, true, 2, tryAgain},
		"idempotent, after its last try":    {v1alpha1.ExecutionStarted, -time.Second, true, 3, giveUp},
		"released before it reached a tool": {v1alpha1.ExecutionUndelivered, 0, false, 2, tryAgain},
	} {
		claim := transcript.Claim{Repeatable: test.repeatable, Execution: v1alpha1.Execution{
			State: test.state, Attempts: test.attempts, Deadline: new(metav1.NewTime(now.Add(test.left))),
		}}
		NewWithT(t).Expect(recoverClaim(claim, now)).To(Equal(test.want), name)
	}
}

func TestARefusedRetryIsUnknown(t *testing.T) {
	g, refusal := NewWithT(t), Refuse("policy now denies it")
	g.Expect(resultOfRefusal(refusal, false).Outcome).To(Equal(transcript.Refused))
	g.Expect(resultOfRefusal(refusal, true).Outcome).To(Equal(transcript.Unknown))
}

func TestAnExecutionOnAnApprovalCountsAsAClaim(t *testing.T) {
	g := NewWithT(t)
	approval := &v1alpha1.ToolApproval{Spec: v1alpha1.ToolApprovalSpec{Tool: "local.drop", Retry: v1alpha1.RetryIdempotent}}
	g.Expect(ClaimOn(approval)).To(BeNil())
	approval.Status.Execution = &v1alpha1.Execution{State: v1alpha1.ExecutionStarted}
	g.Expect(ClaimOn(approval).MayHaveActed()).To(BeTrue())
	g.Expect(ClaimOn(approval).Repeatable).To(BeFalse(), "a caller is told to run a call only once")
}
