package eligibility

import (
	"math"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Closure is what the rules need to know of a set of objects and of everything
// that they reach. It is immutable, and serves every statement and Policy.
type Closure struct {
	found    []objectFinding
	needs    Needs
	largest  int64                        // the rows of the largest table
	named    map[string][]tsql.ObjectName // the objects, under each of their tsql.NameKeys
	readOnly bool
}

type objectFinding struct {
	Verdict
	object          string
	onlyOnBabelfish bool
}

var objectRules = []struct {
	rule  Rule
	fails func(o *Object) bool
}{
	{SystemObject, func(o *Object) bool { return o.System }},
	{CrossDatabase, func(o *Object) bool { return o.Outside }},
	{UserFunction, func(o *Object) bool { return o.Kind == ScalarFunction || o.Kind == TableFunction }},
	{RowSecurity, func(o *Object) bool { return o.RowSecurity }},
	{DataMasking, func(o *Object) bool { return o.Masked }},
	{EncryptedColumn, func(o *Object) bool { return o.Encrypted }},
	{Audited, func(o *Object) bool { return o.Audited }},
	{UnsupportedObject, func(o *Object) bool { return o.Kind == Other || o.Kind > Procedure }},
	{HiddenDefinition, func(o *Object) bool { return o.isModule() && o.Definition == "" }},
	{UnresolvedName, func(o *Object) bool { return o.Unresolved }},
	{ModuleExecuteAs, func(o *Object) bool { return o.ExecuteAs }},
}

func (o *Object) isModule() bool { return o.Kind != Other && o.Kind != Table && o.Kind != Synonym }

// NewClosure reads the definitions of objects, which must include everything that they reach.
func NewClosure(objects []Object) *Closure {
	c := &Closure{named: map[string][]tsql.ObjectName{}, readOnly: len(objects) > 0, largest: largestOf(objects)}
	for _, o := range objects {
		for _, key := range tsql.NameKeys(o.Name) {
			c.named[key] = append(c.named[key], tsql.ObjectName{Schema: o.Schema, Object: o.Name})
		}
	}
	for i := range objects {
		c.add(&objects[i])
	}
	if !slices.ContainsFunc(objects, func(o Object) bool { return o.Kind == Table }) {
		c.found = append(c.found, objectFinding{Verdict: Verdict{Rule: NoTable}})
	}
	// What both rule sets refuse comes first, so that no reason points to Extended in vain.
	slices.SortStableFunc(c.found, func(a, b objectFinding) int { return a.rank() - b.rank() })
	return c
}

// Resized returns the closure of the same objects, whose tables have grown or shrunk.
func (c *Closure) Resized(objects []Object) *Closure {
	resized := *c
	resized.largest = largestOf(objects)
	return &resized
}

func largestOf(objects []Object) (rows int64) {
	for _, o := range objects {
		if o.Kind == Table && o.Rows < 0 {
			return math.MaxInt64
		} else if o.Kind == Table {
			rows = max(rows, o.Rows)
		}
	}
	return rows
}

func (f objectFinding) rank() int {
	switch {
	case f.Rule.FabricOnly():
		return int(ruleCount + f.Rule)
	case f.Rule == NoTable: // another fault may have hidden the tables
		return int(ruleCount)
	}
	return int(f.Rule)
}

// ReadOnly reports whether running the closure's procedures provably changes no
// data, even if their results cannot be cached.
func (c *Closure) ReadOnly() bool { return c.readOnly }

func (c *Closure) add(o *Object) {
	name := o.Schema + "." + o.Name
	for _, check := range objectRules {
		if check.fails(o) {
			c.found = append(c.found, objectFinding{Verdict: Verdict{Rule: check.rule, Detail: name}, object: o.Name})
		}
	}
	r := readObject(o)
	c.checkReferences(r, o)
	keep := func(found findings, onlyOnBabelfish bool) {
		for _, v := range found {
			v.Detail, v.Offset = strings.TrimSpace(v.Detail+" in "+name), 0
			c.found = append(c.found, objectFinding{v, o.Name, onlyOnBabelfish})
		}
	}
	keep(r.found, false)
	keep(r.foundOnBabelfish, true)
	c.needs = c.needs.and(r.needs)
	mayRunUnseenCode := o.System || o.Kind == Other || o.isModule() && o.Definition == "" ||
		(o.Outside || o.Unresolved) && (o.Kind == Synonym || r.needs.PerPrincipal)
	c.readOnly = c.readOnly && !r.mayWrite && !mayRunUnseenCode
}

// checkReferences makes sure that the closure covers a definition. A view's tables
// are exempt: Babelfish binds them by id, and the text keeps their old names. So is a
// name that may be a CTE's, which the catalog lists only if it is not.
func (c *Closure) checkReferences(r *reader, o *Object) {
	for _, ref := range r.references {
		name, rule := ref.name, Cacheable
		_, known := c.find(seek(name))
		exempt := ref.use == asTableOrCTE || o.Kind == View && ref.use == asTable
		if name.Database != "" && !tsql.MayBeSameName(name.Database, o.Database) {
			rule = CrossDatabase
		} else if !known && !exempt {
			rule = UnresolvedName
		}
		r.note(rule, name.String(), name)
		r.mayWrite = r.mayWrite || rule != Cacheable && ref.use == asProcedure
	}
}

func readObject(o *Object) *reader {
	r := newReader(true)
	for _, computed := range o.Computed {
		if expression, err := tsql.ParseExpr(computed, tsql.Options{}); err != nil {
			r.notUnderstood(err)
		} else {
			r.scan(expression)
		}
	}
	// Fabric's rule is about the query's casts, and the query may not even read this column.
	r.found = slices.DeleteFunc(r.found, func(v Verdict) bool { return v.Rule == DateCast })
	if o.isModule() && o.Definition != "" {
		if batch := r.parse(o.Definition, tsql.Options{QuotedIdentifierOff: !o.QuotedIdentifier}); batch != nil {
			r.definition(batch)
		}
	}
	return r
}

func (r *reader) definition(batch *tsql.Batch) {
	var statement tsql.Statement
	if len(batch.Statements) == 1 {
		statement = batch.Statements[0]
	}
	switch n := statement.(type) {
	case *tsql.CreateView:
		r.scan(n.Query)
	case *tsql.CreateProcedure:
		r.routine(n.Module, n.Parameters, n.Body)
	case *tsql.CreateFunction:
		if n.Query != nil {
			r.scan(n.Query)
		}
		if n.ReturnsTable != nil {
			r.scan(n.ReturnsTable)
		}
		r.routine(n.Module, n.Parameters, n.Body)
	default:
		r.refuse(NotUnderstood, "the definition", batch)
	}
}

func (r *reader) routine(module tsql.Module, parameters []*tsql.Parameter, body []tsql.Statement) {
	if option := tsql.FindOption(module.Options, "EXECUTE AS"); option != nil {
		if word, ok := option.Value.(*tsql.Keyword); !ok || word.Word != "CALLER" {
			r.note(ModuleExecuteAs, "", option)
		}
	}
	for _, parameter := range parameters {
		r.scan(parameter.Default)
		r.declare(parameter)
	}
	r.statements(body...)
}
