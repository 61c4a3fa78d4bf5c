package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// compiler holds the state of one compilation. Its methods report errors with fail.
type compiler struct {
	*Statement
	settings Settings

	closureIDs   map[closureKey]int
	aliases      int
	uses         []*use
	nesting      int // of views and inline functions
	offset       int // of the node in hand, within the batch
	maxRecursion int64
	maskedReads  int // how many masked values have been compiled
	// rereadsAssigned is set when SELECT @v = ... reads a variable that it assigns.
	rereadsAssigned bool
}

// compileFailure unwinds a compilation. It never leaves the package.
type compileFailure struct{ err error }

func fail(err error) { panic(compileFailure{err}) }

func must[T any](v T, err error) T {
	if err != nil {
		fail(err)
	}
	return v
}

const defaultMaxRecursion = 100

func compile(env Env, node tsql.Node, build func(c *compiler, top *scope)) (_ *Statement, err error) {
	start := node.Bounds().Start
	c := &compiler{
		Statement: &Statement{Verb: "SELECT", text: env.Text, start: start},
		settings:  env.Settings, closureIDs: map[closureKey]int{}, offset: start, maxRecursion: defaultMaxRecursion,
	}
	defer func() {
		if r := recover(); r != nil {
			failure, ok := r.(compileFailure)
			if !ok {
				panic(r)
			}
			err = located(failure.err, env.Text, c.offset)
		}
	}()
	build(c, &scope{names: &namespace{catalog: env.Catalog}})
	c.offset = start
	for _, u := range c.uses {
		if u.relation.Authorize == nil {
			continue
		}
		if err := u.relation.Authorize(u.Access); err != nil {
			fail(err)
		}
	}
	return c.Statement, nil
}

// visit makes node the place of any error. A view's nodes lie in another text.
func (c *compiler) visit(node tsql.Node) {
	if c.nesting == 0 {
		c.offset = node.Bounds().Start
	}
}

var nodeNames = map[string]string{
	"Merge": "MERGE", "Pivot": "PIVOT and UNPIVOT", "Grouping": "ROLLUP, CUBE and GROUPING SETS", "NextValue": "NEXT VALUE FOR",
	"Method": "methods of XML and CLR types", "DMLTable": "OUTPUT", "Star": "* in this place",
}

func nodeName(node tsql.Node) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", node), "*tsql.")
	if friendly, ok := nodeNames[name]; ok {
		return friendly
	}
	return name + " in this place"
}

// Nested views, and nested functions that repeat an argument, can grow exponentially.
const (
	maxAliases   = 200_000
	maxExprBytes = 16 << 20
)

func checkComplexity(size, limit int) {
	if size > limit {
		fail(Errorf(8623, "The query is too complex to be compiled."))
	}
}

func (c *compiler) newAlias() string {
	c.aliases++
	checkComplexity(c.aliases, maxAliases)
	return "tsql" + strconv.Itoa(c.aliases)
}

func columnName(i int) string { return "c" + strconv.Itoa(i) }

func columnNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = columnName(i)
	}
	return names
}

// expr is a compiled expression.
type expr struct {
	sql      string // safe as any operator's operand
	typ      Type
	notNull  bool
	constant bool
	value    Datum // of a constant
	untyped  bool  // the literal NULL, which takes the type of its company
	caseRule caseRule
	mask     *Mask // hides the value where it leaves the statement
}

// caseRule says how a string compares. Of two operands' rules the greater holds.
type caseRule uint8

const (
	ignoreCaseByDefault caseRule = iota
	matchCaseByColumn
	ignoreCaseByRequest
	matchCaseByRequest
)

func (r caseRule) matchesCase() bool { return r == matchCaseByColumn || r == matchCaseByRequest }

func collationMatchesCase(name string) bool {
	name = strings.ToUpper(name)
	return strings.Contains(name, "_CS") || strings.Contains(name, "_BIN")
}

func constant(d Datum, t Type) expr {
	return expr{sql: d.SQL(), typ: t, notNull: !d.IsNull(), constant: true, value: d}
}

func untypedNull() expr {
	e := constant(Datum{}, Integer)
	e.untyped = true
	return e
}

// derived is an expression of SQLite's own over args.
func derived(sql string, t Type, args ...expr) expr {
	return expr{sql: sql, typ: t, caseRule: caseRuleOf(args), mask: maskOf(args)}
}

func caseRuleOf(args []expr) (rule caseRule) {
	for _, arg := range args {
		rule = max(rule, arg.caseRule)
	}
	return rule
}

// collated is e's text for a place where it is compared, grouped or sorted.
func (e expr) collated() string {
	switch collation := e.typ.collation(); {
	case collation == "":
		return e.sql
	case collation == collateIgnoreCase && e.caseRule.matchesCase():
		return e.sql + " COLLATE " + collateExact
	default:
		return e.sql + " COLLATE " + collation
	}
}

func joinSQL(list []expr, text func(expr) string) string {
	return strings.Join(mapSlice(list, text), ",")
}

func plainSQL(e expr) string { return e.sql }

func mapSlice[A, B any](list []A, f func(A) B) []B {
	out := make([]B, len(list))
	for i, a := range list {
		out[i] = f(a)
	}
	return out
}

// closureKey identifies what a closure does, so that equal expressions get equal text, as GROUP BY needs.
type closureKey struct {
	name     string
	result   Type
	args     string // their types and, since a closure may have built them in, the values of constants
	caseRule caseRule
	names    *namespace
}

// invoke calls fn from SQL, through pureCall or volatileCall. A key without a name is never shared.
func (c *compiler) invoke(through string, key closureKey, fn rowFunc, args ...expr) expr {
	e := derived("", key.result, args...)
	key.caseRule = e.caseRule
	key.args = joinSQL(args, func(arg expr) string { return arg.typ.String() + arg.value.SQL() })
	id, ok := c.closureIDs[key]
	if !ok || key.name == "" {
		id = len(c.closures)
		c.closures = append(c.closures, fn)
		c.closureIDs[key] = id
	}
	e.sql = through + "(" + strconv.Itoa(id)
	if len(args) > 0 {
		e.sql += "," + joinSQL(args, plainSQL)
	}
	e.sql += ")"
	return e
}

// apply is a deterministic function of args. On constants it is computed now; if that fails, the error waits for
// execution, since a CASE may never get there.
func (c *compiler) apply(name string, result Type, fn rowFunc, args ...expr) expr {
	if !slices.ContainsFunc(args, func(arg expr) bool { return !arg.constant }) {
		if d, err := fn(mapSlice(args, func(arg expr) Datum { return arg.value })); err == nil {
			e := constant(d, result)
			e.caseRule = caseRuleOf(args)
			return e
		}
	}
	return c.invoke(pureCall, closureKey{name: name, result: result}, fn, args...)
}

// strict makes fn give NULL for any NULL.
func strict(fn rowFunc) rowFunc {
	return func(args []Datum) (Datum, error) {
		if slices.ContainsFunc(args, Datum.IsNull) {
			return Datum{}, nil
		}
		return fn(args)
	}
}

// typed adapts a function of Values to the types of args.
func typed(args []expr, fn func([]Value) (Datum, error)) rowFunc {
	values := mapSlice(args, func(arg expr) Value { return Value{Type: arg.typ} })
	return func(row []Datum) (Datum, error) {
		for i, d := range row {
			if err := checkOverflow(d, values[i].Type); err != nil {
				return Datum{}, err
			}
			values[i].Datum = d
		}
		return fn(values)
	}
}

// useHints are the names that SQL Server's USE HINT accepts, but for those that end in a compatibility level.
var useHints = strings.Fields(`ABORT_QUERY_EXECUTION ASSUME_FIXED_MAX_SELECTIVITY_FOR_REGEXP ASSUME_FIXED_MIN_SELECTIVITY_FOR_REGEXP
	ASSUME_FULL_INDEPENDENCE_FOR_FILTER_ESTIMATES ASSUME_JOIN_PREDICATE_DEPENDS_ON_FILTERS ASSUME_MIN_SELECTIVITY_FOR_FILTER_ESTIMATES
	ASSUME_PARTIAL_CORRELATION_FOR_FILTER_ESTIMATES DISABLE_BATCH_MODE_ADAPTIVE_JOINS DISABLE_BATCH_MODE_MEMORY_GRANT_FEEDBACK
	DISABLE_CE_FEEDBACK DISABLE_DEFERRED_COMPILATION_TV DISABLE_DOP_FEEDBACK DISABLE_INTERLEAVED_EXECUTION_TVF
	DISABLE_MEMORY_GRANT_FEEDBACK_PERSISTENCE DISABLE_OPTIMIZED_NESTED_LOOP DISABLE_OPTIMIZED_PLAN_FORCING DISABLE_OPTIMIZER_ROWGOAL
	DISABLE_PARAMETER_SENSITIVE_PLAN DISABLE_PARAMETER_SNIFFING DISABLE_ROW_MODE_MEMORY_GRANT_FEEDBACK DISABLE_TSQL_SCALAR_UDF_INLINING
	DISALLOW_BATCH_MODE ENABLE_HIST_AMENDMENT_FOR_ASC_KEYS ENABLE_PARALLEL_PLAN_PREFERENCE ENABLE_QUERY_OPTIMIZER_HOTFIXES
	FORCE_DEFAULT_CARDINALITY_ESTIMATION FORCE_LEGACY_CARDINALITY_ESTIMATION QUERY_PLAN_PROFILE`)

// hints checks an OPTION clause, of which only MAXRECURSION has an effect.
func (c *compiler) hints(clause *tsql.OptionClause) {
	if clause == nil {
		return
	}
	for _, hint := range clause.Hints {
		switch hint.Name {
		case "MAXRECURSION":
			c.maxRecursion, _ = strconv.ParseInt(hint.Text(), 10, 16) // out of range gives the largest
		case "USE HINT":
			for _, arg := range hint.Args {
				name := strings.ToUpper(arg.Text())
				if !slices.Contains(useHints, name) && !strings.HasPrefix(name, "QUERY_OPTIMIZER_COMPATIBILITY_LEVEL_1") {
					c.visit(arg)
					fail(Errorf(10715, "'%s' is not a valid hint.", arg.Text()).withClass(15))
				}
			}
		}
	}
}
