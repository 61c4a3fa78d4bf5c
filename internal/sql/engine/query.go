package engine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// plan is a compiled query, kept in parts so that its columns can still be converted.
type plan struct {
	with     string
	distinct bool
	fields   []field
	body     string // FROM to HAVING
	order    string
	limit    string
	// aggregated is set if the number of rows depends on the fields' aggregates.
	aggregated bool
}

// sql names the columns c0, c1...
func (p *plan) sql() string {
	var b strings.Builder
	b.WriteString(p.with + "SELECT ")
	if p.distinct {
		b.WriteString("DISTINCT ")
	}
	for i, f := range p.fields {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(f.collated() + " AS " + columnName(i))
	}
	return b.String() + p.body + p.order + p.limit
}

// simple reports whether p can be an arm of a compound, and have its fields changed without changing its rows.
func (p *plan) simple() bool { return p.with == "" && !p.distinct && p.order == "" && p.limit == "" }

// through returns fields as read from a subquery of that alias.
func through(alias string, fields []field) []field {
	out := slices.Clone(fields)
	for i := range out {
		out[i].sql, out[i].constant, out[i].value = alias+"."+columnName(i), false, Datum{}
	}
	return out
}

// selectFrom reads sql, whose columns are c0, c1... and like fields.
func (c *compiler) selectFrom(sql string, fields []field) *plan {
	alias := c.newAlias()
	return &plan{fields: through(alias, fields), body: " FROM (" + sql + ") AS " + alias}
}

func (c *compiler) simplify(p *plan) *plan {
	if p.simple() {
		return p
	}
	return c.selectFrom(p.sql(), p.fields)
}

func (c *compiler) selectStatement(top *scope, s *tsql.SelectStatement) {
	c.hints(s.Option)
	if body, ok := s.Query.Body.(*tsql.Select); ok {
		for _, item := range body.Items {
			if (item.Variable == "") != (body.Items[0].Variable == "") {
				fail(Errorf(141, "A SELECT statement that assigns a value to a variable must not be combined with data-retrieval operations.").withClass(15))
			}
			if item.Variable != "" {
				c.Assigns = append(c.Assigns, item.Variable)
			}
		}
	}
	p := c.query(top, s.Query)
	if c.rereadsAssigned && p.order != "" { // SQLite computes every row before it sorts
		fail(Unsupported("ORDER BY in a SELECT that accumulates into a variable"))
	}
	c.sql, c.rowLimit = p.sql(), c.settings.RowCount
	c.masks = mapSlice(p.fields, func(f field) *Mask { return f.mask })
	c.Columns = mapSlice(p.fields, func(f field) Column { return Column{Name: f.name, Type: f.typ, NotNull: f.notNull} })
}

func (c *compiler) selectValue(e expr) {
	c.sql, c.Columns = "SELECT "+e.sql, []Column{{Type: e.typ, NotNull: e.notNull}}
	c.masks = []*Mask{e.mask}
}

// query compiles q with the names and columns of outer.
func (c *compiler) query(outer *scope, q *tsql.Query) *plan {
	if q.For != nil && q.For.Kind != "BROWSE" {
		fail(Unsupported("FOR " + q.For.Kind))
	}
	sc := outer.child(outer)
	with := c.with(sc, q.With)
	var p *plan
	if body, ok := q.Body.(*tsql.Select); ok {
		p = c.selectBody(sc, body, q.OrderBy)
	} else if p = c.queryBody(sc, q.Body); len(q.OrderBy) > 0 {
		p = c.simplify(p)
		sc.add(&source{fields: p.fields})
		c.orderBy(sc, p, q.OrderBy)
	}
	if q.Offset != nil {
		fetch := "-1"
		if q.Fetch != nil {
			fetch = c.rowCount(outer, q.Fetch)
		}
		p.limit = " LIMIT " + fetch + " OFFSET " + c.rowCount(outer, q.Offset)
	}
	p.with = with + p.with
	return p
}

func (c *compiler) queryBody(outer *scope, body tsql.QueryBody) *plan {
	switch body := body.(type) {
	case *tsql.Select:
		return c.selectBody(outer.child(outer), body, nil)
	case *tsql.SetOperation:
		return c.combine(mapSlice(body.Arms, func(arm tsql.QueryBody) *plan { return c.queryBody(outer, arm) }), body.Ops)
	}
	return c.query(outer, body.(*tsql.Query))
}

func (c *compiler) selectBody(sc *scope, s *tsql.Select, orderBy []*tsql.OrderItem) *plan {
	if s.GroupByAll {
		fail(Unsupported("GROUP BY ALL"))
	}
	p := &plan{distinct: s.Distinct, body: c.from(sc, s.From) + c.where(sc, s.Where)}
	p.body += c.groupBy(sc, s.GroupBy)
	sc.mayAggregate, sc.ungrouped, sc.windows = true, nil, s.Windows
	if s.Having != nil {
		sc.aggregated = true
		p.body += " HAVING " + c.condition(sc, s.Having).sql
		sc.checkGrouping(8121, "HAVING clause")
	}
	for _, item := range s.Items {
		p.fields = append(p.fields, c.selectItem(sc, item)...)
	}
	sc.checkGrouping(8120, "select list")
	keys := c.orderBy(sc, p, orderBy)
	sc.checkGrouping(8127, "ORDER BY clause")
	p.aggregated = sc.aggregated
	if p.aggregated && len(s.GroupBy) == 0 && (s.Having != nil || p.order != "") {
		// SQLite takes a query for an aggregate only if its select list has one.
		p.fields = append(p.fields, field{expr: expr{sql: "count(*)", typ: BigInt}})
		p.order, keys = "", []string{"NULL"}
		p = c.selectFrom(p.sql(), p.fields[:len(p.fields)-1])
	}
	return c.top(sc, p, s.Top, keys)
}

func (c *compiler) where(sc *scope, condition tsql.Expr) string {
	if condition == nil {
		return ""
	}
	return " WHERE " + c.condition(sc, condition).sql
}

func (c *compiler) groupBy(sc *scope, list []tsql.Expr) string {
	if len(list) == 0 {
		return ""
	}
	if set, ok := list[0].(*tsql.Grouping); ok && len(list) == 1 && set.Kind == "" && len(set.Items) == 0 {
		sc.aggregated = true
		return " GROUP BY NULL" // GROUP BY () makes one group, or none of no rows
	}
	keys := c.scalars(sc, list)
	if slices.ContainsFunc(keys, func(key expr) bool { return key.constant }) {
		fail(Errorf(164, "Each GROUP BY expression must contain at least one column that is not an outer reference.").withClass(15))
	}
	sc.aggregated, sc.groupKeys = true, mapSlice(keys, plainSQL)
	return " GROUP BY " + joinSQL(keys, expr.collated)
}

func (c *compiler) selectItem(sc *scope, item *tsql.SelectItem) []field {
	if star, ok := item.Expr.(*tsql.Star); ok {
		return sc.star(star)
	}
	f := field{expr: c.scalar(sc, item.Expr), name: item.Alias}
	if ref, ok := tsql.Unparen(item.Expr).(*tsql.ColumnRef); ok && f.name == "" {
		f.name = ref.Column()
	}
	if item.Variable != "" {
		before := c.rereadsAssigned
		variable := c.variable(sc, item.Variable)
		c.rereadsAssigned = before || item.Op != "="
		f.expr = c.convert(c.assigned(variable, item.Op, f.expr), variable.typ)
	}
	return []field{f}
}

// orderBy sorts p, and returns the keys as a window would name them.
func (c *compiler) orderBy(sc *scope, p *plan, items []*tsql.OrderItem) (keys []string) {
	var terms []string
	for _, item := range items {
		var key expr
		i := outputNamed(p, item.Expr)
		if i < 0 {
			key = c.scalar(sc, item.Expr)
			i = slices.IndexFunc(p.fields, func(f field) bool { return f.collated() == key.collated() })
		}
		term := sortKey(key)
		if i >= 0 {
			key, term = p.fields[i].expr, strconv.Itoa(i+1)
		} else if p.distinct {
			fail(Errorf(145, "ORDER BY items must appear in the select list if SELECT DISTINCT is specified.").withClass(15))
		}
		terms, keys = append(terms, term+direction(item)), append(keys, sortKey(key)+direction(item))
	}
	if len(terms) > 0 {
		p.order = " ORDER BY " + strings.Join(terms, ",")
	}
	return keys
}

// sortKey keeps a constant from being taken for a column's position.
func sortKey(e expr) string {
	if e.constant {
		return "NULL"
	}
	return e.collated()
}

func direction(item *tsql.OrderItem) string {
	if item.Desc {
		return " DESC"
	}
	return ""
}

// outputNamed returns the column of p that an ORDER BY item names or numbers, or -1.
func outputNamed(p *plan, e tsql.Expr) int {
	found := -1
	if literal, ok := e.(*tsql.Literal); ok && literal.Kind == tsql.IntegerLiteral {
		n, err := strconv.Atoi(literal.Value)
		if err != nil || n < 1 || n > len(p.fields) {
			fail(Errorf(108, "The ORDER BY position number %s is out of range of the number of items in the select list.", literal.Value))
		}
		return n - 1
	}
	if ref, ok := tsql.Unparen(e).(*tsql.ColumnRef); ok && len(ref.Parts) == 1 {
		for i, f := range p.fields {
			if !sameName(f.name, ref.Column()) {
				continue
			}
			if found >= 0 && f.sql != p.fields[found].sql {
				fail(errAmbiguous(f.name))
			}
			found = i
		}
	}
	return found
}

// rowCount compiles the count of a TOP, OFFSET or FETCH.
func (c *compiler) rowCount(sc *scope, e tsql.Expr) string {
	return c.apply("rows", BigInt, func(args []Datum) (Datum, error) {
		if args[0].IsNull() || args[0].n < 0 {
			return Datum{}, Errorf(1014, "A TOP or FETCH clause contains an invalid value.").withClass(15)
		}
		return args[0], nil
	}, c.convert(c.scalar(sc.child(sc.parent), e), BigInt)).sql
}

func (c *compiler) top(sc *scope, p *plan, top *tsql.Top, keys []string) *plan {
	switch {
	case top == nil:
		return p
	case !top.Percent && !top.WithTies:
		p.limit = " LIMIT " + c.rowCount(sc, top.Count)
		return p
	case p.distinct:
		fail(Unsupported("DISTINCT with TOP PERCENT or WITH TIES"))
	}
	position, window := "row_number()", ""
	if top.WithTies {
		position = "rank()"
	}
	if len(keys) > 0 {
		window = "ORDER BY " + strings.Join(keys, ",")
	}
	n := len(p.fields)
	p.order = ""
	p.fields = append(p.fields, field{expr: expr{sql: position + " OVER (" + window + ")"}}, field{expr: expr{sql: "count(*) OVER ()"}})
	p = c.selectFrom(p.sql(), p.fields)
	position, total := p.fields[n].sql, p.fields[n+1].sql
	if top.Percent {
		p.body += " WHERE (" + position + "-1)*100<" + total + "*" + c.convert(c.scalar(sc.child(sc.parent), top.Count), Double).sql
	} else {
		p.body += " WHERE " + position + "<=" + c.rowCount(sc, top.Count)
	}
	p.fields, p.order = p.fields[:n], " ORDER BY "+position
	return p
}
