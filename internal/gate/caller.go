package gate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Caller is a program outside the manager, and whom it works for.
type Caller struct {
	Namespace, Username string
	Requester           v1alpha1.Identity
	// Run and Pod are set for a workload. Each of a run's pods is the same caller, starting again.
	Run *v1alpha1.AgentRun
	Pod types.UID
}

// call starts a Call of the caller's. A workload's has its run's facts, whatever it says.
func (g *Gate) call(ctx context.Context, caller Caller, call Call) (Call, error) {
	call.Namespace, call.Requester = caller.Namespace, caller.Requester
	return g.inRun(ctx, caller.Run, call)
}

func (g *Gate) inRun(ctx context.Context, run *v1alpha1.AgentRun, call Call) (_ Call, err error) {
	if run != nil {
		call.Run, call.RunLabels, call.Context, call.Channel = new(run.Ref()), run.Labels, run.Spec.Context, run.Spec.Channel
		call.Ancestors, _, err = g.RunsAbove(ctx, run) // if one has ended, admission and the claim refuse
	}
	return call, err
}

// tag starts the id of each of the caller's calls, and of nobody else's.
func (c Caller) tag() string {
	return fmt.Sprintf("%.16x-", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Username, c.Requester.Username)))
}

// callID is the same for the same caller and parts.
func (c Caller) callID(first, second string) string {
	return fmt.Sprintf("%s%.16x", c.tag(), sha256.Sum256(fmt.Appendf(nil, "%q %q", first, second)))
}

// The gate's indexes of requests, by the tag of an open one's caller and by the id of a call through the gateway.
const (
	indexOpenOfCaller = "openOfCaller"
	indexRelayedCall  = "relayedCall"
)

// Index adds what the gate looks requests up by to a cache.
func (g *Gate) Index(ctx context.Context, indexer client.FieldIndexer) (err error) {
	for _, kind := range []client.Object{&v1alpha1.ToolApproval{}, &v1alpha1.ToolQuestion{}} {
		err = errors.Join(err, indexer.IndexField(ctx, kind, indexOpenOfCaller, func(object client.Object) []string {
			request := object.(v1alpha1.Request)
			tag, _, tagged := strings.Cut(request.RequestSpec().CallID, "-")
			if tagged && g.raised(request) && !v1alpha1.Settled(request) {
				return []string{tag + "-"}
			}
			if spec := request.RequestSpec(); !g.raised(request) && v1alpha1.IsPending(request) { // an ask
				return []string{Caller{Username: spec.CreatedBy, Requester: spec.Requester}.tag()}
			}
			return nil
		}), indexer.IndexField(ctx, kind, indexRelayedCall, func(object client.Object) []string {
			if request := object.(v1alpha1.Request); g.Relayed(request) {
				return []string{request.RequestSpec().CallID}
			}
			return nil
		}))
	}
	return err
}

func (g *Gate) raised(request v1alpha1.Request) bool {
	return request.RequestSpec().CreatedBy == g.Manager && !request.RequestSpec().Restored
}

// Relayed reports whether a request is that of a call through the gateway.
func (g *Gate) Relayed(request v1alpha1.Request) bool {
	return g.raised(request) && request.RequestSpec().Attempt > 0
}

// onAnyReplica is the gate for calls whose approval is all their fence.
func (g *Gate) onAnyReplica() *Gate {
	unfenced := *g
	unfenced.Leading = func() error { return nil }
	return &unfenced
}
