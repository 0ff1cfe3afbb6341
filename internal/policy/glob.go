package policy

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

var globAlphabet = regexp.MustCompile(`^[A-Za-z0-9_./:*?\[\]^-]+$`)

// CheckGlob refuses a glob that is malformed or could fit no tool's name.
func CheckGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || !globAlphabet.MatchString(glob) {
		return errors.New("not a glob: write a tool's name, in which * is any text, ? is one character " +
			"and [a-z] is one of a range; list alternatives one by one")
	}
	return nil
}

// Match reports whether a checked glob fits a name.
func Match(glob, name string) bool { return compileGlob(glob).match(name) }

// MatchAny reports whether one of the globs fits a name.
func MatchAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return Match(glob, name) })
}

// Unmatched lists, once each, the globs that fit none of the names.
func Unmatched(globs, names []string) []string {
	var unmatched []string
	for _, source := range slices.Compact(slices.Sorted(slices.Values(globs))) {
		// No server lists sub-agents, or the tools that callers run themselves.
		if server, _ := v1alpha1.SplitTool(source); server != v1alpha1.LocalServer && server != v1alpha1.AgentServer && !slices.ContainsFunc(names, compileGlob(source).match) {
			unmatched = append(unmatched, source)
		}
	}
	return unmatched
}

// glob keeps its fixed ends apart, which rules out most names without a search.
type glob struct {
	source, prefix, suffix string
	literal                bool
}

func compileGlob(source string) glob {
	first := strings.IndexAny(source, "*?[")
	if first < 0 {
		return glob{source: source, literal: true}
	}
	return glob{source: source, prefix: source[:first], suffix: source[strings.LastIndexAny(source, "*?]")+1:]}
}

func (g glob) match(name string) bool {
	if g.literal {
		return g.source == name
	}
	if !strings.HasPrefix(name, g.prefix) || !strings.HasSuffix(name, g.suffix) {
		return false
	}
	// path.Match stops * at a slash, which would let a/b slip past a rule for *.
	matched, _ := path.Match(strings.ReplaceAll(g.source, "/", " "), strings.ReplaceAll(name, "/", " "))
	return matched
}
