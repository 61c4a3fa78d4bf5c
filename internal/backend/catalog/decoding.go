package catalog

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/changestream"
	"github.com/tdscache/tdscache/invalidation"
)

// These columns follow the snapshot in Babelfish's probe. A statement takes its snapshot before it
// runs, so the positions are read later. A standby has none.
const logPositionColumns = `, ` + changestream.ServerSQL + `,
  CASE CAST(pg_is_in_recovery() AS int) WHEN 0 THEN CONCAT(pg_catalog.pg_current_wal_insert_lsn(), ' ', pg_catalog.pg_current_wal_flush_lsn()) ELSE '' END`

// Only the heap's writes are decoded; 2 is its access method, and a partitioned table has none. ALTER TYPE
// changes what an enum, a composite value or a range of them reads as, with no write to the table.
// So does a rename for the types that print an object's name, such as regclass.
const relationsSQL = `SELECT CAST(c.oid AS int), n.nspname, c.relname, CONCAT(c.xmin, ' ', c.relfilenode), CONCAT(n.oid, ' ', n.xmin),
  CASE WHEN c.relpersistence = 'p' AND (c.relam = 2 OR c.relkind = 'p') AND NOT EXISTS (
    SELECT 1 FROM pg_catalog.pg_attribute AS a JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND (t.oid > 16383 AND t.typcategory IN ('A', 'C', 'E', 'R')
      OR t.typoutput IN (SELECT k.typoutput FROM pg_catalog.pg_type AS k WHERE k.oid IN ` + namingTypes + `) OR t.typelem IN ` + namingTypes + `)) THEN 1 ELSE 0 END,
  CASE c.relpersistence WHEN 'u' THEN 1 ELSE 0 END
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.oid IN ({ids}) AND c.relkind IN ('r', 'p')`

// namingTypes are the ids of aclitem and of the reg types. A domain has its base type's output function.
const namingTypes = `(24, 1033, 2202, 2203, 2204, 2205, 2206, 3734, 3769, 4089, 4096, 4191)`

// Relations are what a change stream needs to know of tables, by id.
type Relations = map[int64]changestream.Relation

// OpenStream gives the monitor a change stream, which lasts until Close, unless the URL is empty.
// Call it before any other method.
func (m *Monitor) OpenStream(url string, log *slog.Logger) (err error) {
	if url != "" {
		m.stream, err = changestream.Open(url, log, m.cost)
	}
	return err
}

// AwaitStream waits until the change stream has started or failed, or ctx ends.
func (m *Monitor) AwaitStream(ctx context.Context) { m.stream.AwaitStart(ctx) }

// StreamProblem says why the change stream gives no versions. It is nil if the stream works, or if there is none.
func (m *Monitor) StreamProblem() error {
	if m.stream == nil {
		return nil
	}
	return m.stream.Problem()
}

// HasStream reports whether the monitor has a change stream, whether or not that works.
func (d *Database) HasStream() bool { return d.monitor.stream != nil }

// ReadForStream makes Tokens and Describe also read what a change stream needs, in the same round trips.
func (d *Database) ReadForStream() { d.streamed.Store(true) }

func (d *Database) readsForStream(c *conn) bool { return c.traits.LogicalDecoding && d.streamed.Load() }

// tokensWithPosition keeps the log's position apart from the tokens. An open transaction moves it
// while nothing is committed, and the tokens must then stay equal.
func (m *memory) tokensWithPosition(ctx context.Context, c *conn, q Querier) (invalidation.Tokens, error) {
	r := c.ask(ctx, q, c.pack(c.tokensSQL+logPositionColumns)) // unpacked, these columns would double the cost of a probe
	tokens, err := c.readTokens(r)
	if err != nil {
		return tokens, err
	}
	probe := changestream.Probe{Snapshot: tokens.Data, Server: r.text()}
	probe.Inserted, probe.Flushed, _ = strings.Cut(r.text(), " ")
	if err := r.end(); err != nil {
		return invalidation.Tokens{}, err
	}
	// The first position that was read with a snapshot is the nearest bound on its commits.
	if last := m.lastProbe.Load(); last != nil && last.Snapshot == probe.Snapshot {
		probe.Inserted = last.Inserted
	}
	m.lastProbe.Store(&probe)
	return tokens, nil
}

// StreamVersions asks the change stream for the tables' versions in the snapshot of some tokens.
// The relations must have been read after those tokens. If they are nil, they are read now.
func (d *Database) StreamVersions(ctx context.Context, tokens invalidation.Tokens, tables []Table, relations Relations) (map[int64]invalidation.Version, error) {
	memory := d.memory.Load()
	last := memory.lastProbe.Load()
	switch {
	case memory.incarnation != tokens.Incarnation:
		return nil, errors.New("the backend has restarted since the probe")
	case last == nil:
		return nil, errors.New("--change-stream is only for Babelfish")
	}
	// The latest probe is that of the tokens or a later one, so no commit in their snapshot lies beyond its position.
	probe := *last
	probe.Snapshot = tokens.Data
	if relations == nil {
		var err error
		if relations, err = d.Relations(ctx, tables); err != nil {
			return nil, err
		}
	}
	answers, err := d.monitor.stream.Versions(ctx, probe, relations)
	versions := make(map[int64]invalidation.Version, len(answers))
	for id, token := range answers {
		versions[id] = invalidation.Version{Token: token}
	}
	return versions, err
}

// Relations reads what a change stream needs to know of tables.
func (d *Database) Relations(ctx context.Context, tables []Table) (Relations, error) {
	ids := make([]int64, len(tables))
	for i, table := range tables {
		ids[i] = table.ID
	}
	return with(ctx, d.facts, func(c *conn) (Relations, error) {
		relations := Relations{}
		r := c.read(ctx, forIDs(relationsSQL, ids))
		readRelations(r, relations)
		return relations, r.end()
	})
}

func readRelations(r *reply, into Relations) {
	for range r.rows() {
		id := r.int64()
		into[id] = changestream.Relation{Schema: r.text(), Name: r.text(), Stamp: r.text(), SchemaStamp: r.text(), Decoded: r.bool(), Unlogged: r.bool()}
	}
}
