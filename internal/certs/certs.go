// Package certs makes and renews the certificate that admission is served with. Replicas
// share it through a Secret, and the API server trusts a new one long before it is used.
package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/internal/live"
)

// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=holdpoint-webhook-certificates,verbs=update,namespace=holdpoint-system
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=holdpoint,verbs=get;list;watch;update

const (
	// Configuration is the name of both webhook configurations.
	Configuration = "holdpoint"
	// SecretName holds the older certificate and the newer, each with its CA and its key.
	SecretName = "holdpoint-webhook-certificates"
)

// Keeper runs on every replica. A certificate gets a successor with a third of its life left, and gives way with a sixth.
type Keeper struct {
	// Client must have no cache.
	Client    client.Client
	Informers cache.Informers
	Namespace string
	Lifetime  time.Duration

	// trusted are those that the webhook configurations were last seen to have, older first.
	trusted atomic.Pointer[[]tls.Certificate]
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Keeper) NeedLeaderElection() bool { return false }

// Certificate is for tls.Config.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	trusted := k.trusted.Load()
	if trusted == nil {
		return nil, errors.New("the webhook configurations do not have our certificate yet")
	}
	if older := &(*trusted)[0]; time.Until(older.Leaf.NotAfter) > k.Lifetime/6 {
		return older, nil
	}
	return &(*trusted)[len(*trusted)-1], nil
}

// Ready is a healthz.Checker.
func (k *Keeper) Ready(*http.Request) error {
	_, err := k.Certificate(nil)
	return err
}

// Start keeps the certificates until ctx ends. It looks when one is due, and when a webhook configuration changes.
func (k *Keeper) Start(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	if err := live.Observe(ctx, k.Informers, toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { live.Signal(changed) }, UpdateFunc: func(_, _ any) { live.Signal(changed) },
	}, &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}); err != nil {
		return err
	}
	for {
		next, err := k.keep(ctx)
		if err != nil {
			if next = time.Second; !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) { // another replica was first
				log.FromContext(ctx).Error(err, "Could not keep the webhook's certificate; trying again")
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(next):
		}
	}
}

func (k *Keeper) keep(ctx context.Context) (next time.Duration, err error) {
	var (
		mutating   admissionv1.MutatingWebhookConfiguration
		validating admissionv1.ValidatingWebhookConfiguration
		configs    = map[client.Object][]*admissionv1.WebhookClientConfig{}
	)
	key := client.ObjectKey{Name: Configuration}
	if err := errors.Join(k.Client.Get(ctx, key, &mutating), k.Client.Get(ctx, key, &validating)); err != nil || len(mutating.Webhooks) == 0 {
		return 0, cmp.Or(err, errors.New("the webhook configuration is empty"))
	}
	for i := range mutating.Webhooks {
		configs[&mutating] = append(configs[&mutating], &mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		configs[&validating] = append(configs[&validating], &validating.Webhooks[i].ClientConfig)
	}
	certificates, bundle, err := k.renew(ctx, hostOf(mutating.Webhooks[0].ClientConfig))
	if err != nil {
		return 0, err
	}
	for object, webhooks := range configs {
		stale := false
		for _, webhook := range webhooks {
			stale, webhook.CABundle = stale || !bytes.Equal(webhook.CABundle, bundle), bundle
		}
		if stale {
			if err := k.Client.Update(ctx, object); err != nil {
				return 0, err
			}
		}
	}
	k.trusted.Store(&certificates)
	return time.Until(certificates[len(certificates)-1].Leaf.NotAfter) - k.Lifetime/3, nil
}

func hostOf(config admissionv1.WebhookClientConfig) string {
	if config.Service != nil {
		return config.Service.Name + "." + config.Service.Namespace + ".svc"
	}
	parsed, _ := url.Parse(*config.URL) // the API server has checked it
	return parsed.Hostname()
}

// renew gives the stored certificates, with a new one if that is due, and the bundle that trusts them.
func (k *Keeper) renew(ctx context.Context, host string) (certificates []tls.Certificate, bundle []byte, err error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: k.Namespace, Name: SecretName}}
	if err := k.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	data := map[string][]byte{}
	for _, name := range []string{"older", "newer"} {
		chain, key := secret.Data[name+".crt"], secret.Data[name+".key"]
		if pair, err := tls.X509KeyPair(chain, key); err == nil && pair.Leaf.VerifyHostname(host) == nil && time.Now().Before(pair.Leaf.NotAfter) {
			certificates, bundle, data["older.crt"], data["older.key"] = append(certificates, pair), slices.Concat(bundle, chain), chain, key
		}
	}
	if len(certificates) > 0 && time.Until(certificates[len(certificates)-1].Leaf.NotAfter) > k.Lifetime/3 {
		return certificates, bundle, nil
	}
	// The library counts from an hour ago, for clocks that differ.
	if data["newer.crt"], data["newer.key"], err = cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: k.Lifetime + time.Hour}); err != nil {
		return nil, nil, err
	}
	if secret.Data = data; secret.UID == "" {
		err = k.Client.Create(ctx, secret)
	} else {
		err = k.Client.Update(ctx, secret)
	}
	if err != nil {
		return nil, nil, err
	}
	return k.renew(ctx, host)
}
