package insights

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

// Cure is what to do about a cause. With neither field set, nothing would have spared the miss.
type Cure struct {
	Text string
	// Applied says that the cause has gone since, or that the settings which gave it have been replaced.
	Applied bool
}

// adviser judges losses against the present settings, and against what their queries have done since.
type adviser struct {
	store     *Store
	reloaded  int64
	databases map[string]*InForce
	// cachedAt is when a query last passed the rules, whatever the policy.
	cachedAt map[askedIn]int64
	// runs are by database and query_hash.
	runs map[[2]string]runCounts
}

type askedIn struct{ database, login, application, hash string }

func (g *ending) askedIn() askedIn { return askedIn{g.database, g.Login, g.Application, g.Hash} }

type runCounts struct{ hits, outdated int64 }

func (r *reader) newAdviser(groups []*ending) *adviser {
	a := &adviser{
		store: r.store, reloaded: r.store.reloaded.Load(),
		databases: map[string]*InForce{}, cachedAt: map[askedIn]int64{}, runs: map[[2]string]runCounts{},
	}
	for _, g := range groups {
		if g.cached {
			a.cachedAt[g.askedIn()] = max(a.cachedAt[g.askedIn()], g.seen.last)
		}
		query := [2]string{g.database, g.Hash}
		counts := a.runs[query]
		switch g.rule {
		case "", eligibility.ObserveMode.String():
			counts.hits += g.requests
		case eligibility.TablesChanged.String():
			counts.outdated += g.requests
		}
		a.runs[query] = counts
	}
	return a
}

// situation is one group's loss under the settings that its requests would get now.
type situation struct {
	*ending
	*InForce
	terms Terms
	rule  eligibility.Rule
	runs  runCounts
	// earlier says that the last of them came before the settings were last read, and recent that the first came after the proxy started.
	earlier, recent bool
}

func (a *adviser) advise(g *ending) Cure {
	rule, known := rulesByName[g.rule]
	if !known || g.failed || slices.Contains(unavoidable, rule) || slices.Contains(switchedOff, rule) && g.example.kind != "SELECT" {
		return Cure{}
	}
	now := a.databases[g.database]
	if now == nil {
		now = new(a.store.opts.InForce(g.database))
		a.databases[g.database] = now
	}
	s := situation{
		ending: g, InForce: now, terms: now.Terms(g.Asker), rule: rule, runs: a.runs[[2]string{g.database, g.Hash}],
		earlier: g.seen.last < a.reloaded, recent: g.seen.first >= a.store.started,
	}
	if s.isSettled() || !slices.Contains(comeAndGo, rule) && a.cachedAt[g.askedIn()] > g.seen.last {
		return Cure{Applied: true}
	}
	return Cure{Text: s.cure()}
}

// isSettled reports whether the settings no longer give this loss. One that was seen under
// the present settings is not settled by them, whatever they seem to say.
func (s *situation) isSettled() bool {
	switch s.rule {
	case eligibility.DatabaseOff:
		return s.On
	case eligibility.BypassSwitch:
		return !s.Bypass
	case eligibility.ObserveMode:
		return !s.Observe && s.earlier
	}
	if s.databaseWide && s.haveOwnSources() {
		return true
	}
	return s.earlier && (s.isAccepted() || s.isLoosened())
}

func (s *situation) isAccepted() bool {
	return s.needs.extended && s.isExtended() && (!s.needs.bound || s.terms.MaxStaleness > 0)
}

func (s *situation) isExtended() bool { return s.terms.Rules.Rules == eligibility.Extended }

// isLoosened compares a limit with the one that the verdict states. Where it states none,
// the loss shows again as soon as it happens under the present settings.
func (s *situation) isLoosened() bool {
	now := &s.terms.Rules
	var rows, limit int64
	stated := func(format string, values ...any) bool {
		_, err := fmt.Sscanf(s.subject, format, values...)
		return err == nil
	}
	switch s.rule {
	case eligibility.SmallTables:
		return stated("the largest has %d of %d", &rows, &limit) && now.MinTableRows <= rows
	case eligibility.TooManyRows:
		return stated("%d", &limit) && (now.MaxResultRows == 0 || now.MaxResultRows > limit)
	case eligibility.TooManyBytes:
		return stated("%d bytes", &limit) && (now.MaxResultBytes == 0 || now.MaxResultBytes > limit)
	case eligibility.TooCheap:
		least, err := time.ParseDuration(s.subject)
		return err == nil && now.MinDuration < least
	case eligibility.Audited:
		return now.AllowAudited
	case eligibility.Excluded:
		return !s.terms.Excluded && !slices.Contains(now.ExcludedTables, s.subject)
	case eligibility.TablesChanged, eligibility.WriterInFlight, eligibility.Paused:
		return s.terms.MaxStaleness > 0
	case eligibility.Evicted, eligibility.CacheFull, eligibility.IdleExpiry, eligibility.TTLExpiry, eligibility.ClockExpiry:
		return true
	}
	return false
}

func (s *situation) tableNames() []string { return strings.Split(s.subject, ", ") }

func (s *situation) haveOwnSources() bool {
	return !slices.ContainsFunc(s.tableNames(), func(name string) bool {
		table, known := s.Tables[name]
		return !known || table.Source == invalidation.Log
	})
}

// patternChanges is how many changes it takes to tell a table's habit from a single load or correction.
const patternChanges = 3

// changesRepeatedly needs the tables' own counts, since one write makes a query miss once for each of its values.
// They cover only this run, so older misses go by the query's count alone.
func (s *situation) changesRepeatedly() bool {
	var changes int64
	for _, name := range s.tableNames() {
		table, known := s.Tables[name]
		if !known || !s.recent {
			return s.runs.outdated >= patternChanges
		}
		changes = max(changes, table.Changes)
	}
	return changes >= patternChanges
}

// mostlyHits holds from four hits for each miss that a change has caused.
func (s *situation) mostlyHits() bool { return s.runs.hits >= 4*s.runs.outdated }
