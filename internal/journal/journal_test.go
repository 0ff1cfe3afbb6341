package journal

import (
	"bytes"
	"compress/gzip"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// Whatever an entry holds is refused, or reads the same when it is written again.
func FuzzSegment(f *testing.F) {
	f.Add([]byte(`{"start":{"tools":[{"name":"shop.refund","alias":"refund"}]}}
{"reply":{"text":"é","calls":[{"id":"1","alias":"refund","args":"{}"}]}}
{"claim":{"turn":1,"call":1}}
{"result":{"turn":1,"call":1,"outcome":"Succeeded","text":"done"}}
`))
	f.Fuzz(func(t *testing.T, lines []byte) {
		g := NewWithT(t)
		read := func(entry []byte) ([]v1alpha1.Message, error) {
			log, run := &store.Memory{}, &v1alpha1.AgentRun{}
			g.Expect(log.Append(t.Context(), StreamOf(run), store.Position{}, entry)).Error().NotTo(HaveOccurred())
			j := New(log, run)
			err := j.CatchUp(t.Context(), 1)
			return transcript.Portable(j.Messages("prompt", 0)), err
		}
		_, _ = read(lines) // not gzip, which must not panic
		var zipped bytes.Buffer
		writer := compressors.Get().(*gzip.Writer)
		defer compressors.Put(writer)
		writer.Reset(&zipped)
		_, _ = writer.Write(lines)
		g.Expect(writer.Close()).To(Succeed())
		data := zipped.Bytes()
		whole, err := read(data)
		if err != nil {
			return
		}
		records, _, _ := decode(data)
		again, _, err := encode(records)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(read(again)).To(Equal(whole))
	})
}
