package planner

import (
	"errors"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/invalidation"
)

// errValuesAfterProbe means that the session's values have just been read, and need a later probe to go with them.
var errValuesAfterProbe = errors.New("the session's roles are changing")

// queryContext is what a plan's answer depends on beside its tables, by the rules and by the catalog.
type queryContext struct {
	eligibility.Context
	settings []string // PostgreSQL's
}

func (pl *planning) contextOf(rules *eligibility.Closure, objects *scope.State) queryContext {
	policy := pl.policy()
	c := queryContext{policy.Context(pl.query.Statement, rules), objects.Code.Settings}
	c.Rights = c.Rights || objects.Code.PerUser
	for _, other := range pl.others {
		// Babelfish runs a statement across databases as the login, whose name and roles are not the user's.
		c.Rights, c.settings = c.Rights || c.Names || c.Roles || other.objects.Code.PerUser, slices.Concat(c.settings, other.objects.Code.Settings)
	}
	return c
}

func (c *queryContext) readsSession() bool { return len(c.Values)+len(c.settings) > 0 || c.Rights }

// readsCatalog reports whether another session can change what this one answers.
func (c *queryContext) readsCatalog() bool { return c.Names || c.Roles || c.Rights }

// PerUser reports whether the entry serves only some of the sessions that may read its objects.
func (plan *Plan) PerUser() bool {
	return plan.context.readsSession() || plan.isPerPrincipal() || plan.private
}

func (plan *Plan) isPerPrincipal() bool {
	return plan.needs.PerPrincipal || plan.context.Rights || plan.facts.Impersonated || plan.traits.HiddenRowFilters
}

// fingerprint is the stamp's part for definitions. Where the key cannot tell all that the user's rights decide, it covers those too.
func (plan *Plan) fingerprint(objects *scope.State) [32]byte {
	fingerprint := objects.Fingerprint
	if plan.context.Rights {
		for i, b := range objects.Rights {
			fingerprint[i] ^= b
		}
	}
	return fingerprint
}

// followContext refuses what cannot be followed in this session, and reads the values that belong in the key.
func (pl *planning) followContext() (eligibility.Verdict, error) {
	if verdict := pl.checkContext(); !verdict.Cacheable() {
		return verdict, nil
	}
	hasTemporaries := len(pl.context.Temporaries) > 0 && pl.client.State.MayHaveTemporaryTables()
	if !hasTemporaries && !pl.context.readsSession() {
		return cacheable, nil
	}
	s, err := pl.clientSession()
	if err == nil && hasTemporaries {
		hasTemporaries, err = catalog.HasTemporaryTable(pl.ctx, s, pl.context.Temporaries)
	}
	switch {
	case err != nil:
		return refusalOf(err)
	case hasTemporaries:
		return eligibility.Verdict{Rule: eligibility.TemporaryTable, Detail: "the session has one of the same name"}, nil
	case pl.context.readsSession():
		return pl.confirmValues()
	}
	return cacheable, nil
}

func (pl *planning) checkContext() eligibility.Verdict {
	c, code := &pl.context, &pl.objects.Code
	isShadowed := func(value string) bool {
		name, _, _ := strings.Cut(value, "(")
		return slices.Contains(code.ShadowedBuiltIns, strings.ToLower(name))
	}
	for d := range pl.dependencies {
		switch {
		case c.Methods && d.objects.Code.ShadowsMethod():
			return eligibility.Verdict{Rule: eligibility.UnresolvedName, Detail: "a function has the name of a method"}
		case (c.Roles || c.Rights) && d.objects.Rights == [32]byte{}:
			return eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: "nothing tells when roles and rights change"}
		}
	}
	switch {
	case slices.ContainsFunc(c.Values, isShadowed):
		return eligibility.Verdict{Rule: eligibility.UnresolvedName, Detail: "a function has the name of one that reads the session"}
	case c.Roles && pl.traits.SessionsKeepPlans && (code.HasRoutines || pl.call.IsPrepared()):
		// Babelfish calls IS_MEMBER immutable, so such a plan goes on giving the answer of its first run.
		return eligibility.Verdict{Rule: eligibility.RuntimeConstant, Detail: "a role test in a routine or a prepared statement, which Babelfish does not repeat"}
	}
	return cacheable
}

var errNoClientSession = errors.New("only a client's own session can be asked about its context")

func (pl *planning) clientSession() (ClientSession, error) {
	s, ok := pl.session.(ClientSession)
	if !ok {
		return nil, errNoClientSession
	}
	return s, pl.mayProbe()
}

func (pl *planning) question(c *queryContext, s *scope.Scope) session.Question {
	platform, _ := pl.planner.options.Monitor.KnownPlatform()
	q := session.Question{Batch: platform.ValuesSQL(c.Values, c.settings, c.Rights)}
	if c.readsCatalog() {
		q.Scope = s
	}
	return q
}

// knownValues returns what the session has answered before, or nil.
func (pl *planning) knownValues(q session.Question) *session.Values {
	values := pl.client.State.Values(q)
	if values == nil || q.Scope == nil {
		return values
	}
	// An earlier request whose probe failed has left an answer that no description has been compared with.
	proof := &values.Proof
	if !proof.IsRecent(pl.request.started) || proof.AsOf() == proof.Asked && proof.Asked < pl.request.began {
		return nil
	}
	return values
}

func (pl *planning) readValues(q session.Question) (*session.Values, error) {
	s, err := pl.clientSession()
	if err != nil {
		return nil, err
	}
	values := &session.Values{}
	values.Proof.After, values.Proof.Asked = pl.database.scopes.Tracker.Latest().Started, invalidation.Now()
	if values.Digest, err = s.Digest(pl.ctx, q.Batch); err != nil {
		return nil, err
	}
	pl.client.State.NoteValues(q, values)
	return values, nil
}

// readValuesAhead is called before a probe. If the objects are as they were last time, it spares confirmValues another.
func (pl *planning) readValuesAhead(s *scope.Scope) error {
	last := s.Last()
	if last == nil || pl.terms.Policy.Rules != eligibility.Extended {
		return nil
	}
	c, policy := pl.contextOf(last.Rules, last), pl.policy()
	if _, ok := pl.session.(ClientSession); !ok || !c.readsCatalog() || pl.crosses(last) || !policy.Objects(pl.query.Statement, last.Rules).Cacheable() {
		return nil
	}
	q := pl.question(&c, s)
	if pl.knownValues(q) != nil {
		return nil
	}
	_, err := pl.readValues(q)
	return err
}

// confirmValues gives the plan the session's values. Those that another session can change must
// be older than the plan's probe. Otherwise this could happen:
//
//  1. A probe shows the tables as they were when an administrator's entry was stored.
//  2. The secret rows are deleted, and the user is made an administrator.
//  3. The session says that it is one, and gets the rows that it was never allowed to see.
func (pl *planning) confirmValues() (eligibility.Verdict, error) {
	q := pl.question(&pl.context, pl.access.Scope)
	pl.values = pl.knownValues(q)
	switch {
	case pl.values != nil && pl.valuesHold():
		return cacheable, nil
	case pl.context.readsCatalog() && pl.reading == nil:
		return notConfirmed("the session's roles"), nil // The caller probes next.
	case pl.context.readsCatalog() && pl.request.valuesReadAgain:
		pl.client.State.NoteValues(q, nil)
		return notConfirmed("roles or rights are being changed"), nil
	}
	var err error
	pl.values, err = pl.readValues(q)
	if err == nil && pl.context.readsCatalog() {
		pl.request.valuesReadAgain, err = true, errValuesAfterProbe
	}
	if err != nil {
		return refusalOf(err)
	}
	return cacheable, nil
}

func (pl *planning) valuesHold() bool {
	proof := &pl.values.Proof
	switch {
	case !pl.context.readsCatalog():
		return true
	case pl.reading == nil:
		return proof.AsOf().Within(pl.bound, pl.request.started) && !pl.objects.ChangedAfter(proof.AsOf())
	case proof.Asked > pl.reading.Started:
		return false
	}
	// Without marks a name cannot be renewed, so it serves only the request that has asked for it.
	return proof.Renew(pl.reading, pl.objects) || proof.Asked > pl.request.began && pl.onlyNamesUnchanged(pl.objects)
}

func (plan *Plan) onlyNamesUnchanged(objects *scope.State) bool {
	return !plan.context.Roles && !plan.context.Rights && !objects.ChangedAfter(plan.values.Proof.Asked)
}

// rightsHeld reports whether the roles and rights in the key and the stamp lasted for the query's run.
func (plan *Plan) rightsHeld(after *invalidation.Reading) (bool, error) {
	if !plan.context.readsCatalog() {
		return true, nil
	}
	now, err := plan.access.Scope.At(after)
	if err != nil || plan.context.Rights && now.Rights != plan.objects.Rights {
		return false, err
	}
	if plan.values == nil { // It is another database's part of the plan.
		return plan.access.Renew(after, now) || !now.ChangedAfter(0), nil
	}
	return plan.values.Proof.Renew(after, now) || plan.onlyNamesUnchanged(now), nil
}
