// Package actions is what every entrance does to runs and requests. Each action
// is one ordinary API request, so admission and RBAC have the last word.
package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
)

// Start creates a run. With no name, it gets one made from its agent's.
func Start(ctx context.Context, c client.Writer, key client.ObjectKey, spec v1alpha1.AgentRunSpec) (*v1alpha1.AgentRun, error) {
	run := &v1alpha1.AgentRun{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: spec}
	if key.Name == "" {
		run.GenerateName = Stem(spec.AgentRef.Name) + "-"
	}
	return run, c.Create(ctx, run)
}

// Stem shortens a name so that a dash and a suffix can follow, in a name still easy to type.
func Stem(name string) string {
	const longest = 40
	return strings.TrimRight(name[:min(len(name), longest)], ".-")
}

// Decide sends a decision on the very approval that was read, and updates it.
func Decide(ctx context.Context, c client.StatusClient, approval *v1alpha1.ToolApproval, decision v1alpha1.Decision) error {
	decision.UID = approval.UID
	return patchStatus(ctx, c, approval, v1alpha1.ToolApprovalStatus{Decision: &decision})
}

// Answer sends a response to the very question that was read, and updates it.
func Answer(ctx context.Context, c client.StatusClient, question *v1alpha1.ToolQuestion, response v1alpha1.Response) error {
	response.UID = question.UID
	return patchStatus(ctx, c, question, v1alpha1.ToolQuestionStatus{Response: &response})
}

func patchStatus[Status any](ctx context.Context, c client.StatusClient, object client.Object, status Status) error {
	patch, err := json.Marshal(map[string]Status{"status": status})
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
}

// Stop ends a run for good, and updates it.
func Stop(ctx context.Context, c client.Writer, run *v1alpha1.AgentRun) error {
	return c.Patch(ctx, run, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"stop":true}}`)))
}

// StopForHook ends a workload's run because the hook has cancelled one of its calls. The run's status then gives the message.
func StopForHook(ctx context.Context, c client.Writer, run *v1alpha1.AgentRun, message string) error {
	quoted, _ := json.Marshal(display.Summary(message, v1alpha1.MaxMessageLength)) // a string always encodes
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%s}},"spec":{"stop":true}}`, run.UID, v1alpha1.AnnotationHookCancelled, quoted)
	err := c.Patch(ctx, run.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsInvalid(err) || apierrors.IsConflict(err) { // another run has taken the name
		return nil
	}
	return client.IgnoreNotFound(err)
}

// GetRun reads the very run that ref names. It gives nil if that is not there.
func GetRun(ctx context.Context, reader client.Reader, namespace string, ref v1alpha1.RunRef) (*v1alpha1.AgentRun, error) {
	run := &v1alpha1.AgentRun{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, run); err != nil || run.UID != ref.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return run, nil
}

// RunDeleted is what RunEnded says of a run that no longer exists.
const RunDeleted = "was deleted"

// RunEnded reads a run, and those above it, and says why it can start nothing
// more, as in "was stopped". It is empty for a live run, and for no run at all.
func RunEnded(ctx context.Context, reader client.Reader, namespace string, ref *v1alpha1.RunRef) (string, error) {
	_, ended, err := LiveRun(ctx, reader, namespace, ref)
	return ended, err
}

// LiveRun is RunEnded for those who want the run too.
func LiveRun(ctx context.Context, reader client.Reader, namespace string, ref *v1alpha1.RunRef) (run *v1alpha1.AgentRun, ended string, err error) {
	if ref == nil {
		return nil, "", nil
	}
	switch run, err = GetRun(ctx, reader, namespace, *ref); {
	case err != nil:
		return nil, "", err
	case run == nil:
		return nil, RunDeleted, nil
	case run.Ended() != "":
		return run, run.Ended(), nil
	}
	ended, err = RunEnded(ctx, reader, namespace, run.Spec.ParentRef)
	return run, ended, err
}

var webhookPrefix = regexp.MustCompile(`admission webhook "[a-z-]+\.holdpoint\.dev" denied the request: `)

// Reason gives an error's message without the API server's frame around our own refusals.
func Reason(err error) string { return webhookPrefix.ReplaceAllString(err.Error(), "") }

// GetRequest reads the very request that ref names. It gives nil if that is not there.
func GetRequest(ctx context.Context, reader client.Reader, namespace string, ref v1alpha1.RequestRef) (v1alpha1.Request, error) {
	request := v1alpha1.NewRequest(ref.Kind)
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, request); err != nil || request.GetUID() != ref.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return request, nil
}

// RequestsOf lists a run's approvals and questions, oldest first. It leaves out
// restored requests, since admission has not checked whose run they name.
func RequestsOf(ctx context.Context, reader client.Reader, run *v1alpha1.AgentRun) ([]v1alpha1.Request, error) {
	requests, err := ListRequests(ctx, reader, client.InNamespace(run.Namespace), client.MatchingFields{v1alpha1.FieldRunName: run.Name})
	requests = slices.DeleteFunc(requests, func(request v1alpha1.Request) bool {
		return request.RequestSpec().RunRef.UID != run.UID || request.RequestSpec().Restored
	})
	slices.SortFunc(requests, func(a, b v1alpha1.Request) int {
		return cmp.Or(a.RequestSpec().RequestedAt.Compare(b.RequestSpec().RequestedAt.Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	return requests, err
}

// ListRequests lists approvals and then questions.
func ListRequests(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]v1alpha1.Request, error) {
	var (
		approvals v1alpha1.ToolApprovalList
		questions v1alpha1.ToolQuestionList
		requests  []v1alpha1.Request
	)
	if err := reader.List(ctx, &approvals, options...); err != nil {
		return nil, err
	}
	if err := reader.List(ctx, &questions, options...); err != nil {
		return nil, err
	}
	for i := range approvals.Items {
		requests = append(requests, &approvals.Items[i])
	}
	for i := range questions.Items {
		requests = append(requests, &questions.Items[i])
	}
	return requests, nil
}
