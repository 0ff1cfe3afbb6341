package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// This file finds what kubectl's decoder takes in silence, though the author meant something else.

const noBreakSpace = "\u00a0"

// findSlip looks for a repeated key, of which the last would win, and for a no-break space that has become part of a key.
func findSlip(text []byte) error {
	if bytes.Contains(text, []byte("\r---")) {
		return errors.New("its lines end in a carriage return alone, so only its first document would be read; save it with LF or CRLF")
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if err != nil {
			return nil //nolint:nilerr // the decoder reports it
		}
		var root yaml.Node
		_ = yaml.Unmarshal(document, &root) // as above
		if err := findSlipIn(&root, strings.Split(string(document), "\n")); err != nil {
			return err
		}
	}
}

var keyThenNoBreakSpace = regexp.MustCompile(`^[\s-]*[\w.-]+:` + noBreakSpace)

func findSlipIn(node *yaml.Node, lines []string) error {
	isPlainText := node.Kind == yaml.ScalarNode && node.Style == 0
	if isPlainText && node.Line <= len(lines) && keyThenNoBreakSpace.MatchString(lines[node.Line-1]) {
		return noBreakSpaceIn(lines[node.Line-1])
	}
	seen := map[string]bool{}
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey && child.Kind == yaml.ScalarNode && child.Value != "<<" {
			if child.Style == 0 && strings.Contains(child.Value, noBreakSpace) {
				return noBreakSpaceIn(child.Value)
			}
			if seen[child.Value] {
				return fmt.Errorf("line %d: key %q already set in map", child.Line, child.Value)
			}
			seen[child.Value] = true
		}
		if err := findSlipIn(child, lines); err != nil {
			return err
		}
	}
	return nil
}

func noBreakSpaceIn(text string) error {
	return fmt.Errorf("%q has a no-break space (U+00A0), as text copied from a web page may; type a plain space there", strings.Trim(text, " \r"))
}

// findRepeatedName is for a document that was JSON, which the decoder passes on as it is.
func findRepeatedName(raw []byte) error {
	value := jsontext.Value(bytes.Clone(raw))
	if err := value.Format(jsontext.AllowInvalidUTF8(true)); errors.Is(err, jsontext.ErrDuplicateName) {
		return errors.New(strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return nil
}

// explain puts a decoding error on one line, and names a likely cause that an editor does not show.
func explain(err error, text []byte) string {
	message := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: ")), " ")
	for i, line := range strings.Split(string(text), "\n") {
		indent := line[:len(line)-len(strings.TrimLeft(line, " \t"+noBreakSpace))]
		switch {
		case strings.Contains(indent, "\t"):
			return fmt.Sprintf("%s; line %d of the file is indented with a tab, and YAML takes only spaces", message, i+1)
		case strings.Contains(indent, noBreakSpace) || keyThenNoBreakSpace.MatchString(line):
			return fmt.Sprintf("%s; %v", message, noBreakSpaceIn(line))
		}
	}
	return message
}
