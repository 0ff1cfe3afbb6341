package policy

import (
	"cmp"
	"strings"

	"github.com/google/cel-go/common/types/ref"

	"github.com/holdpoint/holdpoint/internal/display"
)

// redaction finds the texts that rules compute from redacted arguments. An expression can respell a value
// in any way, so no search for the value would do. Each text is computed again from the masked arguments instead.
type redaction struct {
	maskedArgs ref.Val
	// replacements holds pairs: a computed text, and what stands in for it.
	replacements []string
}

func newRedaction(args Args, names []string) *redaction {
	masked, _ := display.Redact(args.Text, names)
	if masked == args.Text {
		return nil
	}
	parsed, _ := ParseArgs(masked) // with no value, every expression that reads an argument counts as redacted
	return &redaction{maskedArgs: jsonAdapter{}.NativeToValue(parsed.Value)}
}

func (v *variables) noteComputed(t text, result string) {
	if v.redaction == nil {
		return
	}
	maskedVars := *v
	maskedVars.args = v.redaction.maskedArgs
	masked, err := t.computed.eval(&maskedVars)
	if err != nil || masked == "" {
		masked = cmp.Or(t.fixed, display.Mask)
	}
	if masked != result {
		v.redaction.replacements = append(v.redaction.replacements, result, masked)
	}
}

// Redacted returns a text of the verdict's as it may be logged.
func (v Verdict) Redacted(text string) string {
	if v.redaction == nil {
		return text
	}
	return strings.NewReplacer(v.redaction.replacements...).Replace(text)
}
