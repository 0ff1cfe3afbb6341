// Package gate is the only code that lets a call through to a tool.
//
// A call takes six steps, in these files:
//
//	judge.go     1. check the arguments    2. evaluate policy, and ask if it holds
//	recheck.go   3. revalidate an approval against today's facts
//	execute.go   4. claim, by claim.go     5. call
//	outcome.go   6. store the result, then record the outcome
//
// direct.go, local.go, relay.go and delegate.go take other sorts of call through the steps that apply to them.
//
// The gate keeps nothing in memory. Pass can be cut short anywhere and called
// again, by any manager, and takes up from what is stored.
package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// +kubebuilder:rbac:groups=holdpoint.dev,resources=toolapprovals;toolquestions,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=holdpoint.dev,resources=toolapprovals/status;toolquestions/status,verbs=update;patch

// Gate lets calls through. It is safe for concurrent use.
type Gate struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Rules  *policy.Compiler
	Tools  *tools.Client
	Egress *egress.Egress
	Audit  *audit.Log
	// Manager is our own username. Only requests that it created count.
	Manager string
	// Leading fails once this manager may have lost its lease.
	Leading func() error
}

// Call is one request to use a tool.
type Call struct {
	Namespace string
	Agent     string
	Run       *v1alpha1.RunRef
	RunLabels map[string]string
	Session   *v1alpha1.LocalRef
	// Ancestors are the runs above a sub-agent's, nearest first.
	Ancestors []*v1alpha1.AgentRun
	Requester v1alpha1.Identity
	Context   v1alpha1.Context
	// Channel takes the place of any that the rules or the Agent name.
	Channel *v1alpha1.ChannelRef

	// Key is unique to this call and the same on every pass. A model has no say in it.
	Key  string
	ID   string
	Tool string
	// Alias is the name that the caller used for Tool.
	Alias string
	Args  string

	// Asked is the request on record for the call, and Claim the claim on it if it needed none.
	Asked *v1alpha1.RequestRef
	Claim *transcript.Claim

	Ledger Ledger
}

// Ledger is the durable memory of the way in that a call came by.
type Ledger interface {
	// Precedent gives the result of an identical call that was rejected or ended Unknown.
	Precedent(fingerprint string) *transcript.Result
	// Earlier reports whether a request was that of a call before this one.
	Earlier(request types.UID) bool
	// Pending counts the caller's open requests, and says how many it may have.
	Pending() (count, limit int)
	// SaveClaim fails if anyone else has written since the call was read.
	SaveClaim(context.Context, transcript.Claim) error
	SaveResult(context.Context, transcript.Result) error
}

// passage is one call on one pass through the gate.
type passage struct {
	*Gate
	Call
	args     policy.Args
	argsErr  error
	redactor *audit.Redactor
	// approval is set once the call is known to have one, and request also for a question.
	approval *v1alpha1.ToolApproval
	request  *v1alpha1.RequestRef
	// letThrough is true once policy or a person has said yes.
	letThrough bool
	// direct is true for a person's own call, and local for one that its caller will make.
	direct, local bool
	// attemptNumber is set for a call through the gateway, and note says what became of the one before.
	attemptNumber int32
	note          string
	// stableKey takes the place of Key at the tool, for a call that another pod may repeat.
	stableKey string
	// called is true once this pass has sent the call, and plainRead if that needed no approval and changes nothing.
	called, plainRead bool
}

// ending is the error that ends a call, for good or ill. It becomes the call's result.
type ending struct {
	outcome transcript.Outcome
	text    string
	mcp     *transcript.MCPResult
	endsRun bool
	// byHook is true when the hook, and no rule, is the cause.
	byHook bool
}

func (e *ending) Error() string { return e.text }

func end(outcome transcript.Outcome, format string, args ...any) *ending {
	return &ending{outcome: outcome, text: fmt.Sprintf(format, args...)}
}

// refuse ends a call that may have been approved, and that will not run.
func refuse(format string, args ...any) *ending {
	return end(transcript.Refused, "This call was not run: "+format+".", args...)
}

// Pass takes a call as far as it can go. With no request and no error, the call
// has its result in the ledger. With a request, the caller puts that on record
// as Asked, and passes again once it is resolved. An error is to be retried.
func (g *Gate) Pass(ctx context.Context, call Call) (v1alpha1.Request, error) {
	p := g.passage(call)
	request, err := p.pass(ctx)
	return request, p.conclude(ctx, err)
}

// Raise takes a call through steps 1 and 2 only, so that people see all of a
// turn's requests at once. A call that needs none is left for Pass to judge afresh.
func (g *Gate) Raise(ctx context.Context, call Call) (v1alpha1.Request, error) {
	p := g.passage(call)
	request, _, err := p.judge(ctx)
	return request, p.conclude(ctx, err)
}

// Abandon ends a claimed call whose run is over, and whose answer nobody saw.
func (g *Gate) Abandon(ctx context.Context, call Call) error {
	p := g.passage(call)
	p.letThrough = true
	if call.Claim.Child != nil {
		return p.conclude(ctx, end(transcript.Cancelled, "The sub-agent was stopped with this run. Calls that it had made by then stand."))
	}
	return p.conclude(ctx, unknown("its run ended before an answer was seen"))
}

func (g *Gate) passage(call Call) *passage {
	p := &passage{Gate: g, Call: call}
	p.args, p.argsErr = policy.ParseArgs(call.Args)
	return p
}

func (p *passage) pass(ctx context.Context) (v1alpha1.Request, error) {
	switch {
	case p.Asked != nil:
		return p.resume(ctx)
	case p.Claim != nil:
		return nil, p.execute(ctx, nil)
	}
	request, cleared, err := p.judge(ctx)
	if cleared == nil {
		return request, err
	}
	return nil, p.execute(ctx, cleared)
}

// conclude turns an ending into the call's result.
func (p *passage) conclude(ctx context.Context, err error) error {
	ended, ok := errors.AsType[*ending](err)
	if !ok {
		return err
	}
	// What the tool did is stored even if the run is stopped meanwhile.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	result := transcript.Result{
		Outcome: ended.outcome, Text: ended.text, MCP: ended.mcp, EndsRun: ended.endsRun, Request: p.request, Fingerprint: p.fingerprint(),
	}
	return p.finish(ctx, result)
}

func (p *passage) fingerprint() string {
	if p.argsErr != nil {
		return ""
	}
	return v1alpha1.CallDigest(p.Tool, p.args.Fingerprint())
}

// record writes an audit line for a call that has no request to tell its story.
func (p *passage) record(kind audit.Kind, result string, rules []string, reason string, withEvent bool) {
	entry := audit.Entry{
		Time: time.Now().UTC(), ID: p.Key + "/" + string(kind), Kind: kind, Result: result, Rules: rules, Reason: reason,
		Namespace: p.Namespace, Agent: p.Agent, Requester: p.Requester.Username,
		Tool: p.Tool,
	}
	if p.Run != nil {
		entry.Run = p.Run.Name
	}
	var subjects []audit.Subject
	if withEvent {
		subjects = audit.RunSubject(p.Namespace, p.Run)
	}
	// Until the rules are read, nobody knows what they would redact.
	if p.redactor != nil {
		entry.Digest = v1alpha1.CallDigest(p.Tool, p.args.Text)
		entry = p.redactor.Apply(entry)
	}
	p.Audit.Record(entry, subjects...)
}
