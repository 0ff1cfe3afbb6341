// Package gate is the only code that lets a call through to a tool.
//
// Every way in (a run, the gateway, the calls API, the tool runner) describes its call as a
// Call and hands it to Gate.Process. The way in supplies three parts, and the gate never
// asks which way in it serves:
//
//	CallLog    where the call's claim and result are stored
//	Judge      which rules apply
//	Executor   what starting the call means: a tool, the caller's own process, or a sub-agent
//
// To review the gate, read process.go, which has the steps in order, and then
// revalidate.go and recovery.go. The gate keeps nothing in memory. Process can be cut
// short anywhere and called again, by any manager, and goes on from what is stored.
package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=toolapprovals;toolquestions,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=holdpoint.dev,resources=toolapprovals/status;toolquestions/status,verbs=update;patch

// Gate lets calls through. It is safe for concurrent use.
type Gate struct {
	actions.Cluster
	Audit *audit.Log
	// Manager is the manager's own username. Only requests that it created count.
	Manager string
	// Admission says which votes count.
	Admission actions.AdmissionReader
}

// Raised reports whether the gate created a request.
func (g *Gate) Raised(request v1alpha1.Request) bool {
	spec := request.RequestSpec()
	return spec.CreatedBy == g.Manager && !spec.Restored
}

// Call is one attempt to use a tool.
type Call struct {
	// Agent is the Agent that makes the call, as it is now. The call is in the Agent's namespace.
	Agent     *v1alpha1.Agent
	Requester v1alpha1.Identity
	Context   v1alpha1.Context
	// Channel takes the place of any channel that the rules or the Agent name.
	Channel *v1alpha1.ChannelRef

	// Run is the run that the call belongs to, if any. SetRun fills it, and the three fields after it.
	Run       *v1alpha1.RunRef
	RunLabels map[string]string
	Session   *v1alpha1.LocalRef
	// Ancestors are the runs above a sub-agent's run, nearest first.
	Ancestors []*v1alpha1.AgentRun

	Invocation
	// Alias is the name that the caller used for the tool.
	Alias string
	// Key is unique to the attempt, and the same each time that the attempt is processed. A model has no say in it.
	Key string
	// ID and Attempt become the spec.callID and spec.attempt of the call's request.
	ID      string
	Attempt int32
	// MadeAt is when the caller first made the attempt.
	MadeAt time.Time
	// Note is added to what an approver reads.
	Note string

	Log      CallLog
	Judge    Judge
	Executor Executor
}

// SetRun makes the call one of a run's. The run's facts replace any that the caller has given.
func (c *Call) SetRun(run *v1alpha1.AgentRun, ancestors []*v1alpha1.AgentRun) {
	c.Run = new(run.Ref())
	c.RunLabels = run.Labels
	c.Ancestors = ancestors
	c.Requester = run.Spec.Requester
	c.Context = run.Spec.Context
	c.Channel = run.Spec.Channel
	if ref := run.Spec.SessionRef; ref != nil {
		c.Session = &ref.LocalRef
	}
}

// Invocation is a tool's full name with its arguments.
type Invocation struct {
	Tool string
	// ArgsText is the arguments as they came, and Args what was read from that text.
	ArgsText string
	Args     policy.Args
	// ArgsErr says why the arguments could not be read. The gate refuses such a call.
	ArgsErr error
	// Fingerprint is the same for calls with the same tool and the same values. It is empty if ArgsErr is set.
	Fingerprint string
}

// Invoke reads a call's arguments.
func Invoke(tool, args string) Invocation {
	invocation := Invocation{Tool: tool, ArgsText: args}
	invocation.Args, invocation.ArgsErr = policy.ParseArgs(args)
	if invocation.ArgsErr == nil {
		invocation.Fingerprint = v1alpha1.CallDigest(tool, invocation.Args.Fingerprint())
	}
	return invocation
}

// State says where a call stands when Process returns.
type State string

// The values of State. The zero value is none of them.
const (
	// Pending is a call that has a request. Put the request on record in the call's log, and process the call again once the request is resolved.
	Pending State = "Pending"
	// Running is a call that has started and has no result yet.
	Running State = "Running"
	// Granted is a call that its caller must now make. An approved call is Granted once.
	Granted State = "Granted"
	// Done is a call that has its result.
	Done State = "Done"
)

// Result is where a call stands.
type Result struct {
	State State
	// Request is set for Pending.
	Request v1alpha1.Request
	// Deadline is set for Running, and is when the claim counts as abandoned. It is zero while a sub-agent works.
	Deadline time.Time
	// IdempotencyKey is set for Granted.
	IdempotencyKey string
	// Final is set for Done.
	Final transcript.Result
}

// CallLog is where one call's claim and result are stored. Each write returns
// store.ErrConflict if another writer has changed the call since the log was read.
type CallLog interface {
	// Record returns what is stored of the call.
	Record() CallRecord
	// PriorResult returns how an earlier identical call ended, if it was rejected or its outcome is unknown.
	PriorResult(fingerprint string) *PriorResult
	// CameBefore reports whether an approval of the same run was for an earlier call.
	CameBefore(approval *v1alpha1.ToolApproval) bool
	// CheckWriter returns an error if this manager may no longer act on the call, as when it has lost its lease.
	CheckWriter() error

	// RequestName returns the name that the call's request has or will have.
	RequestName(call *Call) string
	// PendingRequests counts the caller's requests that wait for a person, and returns how many it may have.
	PendingRequests(ctx context.Context) (count, limit int, err error)
	// ReserveRequest returns once the request's name can be found again after a crash.
	ReserveRequest(ctx context.Context) error

	SaveClaim(ctx context.Context, claim transcript.Claim) error
	// ReleaseClaim records that a try is over. A log need not store the tries of a call that it holds nothing else of.
	ReleaseClaim(ctx context.Context, claim transcript.Claim) error
	// SaveResult stores the result. A log need not store the result of a call that it holds nothing else of.
	SaveResult(ctx context.Context, result transcript.Result) error
}

// CallRecord is what a CallLog holds of a call. Each field is nil until it is known.
type CallRecord struct {
	Request *v1alpha1.RequestRef
	Claim   *transcript.Claim
	Result  *transcript.Result
}

// PriorResult is how an earlier identical call ended.
type PriorResult struct {
	// Outcome is Rejected or Unknown.
	Outcome transcript.Outcome
	Text    string
	// IdempotencyKey, if set, lets an idempotent tool be called again under the earlier call's key, with nobody asked.
	IdempotencyKey string
}

// Refusal is the error with which a step, a Judge or an Executor ends a call that it will not start. Process turns it into the call's result.
type Refusal struct {
	Outcome transcript.Outcome
	// Text is what the caller is told.
	Text string
	// Rules caused the refusal.
	Rules []string
	// EndsRun is true when the hook has cancelled the call's run.
	EndsRun bool
	// LostSession names the ToolServer whose lost MCP session is the cause.
	LostSession string
	// EndedAt is set if the call was over before the gate looked at it.
	EndedAt time.Time
}

func (r *Refusal) Error() string { return r.Text }

// Refuse returns the Refusal of a call that may have been approved, and that will not run.
func Refuse(format string, args ...any) *Refusal {
	return &Refusal{Outcome: transcript.Refused, Text: "This call was not run: " + fmt.Sprintf(format, args...) + "."}
}
