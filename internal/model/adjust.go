package model

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// This file changes a request that a provider has refused. Each change is stored with the
// reply, so that later turns begin with the same bytes and are not refused first.

var (
	noEncryptedReasoning = anyOf(`encrypted content is not supported`, `reasoning\.encrypted_content`)
	noCacheControl       = anyOf(`cache_control`)
	noStreamOptions      = anyOf(`stream_options`)
	wantsShortIDs        = anyOf(`tool call id.*length of 9`)
	noNullContent        = anyOf(`invalid message content type`, `'content' field must be`)
	wantsReasoning       = anyOf(`reasoning_content.{0,40}(is missing|must be passed back)`, `must include reasoning_content`)
	lowerTokenLimit      = regexp.MustCompile(`max_tokens: \d+ > (\d+)`)
	staleReasoning       = anyOf(`signature`, `invalid_encrypted_content`, "(thinking|reasoning).{0,80}(unsupported|not permitted|not allowed|cannot be modified)",
		`items are not persisted`)
	missingReasoning = anyOf("expected `thinking`", `thinking block is missing`)
	badSchema        = anyOf(`schema`, `function_declarations`, `function\.parameters`, `json schema conversion`)
	// toolByIndex and toolByName find the tool that Anthropic, Gemini or OpenAI names in its refusal.
	toolByIndex = regexp.MustCompile(`(?:function_declarations\[|tools\.)(\d+)`)
	toolByName  = regexp.MustCompile(`function '([\w-]+)'`)
)

// adjustTo changes the request to get round a refusal, and reports whether it could.
// No change can be made twice, so the retries end.
func (r *request) adjustTo(e *refusal) bool {
	if e.says(garbledCall) {
		return false
	}
	if e.isContextFull() {
		return r.shrink()
	}
	if !e.blamesRequest() {
		return false
	}
	turnOn := func(adjustment *bool, cause *regexp.Regexp) bool {
		needed := !*adjustment && e.says(cause)
		*adjustment = *adjustment || needed
		return needed
	}
	return turnOn(&r.NoEncryptedReasoning, noEncryptedReasoning) ||
		turnOn(&r.NoCacheControl, noCacheControl) ||
		turnOn(&r.NoStreamOptions, noStreamOptions) ||
		turnOn(&r.ShortCallIDs, wantsShortIDs) ||
		turnOn(&r.NoNullContent, noNullContent) ||
		turnOn(&r.AlwaysReasoning, wantsReasoning) ||
		r.lowerMaxTokens(e) ||
		(e.says(missingReasoning) && r.resumeAfresh()) ||
		(e.says(staleReasoning) && r.dropReasoning()) ||
		(e.says(badSchema) && r.dropSchema(e))
}

// lowerMaxTokens is for an older Anthropic model, which allows less than our default.
func (r *request) lowerMaxTokens(e *refusal) bool {
	found := lowerTokenLimit.FindStringSubmatch(e.message())
	if found == nil || r.api != v1alpha1.Anthropic || r.MaxTokens != 0 {
		return false
	}
	r.MaxTokens, _ = strconv.ParseInt(found[1], 10, 32) // the pattern has only digits
	return r.MaxTokens != 0
}

// dropReasoning is for reasoning that the provider has bound to text which has since changed. The session's earlier runs lose theirs first.
func (r *request) dropReasoning() bool {
	history := len(r.Start.History)
	all := history + 1 + len(r.Turns)
	for _, until := range []int{history, all} {
		if r.ReasoningFrom < until {
			r.ReasoningFrom = until
			return true
		}
	}
	return false
}

// resumeAfresh is for a provider that wants reasoning before the latest call, when that reasoning has had to go. A person's words start a new turn.
func (r *request) resumeAfresh() bool {
	all := len(r.Start.History) + 1 + len(r.Turns)
	if r.ResumeAt == all {
		return false
	}
	r.ResumeAt = all
	r.ReasoningFrom = all
	return true
}

// dropSchema moves the schema of the tool that a refusal names into the tool's description. If no tool is named, it moves every schema.
func (r *request) dropSchema(e *refusal) bool {
	var blamed []string
	byIndex, byName := toolByIndex.FindStringSubmatch(e.message()), toolByName.FindStringSubmatch(e.message())
	for i, tool := range r.Start.Tools {
		named := (byIndex != nil && byIndex[1] == strconv.Itoa(i)) || (byName != nil && byName[1] == tool.Alias)
		if (named || (byIndex == nil && byName == nil)) && !slices.Contains(r.PlainTools, tool.Alias) {
			blamed = append(blamed, tool.Alias)
		}
	}
	r.PlainTools = slices.Concat(r.PlainTools, blamed)
	return len(blamed) > 0
}

// shrink makes room in a full context. It leaves out the older half of the results, by size, until only the latest turn's
// results are left. Then it gives up whichever is larger: those results, or the older half of the session's earlier messages.
func (r *request) shrink() bool {
	var sizes []int // what leaving out each result would save
	for _, m := range r.allMessages() {
		for _, call := range m.Calls {
			sizes = append(sizes, len(call.Result)-len(shortResult(call.Result)))
		}
	}
	older := len(sizes)
	if count := len(r.Turns); count > 0 {
		older -= len(r.Turns[count-1].Calls)
	}
	if r.omitResults(sizes[:max(older, 0)]) {
		return true
	}
	if sum(sizes[min(r.OmittedResults, len(sizes)):]) >= sum(r.historySizes()) && r.omitResults(sizes) {
		return true
	}
	return r.omitHistory()
}

func (r *request) omitResults(sizes []int) bool {
	count := countOfOlderHalf(sizes[min(r.OmittedResults, len(sizes)):])
	r.OmittedResults += count
	return count > 0
}

// historySizes returns the size of each of the session's earlier messages that is still sent.
func (r *request) historySizes() (sizes []int) {
	for _, m := range r.Start.History[min(r.OmittedMessages, len(r.Start.History)):] {
		size := len(m.User) + len(m.Text)
		for _, call := range m.Calls {
			size += len(call.Name) + len(call.Args) + len(shortResult(call.Result))
		}
		sizes = append(sizes, size)
	}
	return sizes
}

func (r *request) omitHistory() bool {
	count := countOfOlderHalf(r.historySizes())
	if count == 0 {
		return false
	}
	r.OmittedMessages += count
	// A conversation must begin with a person's words.
	for r.OmittedMessages < len(r.Start.History) && r.Start.History[r.OmittedMessages].User == "" {
		r.OmittedMessages++
	}
	return true
}

// countOfOlderHalf returns how many of the first sizes make up at least half of the sum.
func countOfOlderHalf(sizes []int) (count int) {
	total := sum(sizes)
	for taken := 0; 2*taken < total; count++ {
		taken += sizes[count]
	}
	return count
}

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}
