package planner

import (
	"time"

	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Tables lists, for operators, the tables of a database that queries have read. Their last
// change includes what no token shows: writes that passed this node, and invalidation on request.
func (p *Planner) Tables(d *Database) []scope.TableStatus {
	tables, switches := d.scopes.Tables(), p.options.Switches.Database(d.Name)
	for i := range tables {
		table := &tables[i]
		if table.Source == invalidation.Proxy {
			written, _ := p.ledger.Written(p.ctx, d.LedgerName, []invalidation.Table{table.Table}, p.Settings().Of(d.Name).MaxStaleness)
			if written != 0 {
				table.Changed = written.Time()
			}
		}
		mark := latestMark(switches, tsql.NameKeys(table.Name))
		if mark != 0 && time.Unix(0, mark).After(table.Changed) {
			table.Changed = time.Unix(0, mark)
		}
	}
	return tables
}
