package tsql

import (
	"slices"
	"strconv"
	"strings"
)

// Usage is what a batch names and calls, as far as that matters beside its Effect. It is
// comparable, so that the many queries that are alike in it can share one.
type Usage struct {
	// Functions holds the sorted, lower-case names of the calls that look like built-in
	// functions, separated by spaces. A user's function may have any of these names.
	Functions string
	// ReachesCode says that a user's view or function may run, because the batch calls a function
	// by a longer name or reads an object outside the system schemas.
	ReachesCode bool
	// HasCTE says that there is a WITH clause.
	HasCTE bool
	// Prints says that the batch sends messages, which carry their line numbers.
	Prints bool
	// SetUp says that the batch only prepares its session, as drivers do: it has SETs, USE, transaction
	// statements and questions about the server. Two sessions that were alike are still so after it.
	SetUp bool
	// EndsTransaction says that such a batch may commit or roll back.
	EndsTransaction bool
	// SetsContext says that the batch does nothing but set CONTEXT_INFO or keys of the session context.
	SetsContext bool
	// Ties says how two runs on the same data can differ, apart from the order of their rows.
	Ties Ties
}

// Ties describes the choices that a query leaves to the server.
type Ties struct {
	// Anywhere says that a choice, such as that of an inner TOP or of ROW_NUMBER, can reach any value.
	Anywhere bool
	// Top is the literal count of the batch's only TOP, if that is on the only and outermost SELECT.
	Top int64
	// OrderBy holds the names of that SELECT's sort columns, each followed by a NUL. Rows that
	// tie have the same values in them. It is empty if the order is not by plain names.
	OrderBy string
}

// orderedFunctions give results that depend on the order in which the server meets the rows.
var orderedFunctions = newWordSet("STRING_AGG JSON_ARRAYAGG JSON_OBJECTAGG")

// usageWalk collects a Usage while Analyze visits the nodes.
type usageWalk struct {
	Usage
	functions []string
	outermost *Select     // of a batch that is one SELECT
	target    TableSource // of the INSERT, UPDATE or DELETE that is being visited
}

func newUsageWalk(batch *Batch) usageWalk {
	var u usageWalk
	u.SetUp, u.EndsTransaction = setUp(batch.Statements)
	u.SetsContext = len(batch.Statements) > 0 && !slices.ContainsFunc(batch.Statements, func(s Statement) bool { return !setsContext(s) })
	if len(batch.Statements) != 1 {
		return u
	}
	statement, ok := batch.Statements[0].(*SelectStatement)
	if !ok {
		return u
	}
	u.outermost, _ = statement.Query.Body.(*Select)
	if u.outermost != nil && u.outermost.Top != nil {
		u.Ties.OrderBy = sortColumns(statement.Query.OrderBy)
	}
	return u
}

func sortColumns(order []*OrderItem) (names string) {
	for _, item := range order {
		column, ok := Unparen(item.Expr).(*ColumnRef)
		if !ok || len(column.Parts) > 1 {
			return ""
		}
		names += column.Column() + "\x00"
	}
	return names
}

func (u *usageWalk) visit(node Node) {
	switch n := node.(type) {
	case *Insert:
		u.target = n.Target
	case *Update:
		u.target = n.Target
	case *Delete:
		u.target = n.Target
	case *Table:
		u.ReachesCode = u.ReachesCode || node != u.target && !n.IsVariable && !n.Name.IsTemp() && !inSystemSchema(n.Name)
	case *TableFunction:
		u.call(n.BuiltIn)
	case *Call:
		u.call(n.BuiltIn)
		u.Ties.Anywhere = u.Ties.Anywhere || n.Over != nil || orderedFunctions[n.BuiltIn]
	case *CursorCommand: // it may run the query of a cursor that an earlier batch declared
		u.ReachesCode, u.Ties.Anywhere = true, true
	case *With:
		u.HasCTE = true
	case *Print, *RaisError:
		u.Prints = true
	case *Select:
		u.SetUp = u.SetUp && n.Into == nil
		u.noteTop(n)
	case *Query:
		u.Ties.Anywhere = u.Ties.Anywhere || n.Offset != nil || n.For != nil
	case *SelectItem:
		u.Ties.Anywhere = u.Ties.Anywhere || n.Variable != ""
	}
}

func inSystemSchema(name ObjectName) bool {
	return strings.EqualFold(name.Schema, "sys") || strings.EqualFold(name.Schema, "information_schema")
}

func (u *usageWalk) call(builtIn string) {
	if builtIn == "" {
		u.ReachesCode = true
	} else if !slices.Contains(u.functions, builtIn) {
		u.functions = append(u.functions, builtIn)
	}
}

func (u *usageWalk) noteTop(n *Select) {
	if n.Top == nil {
		return
	}
	if literal, ok := Unparen(n.Top.Count).(*Literal); ok && n == u.outermost && !n.Top.Percent {
		if count, err := strconv.ParseInt(literal.Value, 10, 64); err == nil {
			u.Ties.Top = count
			return
		}
	}
	u.Ties.Anywhere = true
}

func (u *usageWalk) result() Usage {
	slices.Sort(u.functions)
	u.SetUp = u.SetUp && !u.ReachesCode && !slices.ContainsFunc(u.functions, func(name string) bool { return !setUpFunctions[name] })
	u.EndsTransaction = u.EndsTransaction && u.SetUp
	u.Functions = strings.ToLower(strings.Join(u.functions, " "))
	return u.Usage
}

// UsageOf returns the Usage of a module's definition, or of any other node.
func UsageOf(node Node) Usage {
	var u usageWalk
	Inspect(node, func(n Node) bool {
		u.visit(n)
		return true
	})
	return u.result()
}

// Calls returns those of the given lower-case function names that are called.
func (u Usage) Calls(names []string) (called []string) {
	for _, name := range names {
		if strings.Contains(" "+u.Functions+" ", " "+name+" ") {
			called = append(called, name)
		}
	}
	return called
}
