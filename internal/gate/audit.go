package gate

import (
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// This file writes the audit lines of calls that have no request. A request's lines are made from the stored request.

// auditUnheld logs a call that is about to run with nobody asked.
func (c *callState) auditUnheld() {
	c.auditWouldHold()
	c.Audit.Record(c.auditEntry(audit.Verdict, string(policy.Run), c.verdict.Causes(), ""))
}

// auditWouldHold logs what policies in Audit mode would have done.
func (c *callState) auditWouldHold() {
	if len(c.verdict.WouldHold) == 0 {
		return
	}
	action := policy.Hold
	var rules, outcomes []string
	for _, step := range c.verdict.WouldHold {
		rules = append(rules, step.Rule)
		outcomes = append(outcomes, step.Outcome)
		if step.Action == policy.Deny {
			action = policy.Deny
		}
	}
	c.auditWithEvent(c.auditEntry(audit.WouldHold, "Would"+string(action), rules, strings.Join(outcomes, "; ")))
}

// auditResult logs how a call ended.
func (c *callState) auditResult(result transcript.Result) {
	outcome := string(result.Outcome)
	switch ref := c.stored.Request; {
	case c.request != nil:
	case c.stored.Claim != nil && result.Outcome == transcript.Succeeded:
		c.Audit.Record(c.auditEntry(audit.Outcome, outcome, nil, ""))
	case c.stored.Claim != nil:
		c.auditWithEvent(c.auditEntry(audit.Outcome, outcome, nil, messageOf(result)))
	case ref != nil:
		c.auditWithEvent(c.auditEntry(audit.Resolution, outcome, nil, ref.Kind+" "+ref.Name+" was deleted"))
	default:
		c.auditWithEvent(c.auditEntry(audit.Verdict, outcome, c.refusedBy, result.Text))
	}
}

func (c *callState) auditWithEvent(entry audit.Entry) {
	c.Audit.Record(entry, audit.RunSubject(c.namespace(), c.Run)...)
}

func (c *callState) auditEntry(kind audit.Kind, result string, rules []string, reason string) audit.Entry {
	entry := audit.Entry{
		Time: time.Now().UTC(), ID: c.Key + "/" + string(kind), Kind: kind, Result: result, Rules: rules, Reason: c.verdict.Redacted(reason),
		Namespace: c.namespace(), Agent: c.Agent.Name, Requester: c.Requester.Username, Tool: c.Tool,
	}
	if c.Run != nil {
		entry.Run = c.Run.Name
	}
	// Until the rules are read, nobody knows what they would redact, so the arguments are left out.
	if c.redactor == nil {
		return entry
	}
	entry.Digest = v1alpha1.CallDigest(c.Tool, c.Args.Text)
	return c.redactor.Apply(entry)
}
