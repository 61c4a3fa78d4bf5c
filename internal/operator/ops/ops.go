// Package ops is the proxy's HTTP side: health, status, metrics, the page, and
// the API for load jobs and operators.
package ops

import (
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/operator/vitals"
	"github.com/tdscache/tdscache/proxy"
)

//go:embed page
var page embed.FS

// Options configure a Site.
type Options struct {
	Version string
	// Token, if set, is needed for everything but /healthz. Without one, only loopback is served.
	Token  string
	Logger *slog.Logger
	// Reload reads the config file again. Without it there is no such route.
	Reload func() (Reloaded, error)
}

// Site serves one proxy's routes.
type Site struct {
	proxy     *proxy.Server
	vitals    vitals.Source
	options   Options
	dashboard dashboardCache
	backend   *backendCheck
	detailing sync.Mutex // A query's details are worked out for one page at a time.
	http      http.Server
}

// New returns a site that is not yet listening.
func New(server *proxy.Server, options Options) *Site {
	s := &Site{proxy: server, vitals: vitals.Of(server), options: options}
	s.backend = newBackendCheck(s.vitals.Reach)
	errorLog := slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug)

	guarded := http.NewServeMux()
	guarded.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	guarded.Handle("GET /page/{file}", http.FileServerFS(page))
	guarded.Handle("GET /metrics", s.metrics())
	guarded.HandleFunc("GET /api/status", s.serveStatus)
	guarded.HandleFunc("GET /api/dashboard", s.serveDashboard)
	guarded.HandleFunc("GET /api/dashboard/query", s.serveDetail)
	guarded.HandleFunc("POST /api/refresh", s.refresh)
	guarded.HandleFunc("POST /api/invalidate", s.shownAtOnce(s.invalidate))
	guarded.HandleFunc("POST /api/bypass", s.shownAtOnce(s.bypass))
	if options.Reload != nil {
		guarded.HandleFunc("POST /api/reload", s.shownAtOnce(s.reload))
	}

	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.Handle("/", guard(options.Token, guarded))
	s.http = http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, ErrorLog: errorLog}
	return s
}

// ErrNeedsToken is Listen's refusal to open the site to other machines.
var ErrNeedsToken = errors.New("is not a loopback address, so a token is needed")

// Listen opens the site's port. Without a token, an address that other machines
// can reach is refused before it is opened.
func Listen(address, token string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if token == "" && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s %w", address, ErrNeedsToken)
	}
	return net.Listen("tcp", resolved.String())
}

// Serve returns nil after Close.
func (s *Site) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close stops serving.
func (s *Site) Close() error {
	defer s.backend.close()
	return s.http.Close()
}
