package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A dateTest compares a column with the clock. If the column is a date, the outcome is the
// same all day, except at the instant of midnight, when the two can be equal.
type dateTest struct {
	column columnOf
	clock  string
	offset int
}

// columnOf is a column that is the one meant if any of the tables has it. Were there another of
// its name in the same FROM clause, the server would refuse the query.
type columnOf struct {
	name   string
	tables []tsql.ObjectName
	// anyCase says that a qualifier matches its table only where case does not matter.
	anyCase bool
}

// A nameScope is a stretch of text, and the sources that its column names are looked up in first.
type nameScope struct {
	tsql.Span
	sources []tsql.TableSource
}

// columnFinder follows the scopes of one statement, as its nodes are visited in order.
type columnFinder struct {
	scopes []nameScope
	// lasting holds the sources that are surely a table or a view, and no CTE.
	lasting map[tsql.TableSource]bool
}

func newColumnFinder(reads []tsql.Reference) *columnFinder {
	f := &columnFinder{lasting: map[tsql.TableSource]bool{}}
	for _, read := range reads {
		_, isTable := read.Source.(*tsql.Table)
		f.lasting[read.Source] = isTable && read.CTE == "" && !read.Name.IsTemp()
	}
	return f
}

func (f *columnFinder) visit(node tsql.Node) {
	switch n := node.(type) {
	case *tsql.Select:
		f.scopes = append(f.scopes, nameScope{n.Span, joined(n.From...)})
	case *tsql.Join:
		f.scopes = append(f.scopes, nameScope{n.Span, joined(n)})
	case *tsql.Query, *tsql.TableFunction, *tsql.ValuesTable, *tsql.Pivot, *tsql.Top:
		f.scopes = append(f.scopes, nameScope{Span: n.Bounds()})
	}
}

// find returns no tables if it cannot tell whose column it is.
func (f *columnFinder) find(ref *tsql.ColumnRef) columnOf {
	column := columnOf{name: strings.Clone(ref.Column())}
	for _, scope := range slices.Backward(f.scopes) {
		if ref.Start < scope.Start || scope.End < ref.End {
			continue
		}
		for _, source := range scope.sources {
			exposed := tsql.ExposedName(source)
			if f.lasting[source] && (len(ref.Parts) == 1 || len(ref.Parts) == 2 && tsql.BabelfishName(ref.Parts[0]) == tsql.BabelfishName(exposed)) {
				name := source.(*tsql.Table).Name
				column.tables = append(column.tables, tsql.ObjectName{Database: strings.Clone(name.Database), Schema: strings.Clone(name.Schema), Object: strings.Clone(name.Object)})
				column.anyCase = column.anyCase || len(ref.Parts) == 2 && ref.Parts[0] != exposed
			}
		}
		break
	}
	return column
}

var comparisons = []string{"=", "<>", "<", "<=", ">", ">="}

// findDateTests notes the clocks that a node compares with something that may be a date.
func (r *reader) findDateTests(node tsql.Node, finder *columnFinder) {
	compare := func(a, b tsql.Expr) {
		clock := clockIn(a)
		if clock == nil {
			return
		}
		if column, possible := r.dateOperand(b, finder); possible {
			r.compared[clock] = column
		}
	}
	switch n := node.(type) {
	case *tsql.Binary:
		if slices.Contains(comparisons, n.Op) {
			compare(n.Left, n.Right)
			compare(n.Right, n.Left)
		}
	case *tsql.Between:
		compare(n.Low, n.X)
		compare(n.High, n.X)
		// A clock between two columns is tested against both.
		if clock := clockIn(n.X); clock != nil {
			low, lowPossible := r.dateOperand(n.Low, finder)
			high, highPossible := r.dateOperand(n.High, finder)
			if lowPossible && highPossible {
				r.compared[clock] = slices.Concat(low, high)
			}
		}
	}
}

// dateOperand reports whether an expression is a date, provided that the returned columns are.
func (r *reader) dateOperand(e tsql.Expr, finder *columnFinder) (columns []columnOf, possible bool) {
	switch n := tsql.Unparen(e).(type) {
	case *tsql.ColumnRef:
		column := finder.find(n)
		return []columnOf{column}, len(column.tables) > 0
	case *tsql.Variable:
		return nil, slices.Contains(r.dates, n.Name)
	case *tsql.Cast:
		return nil, n.Type.BuiltIn && n.Type.Name == "date"
	case *tsql.Call:
		// A string takes the type of the date that it stands in for.
		if (n.BuiltIn == "ISNULL" || n.BuiltIn == "COALESCE") && len(n.Args) == 2 {
			if literal, ok := n.Args[1].(*tsql.Literal); ok && literal.IsString() {
				return r.dateOperand(n.Args[0], finder)
			}
		}
	}
	return nil, false
}

// comparedClock reads a clock that findDateTests has noted.
func (r *reader) comparedClock(n *tsql.Call, columns []columnOf) {
	r.allow(RuntimeConstant, ifFollowed, n.BuiltIn, n)
	test := dateTest{clock: strings.Clone(n.BuiltIn), offset: n.Start}
	if len(columns) == 0 {
		r.context.noteDateTest(test, true)
	}
	for _, test.column = range columns {
		r.dateTests = append(r.dateTests, test)
	}
}

func (c *Context) noteDateTest(test dateTest, isDate bool) {
	switch {
	case !isDate:
		c.Clock = true
	case slices.Contains(utcClocks, test.clock):
		c.UTCDate = true
	default:
		c.LocalDate = true
	}
}

// finding is that of a test whose column has turned out to be no date.
func (test dateTest) finding() finding {
	return finding{Verdict{RuntimeConstant, test.clock + ", compared with something other than a date column", test.offset}, ifBounded}
}

// viewColumns returns the columns that a view passes on from its sources as they are, by their new names.
// The catalog's own types for a view will not do, because SQL Server keeps them when a table is altered.
func viewColumns(view *tsql.CreateView) map[string]columnOf {
	list, ok := view.Query.Body.(*tsql.Select)
	if !ok || len(view.Columns) > 0 {
		return nil
	}
	finder, columns := newColumnFinder(tsql.Reads(view.Query)), map[string]columnOf{}
	finder.visit(list)
	for _, item := range list.Items {
		if ref, isColumn := item.Expr.(*tsql.ColumnRef); isColumn && item.Alias == "" {
			columns[strings.Clone(ref.Column())] = finder.find(ref)
		} else if isColumn {
			columns[strings.Clone(item.Alias)] = finder.find(ref)
		}
	}
	return columns
}

// passDatesOn gives views the date columns of their sources, at any depth.
func (c *Closure) passDatesOn(views map[*member]map[string]columnOf) {
	for found := true; found; {
		found = false
		for view, columns := range views {
			for name, source := range columns {
				if c.isLocalDate(source) {
					view.dates, found = append(view.dates, name), true
					delete(columns, name)
				}
			}
		}
	}
}

// isLocalDate is isDate for a module's column. The tables of other databases have not been joined yet.
func (c *Closure) isLocalDate(column columnOf) bool {
	column.tables = slices.DeleteFunc(slices.Clone(column.tables), func(name tsql.ObjectName) bool { return name.Database != "" })
	return c.isDate(column)
}

// isDate reports whether one of the tables has the column as a date, whichever object its name means.
func (c *Closure) isDate(column columnOf) bool {
	for _, table := range column.tables {
		candidates := c.candidates(seek(table))
		if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(m *member) bool { return !m.hasDate(column) }) {
			return true
		}
	}
	return false
}

func (m *member) hasDate(column columnOf) bool {
	if m.caseSensitive {
		return !column.anyCase && slices.Contains(m.dates, column.name)
	}
	return slices.ContainsFunc(m.dates, func(name string) bool { return tsql.BabelfishName(name) == tsql.BabelfishName(column.name) })
}
