package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Change Tracking is read in this order: the current version, the table's changes, and last the
// oldest valid version, which clean-up may raise meanwhile. The cursor is a parameter, so that the
// server compiles the text once.
//
// A table's version is its latest change, on which all nodes agree. Finding that without a cursor
// means reading all of the retained history, so it is done only where the history's own table
// (internal type 209) is small. Elsewhere the version starts at the database's current one, and
// nodes agree from the table's next change on.
const trackedChangesSQL = `DECLARE @current bigint = CHANGE_TRACKING_CURRENT_VERSION(), @latest bigint = 0;
IF @since IS NULL SET @since = CASE WHEN (SELECT SUM(p.rows) FROM sys.internal_tables AS i JOIN sys.partitions AS p ON p.object_id = i.object_id
  WHERE i.parent_id = @id AND i.internal_type = 209 AND p.index_id < 2) <= 10000 THEN 0 ELSE @current END;
IF @since < @current SELECT @latest = COALESCE(MAX(c.SYS_CHANGE_VERSION), 0) FROM CHANGETABLE(CHANGES {table}, @since) AS c;
SELECT OBJECT_ID({name}), @current, @since, @latest,
  CASE WHEN EXISTS (SELECT 1 FROM {table}) THEN 1 ELSE 0 END,
  (SELECT COUNT(*) FROM sys.partitions AS p WHERE p.object_id = @id AND p.index_id < 2 AND p.rows = 0);
SELECT CONCAT(k.begin_version, ' ', CONVERT(varchar(30), o.modify_date, 126)), k.min_valid_version
FROM sys.change_tracking_tables AS k JOIN sys.objects AS o ON o.object_id = k.object_id WHERE k.object_id = @id`

// A cursor is how far a table's changes have been read.
type cursor struct {
	// epoch changes when tracking is enabled again or the table is altered.
	epoch string
	// The table has not changed after the version last, up to the version through.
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
func (d *Database) TrackedVersions(ctx context.Context, tables []Table) (map[int64]invalidation.Version, error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t Table) bool { return !t.Tracked })
	if len(tables) == 0 {
		return map[int64]invalidation.Version{}, nil
	}
	memory := d.memory.Load()
	return with(ctx, d.facts, func(c *conn) (map[int64]invalidation.Version, error) { return memory.trackedVersions(ctx, c, tables) })
}

func (m *memory) trackedVersions(ctx context.Context, q Querier, tables []Table) (map[int64]invalidation.Version, error) {
	cursors := m.cursorsOf(tables)
	versions, err := readChanges(ask(ctx, q, changesSQL(tables, cursors, number)), tables, cursors)
	if err == nil && versions == nil {
		clear(cursors)
		versions, err = readChanges(ask(ctx, q, changesSQL(tables, cursors, number)), tables, cursors)
	}
	switch {
	case err == nil:
		m.keepCursors(cursors)
	case ctx.Err() != nil:
		// There may be too many changes after a cursor to read in time, and they only grow.
		for id := range cursors {
			cursors[id] = cursor{}
		}
		m.keepCursors(cursors)
	}
	return versions, err
}

func (m *memory) cursorsOf(tables []Table) map[int64]cursor {
	m.mu.Lock()
	defer m.mu.Unlock()
	cursors := make(map[int64]cursor, len(tables))
	for _, table := range tables {
		cursors[table.ID] = m.cursors[table.ID]
	}
	return cursors
}

// Of two calls at once either may store last: each cursor is true by itself.
func (m *memory) keepCursors(cursors map[int64]cursor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.cursors, cursors)
}

// readChanges reads the answer to changesSQL, and moves each cursor. It returns no versions if a
// cursor belongs to an earlier life of its table or database.
func readChanges(r *reply, tables []Table, cursors map[int64]cursor) (map[int64]invalidation.Version, error) {
	versions, outdated := map[int64]invalidation.Version{}, false
	for _, table := range tables {
		if r.one().int64() != table.ID {
			r.fail(table.String() + " is now another table")
		}
		// A change that commits during the batch is later than current, so the next call reads it again.
		current, since, latest := r.int64(), r.int64(), r.int64()
		// TRUNCATE is not tracked, and leaves oldest as it was if nothing else has changed since.
		// But then the table, or one more of its partitions, stays empty until its next tracked change.
		emptiness := fmt.Sprint(r.bool(), r.int64())
		if r.more() && len(r.sets[0]) == 0 {
			r.fail(table.String() + " has lost its Change Tracking")
		}
		epoch, oldest := r.one().text(), r.int64()
		before := cursors[table.ID]
		if before == (cursor{}) {
			before = cursor{epoch: epoch, last: since}
		}
		outdated = outdated || before.epoch != epoch || before.through > current
		// Clean-up forgets the changes up to oldest, so a node that starts later cannot see past it.
		last := max(before.last, latest, oldest)
		cursors[table.ID] = cursor{epoch: epoch, last: last, through: current}
		versions[table.ID] = invalidation.Version{Token: fmt.Sprint(epoch, " ", oldest, last, " ", emptiness), Busy: last > current}
	}
	if err := r.end(); err != nil || outdated {
		return nil, err
	}
	return versions, nil
}

// changesSQL asks for the changes after each cursor. value writes a number, or a parameter for it.
func changesSQL(tables []Table, cursors map[int64]cursor, value func(int64) string) string {
	return join(tables, ";\n", func(table Table) string {
		since := "NULL"
		if after := cursors[table.ID]; after != (cursor{}) {
			since = value(after.through)
		}
		statements := expand(trackedChangesSQL, "{table}", table.String(), "{name}", tsql.QuoteString(table.String()))
		return "EXEC sp_executesql " + tsql.QuoteString(statements) + ", N'@id int, @since bigint', " + value(table.ID) + ", " + since
	})
}
