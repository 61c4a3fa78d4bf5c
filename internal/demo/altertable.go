package demo

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func (s *session) alterTable(st *tsql.AlterTable) error {
	o, err := s.alterable(st.Name, 4902, kindTable)
	if err != nil {
		return err
	}
	o = o.altered()
	switch st.Action {
	case "ADD":
		return s.addToTable(o, st.Def)
	case "ALTER COLUMN":
		return s.alterColumn(o, st.Def.Columns[0])
	case "DROP":
		return s.dropFromTable(st)
	case "ENABLE CHANGE_TRACKING":
		return s.enableTracking(o)
	case "DISABLE CHANGE_TRACKING":
		return s.disableTracking(o)
	}
	return engine.Unsupported("ALTER TABLE " + st.Action)
}

func (s *session) addToTable(o *object, def *tsql.TableDef) error {
	for _, column := range def.Columns {
		c, err := s.addColumn(o, column, constraintsOf(def))
		if err != nil {
			return err
		}
		if err := s.script("ALTER TABLE " + o.file() + o.stored() + " ADD " + c.declaration()); err != nil {
			return err
		}
		if !c.nullable {
			if err := s.fillColumn(o, c); err != nil {
				return err
			}
		}
	}
	return s.addConstraints(o, constraintsOf(def))
}

// fillColumn gives the rows that are already there a value for a new NOT NULL column.
func (s *session) fillColumn(o *object, c *column) error {
	var value engine.Value
	if c.defaultValue != nil {
		var err error
		if value, err = s.evaluateAs(c.defaultValue, c.typ); err != nil {
			return err
		}
	}
	return s.rewriteColumn(o, c, func(engine.Datum) (engine.Datum, error) {
		if value.IsNull() {
			return null, engine.Errorf(4901, "Column '%s' cannot be added to non-empty table '%s' because it allows no nulls and has no DEFAULT.", c.name, o.name)
		}
		return value.Datum, nil
	})
}

func (s *session) alterColumn(o *object, def *tsql.ColumnDef) error {
	old := o.columnNamed(def.Name)
	if old == nil {
		return errNoColumn(o, def.Name)
	}
	if def.Type == nil && len(def.Options) == 1 {
		return s.alterMask(o, old, def.Options[0])
	}
	typ, err := columnType(def)
	if err != nil {
		return err
	}
	if name := o.dependent(old); name != "" {
		return errDependent(name, old)
	}
	c := o.editColumn(old)
	c.typ, c.textType, c.nullable, c.collation = typ, textTypes[def.Type.Name], !def.NotNull, def.Collation
	if c.mask, c.maskFunction = nil, ""; len(def.Options) > 0 {
		if err := c.setMask(def.Options[0]); err != nil {
			return err
		}
	}
	s.put(o)
	return s.rewriteColumn(o, c, func(d engine.Datum) (engine.Datum, error) {
		if d.IsNull() && !c.nullable {
			return null, engine.Errorf(515, "Cannot insert the value NULL into column '%s', table '%s'; column does not allow nulls. UPDATE fails.", c.name, o.name)
		}
		v, err := engine.Value{Type: old.typ, Datum: d}.Convert(typ)
		return v.Datum, err
	})
}

func errNoColumn(o *object, name string) error {
	return engine.Errorf(4924, "ALTER TABLE failed because column '%s' does not exist in table '%s'.", name, o.name)
}

func errDependent(name string, c *column) error {
	return engine.Errorf(5074, "The object '%s' is dependent on column '%s'.", name, c.name)
}

const rewriteFunction = "rewrite_column"

func (s *session) rewriteColumn(o *object, c *column, rewrite func(engine.Datum) (engine.Datum, error)) error {
	if err := s.sqlite.Define(rewriteFunction, func(args []engine.Datum) (engine.Datum, error) { return rewrite(args[0]) }); err != nil {
		return err
	}
	return s.rebuild(o, c)
}

// rebuild moves a table's rows into its present shape, passing one column, if given, through rewriteFunction.
func (s *session) rebuild(o *object, rewritten *column) error {
	return s.script(o.rebuildSQL(func(c *column) string {
		if c == rewritten {
			return rewriteFunction + "(" + storedColumn(c.id) + ")"
		}
		return storedColumn(c.id)
	}) + o.triggersSQL())
}

func (s *session) dropFromTable(st *tsql.AlterTable) error {
	for _, name := range st.Constraints {
		if err := s.dropConstraint(s.scope().lookup(st.Name).altered(), name, st.IfExists); err != nil {
			return err
		}
	}
	if len(st.Columns) == 0 {
		return nil
	}
	o := s.scope().lookup(st.Name).altered()
	for _, name := range st.Columns {
		switch c := o.columnNamed(name); {
		case c == nil && st.IfExists:
		case c == nil:
			return errNoColumn(o, name)
		case o.dependent(c) != "":
			return errDependent(o.dependent(c), c)
		case len(o.columns) == 1:
			return engine.Errorf(4923, "ALTER TABLE DROP COLUMN failed because '%s' is the only data column in table '%s'.", name, o.name)
		default:
			o.columns = filtered(o.columns, func(other *column) bool { return other != c })
		}
	}
	s.put(o)
	return s.rebuild(o, nil)
}

func (s *session) dropConstraint(o *object, name string, ifExists bool) error {
	if key := first(o.foreignKeys, func(key *foreignKey) bool { return sameName(key.name, name) }); key != nil {
		return s.dropForeignKey(key)
	}
	if x := o.indexNamed(name); x != nil && x.constraint {
		return s.removeIndex(o, x)
	}
	if c := first(o.columns, func(c *column) bool { return strings.EqualFold(c.defaultName, name) }); c != nil {
		c = o.editColumn(c)
		c.defaultValue, c.defaultName = nil, ""
		s.put(o)
		return nil
	}
	if ifExists {
		return nil
	}
	return engine.Errorf(3728, "'%s' is not a constraint.", name)
}

func (s *session) enableTracking(o *object) error {
	db := s.world.database(o.database)
	switch {
	case !db.tracking:
		return engine.Errorf(1718, "Change tracking must be enabled on database '%s' before it can be enabled on table '%s'.", db.name, o.name)
	case o.primaryKey() == nil:
		return engine.Errorf(4997, "Cannot enable change tracking on table '%s'. Change tracking requires a primary key on the table.", o.name)
	case o.tracking != nil:
		return engine.Errorf(4996, "Change tracking is already enabled for table '%s'.", o.name)
	}
	version := s.store.trackingVersion(db)
	o.tracking = &tracking{begin: version, minValid: version}
	s.put(o)
	return s.script(o.createChangesSQL() + o.triggersSQL())
}

func (s *session) disableTracking(o *object) error {
	if o.tracking == nil {
		return engine.Errorf(4998, "Change tracking is not enabled on table '%s'.", o.name)
	}
	o.tracking = nil
	s.put(o)
	return s.script(o.triggersSQL() + o.dropChangesSQL())
}

// truncate empties a table as SQL Server does: the log and the row count move, the leaf counts start
// again, the usage statistics and modify_date stay, and Change Tracking only forgets what came before.
func (s *session) truncate(st *tsql.Truncate) error {
	old, err := s.alterable(st.Table, 4701, kindTable)
	switch {
	case err != nil:
		return err
	case len(st.Partitions) > 0:
		return engine.Unsupported("partitions")
	case old.isReferenced():
		return engine.Errorf(4712, "Cannot truncate table '%s' because it is being referenced by a FOREIGN KEY constraint.", tsql.Unquoted(st.Table))
	}
	o := *old
	sql := o.dropStorageSQL() + o.createTableSQL()
	if o.tracking != nil {
		o.tracking = &tracking{begin: o.tracking.begin, minValid: s.store.trackingVersion(s.world.database(o.database))}
		sql += o.createChangesSQL()
	}
	s.put(&o)
	o.counters.evict()
	o.counters.trackedChanges.Store(0)
	rows, identities := o.counters.rows.Swap(0), o.counters.identities.Swap(0)
	if s.tx.writing {
		s.tx.undo = append(s.tx.undo, func() {
			o.counters.rows.Add(rows)
			o.counters.identities.Store(identities)
		})
	}
	return s.script(sql + o.triggersSQL())
}
