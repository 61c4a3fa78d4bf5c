package insights

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

// Digest summarizes the newest requests of every login and database.
type Digest struct {
	Requests int
	// Since is when the oldest of them was submitted.
	Since   time.Time
	Queries []QuerySummary // the most backend time, spent or saved, first
	Advice  []Advice       // the most lost time first
}

// QuerySummary totals the requests that have one query_hash. Hits and Saved include what observe mode would have served.
type QuerySummary struct {
	Hash, Command  string
	Runs, Hits     int64
	Elapsed, Saved time.Duration
	// Cause is the one that its misses have spent the most time on, if it has missed.
	Cause string
}

// Advice is a row of result_cache_advice.
type Advice struct {
	Database, Cause, Subject, Cure, Example, Hash string
	Requests                                      int64
	Lost                                          time.Duration
}

// Digest reads no more than maxRequests, of those within the window, so that its
// cost grows neither with history nor with traffic.
func (st *Store) Digest(ctx context.Context, window time.Duration, maxRequests int) (Digest, error) {
	r := st.newReader(ctx, Viewer{All: true})
	count, oldest, err := r.keepNewest(window, maxRequests)
	if err != nil || count == 0 {
		return Digest{}, err
	}
	d := Digest{Requests: count, Since: time.UnixMicro(oldest)}
	groups, err := r.queryGroups()
	if err != nil {
		return Digest{}, err
	}
	endings, err := r.endings(func(storedRequest) bool { return true })
	causes := mainCauses(endings)
	slices.SortStableFunc(groups, func(a, b *queryGroup) int { return cmp.Compare(b.elapsed+b.saved, a.elapsed+a.saved) })
	for _, g := range groups {
		d.Queries = append(d.Queries, g.summary(causes[g.hash]))
	}
	for _, a := range r.newAdviser(endings).rank(endings) {
		d.Advice = append(d.Advice, Advice{a.database, a.cause(), a.subject, a.cure, a.example.command, a.example.hash, a.requests, durationOf(a.elapsed)})
	}
	return d, err
}

func (g *queryGroup) summary(cause string) QuerySummary {
	return QuerySummary{g.hash, g.command, g.runs, g.hits + g.observedHits, durationOf(g.elapsed), durationOf(g.saved + g.observedSaved), cause}
}

// isMiss leaves out what observe mode would have served.
func (g *ending) isMiss() bool {
	return g.rule != "" && (g.rule != eligibility.ObserveMode.String() || g.failed)
}

// mainCauses are by query_hash.
func mainCauses(endings []*ending) map[string]string {
	causes, lost := map[string]string{}, map[[2]string]int64{}
	for _, g := range endings {
		if !g.isMiss() {
			continue
		}
		key := [2]string{g.Hash, g.cause()}
		lost[key] += g.elapsed
		if main, known := causes[g.Hash]; !known || lost[key] > lost[[2]string{g.Hash, main}] {
			causes[g.Hash] = g.cause()
		}
	}
	return causes
}

func durationOf(microseconds int64) time.Duration {
	return time.Duration(microseconds) * time.Microsecond
}

// keepNewest narrows the reader to the rows recorded last within the window, and keeps those decoded.
func (r *reader) keepNewest(window time.Duration, limit int) (count int, oldest int64, err error) {
	r.retained.first = max(r.retained.first, r.store.opts.Now().Add(-window).UnixMicro())
	r.segments = slices.DeleteFunc(r.segments, func(s segment) bool { return !s.span.overlaps(r.retained) })
	seen, kept := noSpan, []*block{}
	for i := len(r.segments) - 1; i >= 0 && count < limit; i-- {
		b, err := r.visibleBlock(i)
		if err != nil {
			return 0, 0, err
		}
		b.rows = b.rows[max(0, len(b.rows)-(limit-count)):]
		for _, row := range b.rows {
			seen.include(row.submitted)
		}
		count, kept = count+len(b.rows), append(kept, b)
	}
	r.newest = kept
	return count, seen.first, nil
}
