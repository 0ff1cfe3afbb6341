package display

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mask stands in for a value that must not be shown.
const Mask = "[redacted]"

// Scrubber masks known values wherever they turn up in other text.
type Scrubber struct {
	forms    []string
	replacer *strings.Replacer
}

// NewScrubber masks each of values, both as it is and as a message would quote it.
func NewScrubber(values ...string) Scrubber {
	var forms []string
	for _, value := range values {
		if strings.TrimSpace(value) == "" {
			continue
		}
		inJSON, _ := jsontext.AppendQuote(nil, value) // invalid UTF-8 is replaced, as a writer would
		forms = append(forms, value, Line(value), unquoted(string(inJSON)), unquoted(strconv.Quote(value)))
	}
	if len(forms) == 0 {
		return Scrubber{}
	}
	// Longest first, so that a value is not left half masked by a shorter one.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	forms = slices.Compact(forms)
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Mask)
	}
	return Scrubber{forms, strings.NewReplacer(pairs...)}
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// Scrub masks the values in text.
func (s Scrubber) Scrub(text string) string {
	if s.replacer == nil {
		return text
	}
	if slices.ContainsFunc(s.forms, func(form string) bool { return strings.Contains(text, form) }) { // far quicker than replacing
		text = s.replacer.Replace(text)
	}
	kept, wasCut := strings.CutSuffix(text, cutMark)
	if !wasCut {
		return text
	}
	// Clip may have left the first part of a value.
	for start := range kept {
		if slices.ContainsFunc(s.forms, func(form string) bool { return strings.HasPrefix(form, kept[start:]) }) {
			return kept[:start] + Mask + cutMark
		}
	}
	return text
}

// Redact masks the named arguments, at any depth and in any letter case. The
// Scrubber masks their values in titles, reasons and errors. Arguments that
// cannot be read are masked whole.
func Redact(args string, names []string) (string, Scrubber) {
	if len(names) == 0 || args == "" {
		return args, Scrubber{}
	}
	if value := jsontext.Value(args); value.Kind() != '{' || !value.IsValid() {
		return Mask, Scrubber{}
	}
	var (
		masked  strings.Builder
		copied  int
		secrets []string
	)
	decoder := jsontext.NewDecoder(strings.NewReader(args))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		if !atName(decoder) || !containsFold(names, token.String()) {
			continue
		}
		value, _ := decoder.ReadValue() // the text is valid
		end := int(decoder.InputOffset())
		masked.WriteString(args[copied : end-len(value)])
		masked.WriteString(`"` + Mask + `"`)
		copied = end
		secrets = append(secrets, scalars(string(value))...)
	}
	secrets = withEncodings(secrets)
	return maskElsewhere(masked.String()+args[copied:], secrets), NewScrubber(secrets...)
}

// withEncodings adds how each secret is spelt in a URL.
func withEncodings(secrets []string) []string {
	all := slices.Clone(secrets)
	for _, secret := range secrets {
		all = append(all, url.QueryEscape(secret), url.PathEscape(secret), strings.TrimPrefix(url.UserPassword("", secret).String(), ":"))
	}
	return all
}

// maskElsewhere masks secrets that are also part of other arguments, as a password is of a connection URL.
// A secret of a character or two is left there, since masking it would garble the rest and hide nothing.
func maskElsewhere(args string, secrets []string) string {
	const shortest = 3
	scrubber := NewScrubber(slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return len(secret) < shortest })...)
	if scrubber.replacer == nil {
		return args
	}
	var masked strings.Builder
	copied := 0
	decoder := jsontext.NewDecoder(strings.NewReader(args))
	for {
		start := int(decoder.InputOffset())
		token, err := decoder.ReadToken()
		if err != nil {
			return masked.String() + args[copied:]
		}
		text := token.String()
		if kind := token.Kind(); (kind != '"' && kind != '0') || atName(decoder) || text == Mask || scrubber.Scrub(text) == text {
			continue
		}
		start += strings.IndexAny(args[start:], `"-0123456789`) // past the separators before the token
		quoted, _ := jsontext.AppendQuote(nil, scrubber.Scrub(text))
		masked.WriteString(args[copied:start])
		masked.Write(quoted)
		copied = int(decoder.InputOffset())
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// atName reports whether the token just read was an object's key.
func atName(decoder *jsontext.Decoder) bool {
	kind, tokens := decoder.StackIndex(decoder.StackDepth())
	return kind == '{' && tokens%2 == 1
}

// scalars lists the strings and numbers in a JSON value.
func scalars(value string) []string {
	var found []string
	decoder := jsontext.NewDecoder(strings.NewReader(value))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		switch {
		case token.Kind() == '"' && !atName(decoder):
			found = append(found, token.String())
		case token.Kind() == '0':
			// A rule's expression prints 1.10 as 1.1.
			number, _ := strconv.ParseFloat(token.String(), 64)
			found = append(found, token.String(), strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	return found
}
