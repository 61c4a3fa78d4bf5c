package changestream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tdscache/tdscache/internal/backend/cost"
)

// ServerSQL is the expression for Probe.Server, in both PostgreSQL's and Babelfish's dialect. It
// names a database in one run of one server, whatever the session's time zone. Recovery from a
// crash keeps the postmaster, but resets its statistics.
const ServerSQL = `CONCAT(pg_catalog.current_database(), ' ',
  pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'), ' ',
  pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_stat_get_bgwriter_stat_reset_time()), 'hex'))`

const (
	// The age of an id is its distance from the next one, which this reads without taking it.
	nextSQL = `SELECT x::text::bigint + age(x::xid) FROM pg_snapshot_xmax(pg_current_snapshot()) AS x`

	statusSQL = `SELECT ` + ServerSQL + `, (` + nextSQL + `), current_setting('wal_level'), pg_is_in_recovery(),
  current_setting('synchronous_standby_names'), current_setting('application_name'),
  current_setting('wal_block_size'), current_setting('server_encoding'),
  EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1
    AND pg_current_wal_lsn() - restart_lsn > pg_size_bytes(current_setting('max_wal_size')))`

	schemasSQL = `SELECT concat(oid, ' ', xmin) FROM pg_namespace`

	// A commit is flushed at once only if its transaction has an id and has written to the log.
	// A message does both, and needs no table and no grant.
	flushSQL = `SELECT pg_logical_emit_message(true, 'tdscache', ''::text)`

	queryTimeout = 10 * time.Second
)

// control is an ordinary connection beside the stream's, which can answer no query.
type control struct {
	mu   sync.Mutex
	conn *pgconn.PgConn
	cost *cost.Meter
}

func (c *control) query(ctx context.Context, sql string, parameters ...[]byte) ([][][]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	defer c.cost.Add(cost.Stream, time.Now())
	result := c.conn.ExecParams(ctx, sql, parameters, nil, nil, nil).Read()
	return result.Rows, result.Err
}

func (c *control) row(ctx context.Context, columns int, sql string, parameters ...[]byte) ([]string, error) {
	rows, err := c.query(ctx, sql, parameters...)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != columns {
		return nil, errors.New("the server's answer has an unexpected shape")
	}
	values := make([]string, columns)
	for i, value := range rows[0] {
		values[i] = string(value)
	}
	return values, nil
}

func (c *control) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	hangUp(c.conn)
}

// hangUp also waits a moment for pgx to cancel a statement that was interrupted.
func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed all the same
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
}

// A server is what does not change while a stream lasts.
type server struct {
	identity string
	pageSize pglogrepl.LSN // of its log
	utf8     bool
}

// status describes the server and gives its next transaction id, or says why the slot must not exist there.
func (c *control) status(ctx context.Context, slot string) (s server, next xid, err error) {
	row, err := c.row(ctx, 9, statusSQL, []byte(slot))
	if err != nil {
		return s, 0, err
	}
	walLevel, standby, synchronous, application, retaining := row[2], row[3] == "t", row[4], row[5], row[8] == "t"
	switch {
	case standby:
		return s, 0, errors.New("the server is a standby: name the primary")
	case walLevel != "logical":
		return s, 0, fmt.Errorf("wal_level is %s: run ALTER SYSTEM SET wal_level = logical, and restart the server", walLevel)
	case namesStandby(synchronous, application):
		return s, 0, errors.New("synchronous_standby_names would make commits wait for the change stream: list the standbys by name")
	case retaining:
		return s, 0, errors.New("the slot held back more log than max_wal_size, behind a long or large transaction, and was dropped")
	}
	s = server{identity: row[0], utf8: row[7] == "UTF8"}
	_, err = fmt.Sscan(row[1]+" "+row[6], &next, (*uint64)(&s.pageSize))
	return s, next, err
}

// namesStandby reports whether a value of synchronous_standby_names matches an application.
func namesStandby(setting, application string) bool {
	for member := range strings.FieldsFuncSeq(setting, func(r rune) bool { return strings.ContainsRune("(),", r) }) {
		member = strings.Trim(member, "\" \t\r\n")
		if member == "*" || strings.EqualFold(member, application) {
			return true
		}
	}
	return false
}

// next returns an id above those of all transactions that have written so far.
func (c *control) next(ctx context.Context) (next xid, err error) {
	row, err := c.row(ctx, 1, nextSQL)
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscan(row[0], &next)
	return next, err
}

// schemas lists each schema's Relation.SchemaStamp.
func (c *control) schemas(ctx context.Context) ([]string, error) {
	rows, err := c.query(ctx, schemasSQL)
	var stamps []string
	for _, row := range rows {
		stamps = append(stamps, string(row[0]))
	}
	return stamps, err
}

// flush makes the server flush its log, and returns a position that is now flushed.
func (c *control) flush(ctx context.Context) (pglogrepl.LSN, error) {
	row, err := c.row(ctx, 1, flushSQL)
	if err != nil {
		return 0, err
	}
	return pglogrepl.ParseLSN(row[0])
}
