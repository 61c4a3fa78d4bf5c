package planner

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

// blame names the tables that a miss is owed to, for people to read. No hit depends on it. DatabaseWide
// says that none of them has a version of its own. Where it cannot tell, it names all that the query reads.
func (p *Planner) blame(f *Fill) (tables []string, databaseWide bool) {
	plan := &f.plan
	if !f.before.busy && f.reason != eligibility.TablesChanged {
		return plan.tableNames(), false
	}
	// An entry from a slower tier has not been confirmed in this process, so any change that was seen here counts.
	var confirmed invalidation.Moment
	if f.entry != nil {
		confirmed = invalidation.Moment(f.entry.Confirmed())
	}
	var own, wide []string
	for part := range plan.dependencies {
		for i, table := range part.objects.Tables {
			status, name := p.statusOf(part, table), part.objects.TableNames[i]
			if part.database != plan.database {
				name = part.database.Name + "." + name
			}
			switch changed := f.reason == eligibility.TablesChanged && status.Moved > confirmed; {
			case !changed && !status.Busy:
			case status.Source == invalidation.Log:
				wide = append(wide, name)
			default:
				own = append(own, name)
			}
		}
	}
	switch {
	case own != nil:
		return own, false
	case wide != nil:
		return wide, true
	}
	return plan.tableNames(), f.before.versions.DatabaseWide
}

// statusOf adds the writes through this proxy, where they are what tells of a change.
func (p *Planner) statusOf(plan *Plan, table invalidation.Table) scope.TableStatus {
	var written invalidation.Moment
	var open bool
	if plan.database.sources.changes == invalidation.Proxy {
		written, open = p.ledger.Written(p.ctx, plan.database.LedgerName, []invalidation.Table{table}, plan.bound)
	}
	status := plan.database.scopes.Table(table, written)
	status.Busy = status.Busy || open
	return status
}
