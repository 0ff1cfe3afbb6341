package webhooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

// admitAuthor checks an Agent, a ToolServer, a policy or a channel, and that its author
// could read the Secrets that the manager will send on their behalf.
func (r *review) admitAuthor(ctx context.Context) error {
	if r.Operation == admissionv1.Update && sameSpec(r.Object.Raw, r.OldObject.Raw) {
		return nil
	}
	object, problems, err := manifest.Decode(r.Kind.Kind, r.Object.Raw)
	if err != nil {
		return decision.Refuse(decision.Malformed, "%v", err)
	}
	if len(problems) > 0 {
		return apierrors.NewInvalid(v1alpha1.GroupVersion.WithKind(r.Kind.Kind).GroupKind(), object.GetName(), problems)
	}
	// Every Secret is checked on every change: a new URL sends an old Secret to a new place.
	namespace := cmp.Or(r.Namespace, r.OwnNamespace)
	for _, name := range secretsOf(object) {
		if err := r.require(ctx, authz.Action{Verb: "get", Resource: "secrets", Namespace: namespace, Name: name},
			"may not get Secret %s in namespace %s, and so may not have the manager use it; ask for that right, or name a Secret of your own",
			name, namespace); err != nil {
			return err
		}
	}
	if agent, ok := object.(*v1alpha1.Agent); ok {
		for _, ref := range agent.Spec.AgentRefs {
			if err := r.requireUse(ctx, ref.LocalRef); err != nil {
				return err
			}
		}
	}
	return nil
}

// sameSpec can compare bytes, since the API server writes an object's keys in order.
func sameSpec(a, b []byte) bool {
	var first, second struct {
		Spec json.RawMessage `json:"spec"`
	}
	return decode(a, &first) == nil && decode(b, &second) == nil && bytes.Equal(first.Spec, second.Spec)
}

func secretsOf(object manifest.Object) []string {
	var (
		refs  []*v1alpha1.SecretKeyRef
		names []string
	)
	switch object := object.(type) {
	case *v1alpha1.ToolServer:
		refs = object.Spec.SecretRefs()
	case *v1alpha1.ApprovalChannel:
		refs = object.Spec.SecretRefs()
	case *v1alpha1.Agent:
		if model := object.Spec.Model; model != nil {
			refs = append(model.SecretRefs(), model.APIKeySecretRef)
		}
		if hook := object.Spec.Hook; hook != nil {
			refs = append(refs, hook.SecretRefs()...)
		}
	}
	for _, ref := range refs {
		if ref != nil {
			names = append(names, ref.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
