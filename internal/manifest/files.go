package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/sjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Document is one object in a file.
type Document struct {
	metav1.TypeMeta
	// Where is the file, and the document's number if it is not the first.
	Where string
	JSON  []byte
}

// Split reads the objects in YAML or JSON text with kubectl's decoder. A list gives
// its items, and a document that is not a mapping gives nothing.
func Split(name string, reader io.Reader) ([]Document, error) {
	text, err := io.ReadAll(transform.NewReader(reader, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if err := findSlip(text); err != nil {
		return nil, fmt.Errorf("%s is not valid YAML: %w", name, err)
	}
	const sniffBytes = 4096 // as kubectl has it
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), sniffBytes)
	var documents []Document
	for number := 1; ; number++ {
		where := name
		if number > 1 {
			where = fmt.Sprintf("%s, document %d", name, number)
		}
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			err = findRepeatedName(raw)
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not valid YAML: %s", where, explain(err, text))
		}
		documents = appendObjects(documents, where, raw, metav1.TypeMeta{})
	}
}

// appendObjects gives an object with no kind the type in implied, as the items of a typed list have none.
func appendObjects(documents []Document, where string, raw []byte, implied metav1.TypeMeta) []Document {
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Items           []json.RawMessage `json:"items"`
	}
	if !bytes.HasPrefix(raw, []byte("{")) {
		return documents
	}
	_ = utiljson.Unmarshal(raw, &head) // a file of another sort may use these keys for anything
	if head.Kind == "" && implied.Kind != "" {
		head.TypeMeta = implied
		raw, _ = sjson.SetBytes(raw, "kind", implied.Kind) // the paths are sound
		raw, _ = sjson.SetBytes(raw, "apiVersion", implied.APIVersion)
	}
	itemKind, isList := strings.CutSuffix(head.Kind, "List")
	if !isList {
		return append(documents, Document{TypeMeta: head.TypeMeta, Where: where, JSON: raw})
	}
	for i, item := range head.Items {
		documents = appendObjects(documents, fmt.Sprintf("%s, items[%d]", where, i), item, metav1.TypeMeta{APIVersion: head.APIVersion, Kind: itemKind})
	}
	return documents
}

// ReadPaths reads files, "-" for stdin, and the YAML and JSON files anywhere
// below folders, hidden ones aside. A file that is reached twice is read once.
func ReadPaths(paths []string, stdin io.Reader) ([]Document, error) {
	w := walker{seen: map[string]bool{}}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = w.split("standard input", stdin)
		} else {
			err = w.walk(path, true)
		}
		if err != nil {
			return nil, err
		}
	}
	return w.documents, nil
}

type walker struct {
	seen      map[string]bool
	documents []Document
}

func (w *walker) walk(path string, named bool) error {
	wanted := named || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	if !wanted && (err != nil || !info.IsDir()) {
		return nil //nolint:nilerr // a broken link that names no manifest
	} else if err != nil {
		return err
	}
	if absolute, err := filepath.Abs(path); err == nil {
		if actual, err := filepath.EvalSymlinks(absolute); err == nil {
			if w.seen[actual] {
				return nil
			}
			w.seen[actual] = true
		}
	}
	if !info.IsDir() {
		text, err := os.ReadFile(path) //nolint:gosec // the user named it
		if err != nil {
			return err
		}
		return w.split(path, bytes.NewReader(text))
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "node_modules" {
			err = w.walk(filepath.Join(path, entry.Name()), false)
		}
	}
	return err
}

func (w *walker) split(name string, text io.Reader) error {
	documents, err := Split(name, text)
	w.documents = append(w.documents, documents...)
	return err
}
