// Package webhooks is admission. It is where the API server's word on who is
// asking becomes the record of who requested, decided and answered.
package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/telemetry"
)

// Every webhook fails closed. Two have a match condition that spares a round trip for a write that they
// would allow: the manager's own statuses and journals, and its record of an approved call's execution.

// +kubebuilder:webhookconfiguration:mutating=true,name=holdpoint
// +kubebuilder:webhookconfiguration:mutating=false,name=holdpoint
// +kubebuilder:webhook:name=create.holdpoint.dev,path=/create,mutating=true,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=holdpoint-webhook,serviceNamespace=holdpoint-system,groups=holdpoint.dev,versions=v1alpha1,verbs=create,resources=agentruns;agentsessions;toolapprovals;toolquestions
// +kubebuilder:webhook:name=decide.holdpoint.dev,path=/decide,mutating=true,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=holdpoint-webhook,serviceNamespace=holdpoint-system,groups=holdpoint.dev,versions=v1alpha1,verbs=update,resources=toolapprovals/status;toolquestions/status,patch=`{"matchConditions":[{"name":"not-only-an-execution","expression":"request.userInfo.username != 'system:serviceaccount:holdpoint-system:holdpoint-manager' || oldObject.status.phase != 'Approved' || object.status.exists(key, key != 'execution' && (!(key in oldObject.status) || object.status[key] != oldObject.status[key])) || oldObject.status.exists(key, !(key in object.status))"}]}`
// +kubebuilder:webhook:name=author.holdpoint.dev,path=/author,mutating=false,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=holdpoint-webhook,serviceNamespace=holdpoint-system,groups=holdpoint.dev,versions=v1alpha1,verbs=create;update,resources=agents;approvalchannels;toolservers;approvalpolicies;clusterapprovalpolicies
// +kubebuilder:webhook:name=manager-only.holdpoint.dev,path=/manager-only,mutating=false,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=holdpoint-webhook,serviceNamespace=holdpoint-system,groups=holdpoint.dev,versions=v1alpha1,verbs=create;update,resources=runjournals;agentruns/status;agents/status;approvalchannels/status;toolservers/status;approvalpolicies/status;clusterapprovalpolicies/status,patch=`{"matchConditions":[{"name":"not-the-manager","expression":"request.userInfo.username != 'system:serviceaccount:holdpoint-system:holdpoint-manager'"},{"name":"not-a-journals-metadata","expression":"request.operation == 'CREATE' || request.resource.resource != 'runjournals'"}]}`

// reviewTimeout is the API server's own for a webhook.
const reviewTimeout = 10 * time.Second

// Admitter admits writes to Holdpoint's kinds.
type Admitter struct {
	// Client sends access reviews and reads from a cache, and APIReader reads without one.
	Client    client.Client
	Admission actions.AdmissionReader
	APIReader client.Reader
	// Manager is our own username.
	Manager string
	// OwnNamespace holds the Secrets of channels.
	OwnNamespace string
}

// Register serves each webhook at its path.
func Register(server webhook.Server, a *Admitter) {
	for route, admit := range map[string]func(*review, context.Context) error{
		"/create":       (*review).admitCreation,
		"/decide":       (*review).admitStatus,
		"/author":       (*review).admitAuthor,
		"/manager-only": (*review).admitManagerOnly,
	} {
		server.Register(route, &admission.Webhook{Handler: admission.HandlerFunc(
			func(ctx context.Context, request admission.Request) admission.Response {
				// A shutdown ends ctx, and would refuse the reviews in flight. The server waits for them instead.
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
				defer cancel()
				r := &review{Admitter: a, Request: request, caller: authz.CallerOf(request.UserInfo)}
				return r.respond(admit(r, ctx))
			})})
	}
}

// review is one admission request.
type review struct {
	*Admitter
	admission.Request
	caller   v1alpha1.Caller
	patches  []jsonpatch.Operation
	warnings []string
}

func (r *review) byManager() bool { return r.caller.Username == r.Manager }

// set adds or replaces a part of the object, such as /status.
func (r *review) set(path string, value any) {
	r.patches = append(r.patches, jsonpatch.NewOperation("add", path, value))
}

// decode is case-sensitive, as the API server is.
func decode(raw []byte, into any) error {
	if err := json.Unmarshal(raw, into); err != nil {
		return decision.Refuse(decision.Malformed, "a field has the wrong type (%v)", err)
	}
	return nil
}

// require refuses a caller who may not do action.
func (r *review) require(ctx context.Context, action authz.Action, format string, args ...any) error {
	allowed, err := authz.As(r.Client, r.caller)(ctx, action)
	if err == nil && !allowed {
		return decision.Refuse(decision.Forbidden, "%s "+format, append([]any{r.caller.Username}, args...)...)
	}
	return err
}

func (r *review) respond(err error) admission.Response {
	if err == nil {
		return admission.Patched("", r.patches...).WithWarnings(r.warnings...)
	}
	status := metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError,
		Message: fmt.Sprintf("nothing was recorded, since a check failed (%v); try again", err),
	}
	if refusal, ok := errors.AsType[*decision.Refusal](err); ok {
		status.Message = refusal.Message
		switch refusal.Fault {
		case decision.Malformed:
			status.Code, status.Reason = http.StatusBadRequest, metav1.StatusReasonBadRequest
		case decision.Forbidden:
			status.Code, status.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
		case decision.TooLate:
			status.Code, status.Reason = http.StatusConflict, metav1.StatusReasonConflict
		}
	} else if invalid, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(invalid) {
		status = invalid.ErrStatus
	}
	telemetry.Refusals.WithLabelValues(path.Join(r.Resource.Resource, r.SubResource), fmt.Sprint(status.Code)).Inc()
	response := admission.Denied("")
	response.Result = &status
	return response
}

func (r *review) admitManagerOnly(context.Context) error {
	switch {
	case r.byManager():
		return nil
	case r.SubResource == "":
		return decision.Refuse(decision.Forbidden, "only the manager writes a RunJournal; leave them out of a restore")
	case r.Kind.Kind == v1alpha1.KindAgentRun:
		return decision.Refuse(decision.Forbidden, "only the manager writes a run's status; to end a run, set spec.stop to true")
	}
	return decision.Refuse(decision.Forbidden, "only the manager writes this status; change the spec instead")
}
