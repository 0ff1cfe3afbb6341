package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
)

func (r *review) createRun(ctx context.Context) error {
	var run v1alpha1.AgentRun
	if err := decode(r.Object.Raw, &run); err != nil {
		return err
	}
	spec, sent := &run.Spec, run.Spec.DeepCopy()
	history, _ := json.Marshal(spec.History) // it was just decoded
	switch size := v1alpha1.StoredSize(spec.Input); {
	case strings.TrimSpace(spec.Input) == "":
		return decision.Refuse(decision.Malformed, "spec.input is blank; give the agent its task")
	case size > v1alpha1.MaxTextBytes:
		return decision.Refuse(decision.Malformed, "spec.input takes %d bytes as stored, and the limit is 512 KiB; "+
			"let the agent read the rest through a tool", size)
	case len(history) > v1alpha1.MaxTextBytes:
		return decision.Refuse(decision.Malformed, "spec.history takes %d bytes, and the limit is 512 KiB; use a session", len(history))
	case spec.SessionRef != nil && len(spec.History) > 0:
		return decision.Refuse(decision.Malformed, "a session has its own history; set either spec.sessionRef or spec.history")
	}
	if err := r.stampCommon(ctx, spec.Context, &spec.Origin); err != nil {
		return err
	}
	r.dropFieldOwners(&run)
	if spec.ParentRef != nil && r.byManager() { // the author of its parent's Agent had the right to use this one
		return r.stamp(sent, spec)
	} else if spec.ParentRef != nil && !spec.Restored {
		return decision.Refuse(decision.Forbidden, "only the manager sets spec.parentRef; to have one agent call another, use the Agent's agentRefs")
	}
	if err := r.requireUse(ctx, spec.AgentRef); err != nil {
		return err
	}
	if err := r.joinSession(ctx, &run); err != nil {
		return err
	}
	return r.stamp(sent, spec)
}

func (r *review) requireUse(ctx context.Context, agent v1alpha1.LocalRef) error {
	if agent.Name == "" {
		return decision.Refuse(decision.Malformed, "spec.agentRef.name is missing; name the Agent")
	}
	return r.require(ctx, authz.On("use", "agents", r.Namespace, agent.Name),
		`lacks the "use" verb on Agent %s in namespace %s; ask an administrator for the holdpoint-user role`, agent.Name, r.Namespace)
}

// joinSession lets only a session's owner add a run, since the run's model is shown all that came before.
func (r *review) joinSession(ctx context.Context, run *v1alpha1.AgentRun) error {
	ref := run.Spec.SessionRef
	if ref == nil || run.Spec.Restored {
		return nil
	}
	var session v1alpha1.AgentSession
	switch err := r.APIReader.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: cmp.Or(ref.Name, "-")}, &session); {
	case apierrors.IsNotFound(err):
		return decision.Refuse(decision.Malformed, "there is no AgentSession %q in namespace %s; create it first", ref.Name, r.Namespace)
	case err != nil:
		return err
	case session.Spec.AgentRef != run.Spec.AgentRef:
		return decision.Refuse(decision.Malformed, "session %s is with Agent %s; open another for this one", ref.Name, session.Spec.AgentRef.Name)
	case session.Spec.Requester.Username != run.Spec.Requester.Username:
		return decision.Refuse(decision.Forbidden, "only its owner, %s, adds runs to session %s; open one of your own",
			session.Spec.Requester.Username, ref.Name)
	}
	ref.UID, ref.JoinedAt = session.UID, new(metav1.NowMicro())
	r.set("/metadata/ownerReferences", append(run.OwnerReferences, metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindAgentSession, Name: session.Name, UID: session.UID,
	}))
	return nil
}

func (r *review) createSession(ctx context.Context) error {
	var session v1alpha1.AgentSession
	if err := decode(r.Object.Raw, &session); err != nil {
		return err
	}
	spec, sent := &session.Spec, session.Spec.DeepCopy()
	switch {
	case spec.Metadata != nil && len(spec.Metadata.Raw) > 16<<10:
		return decision.Refuse(decision.Malformed, "spec.metadata is over the limit of 16 KiB")
	case spec.Title != display.Line(spec.Title):
		return decision.Refuse(decision.Malformed, "spec.title must be one line of visible text")
	}
	spec.OpenedAt = metav1.NowMicro()
	if err := r.requireUse(ctx, spec.AgentRef); err != nil {
		return err
	}
	if err := r.stampOrigin(ctx, &spec.Origin); err != nil {
		return err
	}
	return r.stamp(sent, spec)
}
