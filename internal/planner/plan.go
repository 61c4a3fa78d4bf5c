package planner

import (
	"context"
	"errors"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// Plan is what the rules have made of a request, beside all that they went by. It does not change
// once Planner.Plan has returned it. After a refusal, the fields of the later steps are empty.
type Plan struct {
	Verdict eligibility.Verdict
	Key     resultcache.Key

	// Each of these is replaced when it changes, so while the pointers are the same, so are the verdict and the key.
	call     Call
	settings *Settings
	database *Database
	switches *commands.Database
	traits   *catalog.Traits
	query    *request.Query
	facts    *session.Facts
	access   *session.Access
	objects  *scope.State

	// terms are the caching settings of the request's policy, and bound is how stale a hit may be.
	terms      *terms
	bound, ttl time.Duration
	// termsOpen says that the tables have a say in the choice of the policy.
	termsOpen bool

	// others are the parts for other databases. Each has its own database, terms, access, objects and reading.
	others []*Plan
	// rules is the closure of the objects in all of them.
	rules   *eligibility.Closure
	context queryContext
	values  *session.Values // nil unless the context reads the session

	// accepted says that the rules have passed the text and all that it reaches.
	accepted bool
	needs    eligibility.Needs
	date     backendDate
	// private says that the key is this session's alone.
	private bool
	// recalled is set if the verdict is a remembered refusal, for which nothing was asked.
	recalled *knownName
	// passesAsRecalled says that, by what is remembered, the request only reads and leaves the session as it is.
	passesAsRecalled bool

	// reading is the probe that objects and access are as fresh as. Under a staleness bound it
	// may be another request's, or nil.
	reading *invalidation.Reading
	// asOf is a moment at which access held, and which objects are at least as fresh as.
	asOf  invalidation.Moment
	basis basis
}

var cacheable = eligibility.Verdict{Rule: eligibility.Cacheable}

func unsupported(what string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.UnsupportedRequest, Detail: what}
}

// planning is one plan in the making.
type planning struct {
	Plan
	planner *Planner
	ctx     context.Context
	session Session
	client  *Client
	request *Request
	// early is what the probe for the session's facts has also said of the query's names.
	early *resolution
}

// Plan judges a request, and asks the backend only for what stands between the request and a
// yes. The error is a *SessionError; any other failure is a verdict.
func (p *Planner) Plan(ctx context.Context, s Session, c *Client, r *Request) (Plan, error) {
	r.startClock()
	if plan, asOf := p.findRecent(c, r); plan != nil {
		return plan.withLatestProbe(r, recentPlan, asOf), nil
	}
	pl := planning{Plan: Plan{call: r.Calls[0]}, planner: p, ctx: ctx, session: s, client: c, request: r}
	verdict, err := pl.check()
	// The session may have borrowed its facts, then have rested on assumptions, and then have been asked for its values.
	for attempt := 0; attempt < 3 && needsAnotherTry(err); attempt++ {
		pl = planning{Plan: Plan{call: r.Calls[0]}, planner: p, ctx: ctx, session: s, client: c, request: r}
		verdict, err = pl.check()
	}
	if _, ends := errors.AsType[*SessionError](err); ends {
		return Plan{}, err
	}
	if err != nil {
		verdict = p.cannotTell(pl.database, eligibility.ProbeFailed, err)
	}
	pl.Verdict = verdict
	return pl.Plan, nil
}

func needsAnotherTry(err error) bool {
	return errors.Is(err, errFactsInDoubt) || errors.Is(err, errValuesAfterProbe)
}

func (pl *planning) check() (eligibility.Verdict, error) {
	verdict, err := pl.checkSession()
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	return pl.checkObjects()
}

// recentPlans holds the plans of a session's recent hits, which spares a repeated one the rules and a digest.
type recentPlans [64]*Plan

func (r *recentPlans) slot(c Call) **Plan { return &r[int(c.Serial)%len(r)] }

// findRecent returns the plan of an earlier hit on the same request, if nothing that it rests on has changed.
func (p *Planner) findRecent(c *Client, r *Request) (_ *Plan, asOf invalidation.Moment) {
	if c.recent == nil || r.basis > recentPlan || len(c.State.Assumptions()) > 0 {
		return nil, 0
	}
	plan, state := *c.recent.slot(r.Calls[0]), c.State
	if plan == nil || plan.call != r.Calls[0] || plan.settings != p.Settings() {
		return nil, 0
	}
	facts, trusted := state.Facts()
	asOf = plan.access.AsOf() // Another session may renew it, and has then replaced the objects first.
	holds := trusted && facts == plan.facts && !r.InUnknownTransaction && checkRequest(state, r).Cacheable() &&
		p.Database(state.Database) == plan.database && p.options.Switches.Database(state.Database) == plan.switches &&
		state.Access(plan.query.NameSet, r.started) == plan.access && plan.access.Scope.Last() == plan.objects &&
		asOf.Within(plan.bound, r.started) && plan.checkNeeds(state).Cacheable()
	if !holds {
		return nil, 0
	}
	return plan, asOf
}

// withLatestProbe returns a copy that has the newest reading, if the plan's facts are as fresh as that.
func (plan Plan) withLatestProbe(r *Request, basis basis, asOf invalidation.Moment) Plan {
	latest := plan.database.scopes.Tracker.Latest()
	plan.reading, plan.basis, plan.asOf = nil, basis, asOf
	if latest.Started <= asOf && latest.Started.Within(plan.bound, r.started) {
		plan.reading = latest
	}
	return plan
}

// checkSession judges the text and the session. It learns the platform and the session's facts if they are all that is missing.
func (pl *planning) checkSession() (eligibility.Verdict, error) {
	monitor, state := pl.planner.options.Monitor, pl.client.State
	// A probe can show that the session is in another database, which is then judged in turn.
	for range 4 {
		verdict := pl.checkKnownFacts()
		if !verdict.Cacheable() {
			return verdict, nil
		}
		_, known := monitor.KnownPlatform()
		facts, trusted := state.Facts()
		var err error
		switch {
		case !known:
			err = pl.learnPlatform()
		case trusted:
			pl.facts = facts
			return cacheable, nil
		default:
			err = pl.learnFacts()
		}
		if err != nil {
			return refusalOf(err)
		}
	}
	return eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: "the session's state is unclear"}, nil
}

// checkKnownFacts judges by what is known already. It does no I/O.
func (pl *planning) checkKnownFacts() eligibility.Verdict {
	p, state, r := pl.planner, pl.client.State, pl.request
	name := state.Database
	pl.settings, pl.switches, pl.traits = p.Settings(), p.options.Switches.Database(name), p.Traits()
	if !pl.switches.On() {
		// After a reset the session may be in its login's database, until a probe says which it is.
		name = state.OtherDatabase()
		if name == "" || !p.options.Switches.Database(name).On() {
			return eligibility.Verdict{Rule: eligibility.DatabaseOff}
		}
	}
	switch {
	case !r.Unread.Cacheable():
		return r.Unread
	case pl.settings.Bypass:
		return eligibility.Verdict{Rule: eligibility.BypassSwitch}
	case pl.settings.excludes(pl.client):
		return eligibility.Verdict{Rule: eligibility.Excluded, Detail: "the login or the application"}
	}
	if verdict := checkRequest(state, r); !verdict.Cacheable() {
		return verdict
	}
	pl.database = p.Database(name)
	state.Use(pl.database.scopes)
	facts, _ := state.Facts()
	pl.query = pl.call.Text.Query(facts == nil || facts.QuotedIdentifier())
	if verdict := pl.proposeTerms(); !verdict.Cacheable() {
		return verdict
	}
	// A call that is not looked into would count as a write to everything, so it is never paused.
	if pl.call.Text.MayWrite() && p.FollowsWrites() {
		return cacheable
	}
	if verdict := pl.recallRefusal(); !verdict.Cacheable() {
		return verdict
	}
	if paused := state.Paused(pl.query.NameSet, r.started); paused != nil {
		pl.objects = paused.Objects
		return paused.Verdict
	}
	return cacheable
}

// checkRequest finds what rules out caching whatever the settings and the objects are.
func checkRequest(state *session.State, r *Request) eligibility.Verdict {
	c := &r.Calls[0]
	switch {
	case !r.Unread.Cacheable():
		return r.Unread
	case state.CachingOff:
		return eligibility.Verdict{Rule: eligibility.SessionOff}
	case c.Text.Writes() || c.Text.Effect.StatementType == request.TransactionType:
		return eligibility.Verdict{Rule: eligibility.NotSelect, Detail: c.Text.Effect.StatementType}
	case state.Lost:
		return unsupported("an earlier reply of this session could not be read")
	case c.Unsupported != "":
		return unsupported(c.Unsupported)
	case c.outdated:
		return unsupported("a handle whose text was not seen, or that was prepared in another database or under other settings")
	}
	return r.Obstacle
}

// checkRules applies the rules on the text and the session, whose facts may be unknown or out of date.
func (pl *planning) checkRules() eligibility.Verdict {
	if verdict := pl.checkTerms(); !verdict.Cacheable() {
		return verdict
	}
	state, policy := pl.client.State, pl.policy()
	facts, _ := state.Facts()
	if _, known := pl.planner.options.Monitor.KnownPlatform(); !known {
		policy.Babelfish = false // Its rules must not refuse a query before they are known to apply.
	}
	if verdict := policy.Statement(pl.query.Statement, pl.database.Name); !verdict.Cacheable() {
		return verdict
	}
	if policy.Babelfish && !pl.call.ClockWord.Cacheable() {
		return pl.call.ClockWord
	}
	forRules := state.ForRules()
	if pl.request.InUnknownTransaction {
		forRules.InTransaction, forRules.OnlyRead = true, false
	}
	// Before the first probe, the settings that a batch's SETs are compared with are only a guess.
	verdict := policy.Session(pl.query.Statement, forRules)
	if !verdict.Cacheable() && (facts != nil || verdict.Rule != eligibility.ChangesSession) {
		return verdict
	}
	if verdict := pl.checkRoute(facts); !verdict.Cacheable() {
		return verdict
	}
	if pl.traits.QueryFixesIsolation && state.BeforeFirstQuery() && pl.call.SetsIsolation() {
		return eligibility.Verdict{Rule: eligibility.ChangesSession, Detail: "SET TRANSACTION ISOLATION LEVEL, which a probe would make fail"}
	}
	return cacheable
}

// policy returns the request's rules, as they apply to this backend.
func (plan *Plan) policy() eligibility.Policy {
	policy := plan.terms.Policy
	policy.Babelfish, policy.FollowsContext, policy.Bounded = plan.traits.PostgreSQLValues, true, plan.bound > 0
	return policy
}
