package journal

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"sync"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// A gzip writer takes far longer to make than to use.
var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only on a bad level
	return writer
}}

// encode returns records as one entry in format 1, and their size before compression.
func encode(records []transcript.Record) (data []byte, size int, err error) {
	var lines, compressed bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, record := range records {
		if err := encoder.Encode(record); err != nil {
			return nil, 0, err
		}
	}
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&compressed)
	if _, err := writer.Write(lines.Bytes()); err != nil {
		return nil, 0, err
	}
	if err := writer.Close(); err != nil {
		return nil, 0, err
	}
	return compressed.Bytes(), lines.Len(), nil
}

func decode(data []byte) (records []transcript.Record, size int, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, 0, err
	}
	lines, err := io.ReadAll(io.LimitReader(reader, v1alpha1.MaxJournalBytes))
	if err != nil {
		return nil, 0, err
	}
	for line := range bytes.Lines(lines) {
		var record transcript.Record
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, 0, err
		}
		records = append(records, record)
	}
	return records, len(lines), nil
}
