package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

const (
	indexChannel = "channel"
	// A request that ended unannounced is still told of for worthTelling, and a message is brought up to date for worthMending.
	worthTelling, worthMending = time.Hour, 7 * 24 * time.Hour
)

// Index lets a cache list a channel's requests.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	byChannel := func(object client.Object) []string {
		if ref := object.(v1alpha1.Request).RequestSpec().Channel; ref != nil {
			return []string{ref.Name}
		}
		return nil
	}
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.ToolApproval{}, indexChannel, byChannel), indexer.IndexField(ctx, &v1alpha1.ToolQuestion{}, indexChannel, byChannel))
}

// Courier keeps each request's messages up to date. It runs only on the leader.
type Courier struct {
	Switchboard *Switchboard
	Audit       *audit.Log
	ConsoleURL  string
	// Report is told how each try on a channel went.
	Report func(channel string, failure error)

	lanes *lanes
	// alarms holds the *time.Timer of each request that will escalate, by its UID.
	alarms sync.Map
	// unrecorded holds, by jobKey, each v1alpha1.Delivery that has been made and is not on its request yet.
	unrecorded sync.Map
}

// Start implements manager.Runnable. At shutdown it lets a message that is on its way be recorded, so that none is sent twice.
func (c *Courier) Start(ctx context.Context) error {
	c.lanes = newLanes(ctx, c.deliver)
	resend := func(object any) {
		c.lanes.wake(object.(client.Object).GetName())
		requests, _ := actions.ListRequests(ctx, c.Switchboard.Desk.Client, // the cache has just answered
			client.MatchingFields{indexChannel: object.(client.Object).GetName()}, client.UnsafeDisableDeepCopy)
		for _, request := range requests {
			c.consider(request)
		}
	}
	requests := toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { c.consider(object.(v1alpha1.Request)) },
		UpdateFunc: func(old, object any) {
			before, request := old.(v1alpha1.Request), object.(v1alpha1.Request)
			if before.GetUID() != request.GetUID() {
				c.deleted(before)
			} else if request.RequestSpec().Channel == nil || newsOf(before) == newsOf(request) {
				return
			}
			c.consider(request)
		},
		DeleteFunc: c.deleted,
	}
	channels := toolscache.ResourceEventHandlerFuncs{AddFunc: resend, UpdateFunc: func(old, object any) {
		if !sameVersion(old.(*v1alpha1.ApprovalChannel), object.(*v1alpha1.ApprovalChannel)) {
			resend(object)
		}
	}}
	if err := errors.Join(
		live.Observe(ctx, c.Switchboard.Cache, requests, &v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{}),
		live.Observe(ctx, c.Switchboard.Cache, channels, &v1alpha1.ApprovalChannel{}),
	); err != nil {
		return err
	}
	c.lanes.wait()
	return nil
}

// newsOf leaves out failures, or our own note of one would cut its back-off short.
func newsOf(request v1alpha1.Request) [3]string {
	return [3]string{stageOf(request), deliveryOf(request, false).Shown, deliveryOf(request, true).Shown}
}

func slotOf(request v1alpha1.Request, escalated bool) **v1alpha1.Delivery {
	if escalated {
		return &request.RequestStatus().Escalation
	}
	return &request.RequestStatus().Delivery
}

func deliveryOf(request v1alpha1.Request, escalated bool) v1alpha1.Delivery {
	return *cmp.Or(*slotOf(request, escalated), &v1alpha1.Delivery{})
}

func escalatesIn(spec *v1alpha1.RequestSpec) time.Duration {
	return time.Until(spec.RequestedAt.Add(spec.Channel.Escalate.After.Or(0)))
}

// behind reports whether a place has yet to be told where a request stands.
func behind(request v1alpha1.Request, escalated bool) bool {
	spec, status, last := request.RequestSpec(), request.RequestStatus(), deliveryOf(request, escalated)
	switch pending := status.Phase == v1alpha1.RequestPending; {
	case spec.Channel == nil || spec.Restored || (escalated && spec.Channel.Escalate == nil):
		return false
	case last.DeliveredAt != nil:
		return (pending || time.Since(status.ResolvedAt.Time) < worthMending) && last.Shown != stageOf(request)
	case escalated:
		return pending && escalatesIn(spec) <= 0
	default:
		return pending || time.Since(status.ResolvedAt.Time) < worthTelling
	}
}

func (c *Courier) consider(request v1alpha1.Request) {
	spec := request.RequestSpec()
	if spec.Channel == nil {
		return
	}
	if alarm, ok := c.alarms.LoadAndDelete(request.GetUID()); ok {
		alarm.(*time.Timer).Stop()
	}
	for _, escalated := range []bool{false, true} {
		if behind(request, escalated) {
			c.lanes.add(job{request: request, escalated: escalated})
		}
	}
	if spec.Channel.Escalate != nil && v1alpha1.IsPending(request) && request.RequestStatus().Escalation == nil {
		c.alarms.Store(request.GetUID(), time.AfterFunc(escalatesIn(spec), func() { c.lanes.add(job{request: request, escalated: true}) }))
	}
}

func (c *Courier) deleted(object any) {
	if request := live.LastSeen(object).(v1alpha1.Request); request.RequestSpec().Channel != nil {
		c.consider(asDeleted(request))
	}
}

func asDeleted(request v1alpha1.Request) v1alpha1.Request {
	if v1alpha1.IsPending(request) {
		request = request.DeepCopyObject().(v1alpha1.Request)
		decision.Cancel(request, "it was deleted", time.Now())
	}
	return request
}

// deliver brings one place up to date. It reads past the cache, or a message that has just been sent could be sent again.
func (c *Courier) deliver(ctx context.Context, j job) error {
	request, err := actions.GetRequest(ctx, c.Switchboard.Desk.Live, j.request.GetNamespace(), j.request.Ref())
	if err != nil {
		return err
	}
	gone := request == nil
	if gone {
		request = asDeleted(j.request).DeepCopyObject().(v1alpha1.Request)
	}
	stored, failure := deliveryOf(request, j.escalated), error(nil)
	next := stored
	if made, ok := c.unrecorded.Load(j.key()); ok {
		next = made.(v1alpha1.Delivery)
		*slotOf(request, j.escalated) = new(next)
	}
	if behind(request, j.escalated) && (!gone || next.DeliveredAt != nil) {
		next, failure = c.try(ctx, request, j)
	}
	if !gone && next != stored {
		if err := c.record(ctx, request, j.escalated, next); err != nil {
			return cmp.Or(failure, err)
		}
	}
	if !gone || failure == nil {
		c.unrecorded.Delete(j.key())
	}
	return failure
}

// try sends one message, and gives what the place has then been told.
func (c *Courier) try(ctx context.Context, request v1alpha1.Request, j job) (v1alpha1.Delivery, error) {
	notice, last, name := NoticeOf(request, j.escalated, c.ConsoleURL), deliveryOf(request, j.escalated), request.RequestSpec().Channel.Name
	chat, err := c.chatFor(ctx, request)
	if err == nil {
		var id string
		if id, err = chat.Tell(ctx, notice, last); err == nil {
			last = v1alpha1.Delivery{DeliveredAt: cmp.Or(last.DeliveredAt, new(metav1.Now())), MessageID: id, Shown: notice.Stage}
			c.unrecorded.Store(j.key(), last)
		} else if trouble.Is(err, RateLimited) && j.limited < patience {
			return last, err // waiting its turn is no fault
		}
		c.Report(name, err)
	}
	if err != nil {
		if last.Failure == "" {
			c.Audit.Event(audit.SubjectOf(request.Ref().Kind, request), true, "DeliveryFailed", err.Error())
		}
		last.Failure = display.Summary(err.Error(), 512)
	}
	return last, err
}

// RateLimited is the reason of trouble that is only a chat's limit on how fast it takes messages.
const RateLimited = "RateLimited"

func (c *Courier) chatFor(ctx context.Context, request v1alpha1.Request) (Chat, error) {
	cached, channel, name := c.Switchboard.Desk.Client, &v1alpha1.ApprovalChannel{}, request.RequestSpec().Channel.Name
	if err := cached.Get(ctx, client.ObjectKey{Name: name}, channel, client.UnsafeDisableDeepCopy); err != nil {
		return nil, trouble.New("ChannelNotFound", "ApprovalChannel %s does not exist; create it, or check the name", name)
	}
	if served, err := serves(ctx, cached, channel, request.GetNamespace()); !served {
		return nil, cmp.Or[error](err, trouble.New("ChannelNotForNamespace",
			"ApprovalChannel %s does not serve namespace %s; label the namespace to fit its namespaceSelector", name, request.GetNamespace()))
	}
	return c.Switchboard.Chat(ctx, channel)
}

func (c *Courier) record(ctx context.Context, request v1alpha1.Request, escalated bool, delivery v1alpha1.Delivery) error {
	path := map[bool]string{false: "/status/delivery", true: "/status/escalation"}[escalated]
	patch, _ := json.Marshal([]jsonpatch.Operation{ // strings and a time
		jsonpatch.NewOperation("test", "/metadata/uid", request.GetUID()), // so that it lands on no later request of the same name
		jsonpatch.NewOperation("add", path, delivery),
	})
	return c.Switchboard.Desk.Client.Status().Patch(ctx, request, client.RawPatch(types.JSONPatchType, patch))
}
