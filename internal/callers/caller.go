package callers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/store"
)

// Caller is a program outside the manager, and whom it works for.
type Caller struct {
	Namespace, Username string
	Requester           v1alpha1.Identity
	// Run and Pod are set for a workload. Each of a run's pods is the same caller, starting again.
	Run *v1alpha1.AgentRun
	Pod types.UID
}

// tag is the same for the same caller and requester. It starts the id of each of their calls, and of nobody else's.
func (c Caller) tag() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Username, c.Requester.Username)))
}

// tagOf returns the tag at the start of a call's id.
func tagOf(callID string) string {
	tag, _, _ := strings.Cut(callID, "-")
	return tag
}

// callID returns the identity of one of the caller's calls. Repeats of the call have the same id.
func (c Caller) callID(scope, call string) string {
	return fmt.Sprintf("%s-%.16x", c.tag(), sha256.Sum256(fmt.Appendf(nil, "%q %q", scope, call)))
}

const streamPrefix = "call-"

func streamOf(namespace, callID string) store.Stream {
	return store.Stream{Kind: store.KindCall, Namespace: namespace, Name: streamPrefix + callID}
}

// LogOf returns the call log that a request belongs to. ok is false unless the request is that of an outside caller's call.
func (s *Service) LogOf(request v1alpha1.Request) (stream store.Stream, ok bool) {
	approval, isApproval := request.(*v1alpha1.ToolApproval)
	spec := request.RequestSpec()
	// In a run's request the model chooses the id, so the id alone shows nothing.
	ok = s.Gate.Raised(request) && (spec.Attempt > 0 || (isApproval && approval.IsLocal()))
	return streamOf(request.GetNamespace(), spec.CallID), ok
}

// The indexes of requests in the cache.
const (
	// indexOpenByCaller has the calls that are not settled, and the asks that are pending, by their caller's tag.
	indexOpenByCaller = "openByCaller"
	// indexByCallID has outside callers' requests by their call's id.
	indexByCallID = "byCallID"
)

// Indexes returns, by name, the indexes that the Service needs on approvals and on questions.
func (s *Service) Indexes() map[string]client.IndexerFunc {
	return map[string]client.IndexerFunc{
		indexOpenByCaller: func(object client.Object) []string {
			request := object.(v1alpha1.Request)
			spec := request.RequestSpec()
			if _, isCall := s.LogOf(request); isCall && !v1alpha1.Settled(request) {
				return []string{tagOf(spec.CallID)}
			}
			if isAsk := !s.Gate.Raised(request); isAsk && v1alpha1.IsPending(request) {
				return []string{Caller{Username: spec.CreatedBy, Requester: spec.Requester}.tag()}
			}
			return nil
		},
		indexByCallID: func(object client.Object) []string {
			request := object.(v1alpha1.Request)
			if _, isCall := s.LogOf(request); isCall {
				return []string{request.RequestSpec().CallID}
			}
			return nil
		},
	}
}

// indexed returns the cache's own objects, which must not be changed.
func (s *Service) indexed(ctx context.Context, namespace, index, value string) ([]v1alpha1.Request, error) {
	requests, err := actions.ListRequests(ctx, s.Gate.Client, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing requests from the cache: %w", err)
	}
	return requests, nil
}

// PendingRequests counts a caller's calls and asks that wait for a person, and returns how many it may have.
func (s *Service) PendingRequests(ctx context.Context, caller Caller) (count, limit int, err error) {
	var requests []v1alpha1.Request
	if caller.Run == nil {
		limit = v1alpha1.MaxPendingPerCaller
		requests, err = s.indexed(ctx, caller.Namespace, indexOpenByCaller, caller.tag())
	} else {
		limit = v1alpha1.MaxPendingPerRun
		requests, err = actions.RequestsOf(ctx, s.Gate.Client, caller.Run)
	}
	pending := slices.DeleteFunc(requests, func(request v1alpha1.Request) bool { return !v1alpha1.IsPending(request) })
	return len(pending), limit, err
}

// HasOpenRequest reports whether the caller that owns an MCP session has a request that is not settled.
func (s *Service) HasOpenRequest(ctx context.Context, namespace, tag string) (bool, error) {
	requests, err := s.indexed(ctx, namespace, indexOpenByCaller, tag)
	return len(requests) > 0, err
}
