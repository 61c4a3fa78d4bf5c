package demo

import (
	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// moduleObject returns the new or altered object of a CREATE or ALTER, with the parts that all modules have.
func (s *session) moduleObject(st tsql.Statement, head tsql.Module, kind objectKind, word string) (*object, error) {
	executeAs, err := s.moduleUser(tsql.FindOption(head.Options, "EXECUTE AS"), kind)
	if err != nil {
		return nil, err
	}
	if head.Name.Database != "" {
		return nil, classed(15, engine.Errorf(166, "'CREATE/ALTER %s' does not allow specifying the database name as a prefix to the object name.", word))
	}
	var o *object
	if head.Verb == "ALTER" || head.Verb != "CREATE" && s.scope().lookup(head.Name) != nil {
		if o, err = s.alterable(head.Name, 3701, kind); err == nil {
			o, err = o.altered(), s.checkUnbound(o)
		}
	} else {
		o, err = s.newObject(head.Name, kind, "CREATE "+word)
	}
	if err != nil {
		return nil, err
	}
	o.module = &module{
		definition: st.Bounds().In(s.frame.text), batch: s.frame.text, options: s.settings.options, references: references(st), executeAs: executeAs,
		schemaBound: tsql.FindOption(head.Options, "SCHEMABINDING") != nil, encrypted: tsql.FindOption(head.Options, "ENCRYPTION") != nil,
	}
	return o, nil
}

// moduleUser returns whom a module's EXECUTE AS option names.
func (s *session) moduleUser(option *tsql.Option, kind objectKind) (int, error) {
	if option == nil {
		return 0, nil
	}
	_, isWord := option.Value.(*tsql.Keyword)
	switch name := option.Text(); {
	case kind != kindProcedure && kind != kindScalar:
		return 0, classed(15, engine.Errorf(487, "An invalid option was specified for a view or an inline function."))
	case isWord && name == "CALLER":
		return 0, nil
	case isWord && name == "OWNER":
		return asOwner, nil
	case isWord && name == "SELF":
		return s.userID(), nil
	}
	user := s.db().principalNamed(option.Text())
	if user == nil || user.role || !s.rights().onUser(user.id, "IMPERSONATE") {
		return 0, errImpersonation(15517, "database", option.Text())
	}
	return user.id, nil
}

func (s *session) createView(st *tsql.CreateView) error {
	o, err := s.moduleObject(st, st.Module, kindView, "VIEW")
	if err != nil {
		return err
	}
	o.module.query = st.Query
	return s.putQuery(o, st.Columns)
}

// putQuery compiles a view or an inline function to learn its columns.
func (s *session) putQuery(o *object, names []string) error {
	return s.within(s.moduleFrame(o), func() error {
		for _, p := range o.module.parameters {
			if err := s.declare(&tsql.Declare{Variables: []*tsql.Parameter{p}}); err != nil {
				return err
			}
		}
		inside := s.scope()
		inside.unchecked = true
		p, err := inside.compile(statementCompiler(&tsql.SelectStatement{Span: o.module.query.Span, Query: o.module.query}))
		if err == nil {
			err = o.takeColumns(p.Columns, names)
		}
		if err == nil {
			o.module.query = pinColumns(o.module.query, p.Columns)
			s.put(o)
		}
		return err
	})
}

// pinColumns makes a query with a * keep the columns that it has now, as a view does when its table gains more.
func pinColumns(query *tsql.Query, columns []engine.Column) *tsql.Query {
	var hasStar bool
	tsql.Inspect(query, func(node tsql.Node) bool {
		if item, ok := node.(*tsql.SelectItem); ok && !hasStar {
			_, hasStar = item.Expr.(*tsql.Star)
		}
		return !hasStar
	})
	var named object
	if !hasStar || named.takeColumns(columns, nil) != nil {
		return query
	}
	pinned := &tsql.Select{From: []tsql.TableSource{&tsql.DerivedTable{Query: query, Alias: "pinned"}}}
	for _, c := range columns {
		pinned.Items = append(pinned.Items, &tsql.SelectItem{Expr: &tsql.ColumnRef{Parts: []string{c.Name}}})
	}
	return &tsql.Query{Body: pinned}
}

func (s *session) createFunction(st *tsql.CreateFunction) error {
	kind := kindScalar
	switch {
	case st.ReturnsTable != nil:
		return engine.Unsupported("multi-statement table-valued functions")
	case st.Query != nil:
		kind = kindFunction
	}
	o, err := s.moduleObject(st, st.Module, kind, "FUNCTION")
	if err != nil {
		return err
	}
	o.module.parameters, o.module.query, o.module.body = st.Parameters, st.Query, st.Body
	if kind == kindFunction {
		return s.putQuery(o, nil)
	}
	if err := checkFunctionBody(st.Body); err != nil {
		return err
	}
	if o.module.returns, err = engine.DeclaredType(st.Returns); err == nil {
		s.put(o)
	}
	return err
}

// checkFunctionBody refuses what would have an effect outside the function, which runs in the middle of another statement.
func checkFunctionBody(body []tsql.Statement) (err error) {
	tsql.Inspect(&tsql.Block{Statements: body}, func(node tsql.Node) bool {
		harmless := true
		switch st := node.(type) {
		case *tsql.Block, *tsql.If, *tsql.While, *tsql.LoopControl, *tsql.Return, *tsql.SetVariable, *tsql.DeclareCursor, *tsql.CursorCommand:
		case *tsql.Exec: // SQL Server allows it, as an extended procedure
			harmless = sameName(st.Procedure.Object, "sp_set_session_context")
		case *tsql.Declare:
			harmless = st.Variables[0].Table == nil
		case *tsql.SelectStatement:
			head, ok := st.Query.Body.(*tsql.Select)
			harmless = ok && head.Items[0].Variable != ""
		case tsql.Statement:
			harmless = false
		}
		if !harmless {
			err = engine.Errorf(443, "A function may only declare and set scalar variables, branch, loop, read cursors, set the session context and return.")
		}
		return err == nil
	})
	return err
}

func (s *session) createProcedure(st *tsql.CreateProcedure) error {
	o, err := s.moduleObject(st, st.Module, kindProcedure, "PROCEDURE")
	if err != nil {
		return err
	}
	o.module.parameters, o.module.body = st.Parameters, st.Body
	if _, err = parameterColumns(st.Parameters); err == nil {
		s.put(o)
	}
	return err
}

func (s *session) createSynonym(st *tsql.CreateSynonym) error {
	o, err := s.newObject(st.Name, kindSynonym, "CREATE SYNONYM")
	if err == nil {
		o.target = st.Target
		s.put(o)
	}
	return err
}

// volatileFunctions are those of the engine's own whose value changes from call to call.
var volatileFunctions = map[string]bool{
	"GETDATE": true, "GETUTCDATE": true, "SYSDATETIME": true, "SYSUTCDATETIME": true, "SYSDATETIMEOFFSET": true,
	"CURRENT_TIMESTAMP": true, "CURRENT_DATE": true, "NEWID": true, "RAND": true, "DATENAME": true, "FORMAT": true,
}

// deterministic is OBJECTPROPERTY's IsDeterministic. A call of another user's function counts against it.
func (m *module) deterministic() bool {
	result := m.schemaBound
	var root tsql.Node = &tsql.Block{Statements: m.body}
	if m.query != nil {
		root = m.query
	}
	tsql.Inspect(root, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.SystemVariable:
			result = false
		case *tsql.Call:
			_, ofSession := builtins[n.BuiltIn]
			result = result && n.BuiltIn != "" && !ofSession && !volatileFunctions[n.BuiltIn]
		}
		return result
	})
	return result
}
