package audit

import (
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Redactor masks the arguments that rules name, in all entries about one call.
type Redactor struct {
	display.Scrubber
	args   string
	masked bool
}

// NewRedactor reads a call's arguments once.
func NewRedactor(args string, names []string) Redactor {
	masked, scrubber := display.Redact(args, names)
	return Redactor{Scrubber: scrubber, args: masked, masked: masked != args}
}

// Args gives the arguments, masked.
func (r Redactor) Args() string { return r.args }

// Apply fills in an entry's arguments, and masks their values in its other text.
func (r Redactor) Apply(entry Entry) Entry {
	entry.Args, entry.Title, entry.Reason = r.args, r.Scrub(entry.Title), r.Scrub(entry.Reason)
	if r.masked {
		entry.Digest = ""
		// An error can quote a value in any spelling, or a part of it.
		if entry.Result == string(transcript.Invalid) || entry.Result == string(transcript.Failed) {
			entry.Reason = display.Mask
		}
	}
	return entry
}
