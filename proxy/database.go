package proxy

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

// database is one of the backend's databases that some session has been in.
type database struct {
	*scope.Database
	name    string
	folded  string // in lower case, as the ledger wants it
	caching Caching

	// detected is set once the monitor has found the platform.
	detected atomic.Pointer[detected]
	warned   atomic.Int64 // Unix seconds
}

type detected struct {
	platform catalog.Platform
	policy   eligibility.Policy
}

func (s *Server) database(name string) *database {
	if known, ok := s.databases.Load(name); ok {
		return known.(*database)
	}
	d := &database{name: name, folded: strings.ToLower(name), caching: s.config.Caching}
	for configured, caching := range s.config.Databases {
		if strings.EqualFold(configured, name) {
			d.caching = caching
		}
	}
	d.Database = scope.NewDatabase(s.ctx, s.monitor.Database(name), scope.Options{
		Source: d.caching.Changes, TrustVersionTable: d.caching.TrustVersionTable, LargeRows: d.caching.Policy.MinTableRows,
		TTL: d.caching.TTL, DataDir: s.config.DataDir, Logger: s.config.Logger.With("database", name),
	})
	known, _ := s.databases.LoadOrStore(name, d)
	return known.(*database)
}

func (s *Server) allDatabases() iter.Seq[*database] {
	return func(yield func(*database) bool) {
		s.databases.Range(func(_, d any) bool { return yield(d.(*database)) })
	}
}

// databasesNamed can be several, on a server that tells names apart by case.
func (s *Server) databasesNamed(name string) (named []*database) {
	for d := range s.allDatabases() {
		if strings.EqualFold(d.name, name) {
			named = append(named, d)
		}
	}
	return named
}

func (s *Server) drop(name string) {
	s.lower.Drop(name)
	for _, d := range s.databasesNamed(name) {
		s.cache.Drop(d.name)
	}
}

// policy can refuse a query before the platform is known, and admit one only after.
func (d *database) policy() *eligibility.Policy {
	if found := d.detected.Load(); found != nil {
		return &found.policy
	}
	return &d.caching.Policy
}

// detect goes through the tracker first, which bounds the wait for a monitor that is down.
func (s *Server) detect(d *database) error {
	if _, err := d.Tracker.Probe(); err != nil {
		return err
	}
	platform, err := s.monitor.Platform(s.ctx)
	if err != nil {
		return err
	}
	s.platform.Store(&platform)
	found := &detected{platform, d.caching.Policy}
	found.policy.Babelfish = platform == catalog.Babelfish
	d.detected.Store(found)
	return nil
}

// cannotTell turns the monitor's failure into a miss, and logs it at most once a minute.
func (s *Server) cannotTell(d *database, rule eligibility.Rule, err error) eligibility.Verdict {
	now, last := time.Now().Unix(), d.warned.Load()
	if now-last >= 60 && d.warned.CompareAndSwap(last, now) && s.ctx.Err() == nil {
		s.config.Logger.Warn("queries are relayed uncached", "database", d.name, "reason", rule.String(), "error", err)
	}
	return eligibility.Verdict{Rule: rule, Detail: err.Error()}
}

func (s *Server) newLedger() *invalidation.Ledger {
	needed := s.config.Caching.needsLedger()
	for _, caching := range s.config.Databases {
		needed = needed || caching.needsLedger()
	}
	if !needed {
		return nil
	}
	return invalidation.NewLedger(func(ctx context.Context, name string, targets []string) (map[string]invalidation.Reach, error) {
		named := s.databasesNamed(name)
		if len(named) != 1 {
			return nil, fmt.Errorf("%d known databases are named %s", len(named), name)
		}
		return named[0].Reach(ctx, targets)
	})
}
