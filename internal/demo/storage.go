package demo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// The SQLite text that keeps a table. Foreign keys and Change Tracking are triggers, because
// SQLite can add and drop those without rebuilding the table.

// nextVersionFunction gives a trigger the version that its transaction will have. One writer at a time makes that known in advance.
const nextVersionFunction = "next_change_version"

// spell joins a pattern's form for each column, in which # stands for the column's stored name.
func spell(columns []int, pattern, separator string) string {
	parts := make([]string, len(columns))
	for i, id := range columns {
		parts[i] = strings.ReplaceAll(pattern, "#", storedColumn(id))
	}
	return strings.Join(parts, separator)
}

func (c *column) declaration() string { return storedColumn(c.id) + " " + c.typ.Declaration() }

func (o *object) createTableSQL() string {
	key := o.primaryKey()
	var columns []string
	for _, c := range o.columns {
		declaration := c.declaration()
		if key != nil && key.rowID && key.columns[0] == c.id {
			declaration += " PRIMARY KEY"
		}
		columns = append(columns, declaration)
	}
	sql := fmt.Sprintf("CREATE TABLE %s%s (%s);", o.file(), o.stored(), strings.Join(columns, ", "))
	for _, x := range o.indexes {
		sql += o.createIndexSQL(x)
	}
	return sql
}

func (o *object) dropTableSQL() string { return "DROP TABLE IF EXISTS " + o.file() + o.stored() + ";" }

func (o *object) createIndexSQL(x *index) string {
	if x.rowID {
		return ""
	}
	kind := "INDEX"
	if x.unique {
		kind = "UNIQUE INDEX"
	}
	return fmt.Sprintf("CREATE %s %s%s ON %s (%s);", kind, o.file(), x.stored(), o.stored(), spell(x.columns, "#", ", "))
}

// rebuildSQL moves the rows into a table of o's present shape. value gives the SQL for each column's content.
func (o *object) rebuildSQL(value func(*column) string) string {
	var values []string
	for _, c := range o.columns {
		values = append(values, value(c))
	}
	return fmt.Sprintf("CREATE TABLE temp.spare AS SELECT * FROM %s;%s%sINSERT INTO %[1]s SELECT %[4]s FROM temp.spare; DROP TABLE temp.spare;",
		o.file()+o.stored(), o.dropTableSQL(), o.createTableSQL(), strings.Join(values, ", "))
}

func (o *object) createChangesSQL() string {
	key := o.primaryKey().columns
	var columns []string
	for _, id := range key {
		columns = append(columns, o.column(id).declaration())
	}
	return fmt.Sprintf("CREATE TABLE %[1]s (%[2]s, version INTEGER, created INTEGER, deleted INTEGER, PRIMARY KEY (%[3]s)); CREATE INDEX %[1]s_version ON %[1]s (version);",
		o.storedChanges(), strings.Join(columns, ", "), spell(key, "#", ", "))
}

func (o *object) dropChangesSQL() string { return "DROP TABLE " + o.storedChanges() + ";" }

// dropStorageSQL drops the table with its record of changes.
func (o *object) dropStorageSQL() string {
	if o.tracking != nil {
		return o.dropTableSQL() + o.dropChangesSQL()
	}
	return o.dropTableSQL()
}

// changes is CHANGETABLE (CHANGES o, version).
func (o *object) changes() *engine.Relation {
	relation := &engine.Relation{Name: o.name, Params: []engine.Column{{Type: engine.BigInt}}, Columns: []engine.Column{
		{Name: "SYS_CHANGE_VERSION", Type: engine.BigInt},
		{Name: "SYS_CHANGE_CREATION_VERSION", Type: engine.BigInt},
		{Name: "SYS_CHANGE_OPERATION", Type: engine.Type{Kind: engine.KindNChar, Length: 1}},
	}}
	relation.SQL = `SELECT version AS SYS_CHANGE_VERSION, created AS SYS_CHANGE_CREATION_VERSION,
		CASE WHEN deleted THEN 'D' WHEN created > coalesce(?1, -1) THEN 'I' ELSE 'U' END AS SYS_CHANGE_OPERATION`
	for _, id := range o.primaryKey().columns {
		c := o.column(id)
		relation.Columns = append(relation.Columns, engine.Column{Name: c.name, Type: c.typ})
		relation.SQL += ", " + storedColumn(id) + " AS " + engine.QuoteName(c.name)
	}
	relation.SQL += " FROM " + o.storedChanges() + " WHERE version > coalesce(?1, -1)"
	return relation
}

// triggers holds the steps that follow each kind of change to a row.
type triggers struct{ insert, update, delete string }

// triggersSQL replaces the table's triggers with those that its keys and tracking now call for.
func (o *object) triggersSQL() string {
	var t triggers
	for _, key := range o.foreignKeys {
		check := key.conflict(key.orphan("NEW."))
		t.insert += check
		t.update += check
	}
	for _, key := range o.referencedBy {
		t.delete += key.follow(key.onDelete, "1", true)
		t.update += key.follow(key.onUpdate, changed(key.parentColumns), false)
	}
	if o.tracking != nil {
		rekeyed, version := changed(o.primaryKey().columns), fmt.Sprintf("%s(%d)", nextVersionFunction, o.database)
		t.insert += o.recordChange("NEW", version, version, "1")
		t.update += o.recordChange("OLD", version, "NULL", rekeyed) + o.recordChange("NEW", version, "CASE WHEN "+rekeyed+" THEN "+version+" END", "1")
		t.delete += o.recordChange("OLD", version, "NULL", "1")
	}
	return o.triggerSQL("INSERT", t.insert) + o.triggerSQL("UPDATE", t.update) + o.triggerSQL("DELETE", t.delete)
}

func (o *object) triggerSQL(event, steps string) string {
	name := o.file() + o.stored() + "_" + event
	sql := "DROP TRIGGER IF EXISTS " + name + ";"
	if steps != "" {
		sql += fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s BEGIN %s END;", name, event, o.stored(), steps)
	}
	return sql
}

func changed(columns []int) string { return "(" + spell(columns, "OLD.# IS NOT NEW.#", " OR ") + ")" }

// recordChange notes the key of the NEW row as present, or that of the OLD row as deleted.
func (o *object) recordChange(row, version, created, condition string) string {
	return fmt.Sprintf(`INSERT INTO %s SELECT %s, %s, %s, %t WHERE %s ON CONFLICT DO UPDATE
		SET version = excluded.version, created = coalesce(excluded.created, created), deleted = excluded.deleted;`,
		o.storedChanges(), spell(o.primaryKey().columns, row+".#", ", "), version, created, row == "OLD", condition)
}

// pairs spells child = parent for each column of the key.
func (k *foreignKey) pairs(child, parent, separator string) string {
	var parts []string
	for i, id := range k.childColumns {
		parts = append(parts, child+storedColumn(id)+" = "+parent+storedColumn(k.parentColumns[i]))
	}
	return strings.Join(parts, separator)
}

// orphan is the condition that a child row has no parent.
func (k *foreignKey) orphan(child string) string {
	return fmt.Sprintf("%s AND NOT EXISTS (SELECT 1 FROM t%d AS parent WHERE %s)",
		spell(k.childColumns, child+"# IS NOT NULL", " AND "), k.parent, k.pairs(child, "parent.", " AND "))
}

func (k *foreignKey) conflict(condition string) string {
	return fmt.Sprintf("SELECT RAISE(ABORT, %s) WHERE %s;", text("FOREIGN KEY "+strings.ReplaceAll(k.name, "\x00", "")).SQL(), condition)
}

// follow is what a parent's deletion or new key does to its children.
func (k *foreignKey) follow(action, condition string, deleted bool) string {
	children := condition + " AND " + k.pairs("", "OLD.", " AND ")
	switch {
	case action == "SET NULL":
		return fmt.Sprintf("UPDATE t%d SET %s WHERE %s;", k.child, spell(k.childColumns, "# = NULL", ", "), children)
	case action == "CASCADE" && deleted:
		return fmt.Sprintf("DELETE FROM t%d WHERE %s;", k.child, children)
	case action == "CASCADE":
		return fmt.Sprintf("UPDATE t%d SET %s WHERE %s;", k.child, k.pairs("", "NEW.", ", "), children)
	}
	return k.conflict(fmt.Sprintf("EXISTS (SELECT 1 FROM t%d WHERE %s)", k.child, children))
}

// dependent names an index or a key that uses a column, if there is one.
func (o *object) dependent(c *column) string {
	for _, x := range o.indexes {
		if slices.Contains(x.columns, c.id) {
			return x.name
		}
	}
	for _, key := range o.foreignKeys {
		if slices.Contains(key.childColumns, c.id) {
			return key.name
		}
	}
	return ""
}
