package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Explanation is a plan that has gone on past its first refusal. It leaves out the session and the user's rights.
type Explanation struct {
	// Database is spelled as the backend spells it.
	Database string
	// Policy is the one that applies in that database.
	Policy eligibility.Policy
	// PolicyName names the operator's policy that applies, if any does.
	PolicyName string
	// Bound is how stale a hit may be.
	Bound time.Duration
	// Conditions says in words what else an entry depends on.
	Conditions []string
	// Objects are what the names lead to, or nil if none resolves.
	Objects *scope.State
	// Elsewhere holds what they lead to in other databases.
	Elsewhere []ObjectsIn

	statement                       *eligibility.Statement
	unresolved, unresolvedElsewhere []eligibility.Object
	refusal                         eligibility.Verdict  // by the policy or the comment
	rules                           *eligibility.Closure // of the objects in all databases, or nil
	unfollowed                      eligibility.Verdict  // why the extended rules cannot follow its context
}

// ObjectsIn are some objects, and their database.
type ObjectsIn struct {
	Database string
	*scope.State
}

// monitorSession resolves names as the monitor sees them, and takes every right for granted.
type monitorSession struct{ database *catalog.Database }

func (s monitorSession) Probe(ctx context.Context, _ catalog.Platform, names []string, _ bool) (answer catalog.Answer, err error) {
	_, ids, err := s.database.Resolve(ctx, names)
	for _, id := range ids {
		answer.Access = append(answer.Access, catalog.Access{ID: id, Allowed: true})
	}
	return answer, err
}

func (monitorSession) Clock(context.Context) (local, utc time.Time, err error) {
	return time.Now(), time.Now().UTC(), nil
}

// Explain plans a text in a database, named as the backend spells it. It does not run the text.
func (p *Planner) Explain(ctx context.Context, name string, text *request.Text, login, application string) (*Explanation, error) {
	if _, err := p.options.Monitor.Platform(ctx); err != nil {
		return nil, err
	}
	s := monitorSession{p.options.Monitor.Database(name)}
	pl := planning{planner: p, ctx: ctx, session: s, client: &Client{State: session.New(name), Login: login, Application: application}}
	pl.call, pl.query, pl.database, pl.traits = Call{Call: &request.Call{Kind: request.Batch}, Text: text}, text.Query(true), p.Database(name), p.Traits()
	x := &Explanation{Database: name, statement: pl.query.Statement}
	err := x.readObjects(&pl, nil)
	if err == nil && x.Objects != nil {
		if shadowed := pl.shadowedCalls(x.Objects); len(shadowed) > 0 {
			err = x.readObjects(&pl, shadowed)
		}
	}
	pl.adopt(termsFor(pl.database, pl.client, text, cmp.Or(x.Objects, &scope.State{Description: &scope.Description{}})))
	x.PolicyName, x.refusal = pl.terms.policy, pl.checkTerms()
	if err == nil && x.Objects != nil {
		err = x.readElsewhere(&pl)
	}
	if err == nil && x.Objects != nil && x.refusal.Cacheable() {
		x.refusal = pl.checkReplica(x.Objects)
	}
	x.Policy, x.Bound = pl.policy(), pl.bound
	return x, err
}

func (x *Explanation) readObjects(pl *planning, functions []string) error {
	resolved, err := pl.resolveNames(functions, false)
	if err != nil {
		return err
	}
	var ids []int64
	x.unresolved = nil
	for i, answer := range resolved.answers {
		if answer.ID != 0 {
			ids = append(ids, answer.ID)
		} else {
			x.unresolved = append(x.unresolved, unresolvedObject(resolved.names[i]))
		}
	}
	if len(ids) == 0 && len(pl.query.Elsewhere(x.Database)) == 0 {
		return nil
	}
	x.Objects, err = describeNow(pl.database, ids)
	return err
}

func unresolvedObject(quoted string) eligibility.Object {
	name, _ := tsql.ParseName(quoted) // The rules have quoted it.
	return eligibility.Object{Schema: name.Schema, Name: name.Object, Unresolved: true}
}

func describeNow(d *Database, ids []int64) (*scope.State, error) {
	reading, err := d.scopes.Tracker.Probe()
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		ids = []int64{catalog.NoObject}
	}
	return d.scopes.Scope(ids).At(reading)
}

// readElsewhere follows the names in other databases as the extended rules would, whichever rules apply.
func (x *Explanation) readElsewhere(own *planning) error {
	pl, extended := *own, *own.terms
	extended.Policy.Rules = eligibility.Extended
	pl.terms, pl.objects = &extended, x.Objects
	verdict, err := pl.followElsewhere(func(database string, names []string) (*Plan, eligibility.Verdict, error) {
		ownName, ids, err := pl.planner.options.Monitor.Database(database).Resolve(pl.ctx, names)
		if err != nil {
			return nil, cacheable, fmt.Errorf("the query reads the database %s: %w", database, err)
		}
		for i, id := range ids {
			if id == catalog.NoObject {
				x.unresolvedElsewhere = append(x.unresolvedElsewhere, unresolvedObject(names[i]))
			}
		}
		other := pl.partIn(ownName)
		other.objects, err = describeNow(other.database, ids)
		if err != nil {
			return nil, cacheable, err
		}
		return other, sourceVerdict(other.objects), nil
	})
	pl.context = pl.contextOf(pl.rules, x.Objects)
	if verdict.Cacheable() {
		verdict = pl.checkContext()
	}
	x.rules, x.unfollowed = pl.rules, verdict
	for _, other := range pl.others {
		x.Elsewhere = append(x.Elsewhere, ObjectsIn{other.database.Name, other.objects})
	}
	if own.terms.Policy.Rules == eligibility.Extended {
		own.bound, x.Conditions = pl.bound, pl.conditions()
	}
	return err
}

// conditions puts the plan's context into words.
func (plan *Plan) conditions() (conditions []string) {
	c := &plan.context
	say := func(applies bool, condition string) {
		if applies {
			conditions = append(conditions, condition)
		}
	}
	values := slices.Concat(c.Values, c.settings)
	say(len(values) > 0, "sessions share an entry only if they agree in "+strings.Join(values, ", "))
	say(c.Rights, "each user has an entry of their own, which lasts until any role or right changes")
	say(c.Clock, "it reads the clock, so an entry is served for at most "+plan.bound.String())
	say(c.LocalDate || c.UTCDate, "it compares a date with the clock, so an entry lasts until midnight")
	say(len(c.Temporaries) > 0, "the session has no temporary table named "+strings.Join(c.Temporaries, " or "))
	for _, other := range plan.others {
		say(true, "result set caching is on for "+other.database.Name)
	}
	return slices.Compact(conditions)
}

// Failures returns every rule that fails under a rule set.
func (x *Explanation) Failures(rules eligibility.RuleSet) []eligibility.Verdict {
	policy := x.Policy
	policy.Rules = rules
	var closure *eligibility.Closure
	unresolved := x.unresolved
	if rules == eligibility.Extended {
		closure, unresolved = x.rules, slices.Concat(unresolved, x.unresolvedElsewhere)
	} else if x.Objects != nil && len(x.Objects.Names) > 0 { // Fabric's rules do not look into other databases.
		closure = x.Objects.Rules
	}
	all := policy.Explain(x.statement, x.Database, nil, closure)
	if x.rules != nil && rules == eligibility.Extended && !x.unfollowed.Cacheable() {
		all = append(all, x.unfollowed)
	}
	if !x.refusal.Cacheable() {
		all = append(all, x.refusal)
	}
	for _, v := range policy.Explain(x.statement, x.Database, nil, eligibility.NewClosure(unresolved)) {
		if v.Rule == eligibility.UnresolvedName {
			v.Detail = strings.TrimPrefix(v.Detail, ".") + ", which does not exist or is hidden from the monitor login"
			all = append(all, v)
		}
	}
	if x.Objects != nil && x.Objects.NoVersions != nil {
		all = append(all, eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: x.Objects.NoVersions.Error()})
	}
	return slices.Compact(all)
}

func sourceVerdict(objects *scope.State) eligibility.Verdict {
	if missing := objects.NoVersions; missing != nil {
		return eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: missing.Error()}
	}
	return cacheable
}
