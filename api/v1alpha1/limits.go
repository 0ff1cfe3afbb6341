package v1alpha1

import (
	"encoding/json"
	"time"
)

// Limits that the schema cannot express.
const (
	// MaxTextBytes bounds a call's arguments and a run's input, measured by StoredSize.
	MaxTextBytes = 512 << 10
	// MaxArgsDepth bounds how deeply arguments nest.
	MaxArgsDepth = 100
	// MaxResultBytes bounds one tool result.
	MaxResultBytes = 4 << 20
	// MaxJournalBytes bounds a run's journal, before compression.
	MaxJournalBytes = 32 << 20
	// MaxCallsPerTurn bounds the calls in one reply from a model.
	MaxCallsPerTurn = 128
	// MaxPendingPerRun bounds the approvals and questions that one run has open.
	MaxPendingPerRun = 100
	// MaxPendingPerCaller does the same for a caller of the gateway, the calls API or asks over HTTP.
	MaxPendingPerCaller = 1000
	// MaxAgentDepth bounds how many runs can stand between a sub-agent's and the first, itself included.
	MaxAgentDepth = 5

	MinExpiry     = time.Second
	DefaultExpiry = 24 * time.Hour
	MaxExpiry     = 720 * time.Hour
)

// Limits that the schema also states, for the code that fills those fields.
const (
	MaxTitleLength   = 256
	MaxMessageLength = 2048
	MaxOutputLength  = 65536
	MaxRules         = 500
	MaxQuorum        = 16
	MaxRequirements  = 64
	MaxDecisions     = 128
	MaxQuestions     = 32
	MaxChoices       = 64
	MaxTools         = 1000
)

// StoredSize is the room that text takes inside a stored object, where JSON
// escaping can make it six times longer.
func StoredSize(text string) int {
	quoted, _ := json.Marshal(text) // a string always encodes
	return len(quoted) - len(`""`)
}
