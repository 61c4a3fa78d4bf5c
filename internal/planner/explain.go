package planner

import (
	"cmp"
	"context"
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

	statement  *eligibility.Statement
	unresolved []eligibility.Object
	refusal    eligibility.Verdict // by the policy or the comment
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
	pl.call, pl.query, pl.database, pl.traits = Call{Text: text}, text.Query(true), p.Database(name), p.Traits()
	x := &Explanation{Database: name, statement: pl.query.Statement}
	err := x.readObjects(&pl, nil)
	if err == nil && x.Objects != nil {
		if shadowed := pl.shadowedCalls(x.Objects); len(shadowed) > 0 {
			err = x.readObjects(&pl, shadowed)
		}
	}
	pl.adopt(pl.termsFor(cmp.Or(x.Objects, &scope.State{Description: &scope.Description{}})))
	x.Policy, x.PolicyName, x.Bound, x.refusal = pl.policy(), pl.terms.policy, pl.bound, pl.checkTerms()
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
		name, _ := tsql.ParseName(resolved.names[i]) // The rules have quoted it.
		if answer.ID != 0 {
			ids = append(ids, answer.ID)
		} else if name.Database == "" || tsql.MayBeSameName(name.Database, x.Database) {
			x.unresolved = append(x.unresolved, eligibility.Object{Schema: name.Schema, Name: name.Object, Unresolved: true})
		}
	}
	if len(ids) == 0 {
		return nil
	}
	reading, err := pl.database.scopes.Tracker.Probe()
	if err != nil {
		return err
	}
	x.Objects, err = pl.database.scopes.Scope(ids).At(reading)
	return err
}

// Failures returns every rule that fails under a rule set.
func (x *Explanation) Failures(rules eligibility.RuleSet) []eligibility.Verdict {
	policy := x.Policy
	policy.Rules = rules
	var closure *eligibility.Closure
	if x.Objects != nil {
		closure = x.Objects.Rules
	}
	all := policy.Explain(x.statement, x.Database, nil, closure)
	if !x.refusal.Cacheable() {
		all = append(all, x.refusal)
	}
	for _, v := range policy.Explain(x.statement, x.Database, nil, eligibility.NewClosure(x.unresolved)) {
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
