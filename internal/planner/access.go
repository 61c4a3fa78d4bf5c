package planner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

func notConfirmed(what string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: what}
}

// confirmAccess finds the objects and the user's access to them, both as fresh as the reading.
//
// A call such as product(id) looks like a built-in function, and its name is not among the query's.
// If the database turns out to have a function of that name, the name is confirmed like the others.
// The entry then depends on that function and on the right to call it, whichever one the server runs.
func (pl *planning) confirmAccess() (eligibility.Verdict, error) {
	verdict, err := pl.confirmNames(nil)
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	shadowed := pl.shadowedCalls(pl.objects)
	if len(shadowed) == 0 {
		return cacheable, nil
	}
	pl.access, pl.objects = nil, nil
	if shadowed[0] == catalog.UserOperator {
		return eligibility.Verdict{Rule: eligibility.UnresolvedName, Detail: "the database has an operator that was made from PostgreSQL's side"}, nil
	}
	verdict, err = pl.confirmNames(shadowed)
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	// With several objects of one name, the server may call another than the one that it has resolved.
	repeated := len(slices.Compact(slices.Clone(shadowed))) < len(shadowed)
	if repeated || pl.objects.Namesakes || !slices.Equal(shadowed, pl.shadowedCalls(pl.objects)) {
		pl.access, pl.objects = nil, nil
		return eligibility.Verdict{Rule: eligibility.UnresolvedName, Detail: strings.Join(shadowed, ", ")}, nil
	}
	return cacheable, nil
}

// shadowedCalls lists the built-in functions that the text calls and whose names users' functions have too.
func (plan *Plan) shadowedCalls(objects *scope.State) []string {
	if slices.Contains(objects.Code.ShadowedBuiltIns, catalog.UserOperator) {
		return []string{catalog.UserOperator}
	}
	return plan.call.Text.Usage().Calls(objects.Code.ShadowedBuiltIns)
}

// confirmNames confirms the query's names and some functions'. The user's session is asked only if
// no earlier confirmation still holds.
func (pl *planning) confirmNames(functions []string) (eligibility.Verdict, error) {
	state, nameSet := pl.client.State, pl.query.NameSet
	if len(functions) > 0 {
		nameSet += " " + strings.Join(functions, " ")
	}
	access := state.Access(nameSet, pl.request.started)
	if access == nil {
		return pl.confirmAnew(nameSet, functions)
	}
	if verdict, err := pl.probe(access.Scope); err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	objects, err := access.Scope.At(pl.reading)
	if err := pl.checkFacts(); err != nil {
		return refusalOf(err)
	}
	holds := err == nil && access.Renew(pl.reading, objects)
	if holds {
		return pl.accept(access, objects)
	}
	state.Confirm(nameSet, nil)
	// An object may have been dropped, and its name may now lead to another.
	if err != nil && !errors.Is(err, catalog.ErrNoObject) {
		return refusalOf(err)
	}
	return pl.confirmAnew(nameSet, functions)
}

// confirmAnew asks the session first and the monitor second. The other order could pair a right
// that has just been granted with the objects as they were before a new security policy.
func (pl *planning) confirmAnew(nameSet string, functions []string) (verdict eligibility.Verdict, err error) {
	resolved := pl.early
	pl.early = nil
	if resolved == nil || len(functions) > 0 || resolved.query != pl.query || resolved.database != pl.database {
		if resolved, err = pl.resolveNames(functions, false); err != nil {
			return refusalOf(err)
		}
	}
	access, verdict := pl.ownAccessFrom(resolved)
	if verdict.Cacheable() {
		verdict, err = pl.probe(access.Scope)
	}
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	objects, err := access.Scope.At(pl.reading)
	if err == nil {
		err = pl.checkFacts()
	}
	if err != nil {
		return refusalOf(err)
	}
	if verdict, err := pl.confirmUnchained("", objects.CallerChecked); err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	// It was given after the request arrived, so it serves this one whether or not it will serve others.
	access.Renew(pl.reading, objects)
	pl.client.State.Confirm(nameSet, access)
	return pl.accept(access, objects)
}

// probe gives the plan a new reading, which also reads ahead for a scope.
func (pl *planning) probe(s *scope.Scope) (verdict eligibility.Verdict, err error) {
	if err := pl.readValuesAhead(s); err != nil {
		return refusalOf(err)
	}
	s.Expect()
	for _, assumed := range pl.client.State.Assumptions() {
		assumed.Scope.Expect()
	}
	verdict, err = pl.planner.readDatabase(&pl.Plan)
	if err == nil && pl.facts.Replica && !verdict.Cacheable() {
		pl.client.State.DoubtFactsBefore(invalidation.Now()) // A standby keeps its sessions when it is promoted.
	}
	return verdict, err
}

// readDatabase gives a plan, or its part for another database, a new reading and the switches as of that.
func (p *Planner) readDatabase(plan *Plan) (verdict eligibility.Verdict, err error) {
	d := plan.database
	if plan.reading, err = d.scopes.Tracker.Probe(); err != nil {
		return refusalOf(err)
	}
	p.reconcileOnce(d, plan.reading)
	plan.switches = p.options.Switches.Database(d.Name)
	switch {
	case !plan.switches.On():
		return eligibility.Verdict{Rule: eligibility.DatabaseOff}, nil
	case plan.facts.Server != plan.reading.Server():
		return unsupported("a session on another server than the monitor's"), nil
	}
	return cacheable, nil
}

// accept gives the plan its access and objects. If the rules would refuse those, they are described anew first.
func (pl *planning) accept(access *session.Access, objects *scope.State) (eligibility.Verdict, error) {
	policy := pl.policy()
	if !pl.crosses(objects) && !policy.Objects(pl.query.Statement, objects.Rules).Cacheable() {
		described, err := access.Scope.Described(pl.reading)
		if err != nil {
			return refusalOf(err)
		}
		if described.Fingerprint == objects.Fingerprint { // Otherwise the access may be for other objects.
			objects = described
		}
	}
	pl.access, pl.objects, pl.asOf = access, objects, min(access.AsOf(), pl.reading.Started)
	return cacheable, nil
}

// recallAccess takes the objects and the user's access from memory, if a probe within the staleness bound has confirmed them.
func (pl *planning) recallAccess() bool {
	d, state, now := pl.database, pl.client.State, pl.request.started
	if pl.bound == 0 && !pl.termsOpen {
		return false
	}
	access := state.Access(pl.query.NameSet, now)
	if access == nil || pl.termsOpen && !pl.settleTerms(access.Scope.Last()).Cacheable() {
		return false
	}
	bound, terms := pl.bound, pl.terms
	if bound == 0 || slices.ContainsFunc(state.Assumptions(), func(a session.Assumption) bool { return !a.Objects.AsOf().Within(bound, now) }) {
		return false
	}
	// Another request's probe renews the access if the database has not changed.
	latest := d.scopes.Tracker.Latest()
	if latest.Started > access.AsOf() && latest.Covers(access.AsOf()) && latest.Started.Within(bound, now) {
		objects, err := access.Scope.At(latest)
		if err != nil {
			return false
		}
		access.Renew(latest, objects)
	}
	asOf := access.AsOf()
	objects := access.Scope.Last()
	if objects == nil || objects.NoVersions != nil || !asOf.Within(bound, now) || len(pl.shadowedCalls(objects)) > 0 || pl.crosses(objects) {
		return false
	}
	// The bound excuses no change of rights that another session's probe has shown.
	if objects.ChangedAfter(asOf) || !state.MayRecall(asOf, d.scopes.RightsSince()) {
		return false
	}
	if pl.termsOpen && (!pl.settleTerms(objects).Cacheable() || pl.terms != terms) {
		return false
	}
	pl.access, pl.objects, pl.asOf = access, objects, asOf
	return true
}

// A resolution is a session's answer about a query's names.
type resolution struct {
	query        *request.Query
	database     *Database
	names        []string
	answers      []catalog.Access
	asked, after invalidation.Moment // See session.Access.
}

// resolveNames asks what the query's names mean to this user. It leaves out those that the database
// takes for a CTE's, and those in other databases. There is no resolution if the facts show that asking would open a transaction.
func (pl *planning) resolveNames(functions []string, withFacts bool) (*resolution, error) {
	r := &resolution{query: pl.query, database: pl.database}
	elsewhere := pl.query.Elsewhere(pl.database.Name)
	for _, name := range pl.query.Names() {
		isCTE, err := pl.isCTE(name)
		if err != nil {
			return nil, err
		}
		if !isCTE && !slices.Contains(elsewhere, name) {
			r.names = append(r.names, name)
		}
	}
	for _, function := range functions {
		r.names = append(r.names, tsql.QuoteName(function))
	}
	// New objects have no marks yet. Only an unmoved token around the answer can then show that it still holds.
	tracker := pl.database.scopes.Tracker
	if tracker.Latest() == nil || pl.database.names.get(pl.query.NameSet) == nil {
		if _, err := tracker.Probe(); err != nil {
			return nil, err
		}
	}
	r.after, r.asked = tracker.Latest().Started, invalidation.Now()
	var err error
	r.answers, err = pl.askAbout(r.names, withFacts)
	if err != nil || len(r.answers) < len(r.names) {
		return nil, err
	}
	return r, nil
}

func (pl *planning) isCTE(quoted string) (bool, error) {
	cte := pl.call.Text.MaybeCTE(quoted)
	if cte == "" {
		return false, nil
	}
	name, err := tsql.ParseName(quoted)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(pl.ctx, monitorTimeout)
	defer cancel()
	return pl.planner.options.Monitor.Database(pl.database.Name).SameName(ctx, name.Object, cte)
}

// askAbout returns one answer for each name, or perhaps none if it also asks for the facts.
func (pl *planning) askAbout(names []string, withFacts bool) ([]catalog.Access, error) {
	if len(names) == 0 && !withFacts {
		return nil, nil
	}
	answer, err := pl.ask(names, withFacts)
	if err == nil && !withFacts && len(answer.Access) != len(names) {
		err = fmt.Errorf("%d answers for %d names", len(answer.Access), len(names))
	}
	return answer.Access, err
}

// ownAccessFrom is for the session's database. A query that reads only others still depends on this one's users and settings.
func (pl *planning) ownAccessFrom(r *resolution) (*session.Access, eligibility.Verdict) {
	switch {
	case len(r.names) > 0:
		return accessFrom(r)
	case len(pl.query.Elsewhere(pl.database.Name)) == 0:
		return nil, eligibility.Verdict{Rule: eligibility.NoTable}
	}
	return &session.Access{Scope: pl.database.scopes.Scope([]int64{catalog.NoObject}), Asked: r.asked, After: r.after}, cacheable
}

func accessFrom(r *resolution) (*session.Access, eligibility.Verdict) {
	names, answers := r.names, r.answers
	access, ids := &session.Access{Asked: r.asked, After: r.after}, make([]int64, len(names))
	for i, object := range answers {
		// The backend hides what a user has no right to, so an unknown name and a forbidden one look alike.
		if object.ID == 0 || !object.Allowed && (!object.Partial || len(object.DeniedColumns) == 0) {
			return nil, notConfirmed(names[i])
		}
		ids[i] = object.ID
		access.DeniedColumns = append(access.DeniedColumns, object.DeniedColumns...)
	}
	access.Scope, access.Objects = r.database.scopes.Scope(ids), sha256.Sum256(fmt.Append(nil, ids))
	return access, cacheable
}

// confirmUnchained asks about the objects inside a view or a procedure that no ownership chain covers.
// The database is empty for the session's own.
func (pl *planning) confirmUnchained(database string, refs []catalog.Ref) (_ eligibility.Verdict, err error) {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = tsql.ObjectName{Database: database, Schema: ref.Schema, Object: ref.Name}.String()
	}
	var answers []catalog.Access
	if database == "" || len(refs) == 0 {
		answers, err = pl.askAbout(names, false)
	} else {
		_, answers, err = pl.askIn(database, names)
	}
	if err != nil {
		return refusalOf(err)
	}
	for i, ref := range refs {
		if i >= len(answers) || answers[i].ID != ref.ID || !answers[i].Allowed {
			return notConfirmed("an object that a view or a routine uses, and that has another owner"), nil
		}
	}
	return cacheable, nil
}
