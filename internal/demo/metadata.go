package demo

import (
	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// What the server says that it is. Drivers choose their behaviour by the program's name and version.
const (
	serverName     = "tdscache-demo"
	programName    = "Microsoft SQL Server"
	productVersion = "16.0.1000.6"
)

var programVersion = [4]byte{16, 0, 1000 >> 8, 1000 & 0xFF}

var serverProperties = map[string]engine.Datum{
	"servername": text(serverName), "machinename": text(serverName), "edition": text("tdscache demo warehouse"), "engineedition": number(3),
	"productversion": text(productVersion), "productmajorversion": text("16"), "productlevel": text("RTM"), "collation": text(collationName),
	"isclustered": zero, "ishadrenabled": zero, "isintegratedsecurityonly": zero,
}

// numericProperties are those that a sql_variant holds as numbers.
var numericProperties = map[string]bool{
	"engineedition": true, "isclustered": true, "ishadrenabled": true, "isintegratedsecurityonly": true,
	"ownerid": true, "schemaid": true, "cardinality": true, "isdeterministic": true, "isschemabound": true, "tablehasprimarykey": true,
	"istable": true, "isusertable": true, "isview": true, "isprocedure": true, "ismsshipped": true,
}

func (s *session) databaseProperty(a arguments) engine.Datum {
	if s.world.databaseNamed(a.name("")) == nil {
		return null
	}
	return optional(map[string]string{"updateability": "READ_WRITE", "status": "ONLINE", "collation": collationName}[fold(a.at(1).Text())])
}

func (s *session) databaseID(a arguments) engine.Datum {
	if db := s.world.databaseNamed(a.name(s.db().name)); db != nil {
		return number(db.id)
	}
	return null
}

func (s *session) databaseName(a arguments) engine.Datum {
	if db := s.world.database(a.id(s.database)); db != nil {
		return text(db.name)
	}
	return null
}

func (s *session) schemaID(a arguments) engine.Datum {
	found := s.rights().defaultSchema()
	if len(a) > 0 {
		found = s.db().schemaNamed(a.name(""))
	}
	if found == nil {
		return null
	}
	return number(found.id)
}

func (s *session) schemaName(a arguments) engine.Datum {
	if found := s.db().schema(a.id(int(s.schemaID(nil).Int()))); found != nil {
		return text(found.name)
	}
	return null
}

// visibleNamed finds an object that the session may see by a name in a string.
func (s *session) visibleNamed(written string) *object {
	name, err := tsql.ParseName(written)
	if err != nil {
		return nil
	}
	if o := s.scope().lookup(name); o != nil && s.rightsOver(o).sees(o) {
		return o
	}
	return nil
}

func (s *session) objectID(a arguments) engine.Datum {
	o := s.visibleNamed(a.name(""))
	if o == nil || len(a) > 1 && !sameName(a.at(1).Text(), string(o.kind)) {
		return null
	}
	return number(o.id)
}

// visibleByID finds an object of a database, by default the current one, that the session may see.
func (s *session) visibleByID(id, database engine.Datum) *object {
	if database.IsNull() {
		database = number(s.database)
	}
	if o := s.world.object(int(id.Int())); o != nil && (o.system != nil || number(o.database) == database) && s.rightsOver(o).sees(o) {
		return o
	}
	return nil
}

// ofObject makes a function of an object's id and, optionally, its database's.
func ofObject(returns engine.Type, read func(*rights, *object) engine.Datum) builtin {
	return builtin{returns, []engine.Type{intType, intType}, 1, func(s *session, a arguments) engine.Datum {
		if o := s.visibleByID(a.at(0), a.at(1)); o != nil {
			return read(s.rightsOver(o), o)
		}
		return null
	}}
}

func minValidVersion(_ *rights, o *object) engine.Datum {
	if o.tracking == nil {
		return null
	}
	return engine.Int(o.tracking.minValid)
}

func (s *session) objectProperty(a arguments) engine.Datum {
	o := s.visibleByID(a.at(0), null)
	if o == nil {
		return null
	}
	switch property := fold(a.at(1).Text()); {
	case property == "ownerid":
		return number(s.world.owner(o))
	case property == "schemaid":
		return number(o.schema)
	case property == "ismsshipped":
		return truth(o.system != nil)
	case property == "istable" || property == "isusertable":
		return truth(o.kind == kindTable)
	case property == "isview":
		return truth(o.kind == kindView)
	case property == "isprocedure":
		return truth(o.kind == kindProcedure)
	case property == "tablehasprimarykey" && o.kind == kindTable:
		return truth(o.primaryKey() != nil)
	case property == "cardinality" && o.kind == kindTable:
		return engine.Int(o.counters.rows.Load())
	case property == "isschemabound" && o.module != nil:
		return truth(o.module.schemaBound)
	case property == "isdeterministic" && o.module != nil && o.kind != kindProcedure:
		return truth(o.module.deterministic())
	case property == "basetype" && o.kind != kindSynonym:
		return o.kind.code()
	case property == "basetype":
		if base := s.scope().inside(o).lookup(o.target); base != nil {
			return base.kind.code()
		}
	}
	return null
}
