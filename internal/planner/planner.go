// Package planner decides what the cache does with a request. Plan turns a request and its
// session into an immutable plan: the rules' verdict, the key and the dependencies. Lookup turns
// a plan into a hit, a wait, a fill or a forward. The package knows no socket; it reaches the
// backend through a client's Session and through the monitor.
package planner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// Session is what a decision may ask of a connection: a client's, explain's or a test's. An
// error in an answer only causes a miss. One that ends the request must be a *SessionError.
type Session interface {
	// Probe asks what quoted names mean to the session's user, and optionally for the session's facts.
	Probe(ctx context.Context, platform catalog.Platform, names []string, withFacts bool) (catalog.Answer, error)
	// Clock reads the session's local and UTC time.
	Clock(ctx context.Context) (local, utc time.Time, err error)
}

// A ClientSession can also be asked about its context and about other databases. In any other
// Session, a query that needs this is forwarded.
type ClientSession interface {
	Session
	catalog.Querier
	// Digest runs a batch, and returns a digest of its text and of its rows as they were sent.
	Digest(ctx context.Context, batch string) ([32]byte, error)
}

// SessionError means that a session cannot go on with its request: it was cancelled, or a side has hung up.
type SessionError struct{ Err error }

func (e *SessionError) Error() string { return e.Err.Error() }
func (e *SessionError) Unwrap() error { return e.Err }

// Client is one connection, as the planner knows it. It is not safe for concurrent use.
type Client struct {
	State *session.State
	// Wire describes the backend and the login's outcome. Only clients that agree in it share entries.
	Wire               []byte
	Login, Application string
	// RefreshLogin is set in a session of the proxy's own, which stands in for Login.
	RefreshLogin string
	Route        Route

	recent *recentPlans // nil before the first hit under a staleness bound
	date   backendDate
	// supposing is set while a request is planned under other settings than those in use.
	supposing bool
}

// Monitor is the proxy's own access to the backend.
type Monitor interface {
	Platform(ctx context.Context) (catalog.Platform, error)
	// KnownPlatform does no I/O.
	KnownPlatform() (platform catalog.Platform, known bool)
	Database(name string) *catalog.Database
}

// SlowTiers keep results on disk and in Redis.
type SlowTiers interface {
	// Find returns the wanted entry, or else perhaps an outdated one. seen is the one in memory, or nil.
	Find(want fleet.Want, seen *resultcache.Entry) (found, outdated *resultcache.Entry)
	// Store takes over the lease, and reports whether a tier has taken the entry.
	Store(place fleet.Place, e *resultcache.Entry, lease *fleet.Lease) bool
}

// Options are what a Planner works with. Explain needs only Monitor, Settings and Logger.
type Options struct {
	Monitor  Monitor
	Settings Settings
	// Sources holds what the change sources of all databases share. The rest comes from each one's Caching.
	Sources scope.Options
	// Switches say which databases have caching on, and what has been invalidated on request.
	Switches *commands.Settings
	// TurnedOff is told of a database whose caching the planner has turned off.
	TurnedOff func(database string)
	// Distrusted is told of a database in which a change source has been caught missing a write.
	Distrusted func(database string)

	Cache *resultcache.Cache
	Tiers SlowTiers
	// Memory bounds what the fills capture together. It may be nil.
	Memory *budget.Budget
	// IdleExpiry is the Cache's.
	IdleExpiry time.Duration
	// Claim asks for the fleet's lease on a result. It is nil for a single proxy.
	Claim func(fleet.Want) (fleet.Claim, *fleet.Lease)
	// NoteHit is told of each hit on a shared entry, and reports whether it knows that entry. It is nil if nothing is refreshed.
	NoteHit func(key resultcache.Key, e *resultcache.Entry, bound time.Duration) (known bool)

	Logger *slog.Logger
	// Now is the clock for expiry and for the cost of a query.
	Now func() time.Time
}

// Planner is safe for concurrent use.
type Planner struct {
	options  Options
	ctx      context.Context
	settings *atomic.Pointer[Settings]
	ledger   *invalidation.Ledger
	// isReplica is set by ForReplica.
	isReplica bool
	// traitsOf lets a test give the demo another backend's traits.
	traitsOf func(catalog.Platform) *catalog.Traits

	databases atomic.Pointer[map[string]*Database] // by the name that the backend gives them
	mu        sync.Mutex                           // orders the changes of databases and settings, and guards closed
	closed    Stats                                // of the databases that have been freed

	leaders         sync.Map // of *leader, by resultcache.Key
	fills, replaced atomic.Int64
	audits          audits
	whatIf          atomic.Pointer[whatIf] // nil until observe mode has had a request
}

// New returns a planner whose questions to the monitor end when ctx does.
func New(ctx context.Context, options Options) *Planner {
	p := &Planner{options: options, ctx: ctx, settings: new(atomic.Pointer[Settings]), traitsOf: catalog.Platform.Traits}
	p.settings.Store(&options.Settings)
	p.databases.Store(&map[string]*Database{})
	p.ledger = invalidation.NewLedger(p.resolveWrites)
	return p
}

// Traits returns the backend's. Until the monitor has logged in they are Babelfish's, which
// make the proxy take the most care over writes and sessions.
func (p *Planner) Traits() *catalog.Traits {
	platform, known := p.options.Monitor.KnownPlatform()
	if !known {
		platform = catalog.Babelfish
	}
	return p.traitsOf(platform)
}

// Ledger returns where writes must be noted. That is so under any settings, because a comment or
// a reload can bring a staleness bound at any time, and a bound never excuses a write through this proxy.
func (p *Planner) Ledger() *invalidation.Ledger { return p.ledger }

// FollowsWrites reports whether the settings themselves rest on the Ledger.
func (p *Planner) FollowsWrites() bool { return p.Settings().followsWrites() }

// Stats counts what the planner has done since its start.
type Stats struct {
	// Fills counts the results stored, and Replaced those of them that took an outdated one's place.
	Fills, Replaced int64
	Probes          int64
	// CatalogHits and CatalogMisses count the requests for definitions that were and were not answered from memory.
	CatalogHits, CatalogMisses int64
	// Audits counts the hits that were run again, and AuditFailures those that showed a source to be wrong.
	Audits, AuditFailures int64
}

// Stats returns the counts.
func (p *Planner) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.closed
	for _, d := range p.Databases() {
		stats.add(d)
	}
	stats.Fills, stats.Replaced = p.fills.Load(), p.replaced.Load()
	stats.Audits, stats.AuditFailures = p.audits.done.Load(), p.audits.failed.Load()
	return stats
}

func (s *Stats) add(d *Database) {
	s.Probes += d.scopes.Tracker.Probes()
	s.CatalogHits += d.scopes.Reused.Load()
	s.CatalogMisses += d.scopes.Read.Load()
}
