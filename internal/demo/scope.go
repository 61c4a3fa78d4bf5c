package demo

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// maxNesting is SQL Server's limit on views, functions and procedures inside one another.
const maxNesting = 32

func errNesting() error {
	return engine.Errorf(217, "Maximum stored procedure, function, trigger, or view nesting level exceeded (limit %d).", maxNesting)
}

// scope gives names their meaning in a batch, or inside one module or synonym. It is the engine's Catalog.
type scope struct {
	session *session
	module  *object // nil in a batch
	depth   int
	plan    *plan // collects what the statement being compiled depends on
	// unchecked is set while a definition is compiled only for its columns, and inside a schema-bound policy.
	unchecked bool
	filtering []int // the tables whose security predicates are being compiled
}

// scope is that of the running statement.
func (s *session) scope() scope { return scope{session: s, module: s.frame.module} }

func (c scope) inside(o *object) scope {
	c.module = o
	c.depth++
	return c
}

// databaseOf returns the database that a name is in, or nil.
func (c scope) databaseOf(name tsql.ObjectName) *database {
	switch {
	case name.Server != "":
		return nil
	case name.Database != "":
		return c.session.world.databaseNamed(name.Database)
	case c.module != nil:
		return c.session.world.database(c.module.database)
	}
	return c.session.db()
}

// lookup finds an object, whoever may use it. A name without a schema is looked for in the module's, or else the user's, and then in dbo.
func (c scope) lookup(name tsql.ObjectName) *object {
	s := c.session
	if name.IsTemp() {
		return s.temps[fold(name.Object)]
	}
	db := c.databaseOf(name)
	if db == nil {
		return nil
	}
	if name.Schema != "" {
		return s.world.objectIn(db, db.schemaNamed(name.Schema), name.Object)
	}
	home := s.rightsIn(db).defaultSchema()
	if c.module != nil && c.module.kind != kindSynonym && c.module.database == db.id {
		home = db.schema(c.module.schema)
	}
	if o := s.world.objectIn(db, home, name.Object); o != nil {
		return o
	}
	return s.world.objectIn(db, db.schema(dboSchemaID), name.Object)
}

// find is lookup for an object that is to be used. It also returns the rights that apply to it.
func (c scope) find(name tsql.ObjectName) (*object, *rights, error) {
	if name.Server != "" {
		return nil, nil, engine.Unsupported("linked servers")
	}
	if c.depth > maxNesting {
		return nil, nil, errNesting()
	}
	db := c.databaseOf(name)
	if name.IsTemp() {
		db = c.session.world.database(tempdbID)
	}
	if db == nil {
		return nil, nil, nil
	}
	r, err := c.session.enter(db)
	return c.lookup(name), r, err
}

// trusts reports an unbroken ownership chain: what a module's owner also owns is not checked.
func (c scope) trusts(o *object) bool {
	w := c.session.world
	return c.unchecked || c.module != nil && c.module.kind != kindPolicy && c.module.database == o.database && w.owner(c.module) == w.owner(o)
}

// executable finds a procedure or a scalar function, through any synonym, and checks EXECUTE.
func (c scope) executable(name tsql.ObjectName, kind objectKind) (*object, error) {
	o, r, err := c.find(name)
	if err != nil || o == nil || o.kind != kind && o.kind != kindSynonym {
		return nil, err
	}
	if !c.trusts(o) {
		if err := r.require(o, "EXECUTE"); err != nil {
			return nil, err
		}
	}
	if o.kind == kindSynonym {
		return c.inside(o).executable(o.target, kind)
	}
	return o, nil
}

// Relation implements engine.Catalog.
func (c scope) Relation(ref engine.Reference) (*engine.Relation, error) {
	if ref.Function != nil && ref.Function.BuiltIn == "CHANGETABLE" {
		return c.changeTable(ref.Function)
	}
	if ref.Function == nil && len(ref.Name.Object) > 0 && ref.Name.Object[0] == '@' {
		return c.tableVariable(ref.Name.Object)
	}
	o, r, err := c.find(ref.Name)
	if err != nil || o == nil {
		return nil, err
	}
	c.plan.touchesTables = true
	if o.kind == kindSynonym {
		return c.synonym(o, r, ref)
	}
	if !o.isAny([]objectKind{kindTable, kindView, kindFunction}) {
		return nil, nil
	}
	relation, err := c.relation(o, r)
	if err == nil && !c.trusts(o) {
		relation.Authorize = func(access engine.Access) error { return authorize(r, o, access) }
	}
	return relation, err
}

func (c scope) relation(o *object, r *rights) (*engine.Relation, error) {
	relation := &engine.Relation{Name: r.db.schema(o.schema).name + "." + o.name}
	for _, col := range o.columns {
		described := c.session.engineColumn(o, col)
		described.Mask = r.maskFor(o, col)
		relation.Columns = append(relation.Columns, described)
	}
	switch {
	case o.system != nil:
		c.session.computeRows(relation, o.system, r)
	case o.kind == kindTable:
		relation.Table, relation.IdentityInsert = o.file()+o.stored(), c.session.settings.identityInsert == o.id
		c.plan.tables[relation] = o
		c.filterRows(relation, o)
	default:
		relation.Query, relation.Scope = o.module.query, c.inside(o)
		var err error
		relation.Params, err = parameterColumns(o.module.parameters)
		return relation, err
	}
	return relation, nil
}

func parameterColumns(parameters []*tsql.Parameter) ([]engine.Column, error) {
	var columns []engine.Column
	for _, p := range parameters {
		typ, err := parameterType(p)
		if err != nil {
			return nil, err
		}
		columns = append(columns, engine.Column{Name: p.Name, Type: typ, Default: p.Default})
	}
	return columns, nil
}

func (s *session) engineColumn(o *object, c *column) engine.Column {
	described := engine.Column{Name: c.name, Type: c.typ, NotNull: !c.nullable, Collation: c.collation, Default: c.defaultValue, Computed: c.computed}
	if o.kind == kindTable {
		described.Stored = storedColumn(c.id)
	}
	if c.identity != nil {
		described.Identity = func() (int64, error) {
			next := c.identity.Seed + (o.counters.identities.Add(1)-1)*c.identity.Increment
			s.lastIdentity, s.frame.lastIdentity = engine.Int(next), engine.Int(next)
			return next, nil
		}
	}
	return described
}

func (s *session) computeRows(relation *engine.Relation, view *systemView, r *rights) {
	relation.Key = view.key
	if strings.HasPrefix(view.columns, objectColumns) {
		relation.TextKey = "name"
	}
	relation.Params = slices.Repeat([]engine.Column{{Type: engine.Integer}}, view.parameters)
	relation.Scan = func(request engine.Scan) (engine.Cursor, error) {
		if len(request.Args) != view.parameters {
			return nil, engine.Errorf(313, "The function %s takes %d arguments.", view.name, view.parameters)
		}
		if view.serverState {
			if err := r.requireServerState(); err != nil {
				return nil, err
			}
		}
		q := scan{rights: r, session: s, id: when(request.Low == request.High, engine.Int(request.Low)), name: request.Text}
		for _, arg := range request.Args {
			q.args = append(q.args, arg.Datum)
		}
		if view.check != nil {
			if err := view.check(&q); err != nil {
				return nil, err
			}
		}
		if view.rows != nil {
			view.rows(&q)
		}
		return engine.Rows(q.found...), nil
	}
}

func authorize(r *rights, o *object, access engine.Access) error {
	named := func(names []string) []*column {
		return filtered(o.columns, func(c *column) bool {
			return slices.ContainsFunc(names, func(name string) bool { return sameName(name, c.name) })
		})
	}
	if access.Verb == "SELECT" || len(access.Read) > 0 {
		if err := r.requireColumns(o, named(access.Read), "SELECT"); err != nil {
			return err
		}
	}
	switch access.Verb {
	case "SELECT":
		return nil
	case "UPDATE":
		return r.requireColumns(o, named(access.Written), access.Verb)
	}
	return r.require(o, access.Verb)
}

func (c scope) synonym(o *object, r *rights, ref engine.Reference) (*engine.Relation, error) {
	ref.Name = o.target
	relation, err := c.inside(o).Relation(ref)
	if err == nil && relation == nil {
		err = engine.Errorf(5313, "Synonym '%s' refers to an invalid object.", o.name)
	}
	if err != nil || c.trusts(o) {
		return relation, err
	}
	base := relation.Authorize
	relation.Authorize = func(access engine.Access) error {
		if err := authorize(r, o, access); err != nil || base == nil {
			return err
		}
		return base(access)
	}
	return relation, nil
}

func (c scope) tableVariable(name string) (*engine.Relation, error) {
	s := c.session
	o := s.frame.tables[fold(name)]
	if o == nil {
		return nil, classed(15, engine.Errorf(1087, `Must declare the table variable "%s".`, name))
	}
	c.plan.tableVariables = append(c.plan.tableVariables, o)
	return c.relation(o, s.rightsOver(o))
}

func (c scope) changeTable(call *tsql.TableFunction) (*engine.Relation, error) {
	if call.Table == nil || len(call.Args) != 1 {
		return nil, engine.Unsupported("this form of CHANGETABLE")
	}
	o, r, err := c.find(call.Table.Name)
	switch {
	case err != nil:
		return nil, err
	case o == nil:
		return nil, errInvalidObject(call.Table.Name)
	case o.tracking == nil:
		return nil, engine.Errorf(22105, "Change tracking is not enabled on table '%s'.", tsql.Unquoted(call.Table.Name))
	}
	c.plan.touchesTables = true
	key := filtered(o.columns, func(c *column) bool { return slices.Contains(o.primaryKey().columns, c.id) })
	if err := r.requireColumns(o, key, "SELECT"); err != nil {
		return nil, err
	}
	return o.changes(), r.require(o, "VIEW CHANGE TRACKING")
}

// Variable implements engine.Catalog.
func (c scope) Variable(name string) (*engine.Function, error) {
	s := c.session
	if f, ok := builtins[name]; ok {
		return f.bind(s), nil
	}
	key := fold(name)
	v := s.frame.variables[key]
	if v == nil {
		return nil, nil
	}
	c.plan.variables[key] = v.Type
	return &engine.Function{Type: v.Type, Call: func([]engine.Value) (engine.Datum, error) { return s.frame.variables[key].Datum, nil }}, nil
}

// Function implements engine.Catalog.
func (c scope) Function(name tsql.ObjectName, args []engine.Value) (*engine.Function, error) {
	if name.IsBare() {
		return c.session.builtin(name.Object, args)
	}
	o, err := c.executable(name, kindScalar)
	if err != nil || o == nil {
		return nil, err
	}
	return &engine.Function{Type: o.module.returns, Call: func(args []engine.Value) (engine.Datum, error) {
		return c.session.callFunction(o, args)
	}}, nil
}
