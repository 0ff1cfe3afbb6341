package kube

import (
	"hash/maphash"
	"net/http"
	"strings"
)

// WritesAtOnce is how many writes one namespace may have in flight.
const WritesAtOnce = 16

// Fair makes a namespace that floods the manager with work wait in a queue of its own. The API server sees
// only one user, the manager, and would put every namespace in one. Reads are not held, since admission makes some for each write.
func Fair() func(http.RoundTripper) http.RoundTripper {
	lanes := &lanes{seed: maphash.MakeSeed()}
	for i := range lanes.slots {
		lanes.slots[i] = make(chan struct{}, WritesAtOnce)
	}
	return func(next http.RoundTripper) http.RoundTripper { return fair{lanes, next} }
}

// lanes are shared by hash, so that there is nothing to clean up.
type lanes struct {
	seed  maphash.Seed
	slots [4096]chan struct{}
}

type fair struct {
	*lanes
	next http.RoundTripper
}

func (f fair) RoundTrip(request *http.Request) (*http.Response, error) {
	_, path, ours := strings.Cut(request.URL.Path, "/holdpoint.dev/v1alpha1/namespaces/")
	if !ours || request.Method == http.MethodGet {
		return f.next.RoundTrip(request)
	}
	namespace, _, _ := strings.Cut(path, "/")
	slot := f.slots[maphash.String(f.seed, namespace)%uint64(len(f.slots))]
	select {
	case slot <- struct{}{}:
		defer func() { <-slot }()
		return f.next.RoundTrip(request)
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}
