package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// intervals is how many times a watched token can be seen to move.
	intervals = 10
	// tablesAtOnce keeps each batch of version queries small.
	tablesAtOnce = 100
)

func (c checker) inspect(ctx context.Context, report *DatabaseReport) error {
	if c.Settings != nil {
		c.own = c.Settings(report.Name)
	}
	db := c.monitor.Database(report.Name)
	pulse, err := db.Pulse(ctx)
	if err != nil {
		return err
	}
	survey, err := db.Survey(ctx, c.own.Policy.MinTableRows)
	if err != nil {
		return err
	}
	report.Name, report.LogUnavailable = survey.Database, pulse.Unavailable
	report.Grants, report.ServerGrant = survey.MissingGrants, pulse.MissingGrant
	var large []catalog.Table
	for _, table := range survey.Tables {
		if table.TrackingEnabled && !table.Tracked && (c.own.Changes == invalidation.Auto || c.own.Changes == invalidation.ChangeTracking) {
			report.Grants = append(report.Grants, grantStatement(survey.User, trackingPermissions, table.String()))
		}
		if table.Rows < 0 || table.Rows >= c.own.Policy.MinTableRows {
			large = append(large, table.Table)
			report.Tables = append(report.Tables, TableReport{Name: table.String(), Rows: table.Rows})
		}
	}
	if survey.MissingGrants != nil {
		report.Freshness = "nothing is cached until the grants below are made"
		return nil
	}
	seen, err := c.watch(ctx, db, large)
	if err != nil {
		return err
	}
	report.LogMoves, report.Intervals, report.Freshness = seen.logMoves, intervals, c.freshness(pulse)
	for i, table := range large {
		report.Tables[i].Source, report.Tables[i].Moves = c.sourceOf(table, pulse, seen)
	}
	return nil
}

// movement counts the intervals in which each token moved. It lists the tables with versions of their own.
type movement struct {
	logMoves   int
	tableMoves map[int64]int
}

func (c checker) watch(ctx context.Context, db *catalog.Database, tables []catalog.Table) (movement, error) {
	seen := movement{tableMoves: map[int64]int{}}
	var lastPulse catalog.Pulse
	var lastVersions map[int64]catalog.Version
	for i := 0; ; i++ {
		pulse, err := db.Pulse(ctx)
		if err != nil {
			return seen, err
		}
		versions, err := readVersions(ctx, db, c.own.Changes, tables)
		if err != nil {
			return seen, fmt.Errorf("reading versions for --changes %s: %w", c.own.Changes, err)
		}
		seen.logMoves += count(i > 0 && pulse != lastPulse)
		for id, version := range versions {
			seen.tableMoves[id] += count(i > 0 && version.Token != lastVersions[id].Token)
		}
		if lastPulse, lastVersions = pulse, versions; i == intervals {
			return seen, nil
		}
		select {
		case <-time.After(c.Watch / intervals):
		case <-ctx.Done():
			return seen, ctx.Err()
		}
	}
}

func count(moved bool) int {
	if moved {
		return 1
	}
	return 0
}

func readVersions(ctx context.Context, db *catalog.Database, source invalidation.Source, tables []catalog.Table) (map[int64]catalog.Version, error) {
	all := map[int64]catalog.Version{}
	for some := range slices.Chunk(tables, tablesAtOnce) {
		versions, err := scope.ReadVersions(ctx, db, source, some)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, versions)
	}
	return all, nil
}

// sourceOf returns the source that follows a table, if any does, and how often its token moved.
func (c checker) sourceOf(table catalog.Table, pulse catalog.Pulse, seen movement) (source string, moves int) {
	moves, ownVersion := seen.tableMoves[table.ID]
	switch {
	case ownVersion && c.own.Changes == invalidation.Auto:
		return invalidation.ChangeTracking.String(), moves
	case ownVersion, c.own.Changes == invalidation.Proxy:
		return c.own.Changes.String(), moves
	case pulse.Data != "" && (c.own.Changes == invalidation.Auto || c.own.Changes == invalidation.Log):
		return invalidation.Log.String(), seen.logMoves
	}
	return "", 0
}

func (c checker) freshness(pulse catalog.Pulse) string {
	promise := "never stale"
	if c.own.MaxStaleness > 0 {
		promise = "at most " + c.own.MaxStaleness.String() + " stale"
	}
	switch {
	case c.own.Changes == invalidation.VersionTable:
		return promise + " if every job raises its version; any other write, TRUNCATE, SWITCH or bulk load is NOT noticed"
	case c.own.Changes == invalidation.Proxy:
		return "writes through this proxy are noticed at once; a write, TRUNCATE, SWITCH or bulk load around it is NOT noticed until --ttl"
	case c.own.Changes == invalidation.Counters:
		return promise + " if check --prove passes: that counters notice every write, TRUNCATE, SWITCH and bulk load is not documented"
	case pulse.Data == "" && c.own.Changes == invalidation.Log:
		return "nothing is cached"
	case pulse.Data == "", c.own.Changes == invalidation.ChangeTracking:
		return "only tables with Change Tracking are cached, and are " + promise + "; TRUNCATE and bulk load are noticed, and SWITCH is forbidden"
	}
	return promise + "; every write, TRUNCATE, SWITCH and bulk load is noticed"
}
