// Package proxy relays TDS connections to one backend, and answers repeated
// queries from a cache while the backend shows that their results still hold.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/backend/logins"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/operator/vitals"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/internal/storage/disk"
	"github.com/tdscache/tdscache/internal/wire/certs"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/resultcache"
)

// Server is a proxy. Its methods are safe for concurrent use.
type Server struct {
	window

	config   Config
	backend  dsn.Backend
	relay    login.Relay
	monitor  *catalog.Monitor
	logins   *logins.Directory
	switches *commands.Settings
	history  *insights.Store
	memo     *request.Memo
	cache    *resultcache.Cache
	planner  *planner.Planner
	replicas replicas
	refresh  *refreshing // nil unless it is on
	storage

	memory     *budget.Budget // for fills, replies being sent and history queries
	pins       pins
	lastCounts lastCounts

	checks  fillChecks
	answers atomic.Uint32 // requests that the backend never saw; it wraps

	ctx     context.Context // ends when Shutdown stops waiting
	cancel  context.CancelFunc
	running sync.WaitGroup

	reloading sync.Mutex

	mu        sync.Mutex
	closing   bool
	listeners []net.Listener
	clients   map[net.Conn]*connection // nil until it has logged in
	refusing  int
}

// New opens the data folder. A backend that is down is only warned about, so
// that the proxy can start before it.
func New(config Config) (_ *Server, err error) {
	backend, err := dsn.Parse(config.Backend)
	if err != nil {
		return nil, fmt.Errorf("the backend's connection string: %w", err)
	}
	if config.DataDir == "" {
		return nil, errors.New("a data folder is required")
	}
	if err := disk.MakePrivate(config.DataDir); err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config, backend: backend, clients: map[net.Conn]*connection{}, monitor: catalog.Open(backend)}
	if err := s.monitor.OpenStream(config.ChangeStream, config.Logger); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.monitor.Close()
			s.releaseStorage()
		}
	}()
	if err := s.claimStorage(); err != nil {
		return nil, err
	}
	clientTLS, err := s.clientTLS()
	if err != nil {
		return nil, err
	}
	s.relay = login.Relay{Backend: backend, TLS: clientTLS, RequireTLS: config.RequireTLS, Timeout: config.LoginTimeout}
	if err := s.openStores(); err != nil {
		return nil, err
	}
	if err := s.openRefresh(); err != nil {
		return nil, errors.Join(err, s.history.Close())
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.logins = s.newDirectory()
	s.window = vitals.NewWindow(vitals.Source{History: s.history, Status: s.status, Tables: s.tables, Missing: s.missing, Reach: s.reach, Setup: s.setup, Refresh: s.refreshOnRequest()})
	s.openTiers()
	s.planner = planner.New(s.ctx, s.plannerOptions())
	s.joinFleet()
	s.running.Go(s.maintain)
	if s.refresh != nil {
		s.running.Go(func() { s.refresh.Run(s.ctx) })
	}
	return s, nil
}

func (s *Server) plannerOptions() planner.Options {
	options := planner.Options{
		Monitor: s.monitor, Settings: s.config.settings(), Switches: s.switches, Cache: s.cache, Tiers: s.lower, Memory: s.memory,
		Sources: scope.Options{DataDir: s.config.DataDir}, Logger: s.config.Logger, Now: s.config.Now, IdleExpiry: s.config.IdleExpiry,
		// Neither has anyone to return an error to. spread logs it, and the next merge repairs it.
		TurnedOff:  func(database string) { _ = s.spread(database, true, nil) },
		Distrusted: func(database string) { _ = s.Invalidate(database) },
	}
	if s.fleet != nil {
		options.Claim = s.fleet.Claim
	}
	if s.refresh != nil {
		options.NoteHit = s.refresh.NoteHit
	}
	return options
}

// recoverInto turns a panic into an error, so that one session's fault does not end the others. It must be deferred.
func (s *Server) recoverInto(err *error) {
	if fault := recover(); fault != nil {
		s.config.Logger.Error("an internal error", "error", fmt.Sprint(fault), "stack", string(debug.Stack()))
		*err = errInternal
	}
}

var errInternal = errors.New("an internal error, which the log describes")

func (s *Server) clientTLS() (*tls.Config, error) {
	c := s.config
	if c.TLSCert == "" && c.TLSKey != "" {
		return nil, errors.New("a TLS key was given without its certificate")
	}
	if c.TLSCert == "" {
		generated, err := certs.LoadOrCreate(c.DataDir)
		return &tls.Config{Certificates: []tls.Certificate{generated}}, err
	}
	source, err := certs.Open(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, Password: c.TLSPassword}, c.Logger)
	if err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: source.GetCertificate}, nil
}

func (s *Server) openStores() (err error) {
	c := s.config
	s.memory = budget.New(c.workingBytes())
	if s.switches, err = commands.OpenSettings(c.DataDir, s.backend.String()); err != nil {
		return err
	}
	s.switches.Impose(c.imposer())
	if s.cache, err = resultcache.New(resultcache.Options{
		MemoryBytes: c.MemoryBytes, Reserve: reservedBytes, IdleExpiry: c.IdleExpiry, OnEviction: s.noteEviction,
	}); err != nil {
		return err
	}
	s.history, err = insights.Open(filepath.Join(c.DataDir, "history"), insights.Options{
		Node: c.History.Node, Retention: c.History.Retention, MaxBytes: c.History.MaxBytes, NoLiterals: c.History.NoLiterals,
		Logger: c.Logger, Now: c.Now, Entries: s.entries, Stats: s.stats, Peers: s.historyPeers(), Memory: s.memory,
		BeforeRead: s.checks.wait, InForce: s.inForce,
	})
	if err != nil {
		return err
	}
	s.memo = request.NewMemo(s.history, ownMemoBytes(c.MemoryBytes, 0))
	return nil
}

// SetBypass stops or resumes serving from the cache, at once.
func (s *Server) SetBypass(on bool) {
	s.planner.ChangeSettings(func(settings *planner.Settings) { settings.Bypass = on })
}

// Invalidate voids the results that read the tables or views, or with none
// given, all of a database's results. Names are written as in T-SQL. In a fleet
// it returns once the live nodes have the change, or with ErrNotEverywhere.
func (s *Server) Invalidate(database string, tables ...string) error {
	return s.spread(database, len(tables) == 0, s.switches.Invalidate(database, tables...))
}

// Caches reports whether result set caching is on for a database.
func (s *Server) Caches(database string) bool { return s.switches.Database(database).On() }
