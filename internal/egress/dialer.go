package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const dialTimeout = 10 * time.Second

// dialer connects to allowed addresses, and to the proxies that the manager's environment names.
type dialer struct {
	allowLoopback bool
	proxyOf       func(*url.URL) (*url.URL, error)
	// proxies holds each proxy's host:port. The operator has chosen those, so a proxy may be on loopback.
	proxies []string
}

func newDialer(proxies *httpproxy.Config, allowLoopback bool) *dialer {
	d := &dialer{allowLoopback: allowLoopback, proxyOf: proxies.ProxyFunc()}
	always := (&httpproxy.Config{HTTPProxy: proxies.HTTPProxy, HTTPSProxy: proxies.HTTPSProxy}).ProxyFunc()
	for _, scheme := range []string{"http", "https"} {
		if proxy, _ := always(&url.URL{Scheme: scheme, Host: "any.invalid"}); proxy != nil { // proxyFor reports a broken setting
			d.proxies = append(d.proxies, hostPort(proxy))
		}
	}
	return d
}

func hostPort(target *url.URL) string {
	defaultPorts := map[string]string{"http": "80", "https": "443", "socks5": "1080"}
	return net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), defaultPorts[target.Scheme]))
}

func (d *dialer) isProxy(address string) bool { return slices.Contains(d.proxies, address) }

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if !d.isProxy(address) {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error { return CheckAddress(resolved, d.allowLoopback) }
	}
	return dialer.DialContext(ctx, network, address)
}

// proxyFor returns the proxy for a request, or nil. Where dial will not see the target's address, this checks that address first.
func (d *dialer) proxyFor(request *http.Request) (*url.URL, error) {
	proxy, err := d.proxyOf(request.URL)
	if err == nil && (proxy != nil || d.isProxy(hostPort(request.URL))) {
		err = d.checkHost(request.Context(), request.URL.Hostname())
	}
	if err != nil {
		return nil, err
	}
	return proxy, nil
}

// forbiddenName matches what a proxy may resolve to a forbidden address though the manager cannot:
// an address written as one number, in octal or in hex, and the names of metadata services and of loopback.
var forbiddenName = regexp.MustCompile(`(?i)((^|\.)(\d+|0x[0-9a-f]*|localhost)|^metadata(\.google\.internal|\.goog)?|^instance-data(\..*)?)\.?$`)

// checkHost lets through a name that does not resolve here, since behind a proxy it is common that only the proxy can resolve outside names.
func (d *dialer) checkHost(ctx context.Context, host string) error {
	if address, err := netip.ParseAddr(host); err == nil {
		return CheckAddress(netip.AddrPortFrom(address, 0).String(), d.allowLoopback)
	}
	if forbiddenName.MatchString(host) && (host != "localhost" || !d.allowLoopback) {
		return fmt.Errorf("%s may be a metadata service or loopback, which Holdpoint never asks a proxy for", host)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range addresses {
		if err := CheckAddress(netip.AddrPortFrom(address, 0).String(), d.allowLoopback); err != nil {
			return err
		}
	}
	return nil
}
