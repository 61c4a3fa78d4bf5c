package engine

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// aggregation is one call of an aggregate or window function.
type aggregation struct {
	*compiler
	name     string
	args     []expr
	distinct string // "DISTINCT " or nothing
	order    string // WITHIN GROUP
	over     string
}

// sqlite calls one of SQLite's functions over the same rows.
func (a aggregation) sqlite(function string, t Type, args ...expr) expr {
	return derived(function+"("+a.distinct+joinSQL(args, expr.collated)+a.order+")"+a.over, t, args...)
}

var aggregates = map[string]struct {
	least, most int
	needsOver   bool
	build       func(a aggregation) expr
}{
	"COUNT":                 {0, 1, false, counter("count", Integer)},
	"COUNT_BIG":             {0, 1, false, counter("count", BigInt)},
	"APPROX_COUNT_DISTINCT": {1, 1, false, func(a aggregation) expr { a.distinct = "DISTINCT "; return a.sqlite("count", BigInt, a.args...) }},
	"SUM":                   {1, 1, false, aggregation.sum},
	"AVG":                   {1, 1, false, aggregation.average},
	"MIN":                   {1, 1, false, aggregation.extreme},
	"MAX":                   {1, 1, false, aggregation.extreme},
	"STRING_AGG":            {2, 2, false, aggregation.join},
	"STDEV":                 {1, 1, false, aggregation.spread},
	"STDEVP":                {1, 1, false, aggregation.spread},
	"VAR":                   {1, 1, false, aggregation.spread},
	"VARP":                  {1, 1, false, aggregation.spread},
	"CHECKSUM_AGG":          {1, 1, false, aggregation.checksum},
	"ROW_NUMBER":            {0, 0, true, counter("row_number", BigInt)},
	"RANK":                  {0, 0, true, counter("rank", BigInt)},
	"DENSE_RANK":            {0, 0, true, counter("dense_rank", BigInt)},
	"NTILE":                 {1, 1, true, counter("ntile", BigInt)},
	"PERCENT_RANK":          {0, 0, true, counter("percent_rank", Double)},
	"CUME_DIST":             {0, 0, true, counter("cume_dist", Double)},
	"LAG":                   {1, 3, true, aggregation.otherRow},
	"LEAD":                  {1, 3, true, aggregation.otherRow},
	"FIRST_VALUE":           {1, 1, true, aggregation.otherRow},
	"LAST_VALUE":            {1, 1, true, aggregation.otherRow},
}

func (c *compiler) aggregate(sc *scope, call *tsql.Call) expr {
	spec, a := aggregates[call.BuiltIn], aggregation{compiler: c, name: strings.ToLower(call.BuiltIn)}
	args := call.Args
	if len(args) == 1 && spec.least == 0 {
		if _, star := args[0].(*tsql.Star); star {
			args = nil
		}
	}
	checkArgumentCount(a.name, len(args), spec.least, spec.most)
	switch {
	case spec.needsOver && call.Over == nil:
		fail(Errorf(10753, "The function '%s' must have an OVER clause.", a.name).withClass(15))
	case !sc.mayAggregate && call.Over != nil:
		fail(Errorf(4108, "Windowed functions can only appear in the SELECT or ORDER BY clauses.").withClass(15))
	case !sc.mayAggregate:
		fail(Errorf(147, "An aggregate may appear only in a select list, a HAVING clause or an ORDER BY clause, and not inside another.").withClass(15))
	case slices.Contains(call.Modifiers, "IGNORE NULLS"):
		fail(Unsupported("IGNORE NULLS"))
	case call.Over != nil:
		a.over = " OVER (" + c.window(sc, call.Over) + ")"
	default:
		sc.aggregated, sc.mayAggregate = true, false
		defer func(before int) { sc.mayAggregate, sc.ungrouped = true, sc.ungrouped[:before] }(len(sc.ungrouped))
	}
	if call.Distinct {
		a.distinct = "DISTINCT "
	}
	a.args, a.order = c.scalars(sc, args), c.sortedBy(sc, call.WithinGroup)
	return spec.build(a)
}

func (c *compiler) sortedBy(sc *scope, items []*tsql.OrderItem) string {
	if len(items) == 0 {
		return ""
	}
	return " ORDER BY " + strings.Join(mapSlice(items, func(item *tsql.OrderItem) string {
		return sortKey(c.scalar(sc, item.Expr)) + direction(item)
	}), ",")
}

func (c *compiler) window(sc *scope, w *tsql.Window) (sql string) {
	w = withBase(w, sc.windows)
	if len(w.PartitionBy) > 0 {
		sql = "PARTITION BY " + joinSQL(c.scalars(sc, w.PartitionBy), sortKey)
	}
	sql += c.sortedBy(sc, w.OrderBy)
	if w.FrameUnit == "" {
		return sql
	}
	bound := func(b *tsql.FrameBound) string {
		switch {
		case b == nil:
			return "CURRENT ROW"
		case b.Offset != nil:
			return c.rowCount(sc, b.Offset) + " " + b.Kind
		}
		return b.Kind
	}
	return sql + " " + w.FrameUnit + " BETWEEN " + bound(w.FrameStart) + " AND " + bound(w.FrameEnd)
}

// withBase completes w from the named window that it refers to.
func withBase(w *tsql.Window, named []*tsql.Window) *tsql.Window {
	if w.Base == "" {
		return w
	}
	i := slices.IndexFunc(named, func(other *tsql.Window) bool { return sameName(other.Name, w.Base) })
	if i < 0 {
		fail(Errorf(5362, "Window '%s' is undefined.", w.Base).withClass(15))
	}
	merged := *withBase(named[i], slices.Delete(slices.Clone(named), i, i+1))
	merged.PartitionBy, merged.OrderBy = slices.Concat(merged.PartitionBy, w.PartitionBy), slices.Concat(merged.OrderBy, w.OrderBy)
	if w.FrameUnit != "" {
		merged.FrameUnit, merged.FrameStart, merged.FrameEnd = w.FrameUnit, w.FrameStart, w.FrameEnd
	}
	return &merged
}

func counter(function string, t Type) func(aggregation) expr {
	return func(a aggregation) expr { return a.sqlite(function, t, a.args...) }
}

func (a aggregation) extreme() expr {
	if a.args[0].typ.Kind == KindBit {
		fail(errOperand(Bit, a.name))
	}
	return a.sqlite(a.name, a.args[0].typ, a.args...)
}

func (a aggregation) otherRow() expr {
	t := a.args[0].typ
	for i, to := range []Type{t, BigInt, t}[:len(a.args)] {
		a.args[i] = a.convert(a.args[i], to)
	}
	return a.sqlite(a.name, t, a.args...)
}

func (a aggregation) number() expr {
	if t := a.args[0].typ; !t.numeric() || t.Kind == KindBit {
		fail(errOperand(t, a.name))
	}
	return a.args[0]
}

func (a aggregation) sum() expr {
	x := a.number()
	t := x.typ
	switch t.family() {
	case integers:
		t.Kind = max(t.Kind, KindInt)
	case floats:
		t = Double
	default:
		t.Kind = max(t.Kind, KindMoney)
		if t.isDecimal() {
			t.Precision = maxPrecision
		}
	}
	if !t.wide() {
		return a.sqlite("sum", t, x)
	}
	return a.fold(t, x, func(values []string) (Datum, error) {
		total := decimal.Zero
		for _, digits := range values {
			total = total.Add(exactValue(Text(digits), t))
		}
		return exactDatum(total, t)
	})
}

// fold is an aggregate that SQLite lacks, computed from the list of x's values as text.
func (a aggregation) fold(t Type, x expr, f func(values []string) (Datum, error)) expr {
	return a.apply(a.name, t, strict(func(args []Datum) (Datum, error) {
		return f(strings.Split(args[0].s, ","))
	}), a.sqlite("group_concat", VarChar(Max), x))
}

func (a aggregation) checksum() expr {
	return a.fold(Integer, a.convert(a.number(), Integer), func(values []string) (Datum, error) {
		var sum int64
		for _, digits := range values {
			n, err := strconv.ParseInt(digits, 10, 32)
			if err != nil {
				return Datum{}, errOverflow(Integer)
			}
			sum ^= n
		}
		return Int(sum), nil
	})
}

func (a aggregation) average() expr {
	total, count := a.sum(), a.sqlite("count", BigInt, a.args...)
	t := total.typ
	if !t.isDecimal() {
		return derived("("+total.sql+"/"+count.sql+")", t)
	}
	t.Scale = max(t.Scale, 6)
	return a.exact("/", total, count, t)
}

func (a aggregation) spread() expr {
	if a.distinct != "" {
		fail(Unsupported(strings.ToUpper(a.name) + "(DISTINCT ...)"))
	}
	x := a.convert(a.number(), Double)
	square := derived("("+x.sql+"*"+x.sql+")", Double)
	return a.apply(a.name, Double, strict(func(args []Datum) (Datum, error) {
		count, sum, squares := args[0].Float(), args[1].Float(), args[2].Float()
		freedom := count
		if !strings.HasSuffix(a.name, "p") {
			freedom--
		}
		if freedom == 0 {
			return Datum{}, nil
		}
		variance := max(0, (squares-sum*sum/count)/freedom)
		if strings.HasPrefix(a.name, "stdev") {
			return Float(math.Sqrt(variance)), nil
		}
		return Float(variance), nil
	}), a.sqlite("count", BigInt, x), a.sqlite("sum", Double, x), a.sqlite("sum", Double, square))
}

func (a aggregation) join() expr {
	t := NVarChar(1)
	if a.args[0].typ.family() == texts {
		t = a.args[0].typ
	}
	t = t.varying(maxBytes)
	joined := a.sqlite("group_concat", t, a.convert(a.args[0], t), a.convert(a.args[1], t))
	return a.apply(a.name, t, func(args []Datum) (Datum, error) {
		if t.Length != Max && textLength(args[0].s) > t.Length {
			return Datum{}, Errorf(9829, "STRING_AGG aggregation result exceeded the limit of 8000 bytes. Use LOB types to avoid result truncation.")
		}
		return args[0], nil
	}, joined)
}
