package eligibility

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// scan reads an expression, or a statement that holds no other statements.
// Of the tables, it leaves out those that are only the target of a write.
func (r *reader) scan(root tsql.Node, targets ...tsql.TableSource) {
	if root == nil {
		return
	}
	reads := tsql.Reads(root)
	r.findColumnMethods(root)
	for _, read := range reads {
		if r.methods[read.Source] {
			continue
		}
		if _, isFunction := read.Source.(*tsql.TableFunction); isFunction {
			r.refer(read.Name, asFunction)
		} else if read.CTE != "" {
			r.refer(read.Name, asTableOrCTE)
		} else if !slices.Contains(targets, read.Source) {
			r.refer(read.Name, asTable)
		}
	}
	r.findCallsAsColumns(root)
	finder := newColumnFinder(reads)
	tsql.Inspect(root, func(node tsql.Node) bool {
		finder.visit(node)
		r.findDateTests(node, finder)
		for _, operand := range r.datedOperands(node) {
			clock := clockIn(operand)
			if clock == nil {
				continue
			}
			r.dated[clock] = true
			if keepsTimeOnBabelfish(node, clock) {
				r.foundOnBabelfish.add(RuntimeConstant, ifBounded, clock.BuiltIn+", whose time CONVERT keeps on Babelfish", clock.Start)
			}
		}
		switch n := node.(type) {
		case *tsql.OptionClause:
			r.queryHints(n)
			return false
		case tsql.Expr:
			r.expression(n)
		case tsql.TableSource:
			r.source(n)
		default:
			r.clause(n)
		}
		return true
	})
}

// findCallsAsColumns refuses what PostgreSQL reads as a call. Where s is the alias of a function
// that returns single values and has no column x, it takes s.x for x(s).
func (r *reader) findCallsAsColumns(root tsql.Node) {
	var functions []*tsql.TableFunction
	var columns []*tsql.ColumnRef
	tsql.Inspect(root, func(node tsql.Node) bool {
		if f, ok := node.(*tsql.TableFunction); ok && f.BuiltIn != "" && f.BuiltIn != "OPENJSON" {
			functions = append(functions, f)
		} else if c, ok := node.(*tsql.ColumnRef); ok && len(c.Parts) == 2 {
			columns = append(columns, c)
		}
		return true
	})
	for _, f := range functions {
		own := append([]string{"value", "ordinal"}, f.Columns...)
		for _, c := range columns {
			isOwn := slices.ContainsFunc(own, func(name string) bool { return strings.EqualFold(name, c.Column()) })
			if !isOwn && tsql.MayBeSameName(c.Parts[0], tsql.ExposedName(f)) {
				r.foundOnBabelfish.add(UnresolvedName, never, c.Column()+", which is no column of "+f.BuiltIn, c.Start)
			}
		}
	}
}

func (r *reader) expression(e tsql.Expr) {
	switch n := e.(type) {
	case *tsql.Call:
		r.call(n)
	case *tsql.Cast:
		r.cast(n)
	case *tsql.SystemVariable:
		r.note(builtInRule(n.Name), n.Name, n)
	case *tsql.Literal:
		if n.IsString() && hasClockWord(n.Value) {
			r.note(ClockWord, "", n)
		}
	case *tsql.Method:
		r.method(n)
	case *tsql.AtTimeZone:
		// The rules of time zones come from the server's operating system, which updates them.
		r.allow(Nondeterministic, ifBounded, "AT TIME ZONE", n)
	case *tsql.NextValue:
		r.refuse(Nondeterministic, "NEXT VALUE FOR", n)
	case *tsql.ODBCEscape:
		r.escape(n)
	case *tsql.ColumnRef, *tsql.Variable, *tsql.Star, *tsql.Keyword, *tsql.Paren, *tsql.Unary, *tsql.Binary,
		*tsql.Logical, *tsql.IsNull, *tsql.Between, *tsql.Like, *tsql.In, *tsql.Quantified, *tsql.Exists,
		*tsql.Subquery, *tsql.Case, *tsql.Collate, *tsql.Grouping:
	default:
		r.refuse(NotUnderstood, kindOf(n), n)
	}
}

func (r *reader) cast(n *tsql.Cast) {
	r.note(castRule(n.Type), n.Func, n)
	// PARSE fills in what a text leaves out, such as the year of 'Jan 1', from the clock.
	if strings.HasSuffix(n.Func, "PARSE") && strings.Contains(n.Type.Name, "date") {
		r.allow(Nondeterministic, ifBounded, n.Func, n)
	}
	if v, ok := tsql.Unparen(n.X).(*tsql.Variable); ok {
		r.casts = append(r.casts, castVariable{strings.Clone(v.Name), n.Start})
	}
}

func castRule(t *tsql.DataType) Rule {
	switch {
	case !t.BuiltIn:
		return Nondeterministic
	case t.Name == "date":
		return DateCast
	case t.Name == "sql_variant":
		return VariantCast
	}
	return Cacheable
}

func (r *reader) source(s tsql.TableSource) {
	switch n := s.(type) {
	case *tsql.Table:
		r.table(n)
	case *tsql.TableFunction:
		if n.Receiver != nil && isMethodCall(n.Name.Object, n.Args) {
			r.allowMethod(n.Name.Object, ifExtended, n)
		} else if n.Receiver != nil {
			r.note(Nondeterministic, "method "+n.Name.Object, n)
		} else if n.BuiltIn != "" {
			rule := builtInRule(n.BuiltIn)
			r.note(rule, n.BuiltIn, n)
			// A remote query can be anything.
			r.mayWrite = r.mayWrite || rule == CrossDatabase
		}
	case *tsql.DMLTable:
		r.refuse(r.writeRule(), kindOf(n.Statement), n)
	case *tsql.DerivedTable, *tsql.ValuesTable, *tsql.Join, *tsql.ParenTable, *tsql.Pivot:
	default:
		r.refuse(NotUnderstood, kindOf(n), n)
	}
}

func (r *reader) table(n *tsql.Table) {
	if n.IsVariable && !r.inModule && !r.variables[strings.ToLower(n.Name.Object)] {
		r.note(TemporaryTable, n.Name.Object, n)
	}
	if n.SystemTime != nil {
		r.note(TimeTravel, "FOR SYSTEM_TIME", n.SystemTime)
	}
	if n.Sample != nil {
		r.note(Nondeterministic, "TABLESAMPLE", n.Sample)
	}
	for _, hint := range n.Hints {
		rule, listed := tableHints[hint.Name]
		if !listed {
			rule = LockingHint
		}
		r.note(rule, hint.Name, hint)
	}
}

func (r *reader) clause(node tsql.Node) {
	switch n := node.(type) {
	case *tsql.ForClause:
		if n.Kind == "BROWSE" {
			r.note(Nondeterministic, "FOR BROWSE", n)
		}
	case *tsql.Parameter:
		r.variables[strings.ToLower(n.Name)] = true
		r.storedType(n.Type)
		r.declare(n)
	case *tsql.ColumnDef:
		r.storedType(n.Type)
	}
}

// storedType refuses types that can fill themselves in: a row version, or a
// user's type, whose defaults and code are out of sight.
func (r *reader) storedType(t *tsql.DataType) {
	if t != nil && (!t.BuiltIn || t.Name == "timestamp" || t.Name == "rowversion") {
		r.note(Nondeterministic, "type "+t.Name, t)
	}
}

func (r *reader) queryHints(clause *tsql.OptionClause) {
	for _, hint := range clause.Hints {
		switch {
		case hint.Name == "USE HINT" && slices.ContainsFunc(hint.Args, isBypassHint):
			r.note(BypassHint, "", hint)
		case strings.HasPrefix(hint.Name, "FOR TIMESTAMP"):
			r.note(TimeTravel, "FOR TIMESTAMP AS OF", hint)
		case hint.Name == "TABLE HINT":
			r.note(LockingHint, hint.Name, hint)
		}
	}
}

func isBypassHint(name *tsql.Option) bool {
	return strings.EqualFold(name.Text(), tsql.BypassHint)
}

func is[T tsql.Expr](e tsql.Expr) bool {
	_, ok := e.(T)
	return ok
}

// kindOf names a node for a reason's detail: *tsql.CreateTable is CREATE TABLE.
func kindOf(node tsql.Node) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", node), "*tsql.")
	return strings.ToUpper(wordBoundary.ReplaceAllString(name, "$1 $2"))
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
