package faults

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// record is what was seen outside the managers, by the arguments of each call.
type record struct {
	calls   map[string]*call
	faults  []fault
	mishaps int
}

type call struct {
	name string
	way  way
	fate fate
	// unheld is true for a write that no rule holds.
	unheld bool
	// pod is which pod makes the call, if a pod does.
	pod  int
	work func()
	// seen is closed when a decider or the tool first sees the call.
	seen     chan struct{}
	markSeen func()
	// timeOut ends the caller's present request.
	timeOut func()

	// From its caller.
	answer     string
	timedOutAt time.Time
	// lostAt is when a request last failed, other than by timeOut.
	lostAt time.Time
	// From its deciders.
	shown     []types.UID
	accepted  []acceptance
	stoppedAt time.Time
	// From the tool.
	ran        []arrival
	selectedIn []string
	// From the cluster, at the end.
	approvals []v1alpha1.ToolApproval
	run       v1alpha1.AgentRunStatus
}

type acceptance struct {
	approval types.UID
	verdict  v1alpha1.Verdict
}

type arrival struct {
	at           time.Time
	key, session string
}

type faultKind string

const (
	kill        faultKind = "kills"
	freeze      faultKind = "freezes"
	network     faultKind = "spells of bad network"
	apiRestart  faultKind = "API server restarts"
	toolRestart faultKind = "times that the tool server forgot its sessions"
	exited      faultKind = "managers started again"
)

type fault struct {
	kind     faultKind
	from, to time.Time
}

// with gives a copy that has what the cluster holds.
func (r record) with(runs []v1alpha1.AgentRun, approvals []v1alpha1.ToolApproval) record {
	r.calls = maps.Clone(r.calls)
	for args, c := range r.calls {
		r.calls[args] = new(*c)
	}
	for _, run := range runs {
		if c, found := r.calls[(&call{name: run.Name}).args()]; found { // a pod's run makes many calls
			c.run = run.Status
		}
	}
	for _, approval := range approvals {
		c := r.calls[argsOf(&approval)]
		c.approvals = append(c.approvals, approval)
	}
	return r
}

// breaches lists every promise that was broken.
func (r record) breaches() (found []string) {
	sessionOwners := map[string]string{}
	for _, c := range r.calls {
		check := func(broken bool, breach string) {
			if broken {
				found = append(found, fmt.Sprintf("%s (%s, unheld %t, fate %d, told %q) %s", c.name, c.way, c.unheld, c.fate, c.answer, breach))
			}
		}
		check(c.answer == "" || (c.way == byRun && !c.run.Phase.Finished()), "is stuck")
		check(c.run.Phase == v1alpha1.RunFailed, "has a run that failed")
		check(c.answer == "done" && len(c.ran) == 0, "was told a result, and never ran")
		check(strings.Contains(c.answer, "This call was not run") && len(c.ran) > 0 && !r.mayHaveMissedResult(c), "was told that it did not run, and ran")
		checkSessions(c, sessionOwners, check)
		for _, approval := range c.approvals {
			r.checkApproval(c, &approval, check)
		}
		if c.unheld {
			r.checkUnheld(c, check)
		} else {
			r.checkHeld(c, check)
		}
	}
	return found
}

func (r record) checkHeld(c *call, check func(bool, string)) {
	check(len(c.ran) > 1, "ran twice")
	check(len(c.ran) > 0 && (c.fate == rejected || c.fate == stoppedFirst), "ran against its decider's will")
	asked := slices.Clone(c.shown)
	for _, approval := range c.approvals {
		asked = append(asked, approval.UID)
	}
	slices.Sort(asked)
	// The gateway takes a keyless repeat of a call whose result it has sent for a new attempt, even if that result never arrived.
	// An approval that is deleted before its run has noted it leaves no trace.
	excused := (c.way.isKeyless() && !c.lostAt.IsZero()) || (c.fate == deletedMeanwhile && len(c.approvals) == 1)
	check(len(slices.Compact(asked)) > 1 && !excused, "was asked twice")
	check(len(asked) == 0, "was never asked for")
	for _, ran := range c.ran {
		check(!slices.ContainsFunc(c.approvals, func(a v1alpha1.ToolApproval) bool {
			return string(a.UID) == ran.key && a.Status.Phase == v1alpha1.RequestApproved
		}), "ran with no approval")
	}
}

func (r record) checkUnheld(c *call, check func(bool, string)) {
	check(len(c.ran) > 1 && !r.mayHaveMissedResult(c), "ran twice")
	// Only the repeat of a call that ended Unknown is held, and the caller repeats that only if it never heard.
	check(len(c.approvals) > 0 && (!c.way.isKeyless() || (c.lostAt.IsZero() && !r.mayHaveMissedResult(c))), "was held")
}

// mayHaveMissedResult reports whether the gateway may have sent a result that never arrived. Only a key tells the retry from a new call then.
// A manager that is frozen when its caller times out can send the result before it sees that the caller has gone.
func (r record) mayHaveMissedResult(c *call) bool {
	if !c.way.isKeyless() || len(c.ran) == 0 {
		return false
	}
	arrivedAt := c.ran[0].at
	return c.lostAt.After(arrivedAt) || (c.unheld && r.wasDisturbed(arrivedAt, arrivedAt.Add(400*time.Millisecond), freeze))
}

func (r record) wasDisturbed(from, to time.Time, kinds ...faultKind) bool {
	return slices.ContainsFunc(r.faults, func(f fault) bool {
		return slices.Contains(kinds, f.kind) && f.from.Before(to) && f.to.After(from)
	})
}

// checkSessions adds the call's MCP sessions to owners, which has the owner of each session.
func checkSessions(c *call, owners map[string]string, check func(bool, string)) {
	if c.way == byCallsAPI {
		return
	}
	check(len(c.selectedIn) > 1, "ran its unheld write twice")
	sessions := slices.Clone(c.selectedIn)
	for _, ran := range c.ran {
		check(len(c.selectedIn) > 0 && ran.session != c.selectedIn[0], "ran on other state than it had set")
		sessions = append(sessions, ran.session)
	}
	for _, session := range sessions {
		owner, found := owners[session]
		check(session == "" || (found && owner != c.sessionOwner()), "ran in the session of "+owner)
		owners[session] = c.sessionOwner()
	}
}

func (r record) checkApproval(c *call, approval *v1alpha1.ToolApproval, check func(bool, string)) {
	status, isApproved := approval.Status, approval.Status.Phase == v1alpha1.RequestApproved
	check(!v1alpha1.Settled(approval), "is stuck, at "+stateOf(approval))
	for _, vote := range c.accepted {
		check(vote.approval == approval.UID && (vote.verdict == v1alpha1.Approve) != isApproved, "had a decision accepted that is not its resolution")
	}
	check(isApproved && status.ResolvedAt.After(approval.Spec.ExpiresAt.Time), "was approved after it expired")
	check(c.way == byAsk && c.answer != "" && (c.answer == "approved") != isApproved, "was told what was not decided")

	i := slices.IndexFunc(c.ran, func(ran arrival) bool { return ran.key == string(approval.UID) })
	execution := cmp.Or(status.Execution, &v1alpha1.Execution{})
	check(execution.State == v1alpha1.ExecutionSucceeded && i < 0, "is recorded as done, and never ran")
	check(execution.State == v1alpha1.ExecutionRefused && i >= 0, "is recorded as refused, and ran")
	check(i >= 0 && execution.StartedAt == nil, "ran with no claim")
	if execution.StartedAt == nil {
		return
	}
	// Stored times are rounded down to the second.
	claimed := execution.StartedAt.Time
	lastMoment := claimed.Add(toolTimeout + time.Second)
	check(claimed.After(approval.Spec.ExpiresAt.Time) && claimed.After(status.ResolvedAt.Add(time.Minute)), "was claimed too late")
	check(i >= 0 && c.ran[i].at.Before(claimed), "ran before its claim")
	check(i >= 0 && c.way != byCallsAPI && c.ran[i].at.After(lastMoment), "ran after its claim's time")
	check(i >= 0 && !c.stoppedAt.IsZero() && claimed.After(c.stoppedAt), "was claimed after its stop")
	interrupted := !c.stoppedAt.IsZero() || r.wasDisturbed(claimed, lastMoment, kill, freeze, apiRestart, exited)
	check(execution.State == v1alpha1.ExecutionUnknown && !interrupted, "is Unknown with no cause: "+execution.Message)
}

func stateOf(approval *v1alpha1.ToolApproval) string {
	if execution := approval.Status.Execution; execution != nil {
		return string(execution.State)
	}
	return string(approval.Status.Phase)
}

func (r record) summary() string {
	counts := map[string]int{"calls": len(r.calls), "requests dropped, delayed or duplicated": r.mishaps}
	for _, f := range r.faults {
		counts[string(f.kind)]++
	}
	for _, c := range r.calls {
		counts["calls at the tool"] += len(c.ran)
		for _, approval := range c.approvals {
			counts[string(c.way)+" "+stateOf(&approval)]++
		}
		if len(c.shown) > 1 {
			counts[string(c.way)+" calls asked afresh, with an excuse"]++
		}
		if !c.timedOutAt.IsZero() {
			counts[string(c.way)+" unheld writes that timed out and were retried"]++
		}
		if len(c.ran) > 1 {
			counts[string(c.way)+" unheld writes run again, with an excuse"]++
		}
	}
	var lines strings.Builder
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "%6d %s\n", counts[what], what)
	}
	return lines.String()
}
