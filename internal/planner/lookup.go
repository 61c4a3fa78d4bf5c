package planner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/sql/commands"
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
	Audit     *Fill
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
	now, err := p.tablesAt(plan, plan.objects, plan.reading)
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
	known := plan.objects.Versions.Stamp(plan.objects.Fingerprint, plan.voided(), 0)
	change := known.Since((*invalidation.Stamp)(&e.Stamp))
	if change != invalidation.Unchanged && change != invalidation.Written {
		return false
	}
	// The versions were read no earlier than the user's access was confirmed, so equal ones confirm
	// the entry as of then. That does not hold where the writes through this proxy count too.
	if change == invalidation.Unchanged && !plan.countsProxyWrites() {
		e.Confirm(int64(plan.asOf))
	}
	confirmed := min(invalidation.Moment(e.Confirmed()), plan.asOf)
	return confirmed.Within(plan.bound, r.started) && !plan.isExpired(e, r.Arrived) && p.isUnwrittenSince(plan, confirmed)
}

// isUnwrittenSince reports that no write to the plan's tables is open at this proxy, or has passed it since a moment.
func (p *Planner) isUnwrittenSince(plan *Plan, since invalidation.Moment) bool {
	if p.ledger.QuietSince(since) {
		return true
	}
	last, open := p.lastWrite(plan)
	return !open && last < since
}

func (p *Planner) lastWrite(plan *Plan) (last invalidation.Moment, open bool) {
	return p.ledger.Written(p.ctx, plan.database.LedgerName, plan.objects.Tables, plan.bound)
}

// countsProxyWrites reports whether a table's source can miss a write that this proxy has seen.
func (plan *Plan) countsProxyWrites() bool {
	return plan.database.sources.changes == invalidation.Proxy || slices.Contains(plan.objects.Versions.Sources, invalidation.VersionTable)
}

// tableState is the state of a plan's tables at one probe.
type tableState struct {
	versions invalidation.Versions
	stamp    invalidation.Stamp
	// busy says that a write is in flight, so that a result read now may not belong to the stamp.
	busy bool
	// written is the last write through this proxy, and writing says that one is open. Both are
	// set only where they count.
	written invalidation.Moment
	writing bool
}

func (p *Planner) tablesAt(plan *Plan, objects *scope.State, reading *invalidation.Reading) (t tableState, err error) {
	t.versions = objects.Versions
	if plan.needs.DirtyReads {
		if t.versions, err = plan.access.Scope.Uncommitted(objects, reading); err != nil {
			return t, err
		}
	}
	if plan.countsProxyWrites() {
		t.written, t.writing = p.lastWrite(plan)
	}
	// A moment means nothing to another process, so it joins the stamp only where nothing else tells of writes.
	var stamped invalidation.Moment
	if plan.database.sources.changes == invalidation.Proxy {
		stamped = t.written
	}
	t.stamp, t.busy = t.versions.Stamp(objects.Fingerprint, plan.voided(), stamped), t.versions.Busy || t.writing
	return t, nil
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

func (plan *Plan) isExpired(e *resultcache.Entry, now time.Time) bool {
	ttl := plan.terms.TTL
	return ttl > 0 && now.Sub(e.Filled) >= ttl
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
	case plan.isExpired(e, r.Arrived):
		return eligibility.TTLExpiry
	case plan.database.sources.changes != invalidation.Proxy && now.followsWriteOf(e):
		return eligibility.TablesChanged
	}
	return eligibility.Cacheable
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

// outlivesProcess is false where no other process could make the plan's stamp or key.
func (plan *Plan) outlivesProcess() bool {
	return plan.database.sources.changes != invalidation.Proxy && !plan.private
}

func (plan *Plan) place() fleet.Place {
	return fleet.Place{Key: plan.Key, Database: strings.ToLower(plan.database.Name), Generation: plan.switches.Voided()}
}

func (plan *Plan) want(now *tableState, r *Request) fleet.Want {
	want := fleet.Want{Place: plan.place(), Stamp: now.stamp}
	if ttl := plan.terms.TTL; ttl > 0 {
		want.FilledAfter = r.Arrived.Add(-ttl)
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
	if plan.bound > 0 && !plan.dependsOnDate() && plan.call.Text.Size() <= maxRememberedBytes {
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
	return Outcome{Action: Hit, Entry: e, Audit: p.sampleAudit(plan, e, c, r)}
}

func (plan *Plan) restsOnSame(other *Plan) bool {
	return plan.call == other.call && plan.settings == other.settings && plan.switches == other.switches &&
		plan.facts == other.facts && plan.access == other.access && plan.objects == other.objects
}
