// Package auth finds out who is calling: by a Kubernetes bearer token, or by the
// cookie that a login with such a token or with OIDC has left.
package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/workload"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create

// ErrAnonymous is for a request with no identity, or one that is no longer good.
var ErrAnonymous = errors.New("send a Kubernetes token as Authorization: Bearer <token>, or sign in at /login")

// reviewLifetime is how long a good token is believed, as long as the API server's own cache does.
const reviewLifetime = 10 * time.Second

// Authenticator is safe for concurrent use.
type Authenticator struct {
	client  client.Writer
	jar     jar
	oidc    *OIDC
	reviews *lru.Cache[[sha256.Size]byte, review]
}

type review struct {
	who      v1alpha1.Caller
	audience []string
	at       time.Time
}

// New gives an Authenticator, whose cookies any replica can read.
func New(ctx context.Context, direct client.Client, namespace string, options Options) (*Authenticator, error) {
	a := &Authenticator{client: direct}
	a.reviews, _ = lru.New[[sha256.Size]byte, review](4096) // fails only on a size below 1
	var err error
	if a.jar, err = newJar(ctx, direct, namespace, strings.HasPrefix(options.ExternalURL, "https://")); err != nil {
		return nil, err
	}
	a.oidc, err = newOIDC(options)
	return a, err
}

// login is what the session cookie holds: a token, which is reviewed again as it is used, or else an identity.
type login struct {
	Token string             `json:"t,omitempty"`
	Who   *v1alpha1.Identity `json:"w,omitempty"`
}

// Identify says who sent a request. An Authorization header is never passed over for a cookie.
func (a *Authenticator) Identify(r *http.Request) (v1alpha1.Caller, error) {
	if r.Header.Get("Impersonate-User") != "" { // or the caller would act with more rights than they meant to
		return v1alpha1.Caller{}, fmt.Errorf("impersonation is not served; %w", ErrAnonymous)
	}
	if r.Header.Get("Authorization") != "" {
		return a.review(r.Context(), bearer(r))
	}
	var session login
	switch {
	case !a.jar.open(r, sessionCookie, &session):
		return v1alpha1.Caller{}, ErrAnonymous
	case session.Who != nil:
		return v1alpha1.Caller{Identity: *session.Who}, nil
	}
	return a.review(r.Context(), session.Token)
}

// Pod is a pod whose token is for workload.Audience alone.
type Pod struct {
	Namespace, Name string
	UID             types.UID
}

// Pod says which pod sent a request that Identify does not know.
func (a *Authenticator) Pod(r *http.Request) (Pod, error) {
	who, err := a.review(r.Context(), bearer(r), workload.Audience)
	names, uids, parts := who.Extra["authentication.kubernetes.io/pod-name"], who.Extra["authentication.kubernetes.io/pod-uid"], strings.Split(who.Username, ":")
	if err != nil || !who.IsServiceAccount() || len(names) != 1 || len(uids) != 1 {
		return Pod{}, cmp.Or(err, ErrAnonymous)
	}
	return Pod{Namespace: parts[2], Name: names[0], UID: types.UID(uids[0])}, nil
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// review asks whose a token is. With no audience, it must be one that the API server itself takes.
func (a *Authenticator) review(ctx context.Context, token string, audience ...string) (v1alpha1.Caller, error) {
	if token = strings.TrimSpace(token); token == "" {
		return v1alpha1.Caller{}, ErrAnonymous
	}
	key := sha256.Sum256([]byte(token))
	if known, ok := a.reviews.Get(key); ok && time.Since(known.at) < reviewLifetime {
		if !slices.Equal(known.audience, audience) {
			return v1alpha1.Caller{}, ErrAnonymous
		}
		return known.who, nil
	}
	result := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audience}}
	if err := a.client.Create(ctx, result); err != nil {
		return v1alpha1.Caller{}, err
	}
	if !result.Status.Authenticated || (len(audience) > 0 && !slices.Equal(result.Status.Audiences, audience)) {
		return v1alpha1.Caller{}, ErrAnonymous
	}
	who := authz.CallerOf(result.Status.User)
	a.reviews.Add(key, review{who, audience, time.Now()})
	return who, nil
}

// Sealer seals with the key that replicas share.
func (a *Authenticator) Sealer() Sealer { return a.jar.Sealer }

// LogIn leaves a cookie for a Kubernetes token. The login ends when the token does, or after twelve hours.
func (a *Authenticator) LogIn(w http.ResponseWriter, r *http.Request, token string) error {
	token = strings.TrimPrefix(strings.TrimSpace(token), "Bearer ")
	if _, err := a.review(r.Context(), token); err != nil {
		return err
	}
	return a.jar.seal(w, r, sessionCookie, login{Token: token}, 12*time.Hour)
}

// LogOut removes the cookie.
func (a *Authenticator) LogOut(w http.ResponseWriter, r *http.Request) {
	a.jar.remove(w, r, sessionCookie)
}
