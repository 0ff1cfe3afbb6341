package framework

import (
	"bytes"
	"encoding/json"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// storedPrefix starts the etcd keys of all our objects.
const storedPrefix = "/registry/holdpoint.dev/"

type etcdEntry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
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
	for _, entry := range w.askEtcd("range", etcdEntry{Key: []byte(storedPrefix), RangeEnd: []byte(storedPrefix + "~")}) {
		if bytes.Contains(entry.Key, []byte(w.Namespace)) {
			stored[string(entry.Key)] = entry.Value
		}
	}
	return stored
}

// Store puts an object in etcd, past admission, as if an earlier release had left it there.
func (c *Cluster) Store(key string, object json.RawMessage) {
	c.askEtcd("put", etcdEntry{Key: []byte(key), Value: object})
}
