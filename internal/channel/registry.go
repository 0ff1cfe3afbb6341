package channel

import (
	"context"
	"fmt"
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

// Registry keeps a Chat for each ApprovalChannel, on every replica.
type Registry struct {
	Cache   cache.Informers
	Egress  *egress.Egress
	Replies *ReplyHandler
	// NewChat returns the Chat of a connection's channel.
	NewChat func(*Connection) Chat

	// background counts the goroutines of all chats.
	background sync.WaitGroup

	mu    sync.Mutex
	chats map[string]registeredChat
}

type registeredChat struct {
	Chat
	channel *v1alpha1.ApprovalChannel
	// stop ends the chat's goroutines.
	stop context.CancelFunc
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Registry) NeedLeaderElection() bool { return false }

// Start registers each channel as it appears, until ctx ends. It then waits for the replies that have been acknowledged.
func (r *Registry) Start(ctx context.Context) error {
	err := live.Observe(ctx, r.Cache, toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { r.register(ctx, object.(*v1alpha1.ApprovalChannel)) },
		UpdateFunc: func(_, object any) { r.register(ctx, object.(*v1alpha1.ApprovalChannel)) },
		DeleteFunc: func(object any) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unregister(live.LastSeen(object).GetName())
		},
	}, &v1alpha1.ApprovalChannel{})
	if err != nil {
		return fmt.Errorf("watching ApprovalChannels: %w", err)
	}
	<-ctx.Done()
	r.mu.Lock()
	r.mu.Unlock() //nolint:staticcheck // whoever registers after this sees that ctx has ended
	r.background.Wait()
	r.Replies.drain()
	return nil
}

// unregister needs r.mu.
func (r *Registry) unregister(name string) {
	if old, found := r.chats[name]; found {
		old.stop()
		delete(r.chats, name)
	}
}

func (r *Registry) register(ctx context.Context, channel *v1alpha1.ApprovalChannel) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, found := r.chats[channel.Name]; ctx.Err() != nil || (found && sameVersion(old.channel, channel)) {
		return
	}
	r.unregister(channel.Name)
	if r.chats == nil {
		r.chats = map[string]registeredChat{}
	}
	connection := &Connection{ReplyHandler: r.Replies, Channel: channel, egress: r.Egress, registry: r}
	chat := r.NewChat(connection)
	ctx, stop := context.WithCancel(ctx)
	r.chats[channel.Name] = registeredChat{Chat: chat, channel: channel, stop: stop}
	r.background.Go(func() { chat.Listen(ctx) })
	for _, ref := range channel.Spec.SecretRefs() {
		r.background.Go(func() { preloadSecret(ctx, connection, *ref) })
	}
}

// preloadSecret reads a Secret until that works, so that Connection.Secret has a last value. Chat.Check reports a Secret that cannot be read.
func preloadSecret(ctx context.Context, connection *Connection, ref v1alpha1.SecretKeyRef) {
	_ = wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := connection.Secret(ctx, ref)
		return err == nil, nil
	})
}

func (r *Registry) find(name string) (registeredChat, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	chat, found := r.chats[name]
	return chat, found
}

// Chat returns a channel's Chat, once the registry has seen that version of the channel.
func (r *Registry) Chat(ctx context.Context, channel *v1alpha1.ApprovalChannel) (Chat, error) {
	var registered registeredChat
	err := wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Second, true, func(context.Context) (found bool, _ error) {
		registered, found = r.find(channel.Name)
		return found && registered.channel.UID == channel.UID && registered.channel.Generation >= channel.Generation, nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for ApprovalChannel %s to be set up: %w", channel.Name, err)
	}
	return registered.Chat, nil
}

// ServeHTTP serves Pattern.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	chat, found := r.find(request.PathValue("name"))
	if !found {
		http.Error(w, "there is no such ApprovalChannel", http.StatusNotFound)
		return
	}
	chat.ServeHTTP(w, request)
}

func sameVersion(a, b *v1alpha1.ApprovalChannel) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}
