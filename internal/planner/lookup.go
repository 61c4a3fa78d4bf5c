package planner

import (
	"context"
	"errors"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// Action is what to do with a request.
type Action uint8

// The actions. The zero value is always safe.
const (
	Forward     Action = iota // Relay the request, and store nothing.
	Hit                       // Send the Entry.
	Wait                      // Wait for the OtherFill, and decide again.
	StartFill                 // Relay the request, and show its reply to the Fill.
	planAgain                 // The plan is not fresh enough for what the cache holds.
	askForFacts               // A fill is due, and the session has only borrowed its facts.
)

// Outcome is the planner's decision.
type Outcome struct {
	Action Action
	// Verdict is the reason for a Forward.
	Verdict eligibility.Verdict
	Effects Effects
	// Policy names the one that applied, if any did.
	Policy string

	Entry *resultcache.Entry
	// Audit, if a Hit has one, wants the request run again once the hit has been sent.
	Audit *Fill
	// Watch, if a Hit has one, is for a refresher that does not know the entry yet.
	Watch     *Watch
	OtherFill *resultcache.Fill
	Fill      *Fill

	// Tables are those that a miss concerns. DatabaseWide says that the database's token caused
	// it, and no table's own version.
	Tables       []string
	DatabaseWide bool
}

// Decide plans a request and looks it up. The error is a *SessionError.
func (p *Planner) Decide(ctx context.Context, s Session, c *Client, r *Request) (Outcome, error) {
	for {
		plan, err := p.Plan(ctx, s, c, r)
		if err != nil {
			return Outcome{}, err
		}
		outcome := p.Lookup(&plan, c, r)
		if outcome.Action == askForFacts {
			if outcome, err = p.lookupWithOwnFacts(&planning{Plan: plan, planner: p, ctx: ctx, session: s, client: c, request: r}); err != nil {
				return Outcome{}, err
			}
		}
		if outcome.Action != planAgain {
			r.basis = recentPlan // After a wait, the other session's fill may be within the bound.
			outcome.Effects, outcome.Policy = p.Effects(r.Calls, &plan), plan.policyName()
			if plan.settings.Observe && !plan.settings.Bypass && outcome.Action != Wait {
				return p.addEstimate(ctx, s, c, r, plan, outcome)
			}
			return outcome, nil
		}
		r.basis = min(plan.basis+1, newProbe)
	}
}

// lookupWithOwnFacts asks the session for its facts, and keeps the plan if they are the borrowed ones.
func (p *Planner) lookupWithOwnFacts(pl *planning) (Outcome, error) {
	_, err := pl.ask(nil, true)
	if _, ends := errors.AsType[*SessionError](err); ends {
		return Outcome{}, err
	}
	if err != nil {
		verdict, _ := refusalOf(err)
		return Outcome{Verdict: verdict}, nil
	}
	if facts, _ := pl.client.State.Facts(); facts != pl.facts {
		return Outcome{Action: planAgain}, nil
	}
	return p.Lookup(&pl.Plan, pl.client, pl.request), nil
}

// Lookup compares the entry under a plan's key with the backend, as the plan knows it.
func (p *Planner) Lookup(plan *Plan, c *Client, r *Request) Outcome {
	if !plan.Verdict.Cacheable() {
		return Outcome{Verdict: plan.Verdict}
	}
	entry := p.options.Cache.Get(plan.Key, r.Arrived)
	if p.isWithinBound(plan, entry, r) {
		return p.hit(plan, entry, c, r)
	}
	if plan.reading == nil {
		return Outcome{Action: planAgain}
	}
	now, err := p.tablesOf(plan)
	if err != nil {
		return Outcome{Verdict: p.cannotTell(plan.database, eligibility.NoChangeSource, err)}
	}
	entry, reason := p.findCurrent(plan, entry, &now, r)
	switch current := reason == eligibility.Cacheable; {
	case current && (plan.basis == newProbe || p.isUnwrittenSince(plan, plan.reading.Started)):
		entry.Confirm(int64(plan.reading.Started))
		return p.hit(plan, entry, c, r)
	case plan.basis != newProbe:
		return Outcome{Action: planAgain}
	case reason == eligibility.TablesChanged && r.awaited.answeredBy(plan, entry, r):
		return p.hit(plan, entry, c, r)
	}
	return p.miss(&Fill{planner: p, plan: *plan, login: c.Login, before: now, entry: entry, reason: reason}, c, r)
}

// isWithinBound reports whether an entry may be served without a probe, which costs the backend nothing.
func (p *Planner) isWithinBound(plan *Plan, e *resultcache.Entry, r *Request) bool {
	if e == nil || plan.bound == 0 {
		return false
	}
	// The bound excuses writes, but no restart, redefinition or invalidation that is already known.
	known := plan.stamp(&plan.objects.Versions, 0)
	for _, other := range plan.others {
		known = known.And(new(other.stamp(&other.objects.Versions, 0)))
	}
	change := known.Since((*invalidation.Stamp)(&e.Stamp))
	if change != invalidation.Unchanged && change != invalidation.Written {
		return false
	}
	// The versions were read no earlier than the user's access was confirmed, so equal ones confirm
	// the entry as of then. That does not hold where the writes through this proxy count too.
	if change == invalidation.Unchanged && !plan.countsProxyWrites() && plan.others == nil {
		e.Confirm(int64(plan.asOf))
	}
	confirmed := min(invalidation.Moment(e.Confirmed()), plan.asOf)
	return confirmed.Within(plan.bound, r.started) && plan.expiry(e, r) == eligibility.Cacheable && p.isUnwrittenSince(plan, confirmed)
}

// expiry says why an entry is too old for this request, if it is. Filled is from before the entry's run began.
func (plan *Plan) expiry(e *resultcache.Entry, r *Request) eligibility.Rule {
	switch {
	case plan.ttl > 0 && r.Arrived.Sub(e.Filled) >= plan.ttl:
		return eligibility.TTLExpiry
	case plan.context.Clock && r.started.Sub(e.Filled) >= plan.bound:
		return eligibility.ClockExpiry
	}
	return eligibility.Cacheable
}

var (
	ruleOfLoss = [...]eligibility.Rule{
		resultcache.NeverStored: eligibility.FirstRun, resultcache.Evicted: eligibility.Evicted,
		resultcache.Expired: eligibility.IdleExpiry, resultcache.Dropped: eligibility.Invalidated,
	}
	ruleOfChange = [...]eligibility.Rule{
		invalidation.Unchanged: eligibility.Cacheable, invalidation.Restarted: eligibility.BackendRestarted,
		invalidation.Redefined: eligibility.DefinitionChanged, invalidation.Voided: eligibility.Invalidated,
		invalidation.Written: eligibility.TablesChanged,
	}
)

// findCurrent returns a current entry from any tier, and Cacheable. Without one, it returns the entry in memory and why it will not do.
func (p *Planner) findCurrent(plan *Plan, inMemory *resultcache.Entry, now *tableState, r *Request) (*resultcache.Entry, eligibility.Rule) {
	var reason eligibility.Rule
	if inMemory == nil {
		reason = ruleOfLoss[p.options.Cache.Loss(plan.Key)]
	} else {
		reason = plan.whyOutdated(inMemory, now, r)
	}
	if reason == eligibility.Cacheable || !plan.outlivesProcess() {
		return inMemory, reason
	}
	found, outdated := p.options.Tiers.Find(plan.want(now, r), inMemory)
	if found != nil && plan.whyOutdated(found, now, r) == eligibility.Cacheable {
		return found, eligibility.Cacheable
	}
	if found != nil { // It has taken the place of the one in memory.
		return found, plan.whyOutdated(found, now, r)
	}
	if outdated != nil && plan.whyOutdated(outdated, now, r) != eligibility.Cacheable {
		reason = plan.whyOutdated(outdated, now, r)
	}
	return inMemory, reason
}

func (plan *Plan) whyOutdated(e *resultcache.Entry, now *tableState, r *Request) eligibility.Rule {
	rule := ruleOfChange[now.stamp.Since((*invalidation.Stamp)(&e.Stamp))]
	switch {
	case rule != eligibility.Cacheable:
		return rule
	case now.followsWriteOf(e):
		return eligibility.TablesChanged
	}
	return plan.expiry(e, r)
}

// outlivesProcess is false where no other process could make the plan's stamp or key, or tell the entry's age by its own clock.
func (plan *Plan) outlivesProcess() bool {
	for part := range plan.dependencies {
		if part.database.sources.changes == invalidation.Proxy {
			return false
		}
	}
	return !plan.private && !plan.context.Clock
}

func (plan *Plan) place() fleet.Place {
	return fleet.Place{Key: plan.Key, Database: strings.ToLower(plan.database.Name), Generation: plan.switches.Voided()}
}

func (plan *Plan) want(now *tableState, r *Request) fleet.Want {
	want := fleet.Want{Place: plan.place(), Stamp: now.stamp}
	if plan.ttl > 0 {
		want.FilledAfter = r.Arrived.Add(-plan.ttl)
	}
	if now.written != 0 && now.written.Time().After(want.FilledAfter) {
		want.FilledAfter = now.written.Time()
	}
	return want
}

// maxRememberedBytes bounds the text of a recent plan, which a session keeps alive outside the memo's bound.
const maxRememberedBytes = 4 << 10

func (p *Planner) hit(plan *Plan, e *resultcache.Entry, c *Client, r *Request) Outcome {
	// Without a staleness bound, the wait for a probe would dwarf what remembering the plan saves.
	if plan.bound > 0 && !plan.asksSession() && plan.call.Text.Size() <= maxRememberedBytes {
		if c.recent == nil {
			c.recent = new(recentPlans)
		}
		slot := c.recent.slot(plan.call)
		if known := *slot; known == nil || !known.restsOnSame(plan) {
			*slot = new(*plan)
		}
	}
	plan.database.waste.noteHit(plan, e)
	if plan.settings.Observe {
		return Outcome{Action: StartFill, Fill: &Fill{planner: p, plan: *plan, entry: e, purpose: toObserve}}
	}
	return Outcome{Action: Hit, Entry: e, Audit: p.sampleAudit(plan, e, c, r), Watch: p.watchHit(plan, e, c)}
}

// asksSession reports whether the key rests on more than findRecent compares.
func (plan *Plan) asksSession() bool {
	return plan.dependsOnDate() || plan.values != nil || plan.others != nil || plan.context.Temporaries != nil
}

func (plan *Plan) restsOnSame(other *Plan) bool {
	return plan.call == other.call && plan.settings == other.settings && plan.switches == other.switches &&
		plan.facts == other.facts && plan.access == other.access && plan.objects == other.objects
}
