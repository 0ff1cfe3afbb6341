package framework

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// recordsIn returns the JSON lines of a segment, or "" if its data is not a whole entry of records.
func recordsIn(segment v1alpha1.RunJournal) string {
	reader, err := gzip.NewReader(bytes.NewReader(segment.Spec.Data))
	if err != nil {
		return ""
	}
	lines, err := io.ReadAll(reader)
	if err != nil {
		return ""
	}
	return string(lines)
}

// Stores fits a manager's write of a record of some kind, such as "claim", to any log of the world's.
// Each of parts must be in the write's records, or in the name of its segment.
func (w *World) Stores(kind string, parts ...string) func(Request) bool {
	return func(r Request) bool {
		var segment v1alpha1.RunJournal
		if !Sent(http.MethodPost, w.Namespace+"/runjournals")(r) || json.Unmarshal([]byte(r.Body), &segment) != nil {
			return false
		}
		text := segment.Name + recordsIn(segment)
		return strings.Contains(text, `"`+kind+`":{`) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	}
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)

func moveBack(text []byte, by time.Duration) []byte {
	return timestamp.ReplaceAllFunc(text, func(stamp []byte) []byte {
		const seconds = "2006-01-02T15:04:05"
		at, err := time.Parse(seconds, string(stamp[:len(seconds)]))
		Expect(err).NotTo(HaveOccurred())
		return append([]byte(at.Add(-by).Format(seconds)), stamp[len(seconds):]...)
	})
}

// PassTime restarts the manager with every stored time of the world moved back, as if that long had gone by.
func (w *World) PassTime(duration time.Duration) {
	GinkgoHelper()
	w.Manager.Kill()
	for key, object := range w.Stored() {
		var segment v1alpha1.RunJournal
		if strings.Contains(key, "/runjournals/") && json.Unmarshal(object, &segment) == nil && recordsIn(segment) != "" {
			var data bytes.Buffer
			writer := gzip.NewWriter(&data)
			Expect(writer.Write(moveBack([]byte(recordsIn(segment)), duration))).Error().NotTo(HaveOccurred())
			Expect(writer.Close()).To(Succeed())
			segment.Spec.Data = data.Bytes()
			object, _ = json.Marshal(segment) // it came from JSON
		}
		w.Store(key, moveBack(object, duration))
	}
	w.Manager.Start()
}
