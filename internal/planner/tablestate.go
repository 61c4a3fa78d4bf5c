package planner

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// tableState is the state of a plan's tables at one probe of each database.
type tableState struct {
	// versions are those in the plan's own database, and others the states in the rest. The other fields cover all.
	versions invalidation.Versions
	others   []tableState
	stamp    invalidation.Stamp
	// busy says that a write is in flight, so that a result read now may not belong to the stamp.
	busy bool
	// written is the last write through this proxy that the stamp does not show, and writing says
	// that one is open. Both are set only where they count.
	written invalidation.Moment
	writing bool
}

// tablesOf returns the state that the plan's objects show.
func (p *Planner) tablesOf(plan *Plan) (t tableState, err error) {
	t.versions = plan.objects.Versions
	if plan.needs.DirtyReads {
		if t.versions, err = plan.access.Scope.Uncommitted(plan.objects, plan.reading); err != nil {
			return t, err
		}
	}
	if plan.countsProxyWrites() {
		t.written, t.writing = p.lastWrite(plan)
	}
	// A moment means nothing to another process, so it joins the stamp only where nothing else tells of writes.
	var stamped invalidation.Moment
	if plan.database.sources.changes == invalidation.Proxy {
		stamped, t.written = t.written, 0
	}
	t.busy = t.versions.Busy || t.writing
	for _, other := range plan.others {
		part, err := p.tablesOf(other)
		if err != nil {
			return t, err
		}
		t.others, t.busy, t.writing, t.written = append(t.others, part), t.busy || part.busy, t.writing || part.writing, max(t.written, part.written)
	}
	t.stamp = t.stampFor(plan, stamped)
	return t, nil
}

func (t *tableState) stampFor(plan *Plan, written invalidation.Moment) invalidation.Stamp {
	stamp := plan.stamp(&t.versions, written)
	for i := range t.others {
		stamp = stamp.And(&t.others[i].stamp)
	}
	return stamp
}

// stamp covers one database.
func (plan *Plan) stamp(versions *invalidation.Versions, written invalidation.Moment) invalidation.Stamp {
	return versions.Stamp(plan.fingerprint(plan.objects), plan.voided(), written)
}

// followsWriteOf reports a write through this proxy that the entry may lack, although the version
// table has not moved. An entry from a slower tier has not been confirmed here, and goes by its time.
func (t *tableState) followsWriteOf(e *resultcache.Entry) bool {
	switch confirmed := invalidation.Moment(e.Confirmed()); {
	case t.writing:
		return true
	case t.written == 0:
		return false
	case confirmed != 0:
		return confirmed < t.written
	}
	return !e.Filled.After(t.written.Time())
}

// isUnwrittenSince reports that no write to the plan's tables is open at this proxy, or has passed it since a moment.
func (p *Planner) isUnwrittenSince(plan *Plan, since invalidation.Moment) bool {
	if p.ledger.QuietSince(since) {
		return true
	}
	for part := range plan.dependencies {
		if last, open := p.lastWrite(part); open || last >= since {
			return false
		}
	}
	return true
}

func (p *Planner) lastWrite(plan *Plan) (last invalidation.Moment, open bool) {
	return p.ledger.Written(p.ctx, plan.database.LedgerName, plan.objects.Tables, plan.bound)
}

// countsProxyWrites reports whether a table's source can miss a write that this proxy has seen.
func (plan *Plan) countsProxyWrites() bool {
	return plan.database.sources.changes == invalidation.Proxy || slices.Contains(plan.objects.Versions.Sources, invalidation.VersionTable)
}

func (plan *Plan) voided() int64 { return latestMark(plan.switches, plan.objects.BareNames) }

// latestMark returns when the database, or an object under one of the name keys, was last invalidated on request.
func latestMark(switches *commands.Database, nameKeys []string) int64 {
	mark := switches.Voided()
	for _, key := range nameKeys {
		mark = max(mark, switches.TableVoided(key))
	}
	return mark
}
