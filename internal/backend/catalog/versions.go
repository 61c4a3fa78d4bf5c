package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Version differs whenever a table's rows may have changed. It is the same on every node.
type Version struct {
	Token string
	// Busy says that a write which the token counts may not be visible yet, so nothing may be stored under it.
	Busy bool
}

// A cursor is how far a table's changes have been read.
type cursor struct {
	// epoch changes when tracking is enabled again or the table is altered.
	epoch string
	// last is the table's latest change, and through is a version up to which none was missed.
	last, through int64
}

func tableIDs(tables []Table) []int64 {
	ids := make([]int64, len(tables))
	for i, table := range tables {
		ids[i] = table.ID
	}
	return ids
}

// TrackedVersions reads Change Tracking. Tables that are not Tracked are absent from the answer.
func (d *Database) TrackedVersions(ctx context.Context, tables []Table) (map[int64]Version, error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t Table) bool { return !t.Tracked })
	if len(tables) == 0 {
		return map[int64]Version{}, nil
	}
	memory := d.memory.Load()
	return with(ctx, d.facts, func(c *conn) (map[int64]Version, error) { return memory.trackedVersions(ctx, c, tables) })
}

func (m *memory) trackedVersions(ctx context.Context, q Querier, tables []Table) (map[int64]Version, error) {
	cursors := make(map[int64]cursor, len(tables))
	m.mu.Lock()
	for _, table := range tables {
		cursors[table.ID] = m.cursors[table.ID]
	}
	m.mu.Unlock()
	versions, err := advance(ctx, q, tables, cursors)
	if err == nil && versions == nil {
		clear(cursors)
		versions, err = advance(ctx, q, tables, cursors)
	}
	if err != nil {
		return nil, err
	}
	// Of two calls at once either may store last: each cursor is true by itself.
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.cursors, cursors)
	return versions, nil
}

// advance reads the changes after each cursor, and moves it. It returns no versions if a cursor
// belongs to an earlier life of its table or database.
func advance(ctx context.Context, q Querier, tables []Table, cursors map[int64]cursor) (map[int64]Version, error) {
	changes := join(tables, ";\n", func(t Table) string {
		return forTable(trackedChangesSQL, t.String(), "{since}", number(cursors[t.ID].through))
	})
	r := ask(ctx, q, trackedVersionSQL+";\n"+changes+";\n"+forIDs(trackedTablesSQL, tableIDs(tables)))
	// A change that commits during the batch is later than current, so the next call reads it again.
	current := r.one().int64()
	latest, emptiness := map[int64]int64{}, map[int64]string{}
	for _, table := range tables {
		if r.one().int64() != table.ID {
			r.fail(table.String() + " is now another table")
		}
		latest[table.ID], emptiness[table.ID] = r.int64(), fmt.Sprint(r.bool(), r.int64())
	}
	versions, outdated := map[int64]Version{}, false
	for range r.rows() {
		id, epoch, oldest := r.int64(), r.text(), r.int64()
		before := cursors[id]
		outdated = outdated || before != cursor{} && (before.epoch != epoch || before.through > current)
		// Clean-up forgets the changes up to oldest, so a node that starts later cannot see past it.
		last := max(before.last, latest[id], oldest)
		cursors[id] = cursor{epoch: epoch, last: last, through: current}
		// TRUNCATE is not tracked, and leaves oldest as it was if nothing else has changed since.
		// But then the table, or one more of its partitions, stays empty until its next tracked change.
		versions[id] = Version{Token: fmt.Sprint(epoch, " ", oldest, last, " ", emptiness[id]), Busy: last > current}
	}
	if len(versions) != len(latest) {
		r.fail("a table has lost its Change Tracking")
	}
	if err := r.end(); err != nil || outdated {
		return nil, err
	}
	return versions, nil
}

// CounterVersions reads index and partition counters, and then which tables are being written.
// The answer is empty on a platform without them.
func (d *Database) CounterVersions(ctx context.Context, tables []Table) (map[int64]Version, error) {
	return with(ctx, d.facts, func(c *conn) (map[int64]Version, error) {
		if !c.counters || len(tables) == 0 {
			return map[int64]Version{}, nil
		}
		return counterVersions(ctx, c, tableIDs(tables))
	})
}

func counterVersions(ctx context.Context, q Querier, ids []int64) (map[int64]Version, error) {
	counters := join(ids, ";\n", func(id int64) string { return expand(countersSQL, "{id}", number(id)) })
	r := ask(ctx, q, counters+";\n"+forIDs(tableGateSQL, ids))
	versions := map[int64]Version{}
	for _, id := range ids {
		var values []string
		for row := range r.rows() {
			for range row {
				values = append(values, r.text())
			}
		}
		if values == nil {
			r.fail("there is no table " + number(id))
		}
		versions[id] = Version{Token: fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(values, " "))))}
	}
	for range r.rows() {
		id := r.int64()
		versions[id] = Version{Token: versions[id].Token, Busy: true}
	}
	return versions, r.end()
}

// LoadVersions reads tdscache.table_versions. Tables with no row there are absent from the answer.
func (d *Database) LoadVersions(ctx context.Context, tables []Table) (map[int64]Version, error) {
	if len(tables) == 0 {
		return map[int64]Version{}, nil
	}
	batch := expand(loadVersionsSQL, "{tables}", join(tables, " UNION ALL ", func(t Table) string {
		return fmt.Sprintf("SELECT %d AS id, %s AS schema_name, %s AS table_name", t.ID, tsql.QuoteString(t.Schema), tsql.QuoteString(t.Name))
	}))
	return with(ctx, d.facts, func(c *conn) (map[int64]Version, error) {
		versions := map[int64]Version{}
		r := ask(ctx, c, batch)
		if source := r.one().optional(); source.Valid {
			for range r.rows() {
				id := r.int64()
				versions[id] = Version{Token: source.String + " " + r.text() + " " + r.text()}
			}
		}
		return versions, r.end()
	})
}
