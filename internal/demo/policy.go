package demo

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// policy is a security policy.
type policy struct {
	enabled, schemaBound bool
	predicates           []*predicate
	lastPredicate        int
}

// predicate is a filter predicate: a row shows if the function returns a row for it.
type predicate struct {
	id, table  int
	call       *tsql.TableFunction
	definition string // as sys.security_predicates spells it
}

func (p *policy) predicateOn(table int) *predicate {
	return first(p.predicates, func(found *predicate) bool { return found.table == table })
}

func (w *world) policiesOf(database int) []*object {
	var found []*object
	for _, id := range w.database(database).policies {
		if o := w.objects.get(id); o != nil {
			found = append(found, o)
		}
	}
	return found
}

// policyOn returns the one enabled policy that filters a table, or nil.
func (w *world) policyOn(table *object) *object {
	return first(w.policiesOf(table.database), func(o *object) bool { return o.policy.enabled && o.policy.predicateOn(table.id) != nil })
}

func (s *session) definePolicy(st *tsql.SecurityPolicy) error {
	o, err := s.policyObject(st)
	if err != nil {
		return err
	}
	for _, option := range st.Options {
		switch on := option.Text() == "ON"; {
		case option.Name == "STATE":
			o.policy.enabled = on
		case option.Name == "SCHEMABINDING" && st.Verb == "CREATE":
			o.policy.schemaBound = on
		default:
			return engine.Unsupported("the option " + option.Name + " here")
		}
	}
	for _, change := range st.Predicates {
		if err := s.changePredicate(o, change); err != nil {
			return err
		}
	}
	for _, p := range o.policy.predicates {
		table := s.world.object(p.table)
		if other := s.world.policyOn(table); o.policy.enabled && other != nil && other.id != o.id {
			return engine.Errorf(33264, "The security policy '%s' cannot be enabled with a predicate on table '%s', which the enabled policy '%s' references.", o.name, table.name, other.name)
		}
	}
	s.put(o)
	return nil
}

// policyObject returns a new policy, or a copy of an old one to change. The tables' modify_date does not move.
func (s *session) policyObject(st *tsql.SecurityPolicy) (*object, error) {
	if st.Verb == "ALTER" {
		o, err := s.alterable(st.Name, 33268, kindPolicy)
		if err != nil {
			return nil, err
		}
		o = o.altered()
		o.policy = new(*o.policy)
		return o, s.rightsOver(o).requireDatabase(alterPolicies)
	}
	o, err := s.newObject(st.Name, kindPolicy, alterPolicies)
	if err != nil {
		return nil, err
	}
	o.policy = &policy{enabled: true, schemaBound: true}
	db := s.editDatabase(o.database)
	db.policies = appended(db.policies, o.id)
	return o, nil
}

const alterPolicies = "ALTER ANY SECURITY POLICY"

func (s *session) changePredicate(o *object, change *tsql.SecurityPredicate) error {
	p, table := o.policy, s.scope().lookup(change.Table)
	switch {
	case change.Kind != "FILTER":
		return engine.Unsupported("block predicates")
	case table == nil || table.kind != kindTable || table.database != o.database:
		return errNoObject(33268, change.Table)
	case change.Verb == "ADD" && p.predicateOn(table.id) != nil:
		return engine.Errorf(33262, "A FILTER predicate for the same operation has already been defined on table '%s'.", table.name)
	case change.Verb != "ADD" && p.predicateOn(table.id) == nil:
		return engine.Errorf(33261, "The security policy '%s' does not contain a predicate on table '%s'.", o.name, table.name)
	}
	s.store.lock(table, schemaLock)
	p.predicates = filtered(p.predicates, func(other *predicate) bool { return other.table != table.id })
	if change.Verb == "DROP" {
		return nil
	}
	name := change.Function.Name
	switch function := s.scope().lookup(name); {
	case function == nil || function.kind != kindFunction || function.module == nil || name.Schema == "":
		return engine.Errorf(33270, "Cannot find the object \"%s\", or it is not an inline table-valued function.", tsql.Unquoted(name))
	case p.schemaBound && !function.module.schemaBound:
		return engine.Errorf(4513, "Cannot schema bind security policy '%s'. '%s' is not schema bound.", o.name, tsql.Unquoted(name))
	}
	p.lastPredicate++
	p.predicates = appended(p.predicates, &predicate{p.lastPredicate, table.id, change.Function, spellPredicate(change.Function, s.frame.text)})
	return nil
}

func spellPredicate(call *tsql.TableFunction, batch string) string {
	args := make([]string, len(call.Args))
	for i, arg := range call.Args {
		args[i] = arg.Bounds().In(batch)
		if column, ok := arg.(*tsql.ColumnRef); ok {
			args[i] = tsql.QuoteName(column.Column())
		}
	}
	return "(" + call.Name.String() + "(" + strings.Join(args, ",") + "))"
}

// checkUnbound refuses to drop or alter a table or a function that a policy holds on to.
func (s *session) checkUnbound(o *object) error {
	for _, holder := range s.world.policiesOf(o.database) {
		for _, p := range holder.policy.predicates {
			if p.table == o.id || holder.policy.schemaBound && s.scope().inside(holder).lookup(p.call.Name) == o {
				return engine.Errorf(3729, "Cannot drop or alter '%s' because it is being referenced by object '%s'.", o.name, holder.name)
			}
		}
	}
	return nil
}

// filterRows applies a table's policy. The tables that a predicate reads are filtered in turn, except by a
// predicate that is already being applied. Under a schema-bound policy the reader needs no rights on them.
func (c scope) filterRows(relation *engine.Relation, table *object) {
	o := c.session.world.policyOn(table)
	if o == nil || slices.Contains(c.filtering, table.id) {
		return
	}
	inside := c.inside(o)
	inside.unchecked, inside.filtering = c.unchecked || o.policy.schemaBound, appended(c.filtering, table.id)
	relation.Scope, relation.Filter = inside, &tsql.Exists{Query: &tsql.Query{Body: &tsql.Select{
		Items: []*tsql.SelectItem{{Expr: &tsql.Star{}}}, From: []tsql.TableSource{o.policy.predicateOn(table.id).call},
	}}}
}

var policyViews = []systemView{
	{
		name: "security_policies", key: "object_id", columns: objectColumns + ", is_enabled bit, is_not_for_replication bit, is_schema_bound bit",
		rows: func(q *scan) {
			for _, o := range filtered(q.world.policiesOf(q.db.id), q.sees) {
				q.row(append(objectValues(o), truth(o.policy.enabled), zero, truth(o.policy.schemaBound))...)
			}
		},
	},
	{
		name: "security_predicates",
		columns: `object_id int, security_predicate_id int, target_object_id int, predicate_definition long, predicate_type int,
			predicate_type_desc name, operation int`,
		rows: func(q *scan) {
			for _, o := range filtered(q.world.policiesOf(q.db.id), q.sees) {
				for _, p := range o.policy.predicates {
					q.row(number(o.id), number(p.id), number(p.table), text(p.definition), zero, text("FILTER"), null)
				}
			}
		},
	},
}
