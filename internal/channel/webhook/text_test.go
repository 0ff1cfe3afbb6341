package webhook

import (
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/seeded"
)

func TestACommandReadsTheSameInAnyCaseAndSpacing(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z0-9]([a-z0-9.-]{0,20}[a-z0-9])?`).Draw(t, "name")
		gap := func(least int) string {
			return rapid.StringOfN(rapid.SampledFrom([]rune(" \t\r\n\u00a0\u2003")), least, 3, -1).Draw(t, "gap")
		}
		verb := rapid.StringMatching(`[aA][pP][pP][rR][oO][vV][eE]`).Draw(t, "verb")
		text := gap(0) + verb + gap(1) + "Team-A" + gap(0) + "/" + gap(0) + strings.ToUpper(name) + gap(0)
		if reply, ok := ParseText(text); !ok || reply.Verdict != v1alpha1.Approve || reply.Request != "team-a/"+name {
			t.Fatalf("%q gave %+v, %v", text, reply, ok)
		}
	})
}

func FuzzParseText(f *testing.F) {
	for _, text := range []string{
		"yes", "approve a/b", "do not approve a/b", "approve a/b?", "approve a/b\nnot really", "reject a/b too much", "answer a/b x=1; y=2", "approve a/b c/d",
	} {
		f.Add(text)
	}
	questions := []v1alpha1.Question{{ID: "x", Choices: []v1alpha1.Choice{{Label: "One", Value: "1"}}}, {ID: "y"}}
	f.Fuzz(func(t *testing.T, text string) {
		reply, ok := ParseText(text)
		if ok && reply.Answers != nil && len(reply.Answers(questions))*len(reply.Answers(questions[:1])) == 0 {
			t.Fatalf("%q is an answer with nothing in it", text)
		}
		words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' })
		if ok && reply.Verdict == v1alpha1.Approve && !strings.EqualFold(strings.Join(words, ""), "approve"+reply.Request) {
			t.Fatalf("%q approves, and holds more than the command", text)
		}
	})
}
