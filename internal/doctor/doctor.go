// Package doctor checks an installation as one user sees it, and says what to fix.
package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/certs"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

// Health is how a check came out.
type Health string

// The values of Health. Skipped is a check that the user may not make.
const (
	OK      Health = "ok"
	Failed  Health = "FAIL"
	Skipped Health = "skip"
)

// Finding is one check's result.
type Finding struct {
	Check   string
	Health  Health
	Message string
}

type doctor struct {
	client.Client
	namespace string
	me        v1alpha1.Caller
}

const install = "install or upgrade Holdpoint, as docs/install.md says"

// Examine makes every check. An error means that the cluster could not be asked at all.
func Examine(ctx context.Context, c client.Client, namespace string) ([]Finding, error) {
	me, err := authz.WhoAmI(ctx, c)
	if err != nil {
		return nil, err
	}
	d := doctor{c, namespace, me}
	var findings []Finding
	for _, check := range []struct {
		name string
		make func(context.Context) (Health, string)
	}{{"CRDs", d.kinds}, {"Webhook", d.webhook}, {"Certificate", d.certificate}, {"Your rights", d.rights}} {
		health, message := check.make(ctx)
		if findings = append(findings, Finding{check.name, health, message}); health == Failed && len(findings) == 1 && strings.Contains(message, "not served") {
			break
		}
	}
	return findings, nil
}

func (d doctor) kinds(ctx context.Context) (Health, string) {
	shipped, err := manifest.Shipped("crd/bases/*.yaml")
	if err != nil {
		return Failed, err.Error()
	}
	var missing, different []string
	for _, want := range shipped {
		kind, _, _ := unstructured.NestedString(want.Object, "spec", "names", "kind")
		if _, err := d.RESTMapper().RESTMapping(schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: kind}); err != nil {
			missing = append(missing, kind)
		} else if have := want.DeepCopy(); d.Get(ctx, client.ObjectKeyFromObject(want), have) == nil && !equality.Semantic.DeepEqual(schemaOf(have), schemaOf(want)) {
			different = append(different, kind)
		}
	}
	switch {
	case len(missing) > 0:
		return Failed, "not served: " + display.List(missing, "and") + "; check --context, or " + install
	case len(different) > 0:
		return Failed, "of another version than this CLI: " + display.List(different, "and") + "; get the matching CLI, or " + install
	}
	return OK, "all " + display.Count(len(shipped), "kind") + " are served"
}

func schemaOf(crd *unstructured.Unstructured) any {
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	return versions[0].(map[string]any)["schema"]
}

// webhook asks something in a dry run, which goes through admission and stores nothing.
func (d doctor) webhook(ctx context.Context) (Health, string) {
	ask := &v1alpha1.ToolApproval{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, GenerateName: "doctor-"}, Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.doctor"}}
	ask.Spec.Requirements = []v1alpha1.Requirement{{Approvers: v1alpha1.Approvers{People: v1alpha1.People{Users: []string{d.me.Username}}}}}
	switch err := d.Create(ctx, ask, client.DryRunAll); {
	case err == nil && ask.Spec.CreatedBy == d.me.Username:
		return OK, "admission answers, and knows you as " + d.me.Username
	case err == nil:
		return Failed, "requests are stored unchecked, since the webhook configuration is missing; " + install
	case apierrors.IsNotFound(err):
		return Failed, "namespace " + d.namespace + " does not exist; give another with -n"
	case apierrors.IsForbidden(err):
		return Skipped, "you may not ask in namespace " + d.namespace + "; give another with -n"
	case strings.Contains(err.Error(), "x509"):
		return Failed, "the API server does not trust the manager's certificate; restart the manager, or with cert-manager check its Certificate (" + err.Error() + ")"
	default:
		return Failed, "admission does not answer; see `kubectl -n holdpoint-system get pods`, and that the API server can reach their port 9443 (" + actions.Reason(err) + ")"
	}
}

func (d doctor) certificate(ctx context.Context) (Health, string) {
	const soon = 14 * 24 * time.Hour
	var mutating admissionv1.MutatingWebhookConfiguration
	key := client.ObjectKey{Name: certs.Configuration}
	switch err := cmp.Or(d.Get(ctx, key, &mutating), d.Get(ctx, key, &admissionv1.ValidatingWebhookConfiguration{})); {
	case apierrors.IsForbidden(err):
		return Skipped, "only an administrator can read the webhook configurations"
	case err != nil || len(mutating.Webhooks) == 0:
		return Failed, "a webhook configuration named holdpoint is missing; " + install
	}
	trusted, err := cert.ParseCertsPEM(mutating.Webhooks[0].ClientConfig.CABundle)
	if err != nil {
		return Failed, "the webhook configuration has no caBundle; see the manager's log, or with cert-manager its CA injector's"
	}
	last := slices.MaxFunc(trusted, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	if time.Until(last) < soon {
		return Failed, fmt.Sprintf("it is good only until %s, and has not been renewed; see the manager's log", last.Format(time.DateOnly))
	}
	return OK, "it is good for " + display.Span(time.Until(last))
}

func (d doctor) rights(ctx context.Context) (Health, string) {
	var may, mayNot []string
	for _, right := range [][4]string{
		{"see requests", "list", "toolapprovals"}, {"start runs", "create", "agentruns"}, {"use every agent", "use", "agents"},
		{"send decisions", "patch", "toolapprovals", "status"}, {"approve every tool", "approve", "tools"},
	} {
		action := authz.On(right[1], right[2], d.namespace, "")
		action.Subresource = right[3]
		if allowed, err := authz.Self(d)(ctx, action); err != nil {
			return Failed, err.Error()
		} else if allowed {
			may = append(may, right[0])
		} else {
			mayNot = append(mayNot, right[0])
		}
	}
	cure := fmt.Sprintf("an administrator can run: kubectl -n %s create rolebinding NAME --clusterrole holdpoint-user --user %q", d.namespace, d.me.Username)
	switch {
	case len(may) == 0:
		return Failed, "you have no Holdpoint role in namespace " + d.namespace + "; " + cure
	case len(mayNot) > 0:
		return OK, "in namespace " + d.namespace + " you may " + display.List(may, "and") + ", and not " + display.List(mayNot, "or") + "; " + cure
	}
	return OK, "in namespace " + d.namespace + " you may " + display.List(may, "and")
}
