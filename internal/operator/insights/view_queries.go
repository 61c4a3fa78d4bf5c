package insights

import (
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// queryGroup summarizes the visible requests that have one query_hash.
type queryGroup struct {
	hash        string
	command     string // of the last run, like the next three
	last        row
	lastID      uuid.UUID
	lastSession engine.Datum

	runs, hits     int64
	byStatus       [statusCount]int64
	elapsed, saved int64
	spread         span            // of elapsed times
	byMilliseconds map[int64]int64 // runs

	observedHits, observedSaved int64 // what observe mode would have served
}

type groupColumn = column[*queryGroup]

// The columns that both views have.
var (
	lastRunStart    = groupColumn{"last_run_start_time", timeType, func(g *queryGroup) engine.Datum { return timeOf(g.last.submitted) }}
	lastRunCommand  = groupColumn{"last_run_command", textType, func(g *queryGroup) engine.Datum { return engine.Text(g.command) }}
	numberOfRuns    = groupColumn{"number_of_runs", engine.Integer, func(g *queryGroup) engine.Datum { return intOf(g.runs) }}
	lastRunElapsed  = groupColumn{"last_run_total_elapsed_time_ms", engine.Integer, func(g *queryGroup) engine.Datum { return millisecondsOf(g.last.elapsed) }}
	lastRunID       = groupColumn{"last_dist_statement_id", engine.UniqueIdentifier, func(g *queryGroup) engine.Datum { return engine.GUIDDatum(g.lastID) }}
	lastRunSession  = groupColumn{"last_run_session_id", engine.SmallInt, func(g *queryGroup) engine.Datum { return g.lastSession }}
	groupHash       = groupColumn{"query_hash", longNameType, func(g *queryGroup) engine.Datum { return engine.Text(g.hash) }}
	acceleratedRuns = groupColumn{"number_of_accelerated_runs", engine.Integer, nil}

	groupCacheColumns = []groupColumn{
		{"number_of_cache_hits", engine.BigInt, func(g *queryGroup) engine.Datum { return engine.Int(g.hits) }},
		{"result_cache_saved_ms", thousandths, func(g *queryGroup) engine.Datum { return engine.Int(g.saved) }},
	}
)

var frequentColumns = columns[*queryGroup]{
	shown: []groupColumn{
		lastRunStart, lastRunCommand, numberOfRuns,
		{"avg_total_elapsed_time_ms", engine.Integer, func(g *queryGroup) engine.Datum { return millisecondsOf(g.elapsed / g.runs) }},
		lastRunElapsed, lastRunID, lastRunSession,
		{"min_run_total_elapsed_time_ms", engine.Integer, func(g *queryGroup) engine.Datum { return millisecondsOf(g.spread.first) }},
		{"max_run_total_elapsed_time_ms", engine.Integer, func(g *queryGroup) engine.Datum { return millisecondsOf(g.spread.last) }},
		{"number_of_successful_runs", engine.Integer, func(g *queryGroup) engine.Datum { return intOf(g.byStatus[Succeeded]) }},
		{"number_of_failed_runs", engine.Integer, func(g *queryGroup) engine.Datum { return intOf(g.byStatus[Failed]) }},
		{"number_of_cancelled_runs", engine.Integer, func(g *queryGroup) engine.Datum { return intOf(g.byStatus[Canceled]) }},
		acceleratedRuns, groupHash,
	},
	hidden: groupCacheColumns,
}

var longRunningColumns = columns[*queryGroup]{
	shown: []groupColumn{
		lastRunStart, lastRunCommand,
		{"median_total_elapsed_time_ms", engine.Integer, func(g *queryGroup) engine.Datum { return intOf(g.medianMilliseconds()) }},
		numberOfRuns, acceleratedRuns, lastRunElapsed, lastRunID, lastRunSession, groupHash,
	},
	hidden: groupCacheColumns,
}

func (g *queryGroup) add(r storedRequest) {
	if g.runs == 0 || r.submitted > g.last.submitted {
		g.command, g.last, g.lastID, g.lastSession = r.description().command, *r.row, r.id(), r.state().sessionID()
	}
	g.runs++
	g.byStatus[r.ending().status]++
	g.elapsed += r.elapsed
	g.spread.include(r.elapsed)
	g.byMilliseconds[r.elapsed/1000]++
	if r.ending().outcome == Hit {
		g.hits++
		g.saved += r.saved
	} else if r.ending().observed != NotObserved {
		g.observedHits++
		g.observedSaved += r.saved
	}
}

// medianMilliseconds is the mean of the middle two runs, which are one and the same if the count is odd.
func (g *queryGroup) medianMilliseconds() int64 {
	var lower, passed int64
	for _, ms := range slices.Sorted(maps.Keys(g.byMilliseconds)) {
		if passed <= (g.runs-1)/2 {
			lower = ms
		}
		passed += g.byMilliseconds[ms]
		if passed > g.runs/2 {
			return (lower + ms) / 2
		}
	}
	return lower
}

func (r *reader) queryGroups() ([]*queryGroup, error) {
	return summarize(r, func(request storedRequest) (string, bool) {
		return request.description().hash, !request.ending().refresh
	},
		func(request storedRequest) (*queryGroup, int) {
			d := request.description()
			return &queryGroup{hash: d.hash, spread: noSpan, byMilliseconds: map[int64]int64{}}, len(d.command)
		})
}
