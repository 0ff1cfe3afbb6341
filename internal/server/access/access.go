// Package access is all that a person can see and do through the manager's HTTP
// server. Each method checks RBAC for that person first, so that the API and the
// console never lend out the manager's own rights.
package access

import (
	"errors"
	"net/http"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentruns,verbs=create;patch;delete
// +kubebuilder:rbac:groups=holdpoint.dev,resources=agentsessions,verbs=get;list;watch;create;delete

// Backend is the manager's own access. It is safe for concurrent use.
type Backend struct {
	callers *callers.Service
	store   store.Log
	hub     *live.Hub
	// cached reads from the manager's watches, and uncached from the API server.
	cached, uncached client.Client
	// finishedTranscripts holds transcripts that can no longer change.
	finishedTranscripts *lru.Cache[types.UID, transcript.Snapshot]
	reviews             *lru.Cache[string, cachedReview]
}

// NewBackend returns a Backend.
func NewBackend(service *callers.Service, uncached client.Client) *Backend {
	b := &Backend{callers: service, store: service.Store, hub: service.Hub, cached: service.Gate.Client, uncached: uncached}
	b.finishedTranscripts, _ = lru.New[types.UID, transcript.Snapshot](256) // fails only on a size below 1
	b.reviews, _ = lru.New[string, cachedReview](1 << 14)
	return b
}

// Person is the backend as one caller may use it.
type Person struct {
	backend *Backend
	Who     v1alpha1.Caller
	// Represents is whom the caller starts runs and sessions for, if not themselves. It has no say in a decision.
	Represents string
	// may checks the caller's rights.
	may authz.Subject
	// run and pod are set for the pod of a workload.
	run *v1alpha1.AgentRun
	pod types.UID
}

// As returns a caller's view.
func (b *Backend) As(who v1alpha1.Caller) *Person {
	return &Person{backend: b, Who: who, may: authz.As(b.cached, who)}
}

// RequesterHeader names the person whom the caller represents.
const RequesterHeader = "Holdpoint-Requester"

// Identify returns the view of whoever sent a request: a person, a program, or a workload's pod.
func (b *Backend) Identify(authenticator *auth.Authenticator, r *http.Request) (*Person, error) {
	person, err := b.authenticate(authenticator, r)
	if err != nil {
		return nil, err
	}
	person.Represents = strings.TrimSpace(r.Header.Get(RequesterHeader))
	return person, nil
}

func (b *Backend) authenticate(authenticator *auth.Authenticator, r *http.Request) (*Person, error) {
	who, userErr := authenticator.Identify(r)
	if userErr == nil {
		return b.As(who), nil
	}
	if !errors.Is(userErr, auth.ErrAnonymous) {
		return nil, userErr
	}
	pod, podErr := authenticator.Pod(r)
	switch {
	case podErr == nil:
		return b.asPod(r.Context(), pod)
	case errors.Is(podErr, auth.ErrAnonymous):
		return nil, userErr
	}
	return nil, podErr
}
