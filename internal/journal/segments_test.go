package journal

import (
	"bytes"
	"compress/gzip"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Whatever a segment holds is refused, or reads the same whole, in two parts, and written again.
func FuzzSegment(f *testing.F) {
	f.Add([]byte(`{"start":{"tools":[{"name":"shop.refund","alias":"refund"}]}}
{"reply":{"text":"é","calls":[{"id":"1","alias":"refund","args":"{}"}]}}
{"claim":{"turn":1,"call":1}}
{"result":{"turn":1,"call":1,"outcome":"Succeeded","text":"done"}}
`), uint(20))
	f.Fuzz(func(t *testing.T, lines []byte, cut uint) {
		g := NewWithT(t)
		read := func(parts ...v1alpha1.RunJournalSpec) (messages []v1alpha1.Message, err error) {
			j := New(nil, &v1alpha1.AgentRun{})
			for _, part := range parts {
				err = j.absorb(part)
			}
			return j.Messages("prompt"), err
		}
		_, _ = read(v1alpha1.RunJournalSpec{Data: lines}) // not gzip, which must not panic
		var zipped bytes.Buffer
		writer := compressors.Get().(*gzip.Writer)
		defer compressors.Put(writer)
		writer.Reset(&zipped)
		_, _ = writer.Write(lines)
		g.Expect(writer.Close()).To(Succeed())
		data := zipped.Bytes()
		whole, err := read(v1alpha1.RunJournalSpec{Data: data})
		if err != nil {
			return
		}
		cut %= uint(len(data))
		abandoned := v1alpha1.RunJournalSpec{Data: lines, More: true}
		g.Expect(read(abandoned, v1alpha1.RunJournalSpec{Data: data[:cut], More: true}, v1alpha1.RunJournalSpec{Part: 1, Data: data[cut:]})).To(Equal(whole))
		records, _, _ := decode(data)
		again, _, err := encode(records)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(read(v1alpha1.RunJournalSpec{Data: again})).To(Equal(whole))
	})
}
