package eligibility

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// statement allows what a read-only batch or module may do, and refuses the rest.
func (r *reader) statement(statement tsql.Statement) {
	switch n := statement.(type) {
	case *tsql.SelectStatement:
		r.query(n)
	case *tsql.Declare, *tsql.SetVariable, *tsql.Print, *tsql.Throw, *tsql.LoopControl:
		r.scan(n)
	case *tsql.Return:
		r.returns = true
		r.scan(n)
	case *tsql.RaisError:
		if slices.ContainsFunc(n.Options, func(option string) bool { return option != "NOWAIT" }) {
			r.note(Nondeterministic, "RAISERROR WITH LOG or SETERROR", n)
		}
		r.scan(n)
	case *tsql.SetOption:
		for _, s := range n.Settings {
			r.set(s)
		}
	case *tsql.Block:
		r.statements(n.Statements...)
	case *tsql.If:
		if drop := guardedDrop(n); drop != nil && r.dropTemps(drop.Names, true) {
			return
		}
		r.scan(n.Condition)
		r.branch(n.Then)
		r.branch(n.Else)
	case *tsql.While:
		r.loop(n)
	case *tsql.TryCatch:
		r.tryCatch(n)
	case *tsql.DeclareCursor:
		r.declareCursor(n)
	case *tsql.CursorCommand:
		r.useCursor(n)
	case *tsql.Exec:
		r.exec(n)
	case *tsql.Use, *tsql.Transaction, *tsql.ExecuteAs, *tsql.Revert:
		r.refuse(ChangesSession, kindOf(n), n)
	default:
		if !r.scratchWork(n) {
			r.refuse(r.writeRule(), kindOf(n), n)
		}
	}
}

func (r *reader) statements(list ...tsql.Statement) {
	for _, statement := range list {
		if statement != nil {
			r.statement(statement)
		}
	}
}

// branch reads statements that may not run. After them, a temporary table
// that they made or dropped could be the caller's.
func (r *reader) branch(list ...tsql.Statement) {
	before, leftover := slices.Clone(r.temps), slices.Clone(r.leftover)
	r.statements(list...)
	r.leftover = slices.Compact(slices.Sorted(slices.Values(append(r.leftover, leftover...))))
	r.temps = slices.DeleteFunc(r.temps, func(name string) bool { return !slices.Contains(before, name) })
}

func (r *reader) loop(n *tsql.While) {
	r.note(WhileLoop, "", n)
	r.scan(n.Condition)
	owned := len(r.temps)
	r.branch(n.Body)
	// The next round would reach for the caller's table.
	r.mayWrite = r.mayWrite || len(r.temps) < owned
}

// tryCatch refuses a handler that could turn a deadlock or a timeout into a clean reply.
func (r *reader) tryCatch(n *tsql.TryCatch) {
	rethrows := false
	if len(n.Catch) > 0 {
		_, rethrows = n.Catch[0].(*tsql.Throw)
	}
	if !rethrows {
		r.note(Nondeterministic, "CATCH without THROW", n)
	}
	r.branch(n.Try...)
	r.branch(n.Catch...)
}

func (r *reader) writeRule() Rule {
	if r.inModule {
		return ModuleWrites
	}
	return NotSelect
}

func (r *reader) query(n *tsql.SelectStatement) {
	var into *tsql.Table
	assigns := false
	tsql.Inspect(n, func(node tsql.Node) bool {
		if s, ok := node.(*tsql.Select); ok {
			into = cmp.Or(into, s.Into)
			assigns = assigns || slices.ContainsFunc(s.Items, func(item *tsql.SelectItem) bool { return item.Variable != "" })
		}
		return true
	})
	r.scan(n, into)
	switch {
	case into != nil && !r.createTemp(into.Name):
		r.refuse(r.writeRule(), "SELECT INTO", into)
	case into == nil && !assigns:
		r.results = append(r.results, n.Query)
	}
}

func (r *reader) exec(n *tsql.Exec) {
	switch name := n.Procedure; {
	case name.Object == "" || strings.EqualFold(name.Object, "sp_executesql"):
		r.refuse(DynamicSQL, "", n)
	case strings.EqualFold(name.Object, "sp_set_session_context"):
		r.refuse(ChangesSession, name.Object, n)
	default:
		r.callProcedure(name)
		for _, argument := range n.Args {
			r.scan(argument.Value)
		}
	}
}

func (r *reader) callProcedure(name tsql.ObjectName) {
	r.needs.PerPrincipal = true
	r.note(ProcedureCall, name.String(), name)
	r.refer(name, asProcedure)
}
