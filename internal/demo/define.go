package demo

import (
	"cmp"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// The steps that all changes to the catalog share. Each one moves the log of what it touches.

func (s *session) editDatabase(id int) *database {
	db := s.world.editDatabase(id)
	s.store.log(db)
	return db
}

// editServer returns the server's principals and grants, which live in master.
func (s *session) editServer() *realm {
	s.store.log(s.world.database(masterID))
	return &s.world.server
}

// put adds an object or replaces it.
func (s *session) put(o *object) {
	switch {
	case o.isVariable():
		s.frame.tables = with(s.frame.tables, fold(o.name), o)
	case o.temporary():
		s.setTemps(with(s.temps, fold(o.name), o))
	default:
		s.store.lock(o, schemaLock)
		s.store.log(s.world.database(o.database))
		s.world.put(o)
	}
}

func (s *session) remove(o *object) {
	if o.temporary() {
		s.forgetTemp(o)
		return
	}
	s.store.lock(o, schemaLock)
	s.editDatabase(o.database).grants.remove(securable{classObject, o.id})
	s.world.remove(o.id)
}

// newObject checks that the session may create an object of that name, and returns it, not yet in the catalog.
func (s *session) newObject(name tsql.ObjectName, kind objectKind, permission string) (*object, error) {
	now := time.Now().UTC()
	o := &object{id: s.store.nextID(), database: tempdbID, schema: dboSchemaID, name: name.Object, kind: kind, created: now, modified: now}
	o.hides = s.temps[fold(o.name)]
	switch {
	case strings.HasPrefix(o.name, "##") || name.IsTemp() && kind != kindTable:
		return nil, engine.Unsupported("temporary objects other than local tables")
	case o.hides != nil && o.hides.id > s.frame.lastID:
		return nil, errExists(o.name)
	case name.IsTemp() || strings.HasPrefix(o.name, "@") && kind == kindTable:
		return o, nil
	}
	db := s.scope().databaseOf(name)
	if db == nil || db.id == tempdbID {
		return nil, engine.Errorf(2702, "Database '%s' does not exist, or holds only temporary tables.", cmp.Or(name.Database, s.db().name))
	}
	r, err := s.enter(db)
	if err == nil {
		err = r.requireDatabase(permission)
	}
	if err != nil {
		return nil, err
	}
	schemaName := cmp.Or(name.Schema, r.user.defaultSchema)
	in := db.schemaNamed(schemaName)
	if in == nil || in.isSystem() || !r.onSchema(in.id, "ALTER") {
		return nil, engine.Errorf(2760, `The specified schema name "%s" either does not exist or you do not have permission to use it.`, schemaName)
	}
	if s.world.objectIn(db, in, o.name) != nil {
		return nil, errExists(o.name)
	}
	o.database, o.schema = db.id, in.id
	return o, nil
}

// alterable finds an object that the session may alter. number is the statement's error for one that it may not.
func (s *session) alterable(name tsql.ObjectName, number int, kinds ...objectKind) (*object, error) {
	o, r, err := s.scope().find(name)
	if err != nil {
		return nil, err
	}
	if o == nil || o.system != nil || !o.isAny(kinds) || !r.onObject(o, 0, "ALTER") {
		return nil, errNoObject(number, name)
	}
	return o, nil
}

func (s *session) createSchema(st *tsql.CreateSchema) error {
	r := s.rights()
	if !r.onDatabase("CREATE SCHEMA") && !r.onDatabase("ALTER ANY SCHEMA") {
		return r.requireDatabase("CREATE SCHEMA")
	}
	owner := r.db.principalNamed(cmp.Or(st.Owner, r.user.name))
	switch {
	case owner == nil || !r.onUser(owner.id, "IMPERSONATE"):
		return errCannot("find", "user", st.Owner)
	case r.db.schemaNamed(st.Name) != nil:
		return errExists(st.Name)
	}
	db := s.editDatabase(s.database)
	db.schemas = appended(db.schemas, &schema{id: s.store.nextID(), name: st.Name, owner: owner.id})
	return nil
}

// transfer moves an object to another schema. As on SQL Server, it loses its grants.
func (s *session) transfer(st *tsql.AlterSchema) error {
	r, o := s.rights(), s.scope().lookup(st.Object)
	to := r.db.schemaNamed(st.Name)
	switch {
	case to == nil || to.isSystem() || !r.onSchema(to.id, "ALTER"):
		return errCannot("alter", "schema", st.Name)
	case o == nil || o.database != s.database || !r.onObject(o, 0, "CONTROL"):
		return errCannot("find", "object", st.Object.Object)
	case s.world.objectIn(r.db, to, o.name) != nil:
		return engine.Errorf(15530, `The object with name "%s" already exists.`, o.name)
	}
	s.remove(o)
	o = o.altered()
	o.schema = to.id
	s.put(o)
	return nil
}

// rename is sp_rename, for an object or a column.
func (s *session) rename(from, to, kind string) error {
	name, err := tsql.ParseName(from)
	if err != nil {
		return err
	}
	notFound := engine.Errorf(15225, "No item by the name of '%s' could be found in the current database '%s'.", from, s.db().name)
	o, _ := s.alterable(name, 0)
	isColumn := o == nil || sameName(kind, "COLUMN")
	if isColumn {
		o, _ = s.alterable(tsql.ObjectName{Database: name.Server, Schema: name.Database, Object: name.Schema}, 0, kindTable)
	}
	switch {
	case to == "" || o == nil || o.database != s.database || isColumn && o.columnNamed(name.Object) == nil:
		return notFound
	case !isColumn && strings.ContainsAny(to[:1], "#@"):
		return engine.Unsupported("giving a lasting object the name of a temporary one")
	case isColumn && o.columnNamed(to) != nil, !isColumn && !sameName(o.name, to) && s.world.objectIn(s.db(), s.db().schema(o.schema), to) != nil:
		return engine.Errorf(15335, "Error: The new name '%s' is already in use and would cause a duplicate that is not permitted.", to)
	}
	o = o.altered()
	if isColumn {
		o.editColumn(o.columnNamed(name.Object)).name = to
	} else {
		o.name = to
	}
	s.put(o)
	return nil
}

// defineDatabase is define for the statements that no transaction may contain.
func (s *session) defineDatabase(verb string, change func() error) error {
	if s.tx.depth > 0 {
		return engine.Errorf(226, "%s DATABASE statement not allowed within multi-statement transaction.", verb)
	}
	return s.redefine(change)
}

func (s *session) createDatabase(st *tsql.CreateDatabase) error {
	switch {
	case !s.rights().onServer("CREATE ANY DATABASE"):
		return classed(14, engine.Errorf(262, "CREATE DATABASE permission denied in database 'master'."))
	case s.world.databaseNamed(st.Name) != nil:
		return engine.Errorf(1801, "Database '%s' already exists. Choose a different database name.", st.Name)
	case st.Collation != "" && !sameName(st.Collation, collationName):
		return engine.Unsupported("a database collation other than " + collationName)
	}
	s.editServer()
	id := firstUserDatabaseID + s.world.created // never used again, or an idle session of a dropped database would wake in this one
	s.world.created++
	s.world.databases = appended(s.world.databases, newDatabase(id, st.Name, s.who.login, time.Now().UTC()))
	return nil
}

func (s *session) alterDatabase(st *tsql.AlterDatabase) error {
	name := cmp.Or(st.Name, s.db().name)
	db := s.world.databaseNamed(name)
	if db == nil || !s.rightsIn(db).onDatabase("ALTER") {
		return classed(14, engine.Errorf(5011,
			"User does not have permission to alter database '%s', the database does not exist, or the database is not in a state that allows access checks.", name))
	}
	s.editServer()
	db = s.editDatabase(db.id)
	for _, option := range st.Options {
		switch on := option.Text() != "OFF"; {
		case option.Name == "CHANGE_TRACKING":
			if err := s.trackDatabase(db, on); err != nil {
				return err
			}
		case option.Name == "RESULT_SET_CACHING":
			return classed(15, engine.Errorf(102, "Incorrect syntax near 'RESULT_SET_CACHING'."))
		case on && (option.Name == "READ_COMMITTED_SNAPSHOT" || option.Name == "MULTI_USER"): // so already
		default:
			return engine.Unsupported("the database option " + option.Name)
		}
	}
	return nil
}

func (s *session) trackDatabase(db *database, on bool) error {
	if on && db.tracking {
		return engine.Errorf(5088, "Change tracking is already enabled for database '%s'.", db.name)
	}
	if first(s.world.objectsOf(db.id), func(o *object) bool { return o.tracking != nil }) != nil {
		return engine.Errorf(22115, "Change tracking is enabled for one or more tables in database '%s'. Disable change tracking on each table before disabling it for the database.", db.name)
	}
	db.tracking = on
	return nil
}
