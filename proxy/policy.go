package proxy

import (
	"fmt"
	"slices"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/sql/commands"
)

// A Policy gives some requests their own caching settings. Each list holds patterns, in any case,
// in which * matches anything. A request must match one pattern of every list that is not empty.
type Policy struct {
	// Name stands for the policy in the history.
	Name string

	Applications, Logins, Databases []string
	// Tables match a query that reads such a table or view, directly or not, by name or schema.name.
	Tables []string
	// Labels match OPTION (LABEL = ...), and QueryHashes the history's query_hash.
	Labels, QueryHashes []string

	// Cache may be nil. False relays the requests uncached. In a policy that has no list but
	// Databases, it also turns caching on or off for them, whatever ALTER DATABASE has set. It
	// does not turn off a database in which an earlier policy lets some requests be cached.
	Cache *bool
	// Adjust may be nil. It changes a copy of a database's settings, and must replace any list that
	// it alters. Changes and TrustVersionTable belong to the database, and stay as they are.
	Adjust func(*Caching)
}

// planned copies the lists, so that the caller cannot change them afterwards.
func (p Policy) planned() planner.Policy {
	planned := planner.Policy{
		Name: p.Name, NoCache: p.Cache != nil && !*p.Cache,
		Applications: slices.Clone(p.Applications), Logins: slices.Clone(p.Logins), Databases: slices.Clone(p.Databases),
		Tables: slices.Clone(p.Tables), Labels: slices.Clone(p.Labels), QueryHashes: slices.Clone(p.QueryHashes),
	}
	if p.Adjust != nil {
		planned.Adjust = func(c *planner.Caching) { p.Adjust((*Caching)(c)) }
	}
	return planned
}

// imposer returns which databases the policies turn on or off, or nil if they can turn none.
func (c *Config) imposer() commands.Imposer {
	type step struct {
		planner.Policy
		switches bool
	}
	var steps []step
	for _, policy := range c.Policies {
		planned := policy.planned()
		steps = append(steps, step{planned, policy.Cache != nil && planned.NamesOnlyDatabases()})
	}
	if !slices.ContainsFunc(steps, func(s step) bool { return s.switches }) {
		return nil
	}
	return func(database string) (on, imposed bool) {
		someCached := false
		for _, s := range steps {
			switch {
			case !s.AppliesIn(database):
			case s.switches && !s.NoCache:
				return true, true
			case s.switches && !someCached:
				return false, true
			case !s.NoCache:
				someCached = true
			}
		}
		return false, false
	}
}

// checkImposed refuses an ALTER DATABASE that would have no effect, because the policies say otherwise.
func (s *Server) checkImposed(database string, wanted bool) error {
	switch on, imposed := s.switches.Imposed(database); {
	case !imposed || on == wanted:
		return nil
	case on:
		return fmt.Errorf(`the proxy's config file has "cache: true" for database %s; change it there (POST /api/bypass stops serving at once)`, database)
	}
	return fmt.Errorf(`the proxy's config file has "cache: false" for database %s; change it there`, database)
}
