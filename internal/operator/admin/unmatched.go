package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Unmatched describes each exclusion, section and policy that names nothing on the backend. It does not connect
// if the settings name nothing. Applications, labels and query hashes are in no catalog, and are not looked for.
func Unmatched(ctx context.Context, backend dsn.Backend, settings planner.Settings) ([]string, error) {
	monitor := catalog.Open(backend)
	defer monitor.Close()
	return unmatched(ctx, monitor, settings)
}

// A matcher looks for the names in some settings.
type matcher struct {
	ctx     context.Context
	monitor *catalog.Monitor
	// open are the databases that the monitor may enter, and all has the others too.
	open, all []string
	listings  map[string]*listing
	mistakes  []string
}

// A listing is a database's objects, in the forms that exclusions and policies are matched with.
type listing struct {
	closure *eligibility.Closure
	names   []string
}

func unmatched(ctx context.Context, monitor *catalog.Monitor, s planner.Settings) (_ []string, err error) {
	general := s.Caching.Policy.ExcludedTables
	if len(general)+len(s.Databases)+len(s.Policies)+len(s.ExcludedLogins) == 0 {
		return nil, nil
	}
	m := matcher{ctx: ctx, monitor: monitor, listings: map[string]*listing{}}
	if m.open, err = monitor.Databases(ctx); err != nil {
		return nil, err
	}
	locked, err := monitor.LockedOut(ctx)
	if err != nil {
		return nil, err
	}
	m.all = slices.AppendSeq(slices.Clone(m.open), maps.Keys(locked))
	m.exclusions("exclude-tables", general, slices.DeleteFunc(slices.Clone(m.open), isSystemDatabase))
	m.logins("exclude-logins", s.ExcludedLogins)
	var sections []string
	for _, name := range slices.Sorted(maps.Keys(s.Databases)) {
		sections = append(sections, name, tsql.BabelfishName(name))
		named := slices.DeleteFunc(slices.Clone(m.all), func(database string) bool { return !sameDatabase(name, database) })
		if len(named) == 0 {
			m.note("the section %q names no database that the monitor can see", name)
		}
		// A section's list begins with the general one.
		own := slices.DeleteFunc(slices.Clone(s.Databases[name].Policy.ExcludedTables), func(table string) bool { return slices.Contains(general, table) })
		m.exclusions(fmt.Sprintf("exclude-tables in the section %q", name), own, named)
	}
	for _, policy := range s.Policies {
		m.policy(policy, sections)
	}
	return m.mistakes, ctx.Err()
}

func isSystemDatabase(name string) bool { return slices.Contains(systemDatabases, name) }

// sameDatabase compares an operator's name with the backend's, as a section's is.
func sameDatabase(given, own string) bool {
	return strings.EqualFold(given, own) || tsql.BabelfishName(given) == own
}

func (m *matcher) note(format string, values ...any) {
	m.mistakes = append(m.mistakes, fmt.Sprintf(format, values...))
}

// policy passes over the databases that have sections, whose "cache" comes as a policy too.
func (m *matcher) policy(policy planner.Policy, sections []string) {
	where := fmt.Sprintf("the policy %q", policy.Name)
	for _, pattern := range typed(policy.Databases) {
		if !slices.Contains(sections, pattern) && !slices.ContainsFunc(m.all, planner.Policy{Databases: []string{pattern}}.AppliesIn) {
			m.note("%s: %q matches no database that the monitor can see", where, pattern)
		}
	}
	databases := slices.DeleteFunc(slices.Clone(m.open), func(name string) bool {
		return !policy.AppliesIn(name) || policy.Databases == nil && isSystemDatabase(name)
	})
	for _, pattern := range typed(policy.Tables) {
		if m.isInNone(databases, func(l *listing) bool { return planner.MatchesTable(pattern, l.names) }) {
			m.note("%s: %q matches no table or view", where, pattern)
		}
	}
	m.logins(where, slices.DeleteFunc(typed(policy.Logins), func(pattern string) bool { return strings.ContainsAny(pattern, `*["`) }))
	if policy.Adjust != nil {
		var own planner.Caching
		policy.Adjust(&own)
		m.exclusions("exclude-tables in "+where, own.Policy.ExcludedTables, databases)
	}
}

// typed leaves out the patterns with a no-break space, each of which has a twin with a plain one.
func typed(patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return strings.Contains(pattern, "\u00a0") })
}

// exclusions asks the rules themselves, so that a name is read as it is for a query.
func (m *matcher) exclusions(where string, tables, databases []string) {
	statement := request.Analyze("SELECT 1", "").Query(true).Statement
	for _, table := range tables {
		policy := eligibility.Policy{ExcludedTables: []string{table}}
		if m.isInNone(databases, func(l *listing) bool { return policy.Objects(statement, l.closure).Rule == eligibility.Excluded }) {
			m.note("%s: %q matches no table or view, and so excludes nothing", where, table)
		}
	}
}

// isInNone leaves out the databases that cannot be listed, since nothing is cached in those. It is false if none can.
func (m *matcher) isInNone(databases []string, has func(*listing) bool) (none bool) {
	for _, database := range databases {
		if l := m.list(database); l != nil && has(l) {
			return false
		} else if l != nil {
			none = true
		}
	}
	return none
}

// list returns nil if the monitor cannot see all of the database's objects.
func (m *matcher) list(database string) *listing {
	l, listed := m.listings[database]
	if listed {
		return l
	}
	if refs, err := m.monitor.Database(database).Objects(m.ctx); err == nil {
		l = new(listing)
		objects := make([]eligibility.Object, len(refs))
		for i, ref := range refs {
			objects[i] = eligibility.Object{ID: ref.ID, Schema: ref.Schema, Name: ref.Name, Kind: eligibility.Table}
			l.names = append(l.names, ref.Schema+"."+ref.Name)
		}
		l.closure = eligibility.NewClosure(objects)
	}
	m.listings[database] = l
	return l
}

// logins passes over the names from a directory, which may be let in by a group. The monitor's own
// login is asked for first, to show whether the backend tells of logins at all.
func (m *matcher) logins(where string, names []string) {
	claims := []catalog.Claim{{}}
	for _, name := range names {
		if !strings.ContainsAny(name, `\@`) {
			claims = append(claims, catalog.Claim{User: strings.TrimSpace(name)})
		}
	}
	if len(claims) == 1 {
		return
	}
	claims[0].User, _ = m.monitor.Login(m.ctx) // After an error the next question fails too.
	found, err := m.monitor.Principals(m.ctx, claims, func(string) bool { return false })
	if err != nil || found[0].Name == "" {
		return
	}
	for i, principal := range found {
		if principal.Name == "" {
			m.note("%s: %q is no login of the server, and so matches only a contained user of that name", where, claims[i].User)
		}
	}
}
