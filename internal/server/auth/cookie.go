package auth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=create,namespace=holdpoint-system

const (
	keySecret     = "holdpoint-cookie-key"
	sessionCookie = "holdpoint"
	flowCookie    = "holdpoint-login"
	largestCookie = 4000
)

// jar seals cookies, so that a browser can neither read nor make one.
type jar struct {
	Sealer
	secure bool
}

// newJar uses the key that the first replica to start has made.
func newJar(ctx context.Context, direct client.Client, namespace string, secure bool) (jar, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: keySecret}, Data: map[string][]byte{"key": []byte(rand.Text())}}
	err := direct.Create(ctx, secret)
	if apierrors.IsAlreadyExists(err) {
		secret.Data = nil
		err = direct.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	}
	if err == nil && len(secret.Data["key"]) < len(rand.Text()) {
		err = errors.New("its key is too short; delete the Secret, and a new one is made")
	}
	if err != nil {
		return jar{}, fmt.Errorf("the Secret %s/%s: %w", namespace, keySecret, err)
	}
	key := sha256.Sum256(secret.Data["key"])
	block, _ := aes.NewCipher(key[:]) // the key's length is right
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return jar{Sealer{aead}, secure}, err
}

// cookie has a name that, under TLS, no other host of the same site can set.
func (j jar) cookie(r *http.Request, name, value string, maxAge int) *http.Cookie {
	cookie := &http.Cookie{ //nolint:gosec // plain HTTP is for loopback
		Name: name, Value: value, MaxAge: maxAge, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: j.secure || r.TLS != nil,
	}
	if cookie.Secure {
		cookie.Name = "__Host-" + name
	}
	return cookie
}

func (j jar) seal(w http.ResponseWriter, r *http.Request, name string, value any, lifetime time.Duration) error {
	sealed, err := j.Seal(name, value, lifetime)
	if err != nil {
		return err
	}
	if len(sealed) > largestCookie {
		return errors.New("your identity is too large for a cookie; have the provider send fewer groups")
	}
	http.SetCookie(w, j.cookie(r, name, sealed, int(lifetime.Seconds())))
	return nil
}

func (j jar) open(r *http.Request, name string, value any) bool {
	cookie, err := r.Cookie(j.cookie(r, name, "", 0).Name)
	return err == nil && j.Open(name, cookie.Value, value)
}

func (j jar) remove(w http.ResponseWriter, r *http.Request, name string) {
	http.SetCookie(w, j.cookie(r, name, "", -1))
}
