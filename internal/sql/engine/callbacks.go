package engine

import (
	"errors"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// rowFunc is Go code that SQLite calls for a row. args is lent.
type rowFunc func(args []Datum) (Datum, error)

// Compiled SQL calls the running statement's closures through these two, with the closure's index first.
// SQLite evaluates a pure call on constants once a run.
const (
	pureCall     = "tsql_pure"
	volatileCall = "tsql_volatile"
)

// progressSteps is how many SQLite instructions run between looks at the context.
const progressSteps = 2000

// funcPointer gives a top-level function the form in which the translated C code holds function pointers.
func funcPointer[F any](f F) uintptr { return *(*uintptr)(unsafe.Pointer(&struct{ f F }{f})) }

func (c *Conn) installCallbacks() error {
	sqlite3.Xsqlite3_progress_handler(c.tls, c.db, progressSteps, funcPointer(progressCallback), 0)
	sqlite3.Xsqlite3_limit(c.tls, c.db, sqlite3.SQLITE_LIMIT_LENGTH, maxValueBytes)
	err := errors.Join(
		c.check(c.withText(scanTable, func(name uintptr) int32 {
			return sqlite3.Xsqlite3_create_module(c.tls, c.db, name, scanModule(), 0)
		})),
		c.createFunction(pureCall, sqlite3.SQLITE_DETERMINISTIC, 0, funcPointer(closureCallback)),
		c.createFunction(volatileCall, 0, 0, funcPointer(closureCallback)))
	for i, collation := range collations {
		err = errors.Join(err, c.check(c.withText(collation.name, func(name uintptr) int32 {
			return sqlite3.Xsqlite3_create_collation(c.tls, c.db, name, sqlite3.SQLITE_UTF8, uintptr(i), funcPointer(collationCallback))
		})))
	}
	return err
}

func (c *Conn) createFunction(name string, flags int32, data, callback uintptr) error {
	return c.check(c.withText(name, func(p uintptr) int32 {
		return sqlite3.Xsqlite3_create_function(c.tls, c.db, p, -1, sqlite3.SQLITE_UTF8|flags, data, callback, 0, 0)
	}))
}

// Define adds a SQLite function for the caller's own SQL, such as its triggers. T-SQL cannot reach it.
func (c *Conn) Define(name string, fn func(args []Datum) (Datum, error)) error {
	c.defined = append(c.defined, fn)
	return c.createFunction(name, 0, uintptr(len(c.defined)-1), funcPointer(definedCallback))
}

// Change is one row about to be written.
type Change struct {
	Database, Table string // SQLite's names, lent until the hook returns
	Rows            int    // 1 for an insert, 0 for an update, -1 for a delete
	RowID           int64
}

// OnChange has hook told of every row written, by triggers and cascades too, even if its statement later fails.
// The hook must not use the connection. nil removes it.
func (c *Conn) OnChange(hook func(Change)) {
	var callback uintptr
	c.onChange = hook
	if hook != nil {
		callback = funcPointer(changeCallback)
	}
	sqlite3.Xsqlite3_preupdate_hook(c.tls, c.db, callback, 0)
}

func changeCallback(tls *libc.TLS, _, _ uintptr, op int32, database, table uintptr, oldID, newID int64) {
	borrow := func(p uintptr) string { return borrowText(p, int32(libc.Xstrlen(tls, p))) }
	change := Change{Database: borrow(database), Table: borrow(table), RowID: newID}
	switch op {
	case sqlite3.SQLITE_INSERT:
		change.Rows = 1
	case sqlite3.SQLITE_DELETE:
		change.Rows, change.RowID = -1, oldID
	}
	connOf(tls).onChange(change)
}

func progressCallback(tls *libc.TLS, _ uintptr) int32 {
	return libc.Bool32(connOf(tls).ctx.Err() != nil)
}

func collationCallback(_ *libc.TLS, index uintptr, leftLen int32, left uintptr, rightLen int32, right uintptr) int32 {
	return int32(collations[index].compare(borrowText(left, leftLen), borrowText(right, rightLen)))
}

func closureCallback(tls *libc.TLS, call uintptr, argc int32, argv uintptr) {
	c := connOf(tls)
	s := c.running
	s.args = readArguments(s.args[:0], tls, argc, argv)
	result, err := s.closures[s.args[0].n](s.args[1:])
	c.answer(call, result, err)
}

func definedCallback(tls *libc.TLS, call uintptr, argc int32, argv uintptr) {
	c := connOf(tls)
	result, err := c.defined[sqlite3.Xsqlite3_user_data(tls, call)](readArguments(nil, tls, argc, argv))
	c.answer(call, result, err)
}

func readArguments(dst []Datum, tls *libc.TLS, argc int32, argv uintptr) []Datum {
	for i := range uintptr(argc) {
		dst = append(dst, readDatum(tls, *at[uintptr](argv + i*unsafe.Sizeof(argv))))
	}
	return dst
}

func (c *Conn) answer(call uintptr, d Datum, err error) {
	switch {
	case err != nil:
		c.failure = err
		sqlite3.Xsqlite3_result_error_code(c.tls, call, sqlite3.SQLITE_ERROR)
	case d.class == storedInt:
		sqlite3.Xsqlite3_result_int64(c.tls, call, d.n)
	case d.class == storedFloat:
		sqlite3.Xsqlite3_result_double(c.tls, call, d.Float())
	case d.class != storedNull:
		result := sqlite3.Xsqlite3_result_text
		if d.class == storedBlob {
			result = sqlite3.Xsqlite3_result_blob
		}
		size := len(d.s) + 1 // never empty: a nil pointer would mean NULL
		p := c.tls.Alloc(size)
		copy(libc.GoBytes(p, size), d.s)
		result(c.tls, call, p, int32(len(d.s)), sqlite3.SQLITE_TRANSIENT)
		c.tls.Free(size)
	}
}
