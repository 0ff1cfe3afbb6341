package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// key reads NAME, or KIND/NAME as `-o name` prints it.
func (a *app) key(arg string) (client.ObjectKey, error) {
	kind, name, hasKind := strings.Cut(arg, "/")
	if !hasKind {
		return client.ObjectKey{Namespace: a.namespace, Name: arg}, nil
	}
	switch kind, _, _ = strings.Cut(strings.ToLower(kind), "."); strings.TrimSuffix(kind, "s") {
	case "toolapproval", "toolquestion", "agentrun":
		return client.ObjectKey{Namespace: a.namespace, Name: name}, nil
	}
	return client.ObjectKey{}, fmt.Errorf("%q is not NAME or KIND/NAME; give a namespace with -n", arg)
}

func (a *app) findRun(ctx context.Context, arg string) (*v1alpha1.AgentRun, error) {
	key, err := a.key(arg)
	if err != nil {
		return nil, err
	}
	run := &v1alpha1.AgentRun{}
	if err = a.client.Get(ctx, key, run); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no run %s in namespace %s; `kubectl get agentruns` lists them", key.Name, key.Namespace)
	}
	return run, err
}

// findRequest looks for an approval or a question, in the order given.
func (a *app) findRequest(ctx context.Context, arg string, kinds ...string) (v1alpha1.Request, error) {
	key, err := a.key(arg)
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		request := v1alpha1.NewRequest(kind)
		if err := a.client.Get(ctx, key, request); !apierrors.IsNotFound(err) {
			return request, err
		}
	}
	// A run's name is not taken for its request's, which the person may never have seen.
	if run, err := a.findRun(ctx, arg); err == nil && len(run.Status.WaitingFor) > 0 {
		var names []string
		for _, ref := range run.Status.WaitingFor {
			names = append(names, ref.Name)
		}
		return nil, fmt.Errorf("%s is a run; name what it waits for: %s", key.Name, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("there is no approval or question %s in namespace %s; `holdpoint list` shows what waits for you", key.Name, key.Namespace)
}

// completeNames completes a command's first argument from objects of some kinds.
func (a *app) completeNames(onlyPending bool, kinds ...string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var names []cobra.Completion
		if len(args) > 0 || a.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		options := []client.ListOption{a.within(false)}
		if onlyPending {
			options = append(options, pendingOnly)
		}
		for _, kind := range kinds {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
			_ = a.client.List(command.Context(), list, options...) // a shell has no place for an error
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

var pendingOnly = client.MatchingFields{v1alpha1.FieldPhase: string(v1alpha1.RequestPending)}

// flagsToRepeat gives the flags that a suggested command needs to reach the same place.
func (a *app) flagsToRepeat() string {
	var flags string
	for _, flag := range []struct{ name, value string }{
		{"--kubeconfig", *a.kubeFlags.KubeConfig}, {"--context", *a.kubeFlags.Context}, {"-n", *a.kubeFlags.Namespace},
	} {
		if flag.value != "" {
			flags += " " + flag.name + " " + flag.value
		}
	}
	return flags
}
