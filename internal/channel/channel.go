// Package channel tells people of requests where they are, and takes their replies. It decides
// nothing: a reply becomes the same status patch as any other, in the name of the mapped sender.
package channel

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdpoint.dev,resources=approvalchannels/status,verbs=patch

// Pattern is where a chat sends its replies.
const Pattern = "POST /channels/{name}"

// Chat is one version of an ApprovalChannel, at work on one replica. A *trouble.Error from it may name a time to wait.
type Chat interface {
	// Check says whether its credentials work.
	Check(context.Context) (summary string, err error)
	// Tell sends a notice, or changes the message that the last delivery names. It gives the message's id.
	Tell(ctx context.Context, notice Notice, last v1alpha1.Delivery) (messageID string, err error)
	// Listen takes replies that are not sent to Pattern, until ctx ends.
	Listen(context.Context)
	http.Handler
}

// Line is what a Chat has of the manager.
type Line struct {
	*Desk
	Channel *v1alpha1.ApprovalChannel
	egress  *egress.Egress
	// known holds the last value of each v1alpha1.SecretKeyRef.
	known sync.Map
}

// Secret reads one of the channel's Secrets. While the API server is slow it gives the last value, so that a click is acknowledged in time.
func (l *Line) Secret(ctx context.Context, ref v1alpha1.SecretKeyRef) (string, error) {
	last, haveLast := l.known.Load(ref)
	if haveLast {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
	}
	value, err := l.egress.Secret(ctx, l.Namespace, ref)
	switch _, isTrouble := errors.AsType[*trouble.Error](err); {
	case err == nil:
		l.known.Store(ref, value)
	case isTrouble:
		l.known.Delete(ref)
	case haveLast:
		return last.(string), nil
	}
	return value, err
}

// Open reads a connection's Secrets.
func (l *Line) Open(ctx context.Context, connection v1alpha1.Connection) (*egress.Endpoint, error) {
	return l.egress.Open(ctx, l.Namespace, connection)
}

// Timeout bounds one request to a chat.
func Timeout(connection v1alpha1.Connection) time.Duration {
	return connection.Timeout.Or(15 * time.Second)
}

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
	informer, err := s.Cache.GetInformer(ctx, &v1alpha1.ApprovalChannel{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { s.connect(ctx, object.(*v1alpha1.ApprovalChannel)) },
		UpdateFunc: func(_, object any) { s.connect(ctx, object.(*v1alpha1.ApprovalChannel)) },
		DeleteFunc: func(object any) {
			name, _ := toolscache.DeletionHandlingObjectToName(object) // it has metadata
			s.mu.Lock()
			defer s.mu.Unlock()
			s.disconnect(name.Name)
		},
	})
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

func sameVersion(a, b *v1alpha1.ApprovalChannel) bool {
	return a.UID == b.UID && a.Generation == b.Generation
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
