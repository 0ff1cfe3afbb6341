package framework

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// storedPrefix starts the etcd keys of all our objects.
const storedPrefix = "/registry/holdpoint.dev/"

type etcdEntry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
	KeysOnly bool   `json:"keys_only,omitempty"`
	Limit    int    `json:"limit,omitempty"`
}

func (c *Cluster) askEtcd(verb string, request etcdEntry) []etcdEntry {
	GinkgoHelper()
	body, _ := json.Marshal(request)
	response, err := http.Post(c.env.ControlPlane.Etcd.URL.String()+"/v3/kv/"+verb, "application/json", bytes.NewReader(body)) //nolint:noctx // the spec bounds it
	Expect(response, err).To(HaveHTTPStatus(http.StatusOK))
	defer response.Body.Close()
	var reply struct{ Kvs []etcdEntry }
	Expect(json.NewDecoder(response.Body).Decode(&reply)).To(Succeed())
	return reply.Kvs
}

// Stored gives the objects whose key holds the world's name, exactly as etcd has them, by key.
func (w *World) Stored() map[string]json.RawMessage {
	stored := map[string]json.RawMessage{}
	// One answer holds 4 MiB, and other specs leave far more than that.
	page := etcdEntry{Key: []byte(storedPrefix), RangeEnd: []byte(storedPrefix + "~"), KeysOnly: true, Limit: 5000}
	for keys := w.askEtcd("range", page); len(keys) > 0; keys = w.askEtcd("range", page) {
		for _, entry := range keys {
			page.Key = slices.Concat(entry.Key, []byte{0})
			if !bytes.Contains(entry.Key, []byte(w.Namespace)) {
				continue
			}
			for _, found := range w.askEtcd("range", etcdEntry{Key: entry.Key}) {
				stored[string(found.Key)] = found.Value
			}
		}
	}
	return stored
}

// Store puts an object in etcd, past admission, as if an earlier release had left it there.
func (c *Cluster) Store(key string, object json.RawMessage) {
	c.askEtcd("put", etcdEntry{Key: []byte(key), Value: object})
}
