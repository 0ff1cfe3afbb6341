package channel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/store"
)

// ReplyHandler turns a chat's replies into decisions. Pass its errors to access.Classify for words that the sender can be shown.
type ReplyHandler struct {
	actions.Cluster
	Backend *access.Backend
	Store   store.Log
	// Namespace is the manager's own.
	Namespace string

	// unfinished counts the replies that have been acknowledged and not yet dealt with.
	unfinished sync.WaitGroup
	mu         sync.Mutex
	draining   bool
}

// InBackground deals with a reply after it has been acknowledged. A shutdown waits for the work, unless the shutdown has already begun.
func (h *ReplyHandler) InBackground(work func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining {
		go work() // the acknowledgement must not wait, and the manager's exit ends the goroutine
		return
	}
	h.unfinished.Go(work)
}

func (h *ReplyHandler) drain() {
	h.mu.Lock()
	h.draining = true
	h.mu.Unlock()
	h.unfinished.Wait()
}

// Target names the request that a reply is for. With a UID, it does not name a later request of the same name.
type Target struct {
	Kind    string    `json:"kind"`
	Request string    `json:"request"`
	UID     types.UID `json:"uid,omitempty"`
}

// Reply is a verdict on an approval, or else answers to a question.
type Reply struct {
	Target
	Verdict v1alpha1.Verdict
	Reason  string
	// Answers returns the answers. It is called once the questions have been read.
	Answers func([]v1alpha1.Question) []v1alpha1.Answer
}

func servesNamespace(ctx context.Context, cache client.Reader, channel *v1alpha1.ApprovalChannel, name string) (bool, error) {
	var namespace corev1.Namespace
	err := cache.Get(ctx, client.ObjectKey{Name: name}, &namespace, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return policy.Serves(channel, namespace.Labels), nil
}

// FindRequest reads a request that was sent to this channel. A channel cannot decide any other request.
func (c *Connection) FindRequest(ctx context.Context, reader client.Reader, target Target) (v1alpha1.Request, error) {
	namespace, name, _ := strings.Cut(target.Request, "/")
	notFound := access.Refuse(http.StatusNotFound, "there is no request %s in this channel; check the name", display.Summary(target.Request, 320))
	served, err := servesNamespace(ctx, c.Client, c.Channel, namespace)
	if err != nil {
		return nil, err
	}
	if !served || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, notFound
	}
	request := v1alpha1.NewRequest(target.Kind)
	err = reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, request)
	switch {
	case apierrors.IsNotFound(err):
		return nil, notFound
	case err != nil:
		return nil, fmt.Errorf("reading request %s: %w", target.Request, err)
	case request.RequestSpec().Channel == nil || request.RequestSpec().Channel.Name != c.Channel.Name:
		return nil, notFound
	case target.UID != "" && target.UID != request.GetUID():
		return nil, access.Refuse(http.StatusConflict, "the request that you read was deleted, and this is another of the same name; read it first")
	}
	return request, nil
}

// Submit passes on a reply as its sender's own decision, and returns the request's new status message.
func (c *Connection) Submit(ctx context.Context, sender Sender, reply Reply) (string, error) {
	request, err := c.FindRequest(ctx, c.APIReader, reply.Target)
	if err != nil {
		return "", err
	}
	who, mapped := Identify(c.Channel.Spec.Identities, sender)
	if !mapped {
		return "", access.Refuse(http.StatusForbidden, "this channel does not know who you are; the request is for %s", request.RequestSpec().Deciders)
	}
	person := c.Backend.As(v1alpha1.Caller{Identity: who})
	via := v1alpha1.KindApprovalChannel + "/" + c.Channel.Name
	if question, ok := request.(*v1alpha1.ToolQuestion); ok {
		err = person.Answer(ctx, question, reply.Answers(question.Spec.Questions), via)
	} else {
		err = person.Decide(ctx, request.(*v1alpha1.ToolApproval), v1alpha1.Decision{Verdict: reply.Verdict, Reason: reply.Reason}, via)
	}
	if refusal, ok := errors.AsType[*access.Refusal](err); ok && v1alpha1.IsPending(request) {
		err = access.Refuse(refusal.Status, "%s; it waits for %s", refusal.Message, decision.StillNeeded(request))
	}
	return request.RequestStatus().Message, err
}

// PendingFor lists the channel's pending requests that a sender is a decider of, most urgent first. The list is only a hint, so errors shorten it.
func (c *Connection) PendingFor(ctx context.Context, sender Sender) []v1alpha1.Request {
	who, mapped := Identify(c.Channel.Spec.Identities, sender)
	if !mapped {
		return nil
	}
	requests, _ := actions.ListRequests(ctx, c.Client, client.MatchingFields{indexChannel: c.Channel.Name}, client.UnsafeDisableDeepCopy)
	requests = slices.DeleteFunc(requests, func(request v1alpha1.Request) bool {
		if !v1alpha1.IsPending(request) || !decision.FitsAny(request.RequestSpec(), who) {
			return true
		}
		served, _ := servesNamespace(ctx, c.Client, c.Channel, request.GetNamespace())
		return !served
	})
	actions.SortByUrgency(requests)
	return requests
}

// ErrReplayed is for a reply whose id has been seen.
var ErrReplayed = access.Refuse(http.StatusConflict, "this event has been received before; give each its own id")

// Once does work unless any replica has seen a reply's id. The id is remembered for longer than the five
// minutes for which a signature is valid. After a failure of the manager's, the id can be used again.
func (c *Connection) Once(ctx context.Context, id string, work func() error) error {
	marker := store.Marker(c.Namespace, fmt.Sprintf("reply-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Channel.Name, id))))
	seenAt, err := store.MarkedAt(ctx, c.Store, marker)
	if err != nil {
		return err
	}
	if !seenAt.IsZero() {
		return ErrReplayed
	}
	workErr := work()
	if workErr != nil && access.Classify(workErr).Status >= http.StatusInternalServerError {
		return workErr
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := store.Mark(ctx, c.Store, marker); err != nil {
		log.FromContext(ctx).Error(err, "Could not remember a reply's id", "ApprovalChannel", c.Channel.Name)
	}
	return workErr
}
