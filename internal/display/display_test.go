package display_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/seeded"
)

var anyText = rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\x1b\r\n\t\u202e\u200d\ufe0f\U000e0041\"\\=;👩"))))

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"naïve <b> & 日本語 👩‍🚀 ❤️":  "naïve <b> & 日本語 👩‍🚀 ❤️",
		"a\x1b[2J\r\n\u009b":      `a\u001b[2J\r\n\u009b`,
		"abc\u202egpj.exe":        `abc\u202egpj.exe`,
		"pay\u200dpal\u3164":      `pay\u200dpal\u3164`,
		"😀\ufe0f\ufe0f\U000e0041": "😀\ufe0f" + `\ufe0f\U000e0041`,
		"bad\xff":                 "bad\ufffd",
	} {
		NewWithT(t).Expect(display.Line(text)).To(Equal(want))
	}
}

func TestTextIsAlwaysInert(t *testing.T) {
	active := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }
	seeded.Check(t, func(t *rapid.T) {
		g, text := NewWithT(t), anyText.Draw(t, "text")
		g.Expect(strings.ContainsFunc(display.Line(text), active)).To(BeFalse())
		g.Expect(display.Line(display.Line(text))).To(Equal(display.Line(text)))
		g.Expect(display.Cell(text)).NotTo(MatchRegexp(`(^|;)[ "]*[=+\-@]`))

		summary := display.Summary(text, 12)
		g.Expect(utf8.RuneCountInString(summary)).To(BeNumerically("<=", 12))
		g.Expect(summary).To(Or(Equal(display.Line(text)), HaveSuffix("(cut)")))
		g.Expect(display.Line(summary)).To(Equal(summary))

		encoded, _ := json.Marshal(text)
		var decoded string
		g.Expect(json.Unmarshal([]byte(display.JSON(encoded)), &decoded)).To(Succeed())
		g.Expect(decoded).To(Equal(text))
		g.Expect(strings.ContainsFunc(display.JSON(encoded), active)).To(BeFalse())
	})
}

func TestArgs(t *testing.T) {
	g := NewWithT(t)
	g.Expect(display.Args(`{"z":1.10,"n":"5000","a b":{"list":[null,{}],"empty":""},"file":"one\nRequester: bob\n","end":"x\n"}`, "")).To(Equal(`z: 1.10
n: "5000"
"a b":
  list:
    [0]: null
    [1]: {}
  empty: ""
file:
  | one
  | Requester: bob
  | ` + `
end: "x\n"
`))
	g.Expect(display.Args(`{}`, "")).To(Equal("(none)\n"))
	g.Expect(display.Args(`{"a":`, "")).To(Equal(`(not a JSON object): "{\"a\":"` + "\n"))
}

func TestRedact(t *testing.T) {
	g := NewWithT(t)
	masked, scrubber := display.Redact(`{"note":"pin", "x":[{"PIN": 1.50}], "card": {"number":"4111"}}`, []string{"pin", "card"})
	g.Expect(masked).To(Equal(`{"note":"pin", "x":[{"PIN": "[redacted]"}], "card": "[redacted]"}`))
	g.Expect(scrubber.Scrub("number 4111, pin 1.5")).To(Equal("number [redacted], pin [redacted]"))
	masked, _ = display.Redact(`{"card":"41`, []string{"card"})
	g.Expect(masked).To(Equal("[redacted]"))

	seeded.Check(t, func(t *rapid.T) {
		secret := "s3cret" + anyText.Draw(t, "secret")
		args, _ := json.Marshal(map[string]any{"outer": []any{map[string]string{"key": secret}}})
		masked, scrubber := display.Redact(string(args), []string{"key"})
		title := display.Summary("Use "+secret, rapid.IntRange(17, 40).Draw(t, "limit"))
		NewWithT(t).Expect(masked + scrubber.Scrub(title) + scrubber.Scrub(secret)).NotTo(ContainSubstring("s3cret"))
	})
}

func TestSpan(t *testing.T) {
	for span, want := range map[time.Duration]string{-time.Second: "0s", 61 * time.Second: "1m1s", 24 * time.Hour: "24h0m", 50 * time.Hour: "2d2h"} {
		NewWithT(t).Expect(display.Span(span)).To(Equal(want))
	}
}

func TestARedactedValueIsMaskedInOtherArgumentsToo(t *testing.T) {
	masked, _ := display.Redact(`{"password":"p@ss/word", "url": "pg://app:p%40ss%2Fword@db", "note":["use p@ss\/word"],"pin":4711,"n":14711,"to":"bob"}`, []string{"password", "pin"})
	NewWithT(t).Expect(masked).To(Equal(`{"password":"[redacted]", "url": "pg://app:[redacted]@db", "note":["use [redacted]"],"pin":"[redacted]","n":"1[redacted]","to":"bob"}`))
}
