package channel

import (
	"cmp"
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

// Desk turns a chat's replies into decisions. Its errors are for access.Classify, in words for the sender.
type Desk struct {
	Backend *access.Backend
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Store  store.Log
	// Namespace is the manager's.
	Namespace string

	// busy is held for reading by each reply that has been acknowledged and not yet dealt with.
	busy sync.RWMutex
}

// Go does work in the background. A shutdown waits for it, unless it has begun.
func (d *Desk) Go(work func()) {
	counted := d.busy.TryRLock()
	go func() {
		if counted {
			defer d.busy.RUnlock()
		}
		work()
	}()
}

// Target names the request that a reply is for. With a UID, it names no later one of the same name.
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
	// Answers reads the answers, now that the questions are known.
	Answers func([]v1alpha1.Question) []v1alpha1.Answer
}

func serves(ctx context.Context, cached client.Reader, channel *v1alpha1.ApprovalChannel, name string) (bool, error) {
	var namespace corev1.Namespace
	err := cached.Get(ctx, client.ObjectKey{Name: name}, &namespace, client.UnsafeDisableDeepCopy)
	return err == nil && policy.Serves(channel, namespace.Labels), client.IgnoreNotFound(err)
}

// Find reads a request that was sent to this channel. The channel vouches for nobody on any other.
func (l *Line) Find(ctx context.Context, reader client.Reader, target Target) (v1alpha1.Request, error) {
	namespace, name, _ := strings.Cut(target.Request, "/")
	missing := access.Refuse(http.StatusNotFound, "there is no request %s in this channel; check the name", display.Summary(target.Request, 320))
	if served, err := serves(ctx, l.Client, l.Channel, namespace); !served || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, cmp.Or(err, missing)
	}
	request := v1alpha1.NewRequest(target.Kind)
	switch err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, request); {
	case apierrors.IsNotFound(err):
		return nil, missing
	case err != nil:
		return nil, err
	case request.RequestSpec().Channel == nil || request.RequestSpec().Channel.Name != l.Channel.Name:
		return nil, missing
	case target.UID != "" && target.UID != request.GetUID():
		return nil, access.Refuse(http.StatusConflict, "the request that you read was deleted, and this is another of the same name; read it first")
	}
	return request, nil
}

// Take passes on a reply, and says where its request now stands.
func (l *Line) Take(ctx context.Context, sender Sender, reply Reply) (string, error) {
	request, err := l.Find(ctx, l.Live, reply.Target)
	if err != nil {
		return "", err
	}
	who, mapped := Identify(l.Channel.Spec.Identities, sender)
	if !mapped {
		return "", access.Refuse(http.StatusForbidden, "this channel does not know who you are; the request is for %s", request.RequestSpec().Deciders)
	}
	person, via := l.Backend.As(v1alpha1.Caller{Identity: who}), v1alpha1.KindApprovalChannel+"/"+l.Channel.Name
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

// Awaiting lists the channel's open requests that a sender is one of the deciders of, most urgent first.
func (l *Line) Awaiting(ctx context.Context, sender Sender) []v1alpha1.Request {
	who, mapped := Identify(l.Channel.Spec.Identities, sender)
	requests, _ := actions.ListRequests(ctx, l.Client, client.MatchingFields{indexChannel: l.Channel.Name}, client.UnsafeDisableDeepCopy) // it is only a hint
	requests = slices.DeleteFunc(requests, func(request v1alpha1.Request) bool {
		if !mapped || !v1alpha1.IsPending(request) || !decision.FitsAny(request.RequestSpec(), who) {
			return true
		}
		served, _ := serves(ctx, l.Client, l.Channel, request.GetNamespace())
		return !served
	})
	actions.SortByUrgency(requests)
	return requests
}

// ErrReplayed is for a reply whose id has been seen.
var ErrReplayed = access.Refuse(http.StatusConflict, "this event has been received before; give each its own id")

// Once does work unless any replica has seen a reply's id. The id is remembered for longer than the five
// minutes for which a signature is valid. After a failure of the manager's, the id can be used again.
func (l *Line) Once(ctx context.Context, id string, work func() error) error {
	marker := store.Marker(l.Namespace, fmt.Sprintf("reply-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", l.Channel.Name, id))))
	seenAt, err := store.MarkedAt(ctx, l.Store, marker)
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
	if err := store.Mark(ctx, l.Store, marker); err != nil {
		log.FromContext(ctx).Error(err, "Could not remember a reply's id", "ApprovalChannel", l.Channel.Name)
	}
	return workErr
}
