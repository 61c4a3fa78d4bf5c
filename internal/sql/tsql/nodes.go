package tsql

import (
	"cmp"
	"strings"
)

// BypassHint is the name in Fabric's OPTION (USE HINT (..)) that turns the cache off for one query.
const BypassHint = "DISABLE_RESULT_SET_CACHE"

// ExposedName is the name by which the rest of a statement knows a source.
func ExposedName(source TableSource) string {
	switch s := source.(type) {
	case *Table:
		return cmp.Or(s.Alias, s.Name.Object)
	case *TableFunction:
		return cmp.Or(s.Alias, s.Name.Object)
	case *DerivedTable:
		return s.Alias
	case *ValuesTable:
		return s.Alias
	case *Pivot:
		return s.Alias
	}
	return ""
}

// Unparen returns an expression without the parentheses around it.
func Unparen(e Expr) Expr {
	for {
		paren, ok := e.(*Paren)
		if !ok {
			return e
		}
		e = paren.X
	}
}

// Unquoted spells a name as SQL Server's messages do.
func Unquoted(name ObjectName) string {
	return strings.TrimLeft(strings.Join([]string{name.Server, name.Database, name.Schema, name.Object}, "."), ".")
}
