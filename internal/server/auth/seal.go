package auth

import (
	"bytes"
	"compress/flate"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"sync"
	"time"
)

// Sealer turns a value into text that only a replica can read or make, and only for the same purpose.
type Sealer struct{ aead cipher.AEAD }

type envelope struct {
	Expires time.Time       `json:"e"`
	Value   json.RawMessage `json:"v"`
}

// A long list of groups must fit in a cookie, and a packer takes far longer to make than to use.
var packers = sync.Pool{New: func() any {
	packer, _ := flate.NewWriter(nil, flate.BestCompression) // fails only on a bad level
	return packer
}}

// Seal gives text that Open takes for lifetime.
func (s Sealer) Seal(purpose string, value any, lifetime time.Duration) (string, error) {
	encoded, err := json.Marshal(value)
	var packed bytes.Buffer
	packer := packers.Get().(*flate.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	err = errors.Join(err, json.NewEncoder(packer).Encode(envelope{time.Now().Add(lifetime), encoded}), packer.Close())
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, packed.Bytes(), []byte(purpose))), err
}

// Open reads what Seal has made.
func (s Sealer) Open(purpose, text string, value any) bool {
	sealed, _ := base64.RawURLEncoding.DecodeString(text) // what is not ours fails to open
	packed, err := s.aead.Open(nil, nil, sealed, []byte(purpose))
	var e envelope
	return err == nil && json.NewDecoder(flate.NewReader(bytes.NewReader(packed))).Decode(&e) == nil &&
		time.Now().Before(e.Expires) && json.Unmarshal(e.Value, value) == nil
}
