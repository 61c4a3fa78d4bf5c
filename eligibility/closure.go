package eligibility

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Closure is what the rules need to know of a set of objects and of everything
// that they reach. It is immutable, and serves every statement and Policy.
type Closure struct {
	found     []objectFinding
	needs     Needs
	context   Context
	largest   int64                // the rows of the largest table
	named     map[string][]*member // the objects, under each of their tsql.NameKeys
	elsewhere []string
	masks     []mask
	readable  columnSet // by the definitions

	readOnly, clockOnBabelfish bool
}

// A member is one of a closure's objects.
type member struct {
	schema, name  string
	dates         []string // its columns of type date
	caseSensitive bool
}

type objectFinding struct {
	finding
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

// waiverOf says whether enough is known of an object to follow what a rule has found in it.
func (o *Object) waiverOf(rule Rule, elsewhere []string) waiver {
	if rule == CrossDatabase && len(elsewhere) > 0 || rule == RowSecurity && len(o.Predicates) > 0 ||
		rule == DataMasking && len(o.Masks) > 0 || rule == ModuleExecuteAs {
		return ifFollowed
	}
	return never
}

func (o *Object) isModule() bool { return o.Kind != Other && o.Kind != Table && o.Kind != Synonym }

// NewClosure reads the definitions of objects, which must include everything that they reach in their database.
func NewClosure(objects []Object) *Closure {
	c := &Closure{named: map[string][]*member{}, readOnly: len(objects) > 0, largest: largestOf(objects)}
	readers, views := make([]*reader, len(objects)), map[*member]map[string]columnOf{}
	for i, o := range objects {
		m := &member{o.Schema, o.Name, slices.Clip(o.Dates), o.CaseSensitive}
		for _, key := range tsql.NameKeys(o.Name) {
			c.named[key] = append(c.named[key], m)
		}
		readers[i] = readObject(&o)
		views[m] = readers[i].passedOn
	}
	c.passDatesOn(views)
	for i := range objects {
		c.add(&objects[i], readers[i])
	}
	if !slices.ContainsFunc(objects, func(o Object) bool { return o.Kind == Table }) {
		c.found = append(c.found, objectFinding{finding: finding{Verdict: Verdict{Rule: NoTable}}})
	}
	// Whether such a module may leave its database depends on TRUSTWORTHY and on signatures, which nothing follows.
	if len(c.elsewhere) > 0 && slices.ContainsFunc(c.found, func(f objectFinding) bool { return f.Rule == ModuleExecuteAs }) {
		c.found = append(c.found, objectFinding{finding: finding{Verdict: Verdict{Rule: CrossDatabase, Detail: "with a module WITH EXECUTE AS"}}})
	}
	c.sortFindings()
	return c
}

// sortFindings puts first what both rule sets refuse, so that no reason points to Extended in vain.
func (c *Closure) sortFindings() {
	slices.SortStableFunc(c.found, func(a, b objectFinding) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.waiver, b.waiver)) })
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
	case f.Rule == RowSecurity: // It says more than what its predicates read.
		return -1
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

func (c *Closure) add(o *Object, r *reader) {
	name, elsewhere := o.Schema+"."+o.Name, c.checkReferences(r, o)
	for _, check := range objectRules {
		if check.fails(o) {
			c.found = append(c.found, objectFinding{finding: finding{Verdict{Rule: check.rule, Detail: name}, o.waiverOf(check.rule, elsewhere)}, object: o.Name})
		}
	}
	for _, test := range r.dateTests {
		isDate := c.isLocalDate(test.column)
		r.context.noteDateTest(test, isDate)
		if !isDate { // This takes the place of the finding that had allowed for a date.
			r.found = slices.DeleteFunc(r.found, func(f finding) bool {
				return f.Rule == RuntimeConstant && f.waiver == ifFollowed && f.Offset == test.offset
			})
			r.found = append(r.found, test.finding())
		}
	}
	for _, m := range o.Masks {
		c.masks = append(c.masks, mask{tsql.FoldName(m.Column), o.Name, name + "." + m.Column, m.Random})
	}
	keep := func(found findings, onlyOnBabelfish bool) {
		for _, v := range found {
			v.Detail, v.Offset = strings.TrimSpace(v.Detail+" in "+name), 0
			c.found = append(c.found, objectFinding{v, o.Name, onlyOnBabelfish})
		}
	}
	keep(r.found, false)
	keep(r.foundOnBabelfish, true)
	r.context.Clock, r.context.Rights = r.found.readClock(), r.context.Rights || o.ExecuteAs
	c.needs, c.context, c.readable = c.needs.and(r.needs), c.context.and(r.context), c.readable.and(r.readable)
	c.elsewhere, c.clockOnBabelfish = union(c.elsewhere, elsewhere), c.clockOnBabelfish || r.foundOnBabelfish.readClock()
	mayRunUnseenCode := o.System || o.Kind == Other || o.isModule() && o.Definition == "" ||
		(o.Outside || o.Unresolved) && (o.Kind == Synonym || r.needs.PerPrincipal)
	c.readOnly = c.readOnly && !r.mayWrite && !mayRunUnseenCode
}

// checkReferences makes sure that the closure covers a definition. A view's tables
// are exempt: Babelfish binds them by id, and the text keeps their old names. So is a
// name that may be a CTE's, which the catalog lists only if it is not.
func (c *Closure) checkReferences(r *reader, o *Object) (elsewhere []string) {
	for _, ref := range r.references {
		name, rule, w := ref.name, Cacheable, never
		_, known := c.find(seek(name))
		exempt := ref.use == asTableOrCTE || o.Kind == View && ref.use == asTable
		switch {
		case name.Database != "" && !tsql.MayBeSameName(name.Database, o.Database):
			rule, w, elsewhere = CrossDatabase, crossingWaiver(ref), union(elsewhere, []string{name.String()})
		case mayMeanAnotherDatabase(name, o):
			rule = CrossDatabase
		case !known && !exempt:
			rule = UnresolvedName
		}
		r.allow(rule, w, name.String(), name)
		r.mayWrite = r.mayWrite || rule != Cacheable && ref.use == asProcedure
	}
	return elsewhere
}

func readObject(o *Object) *reader {
	r := newReader(true)
	for _, text := range slices.Concat(o.Computed, o.Predicates) {
		if expression, err := tsql.ParseExpr(text, tsql.Options{}); err != nil {
			r.notUnderstood(err)
		} else {
			r.scan(expression)
		}
	}
	// Fabric's rule is about the query's casts, and the query may not even read this column.
	r.found = slices.DeleteFunc(r.found, func(v finding) bool { return v.Rule == DateCast })
	if base, err := tsql.ParseName(o.Base); o.Outside && err == nil {
		r.refer(base, asTable)
	}
	if o.isModule() && o.Definition != "" {
		if batch := r.parse(o.Definition, tsql.Options{QuotedIdentifierOff: !o.QuotedIdentifier}); batch != nil {
			r.definition(batch)
			r.readable = readableColumns(batch)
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
		r.passedOn = viewColumns(n)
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
			r.allow(ModuleExecuteAs, ifFollowed, "", option)
			r.context.Rights = true
		}
	}
	for _, parameter := range parameters {
		r.scan(parameter.Default)
		r.declare(parameter)
	}
	r.statements(body...)
}
