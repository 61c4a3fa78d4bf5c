package planner

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/invalidation"
)

// Database is one of the backend's databases that some session has used lately.
type Database struct {
	// Name is spelled as the backend spells it.
	Name string
	// LedgerName is the name that writes to it are noted under.
	LedgerName string

	sources sourceSettings
	scopes  *scope.Database
	// profiles holds what sessions with the same set-up share, by the digest of that set-up.
	profiles bounded.Map[*session.Profile]
	names    knownNames
	waste    waste
	// current is the latest snapshot of the settings, as it applies here.
	current atomic.Pointer[applied]
	// reconciled is a reading of the incarnation in which the database was last seen not to be a new one.
	reconciled atomic.Pointer[invalidation.Reading]
	used       atomic.Bool  // since the last call of FreeUnused
	distrusts  atomic.Bool  // A change source has been dropped, which must not be forgotten.
	warned     atomic.Int64 // Unix seconds
}

// sourceSettings are those that a database's scopes are made with.
type sourceSettings struct {
	changes           invalidation.Source
	trustVersionTable bool
	largeRows         int64
	ttl               time.Duration
}

// applied is a snapshot of the settings, and the terms that it gives in one database.
type applied struct {
	settings *Settings
	terms    []*terms
}

const maxProfiles = 4096

// Databases returns the databases in use, by name. The caller must not change the map.
func (p *Planner) Databases() map[string]*Database { return *p.databases.Load() }

// Database returns a database under the current settings.
func (p *Planner) Database(name string) *Database {
	d := p.Databases()[name]
	if d == nil || d.current.Load().settings != p.Settings() {
		d = p.openDatabase(name)
	}
	// Most calls only read the flag, so that they do not contend for its cache line.
	if !d.used.Load() {
		d.used.Store(true)
	}
	return d
}

// openDatabase keeps what is known of a database, unless the settings of its change sources have changed.
func (p *Planner) openDatabase(name string) *Database {
	p.mu.Lock()
	defer p.mu.Unlock()
	settings, d := p.Settings(), p.Databases()[name]
	caching, current := settings.Of(name), &applied{settings, settings.termsOf(name)}
	options := caching.ScopeOptions(p.options.Sources)
	for _, t := range current.terms {
		options.LargeRows = max(options.LargeRows, t.Policy.MinTableRows)
	}
	sources := sourceSettings{options.Source, options.TrustVersionTable, options.LargeRows, options.TTL}
	if d != nil && d.sources == sources {
		d.current.Store(current)
		return d
	}
	p.forget(name)
	d = &Database{Name: name, LedgerName: tsql.FoldName(name), sources: sources, profiles: bounded.New(maxProfiles, bounded.One[*session.Profile], nil)}
	d.current.Store(current)
	options.Logger = p.options.Logger.With("database", name)
	d.scopes = scope.NewDatabase(p.ctx, p.options.Monitor.Database(name), options)
	databases := maps.Clone(p.Databases())
	databases[name] = d
	p.databases.Store(&databases)
	return d
}

// forget frees a database's state and connections. A request that still holds it is forwarded. p.mu must be held.
func (p *Planner) forget(name string) {
	d := p.Databases()[name]
	if d == nil {
		return
	}
	databases := maps.Clone(p.Databases())
	delete(databases, name)
	p.databases.Store(&databases)
	p.closed.add(d)
	d.scopes.Close()
	p.ledger.Forget(d.LedgerName)
}

// FreeUnused forgets the databases that no request has used since the last call, among them those that were dropped.
func (p *Planner) FreeUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, d := range p.Databases() {
		used := d.used.Swap(false)
		if !used && !d.distrusts.Load() {
			p.forget(name)
		}
	}
}

// DropResults frees the results in memory of the databases that have this name in any case.
func (p *Planner) DropResults(name string) {
	names := map[string]bool{name: true}
	for known := range p.Databases() {
		names[known] = strings.EqualFold(known, name)
	}
	for known, matches := range names {
		if matches {
			p.options.Cache.Drop(known)
		}
	}
}

// resolveWrites is the ledger's resolver. An error makes the writes count against every table.
func (p *Planner) resolveWrites(ctx context.Context, ledgerName string, targets []string) (map[string]invalidation.Reach, error) {
	var named []*Database
	for _, d := range p.Databases() {
		if d.LedgerName == ledgerName {
			named = append(named, d)
		}
	}
	if len(named) != 1 {
		return nil, fmt.Errorf("%d known databases are named %s", len(named), ledgerName)
	}
	return named[0].scopes.Reach(ctx, targets)
}

// monitorTimeout bounds the rare questions that a request puts to the monitor by itself.
const monitorTimeout = 3 * time.Second

// Births asks the monitor's connections to a database, or to its own if the name is empty,
// for the values that tell each database from an earlier one of the same name.
func (p *Planner) Births(database string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(p.ctx, monitorTimeout)
	defer cancel()
	return p.options.Monitor.Database(database).Births(ctx)
}

// Reconcile turns caching off for the databases that were dropped and made again, as it starts
// off in any new database. It asks as Births does. A failure leaves caching on, which is safe:
// no entry outlives its database's incarnation.
func (p *Planner) Reconcile(database string) {
	turnedOff, err := p.options.Switches.Reconcile(func() (map[string]string, error) { return p.Births(database) })
	if err != nil && p.ctx.Err() == nil {
		p.options.Logger.Warn("cannot tell whether databases were dropped and made again", "error", err)
	}
	for _, name := range turnedOff {
		p.options.Logger.Info("result set caching is off, because the database was dropped and made again", "database", name)
		p.options.TurnedOff(name)
	}
}

// reconcileOnce reconciles when a reading shows a new incarnation of the database.
func (p *Planner) reconcileOnce(d *Database, reading *invalidation.Reading) {
	// A replica may date its databases from its own copy.
	if last := d.reconciled.Load(); !p.isReplica && (last == nil || !last.SameBackend(reading)) {
		p.Reconcile(d.Name)
		d.reconciled.Store(reading)
	}
}

// cannotTell turns the monitor's failure into a miss, and logs it at most once a minute.
func (p *Planner) cannotTell(d *Database, rule eligibility.Rule, err error) eligibility.Verdict {
	now, last := time.Now().Unix(), d.warned.Load()
	if now-last >= 60 && p.ctx.Err() == nil {
		d.warned.Store(now)
		p.options.Logger.Warn("queries are relayed uncached", "database", d.Name, "reason", rule.String(), "error", err)
	}
	return eligibility.Verdict{Rule: rule, Detail: err.Error()}
}
