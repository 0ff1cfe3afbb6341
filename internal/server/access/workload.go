package access

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/workload"
)

var errNotARunsPod = fmt.Errorf("this token's pod is not that of a run; %w", auth.ErrAnonymous)

// asPod returns the view of a workload's pod. The rights of the pod's service account count for nothing:
// the pod may use its run's Agent and read its run's requests, and no more.
func (b *Backend) asPod(ctx context.Context, token auth.Pod) (*Person, error) {
	pod, key := &corev1.Pod{}, client.ObjectKey{Namespace: token.Namespace, Name: token.Name}
	if b.cached.Get(ctx, key, pod) != nil {
		if err := b.uncached.Get(ctx, key, pod); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading pod %s: %w", token.Name, err)
		}
	}
	job := metav1.GetControllerOf(pod)
	name := pod.Annotations[workload.AnnotationRun]
	if pod.UID != token.UID || job == nil || name == "" {
		return nil, errNotARunsPod
	}
	run, err := b.callers.Gate.FetchRun(ctx, pod.Namespace, v1alpha1.RunRef{LocalRef: v1alpha1.LocalRef{Name: name}, UID: types.UID(pod.Labels[v1alpha1.LabelRunUID])})
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading run %s: %w", name, err)
	case run == nil || run.Ended() != "":
		return nil, Refuse(http.StatusUnauthorized, "this token's run has ended")
	case run.Status.Job == nil:
		return nil, Refuse(http.StatusServiceUnavailable, "this pod's Job is not on record yet; send the same again")
	case run.Status.Job.UID != job.UID:
		return nil, errNotARunsPod
	}
	person := &Person{backend: b, Who: v1alpha1.Caller{Identity: v1alpha1.Identity{Username: "the pod of run " + run.Name}, UserUID: string(run.UID)}, run: run, pod: pod.UID}
	person.may = func(_ context.Context, action authz.Action) (bool, error) {
		return action == authz.On("use", "agents", run.Namespace, run.Spec.AgentRef.Name) ||
			action == authz.On("get", "toolapprovals", run.Namespace, action.Name) || action == authz.On("get", "toolquestions", run.Namespace, action.Name), nil
	}
	return person, nil
}

// IsPod reports whether the caller is a workload's pod, and no person.
func (p *Person) IsPod() bool { return p.run != nil }

// maySee keeps a pod to its own run's requests.
func (p *Person) maySee(request v1alpha1.Request) bool {
	ref := request.RequestSpec().RunRef
	return p.run == nil || (ref != nil && ref.UID == p.run.UID)
}

// askForRun creates a pod's ask in the manager's name, as a request of the pod's run.
func (p *Person) askForRun(ctx context.Context, caller callers.Caller, asking actions.Asking, request v1alpha1.Request) (v1alpha1.Request, error) {
	if asking.Key == "" {
		return nil, Refuse(http.StatusBadRequest, "a workload's ask needs a key, by which it is found when the program starts again")
	}
	agent, err := registry.Agent(ctx, p.backend.cached, asking.Namespace, p.run.Spec.AgentRef.Name)
	if err != nil {
		return nil, err
	}
	fallback := agent.Spec.FallbackApprovers
	if fallback != nil && request.Ref().Kind == v1alpha1.KindToolQuestion {
		fallback = &v1alpha1.Approvers{People: fallback.People}
	}
	requirement, err := decision.Require(policy.SourceDefault, v1alpha1.ApprovalRequester, nil, caller.Requester, fallback)
	if err != nil {
		return nil, Refuse(http.StatusBadRequest, "nobody could decide this: %v", err)
	}
	spec := request.RequestSpec()
	spec.RunRef = new(p.run.Ref())
	spec.AgentRef = &p.run.Spec.AgentRef
	spec.Context = p.run.Spec.Context
	spec.Requester = caller.Requester
	spec.Requirements = []v1alpha1.Requirement{requirement}
	spec.Channel = cmp.Or(p.run.Spec.Channel, agent.Spec.Channel)
	asking.Caller = p.backend.callers.Gate.Manager
	asking.For = caller.Requester.Username
	return actions.Ask(ctx, p.backend.uncached, asking, request)
}
