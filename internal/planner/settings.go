package planner

import (
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Settings are the operator's choices. The planner holds them as one immutable snapshot,
// and whatever it remembers counts only while that snapshot is the current one.
type Settings struct {
	// Caching holds for every database that Databases, keyed by name in any case, does not list.
	Caching   Caching
	Databases map[string]Caching
	// Policies are tried in order, and the first that matches a request decides.
	Policies []Policy
	// Sessions of these logins and applications, in any case, are relayed uncached.
	ExcludedLogins, ExcludedApplications []string
	// Observe relays everything, and compares each would-be hit with the live answer.
	Observe bool
	// Bypass relays everything.
	Bypass bool
}

// Caching says what is cached in a database, and how fresh it is.
type Caching struct {
	// Policy.Babelfish is ignored: the proxy finds that out.
	Policy  eligibility.Policy
	Changes invalidation.Source
	// TrustVersionTable lets Auto follow the tables that tdscache.table_versions lists by it.
	TrustVersionTable bool
	// MaxStaleness is how long a probe confirms an entry for. At zero, every hit waits for one.
	MaxStaleness time.Duration
	// StalenessCap is the most that a query's comment can raise MaxStaleness to. Zero is no limit.
	// Below zero, a comment can only lower it.
	StalenessCap time.Duration
	// TTL is the longest life of an entry. Zero is no limit.
	TTL time.Duration
	// Verify is the share of hits, up to 1, that are run again and compared. At zero, a small
	// share of those that rest on counters is. Below zero, none is.
	Verify float64
}

// ScopeOptions adds the database's own settings to those that all change sources share.
func (c Caching) ScopeOptions(shared scope.Options) scope.Options {
	shared.Source, shared.TrustVersionTable, shared.LargeRows, shared.TTL = c.Changes, c.TrustVersionTable, c.Policy.MinTableRows, c.TTL
	return shared
}

// Settings returns the current snapshot, which the caller must not change.
func (p *Planner) Settings() *Settings { return p.settings.Load() }

// ChangeSettings swaps in a changed copy of the snapshot. change must replace the maps and slices that it alters.
func (p *Planner) ChangeSettings(change func(*Settings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.Settings()
	change(&next)
	if next.Observe != p.Settings().Observe {
		p.whatIf.Store(nil)
	}
	p.settings.Store(&next)
}

// Of returns a database's section, or else the general settings. A section of exactly that name wins.
func (s *Settings) Of(database string) Caching {
	if caching, listed := s.Databases[database]; listed {
		return caching
	}
	for name, caching := range s.Databases {
		if strings.EqualFold(name, database) || tsql.BabelfishName(name) == database {
			return caching
		}
	}
	return s.Caching
}

func (s *Settings) followsWrites() bool {
	follows := s.Caching.followsWrites()
	for _, caching := range s.Databases {
		follows = follows || caching.followsWrites()
	}
	for _, policy := range s.Policies {
		if !follows && policy.Adjust != nil {
			caching := s.Caching
			policy.Adjust(&caching)
			follows = caching.followsWrites()
		}
	}
	return follows
}

func (c Caching) followsWrites() bool {
	return c.MaxStaleness > 0 || c.Changes == invalidation.Proxy || c.Changes == invalidation.VersionTable || c.TrustVersionTable
}

func (s *Settings) excludes(c *Client) bool {
	lists := func(list []string, name string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(strings.TrimSpace(item), name) })
	}
	return lists(s.ExcludedLogins, c.Login) || lists(s.ExcludedApplications, c.Application)
}
