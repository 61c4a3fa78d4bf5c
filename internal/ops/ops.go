// Package ops is the proxy's HTTP side: health, and the API for load jobs and operators.
package ops

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/tdscache/tdscache/proxy"
)

// Options configure a Site.
type Options struct {
	Version string
	Logger  *slog.Logger
}

// Site serves one proxy's routes.
type Site struct {
	proxy   *proxy.Server
	options Options
	http    http.Server
}

// New returns a site that is not yet listening.
func New(server *proxy.Server, options Options) *Site {
	s := &Site{proxy: server, options: options}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("POST /api/invalidate", s.invalidate)
	routes.HandleFunc("POST /api/bypass", s.bypass)
	s.http = http.Server{
		Handler:     http.NewCrossOriginProtection().Handler(routes),
		ReadTimeout: 10 * time.Second,
		ErrorLog:    slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
	return s
}

// Serve returns nil after Close.
func (s *Site) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close stops serving.
func (s *Site) Close() error { return s.http.Close() }
