package cli

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// readText gives text, or for "-" what standard input holds, up to just past the limit.
func (a *app) readText(text string) (string, error) {
	if text != "-" {
		return text, nil
	}
	decoded := transform.NewReader(a.in, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	read, err := io.ReadAll(io.LimitReader(decoded, v1alpha1.MaxTextBytes+1))
	if len(read) > v1alpha1.MaxTextBytes {
		return "", fmt.Errorf("standard input holds more than the limit of %d KiB", v1alpha1.MaxTextBytes>>10)
	}
	return string(read), err
}

// parsePairs reads KEY=VALUE arguments.
func parsePairs(pairs []string) (v1alpha1.Context, error) {
	var facts v1alpha1.Context
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("--with takes KEY=VALUE, and got %q", pair)
		}
		if facts == nil {
			facts = v1alpha1.Context{}
		}
		facts[key] = value
	}
	return facts, nil
}
