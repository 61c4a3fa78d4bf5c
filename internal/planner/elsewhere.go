package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// maxOthers bounds the probes that one request can cause.
const maxOthers = 8

// dependencies yields the plan itself, and then its part for each other database.
func (plan *Plan) dependencies(yield func(*Plan) bool) {
	if !yield(plan) {
		return
	}
	for _, other := range plan.others {
		if !yield(other) {
			return
		}
	}
}

func crossDatabase(detail string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.CrossDatabase, Detail: detail}
}

// crosses reports whether the rules will go by other databases' objects too.
func (plan *Plan) crosses(objects *scope.State) bool {
	return plan.terms.Policy.Rules == eligibility.Extended && len(objects.Rules.Elsewhere())+len(plan.query.Elsewhere(plan.database.Name)) > 0
}

// followElsewhere gives the plan its rules, and a part for each set of names in another database.
// dependOn makes such a part.
func (pl *planning) followElsewhere(dependOn func(database string, names []string) (*Plan, eligibility.Verdict, error)) (eligibility.Verdict, error) {
	pl.rules, pl.others = pl.objects.Rules, nil
	if !pl.crosses(pl.objects) {
		return cacheable, nil
	}
	if pl.traits.NoUseStatement {
		return crossDatabase("this platform cannot confirm access in another database"), nil
	}
	var followed []string
	pending := slices.Concat(pl.query.Elsewhere(pl.database.Name), pl.objects.Rules.Elsewhere())
	for len(pending) > 0 {
		if len(pl.others) == maxOthers {
			return crossDatabase(fmt.Sprintf("it takes more than %d steps to other databases", maxOthers)), nil
		}
		database, names := firstDatabase(pending)
		other, verdict, err := dependOn(database, names)
		if err == nil && verdict.Cacheable() {
			verdict = pl.join(other)
		}
		if err != nil || !verdict.Cacheable() {
			return verdict, err
		}
		followed = append(followed, names...)
		pending = slices.DeleteFunc(append(pending, other.objects.Rules.Elsewhere()...), func(name string) bool { return slices.Contains(followed, name) })
	}
	for _, other := range pl.others {
		// That database's own settings can exclude its tables, and refuse audited ones.
		policy := pl.policy()
		policy.ExcludedTables, policy.AllowAudited = other.terms.Policy.ExcludedTables, other.terms.Policy.AllowAudited
		if verdict := policy.Objects(pl.query.Statement, pl.rules); verdict.Rule == eligibility.Excluded || verdict.Rule == eligibility.Audited {
			return verdict, nil
		}
	}
	return cacheable, nil
}

// firstDatabase returns the sorted names of the database that comes first.
func firstDatabase(quoted []string) (database string, names []string) {
	for _, text := range slices.Compact(slices.Sorted(slices.Values(quoted))) {
		name, _ := tsql.ParseName(text) // The rules have quoted it.
		if database = cmp.Or(database, name.Database); name.Database == database {
			names = append(names, text)
		}
	}
	return database, names
}

// join adds another database's part, whose settings can only make the plan stricter.
func (pl *planning) join(other *Plan) eligibility.Verdict {
	code := &other.objects.Code
	switch {
	case code.HasProcedures:
		return crossDatabase("a procedure in " + other.database.Name)
	case code.HasRoutines && pl.traits.SessionsKeepPlans:
		return crossDatabase("a function in " + other.database.Name + ", whose names Babelfish looks up in the caller's database")
	case slices.Contains(code.ShadowedBuiltIns, catalog.UserOperator):
		return crossDatabase(other.database.Name + " has an operator that was made from PostgreSQL's side")
	}
	other.adopt(termsFor(other.database, pl.client, pl.call.Text, other.objects))
	pl.rules, pl.others = pl.rules.Join(other.objects.Rules), append(pl.others, other)
	pl.bound = min(pl.bound, other.bound)
	if other.ttl > 0 && (pl.ttl == 0 || other.ttl < pl.ttl) {
		pl.ttl = other.ttl
	}
	return other.checkTerms()
}

// partIn starts the plan's part for another database.
func (pl *planning) partIn(database string) *Plan {
	return &Plan{call: pl.call, query: pl.query, traits: pl.traits, facts: pl.facts, database: pl.planner.Database(database)}
}

// confirmElsewhere finds what names mean to the user in another database, and that they may be read. It goes as confirmNames does.
func (pl *planning) confirmElsewhere(database string, names []string) (*Plan, eligibility.Verdict, error) {
	switch {
	case !pl.planner.options.Switches.Database(database).On():
		return nil, crossDatabase("result set caching is off for " + database), nil
	case pl.facts.Impersonated:
		return nil, crossDatabase("the session runs as another user"), nil
	}
	state, nameSet := pl.client.State, "\x00"+strings.Join(names, ",")
	var after invalidation.Moment
	if access := state.Access(nameSet, pl.request.started); access != nil && access.Scope.In(pl.planner.Database(access.Database).scopes) {
		other, verdict, err := pl.probeElsewhere(access)
		if other != nil && access.Renew(other.reading, other.objects) {
			return other, cacheable, nil
		}
		state.Confirm(nameSet, nil)
		if other == nil && !errors.Is(err, catalog.ErrNoObject) {
			return nil, verdict, err
		}
		after = pl.planner.Database(access.Database).scopes.Tracker.Latest().Started
	}
	access, verdict, err := pl.askElsewhere(database, names, after)
	if access == nil {
		return nil, verdict, err
	}
	other, verdict, err := pl.probeElsewhere(access)
	if other == nil {
		return nil, verdict, err
	}
	if verdict, err := pl.confirmUnchained(access.Database, other.objects.CallerChecked); err != nil || !verdict.Cacheable() {
		return nil, verdict, err
	}
	access.Renew(other.reading, other.objects)
	state.Confirm(nameSet, access)
	return other, cacheable, nil
}

// askElsewhere returns no access after a refusal.
func (pl *planning) askElsewhere(database string, names []string, after invalidation.Moment) (*session.Access, eligibility.Verdict, error) {
	asked := invalidation.Now()
	ownName, answers, err := pl.askIn(database, names)
	switch {
	case err != nil:
		verdict, err := refusalOf(err)
		return nil, verdict, err
	case ownName == "" || slices.ContainsFunc(answers, func(a catalog.Access) bool { return a.Partial }):
		return nil, notConfirmed(strings.Join(names, ", ")), nil
	}
	access, verdict := accessFrom(&resolution{database: pl.planner.Database(ownName), names: names, answers: answers, asked: asked, after: after})
	if access != nil {
		access.Database = ownName
	}
	return access, verdict, nil
}

func (pl *planning) askIn(database string, names []string) (ownName string, answers []catalog.Access, err error) {
	s, err := pl.clientSession()
	if err != nil {
		return "", nil, err
	}
	platform, _ := pl.planner.options.Monitor.KnownPlatform()
	return catalog.ProbeElsewhere(pl.ctx, s, platform, database, names)
}

// probeElsewhere returns a part with a new reading of its database, or none after a refusal.
func (pl *planning) probeElsewhere(access *session.Access) (*Plan, eligibility.Verdict, error) {
	other := pl.partIn(access.Database)
	other.access = access
	access.Scope.Expect()
	verdict, err := pl.planner.readDatabase(other)
	if verdict.Rule == eligibility.DatabaseOff {
		verdict = crossDatabase("result set caching is off for " + access.Database)
	}
	if err != nil || !verdict.Cacheable() {
		return nil, verdict, err
	}
	if other.objects, err = access.Scope.At(other.reading); err != nil {
		verdict, err := refusalOf(err)
		return nil, verdict, err
	}
	return other, cacheable, nil
}

// tableNames lists the plan's tables for people to read. Those of other databases have three parts.
func (plan *Plan) tableNames() []string {
	names := slices.Clip(plan.objects.TableNames)
	for _, other := range plan.others {
		for _, table := range other.objects.TableNames {
			names = append(names, other.database.Name+"."+table)
		}
	}
	return names
}
