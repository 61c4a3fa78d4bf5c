package engine

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func (c *compiler) scalars(sc *scope, list []tsql.Expr) []expr {
	return mapSlice(list, func(e tsql.Expr) expr { return c.scalar(sc, e) })
}

// scalar compiles an expression that has a value.
func (c *compiler) scalar(sc *scope, node tsql.Expr) expr {
	c.visit(node)
	before, masked := len(sc.ungrouped), c.maskedReads
	e := c.traceMask(c.scalarByKind(sc, node), node, masked)
	checkComplexity(len(e.sql), maxExprBytes)
	if slices.Contains(sc.groupKeys, e.sql) {
		sc.ungrouped = sc.ungrouped[:before]
	}
	return e
}

func (c *compiler) scalarByKind(sc *scope, node tsql.Expr) expr {
	switch e := node.(type) {
	case *tsql.Literal:
		return literal(e)
	case *tsql.ColumnRef:
		return sc.column(e)
	case *tsql.Variable:
		return c.variable(sc, e.Name)
	case *tsql.SystemVariable:
		return c.variable(sc, e.Name)
	case *tsql.Paren:
		return c.scalar(sc, e.X)
	case *tsql.Unary:
		return c.unary(e.Op, c.scalar(sc, e.X))
	case *tsql.Binary:
		return c.arithmetic(e.Op, c.scalar(sc, e.Left), c.scalar(sc, e.Right))
	case *tsql.Case:
		return c.caseExpr(sc, e)
	case *tsql.Cast:
		return c.cast(sc, e)
	case *tsql.Call:
		return c.call(sc, e)
	case *tsql.Subquery:
		return c.subquery(sc, e.Query)
	case *tsql.Collate:
		x := c.scalar(sc, e.X)
		x.caseRule = ignoreCaseByRequest
		if collationMatchesCase(e.Collation) {
			x.caseRule = matchCaseByRequest
		}
		return x
	case *tsql.AtTimeZone:
		return c.builtin("AT TIME ZONE", atTimeZone, c.scalars(sc, []tsql.Expr{e.X, e.Zone}))
	case *tsql.ODBCEscape:
		if e.Kind == "FN" {
			return c.odbcFunction(sc, e.X)
		}
		if e.Kind == "D" || e.Kind == "TS" {
			return c.convert(c.scalar(sc, e.X), DateTime)
		}
	}
	fail(Unsupported(nodeName(node)))
	return expr{}
}

func literal(l *tsql.Literal) expr {
	sized := func(d Datum, t Type, length int) expr {
		t.Length = max(length, 1)
		if length > t.longest() {
			t.Length = Max
		}
		return constant(d, t)
	}
	switch l.Kind {
	case tsql.NullLiteral:
		return untypedNull()
	case tsql.StringLiteral:
		s := strings.Map(inCodePage, l.Value)
		return sized(Text(s), VarChar(0), textLength(s))
	case tsql.NStringLiteral:
		return sized(Text(l.Value), NVarChar(0), textLength(l.Value))
	case tsql.BinaryLiteral:
		b := must(hex.DecodeString(strings.Repeat("0", len(l.Value)%2) + l.Value))
		return sized(Blob(b), VarBinary(0), len(b))
	}
	t := numberType(l)
	return constant(must(Value{VarChar(Max), Text(l.Value)}.Convert(t)).Datum, t)
}

func numberType(l *tsql.Literal) Type {
	switch l.Kind {
	case tsql.FloatLiteral:
		return Double
	case tsql.MoneyLiteral:
		return Money
	}
	if _, err := strconv.ParseInt(l.Value, 10, 32); err == nil {
		return Integer
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(l.Value, "-0"), ".")
	if len(whole)+len(fraction) > maxPrecision {
		fail(Errorf(1007, "The number '%s' is out of the range for numeric representation (maximum precision 38).", l.Value).withClass(15))
	}
	return Type{Kind: KindNumeric, Precision: max(1, len(whole)+len(fraction)), Scale: len(fraction)}
}

func (c *compiler) variable(sc *scope, name string) expr {
	if arg, ok := sc.names.params[strings.ToLower(name)]; ok {
		return arg
	}
	v := must(sc.names.catalog.Variable(name))
	if v == nil {
		fail(Errorf(137, "Must declare the scalar variable \"%s\".", name).withClass(15))
	}
	through := pureCall
	if sc.mayAggregate && slices.ContainsFunc(c.Assigns, func(assigned string) bool { return sameName(assigned, name) }) {
		through, c.rereadsAssigned = volatileCall, true
	}
	key := closureKey{name: strings.ToLower(name), result: v.Type, names: sc.names}
	return c.invoke(through, key, func([]Datum) (Datum, error) { return v.Call(nil) })
}

// assigned is the value that "=", "+=" and the like give.
func (c *compiler) assigned(old expr, op string, value expr) expr {
	if op == "=" {
		return value
	}
	return c.arithmetic(strings.TrimSuffix(op, "="), old, value)
}

func (c *compiler) conversion(e expr, to Type) conversion {
	conv := conversion{from: e.typ, to: to, style: noStyle, dayFirst: c.settings.DayFirst}
	if e.untyped {
		conv.from = to
	}
	if !conv.allowed() {
		fail(conv.refusal())
	}
	return conv
}

// convert is an implicit conversion.
func (c *compiler) convert(e expr, to Type) expr {
	conv := c.conversion(e, to)
	notNull, mask := e.notNull, e.mask
	switch from := conv.from; {
	case conv.keepsStorage():
		e.typ, e.untyped = to, false
	case e.constant:
		e = c.apply("convert", to, func(args []Datum) (Datum, error) { return conv.apply(args[0]) }, e)
	case from.exact() && to.family() == decimals && !to.wide() && from.Scale < to.Scale && from.digits()-from.Scale <= to.digits()-to.Scale:
		e = derived(scaledUp(e, to.Scale), to)
	case from.exact() && !from.wide() && to.Kind == KindFloat:
		e = derived("("+e.sql+"/"+Float(float64(powersOfTen[from.Scale])).SQL()+")", to)
	case from.family() == moments && from.Kind != KindDateTimeOffset && to.Kind == KindDate:
		e = derived("("+e.sql+"/"+Int(ticksPerDay).SQL()+"*"+Int(ticksPerDay).SQL()+")", to)
	default:
		e = c.apply("convert", to, func(args []Datum) (Datum, error) { return conv.apply(args[0]) }, e)
	}
	e.notNull, e.mask = notNull, mask
	return e
}

// scaledUp is the stored integer of an exact e at a scale no smaller than its own.
func scaledUp(e expr, scale int) string {
	if scale == e.typ.Scale {
		return e.sql
	}
	return "(" + e.sql + "*" + Int(powersOfTen[scale-e.typ.Scale]).SQL() + ")"
}

// defaultCastLength is the length of a string type that CAST is given without one.
const defaultCastLength = 30

func (c *compiler) cast(sc *scope, cast *tsql.Cast) expr {
	if strings.HasSuffix(cast.Func, "PARSE") {
		fail(Unsupported(cast.Func))
	}
	x := c.scalar(sc, cast.X)
	if cast.Type.Name == "sql_variant" {
		x.typ.Variant, x.untyped = true, false
		return x
	}
	to := must(DeclaredType(cast.Type))
	if to.sized() && to.Length == 1 && len(cast.Type.Args) == 0 {
		to.Length = defaultCastLength
	}
	try := strings.HasPrefix(cast.Func, "TRY_")
	if !try && cast.Style == nil {
		x = c.convert(x, to)
		x.notNull = false
		return x
	}
	conv, style := c.conversion(x, to), constant(Int(noStyle), Integer)
	if cast.Style != nil {
		style = c.convert(c.scalar(sc, cast.Style), Integer)
	}
	e := c.apply(cast.Func, to, strict(func(args []Datum) (Datum, error) {
		conv.style = int(args[1].n)
		d, err := conv.apply(args[0])
		if try {
			return d, nil // NULL if it failed
		}
		return d, err
	}), x, style)
	e.notNull = false
	return e
}

// operandType is e's type beside a decimal, where an integer literal counts only its own digits.
func operandType(e expr, other Type) Type {
	if other.isDecimal() && e.constant && e.typ.Kind == KindInt {
		return Type{Kind: other.Kind, Precision: len(strconv.FormatInt(max(e.value.n, -e.value.n), 10))}
	}
	return e.typ
}

// sharedType is the type of an expression that may yield any of list.
func sharedType(list []expr) Type {
	top := untypedNull()
	for _, e := range list {
		if !e.untyped && (top.untyped || e.typ.Kind > top.typ.Kind) {
			top = e
		}
	}
	t := top.typ
	for _, e := range list {
		if !e.untyped {
			t = commonType(t, operandType(e, t))
		}
	}
	return t
}

// unify converts all of list to their shared type. If all are NULL they stay untyped.
func (c *compiler) unify(list []expr) []expr {
	if !slices.ContainsFunc(list, func(e expr) bool { return !e.untyped }) {
		return list
	}
	t := sharedType(list)
	return mapSlice(list, func(e expr) expr { return c.convert(e, t) })
}

// oneOf describes sql, which yields one of the unified list.
func oneOf(sql string, list []expr) expr {
	e := derived(sql, list[0].typ, list...)
	e.notNull, e.untyped = !slices.ContainsFunc(list, func(e expr) bool { return !e.notNull }), list[0].untyped
	return e
}

func (c *compiler) caseExpr(sc *scope, e *tsql.Case) expr {
	var conditions, results []expr
	for _, when := range e.Whens {
		if e.Operand == nil {
			conditions = append(conditions, c.condition(sc, when.Condition))
		}
		results = append(results, c.scalar(sc, when.Result))
	}
	sql := "(CASE"
	if e.Operand != nil {
		compared := c.comparable(c.scalars(sc, append([]tsql.Expr{e.Operand}, mapSlice(e.Whens, func(w *tsql.When) tsql.Expr { return w.Condition })...))...)
		sql, conditions = sql+" "+compared[0].collated(), compared[1:]
	}
	otherwise := untypedNull()
	if e.Else != nil {
		otherwise = c.scalar(sc, e.Else)
	}
	results = c.unify(append(results, otherwise))
	for i, condition := range conditions {
		sql += " WHEN " + condition.sql + " THEN " + results[i].sql
	}
	return oneOf(sql+" ELSE "+results[len(conditions)].sql+" END)", results)
}

func (c *compiler) singleColumn(sc *scope, q *tsql.Query) *plan {
	p := c.query(sc, q)
	if len(p.fields) != 1 {
		fail(Errorf(116, "Only one expression can be specified in the select list when the subquery is not introduced with EXISTS."))
	}
	return p
}

// subquery compiles a query used as a value. SQLite alone would take the first of several rows.
func (c *compiler) subquery(sc *scope, q *tsql.Query) expr {
	p := c.singleColumn(sc, q)
	value := p.fields[0].expr
	if p.body == "" || p.limit == " LIMIT 1" {
		return derived("("+p.sql()+")", value.typ, value)
	}
	only := c.apply("only", value.typ, func(args []Datum) (Datum, error) {
		if args[0].n > 1 {
			return Datum{}, Errorf(512, "Subquery returned more than 1 value. This is not permitted when the subquery follows =, !=, <, <= , >, >= or when the subquery is used as an expression.")
		}
		return args[1], nil
	}, expr{sql: "count(*)"}, expr{sql: "max(c0)"})
	return derived("(SELECT "+only.sql+" FROM ("+p.sql()+"))", value.typ, value)
}
