package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// lastMinute lets a decision that came just before the deadline take effect.
const lastMinute = time.Minute

// recheck is step 3: is the call still the one that was let through, and would it be today?
func (p *passage) recheck(ctx context.Context) (*target, error) {
	if err := p.checkTime(); err != nil {
		return nil, err
	}
	t, err := p.locateTool(ctx)
	if trouble.Is(err, registry.ToolServerNotFound) {
		return nil, refuse("its ToolServer has been deleted")
	} else if err != nil {
		return nil, err
	}
	if p.approval != nil && tools.Digest(t.server, t.tool) != p.approval.Spec.ToolDigest {
		return nil, refuse("the tool's URL, schema or credentials have changed since it was shown for approval")
	}
	if err := p.openRules(ctx, t); err != nil {
		return nil, err
	}
	if err := p.evaluate(ctx, t, true); err != nil {
		if ended, ok := errors.AsType[*ending](err); ok {
			ended.outcome = transcript.Refused
		}
		return nil, err
	}
	if err := p.checkPolicy(t.verdict); err != nil {
		return nil, err
	}
	t.deciders = p.checkDeciders(ctx)
	return t, nil
}

// UsableUntil gives the time after which an approved call can no longer start.
func UsableUntil(approval *v1alpha1.ToolApproval) time.Time {
	return slices.MaxFunc([]time.Time{approval.Spec.ExpiresAt.Time, approval.Status.ResolvedAt.Add(lastMinute)}, time.Time.Compare)
}

func (p *passage) checkTime() error {
	if p.approval != nil && !time.Now().Before(UsableUntil(p.approval)) {
		return refuse("its approval expired before the call could start")
	}
	return nil
}

// checkDeciders starts to ask whether each approver still may approve.
func (p *passage) checkDeciders(ctx context.Context) (wait func() error) {
	var (
		checks errgroup.Group
		votes  []v1alpha1.Vote
	)
	if p.approval != nil {
		votes = p.approval.Status.Decisions
	}
	for _, vote := range votes {
		checks.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, checkWithin)
			defer cancel()
			allowed, err := authz.As(p.Client, vote.Caller).MayApprove(ctx, p.Namespace, p.Tool)
			if err == nil && !allowed {
				return refuse("%s approved it, and is no longer allowed to", vote.Username)
			}
			return err
		})
	}
	return checks.Wait
}

func (p *passage) checkPolicy(today policy.Verdict) error {
	var votes []v1alpha1.Vote
	if p.approval != nil {
		votes = p.approval.Status.Decisions
		if covered(p.approval) && !decision.CoverableForRun(&v1alpha1.RequestSpec{RunRef: p.Run, Requirements: today.Requirements}) {
			votes = nil
		}
	}
	if today.Action == policy.Deny {
		return refuse("policy now denies it (%s)", strings.TrimSuffix(today.RejectMessage, "."))
	}
	if unmet := decision.Unmet(today.Requirements, votes, p.Requester); len(unmet) > 0 {
		return refuse("policy now asks for more than was given (%s)", unmet[0].Source)
	}
	return nil
}
