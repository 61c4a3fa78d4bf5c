package planner

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/resultcache"
)

// Refresh decides on a recipe's request in a session of the proxy's own. It ignores any staleness
// bound, and takes an entry that expires within the margin for expired. The action is Hit if there
// is nothing to do, Wait if another session is filling the entry or the date is turning, and
// Forward if the request must not be run at all. The error is a *SessionError.
func (p *Planner) Refresh(ctx context.Context, s Session, c *Client, r *Request, recipe *Recipe, margin time.Duration) (Outcome, error) {
	r.basis, r.onTrial, r.MayWait = newProbe, true, true
	plan, err := p.Plan(ctx, s, c, r)
	if err != nil {
		return Outcome{}, err
	}
	if plan.Verdict.Detail == errMidnight.Error() {
		return Outcome{Action: Wait}, nil
	}
	effects := p.Effects(r.Calls, &plan)
	outcome := Outcome{Verdict: plan.checkRefresh(recipe, &effects)}
	if outcome.Verdict.Cacheable() {
		outcome = p.lookupAhead(&plan, c, r, margin)
	}
	outcome.Effects, outcome.Policy = effects, plan.policyName()
	return outcome, nil
}

func notRefreshable(why string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.NotRefreshable, Detail: why}
}

// checkRefresh refuses a run that might write, or whose result the recipe's client would never be served.
func (plan *Plan) checkRefresh(recipe *Recipe, effects *Effects) eligibility.Verdict {
	switch {
	case !plan.Verdict.Cacheable():
		return plan.Verdict
	case plan.settings.Observe:
		return eligibility.Verdict{Rule: eligibility.ObserveMode}
	case effects.MayWrite:
		return eligibility.Verdict{Rule: eligibility.NotSelect, Detail: "it is not proven to be read-only"}
	case plan.PerUser():
		return notRefreshable("the result depends on who asks")
	case !slices.Equal(plan.objectNames(), recipe.Objects):
		return notRefreshable("its names mean other objects to the refresh login")
	case !bytes.Equal(plan.facts.Settings[:], recipe.SettingsDigest):
		return notRefreshable("the refresh login cannot be given the client's settings")
	}
	return cacheable
}

func (plan *Plan) objectNames() (objects []Object) {
	for part := range plan.dependencies {
		for _, name := range slices.Sorted(slices.Values(part.objects.Names)) {
			objects = append(objects, Object{part.database.Name, name})
		}
	}
	return objects
}

func (p *Planner) lookupAhead(plan *Plan, c *Client, r *Request, margin time.Duration) Outcome {
	now, err := p.tablesOf(plan)
	if err != nil {
		return Outcome{Verdict: p.cannotTell(plan.database, eligibility.NoChangeSource, err)}
	}
	later := *r
	later.Arrived, later.started = r.Arrived.Add(margin), r.started.Add(margin)
	entry, reason := p.findCurrent(plan, p.options.Cache.Get(plan.Key, r.Arrived), &now, &later)
	if reason == eligibility.Cacheable {
		entry.Confirm(int64(plan.reading.Started))
		return Outcome{Action: Hit, Watch: plan.watch(entry, c)}
	}
	outcome := p.miss(&Fill{planner: p, plan: *plan, login: c.RefreshLogin, before: now, entry: entry, reason: reason}, c, r)
	switch {
	case outcome.Action != StartFill:
	case outcome.Fill.lead == nil: // A client would run the query beside the other fill, but a refresh can wait.
		outcome.Fill.Abandon()
		return Outcome{Action: Wait}
	default:
		outcome.Fill.want = plan.want(&now, &later)
	}
	return outcome
}

// Watch follows the entry that a fill has stored.
func (f *Fill) Watch(c *Client) *Watch {
	stored := &resultcache.Entry{Stamp: f.before.stamp, Filled: f.arrived, Cost: f.cost}
	stored.Confirm(int64(f.plan.reading.Started))
	return f.plan.watch(stored, c)
}

// watchHit counts a hit toward a refresh. It returns a watch if the refresher has none for the entry.
// The refresh login's sessions are on the primary, so a replica's entries do not count.
func (p *Planner) watchHit(plan *Plan, e *resultcache.Entry, c *Client) *Watch {
	if p.options.NoteHit == nil || p.isReplica || plan.PerUser() || p.options.NoteHit(plan.Key, e, plan.bound) {
		return nil
	}
	return plan.watch(e, c)
}

func (plan *Plan) watch(e *resultcache.Entry, c *Client) *Watch {
	w := &Watch{
		Key: plan.Key, Filled: e.Filled, Cost: e.Cost, Bound: plan.bound,
		Recipe: Recipe{
			Database: plan.database.Name, Login: c.Login, Application: c.Application, Objects: plan.objectNames(),
			Settings: plan.facts.SessionFacts.Settings(), SettingsDigest: slices.Clone(plan.facts.Settings[:]),
		},
		plan: *plan, entry: &resultcache.Entry{Stamp: e.Stamp, Filled: e.Filled},
	}
	w.entry.Confirm(e.Confirmed())
	return w
}
