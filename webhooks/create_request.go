package webhooks

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
)

func (r *review) createApproval(ctx context.Context) error {
	var approval v1alpha1.ToolApproval
	if err := decode(r.Object.Raw, &approval); err != nil {
		return err
	}
	spec, sent := &approval.Spec, approval.Spec.DeepCopy()
	spec.Digest = v1alpha1.CallDigest(spec.Tool, spec.Args)
	spec.Title = cmp.Or(spec.Title, display.Summary(spec.Tool, v1alpha1.MaxTitleLength))
	spec.ExpiresAfter = cmp.Or(spec.ExpiresAfter, v1alpha1.DurationOf(v1alpha1.DefaultExpiry))
	if err := r.stampRequest(ctx, &spec.RequestSpec); err != nil {
		return err
	}
	if err := r.stamp(sent, spec); err != nil {
		return err
	}
	r.dropFieldOwners(&approval)
	if spec.Restored || r.byManager() {
		return nil
	}
	if !approval.IsAsk() {
		return decision.Refuse(decision.Forbidden, "only the gate raises approvals for a tool's calls; "+
			"to ask a person something yourself, set spec.tool to ask.<name>")
	}
	if _, err := policy.ParseArgs(spec.Args); err != nil {
		return decision.Refuse(decision.Malformed, "spec.args: %v", err)
	}
	return nil
}

func (r *review) createQuestion(ctx context.Context) error {
	var question v1alpha1.ToolQuestion
	if err := decode(r.Object.Raw, &question); err != nil {
		return err
	}
	spec, sent := &question.Spec, question.Spec.DeepCopy()
	if len(spec.Questions) == 0 {
		return decision.Refuse(decision.Malformed, "spec.questions is empty; give a question with its choices")
	}
	spec.Title = cmp.Or(spec.Title, display.Summary(spec.Questions[0].Question, v1alpha1.MaxTitleLength))
	if len(spec.Requirements) > 1 || (len(spec.Requirements) == 1 && spec.Requirements[0].Needed() > 1) {
		return decision.Refuse(decision.Malformed, "one person answers a question; give one requirement, with no quorum")
	}
	if err := r.stampRequest(ctx, &spec.RequestSpec); err != nil {
		return err
	}
	return r.stamp(sent, spec)
}

func (r *review) stampRequest(ctx context.Context, spec *v1alpha1.RequestSpec) error {
	if err := r.stampCommon(ctx, spec.Context, &spec.Origin); err != nil {
		return err
	}
	if err := spec.ExpiresAfter.Check(v1alpha1.MaxExpiry); err != nil {
		return decision.Refuse(decision.Malformed, "spec.expiresAfter is %q: %v", spec.ExpiresAfter, err)
	}
	if spec.Title != display.Line(spec.Title) {
		return decision.Refuse(decision.Malformed, "spec.title must be one line of visible text; put the rest in spec.details")
	}
	spec.RequestedAt, spec.ExpiresAt = metav1.NowMicro(), nil
	if spec.ExpiresAfter != "" {
		// Stored times have no fractions. Rounding up never cuts the time short.
		spec.ExpiresAt = new(metav1.NewTime(time.Now().Add(spec.ExpiresAfter.Or(0) + time.Second).Truncate(time.Second)))
	}
	if len(spec.Requirements) == 0 {
		requirement, err := decision.Require(policy.SourceDefault, v1alpha1.ApprovalRequester, nil, spec.Requester, nil)
		if err != nil {
			return decision.Refuse(decision.Malformed, "nobody could decide this, since the requester %s is a service account; "+
				"name people in spec.requirements, or name a person whom you may represent in spec.requester", spec.Requester.Username)
		}
		spec.Requirements = []v1alpha1.Requirement{requirement}
	}
	spec.Deciders = display.Clip(decision.Describe(spec.Requirements...), v1alpha1.MaxTitleLength)
	if spec.Restored {
		return nil
	}
	return r.checkDecidable(ctx, spec)
}

func (r *review) checkDecidable(ctx context.Context, spec *v1alpha1.RequestSpec) error {
	for i, requirement := range spec.Requirements {
		if errs := policy.CheckApprovers(field.NewPath("spec", "requirements").Index(i), requirement.Approvers); len(errs) > 0 {
			return decision.Refuse(decision.Malformed, "nobody could decide this: %v", errs[0])
		}
	}
	if err := decision.Decidable(spec.Requirements, spec.Requester); err != nil {
		return decision.Refuse(decision.Malformed, "nobody could decide this: %v", err)
	}
	if spec.RunRef != nil && spec.RunRef.Name == "" {
		return decision.Refuse(decision.Malformed, "spec.runRef.name is missing; give the run's name and uid, or leave runRef out")
	}
	run, ended, err := actions.LiveRun(ctx, r.APIReader, r.Namespace, spec.RunRef)
	if err != nil {
		return err
	}
	// A run's pending requests count toward its limit, and can suspend its pod.
	if run != nil && !r.byManager() && run.Spec.CreatedBy != r.caller.Username && run.Spec.Requester.Username != r.caller.Username {
		return decision.Refuse(decision.Forbidden, "run %s is not %s's; name a run that you started, or leave spec.runRef out", run.Name, r.caller.Username)
	}
	if ended != "" {
		return decision.Refuse(decision.TooLate, "its run %s, so nobody can be asked", ended)
	}
	return nil
}
