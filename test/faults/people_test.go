package faults

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/kube"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// watchInbox gives each approval that appears to a decider.
func (t *trial) watchInbox() {
	handled := map[types.UID]bool{}
	wait.UntilWithContext(t.Ctx, func(ctx context.Context) {
		var pending v1alpha1.ToolApprovalList
		// From the API server's cache, or each list would read every approval from etcd.
		_ = t.Alice.List(ctx, &pending, kube.FromAnyVersion(), client.InNamespace(t.Namespace), client.MatchingFields{v1alpha1.FieldPhase: "Pending"})
		for _, approval := range pending.Items {
			if !handled[approval.UID] {
				handled[approval.UID] = true
				t.busy.Go(func() { t.decide(&approval) })
			}
		}
	}, 100*time.Millisecond)
}

func (t *trial) decide(approval *v1alpha1.ToolApproval) {
	var (
		c     *call
		first bool
	)
	t.note(func() {
		c = t.calls[argsOf(approval)]
		first, c.shown = len(c.shown) == 0, append(c.shown, approval.UID)
	})
	vote := func(verdict v1alpha1.Verdict) func() {
		return func() {
			t.insist(func(ctx context.Context, _ *Manager) bool {
				if actions.Decide(ctx, t.Alice, approval.DeepCopy(), v1alpha1.Decision{Verdict: verdict}) == nil {
					t.note(func() { c.accepted = append(c.accepted, acceptance{approval.UID, verdict}) })
					return true
				}
				var now v1alpha1.ToolApproval
				err := t.Alice.Get(ctx, client.ObjectKeyFromObject(approval), &now)
				return apierrors.IsNotFound(err) || (err == nil && now.Status.Phase != v1alpha1.RequestPending)
			})
		}
	}
	stop := func() {
		t.insist(func(ctx context.Context, _ *Manager) bool {
			return actions.Stop(ctx, t.Alice, &v1alpha1.AgentRun{ObjectMeta: t.Meta(c.name)}) == nil
		})
		t.note(func() { c.stoppedAt = time.Now() })
	}
	if !first || c.unheld {
		vote(v1alpha1.Reject)()
		return
	}
	c.markSeen()
	var rivals sync.WaitGroup
	defer rivals.Wait()
	switch c.fate {
	case rejected:
		vote(v1alpha1.Reject)()
		return
	case disputed:
		rivals.Go(vote(v1alpha1.Reject))
	case approvedAtExpiry:
		time.Sleep(time.Until(approval.Spec.ExpiresAt.Add(-5 * time.Millisecond)))
	case stoppedFirst:
		stop()
	case stoppedMeanwhile:
		rivals.Go(stop)
	case deletedMeanwhile: // only while it is pending, so that the checker has every approval that was granted
		rivals.Go(func() {
			_ = t.Owner.Delete(t.Ctx, approval.DeepCopy(), client.Preconditions{ResourceVersion: &approval.ResourceVersion})
		})
	}
	vote(v1alpha1.Approve)()
}

func argsOf(approval *v1alpha1.ToolApproval) string {
	if approval.Spec.Tool == "ask.go" {
		return approval.Spec.Title
	}
	return approval.Spec.Args
}
