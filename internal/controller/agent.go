package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
)

// agentReconciler says whether an Agent's tools are there, and which of its globs fit none.
type agentReconciler struct{ client client.Client }

func setupAgents(mgr ctrl.Manager) error {
	r := &agentReconciler{mgr.GetClient()}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.Agent{}).
		Watches(&v1alpha1.ToolServer{}, inSameNamespace(r.client, &v1alpha1.AgentList{})).
		Watches(&v1alpha1.Agent{}, inSameNamespace(r.client, &v1alpha1.AgentList{}), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(event.UpdateEvent) bool { return false }, // a sub-agent has only to exist
		})).
		WithOptions(concurrently(2)).
		Complete(reconcile.AsReconciler[*v1alpha1.Agent](r.client, r))
}

func inSameNamespace(reader client.Reader, list client.ObjectList) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []reconcile.Request {
		return listed(ctx, reader, list, client.InNamespace(changed.GetNamespace()))
	})
}

func (r *agentReconciler) Reconcile(ctx context.Context, agent *v1alpha1.Agent) (ctrl.Result, error) {
	offers, err := registry.Offers(ctx, r.client, agent)
	if err == nil {
		err = model.CheckToolCount(agent.Spec.Model, len(registry.ToolsOf(agent, offers)))
	}
	names := make([]string, len(offers))
	for i, offer := range offers {
		names[i] = offer.Name()
	}
	globs := policy.Globs(agent.Spec.Rules)
	for _, ref := range agent.Spec.ToolServerRefs {
		for _, glob := range ref.Tools {
			globs = append(globs, v1alpha1.JoinTool(ref.Name, glob))
		}
	}
	return again(0, publish(ctx, r.client, agent.DeepCopy(), agent, &agent.Status, findings{
		invalid: checkOnce(agent, agent.Status, func() field.ErrorList { return policy.CheckAgent(agent) }),
		err:     err, summary: display.Count(len(offers), "tool"), unmatched: policy.Unmatched(globs, names),
	}))
}
