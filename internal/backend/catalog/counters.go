package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/invalidation"
)

// The results are: each partition with its index's usage statistics; each table's leaf-level
// counts; and the oldest update that the usage statistics remember. The leaf counts are asked for
// the whole database, because naming one object takes CONTROL on it.
const countersSQL = `SELECT o.object_id, i.type, CASE WHEN EXISTS (SELECT 1 FROM {catalog}` + textColumnSQL + `) THEN 1 ELSE 0 END,
  CONCAT(CONVERT(varchar(30), o.modify_date, 126), ' ', p.partition_number, ' ', p.hobt_id, ' ', p.rows, ' ', u.user_updates),
  CONVERT(varchar(30), u.last_user_update, 126)
FROM {catalog}sys.objects AS o
JOIN {catalog}sys.indexes AS i ON i.object_id = o.object_id AND i.index_id < 2
JOIN {catalog}sys.partitions AS p ON p.object_id = o.object_id AND p.index_id = i.index_id
LEFT JOIN sys.dm_db_index_usage_stats AS u ON u.database_id = {database} AND u.object_id = o.object_id AND u.index_id = i.index_id
WHERE o.object_id IN ({ids}) ORDER BY o.object_id, p.partition_number;
SELECT x.object_id, SUM(x.leaf_insert_count + x.leaf_update_count + x.leaf_delete_count + x.leaf_ghost_count)
FROM sys.dm_db_index_operational_stats({database}, NULL, NULL, NULL) AS x WHERE x.object_id IN ({ids}) AND x.index_id < 2 GROUP BY x.object_id;
SELECT (SELECT CONVERT(varchar(30), MIN(last_user_update), 126) FROM sys.dm_db_index_usage_stats WHERE database_id = {database}),
  (SELECT log_end_lsn FROM sys.dm_db_log_stats(DB_ID()));
` + anyWriterSQL + lockedTablesSQL

// sys.dm_tran_locks walks every lock of the server, so it is read only while something writes. A
// statement is counted when it starts, which may be long before its first log record. The running
// statements come first, because one that ends leaves log records if it has changed a row.
const anyWriterSQL = `DECLARE @running int = (SELECT COUNT(*) FROM sys.dm_exec_requests WHERE command IN ('INSERT', 'UPDATE', 'DELETE', 'MERGE', 'BULK INSERT'));
IF @running > 0 OR EXISTS (SELECT 1 FROM sys.dm_tran_database_transactions WHERE database_id = {database} AND database_transaction_log_record_count > 0)
`

const lockedTablesSQL = `SELECT DISTINCT resource_associated_entity_id FROM sys.dm_tran_locks
WHERE resource_database_id = {database} AND resource_type = 'OBJECT' AND resource_associated_entity_id IN ({ids})
  AND request_mode NOT IN ('Sch-S', 'IS', 'S')`

// The values of countersSQL's words for ordinary and for temporary tables.
var (
	inThisDatabase = []string{"{catalog}", "", "{database}", "DB_ID()"}
	inTempdb       = []string{"{catalog}", "tempdb.", "{database}", "2"}
)

// A TableKind is how a table is stored, which decides what its counters see.
type TableKind string

// The kinds of table.
const (
	Heap        TableKind = "heap"
	Clustered   TableKind = "clustered"
	Columnstore TableKind = "columnstore"
	// WithText has a text, ntext or image column.
	WithText  TableKind = "with text"
	OtherKind TableKind = "other"
)

var kindsByIndexType = map[int]TableKind{0: Heap, 1: Clustered, 5: Columnstore}

// Counted is a table's version according to its counters.
type Counted struct {
	invalidation.Version
	Kind TableKind
	// UsageKept says that the usage statistics show an update of some table of the database.
	// Trace flag 2330 turns them off without any other sign.
	UsageKept bool
}

// counters are one table's. They come in two parts, because SQL Server resets them at different times.
type counters struct {
	kind TableKind
	// lasting holds the partitions' sizes and the usage statistics. Those are cleared only when the
	// database shuts down, and hold the time of the last update, so they never return to a value.
	lasting string
	updated bool // the usage statistics show an update
	// leaves starts again at zero whenever the table leaves the metadata cache or is truncated, and
	// may then climb back. It only adds the rows that a statement writes after it was counted.
	leaves int64
	locked bool
}

// A usageMark tells apart the periods between which the usage statistics were cleared: the same
// mark never comes in two of them.
type usageMark struct {
	value   string
	updated bool // value is the oldest update, and not the end of the log
}

// A usageEpoch names the current one of those periods. A table without an update needs it:
//
//  1. Its counters say "never updated", and a result is stored.
//  2. It is updated in place.
//  3. The database is closed, taken offline, or fails over and back, with the server running on.
//  4. Its counters say "never updated" again.
//
// The name is the first mark that this node saw in the period, so nodes mostly agree on it.
type usageEpoch struct {
	name     string
	lastMark usageMark
	lastRead time.Time
}

// HasCounters reports whether the platform has index counters. It is false before the first Tokens.
func (d *Database) HasCounters() bool { return d.memory.Load().hasCounters }

// CounterVersions reads index and partition counters, and then which tables are being written.
// The answer is empty on a platform without them.
func (d *Database) CounterVersions(ctx context.Context, tables []Table) (map[int64]Counted, error) {
	memory := d.memory.Load()
	return with(ctx, d.facts, func(c *conn) (map[int64]Counted, error) {
		if !c.counters || len(tables) == 0 {
			return map[int64]Counted{}, nil
		}
		count, ids := memory.startCount(c, func(since time.Time) bool { return d.connectedSince(ctx, since) }), tableIDs(tables)
		return count(ask(ctx, c, forIDs(expand(countersSQL, inThisDatabase...), ids)), ids)
	})
}

// startCount is called before countersSQL is sent on c, and returns the function that reads its answer.
func (m *memory) startCount(c *conn, connectedSince func(time.Time) bool) func(*reply, []int64) (map[int64]Counted, error) {
	before, started := m.usageEpoch(), time.Now()
	return func(r *reply, ids []int64) (map[int64]Counted, error) {
		all, mark, err := parseCounters(r, ids)
		if err != nil {
			return nil, err
		}
		epoch := usageEpoch{name: before.name, lastMark: mark, lastRead: started}
		// A shutdown ends every connection to the database, so one that has lasted rules it out.
		if mark != before.lastMark && !c.opened.Before(before.lastRead) && !connectedSince(before.lastRead) {
			epoch.name = mark.value
		}
		m.setUsageEpoch(epoch)
		versions := make(map[int64]Counted, len(all))
		for id, table := range all {
			token := fmt.Sprint(table.lasting, " ", table.leaves)
			if !table.updated {
				token += " " + epoch.name
			}
			version := invalidation.Version{Token: fmt.Sprintf("%.16x", sha256.Sum256([]byte(token))), Busy: table.locked}
			versions[id] = Counted{Version: version, Kind: table.kind, UsageKept: mark.updated}
		}
		return versions, nil
	}
}

// connectedSince reports whether the connection for probes has been open since a time, and still answers.
func (d *Database) connectedSince(ctx context.Context, since time.Time) bool {
	if since.IsZero() {
		return false
	}
	connected, err := with(ctx, d.probes, func(c *conn) (bool, error) {
		if !c.opened.Before(since) {
			return false, nil
		}
		_, err := c.Query(ctx, "SELECT 1")
		return true, err
	})
	return connected && err == nil
}

func (m *memory) usageEpoch() usageEpoch {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

// Of two calls at once either may store last: each epoch is true as of its own lastRead.
func (m *memory) setUsageEpoch(epoch usageEpoch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage = epoch
}

func readCounters(ctx context.Context, q Querier, where []string, ids []int64) (map[int64]counters, usageMark, error) {
	return parseCounters(ask(ctx, q, forIDs(expand(countersSQL, where...), ids)), ids)
}

func parseCounters(r *reply, ids []int64) (map[int64]counters, usageMark, error) {
	all := map[int64]counters{}
	for range r.rows() {
		id := r.int64()
		table := all[id]
		table.kind = readKind(r)
		partition, lastUpdate := r.text(), r.optional()
		table.lasting += partition + " " + lastUpdate.String + "\n"
		table.updated = lastUpdate.Valid
		all[id] = table
	}
	for _, id := range ids {
		if _, found := all[id]; !found {
			r.fail("there is no table " + number(id))
		}
	}
	for range r.rows() {
		id := r.int64()
		table := all[id]
		table.leaves = r.int64()
		all[id] = table
	}
	oldestUpdate, logEnd := r.one().optional(), r.text()
	mark := usageMark{value: logEnd}
	if oldestUpdate.Valid {
		mark = usageMark{value: oldestUpdate.String, updated: true}
	}
	if r.more() {
		for range r.rows() {
			id := r.int64()
			table := all[id]
			table.locked = true
			all[id] = table
		}
	}
	return all, mark, r.end()
}

func readKind(r *reply) TableKind {
	kind, known := kindsByIndexType[r.int()]
	switch hasText := r.bool(); {
	case hasText:
		return WithText
	case !known:
		return OtherKind
	}
	return kind
}

// LockedTables reports which of the tables a writer holds a lock on. A writer that the log token
// counts either still holds its lock, or is visible to whatever is read next. It reads every lock
// of the server, so call it only after Tokens that have Writers.
func (d *Database) LockedTables(ctx context.Context, tables []Table) (map[int64]bool, error) {
	return with(ctx, d.facts, func(c *conn) (map[int64]bool, error) {
		return readLocks(ask(ctx, c, forIDs(expand(lockedTablesSQL, inThisDatabase...), tableIDs(tables))))
	})
}

func readLocks(r *reply) (map[int64]bool, error) {
	locked := map[int64]bool{}
	for range r.rows() {
		locked[r.int64()] = true
	}
	return locked, r.end()
}
