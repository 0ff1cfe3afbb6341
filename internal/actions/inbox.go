package actions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// Inbox says which requests wait for one person. It remembers access reviews, so make one for each use.
type Inbox struct {
	who     v1alpha1.Identity
	subject authz.Subject
	allowed map[[2]string]bool
}

// NewInbox gives the inbox of who, whose rights subject checks.
func NewInbox(who v1alpha1.Identity, subject authz.Subject) *Inbox {
	return &Inbox{who: who, subject: subject, allowed: map[[2]string]bool{}}
}

// Holds reports whether the person could approve or answer a request now.
func (i *Inbox) Holds(ctx context.Context, request v1alpha1.Request) (bool, error) {
	spec := request.RequestSpec()
	if !v1alpha1.IsPending(request) || decision.Expired(spec, time.Now()) || !decision.FitsAny(spec, i.who) {
		return false, nil
	}
	approval, ok := request.(*v1alpha1.ToolApproval)
	if !ok {
		return true, nil
	}
	key := [2]string{approval.Namespace, approval.Spec.Tool}
	allowed, known := i.allowed[key]
	if !known {
		var err error
		if allowed, err = i.subject.MayApprove(ctx, key[0], key[1]); err != nil {
			return false, err
		}
		i.allowed[key] = allowed
	}
	return decision.CheckDecider(approval, v1alpha1.Approve, i.who, allowed) == nil, nil
}

// Filter keeps the requests that the inbox holds.
func (i *Inbox) Filter(ctx context.Context, requests []v1alpha1.Request) ([]v1alpha1.Request, error) {
	var mine []v1alpha1.Request
	for _, request := range requests {
		holds, err := i.Holds(ctx, request)
		if err != nil {
			return nil, err
		}
		if holds {
			mine = append(mine, request)
		}
	}
	return mine, nil
}

// SortByUrgency puts pending requests first, soonest to expire first, and then the rest, newest first.
func SortByUrgency(requests []v1alpha1.Request) {
	const never = 1 << 62
	rank := func(request v1alpha1.Request) int64 {
		switch spec, status := request.RequestSpec(), request.RequestStatus(); {
		case status.ResolvedAt != nil:
			return never + never/2 - status.ResolvedAt.Unix()
		case spec.ExpiresAt == nil:
			return never
		default:
			return spec.ExpiresAt.Unix()
		}
	}
	slices.SortFunc(requests, func(a, b v1alpha1.Request) int {
		if order := cmp.Compare(rank(a), rank(b)); order != 0 {
			return order
		}
		return cmp.Or(a.RequestSpec().RequestedAt.Compare(b.RequestSpec().RequestedAt.Time), cmp.Compare(a.GetName(), b.GetName()))
	})
}
