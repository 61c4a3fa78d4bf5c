package engine

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// Every computed relation is read through one table-valued function of SQLite's: scanTable(spec, arguments...).
const (
	scanTable      = "tsql_scan"
	maxScanColumns = 128
	maxScanArgs    = 8
)

// scanSpec is the function's first argument. It holds all that the planner needs, so equal texts can share a plan.
type scanSpec int64

func newScanSpec(scan, key, textKey int, ordered bool) scanSpec {
	return scanSpec(scan)<<17 | scanSpec(textKey+1)<<9 | scanSpec(key+1)<<1 | scanSpec(Bool(ordered).n)
}

func (s scanSpec) scan() int      { return int(s >> 17) }
func (s scanSpec) textKey() int32 { return int32(s>>9&0xff) - 1 }
func (s scanSpec) key() int32     { return int32(s>>1&0xff) - 1 }
func (s scanSpec) ordered() bool  { return s&1 == 1 }

// A plan's number holds a few bits for each bound on the key, above the bit that asks for descending order.
const (
	planDescending = 1
	boundLow       = 1
	boundHigh      = 2
	boundText      = 4
	boundBits      = 3
	maxBounds      = 8
)

var boundOfOperator = map[uint8]int32{
	sqlite3.SQLITE_INDEX_CONSTRAINT_GT: boundLow, sqlite3.SQLITE_INDEX_CONSTRAINT_GE: boundLow,
	sqlite3.SQLITE_INDEX_CONSTRAINT_LT: boundHigh, sqlite3.SQLITE_INDEX_CONSTRAINT_LE: boundHigh,
}

// bound says what a constraint tells a Scan, or 0, and by how many powers of two that is taken to cut the rows.
func (s scanSpec) bound(constraint sqlite3.Tsqlite3_index_constraint) (bound, selectivity int32) {
	const ofRange, ofEquality = 2, 18
	equality := constraint.Fop == sqlite3.SQLITE_INDEX_CONSTRAINT_EQ
	switch column := constraint.FiColumn; {
	case constraint.Fusable == 0 || column < 0:
	case column == s.textKey() && equality:
		return boundText, ofEquality
	case column == s.key() && equality:
		return boundLow | boundHigh, ofEquality
	case column == s.key():
		return boundOfOperator[constraint.Fop], ofRange
	}
	return 0, 0
}

// openScan is the state of one of SQLite's cursors.
type openScan struct {
	cursor Cursor
	more   bool
	rowID  int64
}

// at views memory outside Go's heap as a T.
func at[T any](p uintptr) *T { return *(**T)(unsafe.Pointer(&p)) }

func allocate[T any](tls *libc.TLS) uintptr {
	var zero T
	return libc.Xcalloc(tls, 1, libc.Tsize_t(unsafe.Sizeof(zero)))
}

var scanModule = sync.OnceValue(func() uintptr {
	tls := libc.NewTLS()
	defer tls.Close()
	p := allocate[sqlite3.Tsqlite3_module](tls)
	*at[sqlite3.Tsqlite3_module](p) = sqlite3.Tsqlite3_module{
		FxConnect: funcPointer(scanConnect), FxDisconnect: funcPointer(scanDisconnect), FxBestIndex: funcPointer(scanPlan),
		FxOpen: funcPointer(scanOpen), FxClose: funcPointer(scanClose), FxFilter: funcPointer(scanStart),
		FxNext: funcPointer(scanNext), FxEof: funcPointer(scanAtEnd), FxColumn: funcPointer(scanColumn), FxRowid: funcPointer(scanRowID),
	}
	return p
})

var scanSchema = sync.OnceValue(func() string {
	columns := columnNames(maxScanColumns)
	for i := range 1 + maxScanArgs {
		columns = append(columns, "a"+strconv.Itoa(i)+" HIDDEN")
	}
	return "CREATE TABLE x(" + strings.Join(columns, ",") + ")"
})

func scanConnect(tls *libc.TLS, db, _ uintptr, _ int32, _, table, _ uintptr) int32 {
	rc := connOf(tls).withText(scanSchema(), func(p uintptr) int32 { return sqlite3.Xsqlite3_declare_vtab(tls, db, p) })
	if rc == sqlite3.SQLITE_OK {
		*at[uintptr](table) = allocate[sqlite3.Tsqlite3_vtab](tls)
	}
	return rc
}

func scanDisconnect(tls *libc.TLS, table uintptr) int32 {
	libc.Xfree(tls, table)
	return sqlite3.SQLITE_OK
}

func scanPlan(tls *libc.TLS, _, pInfo uintptr) int32 {
	info := at[sqlite3.Tsqlite3_index_info](pInfo)
	constraints := unsafe.Slice(at[sqlite3.Tsqlite3_index_constraint](info.FaConstraint), info.FnConstraint)
	usage := unsafe.Slice(at[sqlite3.Tsqlite3_index_constraint_usage](info.FaConstraintUsage), info.FnConstraint)
	var spec scanSpec
	var args int32
	for i, constraint := range constraints {
		if constraint.FiColumn < maxScanColumns {
			continue
		}
		if constraint.Fusable == 0 {
			return sqlite3.SQLITE_CONSTRAINT
		}
		if constraint.FiColumn == maxScanColumns {
			spec = scanSpec(literalOperand(tls, pInfo, i))
		}
		usage[i].FargvIndex, usage[i].Fomit = constraint.FiColumn-maxScanColumns+1, 1
		args++
	}
	if args == 0 { // the planner is trying one arm of an OR by itself
		return sqlite3.SQLITE_CONSTRAINT
	}
	info.FestimatedRows = 1 << 20
	var bounds int32
	for i, constraint := range constraints {
		if bound, selectivity := spec.bound(constraint); bound != 0 && bounds < maxBounds {
			info.FidxNum |= bound << (1 + bounds*boundBits)
			bounds++
			usage[i].FargvIndex = args + bounds
			info.FestimatedRows = max(1, info.FestimatedRows>>selectivity)
		}
	}
	info.FestimatedCost = float64(info.FestimatedRows)
	if order := at[sqlite3.Tsqlite3_index_orderby](info.FaOrderBy); spec.ordered() && info.FnOrderBy == 1 && order.FiColumn == spec.key() {
		info.ForderByConsumed = 1
		info.FidxNum |= int32(order.Fdesc) * planDescending
	}
	return sqlite3.SQLITE_OK
}

func literalOperand(tls *libc.TLS, info uintptr, constraint int) int64 {
	out := tls.Alloc(8)
	defer tls.Free(8)
	if sqlite3.Xsqlite3_vtab_rhs_value(tls, info, int32(constraint), out) != sqlite3.SQLITE_OK {
		return 0
	}
	return sqlite3.Xsqlite3_value_int64(tls, *at[uintptr](out))
}

func scanOpen(tls *libc.TLS, _, out uintptr) int32 {
	cursor := allocate[sqlite3.Tsqlite3_vtab_cursor](tls)
	connOf(tls).scans[cursor] = &openScan{cursor: Rows()}
	*at[uintptr](out) = cursor
	return sqlite3.SQLITE_OK
}

func scanClose(tls *libc.TLS, cursor uintptr) int32 {
	c := connOf(tls)
	c.scans[cursor].cursor.Close()
	delete(c.scans, cursor)
	libc.Xfree(tls, cursor)
	return sqlite3.SQLITE_OK
}

func scanStart(tls *libc.TLS, cursor uintptr, plan int32, _ uintptr, argc int32, argv uintptr) int32 {
	c := connOf(tls)
	args := readArguments(nil, tls, argc, argv)
	request := Scan{Low: math.MinInt64, High: math.MaxInt64, Descending: plan&planDescending != 0}
	var bounds []int32
	for plan >>= 1; plan != 0; plan >>= boundBits {
		bounds = append(bounds, plan&(1<<boundBits-1))
	}
	firstBound := len(args) - len(bounds)
	for i, d := range args[firstBound:] {
		if bounds[i] == boundText {
			request.Text = d
		}
		if d.class == storedInt && bounds[i]&boundLow != 0 {
			request.Low = max(request.Low, d.n)
		}
		if d.class == storedInt && bounds[i]&boundHigh != 0 {
			request.High = min(request.High, d.n)
		}
	}
	for _, d := range args[1:firstBound] {
		request.Args = append(request.Args, Value{Datum: d})
	}
	open := c.scans[cursor]
	open.cursor.Close()
	*open = openScan{cursor: Rows()}
	rows, err := c.running.scans[scanSpec(args[0].n).scan()](request)
	if err != nil {
		return c.report(err)
	}
	open.cursor = rows
	return scanNext(tls, cursor)
}

func scanNext(tls *libc.TLS, cursor uintptr) int32 {
	c := connOf(tls)
	open := c.scans[cursor]
	var err error
	open.more, err = open.cursor.Next()
	open.rowID++
	return c.report(err)
}

func (c *Conn) report(err error) int32 {
	if err == nil {
		return sqlite3.SQLITE_OK
	}
	c.failure = err
	return sqlite3.SQLITE_ERROR
}

func scanAtEnd(tls *libc.TLS, cursor uintptr) int32 {
	return libc.Bool32(!connOf(tls).scans[cursor].more)
}

func scanColumn(tls *libc.TLS, cursor, call uintptr, column int32) int32 {
	if c := connOf(tls); column < maxScanColumns {
		c.answer(call, c.scans[cursor].cursor.Column(int(column)), nil)
	}
	return sqlite3.SQLITE_OK
}

func scanRowID(tls *libc.TLS, cursor, out uintptr) int32 {
	*at[int64](out) = connOf(tls).scans[cursor].rowID
	return sqlite3.SQLITE_OK
}
