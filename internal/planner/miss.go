package planner

import (
	"sync/atomic"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// A leader is the fill that others who miss on its key may wait for.
type leader struct {
	fill  *resultcache.Fill
	stamp invalidation.Stamp
	// ended says that the query has run, so that only the check of its result is left.
	ended atomic.Bool
}

// miss starts a fill, or finds another session's to wait for.
func (p *Planner) miss(f *Fill, c *Client, r *Request) Outcome {
	plan, busy := &f.plan, f.before.busy
	var outcome Outcome
	outcome.Tables, outcome.DatabaseWide = p.blame(f)
	if busy && !plan.toleratesWriter(&f.before) {
		outcome.Verdict = eligibility.Verdict{Rule: eligibility.WriterInFlight}
		return outcome
	}
	// A session that holds locks may be what the other fill is waiting for.
	holdsLocks := plan.inTransaction(c.State) && c.State.MayHoldLocks()
	f.mayWait = r.MayWait && !holdsLocks && !plan.settings.Observe && !plan.database.waste.wasNotStored(plan)
	if other := p.leaderOf(plan.Key); other != nil && f.gainsBy(other, r) {
		return f.waitFor(other.fill, outcome, r)
	}
	if c.State.Borrowed() {
		return Outcome{Action: askForFacts}
	}
	lead, isLeader := p.options.Cache.Begin(plan.Key, plan.database.Name, f.entry)
	switch other := p.leaderOf(plan.Key); {
	case isLeader:
		f.lead, f.leader = lead, &leader{fill: lead, stamp: f.before.stamp}
		p.leaders.Store(plan.Key, f.leader)
	case lead == nil && (f.mayWait || r.awaited == nil): // A fill has just ended, so the wait is over at once.
		return f.waitFor(nil, outcome, r)
	case f.mayWait && (other == nil || other.fill != lead): // A fill has just begun.
		return f.waitFor(lead, outcome, r)
	case other != nil && f.gainsBy(other, r):
		return f.waitFor(other.fill, outcome, r)
	}
	f.want, f.arrived = plan.want(&f.before, r), r.Arrived
	outcome.Action, outcome.Fill = StartFill, f
	return outcome
}

// toleratesWriter reports whether a result may be stored although a write is in flight. Under a staleness
// bound it is good for that long, whatever the writer does. But a dirty read may hold the writer's
// rows, and a write through this proxy ends the hits at once.
func (plan *Plan) toleratesWriter(now *tableState) bool {
	return plan.bound > 0 && !plan.needs.DirtyReads && !now.writing
}

// leaderOf returns the key's fill that is under way, or nil.
func (p *Planner) leaderOf(key resultcache.Key) *leader {
	found, exists := p.leaders.Load(key)
	if !exists {
		return nil
	}
	other := found.(*leader)
	select {
	case <-other.fill.Done():
		return nil
	default:
		return other
	}
}

// gainsBy reports whether waiting for another's fill can pay. A result that began before the tables'
// last change is of no use without a staleness bound. The check of a result is short, and waits for no lock.
func (f *Fill) gainsBy(other *leader, r *Request) bool {
	if other.ended.Load() && r.awaited == nil {
		return true
	}
	return f.mayWait && (other.stamp == f.before.stamp || f.plan.bound > 0)
}

func (f *Fill) waitFor(other *resultcache.Fill, outcome Outcome, r *Request) Outcome {
	r.awaited = &awaited{f.plan.Key, f.before}
	outcome.Action, outcome.OtherFill = Wait, other
	return outcome
}

// awaited is what a request had seen when it began to wait.
type awaited struct {
	key    resultcache.Key
	tables tableState
}

// answeredBy reports whether an entry was current at that probe. The probe began after the request
// arrived, so the entry may be served, although its tables have been written during the wait.
func (a *awaited) answeredBy(plan *Plan, e *resultcache.Entry, r *Request) bool {
	return a != nil && e != nil && a.key == plan.Key && !a.tables.busy && !plan.needs.DirtyReads &&
		plan.whyOutdated(e, &a.tables, r) == eligibility.Cacheable
}
