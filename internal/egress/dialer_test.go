package egress

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/net/http/httpproxy"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

func post(t *testing.T, e *Egress, target string) (string, error) {
	endpoint, err := e.Open(t.Context(), "", target, v1alpha1.Connection{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	_, body, err := endpoint.PostJSON(t.Context(), target, "{}", nil, 1<<10)
	return string(body), err
}

func echoServer(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }))
	t.Cleanup(server.Close)
	return server
}

func TestTheDialerAsksTheCheck(t *testing.T) {
	g, server := NewWithT(t), echoServer(t)
	g.Expect(post(t, New(nil, false), server.URL)).Error().To(MatchError(ContainSubstring("loopback")))
	g.Expect(post(t, New(nil, true), server.URL)).To(Equal("/"))
}

func TestAProxyIsUsedAndIsNoTargetItself(t *testing.T) {
	g, proxy := NewWithT(t), echoServer(t)
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("http_proxy", proxy.URL)
	t.Setenv("NO_PROXY", "none.invalid")
	e := New(nil, false)
	g.Expect(post(t, e, "http://tools.invalid/mcp")).To(Equal("http://tools.invalid/mcp"))
	g.Expect(post(t, e, proxy.URL)).Error().To(MatchError(ContainSubstring("loopback")))
}

// This only asks which proxy would be used, and dials nothing.
func TestATargetIsCheckedBeforeItsProxyIsChosen(t *testing.T) {
	g := NewWithT(t)
	d := newDialer(&httpproxy.Config{HTTPSProxy: "http://proxy.invalid:3128", NoProxy: ".svc"}, false)
	proxyFor := func(host string) (*url.URL, error) {
		return d.proxyFor(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+host, nil))
	}
	g.Expect(proxyFor("203.0.113.7")).To(HaveField("Host", "proxy.invalid:3128"))
	g.Expect(proxyFor("shop.team.svc")).To(BeNil())
	for host := range strings.FieldsSeq("169.254.169.254 [fd00:ec2::254] 2852039166 0xa9.0xfe.0xa9.0xfe 0251.0376.0251.0376 metadata.google.internal. x.localhost") {
		g.Expect(proxyFor(host)).Error().To(HaveOccurred(), host)
	}
}

func TestNoErrorShowsMoreOfAURLThanItsHost(t *testing.T) {
	const target = "https://tools.invalid/s/hunter2hunter2/mcp?key=swordfish99"
	endpoint, _ := New(nil, false).Open(t.Context(), "", target, v1alpha1.Connection{})
	NewWithT(t).Expect(endpoint.ScrubError(`Post "` + target + `": Cannot POST /s/hunter2hunter2/mcp, bad key swordfish99 or hunter2hunter2`)).To(
		Equal(`Post "https://tools.invalid": Cannot POST [redacted], bad key [redacted] or [redacted]`))
}
