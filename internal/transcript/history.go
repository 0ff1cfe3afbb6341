package transcript

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const longestID = 256

// NoResult stands in for the result of a call whose run ended first.
const NoResult = "This call has no result: its run ended before it did."

// Message gives a turn in no provider's form, with exactly one result for each call.
func (t *Turn) Message() v1alpha1.Message {
	message := v1alpha1.Message{Text: t.Text}
	for _, step := range t.Steps[:min(len(t.Steps), v1alpha1.MaxCallsPerTurn)] {
		call := v1alpha1.PastCall{ID: step.ID, Name: step.Alias, Args: step.Args, Result: NoResult, Failed: true}
		if result := step.Result; result != nil {
			call.Result, call.Failed = result.Text, !slices.Contains([]Outcome{Succeeded, Answered, Skipped, Rejected}, result.Outcome)
		}
		message.Calls = append(message.Calls, call)
	}
	return message
}

// ForModel returns a turn as its model is shown it, with at most maxResultBytes of each result. With 0, results are whole.
func (t *Turn) ForModel(maxResultBytes int) PastMessage {
	message := t.Message()
	for i := range message.Calls {
		if result := t.Steps[i].Result; result != nil {
			message.Calls[i].Result = Cut(result.TextForModel(), maxResultBytes)
			if result.ApproversNote != "" {
				message.Calls[i].Result += "\n\n" + result.ApproversNote
			}
		}
	}
	past := PastMessage{Message: message}
	// What was cut off or declined is not worth its provider's checks.
	if t.Ending == Complete {
		past.API, past.Model, past.Raw = t.API, t.Model, t.Raw
	}
	return past
}

// Cut returns at most limit bytes of a text, and says so after them. With a limit of 0 it returns the text.
func Cut(text string, limit int) string {
	if limit == 0 || len(text) <= limit {
		return text
	}
	kept := Prefix(text, limit)
	return fmt.Sprintf("%s\n[This result was cut: it has %d bytes, and only the first %d are shown. Ask for less at a time.]", kept, len(text), len(kept))
}

// Prefix returns at most limit bytes of a text, and splits no character.
func Prefix(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(limit, len(text))], "")
}

// Messages returns what a run adds to its session: its prompt, and its turns.
func (c *Conversation) Messages(prompt string, maxResultBytes int) []PastMessage {
	messages := []PastMessage{{Message: v1alpha1.Message{User: prompt}}}
	for _, turn := range c.Turns {
		messages = append(messages, turn.ForModel(maxResultBytes))
	}
	return messages
}

// AsHistory returns messages that a caller has sent as a history.
func AsHistory(messages []v1alpha1.Message) []PastMessage {
	history := make([]PastMessage, len(messages))
	for i, message := range messages {
		history[i].Message = message
	}
	return history
}

// Portable returns a history in no provider's form.
func Portable(history []PastMessage) (messages []v1alpha1.Message) {
	for _, past := range history {
		messages = append(messages, past.Message)
	}
	return messages
}

// portableID is what every provider takes as a call's id.
var portableID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// Tidy readies a history for any provider: no empty message, and each call with an id of its own.
func Tidy(history []PastMessage) []PastMessage {
	var tidy []PastMessage
	taken, seen, n := idsIn(history), map[string]bool{}, 0
	for _, message := range history {
		if message.User != "" {
			tidy = append(tidy, PastMessage{Message: v1alpha1.Message{User: message.User}})
		}
		calls := slices.Clone(message.Calls)
		for i := range calls {
			if id := &calls[i].ID; seen[*id] || !portableID.MatchString(*id) {
				for ; taken[*id]; n++ {
					*id = fmt.Sprintf("past_%d", n)
				}
			}
			taken[calls[i].ID], seen[calls[i].ID] = true, true
		}
		if message.Text != "" || len(calls) > 0 {
			message.Message = v1alpha1.Message{Text: message.Text, Calls: calls}
			tidy = append(tidy, message)
		}
	}
	return tidy
}

func idsIn(history []PastMessage) map[string]bool {
	ids := map[string]bool{}
	for _, message := range history {
		for _, call := range message.Calls {
			ids[call.ID] = true
		}
	}
	return ids
}

// Answered reports whether any of a turn's calls has its result.
func (t *Turn) Answered() bool {
	return slices.ContainsFunc(t.Steps, func(step *Step) bool { return step.Result != nil })
}

// CountMessages counts the prompt, each reply, and each turn's results as one.
func (c *Conversation) CountMessages() int32 {
	count := int32(1)
	for _, turn := range c.Turns {
		if count++; turn.Answered() {
			count++
		}
	}
	return count
}

// Usage sums the tokens of every turn that reported them.
func (c *Conversation) Usage() Usage {
	usages := []*Usage{{}}
	for _, turn := range c.Turns {
		usages = append(usages, turn.Usage)
	}
	return *SumUsage(usages)
}

// SumUsage returns nil if no usage is known.
func SumUsage(usages []*Usage) (total *Usage) {
	for _, usage := range usages {
		if usage == nil {
			continue
		}
		if total == nil {
			total = &Usage{}
		}
		total.Input += usage.Input
		total.Output += usage.Output
		total.CachedInput += usage.CachedInput
		total.CacheCreation += usage.CacheCreation
	}
	return total
}
