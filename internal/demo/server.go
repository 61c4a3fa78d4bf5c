// Package demo is the embedded warehouse: a small TDS server over SQLite, with logins, grants, transactions,
// and the catalog views and Change Tracking of SQL Server, computed from its real state. See docs/demo.md.
package demo

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/wire/certs"
)

const (
	adminLogin    = "sa"
	adminPassword = "demo"
	demoDatabase  = "demo"
)

// Options configure a Server.
type Options struct {
	// Listen is the address to listen on. The default is a free port of 127.0.0.1.
	Listen string
	// SalesRows is how many rows dbo.sales gets.
	SalesRows int
	// Progress, if set, is told how many of those rows have been generated.
	Progress func(done, total int)
	// Logger, if set, is told of connections that fail.
	Logger *slog.Logger
}

// Server is a running warehouse.
type Server struct {
	listener net.Listener
	tls      *tls.Config
	log      *slog.Logger
	folder   string
	store    *store
	memo     memo
	founder  *session // its open connection spares SQLite from rebuilding the WAL whenever the last client leaves

	clock atomic.Pointer[func() time.Time] // nil for the machine's

	stop    context.CancelFunc
	running sync.WaitGroup
	close   func() error

	mu       sync.Mutex
	sessions map[int]*session // by spid
}

// Start generates the data in a temporary folder and begins to listen. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	if options.SalesRows < 0 || options.SalesRows > maxSalesRows {
		return nil, fmt.Errorf("demo warehouse: the number of sales rows must be from 0 to %d", maxSalesRows)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(options.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("demo warehouse: %w", err)
	}
	srv := &Server{listener: listener, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), sessions: map[int]*session{}}
	lifetime, stop := context.WithCancel(context.Background())
	srv.stop, srv.close = stop, sync.OnceValue(srv.shutDown)
	if err := srv.build(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("demo warehouse: %w", err), srv.Close())
	}
	srv.running.Go(func() { srv.accept(lifetime) })
	return srv, nil
}

func (srv *Server) build(ctx context.Context, options Options) error {
	certificate, err := certs.InMemory()
	if err != nil {
		return err
	}
	srv.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	if srv.folder, err = os.MkdirTemp("", "tdscache-demo-"); err != nil {
		return err
	}
	srv.store = newStore(filepath.Join(srv.folder, "warehouse.db"), time.Now().UTC())
	srv.founder = newSession(srv, 0)
	return srv.founder.generate(ctx, options)
}

// Addr is the address that the server listens on.
func (srv *Server) Addr() net.Addr { return srv.listener.Addr() }

// DSN connects to the database demo as sa. It trusts the server's self-signed certificate.
func (srv *Server) DSN() string {
	address := *srv.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	dsn := url.URL{Scheme: "sqlserver", User: url.UserPassword(adminLogin, adminPassword), Host: address.String()}
	dsn.RawQuery = "database=" + demoDatabase + "&TrustServerCertificate=true"
	return dsn.String()
}

// OnCommit has hook called in every writing transaction after its commit record has moved the log and before its
// changes are visible. A test that blocks in it holds that window open. nil removes it.
func (srv *Server) OnCommit(hook func()) {
	srv.store.mu.Lock()
	defer srv.store.mu.Unlock()
	srv.store.commitHook = hook
}

// SetClock sets the clock that GETDATE() and its kin read. It runs on from there.
func (srv *Server) SetClock(now time.Time) {
	set := time.Now()
	srv.clock.Store(new(func() time.Time { return now.Add(time.Since(set)) }))
}

// StopClock is SetClock for a clock that stands still.
func (srv *Server) StopClock(at time.Time) { srv.clock.Store(new(func() time.Time { return at })) }

func (srv *Server) now() time.Time {
	if clock := srv.clock.Load(); clock != nil {
		return (*clock)()
	}
	return time.Now()
}

// EvictMetadata clears every table's leaf counts, as memory pressure may on SQL Server at any time.
func (srv *Server) EvictMetadata() {
	for _, o := range srv.store.committed().objects.all() {
		if o.kind == kindTable {
			o.counters.evict()
		}
	}
}

// ClearUsage also clears the usage statistics, as SQL Server does when a database is closed or taken
// offline. That ends the database's connections too, which is left to the caller.
func (srv *Server) ClearUsage() {
	srv.EvictMetadata()
	for _, o := range srv.store.committed().objects.all() {
		if o.kind == kindTable {
			o.counters.statements.Store(0)
		}
	}
}

// Close ends every session and removes the data.
func (srv *Server) Close() error { return srv.close() }

func (srv *Server) shutDown() error {
	srv.stop()
	err := srv.listener.Close()
	srv.running.Wait()
	if srv.founder != nil {
		err = errors.Join(err, srv.founder.close())
	}
	return errors.Join(err, os.RemoveAll(srv.folder))
}

func (srv *Server) accept(ctx context.Context) {
	for {
		conn, err := srv.listener.Accept()
		if ctx.Err() != nil && err != nil {
			return
		}
		if err != nil { // such as too many open files, which passes
			srv.log.Warn("the demo warehouse cannot accept a connection", "error", err)
			time.Sleep(50 * time.Millisecond)
			continue
		}
		srv.running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if err := srv.serve(ctx, conn); err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
				srv.log.Debug("a demo warehouse connection ended", "client", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

func (srv *Server) serve(ctx context.Context, conn net.Conn) (err error) {
	if err := conn.SetDeadline(time.Now().Add(loginTimeout)); err != nil {
		return err
	}
	l, err := srv.greet(conn)
	if err != nil {
		return err
	}
	s := srv.openSession()
	defer func() { err = errors.Join(err, srv.closeSession(s)) }()
	if err := cmp.Or(l.logIn(s), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	return l.serve(ctx)
}

// firstSPID is where SQL Server begins to number users' sessions.
const firstSPID = 51

func (srv *Server) openSession() *session {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	spid := firstSPID
	for srv.sessions[spid] != nil {
		spid++
	}
	srv.sessions[spid] = newSession(srv, spid)
	return srv.sessions[spid]
}

func (srv *Server) closeSession(s *session) error {
	err := s.close()
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s.spid)
	return err
}

func (srv *Server) statuses() []status {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	var all []status
	for _, s := range srv.sessions {
		if shown := s.shown.Load(); shown != nil {
			all = append(all, *shown)
		}
	}
	return all
}
