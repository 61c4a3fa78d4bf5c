package insights

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Detail is all that the newest requests tell of one query_hash. It has no Runs if none of them has that hash.
type Detail struct {
	QuerySummary
	// Cut says that Command has reached the size to which history cuts a text.
	Cut bool
	// These are sorted.
	Databases, Logins, Applications, Policies []string
	// Tables are those that the query was found to read, or if it was never looked up, the names in its text.
	Tables  []string
	Reasons []Reason // the most lost time first
}

// Reason is why some of a query's runs did not hit.
type Reason struct {
	Cause, Explanation, Subject string
	Cure                        Cure
	Requests                    int64
	Lost                        time.Duration
}

// Detail reads the same requests as Digest does.
func (st *Store) Detail(ctx context.Context, hash string, window time.Duration, maxRequests int) (Detail, error) {
	r := st.newReader(ctx, Viewer{All: true})
	if _, _, err := r.keepNewest(window, maxRequests); err != nil {
		return Detail{}, err
	}
	for _, b := range r.newest {
		b.rows = slices.DeleteFunc(b.rows, func(row row) bool { return b.statements[row.statement].hash != hash })
	}
	groups, err := r.queryGroups()
	if err != nil || len(groups) == 0 {
		return Detail{}, err
	}
	endings, err := r.endings(func(storedRequest) bool { return true })
	d := Detail{QuerySummary: groups[0].summary(mainCauses(endings)[hash]), Reasons: r.newAdviser(endings).reasons(endings)}
	d.Cut = len(d.Command) > MaxCommandBytes-utf8.UTFMax
	d.Tables = st.tablesOfEntry(d.Command)
	for _, g := range endings {
		d.Databases, d.Logins = append(d.Databases, g.database), append(d.Logins, g.Login)
		d.Applications, d.Policies = append(d.Applications, g.Application), append(d.Policies, g.Policy)
		d.Tables = append(d.Tables, strings.Split(g.tables, ", ")...)
	}
	for _, list := range []*[]string{&d.Databases, &d.Logins, &d.Applications, &d.Policies, &d.Tables} {
		*list = distinct(*list)
	}
	if len(d.Tables) == 0 {
		d.Tables = namedIn(d.Command)
	}
	return d, err
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// tablesOfEntry completes history, where a hit has no tables, and a miss only those that caused it.
func (st *Store) tablesOfEntry(command string) []string {
	if st.opts.Entries == nil {
		return nil
	}
	for e := range st.opts.Entries {
		if e.Statement.text == command { // An entry's statement is made for this listing, and holds the command as it was stored.
			return slices.Clone(e.Tables)
		}
	}
	return nil
}

func namedIn(command string) (names []string) {
	batch, err := tsql.Parse(command, tsql.Options{})
	if err != nil {
		return nil
	}
	for _, read := range tsql.Reads(batch) {
		names = append(names, tsql.Unquoted(read.Name))
	}
	return distinct(names)
}

func (a *adviser) reasons(groups []*ending) (list []Reason) {
	places := map[Reason]int{}
	for _, g := range groups {
		if !g.isMiss() {
			continue
		}
		reason := Reason{Cause: g.cause(), Subject: g.subject, Cure: a.advise(g)}
		switch rule, known := rulesByName[g.rule]; {
		case g.databaseWide:
			reason.Explanation = "something in the database was written, and these tables have no version of their own"
		case known:
			reason.Explanation = rule.Explanation()
		}
		i, listed := places[reason]
		if !listed {
			i, places[reason] = len(list), len(list)
			list = append(list, reason)
		}
		list[i].Requests += g.requests
		list[i].Lost += durationOf(g.elapsed)
	}
	slices.SortStableFunc(list, func(a, b Reason) int { return cmp.Compare(b.Lost, a.Lost) })
	return list
}
