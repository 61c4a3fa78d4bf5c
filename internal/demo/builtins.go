package demo

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// builtin is a function or an @@variable that tells of the server, the catalog or the session.
type builtin struct {
	returns  engine.Type
	params   []engine.Type
	required int
	call     func(s *session, args arguments) engine.Datum
}

// arguments reads an argument that was left out as NULL.
type arguments []engine.Value

func (a arguments) at(i int) engine.Datum {
	if i < len(a) {
		return a[i].Datum
	}
	return null
}

// id is the first argument, or without one the session's own.
func (a arguments) id(own int) int {
	switch {
	case len(a) == 0:
		return own
	case a[0].IsNull():
		return -1
	}
	return int(a[0].Int())
}

// name is id for a name.
func (a arguments) name(own string) string {
	if len(a) == 0 {
		return own
	}
	return a[0].Text()
}

func (b builtin) bind(s *session) *engine.Function {
	return &engine.Function{Type: b.returns, Params: b.params, Call: func(args []engine.Value) (engine.Datum, error) { return b.call(s, args), nil }}
}

func constant(returns engine.Type, value engine.Datum) builtin {
	return fact(returns, func(*session) engine.Datum { return value })
}

func fact(returns engine.Type, read func(*session) engine.Datum) builtin {
	return builtin{returns: returns, call: func(s *session, _ arguments) engine.Datum { return read(s) }}
}

func caught(returns engine.Type, read func(*tds.Message) engine.Datum) builtin {
	return fact(returns, func(s *session) engine.Datum {
		if s.frame.caught == nil {
			return null
		}
		return read(s.frame.caught)
	})
}

var (
	nameType     = engine.SysName
	intType      = engine.Integer
	longName     = engine.NVarChar(4000)
	identityType = engine.Decimal(38, 0)
	contextType  = variant(longName)
	takesID      = []engine.Type{intType}
	takesName    = []engine.Type{longName}
	takesIDName  = []engine.Type{intType, longName}
)

func variant(t engine.Type) engine.Type {
	t.Variant = true
	return t
}

var builtins map[string]builtin

// Some of these look into definitions, which may name builtins, so the map cannot be initialized in its declaration.
func init() {
	userName := builtin{nameType, takesID, 0, func(s *session, a arguments) engine.Datum { return s.db().principal(a.id(s.userID())).nameOrNull() }}
	userID := builtin{intType, takesName, 0, func(s *session, a arguments) engine.Datum {
		return s.db().principalNamed(a.name(s.userName())).idOrNull()
	}}
	loginName := builtin{nameType, takesID, 0, func(s *session, a arguments) engine.Datum {
		return s.world.server.principal(a.id(s.who.login)).nameOrNull()
	}}
	ownLogin := fact(nameType, func(s *session) engine.Datum { return optional(s.loginName()) })
	builtins = map[string]builtin{
		"@@VERSION":        constant(longName, text(programName+" "+productVersion+" (the tdscache demo warehouse, on SQLite)")),
		"@@SERVERNAME":     constant(nameType, text(serverName)),
		"@@MAX_PRECISION":  constant(engine.TinyInt, number(38)),
		"@@SPID":           fact(engine.SmallInt, func(s *session) engine.Datum { return number(s.spid) }),
		"@@OPTIONS":        fact(intType, func(s *session) engine.Datum { return number(s.settings.options & reportedOptions) }),
		"@@LANGUAGE":       fact(nameType, func(s *session) engine.Datum { return text(s.settings.language) }),
		"@@DATEFIRST":      fact(engine.TinyInt, func(s *session) engine.Datum { return number(s.settings.dateFirst) }),
		"@@TEXTSIZE":       fact(intType, func(s *session) engine.Datum { return number(s.settings.textSize) }),
		"@@LOCK_TIMEOUT":   fact(intType, func(s *session) engine.Datum { return number(s.settings.lockTimeout) }),
		"@@TRANCOUNT":      fact(intType, func(s *session) engine.Datum { return number(s.tx.depth) }),
		"@@NESTLEVEL":      fact(intType, func(s *session) engine.Datum { return number(s.frame.depth) }),
		"@@ERROR":          fact(intType, func(s *session) engine.Datum { return number(int(s.lastError)) }),
		"@@ROWCOUNT":       fact(intType, func(s *session) engine.Datum { return engine.Int(s.rowCount) }),
		"@@IDENTITY":       fact(identityType, func(s *session) engine.Datum { return s.lastIdentity }),
		"ROWCOUNT_BIG":     fact(engine.BigInt, func(s *session) engine.Datum { return engine.Int(s.rowCount) }),
		"SCOPE_IDENTITY":   fact(identityType, func(s *session) engine.Datum { return s.frame.lastIdentity }),
		"XACT_STATE":       fact(engine.SmallInt, (*session).transactionState),
		"APP_NAME":         fact(nameType, func(s *session) engine.Datum { return text(s.program) }),
		"HOST_NAME":        fact(nameType, func(s *session) engine.Datum { return text(s.host) }),
		"ORIGINAL_LOGIN":   fact(longName, func(s *session) engine.Datum { return text(s.originalLogin) }),
		"SESSION_CONTEXT":  {params: takesName, required: 1}, // bound by sessionContext
		"CONTEXT_INFO":     fact(engine.VarBinary(128), func(s *session) engine.Datum { return s.contextInfo }),
		"ORIGINAL_DB_NAME": fact(nameType, func(s *session) engine.Datum { return s.databaseName(arguments{{Datum: number(s.initialDatabase)}}) }),
		"@@FETCH_STATUS":   fact(intType, func(s *session) engine.Datum { return number(s.fetchStatus) }),
		"@@CURSOR_ROWS":    fact(intType, func(s *session) engine.Datum { return number(s.cursorRows) }),

		"ERROR_NUMBER":    caught(intType, func(m *tds.Message) engine.Datum { return number(int(m.Number)) }),
		"ERROR_SEVERITY":  caught(intType, func(m *tds.Message) engine.Datum { return number(int(m.Class)) }),
		"ERROR_STATE":     caught(intType, func(m *tds.Message) engine.Datum { return number(int(m.State)) }),
		"ERROR_LINE":      caught(intType, func(m *tds.Message) engine.Datum { return number(int(m.Line)) }),
		"ERROR_MESSAGE":   caught(longName, func(m *tds.Message) engine.Datum { return text(m.Text) }),
		"ERROR_PROCEDURE": caught(nameType, func(m *tds.Message) engine.Datum { return optional(m.Procedure) }),

		"USER_NAME": userName, "CURRENT_USER": userName, "SESSION_USER": userName, "USER": userName,
		"USER_ID": userID, "DATABASE_PRINCIPAL_ID": userID,
		"SUSER_NAME": loginName, "SUSER_SNAME": ownLogin, "SYSTEM_USER": ownLogin,
		"SUSER_ID":          {intType, takesName, 0, func(s *session, a arguments) engine.Datum { return s.namedLogin(a).idOrNull() }},
		"SUSER_SID":         {engine.VarBinary(85), takesName, 0, (*session).sid},
		"IS_MEMBER":         {intType, takesName, 1, (*session).isMember},
		"IS_ROLEMEMBER":     {intType, slices.Repeat(takesName, 2), 1, (*session).isMember},
		"IS_SRVROLEMEMBER":  {intType, takesName, 1, (*session).isServerMember},
		"HAS_DBACCESS":      {intType, takesName, 1, (*session).hasDatabaseAccess},
		"HAS_PERMS_BY_NAME": {intType, slices.Repeat(takesName, 5), 3, (*session).hasPermission},

		"DB_ID":              {intType, takesName, 0, (*session).databaseID},
		"DB_NAME":            {nameType, takesID, 0, (*session).databaseName},
		"SCHEMA_ID":          {intType, takesName, 0, (*session).schemaID},
		"SCHEMA_NAME":        {nameType, takesID, 0, (*session).schemaName},
		"OBJECT_ID":          {intType, slices.Repeat(takesName, 2), 1, (*session).objectID},
		"OBJECT_NAME":        ofObject(nameType, func(_ *rights, o *object) engine.Datum { return text(o.name) }),
		"OBJECT_SCHEMA_NAME": ofObject(nameType, func(r *rights, o *object) engine.Datum { return text(r.db.schema(o.schema).name) }),
		"OBJECT_DEFINITION":  ofObject(longText, (*rights).definition),
		"OBJECTPROPERTY":     {intType, takesIDName, 2, (*session).objectProperty},
		"OBJECTPROPERTYEX":   {contextType, takesIDName, 2, (*session).objectProperty},
		"SERVERPROPERTY":     {contextType, takesName, 1, func(_ *session, a arguments) engine.Datum { return serverProperties[fold(a.name(""))] }},
		"DATABASEPROPERTYEX": {contextType, slices.Repeat(takesName, 2), 2, (*session).databaseProperty},

		"CHANGE_TRACKING_CURRENT_VERSION": fact(engine.BigInt, func(s *session) engine.Datum {
			return when(s.db().tracking, engine.Int(s.store.trackingVersion(s.db())))
		}),
		"CHANGE_TRACKING_MIN_VALID_VERSION": ofObject(engine.BigInt, minValidVersion),
	}
}

// builtin binds a function by its name.
func (s *session) builtin(name string, args []engine.Value) (*engine.Function, error) {
	name = strings.ToUpper(name)
	b, ok := builtins[name]
	if !ok {
		return nil, nil
	}
	if len(args) < b.required || len(args) > len(b.params) {
		return nil, classed(15, engine.Errorf(189, "The %s function requires %d to %d arguments.", fold(name), b.required, len(b.params)))
	}
	if name == "SESSION_CONTEXT" {
		return s.sessionContext(args[0]), nil
	}
	if b.returns.Variant && numericProperties[fold(args[len(args)-1].Text())] {
		b.returns = variant(intType)
	} else if b.returns.Variant {
		return textual(b).bind(s), nil
	}
	return b.bind(s), nil
}

// textual spells a number that a property returns, for when the property's name was not known at compile time.
func textual(b builtin) builtin {
	call := b.call
	b.call = func(s *session, a arguments) engine.Datum {
		d := call(s, a)
		if d == engine.Int(d.Int()) {
			return text(engine.Value{Type: engine.BigInt, Datum: d}.String())
		}
		return d
	}
	return b
}

func (s *session) transactionState() engine.Datum {
	if s.tx.doomed {
		return number(-1)
	}
	return truth(s.tx.depth > 0)
}

func (p *principal) nameOrNull() engine.Datum {
	if p == nil {
		return null
	}
	return text(p.name)
}

func (p *principal) idOrNull() engine.Datum {
	if p == nil {
		return null
	}
	return number(p.id)
}

func (s *session) userName() string { return s.rights().user.nameOrNull().Text() }

func (s *session) userID() int {
	if user := s.rights().user; user != nil {
		return user.id
	}
	return -1
}

func (s *session) namedLogin(a arguments) *principal {
	return s.world.server.principalNamed(a.name(s.loginName()))
}

func (s *session) sid(a arguments) engine.Datum {
	if login := s.namedLogin(a); login != nil {
		return loginSID(login.id)
	}
	return null
}

func membership(r *realm, ids []int, name string) engine.Datum {
	if role := r.principalNamed(name); role != nil && role.role {
		return truth(slices.Contains(ids, role.id))
	}
	return null
}

func (s *session) isMember(a arguments) engine.Datum {
	ids := s.rights().ids
	if len(a) > 1 {
		member := s.db().principalNamed(a.at(1).Text())
		if member == nil {
			return null
		}
		ids = s.db().withRoles(member.id, publicID)
	}
	return membership(&s.db().realm, ids, a.name(""))
}

func (s *session) isServerMember(a arguments) engine.Datum {
	return membership(&s.world.server, s.rights().serverIDs, a.name(""))
}

func (s *session) hasDatabaseAccess(a arguments) engine.Datum {
	db := s.world.databaseNamed(a.name(""))
	if db == nil {
		return null
	}
	return truth(s.rightsIn(db).user != nil)
}

// hasPermission is NULL for a class or a permission that is not known, and 0 for a securable that is not there.
func (s *session) hasPermission(a arguments) engine.Datum {
	class, permission := "SERVER", strings.ToUpper(a.at(2).Text())
	var name tsql.ObjectName
	if !a.at(1).IsNull() && !sameName(a.at(1).Text(), class) {
		class = strings.ToUpper(a.at(1).Text())
		if a.at(0).IsNull() && class != "DATABASE" {
			return null
		}
		var err error
		if name, err = tsql.ParseName(a.at(0).Text()); err != nil {
			name = tsql.ObjectName{Object: a.at(0).Text()}
		}
	}
	on, r := s.securable(class, name)
	switch {
	case r == nil:
		return zero
	case !slices.Contains(knownPermissions[on.class], permission):
		return null
	case a.at(3).IsNull() || on.class != classObject:
		return truth((r.user != nil || on.class >= classServer) && r.on(on, permission))
	}
	o := s.scope().lookup(name)
	c := o.columnNamed(a.at(3).Text())
	return truth(c != nil && r.onObject(o, c.id, permission))
}
