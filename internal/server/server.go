// Package server is the manager's one HTTP port: probes, the API, the gateway, channels' replies and the console.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/api"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/server/console"
	"github.com/holdpoint/holdpoint/internal/server/gateway"
)

const maxBodyBytes = 2 << 20

// Config is what the server is made of.
type Config struct {
	Address string
	// CertDir holds tls.crt and tls.key. When empty, the server speaks plain HTTP.
	CertDir       string
	Backend       *access.Backend
	Authenticator *auth.Authenticator
	// Routes are served too, each at its pattern. They check their own callers.
	Routes map[string]http.Handler
	Ready  map[string]healthz.Checker
}

// Add serves on every replica. When ctx ends, so do open streams, and their runs go on.
func Add(ctx context.Context, mgr manager.Manager, config Config) (*http.Server, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	if config.CertDir != "" {
		certificate, err := certwatcher.New(filepath.Join(config.CertDir, "tls.crt"), filepath.Join(config.CertDir, "tls.key"))
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: certificate.GetCertificate, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}})
		if err := mgr.Add(certificate); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	server := &http.Server{Handler: handler(ctx, config), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	return server, mgr.Add(&manager.Server{Name: "http", Listener: listener, Server: server})
}

func handler(running context.Context, config Config) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("GET /readyz", http.StripPrefix("/readyz", &healthz.Handler{Checks: config.Ready}))
	mux.Handle("/api/", api.Handler(running, config.Backend, config.Authenticator))
	mux.Handle(gateway.Pattern, gateway.Handler(running, config.Backend, config.Authenticator))
	mux.HandleFunc("/mcp/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the gateway is at /mcp/<namespace>/<agent>, with no slash at the end", http.StatusNotFound)
	})
	mux.Handle("/.well-known/", http.NotFoundHandler()) // an MCP client looks here for OAuth metadata, and cannot read the login page
	for pattern, route := range config.Routes {
		mux.Handle(pattern, route)
	}
	mux.Handle("/", console.Handler(running, config.Backend, config.Authenticator))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
				"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
			"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		mux.ServeHTTP(w, r)
	})
}
