package actions

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/internal/certs"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// stampingSecret is empty. Its age is the one thing that matters, and the API server vouches for that.
const stampingSecret = "holdpoint-stamping-since"

// AdmissionReader returns the present decision.Admission. It is trouble while the webhooks are absent.
type AdmissionReader func(context.Context) (decision.Admission, error)

// NewAdmissionReader notes in namespace, if no manager has yet, that votes are stamped from now on.
func NewAdmissionReader(ctx context.Context, cache client.Reader, live client.Client, namespace string) (AdmissionReader, error) {
	since, err := stampingSince(ctx, live, namespace)
	if err != nil {
		return nil, fmt.Errorf("reading or creating Secret %s: %w", stampingSecret, err)
	}
	return func(ctx context.Context) (decision.Admission, error) {
		var configuration admissionv1.MutatingWebhookConfiguration
		key := client.ObjectKey{Name: certs.Configuration}
		err := cache.Get(ctx, key, &configuration, client.UnsafeDisableDeepCopy)
		if err != nil {
			err = live.Get(ctx, key, &configuration)
		}
		if apierrors.IsNotFound(err) {
			err = trouble.New("AdmissionMissing", "the MutatingWebhookConfiguration %s does not exist, so no vote can be trusted; install Holdpoint again", key.Name)
		}
		return decision.Admission{Configuration: configuration.UID, StampingSince: since}, err
	}, nil
}

func stampingSince(ctx context.Context, live client.Client, namespace string) (time.Time, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: stampingSecret}}
	err := live.Create(ctx, secret)
	if apierrors.IsAlreadyExists(err) {
		err = live.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	}
	return secret.CreationTimestamp.Time, err
}
