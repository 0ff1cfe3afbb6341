package manifest_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/manifest"
)

func split(text string) (objects []string, err error) {
	documents, err := manifest.Split("file", strings.NewReader(text))
	for _, document := range documents {
		objects = append(objects, document.Kind+" "+string(document.JSON))
	}
	return objects, err
}

func TestFilesAreReadAsKubectlReadsThem(t *testing.T) {
	for text, want := range map[string][]string{
		`{"kind":"A"} {"kind":"B"}` + "\n" + `{"kind":"C"}`:    {`A {"kind":"A"}`, `B {"kind":"B"}`, `C {"kind":"C"}`},
		"kind: AList\napiVersion: v\nitems:\n- spec: 1\n":      {`A {"spec":1,"kind":"A","apiVersion":"v"}`},
		"kind: A\nbase: &b {x: 1}\nspec:\n  <<: *b\n  x: 2\n":  {`A {"base":{"x":1},"kind":"A","spec":{"x":2}}`},
		`{"kind":"A","spec":"a\/b \ud83d\ude00"}`:              {`A {"kind":"A","spec":"a\/b \ud83d\ude00"}`},
		"{\n\t\"kind\": \"A\"\n}":                              {"A {\n\t\"kind\": \"A\"\n}"},
		"{kind: A}\n---\n# nothing\n---\r\nkind: B\r\n":        {`A {"kind":"A"}`, `B {"kind":"B"}`},
		"kind: A\ntext: |\n  Note:\u00a0this\n  \tand a tab\n": {"A {\"kind\":\"A\",\"text\":\"Note:\u00a0this\\n\\tand a tab\\n\"}"},
	} {
		NewWithT(t).Expect(split(text)).To(Equal(want), text)
	}
}

func TestASlipIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"kind: A\nspec:\n  x: 1\n  x: 2\n":              `"x" already set`,
		`{"kind":"A"} {"kind":"B","x":"\/","x":2}`:      `"x"`,
		"kind: A\r---\rkind: B\r":                       "carriage return",
		"kind: A\nspec:\n\tx: 1\n":                      "line 3 of the file is indented with a tab",
		"kind: A\nspec:\n  x:\u00a01\n  y: 2\n":         "no-break space",
		"kind: A\nmetadata:\n  name:\u00a0a\n":          "no-break space",
		"kind: A\nspec:\n\u00a0\u00a0x: 1\n":            "no-break space",
		"kind: A\nspec:\n  rules:\n  - when\u00a0: 1\n": "no-break space",
	} {
		NewWithT(t).Expect(split(text)).Error().To(MatchError(ContainSubstring(want)), text)
	}
}
