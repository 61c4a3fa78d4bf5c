package request

import (
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// longLoad is the size from which a text may be worth reading without its rows.
const longLoad = 32 << 10

// withoutLoadedRows returns the text to analyze for sql. Of a long load, that lacks the rows of literals,
// whose tree would take a hundred times their size. It does so only where the text can neither become
// a cache key nor be sent in the client's place: it writes a table, runs no query, and needs no edit.
func withoutLoadedRows(sql string) string {
	if len(sql) < longLoad {
		return sql
	}
	blanked, ok := tsql.BlankPlainRows(sql)
	if !ok {
		return sql
	}
	batch, err := tsql.Parse(blanked, tsql.Options{})
	if err != nil || len(tsql.Effects(batch).Writes) == 0 || runsQuery(batch) {
		return sql
	}
	if steps, err := commands.Steps(blanked, batch, tsql.Options{}); err != nil || len(steps) > 0 {
		return sql
	}
	return blanked
}

func runsQuery(batch *tsql.Batch) (found bool) {
	tsql.Inspect(batch, func(node tsql.Node) bool {
		switch node.(type) {
		case *tsql.SelectStatement, *tsql.Exec:
			found = true
		}
		return !found
	})
	return found
}
