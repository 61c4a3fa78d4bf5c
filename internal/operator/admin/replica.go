package admin

import (
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// describeReplica replaces what the watch has seen of a replica's log, whose token differs in every probe.
func (c checker) describeReplica(report *DatabaseReport) {
	report.LogMoves, report.LogUnavailable = 0, "this is a replica"
	report.Freshness = "as fresh as this replica for the version table's tables, if every job raises its version; others only under a staleness bound"
	var unfollowed []string
	for i := range report.Tables {
		if table := &report.Tables[i]; table.Source == invalidation.Log.String() {
			table.Source, table.Moves, table.Why = "", 0, ""
			unfollowed = append(unfollowed, table.Name)
		}
	}
	if unfollowed != nil {
		report.Verdicts = []Verdict{{Text: c.expectation() + " on " + these(unfollowed), Tables: unfollowed, Cure: catalog.ReplicaAdvice}}
	}
}
