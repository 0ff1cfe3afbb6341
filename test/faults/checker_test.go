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
	work func()
	// seen is closed when a decider first sees it.
	seen chan struct{}

	// From its caller.
	answer      string
	lostReplies int
	// From its deciders.
	shown     []types.UID
	accepted  []acceptance
	stoppedAt time.Time
	// From the tool.
	ran []arrival
	// From the cluster, at the end.
	approvals []v1alpha1.ToolApproval
	run       v1alpha1.AgentRunStatus
}

type acceptance struct {
	approval types.UID
	verdict  v1alpha1.Verdict
}

type arrival struct {
	at  time.Time
	key string
}

type faultKind string

const kill, freeze, network, apiRestart, exited faultKind = "kills", "freezes", "spells of bad network", "API server restarts", "managers started again"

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
		r.calls[(&call{name: run.Name}).args()].run = run.Status
	}
	for _, approval := range approvals {
		c := r.calls[argsOf(&approval)]
		c.approvals = append(c.approvals, approval)
	}
	return r
}

// breaches lists every promise that was broken.
func (r record) breaches() (found []string) {
	for _, c := range r.calls {
		check := func(broken bool, breach string) {
			if broken {
				found = append(found, fmt.Sprintf("%s (%s, fate %d, told %q) %s", c.name, c.way, c.fate, c.answer, breach))
			}
		}
		check(c.answer == "" || (c.way == byRun && !c.run.Phase.Finished()), "is stuck")
		check(c.run.Phase == v1alpha1.RunFailed, "has a run that failed")
		check(len(c.ran) > 1, "ran twice")
		check(len(c.ran) > 0 && (c.fate == rejected || c.fate == stoppedFirst), "ran against its decider's will")

		asked := slices.Clone(c.shown)
		for _, approval := range c.approvals {
			asked = append(asked, approval.UID)
			r.checkApproval(c, &approval, check)
		}
		slices.Sort(asked)
		// The gateway takes a repeat of a call whose result it has sent for a new attempt, even if that result never arrived.
		// An approval that is deleted before its run has noted it leaves no trace.
		excused := (c.way == byGateway && c.lostReplies > 0) || (c.fate == deletedMeanwhile && len(c.approvals) == 1)
		check(len(slices.Compact(slices.Clone(asked))) > 1 && !excused, "was asked twice")
		check(len(asked) == 0, "was never asked for")
		for _, ran := range c.ran {
			check(!slices.ContainsFunc(c.approvals, func(a v1alpha1.ToolApproval) bool {
				return string(a.UID) == ran.key && a.Status.Phase == v1alpha1.RequestApproved
			}), "ran with no approval")
		}
	}
	return found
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
	check(i >= 0 && (c.ran[i].at.Before(claimed) || c.ran[i].at.After(lastMoment)), "ran outside its claim's time")
	check(i >= 0 && !c.stoppedAt.IsZero() && claimed.After(c.stoppedAt), "was claimed after its stop")
	interrupted := !c.stoppedAt.IsZero() || slices.ContainsFunc(r.faults, func(f fault) bool {
		return f.kind != network && f.from.Before(lastMoment) && f.to.After(claimed)
	})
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
		counts[string(c.way)+" calls asked afresh, with an excuse"] += max(len(c.shown)-1, 0)
	}
	var lines strings.Builder
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "%6d %s\n", counts[what], what)
	}
	return lines.String()
}
