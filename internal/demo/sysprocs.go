package demo

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// systemProcedure is a procedure written in Go.
type systemProcedure struct {
	// parameters names those that may be passed by name. The first required of them must be there; the others are NULL if left out.
	parameters string
	required   int
	// run of a procedure without parameters gets the arguments as they came.
	run func(s *session, args []*argument) error
}

var systemProcedures map[string]systemProcedure

// The procedures run batches, which call procedures, so the map cannot be initialized in its declaration.
func init() {
	datatypeInfo := systemProcedure{"@data_type @odbcver", 0, (*session).datatypeInfo}
	systemProcedures = map[string]systemProcedure{
		"sp_executesql":          {"", 1, (*session).executeSQL},
		"sp_prepare":             {"", 3, (*session).remember},
		"sp_prepexec":            {"", 3, (*session).prepareAndExecute},
		"sp_execute":             {"", 1, (*session).executePrepared},
		"sp_unprepare":           {"", 1, (*session).unprepare},
		"sp_rename":              {"@objname @newname @objtype", 2, (*session).renameProcedure},
		"sp_addrolemember":       {"@rolename @membername", 2, membershipProcedure(true)},
		"sp_droprolemember":      {"@rolename @membername", 2, membershipProcedure(false)},
		"sp_set_session_context": {"@key @value @read_only", 2, (*session).setSessionContext},
		"sp_tablecollations_100": {"@object", 1, (*session).tableCollations},
		"sp_datatype_info":       datatypeInfo,
		"sp_datatype_info_100":   datatypeInfo,
	}
}

// callSystem runs a system procedure, in the database that its name gives.
func (s *session) callSystem(procedure systemProcedure, name tsql.ObjectName, args []*argument) error {
	if len(args) < procedure.required {
		return engine.Errorf(201, "Procedure or function '%s' expects %d arguments.", name.Object, procedure.required)
	}
	if procedure.parameters != "" {
		var err error
		if args, err = match(name.Object, strings.Fields(procedure.parameters), args); err != nil {
			return err
		}
		for i := range args {
			if args[i] == nil {
				args[i] = &argument{}
			}
		}
	}
	db := s.scope().databaseOf(name)
	if db == nil {
		return errNoDatabase(name.Database)
	}
	if _, err := s.enter(db); err != nil {
		return err
	}
	defer func(database int) { s.database = database }(s.database)
	s.database = db.id
	return procedure.run(s, args)
}

func (s *session) executeSQL(args []*argument) error {
	if kind := args[0].Type.Kind; kind != engine.KindNVarChar && kind != engine.KindNChar && !args[0].IsNull() {
		return engine.Errorf(214, "Procedure expects parameter '@statement' of type 'ntext/nchar/nvarchar'.")
	}
	if len(args) == 1 {
		return s.runDynamic(args[0].Text(), "", nil)
	}
	return s.runDynamic(args[0].Text(), args[1].Text(), args[2:])
}

type preparedBatch struct{ declarations, text string }

const maxPreparedBatches = 100_000

// remember gives a batch a handle, in the first argument. A live handle that is passed in is used again.
func (s *session) remember(args []*argument) error {
	if _, err := s.parse(args[2].Text()); err != nil {
		return innerError(err)
	}
	handle := int(args[0].Int())
	if s.prepared[handle] == nil {
		if len(s.prepared) >= maxPreparedBatches {
			return engine.Errorf(701, "A session may hold at most %d prepared statements.", maxPreparedBatches)
		}
		s.lastHandle++
		handle = s.lastHandle
	}
	s.prepared[handle] = &preparedBatch{declarations: args[1].Text(), text: args[2].Text()}
	args[0].Value = engine.Value{Type: engine.Integer, Datum: number(handle)}
	return nil
}

func (s *session) prepareAndExecute(args []*argument) error {
	if err := s.remember(args); err != nil {
		return err
	}
	return s.executePrepared(append(args[:1:1], args[3:]...))
}

func (s *session) preparedAs(handle *argument) (*preparedBatch, error) {
	if batch := s.prepared[int(handle.Int())]; batch != nil {
		return batch, nil
	}
	return nil, engine.Errorf(8179, "Could not find prepared statement with handle %d.", handle.Int())
}

func (s *session) executePrepared(args []*argument) error {
	batch, err := s.preparedAs(args[0])
	if err != nil {
		return err
	}
	return s.runDynamic(batch.text, batch.declarations, args[1:])
}

func (s *session) unprepare(args []*argument) error {
	_, err := s.preparedAs(args[0])
	delete(s.prepared, int(args[0].Int()))
	return err
}

func (s *session) renameProcedure(args []*argument) error {
	err := s.define(func() error { return s.rename(args[0].Text(), args[1].Text(), args[2].Text()) })
	if err == nil {
		s.reply.message(tds.Message{Number: 15477, State: 1, Line: 1, Text: "Caution: Changing any part of an object name could break scripts and stored procedures."})
	}
	return err
}

func membershipProcedure(add bool) func(*session, []*argument) error {
	return func(s *session, args []*argument) error {
		return s.definition(&tsql.RoleMember{Add: add, Role: args[0].Text(), Member: args[1].Text()})
	}
}

// tableCollations is what SqlClient's bulk copy asks before it loads a table.
func (s *session) tableCollations(args []*argument) error {
	var rows [][]engine.Datum
	collation := tds.DefaultCollation()
	if o := s.visibleNamed(args[0].Text()); o != nil {
		for _, c := range o.columns {
			rows = append(rows, []engine.Datum{
				number(c.id), text(c.name), when(isString(c.typ), engine.Blob(collation[:])), when(isString(c.typ), text(collationName)),
			})
		}
	}
	return s.sendResult(rows, engine.Column{Name: "colid", Type: engine.Integer}, engine.Column{Name: "name", Type: engine.SysName},
		engine.Column{Name: "tds_collation", Type: engine.Type{Kind: engine.KindBinary, Length: len(collation)}}, engine.Column{Name: "collation", Type: engine.SysName})
}

// odbcTypes are the types whose sizes ODBC drivers ask for when they connect.
var odbcTypes = []struct {
	name       string
	code, size int
}{{"nvarchar", -9, 4000}, {"varbinary", -3, 8000}, {"varchar", 12, 8000}, {"datetime2", 93, 27}}

func (s *session) datatypeInfo(args []*argument) error {
	var rows [][]engine.Datum
	for _, t := range odbcTypes {
		if wanted := int(args[0].Int()); wanted == 0 || wanted == t.code {
			rows = append(rows, []engine.Datum{text(t.name), number(t.code), number(t.size)})
		}
	}
	return s.sendResult(rows, engine.Column{Name: "TYPE_NAME", Type: engine.SysName},
		engine.Column{Name: "DATA_TYPE", Type: engine.SmallInt}, engine.Column{Name: "PRECISION", Type: engine.Integer})
}

// sendResult sends a system procedure's result set.
func (s *session) sendResult(rows [][]engine.Datum, columns ...engine.Column) error {
	return s.within(s.innerFrame(""), func() error {
		err := s.sendRows(columns, rows)
		s.counted(tds.CommandSelect, int64(len(rows)), true)
		return err
	})
}
