package webhooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/workload"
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
	switch object := object.(type) {
	case *v1alpha1.Agent:
		return r.admitAgent(ctx, object)
	case *v1alpha1.ApprovalPolicy:
		object.Namespace = r.Namespace
		r.warnIfNoAgent(ctx, policy.Namespaced(object))
	case *v1alpha1.ClusterApprovalPolicy:
		r.warnIfNoAgent(ctx, policy.Clusterwide(object))
	}
	return nil
}

// warnIfNoAgent catches a misspelt selector, which would leave a policy guarding nothing. A failed read only costs the warning.
func (r *review) warnIfNoAgent(ctx context.Context, p policy.Policy) {
	var agents v1alpha1.AgentList
	if (p.Spec.AgentSelector == nil && p.NamespaceSelector == nil) || r.Client.List(ctx, &agents, client.InNamespace(r.Namespace), client.UnsafeDisableDeepCopy) != nil {
		return
	}
	if !slices.ContainsFunc(agents.Items, func(agent v1alpha1.Agent) bool {
		var namespace corev1.Namespace
		return p.Selects(&agent) && (r.Client.Get(ctx, client.ObjectKey{Name: agent.Namespace}, &namespace) != nil || p.Covers(agent.Namespace, namespace.Labels))
	}) {
		r.warnings = append(r.warnings, "this policy selects no Agent, so it guards nothing yet; check its selectors against the labels of your Agents and namespaces")
	}
}

// admitAgent checks that an Agent's author could start the runs and the Jobs that the manager will start for them.
func (r *review) admitAgent(ctx context.Context, agent *v1alpha1.Agent) error {
	for _, ref := range agent.Spec.AgentRefs {
		if err := r.requireUse(ctx, ref.LocalRef); err != nil {
			return err
		}
	}
	if agent.Spec.Workload == nil {
		return nil
	}
	if err := r.require(ctx, authz.Action{Verb: "create", Group: "batch", Resource: "jobs", Namespace: r.Namespace},
		"may not create Jobs in namespace %s, and so may not have the manager create them; ask for that right", r.Namespace); err != nil {
		return err
	}
	job, err := workload.Job(agent.Spec.Workload, &v1alpha1.AgentRun{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "trial", UID: "trial"}}, "trial", "")
	if err == nil {
		err = r.Client.Create(ctx, job, client.DryRunAll)
	}
	if apierrors.IsInvalid(err) { // what else may stand in a Job's way, such as a quota, shows on its run
		return decision.Refuse(decision.Malformed, "spec.workload.template does not make a valid Job: %v", err)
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
		if object.Spec.Workload != nil {
			template, _ := workload.Template(object.Spec.Workload) // Decode has checked it
			names = workload.Secrets(template)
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
