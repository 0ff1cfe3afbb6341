package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
)

func (r *review) admitCreation(ctx context.Context) error {
	if err := r.adoptProxied(ctx); err != nil {
		return err
	}
	switch r.Kind.Kind {
	case v1alpha1.KindAgentRun:
		return r.createRun(ctx)
	case v1alpha1.KindAgentSession:
		return r.createSession(ctx)
	case v1alpha1.KindToolApproval:
		return r.createApproval(ctx)
	default:
		return r.createQuestion(ctx)
	}
}

// adoptProxied makes the person whom the manager acts for the caller, so that every check applies to them.
func (r *review) adoptProxied(ctx context.Context) error {
	var object metav1.PartialObjectMetadata
	if err := decode(r.Object.Raw, &object); err != nil {
		return err
	}
	who, proxied := object.Annotations[v1alpha1.AnnotationOnBehalfOf]
	if !proxied {
		return nil
	}
	if !r.byManager() {
		return decision.Refuse(decision.Forbidden, "only the manager may set the annotation %s; leave it out", v1alpha1.AnnotationOnBehalfOf)
	}
	delete(object.Annotations, v1alpha1.AnnotationOnBehalfOf)
	r.set("/metadata/annotations", object.Annotations)
	r.caller = v1alpha1.Caller{}
	if err := decode([]byte(who), &r.caller); err != nil {
		return err
	}
	if r.byManager() {
		return decision.Refuse(decision.Forbidden, "the manager's own identity cannot be used through HTTP")
	}
	return r.require(ctx, authz.On("create", r.Resource.Resource, r.Namespace, ""),
		"may not create %s in namespace %s; ask an administrator for the holdpoint-user role", r.Resource.Resource, r.Namespace)
}

// stamp patches only what admission changed in a spec. The rest stays as it was
// written, zero values too, so that applying the same manifest again changes nothing.
func (r *review) stamp(sent, stamped any) error {
	before, beforeErr := json.Marshal(sent)
	after, afterErr := json.Marshal(stamped)
	changes, err := jsonpatch.CreatePatch(before, after)
	for _, change := range changes {
		change.Path = "/spec" + change.Path
		if !strings.HasPrefix(change.Path, "/spec/requester") { // stampOrigin sets it whole
			r.patches = append(r.patches, change)
		}
	}
	return errors.Join(beforeErr, afterErr, err)
}

// dropFieldOwners makes each later write cheaper for the API server. An object from a manifest keeps its owners
// for the next apply: that is one made by server-side apply, or annotated, as kubectl and Helm leave it.
func (r *review) dropFieldOwners(object metav1.Object) {
	applied := slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	})
	if r.UserInfo.Username == r.Manager || (!applied && len(object.GetAnnotations()) == 0) {
		r.set("/metadata/managedFields", []metav1.ManagedFieldsEntry{})
	}
}

// checkContext keeps a run's context small enough to copy into each of its requests.
func checkContext(facts v1alpha1.Context) error {
	const limit = 16 << 10
	size := 0
	for key, value := range facts {
		size += v1alpha1.StoredSize(key) + v1alpha1.StoredSize(value)
	}
	if size > limit {
		return decision.Refuse(decision.Malformed, "spec.context takes %d bytes, and the limit is 16 KiB; put long text in the input", size)
	}
	return nil
}

// checkChannel refuses a misspelt field too, which the schema lets through so that an Agent's can be named.
func (r *review) checkChannel() error {
	var (
		object struct {
			Spec struct {
				Channel json.RawMessage `json:"channel"`
			} `json:"spec"`
		}
		ref *v1alpha1.ChannelRef
	)
	if err := decode(r.Object.Raw, &object); err != nil || object.Spec.Channel == nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(object.Spec.Channel, &ref)
	if err = cmp.Or[error](err, errors.Join(unknown...), policy.CheckChannelRef(field.NewPath("channel"), ref).ToAggregate()); err != nil {
		return decision.Refuse(decision.Malformed, "spec.channel has name, to, thread and escalate: {after, to}; %v", err)
	}
	return nil
}

// stampOrigin records who is creating an object and for whom. A claim to act
// for someone else is checked, and never quietly overwritten.
func (r *review) stampOrigin(ctx context.Context, origin *v1alpha1.Origin) error {
	origin.Restored = origin.Restored || origin.CreatedBy != ""
	origin.CreatedBy = r.caller.Username
	named := origin.Requester
	self := named.Username == "" || named.Username == r.caller.Username
	if self {
		// With all their groups, or a caller could shed one that a rule looks for.
		named.Groups = slices.DeleteFunc(slices.Clone(named.Groups), func(group string) bool { return slices.Contains(r.caller.Groups, group) })
		origin.Requester = v1alpha1.Identity{Username: r.caller.Username, Groups: slices.Concat(r.caller.Groups, named.Groups)}
	}
	r.set("/spec/requester", origin.Requester)
	if r.byManager() {
		return nil
	}
	const cure = `that takes the "represent" verb on it, so leave spec.requester out to act as yourself`
	if !self {
		if err := r.require(ctx, authz.On("represent", "users", r.Namespace, named.Username),
			"may not name user %s as requester; "+cure, named.Username); err != nil {
			return err
		}
	}
	for _, group := range named.Groups {
		if err := r.require(ctx, authz.On("represent", "groups", r.Namespace, group),
			"may not name group %s for the requester; "+cure, group); err != nil {
			return err
		}
	}
	return nil
}

func (r *review) createApproval(ctx context.Context) error {
	var approval v1alpha1.ToolApproval
	if err := decode(r.Object.Raw, &approval); err != nil {
		return err
	}
	spec, sent := &approval.Spec, approval.Spec.DeepCopy()
	spec.Digest = v1alpha1.CallDigest(spec.Tool, spec.Args)
	spec.Title = cmp.Or(spec.Title, display.Summary(spec.Tool, v1alpha1.MaxTitleLength))
	spec.ExpiresAfter = cmp.Or(spec.ExpiresAfter, v1alpha1.DurationOf(v1alpha1.DefaultExpiry))
	if err := cmp.Or(r.stampRequest(ctx, &spec.RequestSpec), r.stamp(sent, spec)); err != nil {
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
	return cmp.Or(r.stampRequest(ctx, &spec.RequestSpec), r.stamp(sent, spec))
}

func (r *review) stampRequest(ctx context.Context, spec *v1alpha1.RequestSpec) error {
	if err := cmp.Or(checkContext(spec.Context), r.checkChannel(), r.stampOrigin(ctx, &spec.Origin)); err != nil {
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
	ended, err := actions.RunEnded(ctx, r.Live, r.Namespace, spec.RunRef)
	if ended != "" {
		return decision.Refuse(decision.TooLate, "its run %s, so nobody can be asked", ended)
	}
	return err
}
