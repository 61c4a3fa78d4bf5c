package demo

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var droppedKinds = map[string][]objectKind{
	"TABLE": {kindTable}, "VIEW": {kindView}, "SYNONYM": {kindSynonym}, "SECURITY POLICY": {kindPolicy},
	"PROCEDURE": {kindProcedure}, "FUNCTION": {kindFunction, kindScalar},
}

// errAbsent is what IF EXISTS forgives.
var errAbsent = errors.New("no such thing")

func (s *session) drop(st *tsql.Drop) error {
	for i, name := range st.Names {
		err := s.dropOne(st, i)
		switch {
		case errors.Is(err, errAbsent) && st.IfExists:
		case errors.Is(err, errAbsent):
			return errCannotDrop(st.Kind, name)
		case err != nil:
			return err
		}
	}
	return nil
}

func errCannotDrop(kind string, name tsql.ObjectName) error {
	if droppedKinds[kind] == nil && kind != "DATABASE" && kind != "INDEX" {
		return errCannot("drop", fold(kind), tsql.Unquoted(name))
	}
	return classed(11, engine.Errorf(3701, "Cannot drop the %s '%s', because it does not exist or you do not have permission.", fold(kind), tsql.Unquoted(name)))
}

func (s *session) dropOne(st *tsql.Drop, i int) error {
	name := st.Names[i]
	switch st.Kind {
	case "DATABASE":
		return s.defineDatabase("DROP", func() error { return s.dropDatabase(name) })
	case "SCHEMA":
		return s.define(func() error { return s.dropSchema(name) })
	case "INDEX":
		return s.defineTable(st.Tables[i], func() error { return s.dropIndex(st.Tables[i], name.Object) })
	case "LOGIN", "SERVER ROLE", "USER", "ROLE":
		return s.define(func() error { return s.dropPrincipal(st.Kind, name.Object) })
	}
	if droppedKinds[st.Kind] == nil {
		return engine.Unsupported("DROP " + st.Kind)
	}
	return s.defineTable(name, func() error { return s.dropObject(st.Kind, name) })
}

func (s *session) dropObject(kind string, name tsql.ObjectName) error {
	o := s.scope().lookup(name)
	if o == nil || o.system != nil {
		return errAbsent
	}
	if r := s.rightsOver(o); !r.onObject(o, 0, "CONTROL") && !r.onSchema(o.schema, "ALTER") {
		return errCannotDrop(kind, name)
	}
	if !o.isAny(droppedKinds[kind]) {
		return engine.Errorf(3705, "Cannot use DROP %s with '%s' because it is a %s.", kind, tsql.Unquoted(name), kindDescriptions[o.kind])
	}
	if err := s.checkUnbound(o); err != nil {
		return err
	}
	if o.kind == kindTable {
		if o.isReferenced() {
			return engine.Errorf(3726, "Could not drop object '%s' because it is referenced by a FOREIGN KEY constraint.", tsql.Unquoted(name))
		}
		for _, key := range o.foreignKeys {
			if err := s.dropForeignKey(key); err != nil {
				return err
			}
		}
		if err := s.script(o.dropStorageSQL()); err != nil {
			return err
		}
	}
	s.remove(o)
	return nil
}

// isReferenced reports whether another table has a foreign key to this one.
func (o *object) isReferenced() bool {
	return slices.ContainsFunc(o.referencedBy, func(key *foreignKey) bool { return key.child != o.id })
}

func (s *session) dropSchema(name tsql.ObjectName) error {
	dropped := s.db().schemaNamed(name.Object)
	if dropped == nil {
		return errAbsent
	}
	if r := s.rights(); dropped.id <= sysSchemaID || !r.onSchema(dropped.id, "CONTROL") && !r.onDatabase("ALTER ANY SCHEMA") {
		return errCannotDrop("SCHEMA", name)
	}
	if o := first(s.world.objectsOf(s.database), func(o *object) bool { return o.schema == dropped.id }); o != nil {
		return engine.Errorf(3729, "Cannot drop schema '%s' because it is being referenced by object '%s'.", dropped.name, o.name)
	}
	db := s.editDatabase(s.database)
	db.schemas = filtered(db.schemas, func(other *schema) bool { return other != dropped })
	db.grants.remove(securable{classSchema, dropped.id})
	return nil
}

func (s *session) dropDatabase(name tsql.ObjectName) error {
	db := s.world.databaseNamed(name.Object)
	switch {
	case db == nil:
		return errAbsent
	case db.id < firstUserDatabaseID || !s.rightsIn(db).onDatabase("CONTROL"):
		return errCannotDrop("DATABASE", name)
	case db.id == s.database:
		return engine.Errorf(3702, `Cannot drop database "%s" because it is currently in use.`, db.name)
	}
	for _, o := range s.world.objectsOf(db.id) {
		if o.kind == kindTable {
			if err := s.script(o.dropStorageSQL()); err != nil {
				return err
			}
		}
		s.world.remove(o.id)
	}
	s.editServer()
	s.world.databases = filtered(s.world.databases, func(other *database) bool { return other != db })
	return nil
}
