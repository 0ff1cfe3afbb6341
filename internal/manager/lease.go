package manager

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=create,namespace=holdpoint-system
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,resourceNames=holdpoint-manager,verbs=get;update,namespace=holdpoint-system

const leaseName = "holdpoint-manager"

var errNotLeading = errors.New("this manager may have lost its lease")

// lease watches our own renewals. A manager that was frozen wakes believing
// that it leads, seconds before leader election tells it otherwise.
type lease struct {
	resourcelock.Interface
	// safeFor is shorter than the time that another manager waits before taking over.
	safeFor time.Duration

	mu        sync.Mutex
	renewedAt time.Time
	// previousRenewal is the previous leader's last.
	previousRenewal time.Time
	// holder and heardAt are from the latest answer of the API server.
	holder  string
	heardAt time.Time
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.holder, l.heardAt = record.HolderIdentity, time.Now()
	}
	if err == nil && l.renewedAt.IsZero() {
		l.previousRenewal = record.RenewTime.Time
	}
	return record, raw, err
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	sentAt := time.Now()
	if record.HolderIdentity != l.Identity() {
		sentAt = sentAt.Add(-l.safeFor) // a release
	}
	if err := write(ctx, record); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewedAt, l.holder, l.heardAt = sentAt, record.HolderIdentity, time.Now()
	return nil
}

// Leading fails unless no other manager can be leading.
func (l *lease) Leading() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.renewedAt) >= l.safeFor {
		return errNotLeading
	}
	return nil
}

// Leader gives the address of another replica that leads, or "".
func (l *lease) Leader() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, address, _ := strings.Cut(l.holder, "@"); l.holder != l.Identity() {
		return address
	}
	return ""
}

// InTouch is a healthz.Checker. A replica that cannot reach the API server can admit nothing.
func (l *lease) InTouch(*http.Request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.heardAt) > 2*l.safeFor {
		return errors.New("the API server has not answered lately")
	}
	return nil
}

// PreviousRenewal returns when the previous leader last renewed the lease.
func (l *lease) PreviousRenewal() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.previousRenewal
}
