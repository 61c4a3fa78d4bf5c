package demo

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func (s *session) newTable(name tsql.ObjectName) (*object, error) {
	o, err := s.newObject(name, kindTable, "CREATE TABLE")
	if err == nil {
		o.counters = &counters{}
	}
	return o, err
}

func (s *session) createTable(st *tsql.CreateTable) error {
	if st.Def == nil || len(st.Options) > 0 {
		return engine.Unsupported("this form of CREATE TABLE")
	}
	o, err := s.newTable(st.Name)
	if err != nil {
		return err
	}
	for _, def := range st.Def.Columns {
		if _, err := s.addColumn(o, def, constraintsOf(st.Def)); err != nil {
			return err
		}
	}
	var later []*tsql.Constraint
	for _, c := range constraintsOf(st.Def) {
		if c.Kind != "PRIMARY KEY" {
			later = append(later, c)
			continue
		}
		key, err := s.addIndex(o, c)
		if err != nil {
			return err
		}
		kind := o.column(key.columns[0]).typ.Kind
		key.rowID = len(key.columns) == 1 && kind >= engine.KindTinyInt && kind <= engine.KindBigInt
	}
	if err := s.script(o.createTableSQL()); err != nil {
		return err
	}
	return s.addConstraints(o, later)
}

// createTableLike creates the table of a SELECT INTO.
func (s *session) createTableLike(name tsql.ObjectName, columns []engine.Column) (*object, error) {
	o, err := s.newTable(name)
	if err == nil {
		err = o.takeColumns(columns, nil)
	}
	if err != nil {
		return nil, err
	}
	s.put(o)
	return o, s.script(o.createTableSQL())
}

// takeColumns gives an object the columns of a query, under other names if there are any.
func (o *object) takeColumns(columns []engine.Column, names []string) error {
	if names != nil && len(names) != len(columns) {
		return engine.Errorf(8158, "'%s' does not have as many columns as were specified in the column list.", o.name)
	}
	o.columns, o.lastColumn = nil, 0
	for i, c := range columns {
		if names != nil {
			c.Name = names[i]
		}
		if err := o.append(&column{name: c.Name, typ: c.Type, nullable: !c.NotNull, collation: c.Collation}); err != nil {
			return err
		}
	}
	return nil
}

func (o *object) append(c *column) error {
	switch {
	case c.name == "":
		return engine.Errorf(1038, "An object or column name is missing or empty.")
	case o.columnNamed(c.name) != nil:
		return engine.Errorf(2705, "Column names in each table must be unique. Column name '%s' in table '%s' is specified more than once.", c.name, o.name)
	}
	o.lastColumn++
	c.id, o.columns = o.lastColumn, appended(o.columns, c)
	return nil
}

// constraintsOf lists a definition's constraints, with the primary and unique keys before what may refer to them.
func constraintsOf(def *tsql.TableDef) []*tsql.Constraint {
	all := def.Constraints
	for _, c := range def.Columns {
		all = appended(all, c.Constraints...)
	}
	isForeign := func(c *tsql.Constraint) bool { return c.Kind == "FOREIGN KEY" }
	return append(filtered(all, func(c *tsql.Constraint) bool { return !isForeign(c) }), filtered(all, isForeign)...)
}

var textTypes = map[string]int{"image": 34, "text": 35, "ntext": 99}

func columnType(def *tsql.ColumnDef) (engine.Type, error) {
	if def.Type == nil || slices.ContainsFunc(def.Options, func(option *tsql.Option) bool { return option.Name != "MASKED" }) {
		return engine.Type{}, engine.Unsupported("column options such as ENCRYPTED and SPARSE")
	}
	return engine.DeclaredType(def.Type)
}

// addComputed adds a column that is computed whenever it is read. Its stored value stays NULL.
func (s *session) addComputed(o *object, def *tsql.ColumnDef) (*column, error) {
	p, err := s.scope().compile(func(env engine.Env) (*engine.Statement, error) {
		table, err := env.Catalog.(scope).relation(o, s.rightsOver(o))
		if err != nil {
			return nil, err
		}
		return engine.CompileComputed(env, table, def.Computed)
	})
	if err != nil {
		return nil, err
	}
	c := &column{name: def.Name, typ: p.Columns[0].Type, nullable: true, computed: def.Computed, computedText: "(" + def.Computed.Bounds().In(s.frame.text) + ")"}
	return c, o.append(c)
}

func (s *session) addColumn(o *object, def *tsql.ColumnDef, constraints []*tsql.Constraint) (*column, error) {
	if def.Computed != nil {
		return s.addComputed(o, def)
	}
	typ, err := columnType(def)
	if err != nil {
		return nil, err
	}
	if def.Identity != nil && (o.identityColumn() != nil || def.Identity.Increment == 0 || !isNumber(typ) || typ.Scale != 0) {
		return nil, engine.Errorf(2749, "Identity column '%s' must be the table's only one, of a whole number type, with an increment that is not 0.", def.Name)
	}
	inKey := slices.ContainsFunc(constraints, func(c *tsql.Constraint) bool {
		return c.Kind == "PRIMARY KEY" && slices.ContainsFunc(c.Columns, func(name string) bool { return sameName(name, def.Name) })
	})
	c := &column{
		name: def.Name, typ: typ, textType: textTypes[def.Type.Name], nullable: def.Null || !def.NotNull && !inKey && def.Identity == nil,
		collation: def.Collation, defaultValue: def.Default, identity: def.Identity,
	}
	if len(def.Options) > 0 {
		if err := c.setMask(def.Options[0]); err != nil {
			return nil, err
		}
	}
	return c, o.append(c)
}

// addConstraints gives a table its constraints and puts it in the catalog.
func (s *session) addConstraints(o *object, constraints []*tsql.Constraint) error {
	for _, c := range constraints {
		var err error
		switch c.Kind {
		case "PRIMARY KEY", "UNIQUE", "INDEX":
			var x *index
			if x, err = s.addIndex(o, c); err == nil {
				err = s.buildIndex(o, x)
			}
		case "FOREIGN KEY":
			err = s.addForeignKey(o, c)
		case "DEFAULT":
			err = o.addDefault(c)
		default:
			err = engine.Unsupported(c.Kind + " constraints")
		}
		if err != nil {
			return err
		}
	}
	s.put(o)
	return nil
}

func (o *object) addDefault(c *tsql.Constraint) error {
	ids, err := o.columnIDs(c.Columns)
	for _, id := range ids {
		edited := o.editColumn(o.column(id))
		edited.defaultValue, edited.defaultName = c.Expr, c.Name
	}
	return err
}

func (s *session) addIndex(o *object, c *tsql.Constraint) (*index, error) {
	columns, err := o.columnIDs(c.Columns)
	if err != nil {
		return nil, err
	}
	x := &index{id: s.store.nextID(), columns: columns, primary: c.Kind == "PRIMARY KEY", constraint: c.Kind != "INDEX", unique: c.Kind != "INDEX"}
	x.name = cmp.Or(c.Name, o.name+"_"+x.stored())
	switch {
	case len(columns) == 0 || c.NotEnforced:
		return nil, engine.Unsupported("columnstore indexes and keys that are not enforced")
	case o.indexNamed(x.name) != nil:
		return nil, engine.Errorf(1913, "The operation failed because an index or statistics with name '%s' already exists on table '%s'.", x.name, o.name)
	case x.primary && o.primaryKey() != nil:
		return nil, engine.Errorf(1779, "Table '%s' already has a primary key defined on it.", o.name)
	case x.primary && slices.ContainsFunc(columns, func(id int) bool { return o.column(id).nullable }):
		return nil, engine.Errorf(8111, "Cannot define PRIMARY KEY constraint on nullable column in table '%s'.", o.name)
	}
	o.indexes = appended(o.indexes, x)
	return x, nil
}

func (s *session) buildIndex(o *object, x *index) error {
	const constraintFailed = 19 // SQLITE_CONSTRAINT
	err := s.script(o.createIndexSQL(x))
	if failure, ok := errors.AsType[*engine.SQLiteError](err); ok && failure.Code&0xFF == constraintFailed {
		return engine.Errorf(1505, "The CREATE UNIQUE INDEX statement terminated because a duplicate key was found for the object name '%s' and the index name '%s'.", o.name, x.name)
	}
	return err
}

func (s *session) createIndex(st *tsql.CreateIndex) error {
	if st.Unique && st.Where != nil {
		return engine.Unsupported("filtered unique indexes")
	}
	o, err := s.alterable(st.Table, 1088, kindTable)
	if err != nil {
		return err
	}
	o = o.altered()
	x, err := s.addIndex(o, &tsql.Constraint{Kind: "INDEX", Name: st.Name, Columns: st.Columns})
	if err != nil {
		return err
	}
	x.unique = st.Unique
	s.put(o)
	return s.buildIndex(o, x)
}

func (s *session) dropIndex(table tsql.ObjectName, name string) error {
	o, _ := s.alterable(table, 0, kindTable)
	if o == nil || o.indexNamed(name) == nil {
		return errAbsent
	}
	if o.indexNamed(name).constraint {
		return engine.Errorf(3723, "An explicit DROP INDEX is not allowed on index '%s.%s'. It is being used for constraint enforcement.", o.name, name)
	}
	o = o.altered()
	return s.removeIndex(o, o.indexNamed(name))
}

func (s *session) removeIndex(o *object, x *index) error {
	if x.primary && o.tracking != nil || slices.ContainsFunc(o.referencedBy, func(key *foreignKey) bool { return slices.Equal(key.parentColumns, x.columns) }) {
		return engine.Errorf(3725, "The constraint '%s' is being used by a foreign key or by change tracking.", x.name)
	}
	o.indexes = filtered(o.indexes, func(other *index) bool { return other != x })
	if s.put(o); x.rowID {
		return s.rebuild(o, nil)
	}
	return s.script("DROP INDEX " + o.file() + x.stored())
}

// addForeignKey puts the parent in the catalog, and leaves the child to its caller.
func (s *session) addForeignKey(child *object, c *tsql.Constraint) error {
	if child.temporary() || c.NotEnforced {
		return nil // as on SQL Server, a temporary table's are skipped
	}
	s.put(child) // it may be its own parent
	parent := s.scope().lookup(c.References)
	if parent == nil || parent.kind != kindTable || parent.database != child.database || !s.rightsOver(parent).onObject(parent, 0, "REFERENCES") {
		return engine.Errorf(1767, "Foreign key '%s' references invalid table '%s'.", c.Name, tsql.Unquoted(c.References))
	}
	key, err := newForeignKey(s.store.nextID(), child, parent, c)
	if err != nil {
		return err
	}
	orphan, err := s.storedValue("SELECT 1 FROM " + child.stored() + " AS child WHERE " + key.orphan("child.") + " LIMIT 1")
	if err != nil {
		return err
	}
	if !orphan.IsNull() {
		return engine.Errorf(547, `The ALTER TABLE statement conflicted with the FOREIGN KEY constraint "%s".`, key.name)
	}
	if parent != child {
		parent = parent.altered()
	}
	child.foreignKeys, parent.referencedBy = appended(child.foreignKeys, key), appended(parent.referencedBy, key)
	s.put(parent)
	return s.script(parent.triggersSQL() + child.triggersSQL())
}

func newForeignKey(id int, child, parent *object, c *tsql.Constraint) (*foreignKey, error) {
	key := &foreignKey{
		id: id, name: cmp.Or(c.Name, "FK_"+child.name+"_"+parent.name), child: child.id, parent: parent.id,
		onDelete: cmp.Or(c.OnDelete, noAction), onUpdate: cmp.Or(c.OnUpdate, noAction),
	}
	var childErr, parentErr error
	key.childColumns, childErr = child.columnIDs(c.Columns)
	key.parentColumns, parentErr = parent.columnIDs(c.ReferencedColumns)
	if primary := parent.primaryKey(); primary != nil && len(c.ReferencedColumns) == 0 {
		key.parentColumns = primary.columns
	}
	sameType := func(a, b int) bool { return child.column(a).typ == parent.column(b).typ }
	switch {
	case childErr != nil || parentErr != nil:
		return nil, cmp.Or(childErr, parentErr)
	case !slices.Contains(referentialActions, key.onDelete) || !slices.Contains(referentialActions, key.onUpdate):
		return nil, engine.Unsupported("SET DEFAULT in a foreign key")
	case child == parent && (key.onDelete != noAction || key.onUpdate != noAction):
		return nil, engine.Errorf(1785, "Introducing FOREIGN KEY constraint '%s' on table '%s' may cause cycles or multiple cascade paths.", key.name, child.name)
	case !slices.ContainsFunc(parent.indexes, func(x *index) bool { return x.unique && slices.Equal(x.columns, key.parentColumns) }):
		return nil, engine.Errorf(1776, "There are no primary or candidate keys in the referenced table '%s' that match the referencing column list in the foreign key '%s'.", parent.name, key.name)
	case !slices.EqualFunc(key.childColumns, key.parentColumns, sameType):
		return nil, engine.Errorf(1778, "The columns of foreign key '%s' are not of the same data types as those that they reference.", key.name)
	}
	return key, nil
}

func (s *session) dropForeignKey(key *foreignKey) error {
	others := func(other *foreignKey) bool { return other != key }
	for _, id := range []int{key.child, key.parent} {
		o := s.world.object(id).altered()
		o.foreignKeys, o.referencedBy = filtered(o.foreignKeys, others), filtered(o.referencedBy, others)
		s.put(o)
		if err := s.script(o.triggersSQL()); err != nil {
			return err
		}
	}
	return nil
}
