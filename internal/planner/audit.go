package planner

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

const (
	// defaultAuditShare is the share of the hits on counters that are run again, unless the operator sets another.
	defaultAuditShare = 0.001
	// defaultAuditRest is how many times its own length the next such audit waits, which keeps
	// audits to about 1% of one connection's time.
	defaultAuditRest = 100
)

// audits chooses the hits that are run again. One runs at a time.
type audits struct {
	candidates   atomic.Int64
	running      atomic.Bool
	restUntil    atomic.Int64 // Unix nanoseconds
	done, failed atomic.Int64
}

// sampleAudit returns a fill that checks this hit, or nil for nearly all of them.
func (p *Planner) sampleAudit(plan *Plan, e *resultcache.Entry, c *Client, r *Request) *Fill {
	share, a := plan.terms.Verify, &p.audits
	if share == 0 && slices.Contains(plan.objects.Versions.Sources, invalidation.Counters) && r.started.UnixNano() >= a.restUntil.Load() {
		share = defaultAuditShare
	}
	// The second run happens in the client's session, so it must leave nothing behind: no handle, no lock and no plan of a procedure.
	repeatable := plan.call.Text.Single && plan.call.Kind != request.PrepareAndExecute && !plan.inTransaction(c.State) && !plan.needs.DirtyReads
	// A difference must also show which source is at fault, and not the clock or a new role.
	telling := !plan.context.Clock && !plan.context.readsCatalog() && plan.others == nil
	if share <= 0 || !repeatable || !telling || !r.MayAudit {
		return nil
	}
	// A hit is due when the running total of the shares passes a whole number.
	count := float64(a.candidates.Add(1))
	if int64(count*share) == int64((count-1)*share) || !a.running.CompareAndSwap(false, true) {
		return nil
	}
	return &Fill{planner: p, plan: *plan, entry: e, purpose: toAudit, auditing: true}
}

func (f *Fill) endAudit() {
	if !f.auditing {
		return
	}
	f.auditing = false
	a := &f.planner.audits
	a.restUntil.Store(time.Now().Add(defaultAuditRest * f.entry.Cost).UnixNano())
	a.running.Store(false)
}

// audit compares a hit with the backend's answer. If they differ although the change sources say
// that nothing has changed since the fill, a source has missed a write.
func (f *Fill) audit(reply Reply, record *insights.Request) {
	p, plan := f.planner, &f.plan
	if f.refusal != nil {
		return
	}
	p.audits.done.Add(1)
	if !provesOtherData(f.entry.Reply, f.reply, reply.Dialect, plan.call.Text.Usage().Ties) {
		return
	}
	if plan.dependsOnDate() && !plan.date.holds(p.now()) {
		return
	}
	if current, err := f.entryIsCurrent(); err != nil || !current {
		return
	}
	p.audits.failed.Add(1)
	p.dropSources(plan, record)
}

// dropSources stops trusting the sources that the plan's tables rest on. Of several, any may be at fault.
func (p *Planner) dropSources(plan *Plan, record *insights.Request) {
	sources := slices.Compact(slices.Sorted(slices.Values(plan.objects.Versions.Sources)))
	for _, source := range sources {
		p.options.Logger.Error("a hit differed from the backend's answer, so its change source is dropped for this database until tdscache restarts",
			"database", plan.database.Name, "source", source.String(), "tables", plan.objects.TableNames, "command", record.Statement.Command())
		plan.database.distrusts.Store(true)
		plan.database.scopes.Distrust(source, "a hit on "+strings.Join(plan.objects.TableNames, ", ")+" differed from the backend's answer")
	}
	p.options.Distrusted(plan.database.Name)
}
