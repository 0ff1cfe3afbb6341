package policy_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/seeded"
)

func withRules(ofAgent, ofServer []v1alpha1.Rule) policy.Sources {
	s := setup{}.sources()
	s.Agent.Spec.Rules, s.Server.Spec.Rules, s.Policies = ofAgent, ofServer, nil
	return s
}

func TestTheBadgeNeverContradictsAVerdict(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		s := anySources(t)
		switch action := judge(s).Action; open(s).Guard().Approval {
		case v1alpha1.BadgeNone:
			NewWithT(t).Expect(action).To(Equal(policy.Run))
		case v1alpha1.BadgeDenied:
			NewWithT(t).Expect(action).To(Equal(policy.Deny))
		default:
		}
	})
}

func TestTheBadgeShowsWhatCanHappen(t *testing.T) {
	g, all := NewWithT(t), []string{"*"}
	hold := v1alpha1.Rule{Tools: all, When: failing, Approval: v1alpha1.ApprovalRequester, Reason: "large"}
	deny := v1alpha1.Rule{Tools: all, Approval: v1alpha1.ApprovalDeny, RejectMessage: "never"}
	freed := withRules([]v1alpha1.Rule{{Tools: all, Approval: v1alpha1.ApprovalNone}}, []v1alpha1.Rule{hold})
	g.Expect(open(freed).Guard()).To(And(HaveField("Approval", v1alpha1.BadgeNone), HaveField("Reason", "")))
	g.Expect(open(withRules(nil, []v1alpha1.Rule{hold, deny})).Guard()).To(And(HaveField("Approval", v1alpha1.BadgeDenied), HaveField("Reason", "never")))
	deny.When = failing
	g.Expect(open(withRules(nil, []v1alpha1.Rule{{Tools: all, Effect: v1alpha1.EffectRead}, deny})).Guard().Approval).To(Equal(v1alpha1.BadgeRequired))
}

func TestAToolsOwnWarningBeatsAGlob(t *testing.T) {
	for glob, want := range map[string]policy.Action{"ref*": policy.Hold, "refund": policy.Run} {
		s := withRules(nil, []v1alpha1.Rule{{Tools: []string{glob}, Effect: v1alpha1.EffectRead, Retry: v1alpha1.RetryIdempotent}})
		s.Tool.DestructiveHint = true
		verdict := judge(s)
		NewWithT(t).Expect(verdict.Action).To(Equal(want))
		NewWithT(t).Expect(verdict.Retry == v1alpha1.RetryNever).To(Equal(want == policy.Hold))
	}
}

func TestOnlyADenyIgnoresLetterCase(t *testing.T) {
	for approval, want := range map[v1alpha1.Approval]policy.Action{v1alpha1.ApprovalDeny: policy.Deny, v1alpha1.ApprovalNone: policy.Hold} {
		NewWithT(t).Expect(judge(withRules([]v1alpha1.Rule{{Tools: []string{"shop.Refund"}, Approval: approval}}, nil)).Action).To(Equal(want))
	}
}

func TestATextThatIsComputedFromARedactedArgumentIsNotLogged(t *testing.T) {
	for expression, want := range map[string]string{
		`'Pay ' + string(args.card) + ' to ' + args.to`: "Pay [redacted] to bob",
		`'Pay ' + string(double(args.card) / 10.0)`:     "Pay",
		`'Pay ' + args.to`:                              "Pay bob",
	} {
		s := withRules(nil, []v1alpha1.Rule{{Tools: []string{"*"}, Title: "Pay", TitleExpression: expression, Redact: []string{"card"}}})
		verdict := open(s).Judge(callWith(`{"card":4222222222222222.0,"to":"bob"}`))
		NewWithT(t).Expect(verdict.Redacted(verdict.Title)).To(Equal(want))
	}
}
