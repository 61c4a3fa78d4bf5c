package planner

import (
	"context"
	"errors"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/invalidation"
)

// An estimate follows one relayed request through the scenarios.
type estimate struct {
	counts *whatIf
	// plan is the loosest scenario's, and tables is their state before the request ran.
	plan    Plan
	tables  tableState
	arrived time.Time
	lookups [len(scenarios)]supposedLookup
	// verdict is on the result, in the loosest scenario.
	verdict eligibility.Verdict
}

// A supposedLookup is what one scenario would have done with the request.
type supposedLookup struct {
	action Action // Forward, Hit or StartFill
	policy eligibility.Policy
	found  *supposedEntry
	stored *supposedEntry
}

// addEstimate plans a request a second time, under the loosest scenario and with a new probe. That
// one plan tells what every scenario would do. The request is relayed whatever it finds.
func (p *Planner) addEstimate(ctx context.Context, s Session, c *Client, r *Request, plan Plan, outcome Outcome) (Outcome, error) {
	counts := p.observation()
	counts.configured.pay(p.options.Now().Sub(r.Arrived))
	supposed, err := p.planLoosest(ctx, s, c, r, &plan)
	if err != nil {
		if outcome.Fill != nil {
			outcome.Fill.Abandon()
		}
		return Outcome{}, err
	}
	// A query that the extended rules accept leaves the session as it is, and the next one can count on that.
	if !plan.accepted && (supposed.accepted || supposed.passesAsRecalled) {
		outcome.Effects = p.Effects(r.Calls, &supposed)
	}
	e := &estimate{counts: counts, plan: supposed, arrived: r.Arrived}
	accepted := supposed.Verdict.Cacheable()
	if accepted {
		e.tables, err = p.tablesOf(&e.plan)
		accepted = err == nil
	}
	r.observation, r.decided = counts, p.options.Now()
	for i := range scenarios {
		if !accepted || p.lookUpIn(i, e, r) {
			counts.tallies[i].pay(r.decided.Sub(r.Arrived))
		}
	}
	if accepted && outcome.Fill == nil {
		outcome.Action, outcome.Fill = StartFill, &Fill{planner: p, plan: supposed, purpose: toEstimate, arrived: r.Arrived}
	}
	if outcome.Fill != nil {
		outcome.Fill.counts = counts
	}
	if accepted {
		outcome.Fill.estimate = e
	}
	return outcome, nil
}

// planLoosest asks the backend nothing more if the request's own plan rests on a new probe.
func (p *Planner) planLoosest(ctx context.Context, s Session, c *Client, r *Request, own *Plan) (Plan, error) {
	again := *r
	again.basis, again.awaited = newProbe, nil
	c.supposing = true
	defer func() { c.supposing = false }()
	if own.Verdict.Cacheable() && own.basis == newProbe && own.others == nil {
		pl := planning{Plan: *own, planner: p, ctx: ctx, session: s, client: c, request: &again}
		pl.adopt(c.termsFrom(own.terms))
		verdict, err := pl.makeKey()
		if _, ends := errors.AsType[*SessionError](err); ends || err == nil && verdict.Cacheable() {
			return pl.Plan, err
		}
	}
	return p.Plan(ctx, s, c, &again)
}

// lookUpIn is Lookup for one scenario. It reports whether that would have asked the backend.
func (p *Planner) lookUpIn(scenario int, e *estimate, r *Request) (probes bool) {
	plan, lookup := e.plan, &e.lookups[scenario]
	for part := range e.plan.dependencies {
		plan.bound = min(plan.bound, part.terms.supposed[scenario].boundFor(plan.call.Text))
	}
	lookup.policy = plan.policy()
	// Only the clock is refused under one bound and not under another.
	if plan.bound == 0 && (!lookup.policy.Statement(plan.query.Statement, plan.database.Name).Cacheable() ||
		!lookup.policy.Objects(plan.query.Statement, plan.rules).Cacheable()) {
		return false
	}
	lookup.found = e.counts.entries[scenario].Get(plan.Key)
	if found := lookup.found; found != nil && !found.isIdle(r.Arrived, p.options.IdleExpiry) {
		if p.wouldBeWithinBound(&plan, found, &e.tables, r) {
			lookup.action = Hit
			// A session still has its access confirmed once, and some queries ask it more.
			return plan.access.Asked >= r.began || plan.asksSession()
		}
		if plan.whyOutdated(&found.Entry, &e.tables, r) == eligibility.Cacheable {
			found.Confirm(int64(plan.reading.Started))
			lookup.action = Hit
			return true
		}
	}
	if !e.tables.busy || plan.toleratesWriter(&e.tables) {
		lookup.action = StartFill
	}
	return true
}

// wouldBeWithinBound is isWithinBound, except that the plan's probe confirms nothing: the scenario would not have sent it.
func (p *Planner) wouldBeWithinBound(plan *Plan, e *supposedEntry, now *tableState, r *Request) bool {
	change, confirmed := now.stamp.Since((*invalidation.Stamp)(&e.Stamp)), invalidation.Moment(e.Confirmed())
	return plan.bound > 0 && (change == invalidation.Unchanged || change == invalidation.Written) && confirmed.Within(plan.bound, r.started) &&
		plan.expiry(&e.Entry, r) == eligibility.Cacheable && p.isUnwrittenSince(plan, confirmed)
}

// ended counts the hits of a request that has succeeded, and stores its entries before the client can ask again.
func (e *estimate) ended(result eligibility.Result, refusal *eligibility.Verdict) {
	for i := range e.lookups {
		switch lookup := &e.lookups[i]; lookup.action {
		case Hit:
			if i == loosest {
				e.plan.database.waste.noteHit(&e.plan, &lookup.found.Entry)
			}
			lookup.found.Hit(e.arrived)
			e.counts.tallies[i].hit(result.Duration)
		case StartFill:
			if e.verdict = lookup.policy.Result(e.plan.rules, result); refusal != nil {
				e.verdict = *refusal
			}
			if e.verdict.Cacheable() {
				lookup.stored = e.newEntry(result.Bytes)
				e.counts.entries[i].Set(e.plan.Key, lookup.stored)
			}
		}
	}
}

func (e *estimate) newEntry(replyBytes int64) *supposedEntry {
	entry := &supposedEntry{replyBytes: replyBytes}
	entry.Stamp, entry.Filled = e.tables.stamp, e.arrived
	if e.tables.busy {
		entry.Stamp = e.tables.stampFor(&e.plan, neverWritten)
	}
	entry.Confirm(int64(e.plan.reading.Started))
	return entry
}

// finish checks the entries as a fill's is checked, and takes back those that fail.
func (e *estimate) finish(f *Fill) {
	p := f.planner
	own := &Fill{planner: p, plan: e.plan, before: e.tables, reason: eligibility.FirstRun, arrived: f.arrived, started: f.started, cost: f.cost}
	var verdict eligibility.Verdict
	var took time.Duration
	checked := false
	for i, lookup := range e.lookups {
		if lookup.stored == nil {
			continue
		}
		if !checked {
			began := p.options.Now()
			verdict = own.check()
			took, checked = p.options.Now().Sub(began), true
		}
		e.counts.tallies[i].pay(took)
		if !verdict.Cacheable() {
			e.counts.entries[i].Delete(e.plan.Key, lookup.stored)
		}
	}
	// A query that the loosest scenario would pause costs no more probes here either.
	if lookup := &e.lookups[loosest]; f.purpose == toEstimate && lookup.action == StartFill {
		record := insights.Request{Verdict: e.verdict}
		if lookup.stored != nil {
			record.Outcome = insights.Created
		}
		if lookup.found != nil {
			own.entry = &lookup.found.Entry
		}
		e.plan.database.waste.noteFill(own, &record)
	}
}
