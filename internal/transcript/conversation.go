package transcript

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Conversation is what a journal's records add up to.
type Conversation struct {
	// Start is nil until the first reply is stored.
	Start *Start
	Turns []*Turn
	// LastResult is set when the latest record is a result.
	LastResult *Result
}

// Turn is a model's reply with what became of its calls.
type Turn struct {
	Reply
	At time.Time
	// Steps has one entry for each of Calls.
	Steps []*Step
}

// Step is one call and how far it has come.
type Step struct {
	Call
	Position Position
	// Tool is the full name behind Alias, and empty if the model made the alias up.
	Tool     string
	Claim    *Claim
	Result   *Result
	ResultAt time.Time
}

// Name is the tool's full name, or else what the model called it.
func (s *Step) Name() string {
	if s.Tool == "" {
		return s.Alias
	}
	return s.Tool
}

// Apply adds a record. An error means that the journal is not one that Holdpoint wrote.
func (c *Conversation) Apply(record Record) error {
	c.LastResult = record.Result
	switch {
	case record.Start != nil && c.Start == nil:
		c.Start = record.Start
		return nil
	case record.Reply != nil && c.Start != nil:
		c.addTurn(record)
		return nil
	case record.Claim != nil:
		step, err := c.openStep(record.Claim.Position)
		if err == nil {
			step.Claim = record.Claim
		}
		return err
	case record.Result != nil:
		step, err := c.openStep(record.Result.Position)
		if err == nil {
			step.Result, step.ResultAt = record.Result, record.At
		}
		return err
	}
	return errors.New("a record is out of place or of an unknown kind")
}

func (c *Conversation) addTurn(record Record) {
	turn := &Turn{Reply: *record.Reply, At: record.At}
	c.Turns = append(c.Turns, turn)
	position := Position{Turn: int32(len(c.Turns))} //nolint:gosec // bounded by maxTurns
	for _, call := range turn.Calls {
		position.Call++
		step := &Step{Call: call, Position: position}
		for _, tool := range c.Start.Tools {
			if tool.Alias == call.Alias {
				step.Tool = tool.Name
			}
		}
		turn.Steps = append(turn.Steps, step)
	}
}

func (c *Conversation) openStep(at Position) (*Step, error) {
	step := c.Step(at)
	if step == nil || step.Result != nil {
		return nil, fmt.Errorf("call %d of turn %d does not exist or already has a result", at.Call, at.Turn)
	}
	return step, nil
}

// Step gives the call at a position, or nil.
func (c *Conversation) Step(at Position) *Step {
	if at.Turn < 1 || int(at.Turn) > len(c.Turns) {
		return nil
	}
	steps := c.Turns[at.Turn-1].Steps
	if at.Call < 1 || int(at.Call) > len(steps) {
		return nil
	}
	return steps[at.Call-1]
}

// Steps lists every call, in order.
func (c *Conversation) Steps() []*Step {
	var steps []*Step
	for _, turn := range c.Turns {
		steps = append(steps, turn.Steps...)
	}
	return steps
}

// LastTurn gives the latest turn, or nil.
func (c *Conversation) LastTurn() *Turn {
	if len(c.Turns) == 0 {
		return nil
	}
	return c.Turns[len(c.Turns)-1]
}

// Open lists the calls of the latest turn that have no result, in order.
func (c *Conversation) Open() []*Step {
	var open []*Step
	if turn := c.LastTurn(); turn != nil {
		for _, step := range turn.Steps {
			if step.Result == nil {
				open = append(open, step)
			}
		}
	}
	return open
}

// PriorResult returns the result of an identical call that bears on the call at a position:
// a rejection in an earlier turn, or else an unknown outcome in the run or in its session.
func (c *Conversation) PriorResult(fingerprint string, at Position) *Result {
	var prior *Result
	if c.Start != nil && slices.Contains(c.Start.UnknownCalls, fingerprint) {
		prior = &Result{Outcome: Unknown}
	}
	for _, step := range c.Steps() {
		result := step.Result
		switch {
		case result == nil || result.Fingerprint != fingerprint:
		case result.Outcome == Rejected && result.Turn < at.Turn:
			return result
		case result.Outcome == Unknown:
			prior = result
		}
	}
	return prior
}

// UnknownCalls returns the fingerprints of the calls that ended Unknown in some
// runs, oldest first, and that have not had an answer from their tool since.
func UnknownCalls(runs []*Conversation) []string {
	unknown := map[string]bool{}
	for _, run := range runs {
		for _, step := range run.Steps() {
			switch result := step.Result; {
			case result == nil:
			case result.Outcome == Unknown:
				unknown[result.Fingerprint] = true
			case result.Outcome == Succeeded || result.Outcome == Failed:
				delete(unknown, result.Fingerprint)
			}
		}
	}
	return slices.Sorted(maps.Keys(unknown))
}

// UniqueIDs gives each call of a new reply an id that no other call of the run has.
func (c *Conversation) UniqueIDs(start *Start, reply *Reply) {
	used := idsIn(start.History)
	for _, step := range c.Steps() {
		used[step.ID] = true
	}
	for i := range reply.Calls {
		call := &reply.Calls[i]
		for attempt := 0; used[call.ID] || call.ID == "" || len(call.ID) > longestID; attempt++ {
			call.ID = fmt.Sprintf("call_%d_%d_%d", len(c.Turns)+1, i+1, attempt)
		}
		used[call.ID] = true
	}
}
