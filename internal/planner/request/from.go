package request

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// selectsFromTable reports whether a lone SELECT reaches a table or a view through FROM clauses alone.
// A server may drop any other read, as in a CTE that is not used or a CASE that is decided beforehand.
func selectsFromTable(batch *tsql.Batch) bool {
	return isSingleSelect(batch) && new(fromWalk).reaches(batch.Statements[0].(*tsql.SelectStatement).Query)
}

type fromWalk struct {
	ctes    []*tsql.CTE
	entered []*tsql.CTE
}

func (w *fromWalk) reaches(node tsql.Node) bool {
	switch n := node.(type) {
	case *tsql.Query:
		if n.With != nil {
			w.ctes = append(w.ctes, n.With.CTEs...)
		}
		return w.reaches(n.Body)
	case *tsql.SetOperation:
		return slices.ContainsFunc(n.Arms, func(arm tsql.QueryBody) bool { return w.reaches(arm) })
	case *tsql.Select:
		return slices.ContainsFunc(n.From, func(source tsql.TableSource) bool { return w.reaches(source) })
	case *tsql.Join:
		return w.reaches(n.Left) || w.reaches(n.Right)
	case *tsql.DerivedTable:
		return w.reaches(n.Query)
	case *tsql.ParenTable:
		return w.reaches(n.Source)
	case *tsql.Pivot:
		return w.reaches(n.Source)
	case *tsql.Table:
		return !n.IsVariable && w.leadsToTable(n.Name)
	}
	return false
}

func (w *fromWalk) leadsToTable(name tsql.ObjectName) bool {
	at := slices.IndexFunc(w.ctes, func(cte *tsql.CTE) bool { return name.Schema == "" && tsql.MayBeSameName(cte.Name, name.Object) })
	if at < 0 {
		return true
	}
	cte := w.ctes[at]
	if slices.Contains(w.entered, cte) {
		return false
	}
	w.entered = append(w.entered, cte)
	return w.reaches(cte.Query)
}
