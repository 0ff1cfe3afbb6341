package gate

import (
	"context"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/registry"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// reportTimeout is how long a caller has to say how its call ended. After that, the outcome is Unknown.
const reportTimeout = time.Hour

// CallerExecutor is for a tool in the caller's own process. Starting the call means telling the caller to make it.
type CallerExecutor struct{}

// Locate implements Executor.
func (CallerExecutor) Locate(_ context.Context, call *Call) (Target, error) {
	_, name := v1alpha1.SplitTool(call.Tool)
	server, tool := registry.Local(call.Agent.Namespace, name)
	return Target{Server: server, Tool: tool}, nil
}

// Prepare implements Executor. A call that needs no approval is not claimed, so it is judged afresh each time.
func (CallerExecutor) Prepare(context.Context, *Call, Clearance) (Prepared, error) {
	return Prepared{
		Timeout: reportTimeout,
		Start:   func(context.Context, string) Report { return Report{Status: LeftToCaller} },
	}, nil
}

// Follow implements Executor. The caller reports through Gate.Finish.
func (CallerExecutor) Follow(context.Context, *Call, transcript.Claim) (Report, error) {
	return Report{Status: Unseen}, nil
}
