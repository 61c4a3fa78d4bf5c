package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// scratchWork reads a statement that changes only table variables, or temporary
// tables that end with the module or the batch. It reports false for any other.
func (r *reader) scratchWork(statement tsql.Statement) bool {
	switch n := statement.(type) {
	case *tsql.Insert:
		if n.Exec != nil {
			r.exec(n.Exec)
		}
		return r.write(n, n.Target, n.With, n.Outputs, nil)
	case *tsql.Update:
		return r.write(n, n.Target, n.With, n.Outputs, n.From)
	case *tsql.Delete:
		return r.write(n, n.Target, n.With, n.Outputs, n.From)
	case *tsql.Merge:
		return r.write(n, n.Target, n.With, n.Outputs, nil)
	case *tsql.CreateTable:
		r.scan(n)
		return r.createTemp(n.Name)
	case *tsql.CreateIndex:
		return r.ownsTemp(n.Table)
	case *tsql.Truncate:
		return r.ownsTemp(n.Table)
	case *tsql.Drop:
		return n.Kind == "TABLE" && r.dropTemps(n.Names, n.IfExists)
	}
	return false
}

// mayOwn reports whether a name is that of a temporary table that no other session sees.
func (r *reader) mayOwn(name tsql.ObjectName) bool {
	return name.IsBare() && name.IsTemp() && !strings.HasPrefix(name.Object, "##")
}

func (r *reader) createTemp(name tsql.ObjectName) bool {
	if !r.mayOwn(name) {
		return false
	}
	if r.inModule {
		r.temps = append(r.temps, name.Object)
		return true
	}
	r.leftover = append(r.leftover, name.Object)
	return r.adoptTemp(name)
}

// maxTemporaries bounds what one batch can have a session asked about.
const maxTemporaries = 64

// adoptTemp makes a name the batch's own. The session is asked whether it has such a table, so
// wherever the batch uses the name, it finds either the table that it has made or none.
func (r *reader) adoptTemp(name tsql.ObjectName) bool {
	r.allow(TemporaryTable, ifFollowed, name.String(), name)
	r.context.Temporaries = union(r.context.Temporaries, []string{strings.Clone(name.Object)})
	return len(r.context.Temporaries) <= maxTemporaries
}

func (r *reader) batchOwnsTemp(name tsql.ObjectName) bool {
	known := slices.ContainsFunc(r.context.Temporaries, func(own string) bool { return tsql.MayBeSameName(own, name.Object) })
	return known && r.mayOwn(name) && r.adoptTemp(name)
}

// requireTempsDropped refuses a batch that may leave a table behind, which a hit would not.
func (r *reader) requireTempsDropped() {
	switch {
	case len(r.leftover) > 0:
		r.refuse(NotSelect, "it leaves "+r.leftover[0]+" behind", tsql.Span{})
	case r.returns && len(r.context.Temporaries) > 0:
		r.refuse(NotSelect, "RETURN may leave a temporary table behind", tsql.Span{})
	}
}

func (r *reader) dropTemps(names []tsql.ObjectName, ifExists bool) bool {
	for _, name := range names {
		if !r.inModule {
			if !r.mayOwn(name) || !r.adoptTemp(name) {
				return false
			}
			r.leftover = slices.DeleteFunc(r.leftover, func(temp string) bool { return temp == name.Object })
			continue
		}
		if !r.ownsTemp(name) {
			if !ifExists || !r.mayOwn(name) {
				return false
			}
			r.needs.NoTemporaryTables = true
		}
		r.temps = slices.DeleteFunc(r.temps, func(temp string) bool { return tsql.MayBeSameName(temp, name.Object) })
	}
	return true
}

// guardedDrop recognizes IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t, the old way to write DROP TABLE IF EXISTS.
func guardedDrop(n *tsql.If) *tsql.Drop {
	then := n.Then
	if block, ok := then.(*tsql.Block); ok && len(block.Statements) == 1 {
		then = block.Statements[0]
	}
	drop, _ := then.(*tsql.Drop)
	test, _ := tsql.Unparen(n.Condition).(*tsql.IsNull)
	if drop == nil || drop.Kind != "TABLE" || len(drop.Names) != 1 || n.Else != nil || test == nil || !test.Not {
		return nil
	}
	call, _ := tsql.Unparen(test.X).(*tsql.Call)
	if call == nil || call.BuiltIn != "OBJECT_ID" {
		return nil
	}
	var arguments []string
	for _, argument := range call.Args {
		literal, ok := argument.(*tsql.Literal)
		if !ok {
			return nil
		}
		arguments = append(arguments, strings.ToLower(withoutQuotes(strings.TrimSpace(literal.Value))))
	}
	asked := strings.TrimSuffix(strings.Replace(strings.Join(arguments, ","), ".dbo.", "..", 1), ",u")
	if asked != strings.ToLower("tempdb.."+drop.Names[0].Object) {
		return nil
	}
	return drop
}

func (r *reader) write(statement tsql.Statement, target tsql.TableSource, with *tsql.With, outputs []*tsql.Output, from []tsql.TableSource) bool {
	written := []tsql.TableSource{resolveAlias(target, from)}
	for _, output := range outputs {
		if output.Into != nil {
			written = append(written, output.Into)
		}
	}
	for _, source := range written {
		table, ok := source.(*tsql.Table)
		if !ok || !table.IsVariable && !r.ownsTemp(table.Name) || with.Defines(table.Name) {
			return false
		}
	}
	r.scan(statement, target)
	return true
}

// resolveAlias returns the source that the target of UPDATE or DELETE stands
// for, or nil where that depends on the collation.
func resolveAlias(target tsql.TableSource, from []tsql.TableSource) tsql.TableSource {
	table, ok := target.(*tsql.Table)
	if !ok || !table.Name.IsBare() {
		return target
	}
	for _, source := range joined(from...) {
		if name := tsql.ExposedName(source); name == table.Name.Object {
			return source
		} else if tsql.MayBeSameName(name, table.Name.Object) {
			return nil
		}
	}
	return target
}

// joined returns the sources of one FROM clause, without its joins and parentheses.
func joined(from ...tsql.TableSource) (sources []tsql.TableSource) {
	for _, source := range from {
		switch n := source.(type) {
		case *tsql.Join:
			sources = append(sources, joined(n.Left, n.Right)...)
		case *tsql.ParenTable:
			sources = append(sources, joined(n.Source)...)
		default:
			sources = append(sources, n)
		}
	}
	return sources
}
