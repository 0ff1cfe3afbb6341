// Package display turns text that a model, tool or user controls into text
// that shows what it holds and does nothing.
package display

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line makes text safe for one line of a terminal, table or message. Line
// breaks, escape sequences, direction overrides and invisible characters become
// visible escapes.
func Line(text string) string { return escape(text, "", goEscape) }

// Text is Line for text that may keep its line breaks and tabs.
func Text(text string) string { return escape(text, "\n\t", goEscape) }

// JSON escapes the same characters in encoded JSON, whose meaning stays the same.
func JSON(encoded []byte) string { return escape(string(encoded), "\n\t\r", jsonEscape) }

// Indent is Text with a prefix on every line, so that none can pass for ours.
func Indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(Text(text), "\n", "\n"+prefix)
}

// Quote is Line in double quotes, with the text's own quotes and backslashes escaped.
func Quote(text string) string {
	return `"` + Line(quoteEscaper.Replace(text)) + `"`
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

const cutMark = "… (cut)"

// Clip shortens text to at most limit characters, and says so if it did.
func Clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	keep := limit - utf8.RuneCountInString(cutMark)
	for offset := range text {
		if keep <= 0 {
			return text[:offset] + cutMark
		}
		keep--
	}
	return text
}

// Summary is Line and Clip together.
func Summary(text string, limit int) string { return Clip(Line(Clip(text, limit)), limit) }

// formulaStart also looks behind a semicolon, where some locales' spreadsheets start a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([\p{Z}"]*[=+\-@＝＋－＠])`)

// Cell makes text safe for a CSV cell, which a spreadsheet would otherwise run
// as a formula if it began like one.
func Cell(text string) string { return formulaStart.ReplaceAllString(Line(text), "$1'$2") }

var chatMarkup = regexp.MustCompile("(?i)[<`@]|://|www\\.")

// Chat makes text inert in a chat whose markup is not known, inside a block of code: it cannot end the block, mention anyone or hold a link.
func Chat(text string) string {
	return chatMarkup.ReplaceAllStringFunc(text, func(markup string) string {
		switch markup {
		case "<", "`":
			return jsonEscape(rune(markup[0]))
		case "@":
			return "[@]"
		case "://":
			return "[:]//"
		}
		return markup[:len(markup)-1] + "[.]"
	})
}

// List joins words as a sentence does: "a, b or c".
func List(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

// Count writes a number with its noun: "1 tool", "2 tools".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Span writes a length of time in at most two units, rounded down.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d >= 2*day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Minute:
		return fmt.Sprintf("%dm%ds", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

func escape(text, keep string, spell func(rune) string) string {
	var out strings.Builder
	out.Grow(len(text))
	var previous rune
	for _, r := range text { // a byte that is not UTF-8 shows as U+FFFD
		if visible(r, previous) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
			previous = r
		} else {
			out.WriteString(spell(r))
			previous = 0
		}
	}
	return out.String()
}

func goEscape(r rune) string {
	if r == '\n' || r == '\r' || r == '\t' || r > 0xffff {
		return unquoted(strconv.QuoteRuneToASCII(r))
	}
	return jsonEscape(r)
}

func jsonEscape(r rune) string {
	var spelt string
	for _, unit := range utf16.AppendRune(nil, r) {
		spelt += fmt.Sprintf(`\u%04x`, unit)
	}
	return spelt
}

const (
	emojiStyle = '\ufe0f'
	joiner     = '\u200d'
)

// visible reports whether r shows. The two invisible characters that emoji are
// built with count only inside an emoji, where they cannot hide anything.
func visible(r, previous rune) bool {
	switch {
	case r < utf8.RuneSelf:
		return r >= ' ' && r != 0x7f
	case r == emojiStyle:
		return emoji(previous)
	case r == joiner:
		return emoji(previous) || previous == emojiStyle
	case unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
		return false
	}
	return unicode.IsGraphic(r) || emoji(r)
}

// emoji covers the whole emoji blocks, which fill faster than Go's tables do.
func emoji(r rune) bool { return unicode.Is(unicode.So, r) || (r >= 0x1f300 && r <= 0x1faff) }
