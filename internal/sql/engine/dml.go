package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func targetTable(target tsql.TableSource, outputs []*tsql.Output) *tsql.Table {
	table, ok := target.(*tsql.Table)
	if !ok {
		fail(Unsupported("writing to a function"))
	}
	if len(outputs) > 0 {
		fail(Unsupported("OUTPUT"))
	}
	return table
}

// write makes src the statement's target.
func (c *compiler) write(src *source, verb string) *Relation {
	if src.use == nil || src.use.relation.Table == "" {
		fail(Unsupported(verb + " on '" + tsql.Unquoted(src.table) + "', which is not a table"))
	}
	src.use.Verb, c.Verb, c.Target = verb, verb, src.use.relation
	return c.Target
}

// writeColumn finds a column of the target, and records that it is written.
func writeColumn(target *source, name string) Column {
	columns := target.use.relation.Columns
	i := slices.IndexFunc(columns, func(column Column) bool { return sameName(column.Name, name) })
	if i < 0 {
		fail(errNoColumn(name))
	}
	if columns[i].Computed != nil {
		fail(Errorf(271, "The column \"%s\" cannot be modified because it is a computed column.", name))
	}
	if slices.Contains(target.use.Written, columns[i].Name) {
		fail(Errorf(264, "The column name '%s' is specified more than once in the SET clause or column list of an INSERT.", name))
	}
	target.use.Written = append(target.use.Written, columns[i].Name)
	return columns[i]
}

// limitRows applies a write's TOP, and SET ROWCOUNT.
func (c *compiler) limitRows(sc *scope, p *plan, top *tsql.Top) *plan {
	if top != nil {
		p = c.top(sc, c.simplify(p), top, nil)
	}
	if c.settings.RowCount > 0 {
		p = c.simplify(p)
		p.limit = " LIMIT " + Int(c.settings.RowCount).SQL()
	}
	return p
}

func (c *compiler) insert(sc *scope, s *tsql.Insert) {
	c.hints(s.Option)
	with := c.with(sc, s.With)
	target := c.table(sc, targetTable(s.Target, s.Outputs))
	c.write(target, "INSERT")
	names := s.Columns
	if len(names) == 0 && !s.DefaultValues {
		names = insertable(c.Target)
	}
	var p *plan
	switch {
	case s.Exec != nil:
		fail(Unsupported("INSERT ... EXEC"))
	case s.Query != nil:
		p = c.query(sc, s.Query)
	case s.DefaultValues:
		p = &plan{}
	default:
		p = c.insertValues(sc, target, names, s)
	}
	checkInsertArity(len(p.fields), len(names), len(s.Columns) > 0)
	c.insertRows(sc, target, names, c.limitRows(sc, p, s.Top))
	c.sql = with + c.sql
}

func insertable(r *Relation) (names []string) {
	for _, column := range r.Columns {
		if column.Identity == nil && column.Computed == nil && !column.Hidden {
			names = append(names, column.Name)
		}
	}
	return names
}

func checkInsertArity(values, columns int, listed bool) {
	switch {
	case values == columns:
	case !listed:
		fail(Errorf(213, "Column name or number of supplied values does not match table definition."))
	case values < columns:
		fail(Errorf(109, "There are more columns in the INSERT statement than values specified.").withClass(15))
	default:
		fail(Errorf(110, "There are fewer columns in the INSERT statement than values specified.").withClass(15))
	}
}

func (c *compiler) insertValues(sc *scope, target *source, names []string, s *tsql.Insert) *plan {
	columns := mapSlice(names, func(name string) Column { return writeColumn(target, name) })
	target.use.Written = nil // insertRows records them
	rows := mapSlice(s.Rows, func(row *tsql.Row) *plan {
		checkInsertArity(len(row.Values), len(columns), len(s.Columns) > 0)
		p := &plan{}
		for i, value := range row.Values {
			p.fields = append(p.fields, field{expr: c.valueOrDefault(sc, value, columns[i])})
		}
		return p
	})
	if len(rows) == 1 {
		return rows[0]
	}
	return c.values(rows, c.unifyArms(rows))
}

func (c *compiler) valueOrDefault(sc *scope, e tsql.Expr, column Column) expr {
	if isDefault(e) {
		return c.defaultOf(sc, column)
	}
	return c.scalar(sc, e)
}

func (c *compiler) defaultOf(sc *scope, column Column) expr {
	switch {
	case column.Identity != nil:
		return c.invoke(volatileCall, closureKey{result: BigInt}, func([]Datum) (Datum, error) {
			n, err := column.Identity()
			return Int(n), err
		})
	case column.Default == nil:
		return untypedNull()
	}
	c.nesting++ // its nodes lie in another text
	defer func() { c.nesting-- }()
	return c.scalar(&scope{names: sc.names}, column.Default)
}

func (c *compiler) selectInto(sc *scope, s *tsql.SelectStatement, r *Relation) {
	c.hints(s.Option)
	target := c.tableSource(r, tsql.ObjectName{})
	p, names := c.query(sc, s.Query), insertable(c.write(target, "INSERT"))
	checkInsertArity(len(p.fields), len(names), false)
	c.insertRows(sc, target, names, c.limitRows(sc, p, nil))
}

// insertRows stores p's rows in the named columns, and defaults in the others.
func (c *compiler) insertRows(sc *scope, target *source, names []string, p *plan) {
	p = c.simplify(p)
	var stored []string
	for i, name := range names {
		column := writeColumn(target, name)
		if column.Identity != nil && !c.Target.IdentityInsert {
			fail(Errorf(544, "Cannot insert explicit value for identity column in table '%s' when IDENTITY_INSERT is set to OFF.", c.Target.Name))
		}
		stored, p.fields[i].expr = append(stored, column.stored()), c.store(p.fields[i].expr, column)
	}
	for _, column := range c.Target.Columns {
		if !slices.Contains(target.use.Written, column.Name) && (!column.Hidden || column.Default != nil || column.Identity != nil) {
			stored, p.fields = append(stored, column.stored()), append(p.fields, field{expr: c.store(c.defaultOf(sc, column), column)})
		}
	}
	c.sql = "INSERT INTO " + c.Target.Table + " (" + strings.Join(stored, ",") + ") " + p.sql()
}

// store converts e for a column. Unlike CAST, it refuses to cut a string short.
func (c *compiler) store(e expr, column Column) expr {
	conv := c.conversion(e, column.Type)
	table, verb, unchanged := c.Target.Name, c.Verb, conv.keepsStorage()
	return c.apply("", column.Type, func(args []Datum) (Datum, error) {
		d, err := e.mask.apply(args[0], e.typ)
		switch {
		case err != nil:
			return d, err
		case d.IsNull() && column.NotNull:
			return d, Errorf(515, "Cannot insert the value NULL into column '%s', table '%s'; column does not allow nulls. %s fails.", column.Name, table, verb)
		case unchanged:
			return d, checkOverflow(d, conv.from)
		case conv.truncates(d):
			return d, Errorf(2628, "String or binary data would be truncated in table '%s', column '%s'.", table, column.Name)
		}
		return conv.apply(d)
	}, e)
}

func (c conversion) truncates(d Datum) bool {
	if !c.to.sized() || c.from.family() != c.to.family() || c.to.Length == Max || len(d.s) <= c.to.Length {
		return false
	}
	return c.to.family() == binaries || textLength(strings.TrimRight(d.s, " ")) > c.to.Length
}

// targetRows compiles the FROM and WHERE of an UPDATE or a DELETE, into a plan that selects the target's row ids.
func (c *compiler) targetRows(sc *scope, verb string, table *tsql.Table, from []tsql.TableSource, where tsql.Expr) (*source, *plan) {
	body := c.from(sc, from)
	target := findTarget(sc, table.Name)
	if target == nil {
		target = c.table(sc, table)
		sc.add(target)
		if body == "" {
			body = " FROM " + target.sql
		} else {
			body += " JOIN " + target.sql
		}
	}
	rowID := expr{sql: target.alias + "." + rowIDName(c.write(target, verb)), typ: BigInt}
	return target, &plan{fields: []field{{expr: rowID}}, body: body + c.where(sc, where)}
}

// findTarget returns the source that a write names: by its exposed name, or as the only reference to that table.
func findTarget(sc *scope, name tsql.ObjectName) (target *source) {
	qualifier := []string{name.Schema, name.Object}
	if i := slices.IndexFunc(sc.sources, func(src *source) bool { return src.answersTo(qualifier) }); i >= 0 {
		return sc.sources[i]
	}
	for _, src := range sc.sources {
		if !(&source{name: src.table}).answersTo(qualifier) {
			continue
		}
		if target != nil {
			fail(Errorf(8154, "The table '%s' is ambiguous.", tsql.Unquoted(name)))
		}
		target = src
	}
	return target
}

// rowIDName returns a name of SQLite's row id that no column hides.
func rowIDName(r *Relation) string {
	for _, name := range []string{"_rowid_", "rowid", "oid"} {
		if !slices.ContainsFunc(r.Columns, func(column Column) bool { return strings.EqualFold(cmp.Or(column.Stored, column.Name), name) }) {
			return name
		}
	}
	fail(Unsupported("writing to a table with the columns _rowid_, rowid and oid"))
	return ""
}

func (c *compiler) update(sc *scope, s *tsql.Update) {
	c.hints(s.Option)
	with := c.with(sc, s.With)
	target, p := c.targetRows(sc, "UPDATE", targetTable(s.Target, s.Outputs), s.From, s.Where)
	var sets []string
	for _, set := range s.Set {
		if set.Variable != "" || set.Column == nil {
			fail(Unsupported("an UPDATE that sets a variable or calls a method"))
		}
		column := writeColumn(target, set.Column.Column())
		if column.Identity != nil {
			fail(Errorf(8102, "Cannot update identity column '%s'.", column.Name))
		}
		value := c.valueOrDefault(sc, set.Value, column)
		if set.Op != "=" {
			value = c.assigned((&scope{sources: []*source{target}}).column(&tsql.ColumnRef{Parts: []string{column.Name}}), set.Op, value)
		}
		sets = append(sets, column.stored()+"=changed."+columnName(len(p.fields)))
		p.fields = append(p.fields, field{expr: c.store(value, column)})
	}
	c.sql = with + "UPDATE " + c.Target.Table + " AS target SET " + strings.Join(sets, ",") +
		" FROM (" + c.limitRows(sc, p, s.Top).sql() + ") AS changed WHERE target." + rowIDName(c.Target) + "=changed.c0"
}

func (c *compiler) delete(sc *scope, s *tsql.Delete) {
	c.hints(s.Option)
	with := c.with(sc, s.With)
	_, p := c.targetRows(sc, "DELETE", targetTable(s.Target, s.Outputs), s.From, s.Where)
	c.sql = with + "DELETE FROM " + c.Target.Table + " WHERE " + rowIDName(c.Target) + " IN (" + c.limitRows(sc, p, s.Top).sql() + ")"
}
