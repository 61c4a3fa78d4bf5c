package engine

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const maxNesting = 32

// from compiles a FROM clause into sc.
func (c *compiler) from(sc *scope, list []tsql.TableSource) string {
	if len(list) == 0 {
		return ""
	}
	sc.joins = len(list) > 1
	sql := " FROM " + c.joined(sc, list[0])
	for _, item := range list[1:] {
		sql += " JOIN " + c.operand(sc, item)
	}
	return sql
}

// operand compiles the right side of a join.
func (c *compiler) operand(sc *scope, t tsql.TableSource) string {
	before := len(sc.sources)
	sql := c.joined(sc, t)
	if len(sc.sources) > before+1 {
		return "(" + sql + ")"
	}
	return sql
}

func (c *compiler) joined(sc *scope, t tsql.TableSource) string {
	switch t := t.(type) {
	case *tsql.ParenTable:
		return c.joined(sc, t.Source)
	case *tsql.Join:
		return c.join(sc, t)
	}
	src := c.source(sc.child(sc.parent), t)
	if sc.joins && src.use != nil && src.use.relation.scansWhole() {
		// SQLite would scan it again for every outer row; a subquery that it cannot flatten is read once and indexed.
		src.sql = "(" + (&plan{fields: src.fields, body: " FROM " + src.sql, limit: " LIMIT -1"}).sql() + ") AS " + src.alias
	}
	sc.add(src)
	return src.sql
}

func (r *Relation) scansWhole() bool {
	return r.Scan != nil && r.TextKey == "" && (r.Key == "" || r.KeyOrdered)
}

func (c *compiler) join(sc *scope, j *tsql.Join) string {
	sc.joins = true
	first := len(sc.sources)
	left := c.joined(sc, j.Left)
	middle := len(sc.sources)
	var right string
	if strings.HasSuffix(j.Kind, "APPLY") {
		right = c.lateral(sc, j.Right)
	} else {
		right = c.operand(sc, j.Right)
	}
	if j.On != nil {
		visible := sc.child(sc.parent)
		visible.sources = sc.sources[first:]
		right += " ON " + c.condition(visible, j.On).sql
	}
	operator := " JOIN " // never CROSS JOIN, which would fix the order of the loops
	switch j.Kind {
	case "LEFT", "OUTER APPLY":
		operator = " LEFT JOIN "
		allowNulls(sc.sources[middle:])
	case "RIGHT":
		operator = " RIGHT JOIN "
		allowNulls(sc.sources[first:middle])
	case "FULL":
		operator = " FULL JOIN "
		allowNulls(sc.sources[first:])
	}
	return left + operator + right
}

func allowNulls(sources []*source) {
	for _, src := range sources {
		for i := range src.fields {
			src.fields[i].notNull = false
		}
	}
}

// lateral compiles the right side of an APPLY. SQLite lets only a function's arguments see the tables to their left,
// so a correlated side becomes an argument that sets its rows aside, and the function reads them back.
func (c *compiler) lateral(sc *scope, t tsql.TableSource) string {
	before := sc.references
	src := c.source(sc.child(sc), t)
	correlated := sc.references > before
	sc.add(src)
	if !correlated || src.use != nil && src.use.relation.Scan != nil {
		return src.sql
	}
	var aside, rows [][]Datum
	setAside := c.invoke(volatileCall, closureKey{}, func(row []Datum) (Datum, error) {
		aside = append(aside, slices.Clone(row))
		return Int(1), nil
	}, mapSlice(src.fields, func(f field) expr { return f.expr })...)
	count := expr{sql: "(SELECT count(" + setAside.sql + ") FROM " + src.sql + ")", typ: BigInt}
	src.alias = c.newAlias()
	src.fields = through(src.alias, src.fields)
	src.sql = c.scan(&Relation{Columns: make([]Column, len(src.fields)), Scan: func(s Scan) (Cursor, error) {
		// A failed run may have left rows over. There are too few only if SQLite saw no need to compute them again.
		if n := int(s.Args[0].n); n <= len(aside) {
			rows, aside = aside[len(aside)-n:], nil
		}
		return Rows(rows...), nil
	}}, []expr{count}) + " AS " + src.alias
	return src.sql
}

// source compiles one table, function or derived table. sc is empty; its parent has the columns in sight.
func (c *compiler) source(sc *scope, t tsql.TableSource) *source {
	c.visit(t)
	switch t := t.(type) {
	case *tsql.Table:
		return c.table(sc, t).as(t.Alias, nil)
	case *tsql.TableFunction:
		return c.tableFunction(sc, t).as(t.Alias, t.Columns)
	case *tsql.DerivedTable:
		return c.subquerySource(c.query(sc, t.Query)).as(t.Alias, t.Columns)
	case *tsql.ValuesTable:
		rows := mapSlice(t.Rows, func(row *tsql.Row) *plan {
			return &plan{fields: mapSlice(c.scalars(sc, row.Values), func(e expr) field { return field{expr: e} })}
		})
		return c.subquerySource(c.values(rows, c.unifyArms(rows))).as(t.Alias, t.Columns)
	}
	fail(Unsupported(nodeName(t)))
	return nil
}

func (s *source) as(alias string, columns []string) *source {
	if alias != "" {
		s.name = tsql.ObjectName{Object: alias}
	}
	if s.use == nil || len(columns) > 0 {
		s.fields = named(s.name.Object, s.fields, columns)
	}
	return s
}

func (c *compiler) subquerySource(p *plan) *source {
	alias := c.newAlias()
	return &source{sql: "(" + p.sql() + ") AS " + alias, alias: alias, fields: through(alias, p.fields)}
}

func (c *compiler) table(sc *scope, t *tsql.Table) *source {
	if t.SystemTime != nil || t.Sample != nil {
		fail(Unsupported("FOR SYSTEM_TIME and TABLESAMPLE"))
	}
	for _, cte := range slices.Backward(sc.ctes) {
		if t.Name.IsBare() && sameName(cte.name, t.Name.Object) {
			alias := c.newAlias()
			cte.lastAlias = alias
			return &source{name: t.Name, table: t.Name, sql: cte.sqlName + " AS " + alias, alias: alias, fields: through(alias, cte.fields)}
		}
	}
	return c.relation(sc, resolve(sc, Reference{Name: t.Name}), t.Name, nil)
}

func resolve(sc *scope, ref Reference) *Relation {
	r := must(sc.names.catalog.Relation(ref))
	switch {
	case r != nil:
	case strings.HasPrefix(ref.Name.Object, "@"):
		fail(Errorf(1087, "Must declare the table variable \"%s\".", ref.Name.Object).withClass(15))
	case ref.Function != nil && ref.Function.BuiltIn != "":
		fail(Unsupported(ref.Function.BuiltIn))
	default:
		fail(Errorf(208, "Invalid object name '%s'.", tsql.Unquoted(ref.Name)))
	}
	return r
}

func (c *compiler) tableFunction(sc *scope, t *tsql.TableFunction) *source {
	if build, ok := tableFunctions[t.BuiltIn]; ok {
		args := c.scalars(sc, t.Args)
		return c.relation(sc, build(t, args), t.Name, args)
	}
	r := resolve(sc, Reference{Name: t.Name, Function: t})
	args := make([]expr, len(t.Args))
	for i, arg := range t.Args {
		switch {
		case !isDefault(arg):
			args[i] = c.scalar(sc, arg)
		case i < len(r.Params) && r.Params[i].Default != nil:
			args[i] = c.scalar(sc, r.Params[i].Default)
		default:
			args[i] = untypedNull()
		}
	}
	return c.relation(sc, r, t.Name, args)
}

func isDefault(e tsql.Expr) bool {
	keyword, ok := e.(*tsql.Keyword)
	return ok && keyword.Word == "DEFAULT"
}

var argumentMark = regexp.MustCompile(`'[^']*'|"[^"]*"|\?\d+`)

func (c *compiler) relation(sc *scope, r *Relation, name tsql.ObjectName, args []expr) *source {
	if len(args) < len(r.Params) {
		fail(Errorf(313, "An insufficient number of arguments were supplied for the procedure or function %s.", tsql.Unquoted(name)))
	}
	if len(args) > maxScanArgs && r.Scan != nil || len(args) > len(r.Params) && r.Query != nil {
		fail(Errorf(8144, "Procedure or function %s has too many arguments specified.", tsql.Unquoted(name)))
	}
	for i, param := range r.Params {
		args[i] = c.convert(args[i], param.Type)
	}
	src := c.tableSource(r, name)
	switch {
	case r.Table != "":
		c.computeColumns(sc, src, r)
		c.filterRows(src, r)
	case r.Query != nil:
		view := c.subquerySource(c.view(sc, r, args))
		src.sql, src.alias = view.sql, view.alias
		src.fields = named(name.Object, view.fields, mapSlice(r.Columns, func(column Column) string { return column.Name }))
	case r.Scan != nil:
		src.sql, src.fields = c.scan(r, args)+" AS "+src.alias, through(src.alias, src.fields)
	case r.SQL != "":
		src.sql = "(" + argumentMark.ReplaceAllStringFunc(r.SQL, func(mark string) string {
			if n, err := strconv.Atoi(mark[1:]); err == nil && n >= 1 && n <= len(args) {
				return args[n-1].sql
			}
			return mark
		}) + ") AS " + src.alias
	}
	return src
}

// tableSource records a use of r, and reads it as a stored table.
func (c *compiler) tableSource(r *Relation, name tsql.ObjectName) *source {
	alias := c.newAlias()
	src := &source{name: name, table: name, sql: r.Table + " AS " + alias, alias: alias, use: &use{r, Access{Verb: "SELECT"}}}
	c.uses = append(c.uses, src.use)
	src.fields = make([]field, len(r.Columns))
	for i, column := range r.Columns {
		e := expr{typ: column.Type, notNull: column.NotNull, mask: column.Mask}
		if r.Scan == nil {
			e.sql = alias + "." + column.stored()
		}
		if collationMatchesCase(column.Collation) {
			e.caseRule = matchCaseByColumn
		}
		src.fields[i] = field{e, column.Name, column.Hidden}
	}
	return src
}

func (c *compiler) computeColumns(sc *scope, src *source, r *Relation) {
	c.nesting++ // their nodes lie in another text
	for i, column := range r.Columns {
		if column.Computed != nil {
			src.fields[i].expr = c.scalar(&scope{names: sc.names, sources: []*source{{fields: src.fields}}}, column.Computed)
		}
	}
	c.nesting--
}

// filterRows hides the rows that fail r's Filter. It passes on the row id, by which UPDATE and DELETE find the others.
func (c *compiler) filterRows(src *source, r *Relation) {
	if r.Filter == nil {
		return
	}
	c.nesting++
	masked := c.maskedReads
	where := c.where(&scope{names: &namespace{catalog: r.Scope}, sources: []*source{{fields: src.fields}}}, r.Filter)
	c.nesting, c.maskedReads = c.nesting-1, masked
	src.sql = "(SELECT *," + rowIDName(r) + " AS " + rowIDName(r) + " FROM " + src.sql + where + ") AS " + src.alias
}

func (c Column) stored() string { return QuoteName(cmp.Or(c.Stored, c.Name)) }

func (c *compiler) view(sc *scope, r *Relation, args []expr) *plan {
	if c.nesting++; c.nesting > maxNesting {
		fail(Errorf(217, "Maximum stored procedure, function, trigger, or view nesting level exceeded (limit %d).", maxNesting))
	}
	names := &namespace{catalog: r.Scope, params: map[string]expr{}}
	if r.Scope == nil {
		names.catalog = sc.names.catalog
	}
	for i, param := range r.Params {
		names.params[strings.ToLower(param.Name)] = args[i]
	}
	p := c.query(&scope{names: names}, r.Query)
	c.nesting--
	return p
}

// scan returns the call of scanTable that reads r.
func (c *compiler) scan(r *Relation, args []expr) string {
	if len(r.Columns) > maxScanColumns {
		fail(Unsupported("a computed table of over " + strconv.Itoa(maxScanColumns) + " columns"))
	}
	position := func(name string) int {
		return slices.IndexFunc(r.Columns, func(column Column) bool { return name != "" && column.Name == name })
	}
	spec := constant(Int(int64(newScanSpec(len(c.scans), position(r.Key), position(r.TextKey), r.KeyOrdered))), BigInt)
	c.scans = append(c.scans, func(s Scan) (Cursor, error) {
		for i := range s.Args {
			s.Args[i].Type = args[i].typ
		}
		return r.Scan(s)
	})
	return scanTable + "(" + joinSQL(append([]expr{spec}, args...), plainSQL) + ")"
}
