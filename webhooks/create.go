package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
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

// stampCommon checks and stamps what a run and a request share.
func (r *review) stampCommon(ctx context.Context, facts v1alpha1.Context, origin *v1alpha1.Origin) error {
	if err := checkContext(facts); err != nil {
		return err
	}
	if err := r.checkChannel(); err != nil {
		return err
	}
	return r.stampOrigin(ctx, origin)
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
