package channel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

const indexChannel = "channel"

// Index lets a cache list a channel's requests.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	byChannel := func(object client.Object) []string {
		if ref := object.(v1alpha1.Request).RequestSpec().Channel; ref != nil {
			return []string{ref.Name}
		}
		return nil
	}
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.ToolApproval{}, indexChannel, byChannel),
		indexer.IndexField(ctx, &v1alpha1.ToolQuestion{}, indexChannel, byChannel),
	)
}

// Notifier keeps each request's messages up to date. It runs only on the leader.
type Notifier struct {
	actions.Cluster
	Registry   *Registry
	Audit      *audit.Log
	ConsoleURL string
	// Report is told how each try to send on a channel went.
	Report func(channel string, failure error)

	queues *queues
	// escalationTimers holds the *time.Timer of each request that will escalate, by the request's UID.
	escalationTimers sync.Map
	// unrecorded holds, by jobKey, each v1alpha1.Delivery that has been made and is not on its request yet.
	unrecorded sync.Map
}

// Start implements manager.Runnable. At shutdown it waits for a message in flight to be recorded, so that no message is sent twice.
func (n *Notifier) Start(ctx context.Context) error {
	n.queues = newQueues(ctx, n.deliver)
	requests := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { n.queueMessages(object.(v1alpha1.Request)) },
		UpdateFunc: func(before, after any) { n.requestChanged(before.(v1alpha1.Request), after.(v1alpha1.Request)) },
		DeleteFunc: func(object any) { n.requestDeleted(live.LastSeen(object).(v1alpha1.Request)) },
	}
	if err := live.Observe(ctx, n.Registry.Cache, requests, &v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{}); err != nil {
		return fmt.Errorf("watching requests: %w", err)
	}
	channels := toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { n.channelChanged(ctx, object.(*v1alpha1.ApprovalChannel)) },
		UpdateFunc: func(before, after any) {
			if channel := after.(*v1alpha1.ApprovalChannel); !sameVersion(before.(*v1alpha1.ApprovalChannel), channel) {
				n.channelChanged(ctx, channel)
			}
		},
	}
	if err := live.Observe(ctx, n.Registry.Cache, channels, &v1alpha1.ApprovalChannel{}); err != nil {
		return fmt.Errorf("watching ApprovalChannels: %w", err)
	}
	n.queues.wait()
	return nil
}

// channelChanged tries the channel's messages again at once, since the change may have mended the channel.
func (n *Notifier) channelChanged(ctx context.Context, channel *v1alpha1.ApprovalChannel) {
	n.queues.endPauses(channel.Name)
	requests, _ := actions.ListRequests(ctx, n.Client, client.MatchingFields{indexChannel: channel.Name}, client.UnsafeDisableDeepCopy) // the cache has just answered
	for _, request := range requests {
		n.queueMessages(request)
	}
}

func (n *Notifier) requestChanged(before, after v1alpha1.Request) {
	if before.GetUID() != after.GetUID() {
		n.requestDeleted(before)
		n.queueMessages(after)
		return
	}
	if after.RequestSpec().Channel != nil && progressOf(before) != progressOf(after) {
		n.queueMessages(after)
	}
}

func (n *Notifier) requestDeleted(request v1alpha1.Request) {
	if request.RequestSpec().Channel != nil {
		n.queueMessages(asDeleted(request))
	}
}

// asDeleted returns a copy of a deleted request, cancelled if it was pending.
func asDeleted(request v1alpha1.Request) v1alpha1.Request {
	request = request.DeepCopyObject().(v1alpha1.Request)
	if v1alpha1.IsPending(request) {
		decision.Cancel(request, "it was deleted", time.Now())
	}
	return request
}

// queueMessages queues a job for each destination that is out of date, and sets the request's escalation timer afresh.
func (n *Notifier) queueMessages(request v1alpha1.Request) {
	spec := request.RequestSpec()
	if spec.Channel == nil {
		return
	}
	if timer, found := n.escalationTimers.LoadAndDelete(request.GetUID()); found {
		timer.(*time.Timer).Stop()
	}
	for _, to := range []destination{primary, escalation} {
		if to.isOutOfDate(request) {
			n.queues.add(job{request: request, to: to})
		}
	}
	if spec.Channel.Escalate != nil && v1alpha1.IsPending(request) && request.RequestStatus().Escalation == nil {
		timer := time.AfterFunc(timeUntilEscalation(spec), func() { n.queues.add(job{request: request, to: escalation}) })
		n.escalationTimers.Store(request.GetUID(), timer)
	}
}

// deliver brings one destination up to date. It reads the request past the cache, or a message that has just been sent could be sent again.
func (n *Notifier) deliver(ctx context.Context, j job) error {
	request, err := actions.GetRequest(ctx, n.APIReader, j.request.GetNamespace(), j.request.Ref())
	if err != nil {
		return fmt.Errorf("reading request %s: %w", j.request.GetName(), err)
	}
	deleted := request == nil
	if deleted {
		request = asDeleted(j.request)
	}
	stored := j.to.delivery(request)
	if made, found := n.unrecorded.Load(j.key()); found {
		*j.to.statusField(request) = new(made.(v1alpha1.Delivery))
	}
	delivery := j.to.delivery(request)

	var sendErr error
	// A deleted request has its message changed, and gets no first message.
	if j.to.isOutOfDate(request) && (!deleted || delivery.DeliveredAt != nil) {
		delivery, sendErr = n.send(ctx, request, j)
	}
	if !deleted && delivery != stored {
		if err := n.recordDelivery(ctx, request, j.to, delivery); err != nil {
			return errors.Join(sendErr, err)
		}
	}
	if !deleted || sendErr == nil {
		n.unrecorded.Delete(j.key())
	}
	return sendErr
}

// send sends one message, and returns what the destination has then been told.
func (n *Notifier) send(ctx context.Context, request v1alpha1.Request, j job) (v1alpha1.Delivery, error) {
	last := j.to.delivery(request)
	chat, err := n.chatFor(ctx, request)
	if err != nil {
		return n.withFailure(request, last, err), err
	}
	notice := NoticeOf(request, j.to == escalation, n.ConsoleURL)
	messageID, err := chat.Send(ctx, notice, last)
	if trouble.Is(err, RateLimited) && j.rateLimited < rateLimitsTolerated {
		return last, err // a message that waits its turn has not failed
	}
	if err != nil {
		n.Report(request.RequestSpec().Channel.Name, err)
		return n.withFailure(request, last, err), err
	}
	made := v1alpha1.Delivery{DeliveredAt: last.DeliveredAt, MessageID: messageID, Shown: notice.Stage}
	if made.DeliveredAt == nil {
		made.DeliveredAt = new(metav1.Now())
	}
	n.unrecorded.Store(j.key(), made)
	n.Report(request.RequestSpec().Channel.Name, nil)
	return made, nil
}

// withFailure adds a failure to a delivery. Only the first failure in a row gets an Event.
func (n *Notifier) withFailure(request v1alpha1.Request, delivery v1alpha1.Delivery, failure error) v1alpha1.Delivery {
	if delivery.Failure == "" {
		n.Audit.Event(audit.SubjectOf(request.Ref().Kind, request), true, "DeliveryFailed", failure.Error())
	}
	delivery.Failure = display.Summary(failure.Error(), 512)
	return delivery
}

func (n *Notifier) chatFor(ctx context.Context, request v1alpha1.Request) (Chat, error) {
	channel, name := &v1alpha1.ApprovalChannel{}, request.RequestSpec().Channel.Name
	if err := n.Client.Get(ctx, client.ObjectKey{Name: name}, channel, client.UnsafeDisableDeepCopy); err != nil {
		return nil, trouble.New("ChannelNotFound", "ApprovalChannel %s does not exist; create it, or check the name", name)
	}
	served, err := servesNamespace(ctx, n.Client, channel, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	if !served {
		return nil, trouble.New("ChannelNotForNamespace",
			"ApprovalChannel %s does not serve namespace %s; label the namespace to fit its namespaceSelector", name, request.GetNamespace())
	}
	return n.Registry.Chat(ctx, channel)
}

func (n *Notifier) recordDelivery(ctx context.Context, request v1alpha1.Request, to destination, delivery v1alpha1.Delivery) error {
	patch, _ := json.Marshal([]jsonpatch.Operation{ // strings and a time always encode
		jsonpatch.NewOperation("test", "/metadata/uid", request.GetUID()), // so that the patch lands on no later request of the same name
		jsonpatch.NewOperation("add", to.statusPath(), delivery),
	})
	if err := n.Client.Status().Patch(ctx, request, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("recording a delivery on request %s: %w", request.GetName(), err)
	}
	return nil
}
