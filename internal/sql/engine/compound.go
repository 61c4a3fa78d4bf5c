package engine

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// maxArms stays under SQLite's limit of 500 arms in one compound.
const maxArms = 400

// combine joins arms with set operators, from left to right.
func (c *compiler) combine(arms []*plan, ops []string) *plan {
	arms = mapSlice(arms, c.simplify)
	fields := c.unifyArms(arms)
	hasBody := func(arm *plan) bool { return arm.body != "" || arm.aggregated }
	if !slices.ContainsFunc(arms, hasBody) && !slices.ContainsFunc(ops, func(op string) bool { return op != "UNION ALL" }) {
		return c.values(arms, fields)
	}
	var b strings.Builder
	b.WriteString(strings.Repeat("SELECT * FROM (", len(ops)/maxArms) + arms[0].sql())
	for i, op := range ops {
		if (i+1)%maxArms == 0 {
			b.WriteByte(')')
		}
		b.WriteString(" " + op + " " + arms[i+1].sql())
	}
	return c.selectFrom(b.String(), fields)
}

// values writes rows as a VALUES list, which SQLite takes at any length.
func (c *compiler) values(rows []*plan, fields []field) *plan {
	list := mapSlice(rows, func(row *plan) string {
		return "(" + strings.Join(mapSlice(row.fields, func(f field) string { return f.sql }), ",") + ")"
	})
	name, columns := c.newAlias(), strings.Join(columnNames(len(fields)), ",")
	return c.selectFrom("WITH "+name+"("+columns+") AS (VALUES "+strings.Join(list, ",")+") SELECT * FROM "+name, fields)
}

// unifyArms converts each column to its common type in every arm, and describes the result.
func (c *compiler) unifyArms(arms []*plan) []field {
	fields := slices.Clone(arms[0].fields)
	for _, arm := range arms {
		checkArity(arm, fields)
	}
	for i := range fields {
		column := c.unify(mapSlice(arms, func(arm *plan) expr { return arm.fields[i].expr }))
		fields[i].expr = oneOf("", column)
		for j, arm := range arms {
			arm.fields[i].expr = column[j]
			arm.fields[i].caseRule = fields[i].caseRule
		}
	}
	return fields
}

func checkArity(arm *plan, fields []field) {
	if len(arm.fields) != len(fields) {
		fail(Errorf(205, "All queries combined using a UNION, INTERSECT or EXCEPT operator must have an equal number of expressions in their target lists."))
	}
}

// commonTable is a compiled CTE.
type commonTable struct {
	name, sqlName string
	fields        []field
	lastAlias     string // of its latest reference
}

// with compiles a WITH clause into sc.
func (c *compiler) with(sc *scope, with *tsql.With) string {
	if with == nil || len(with.CTEs) == 0 {
		return ""
	}
	return "WITH RECURSIVE " + strings.Join(mapSlice(with.CTEs, func(cte *tsql.CTE) string {
		table := &commonTable{name: cte.Name, sqlName: c.newAlias()}
		body, _ := cte.Query.Body.(*tsql.SetOperation)
		if body != nil && refersTo(body, cte.Name) {
			return table.sqlName + " AS (" + c.recursive(sc, table, cte, body) + ")"
		}
		p := c.query(sc, cte.Query)
		table.fields = named(cte.Name, p.fields, cte.Columns)
		sc.ctes = append(slices.Clip(sc.ctes), table)
		return table.sqlName + " AS (" + p.sql() + ")"
	}), ",") + " "
}

func refersTo(node tsql.Node, name string) (found bool) {
	tsql.Inspect(node, func(n tsql.Node) bool {
		if table, ok := n.(*tsql.Table); ok && table.Name.IsBare() && sameName(table.Name.Object, name) {
			found = true
		}
		return !found
	})
	return found
}

// recursive compiles a recursive CTE, with an added last column that counts the levels.
func (c *compiler) recursive(sc *scope, table *commonTable, cte *tsql.CTE, body *tsql.SetOperation) string {
	first := slices.IndexFunc(body.Arms, func(arm tsql.QueryBody) bool { return refersTo(arm, cte.Name) })
	if first == 0 {
		fail(Errorf(246, "No anchor member was specified for recursive query \"%s\".", cte.Name))
	}
	if slices.ContainsFunc(body.Ops[first-1:], func(op string) bool { return op != "UNION ALL" }) {
		fail(Errorf(252, "Recursive common table expression '%s' does not contain a top-level UNION ALL operator.", cte.Name))
	}
	anchor := c.queryBody(sc, &tsql.SetOperation{Arms: body.Arms[:first], Ops: body.Ops[:first-1]})
	table.fields = named(cte.Name, anchor.fields, cte.Columns)
	for i := range table.fields {
		table.fields[i].notNull = false
	}
	sc.ctes = append(slices.Clip(sc.ctes), table)
	anchor.fields = append(anchor.fields, field{expr: constant(Int(0), BigInt)})
	sql := anchor.sql()
	for _, member := range body.Arms[first:] {
		arm := c.queryBody(sc, member)
		checkArity(arm, table.fields)
		for i, f := range table.fields {
			arm.fields[i].expr = c.convert(arm.fields[i].expr, f.typ)
		}
		level := expr{sql: table.lastAlias + "." + columnName(len(table.fields)), typ: BigInt}
		arm.fields = append(arm.fields, field{expr: c.apply("level", BigInt, nextLevel(c.maxRecursion), level)})
		sql += " UNION ALL " + arm.sql()
	}
	return sql
}

func nextLevel(limit int64) rowFunc {
	return func(args []Datum) (Datum, error) {
		if limit > 0 && args[0].n >= limit {
			return Datum{}, Errorf(530, "The statement terminated. The maximum recursion %d has been exhausted before statement completion.", limit)
		}
		return Int(args[0].n + 1), nil
	}
}

// named gives a table expression's fields the names of its column list, if it has one, and checks them.
func named(table string, fields []field, names []string) []field {
	if len(names) > 0 && len(names) < len(fields) {
		fail(Errorf(8158, "'%s' has more columns than were specified in the column list.", table))
	}
	if len(names) > len(fields) {
		fail(Errorf(8159, "'%s' has fewer columns than were specified in the column list.", table))
	}
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		f.untyped = false
		if len(names) > 0 {
			f.name = names[i]
		}
		if f.name == "" {
			fail(Errorf(8155, "No column name was specified for column %d of '%s'.", i+1, table))
		}
		if slices.ContainsFunc(fields[:i], func(earlier field) bool { return sameName(earlier.name, f.name) }) {
			fail(Errorf(8156, "The column '%s' was specified multiple times for '%s'.", f.name, table))
		}
	}
	return fields
}
