package channel

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/live"
)

// Switchboard keeps a Chat for each ApprovalChannel, on every replica.
type Switchboard struct {
	Cache  cache.Informers
	Egress *egress.Egress
	Desk   *Desk
	// Connect gives a channel's Chat.
	Connect func(*Line) Chat

	mu   sync.Mutex
	open map[string]connected
}

type connected struct {
	Chat
	channel *v1alpha1.ApprovalChannel
	hangUp  context.CancelFunc
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Switchboard) NeedLeaderElection() bool { return false }

// Start connects each channel as it comes, until ctx ends.
func (s *Switchboard) Start(ctx context.Context) error {
	err := live.Observe(ctx, s.Cache, toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { s.connect(ctx, object.(*v1alpha1.ApprovalChannel)) },
		UpdateFunc: func(_, object any) { s.connect(ctx, object.(*v1alpha1.ApprovalChannel)) },
		DeleteFunc: func(object any) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.disconnect(live.LastSeen(object).GetName())
		},
	}, &v1alpha1.ApprovalChannel{})
	if err == nil {
		<-ctx.Done()
		s.Desk.busy.Lock() // for good
	}
	return err
}

func (s *Switchboard) disconnect(name string) {
	if old, ok := s.open[name]; ok {
		old.hangUp()
		delete(s.open, name)
	}
}

func (s *Switchboard) connect(ctx context.Context, channel *v1alpha1.ApprovalChannel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, ok := s.open[channel.Name]; ok && sameVersion(old.channel, channel) {
		return
	}
	s.disconnect(channel.Name)
	if s.open == nil {
		s.open = map[string]connected{}
	}
	line := &Line{Desk: s.Desk, Channel: channel, egress: s.Egress}
	ctx, hangUp := context.WithCancel(ctx)
	chat := s.Connect(line)
	s.open[channel.Name] = connected{chat, channel, hangUp}
	go chat.Listen(ctx)
	for _, ref := range channel.Spec.SecretRefs() {
		go wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) { //nolint:errcheck // Check tells
			_, err := line.Secret(ctx, *ref) // so that there is a last value
			return err == nil, nil
		})
	}
}

// Chat gives a channel's Chat, once the switchboard has seen that version of it.
func (s *Switchboard) Chat(ctx context.Context, channel *v1alpha1.ApprovalChannel) (chat Chat, err error) {
	err = wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Second, true, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		open, ok := s.open[channel.Name]
		chat = open.Chat
		return ok && open.channel.UID == channel.UID && open.channel.Generation >= channel.Generation, nil
	})
	return chat, err
}

// ServeHTTP serves Pattern.
func (s *Switchboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	open, ok := s.open[r.PathValue("name")]
	s.mu.Unlock()
	if !ok {
		http.Error(w, "there is no such ApprovalChannel", http.StatusNotFound)
		return
	}
	open.ServeHTTP(w, r)
}

func sameVersion(a, b *v1alpha1.ApprovalChannel) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}
