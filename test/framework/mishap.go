package framework

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Mishap is what a bad network does to one request.
type Mishap int

// The mishaps.
const (
	Unharmed Mishap = iota
	RequestDropped
	ReplyDropped
	RequestDelayed
	ReplyDelayed
	Duplicated
)

// Disturb sets what picks each request's mishap. With nil, there are none.
func (p *Proxy) Disturb(pick func() Mishap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mishap = pick
}

func (p *Proxy) pass(w http.ResponseWriter, r *http.Request, body []byte) {
	const delay = 400 * time.Millisecond
	p.mu.Lock()
	pick := p.mishap
	p.mu.Unlock()
	if r.URL.Query().Has("watch") {
		w = lossyWatch{w, path.Base(r.URL.Path), &p.blindTo}
	}
	mishap := Unharmed
	if pick != nil && !r.URL.Query().Has("watch") {
		mishap = pick()
	}
	if mishap == ReplyDropped || mishap == Duplicated {
		p.next.ServeHTTP(httptest.NewRecorder(), r)
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	switch mishap {
	case RequestDropped, ReplyDropped:
		panic(http.ErrAbortHandler)
	case RequestDelayed:
		time.Sleep(delay)
	case ReplyDelayed:
		reply := httptest.NewRecorder()
		p.next.ServeHTTP(reply, r)
		time.Sleep(delay)
		replay(w, reply)
		return
	}
	p.next.ServeHTTP(w, r)
}

// BlindTo loses all news of a resource, as a watch that is down and then lists afresh can. Seeing again takes a restart.
func (m *Manager) BlindTo(resource string) (see func()) {
	m.Proxy.blindTo.Store(resource)
	see = sync.OnceFunc(func() {
		m.Proxy.blindTo.Store("")
		m.Restart()
	})
	DeferCleanup(see)
	return see
}

type lossyWatch struct {
	http.ResponseWriter
	resource string
	blindTo  *atomic.Value
}

func (l lossyWatch) Write(events []byte) (int, error) {
	if l.blindTo.Load() == l.resource {
		return len(events), nil
	}
	return l.ResponseWriter.Write(events)
}

func (l lossyWatch) Unwrap() http.ResponseWriter { return l.ResponseWriter }

func replay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// RestartAPIServer stops the API server, and starts it again on the same etcd.
func (c *Cluster) RestartAPIServer() {
	server := c.env.ControlPlane.GetAPIServer()
	Expect(server.Stop()).To(Succeed())
	Expect(server.Start()).To(Succeed())
}
