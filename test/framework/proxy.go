package framework

import (
	"bytes"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

// Proxy stands between a manager and the API server. It lets a test count the
// manager's requests, and hold one so as to kill the manager at an exact point.
type Proxy struct {
	url  string
	next *httputil.ReverseProxy

	mu    sync.Mutex
	seen  []Request
	traps []*Trap
	// mishap, if set, picks what befalls each request.
	mishap func() Mishap
	// failing, if set, picks the requests that are answered with an error.
	failing atomic.Pointer[func(Request) bool]
	// blindTo names the resource whose watch loses its events.
	blindTo atomic.Value
	// frozen is held while no request is answered.
	frozen sync.RWMutex
}

// Request is one request of a manager's.
type Request struct{ Method, Path, Body string }

// Trap holds the first request that fits.
type Trap struct {
	fits func(Request) bool
	// stored lets the request reach the API server, and holds its reply.
	stored bool
	// Sprung is closed once the request is held.
	Sprung  chan struct{}
	outcome chan bool
	taken   bool
}

func newProxy(upstream *rest.Config) *Proxy {
	target, err := url.Parse(upstream.Host)
	Expect(err).NotTo(HaveOccurred())
	p := &Proxy{next: httputil.NewSingleHostReverseProxy(target)}
	p.next.FlushInterval, p.next.ErrorLog = -1, stdlog.New(io.Discard, "", 0)
	p.next.Transport, err = rest.TransportFor(upstream)
	Expect(err).NotTo(HaveOccurred())
	server := httptest.NewServer(p)
	DeferCleanup(func() {
		p.dropTraps()
		server.CloseClientConnections()
		server.Close()
	})
	p.url = server.URL
	return p
}

// Sent fits a request by its method, a part of its path, and parts of its body.
func Sent(method, path string, body ...string) func(Request) bool {
	return func(r Request) bool {
		return r.Method == method && strings.Contains(r.Path, path) &&
			!slices.ContainsFunc(body, func(part string) bool { return !strings.Contains(r.Body, part) })
	}
}

// HoldBefore holds a request before the API server sees it.
func (p *Proxy) HoldBefore(fits func(Request) bool) *Trap { return p.trap(fits, false) }

// HoldAfter holds the reply to a request that the API server has carried out.
func (p *Proxy) HoldAfter(fits func(Request) bool) *Trap { return p.trap(fits, true) }

func (p *Proxy) trap(fits func(Request) bool, stored bool) *Trap {
	trap := &Trap{fits: fits, stored: stored, Sprung: make(chan struct{}), outcome: make(chan bool, 2)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, trap)
	return trap
}

// Await waits for the trap to spring.
func (t *Trap) Await() {
	GinkgoHelper()
	Eventually(t.Sprung).Should(BeClosed())
}

// Release lets the request or its reply go on.
func (t *Trap) Release() { t.outcome <- true }

// Drop breaks the connection instead.
func (t *Trap) Drop() { t.outcome <- false }

func (p *Proxy) dropTraps() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, trap := range p.traps {
		trap.Drop()
	}
	p.traps = nil
}

// Freeze holds every request but the lease's until thaw is called.
func (p *Proxy) Freeze() (thaw func()) {
	p.frozen.Lock()
	thaw = sync.OnceFunc(p.frozen.Unlock)
	DeferCleanup(thaw)
	return thaw
}

// Fail answers each request that fits with a server error, until mend is called.
func (p *Proxy) Fail(fits func(Request) bool) (mend func()) {
	p.failing.Store(&fits)
	mend = func() { p.failing.Store(nil) }
	DeferCleanup(mend)
	return mend
}

// Seen lists the requests whose path holds some text, such as a namespace.
func (p *Proxy) Seen(inPath string) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(r Request) bool { return !strings.Contains(r.Path, inPath) })
}

func (p *Proxy) note(request Request) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = append(p.seen, Request{Method: request.Method, Path: request.Path})
	for _, trap := range p.traps {
		if !trap.taken && trap.fits(request) {
			trap.taken = true
			return trap
		}
	}
	return nil
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{r.Method, r.URL.Path, string(body)}
	if fits := p.failing.Load(); fits != nil && (*fits)(request) {
		http.Error(w, "the test has made this request fail", http.StatusInternalServerError)
		return
	}
	trap := p.note(request)
	if !strings.Contains(r.URL.Path, "/leases/") {
		p.frozen.RLock()
		p.frozen.RUnlock() //nolint:staticcheck // it only waits for the thaw
	}
	if trap == nil {
		p.pass(w, r, body)
		return
	}
	reply := httptest.NewRecorder()
	if trap.stored {
		p.next.ServeHTTP(reply, r)
	}
	close(trap.Sprung)
	switch {
	case !<-trap.outcome:
		panic(http.ErrAbortHandler)
	case trap.stored:
		replay(w, reply)
	default:
		p.next.ServeHTTP(w, r)
	}
}
