package insights

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// views holds every view of the queryinsights schema.
var views = map[string]func(*reader) *engine.Relation{
	"exec_requests_history":  requestsView,
	"exec_sessions_history":  listed(sessionColumns, (*reader).sessions),
	"frequently_run_queries": listed(frequentColumns, (*reader).queryGroups),
	"long_running_queries":   listed(longRunningColumns, (*reader).queryGroups),
	"result_cache_entries":   listed(entryColumns, (*reader).entries),
	"result_cache_stats":     listed(statsColumns, (*reader).stats),
	"result_cache_advice":    listed(adviceColumns, (*reader).advice),
	"result_cache_what_if":   listed(whatIfColumns, (*reader).whatIf),
}

// column is a column of a view whose rows are Ts. Without a value it is always NULL.
type column[T any] struct {
	name  string
	typ   engine.Type
	value func(T) engine.Datum
}

// columns are those of SELECT *, and then those that can be selected only by name.
type columns[T any] struct{ shown, hidden []column[T] }

func (cs columns[T]) describe() (described []engine.Column) {
	for _, c := range cs.shown {
		described = append(described, engine.Column{Name: c.name, Type: c.typ})
	}
	for _, c := range cs.hidden {
		described = append(described, engine.Column{Name: c.name, Type: c.typ, Hidden: true})
	}
	return described
}

// cursor computes a value only when the query reads it.
type cursor[T any] struct {
	columns columns[T]
	next    func() (T, bool, error)
	row     T
}

func (c *cursor[T]) Next() (more bool, err error) {
	c.row, more, err = c.next()
	return more, err
}

func (c *cursor[T]) Close() {}

func (c *cursor[T]) Column(i int) engine.Datum {
	list := c.columns.shown
	if i >= len(list) {
		list, i = c.columns.hidden, i-len(list)
	}
	if list[i].value == nil {
		return null
	}
	return list[i].value(c.row)
}

// listed makes a view whose rows are computed once in a query, when they are first read.
func listed[T any](cs columns[*T], list func(*reader) ([]*T, error)) func(*reader) *engine.Relation {
	return func(r *reader) *engine.Relation {
		all := sync.OnceValues(func() ([]*T, error) {
			rows, err := list(r)
			return rows, cmp.Or(err, r.interruption())
		})
		return &engine.Relation{Columns: cs.describe(), Scan: func(engine.Scan) (engine.Cursor, error) {
			rest, err := all()
			return &cursor[*T]{columns: cs, next: func() (row *T, more bool, _ error) {
				more = len(rest) > 0
				if more {
					row, rest = rest[0], rest[1:]
				}
				return row, more, nil
			}}, err
		}}
	}
}

// summaryRoom is what is left of the memory that a summarizing view may use. Such a view reads history
// newest first, and starts no new row once that is spent.
type summaryRoom struct {
	reader *reader
	left   int
}

func (r *reader) newSummaryRoom() summaryRoom { return summaryRoom{r, 64 << 20} }

// Estimates of what a summary's row, and a bare key of a map, take.
const (
	rowBytes = 512
	keyBytes = 48
)

func (s *summaryRoom) spend(bytes int) bool {
	if s.left <= 0 || !s.reader.charge(int64(bytes)) {
		return false
	}
	s.left -= bytes
	return true
}

// The types that several views use.
var (
	nameType     = engine.VarChar(maxNameBytes)
	longNameType = engine.VarChar(200)
	textType     = engine.VarChar(MaxCommandBytes)
	statusType   = engine.VarChar(30)
	timeType     = engine.DateTime2(7)
	thousandths  = engine.Decimal(18, 3)
	rateType     = engine.Decimal(5, 4)
)

var null engine.Datum

const ticksPerMicrosecond = 10

var unixEpochTicks = engine.Time(time.Unix(0, 0).UTC()).Int()

func timeOf(unixMicro int64) engine.Datum {
	return engine.Int(unixEpochTicks + unixMicro*ticksPerMicrosecond)
}

func timeOrNull(t time.Time) engine.Datum {
	if t.IsZero() {
		return null
	}
	return timeOf(t.UnixMicro())
}

// intOf saturates, since Fabric's counts and milliseconds have only 32 bits.
func intOf(n int64) engine.Datum { return engine.Int(min(n, math.MaxInt32)) }

func millisecondsOf(micro int64) engine.Datum { return intOf(micro / 1000) }

func textOrNull(text string) engine.Datum {
	if text == "" {
		return null
	}
	return engine.Text(text)
}

// nameOf fits a name that a client chose into its column.
func nameOf(name string) engine.Datum { return textOrNull(prefix(name, maxNameBytes)) }

// rateOf is a rateType.
func rateOf(part, rest int64) engine.Datum {
	if part+rest == 0 {
		return null
	}
	return engine.Int(int64(math.Round(10000 * float64(part) / float64(part+rest))))
}

// summarize groups the visible requests by key, newest first, leaving out those that have none.
// start makes an empty group and says how much text it will hold.
func summarize[K comparable, G interface{ add(storedRequest) }](
	r *reader, keyOf func(storedRequest) (K, bool), start func(storedRequest) (G, int),
) (list []G, err error) {
	groups := map[K]G{}
	room := r.newSummaryRoom()
	err = r.eachBlock(func(b *block) {
		for i := range slices.Backward(b.rows) {
			request := storedRequest{&b.rows[i], b}
			key, counts := keyOf(request)
			if !counts {
				continue
			}
			group, known := groups[key]
			if !known {
				var textBytes int
				group, textBytes = start(request)
				if !room.spend(rowBytes + textBytes) {
					continue
				}
				groups[key], list = group, append(list, group)
			}
			group.add(request)
		}
	})
	return list, err
}
