package insights

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Digest summarizes the newest requests of every login and database.
type Digest struct {
	Requests int
	// Since is when the oldest of them was submitted.
	Since   time.Time
	Queries []QuerySummary // the most backend time, spent or saved, first
	Advice  []Advice       // the most lost time first
}

// QuerySummary totals the requests that have one query_hash.
type QuerySummary struct {
	Hash, Command  string
	Runs, Hits     int64
	Elapsed, Saved time.Duration
}

// Advice is a row of result_cache_advice.
type Advice struct {
	Database, Cause, Subject, Cure, Example string
	Requests                                int64
	Lost                                    time.Duration
}

// Digest reads no more than maxRequests, of those within the window, so that its
// cost grows neither with history nor with traffic.
func (st *Store) Digest(ctx context.Context, window time.Duration, maxRequests int) (Digest, error) {
	r := st.newReader(ctx, Viewer{All: true})
	r.retained.first = max(r.retained.first, st.opts.Now().Add(-window).UnixMicro())
	r.segments = slices.DeleteFunc(r.segments, func(s segment) bool { return !s.span.overlaps(r.retained) })
	count, oldest, err := r.keepNewest(maxRequests)
	if err != nil || count == 0 {
		return Digest{}, err
	}
	d := Digest{Requests: count, Since: time.UnixMicro(oldest)}
	groups, err := r.queryGroups()
	if err != nil {
		return Digest{}, err
	}
	slices.SortStableFunc(groups, func(a, b *queryGroup) int { return cmp.Compare(b.elapsed+b.saved, a.elapsed+a.saved) })
	for _, g := range groups {
		d.Queries = append(d.Queries, QuerySummary{g.hash, g.command, g.runs, g.hits, durationOf(g.elapsed), durationOf(g.saved)})
	}
	advice, err := r.advice()
	for _, a := range advice {
		d.Advice = append(d.Advice, Advice{a.database, a.cause(), a.subject, a.cure(), a.example.command, a.requests, durationOf(a.elapsed)})
	}
	return d, err
}

func durationOf(microseconds int64) time.Duration {
	return time.Duration(microseconds) * time.Microsecond
}

// keepNewest narrows the reader to the rows recorded last, and keeps those decoded.
func (r *reader) keepNewest(limit int) (count int, oldest int64, err error) {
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
