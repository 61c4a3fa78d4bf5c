package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tdscache/tdscache/internal/sql/engine/memlimit"
)

// Conn is one SQLite connection, for one goroutine at a time. Its callbacks may use it again.
//
// It drives SQLite's C interface directly: the database/sql driver cannot cancel a query after its first row,
// and allocates for every comparison under a collation.
type Conn struct {
	// Now is the clock that GETDATE() and its kin read.
	Now func() time.Time

	tls *libc.TLS
	db  uintptr

	idle      map[string]uintptr // prepared statements that are not running, by text
	idleBytes int

	ctx      context.Context // of the innermost running statement
	running  *Statement
	failure  error // what a callback returned; SQLite itself carries only a message
	defined  []rowFunc
	scans    map[uintptr]*openScan
	onChange func(Change)
}

// The statement cache is emptied when it outgrows either bound.
const (
	maxIdleStatements = 256
	maxIdleBytes      = 1 << 20
)

// handles lets callbacks find their Conn from the libc.TLS that SQLite hands them.
// It is copied on write, since it is read for every row.
var handles struct {
	sync.Mutex
	conns atomic.Pointer[map[*libc.TLS]*Conn]
}

func setHandle(tls *libc.TLS, c *Conn) {
	handles.Lock()
	defer handles.Unlock()
	next := map[*libc.TLS]*Conn{}
	if old := handles.conns.Load(); old != nil {
		for k, v := range *old {
			next[k] = v
		}
	}
	next[tls] = c
	if c == nil {
		delete(next, tls)
	}
	handles.conns.Store(&next)
}

func connOf(tls *libc.TLS) *Conn { return (*handles.conns.Load())[tls] }

var patchSQLite = sync.OnceFunc(sqlite3.PatchIssue199)

// Open opens or creates a SQLite database: a path, a file: URI or ":memory:". Set pragmas with Exec.
func Open(path string) (*Conn, error) {
	patchSQLite()
	c := &Conn{Now: time.Now, tls: libc.NewTLS(), idle: map[string]uintptr{}, scans: map[uintptr]*openScan{}, ctx: context.Background()}
	setHandle(c.tls, c)
	const flags = sqlite3.SQLITE_OPEN_READWRITE | sqlite3.SQLITE_OPEN_CREATE | sqlite3.SQLITE_OPEN_URI |
		sqlite3.SQLITE_OPEN_NOMUTEX | sqlite3.SQLITE_OPEN_EXRESCODE
	out := c.tls.Alloc(8)
	rc := c.withText(path, func(p uintptr) int32 { return sqlite3.Xsqlite3_open_v2(c.tls, p, out, flags, 0) })
	c.db = *at[uintptr](out)
	c.tls.Free(8)
	err := c.check(rc)
	if err == nil {
		err = c.installCallbacks()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), c.Close())
	}
	return c, nil
}

// Close rolls back any open transaction and closes the connection.
func (c *Conn) Close() error {
	if c.tls == nil {
		return nil
	}
	c.dropIdle()
	err := c.check(sqlite3.Xsqlite3_close_v2(c.tls, c.db))
	setHandle(c.tls, nil)
	memlimit.Remove(c.tls)
	c.tls.Close()
	c.tls = nil
	return err
}

// Exec runs one SQLite statement of the caller's own, with ? parameters, and returns how many rows it changed.
func (c *Conn) Exec(ctx context.Context, sql string, args ...Datum) (int64, error) {
	if err := c.Query(ctx, sql, args, nil); err != nil {
		return 0, err
	}
	return sqlite3.Xsqlite3_changes64(c.tls, c.db), nil
}

// Script runs SQLite statements of the caller's own, separated by semicolons.
func (c *Conn) Script(ctx context.Context, sql string) error {
	defer c.enter(ctx)()
	return c.check(c.withText(sql, func(p uintptr) int32 { return sqlite3.Xsqlite3_exec(c.tls, c.db, p, 0, 0, 0) }))
}

// InTransaction reports whether SQLite has a transaction open. Cancelling a write rolls back the whole of it.
func (c *Conn) InTransaction() bool { return sqlite3.Xsqlite3_get_autocommit(c.tls, c.db) == 0 }

// Query runs one SQLite statement of the caller's own, and lends each row to sink, which may be nil.
func (c *Conn) Query(ctx context.Context, sql string, args []Datum, sink func(row []Datum) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter(ctx)()
	stmt, err := c.prepare(sql)
	if err != nil {
		return err
	}
	defer c.release(sql, stmt)
	for i, arg := range args {
		if err := c.check(c.bind(stmt, int32(i+1), arg)); err != nil {
			return err
		}
	}
	var row []Datum
	for {
		if rc := sqlite3.Xsqlite3_step(c.tls, stmt); rc != sqlite3.SQLITE_ROW {
			return c.check(rc)
		}
		if sink == nil {
			continue
		}
		row = row[:0]
		for i := range sqlite3.Xsqlite3_column_count(c.tls, stmt) {
			row = append(row, readDatum(c.tls, sqlite3.Xsqlite3_column_value(c.tls, stmt, i)))
		}
		if err := sink(row); err != nil {
			return err
		}
	}
}

func (c *Conn) enter(ctx context.Context) (leave func()) {
	outer := c.ctx
	c.ctx = ctx
	return func() { c.ctx = outer }
}

func (c *Conn) prepare(sql string) (uintptr, error) {
	if stmt, ok := c.idle[sql]; ok {
		delete(c.idle, sql)
		c.idleBytes -= len(sql)
		return stmt, nil
	}
	out := c.tls.Alloc(8)
	defer c.tls.Free(8)
	rc := c.withText(sql, func(p uintptr) int32 { return sqlite3.Xsqlite3_prepare_v2(c.tls, c.db, p, -1, out, 0) })
	return *at[uintptr](out), c.check(rc)
}

func (c *Conn) release(sql string, stmt uintptr) {
	if _, twin := c.idle[sql]; twin || stmt == 0 || len(sql) > maxIdleBytes {
		sqlite3.Xsqlite3_finalize(c.tls, stmt)
		return
	}
	sqlite3.Xsqlite3_reset(c.tls, stmt)
	sqlite3.Xsqlite3_clear_bindings(c.tls, stmt)
	if len(c.idle) >= maxIdleStatements || c.idleBytes+len(sql) > maxIdleBytes {
		c.dropIdle()
	}
	c.idle[sql] = stmt
	c.idleBytes += len(sql)
}

func (c *Conn) dropIdle() {
	for _, stmt := range c.idle {
		sqlite3.Xsqlite3_finalize(c.tls, stmt)
	}
	clear(c.idle)
	c.idleBytes = 0
}

func (c *Conn) bind(stmt uintptr, i int32, d Datum) int32 {
	switch d.class {
	case storedNull:
		return sqlite3.Xsqlite3_bind_null(c.tls, stmt, i)
	case storedInt:
		return sqlite3.Xsqlite3_bind_int64(c.tls, stmt, i, d.n)
	case storedFloat:
		return sqlite3.Xsqlite3_bind_double(c.tls, stmt, i, d.Float())
	}
	bind := sqlite3.Xsqlite3_bind_text
	if d.class == storedBlob {
		bind = sqlite3.Xsqlite3_bind_blob
	}
	return c.withText(d.s, func(p uintptr) int32 { return bind(c.tls, stmt, i, p, int32(len(d.s)), sqlite3.SQLITE_TRANSIENT) })
}

// withText lends use a NUL-terminated copy of s outside Go's heap.
func (c *Conn) withText(s string, use func(p uintptr) int32) int32 {
	p, err := libc.CString(s)
	if err != nil {
		return sqlite3.SQLITE_NOMEM
	}
	defer libc.Xfree(c.tls, p)
	return use(p)
}

// borrowText views SQLite's memory as a string, valid until the callback returns.
func borrowText(p uintptr, n int32) string {
	return unsafe.String(unsafe.SliceData(libc.GoBytes(p, int(n))), n)
}

func readDatum(tls *libc.TLS, v uintptr) Datum {
	class := storedText
	switch sqlite3.Xsqlite3_value_type(tls, v) {
	case sqlite3.SQLITE_NULL:
		return Datum{}
	case sqlite3.SQLITE_INTEGER:
		return Int(sqlite3.Xsqlite3_value_int64(tls, v))
	case sqlite3.SQLITE_FLOAT:
		return Float(sqlite3.Xsqlite3_value_double(tls, v))
	case sqlite3.SQLITE_BLOB:
		class = storedBlob
	}
	p := sqlite3.Xsqlite3_value_blob(tls, v)
	return Datum{class: class, s: strings.Clone(borrowText(p, sqlite3.Xsqlite3_value_bytes(tls, v)))}
}

// SQLiteError is a failure of SQLite's own, such as a locked database or a full disk.
type SQLiteError struct {
	Code    int // extended result code; its low byte is the primary one
	Message string
}

func (e *SQLiteError) Error() string { return "sqlite: " + e.Message }

func (c *Conn) check(rc int32) error {
	failure := c.failure
	c.failure = nil
	switch {
	case rc == sqlite3.SQLITE_OK || rc == sqlite3.SQLITE_DONE:
		return nil
	case failure != nil:
		return failure
	case rc == sqlite3.SQLITE_INTERRUPT && c.ctx.Err() != nil:
		return c.ctx.Err()
	}
	return &SQLiteError{Code: int(rc), Message: libc.GoString(sqlite3.Xsqlite3_errmsg(c.tls, c.db))}
}
