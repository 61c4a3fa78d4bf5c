package engine

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var comparisons = map[string]string{
	"=": "=", "<>": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">=", "IS DISTINCT FROM": " IS NOT ", "IS NOT DISTINCT FROM": " IS ",
}

// condition compiles an expression that is true, false or unknown.
func (c *compiler) condition(sc *scope, node tsql.Expr) expr {
	c.visit(node)
	return expr{sql: c.conditionSQL(sc, node), typ: Bit}
}

func (c *compiler) conditionSQL(sc *scope, node tsql.Expr) string {
	switch e := tsql.Unparen(node).(type) {
	case *tsql.Logical:
		return balanced(" "+e.Op+" ", mapSlice(e.Terms, func(term tsql.Expr) string { return c.condition(sc, term).sql }))
	case *tsql.Unary:
		if e.Op == "NOT" {
			return negated(true, c.condition(sc, e.X).sql)
		}
	case *tsql.Binary:
		if op, ok := comparisons[e.Op]; ok {
			both := c.comparable(c.scalar(sc, e.Left), c.scalar(sc, e.Right))
			return "(" + both[0].collated() + op + both[1].sql + ")"
		}
	case *tsql.IsNull:
		return negated(e.Not, "("+c.scalar(sc, e.X).sql+" IS NULL)")
	case *tsql.Between:
		all := c.comparable(c.scalars(sc, []tsql.Expr{e.X, e.Low, e.High})...)
		return negated(e.Not, "("+all[0].collated()+" BETWEEN "+all[1].sql+" AND "+all[2].sql+")")
	case *tsql.Like:
		return negated(e.Not, c.like(sc, e))
	case *tsql.In:
		return negated(e.Not, c.in(sc, e))
	case *tsql.Exists:
		return "EXISTS(" + c.query(sc, e.Query).sql() + ")"
	case *tsql.Quantified:
		return c.quantified(sc, e)
	}
	c.scalar(sc, node) // it may have a better complaint
	fail(Errorf(4145, "An expression of non-boolean type specified in a context where a condition is expected.").withClass(15))
	return ""
}

func negated(not bool, sql string) string {
	if not {
		return "(NOT " + sql + ")"
	}
	return sql
}

// balanced joins terms as a shallow tree, since SQLite limits an expression's depth.
func balanced(op string, terms []string) string {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	return "(" + balanced(op, terms[:half]) + op + balanced(op, terms[half:]) + ")"
}

// comparable brings operands to one stored form, leaving alone those that have it, so that indexes still apply.
func (c *compiler) comparable(operands ...expr) []expr {
	t, rule := sharedType(operands), caseRuleOf(operands)
	if t.family() == decimals {
		widest := slices.MaxFunc(operands, func(a, b expr) int { return exactScale(a.typ) - exactScale(b.typ) })
		t = Decimal(maxPrecision, exactScale(widest.typ))
	}
	return mapSlice(operands, func(e expr) expr {
		switch from := e.typ; {
		case e.untyped:
			e = c.convert(e, t)
		case from.exact() && t.exact() && !t.wide():
			e = derived(scaledUp(e, t.Scale), t)
		case from.family() == texts && t.family() == texts, from.family() == binaries && t.family() == binaries:
		case from.family() == moments && from.Kind != KindTime && t.Kind != KindDateTimeOffset:
		default:
			e = c.convert(e, t)
		}
		e.caseRule = rule
		return e
	})
}

func exactScale(t Type) int {
	if t.exact() {
		return t.Scale
	}
	return 0
}

func (c *compiler) in(sc *scope, e *tsql.In) string {
	if e.Query == nil {
		all := c.comparable(c.scalars(sc, append([]tsql.Expr{e.X}, e.List...))...)
		return "(" + all[0].collated() + " IN (" + joinSQL(all[1:], plainSQL) + "))"
	}
	x, p := c.against(sc, e.X, e.Query)
	return "(" + x.collated() + " IN (" + p.sql() + "))"
}

// against compiles a value and a one-column query so that they can be compared.
func (c *compiler) against(sc *scope, value tsql.Expr, q *tsql.Query) (expr, *plan) {
	x, p := c.scalar(sc, value), c.simplify(c.singleColumn(sc, q))
	both := c.comparable(x, p.fields[0].expr)
	p.fields[0].expr = both[1]
	return both[0], p
}

// quantified ranks each comparison as false 0, unknown 1 or true 2: ALL is the least of them, and ANY the greatest.
func (c *compiler) quantified(sc *scope, e *tsql.Quantified) string {
	x, p := c.against(sc, e.X, e.Query)
	aggregate, empty := "max", "0"
	if e.All {
		aggregate, empty = "min", "2"
	}
	rank := "coalesce((" + x.collated() + comparisons[e.Op] + "c0)*2,1)"
	return "(SELECT nullif(coalesce(" + aggregate + "(" + rank + ")," + empty + "),1)/2 FROM (" + p.sql() + "))"
}

func (c *compiler) like(sc *scope, e *tsql.Like) string {
	nodes := []tsql.Expr{e.X, e.Pattern}
	if e.Escape != nil {
		nodes = append(nodes, e.Escape)
	}
	args := mapSlice(c.scalars(sc, nodes), func(arg expr) expr { return c.convert(arg, textType(arg.typ)) })
	matcher := likeMatcher{matchCase: caseRuleOf(args).matchesCase()}
	// Only the non-Unicode LIKE overlooks the value's trailing spaces.
	trims := !args[0].typ.national() && !args[1].typ.national()
	return c.apply("LIKE", Bit, strict(func(args []Datum) (Datum, error) {
		escape := ""
		if len(args) == 3 {
			escape = args[2].s
			if textLength(escape) != 1 {
				return Datum{}, Errorf(506, "The invalid escape character \"%s\" was specified in a LIKE predicate.", escape)
			}
		}
		pattern, err := matcher.compile(args[1].s, escape, "^")
		if err != nil {
			return Datum{}, err
		}
		s := args[0].s
		return Bool(pattern.MatchString(s) || trims && strings.HasSuffix(s, " ") && pattern.MatchString(strings.TrimRight(s, " "))), nil
	}), args...).sql
}
