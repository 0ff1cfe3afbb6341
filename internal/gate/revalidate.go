package gate

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// decisionGrace lets a decision that came just before the deadline take effect.
const decisionGrace = time.Minute

// revalidate checks that the call is still the call that was let through, and that it would be
// let through today. It sets the target and the verdict. The approvers' rights are still being checked when it returns.
func (c *callState) revalidate(ctx context.Context) (err error) {
	if err := c.checkApprovalTime(); err != nil {
		return err
	}
	if err := c.checkVotesAdmitted(ctx); err != nil {
		return err
	}
	c.target, err = c.Executor.Locate(ctx, &c.Call)
	if trouble.Is(err, registry.ToolServerNotFound) {
		return Refuse("its ToolServer has been deleted")
	}
	if err != nil {
		return err
	}
	if c.approval != nil && tools.Digest(c.target.Server, c.target.Tool) != c.approval.Spec.ToolDigest {
		return Refuse("the tool's URL, schema or credentials have changed since it was shown for approval")
	}
	rules, err := c.openRules(ctx)
	if err != nil {
		return err
	}
	c.verdict, err = rules.Verdict(ctx, &c.Call, Stage{Recheck: true, ApprovedBy: decision.Approvers(c.votes())})
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		refusal.Outcome = transcript.Refused
	}
	if err != nil {
		return err
	}
	if err := c.checkVotesSuffice(); err != nil {
		return err
	}
	c.startApproverChecks(ctx)
	return nil
}

func (c *callState) votes() []v1alpha1.Vote {
	if c.approval == nil {
		return nil
	}
	return c.approval.Status.Decisions
}

func (c *callState) checkVotesAdmitted(ctx context.Context) error {
	if c.approval == nil {
		return nil
	}
	admitted, err := c.hasOnlyAdmittedVotes(ctx, c.approval)
	if err == nil && !admitted {
		return Refuse("it was approved before Holdpoint's webhooks were last installed, so nothing shows who approved it")
	}
	return err
}

func (g *Gate) hasOnlyAdmittedVotes(ctx context.Context, approval *v1alpha1.ToolApproval) (bool, error) {
	admission, err := g.Admission(ctx)
	return len(admission.Admitted(approval)) == len(approval.Status.Decisions), err
}

// UsableUntil returns the time after which an approved call can no longer start.
func UsableUntil(approval *v1alpha1.ToolApproval) time.Time {
	afterDecision := approval.Status.ResolvedAt.Add(decisionGrace)
	if afterDecision.After(approval.Spec.ExpiresAt.Time) {
		return afterDecision
	}
	return approval.Spec.ExpiresAt.Time
}

func (c *callState) checkApprovalTime() error {
	if c.approval != nil && !time.Now().Before(UsableUntil(c.approval)) {
		return Refuse("its approval expired before the call could start")
	}
	return nil
}

func (c *callState) checkNotPostponed() error {
	if claim := c.stored.Claim; claim != nil && time.Now().Before(claim.NotBefore) {
		return troubleOfTry(c.Tool, claim.Execution.Message, *claim)
	}
	return nil
}

// checkVotesSuffice compares the votes that were given with what the rules ask for today.
func (c *callState) checkVotesSuffice() error {
	if c.verdict.Action == policy.Deny {
		return Refuse("policy now denies it (%s)", strings.TrimSuffix(c.verdict.Redacted(c.verdict.RejectMessage), "."))
	}
	votes := c.votes()
	today := &v1alpha1.RequestSpec{RunRef: c.Run, Requirements: c.verdict.Requirements}
	if len(votes) > 0 && cameFromGrant(votes[0]) && !decision.CoverableForRun(today) {
		votes = nil
	}
	if unmet := decision.Unmet(today.Requirements, votes, c.Requester); len(unmet) > 0 {
		return Refuse("policy now asks for more than was given (%s)", unmet[0].Source)
	}
	return nil
}

// startApproverChecks asks the API server whether each approver may still approve. confirm waits for the answers.
func (c *callState) startApproverChecks(ctx context.Context) {
	for _, vote := range c.votes() {
		c.approvers.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
			defer cancel()
			allowed, err := authz.As(c.Client, vote.Caller).MayApprove(ctx, c.namespace(), c.Tool)
			if err == nil && !allowed {
				return Refuse("%s approved it, and is no longer allowed to", vote.Username)
			}
			return err
		})
	}
}
