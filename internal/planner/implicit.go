package planner

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// surelyReadsTable reports whether running the request would open a transaction under
// IMPLICIT_TRANSACTIONS. A batch may skip its query, and servers differ about a function's reads.
func (plan *Plan) surelyReadsTable() bool {
	if !plan.call.Text.FromTable {
		return false
	}
	for d := range plan.dependencies {
		if len(d.objects.Tables) > 0 && (!d.objects.Code.HasRoutines || plan.namesOneOf(d.objects.Tables)) {
			return true
		}
	}
	return false
}

func (plan *Plan) namesOneOf(tables []invalidation.Table) bool {
	return slices.ContainsFunc(plan.query.Names(), func(quoted string) bool {
		name, _ := tsql.ParseName(quoted) // The rules have quoted it.
		return slices.ContainsFunc(tables, func(t invalidation.Table) bool { return tsql.MayBeSameName(t.Name, name.Object) })
	})
}
