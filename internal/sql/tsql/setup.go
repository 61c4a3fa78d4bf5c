package tsql

import (
	"slices"
	"strings"
)

// serverFunctions are those that drivers call to learn about a server and their session.
const serverFunctions = `DB_NAME DB_ID SCHEMA_NAME SCHEMA_ID OBJECT_ID SERVERPROPERTY DATABASEPROPERTYEX SESSIONPROPERTY SUSER_NAME SUSER_SNAME
	USER_NAME CURRENT_USER SYSTEM_USER SESSION_USER ORIGINAL_LOGIN FN_LISTEXTENDEDPROPERTY`

var (
	// None of the setUpFunctions changes the session.
	setUpFunctions   = newWordSet(DeterministicFunctions + " " + serverFunctions)
	isServerFunction = newWordSet(serverFunctions + " COALESCE NULLIF ISNULL")
)

// CallsOnlyServerFunctions reports whether every call, if there is one, is of the kind that drivers learn about a server with.
func (u Usage) CallsOnlyServerFunctions() bool {
	return !slices.ContainsFunc(strings.Fields(upperASCII(u.Functions)), func(name string) bool { return !isServerFunction[name] })
}

// setUp reports whether the statements are of the kinds that drivers prepare a session with, and
// whether one of them may end a transaction. What they do to a session depends on nothing but
// that session, provided that their queries call only setUpFunctions and read no user's object.
func setUp(statements []Statement) (all, endsTransaction bool) {
	for _, statement := range statements {
		var inner []Statement
		switch s := statement.(type) {
		case nil, *Use, *SelectStatement:
		case *SetOption:
			if slices.ContainsFunc(s.Settings, func(setting *Setting) bool { return !setEffect(setting, true).Known }) {
				return false, false
			}
		case *Transaction:
			endsTransaction = endsTransaction || s.Kind == "COMMIT" || s.Kind == "ROLLBACK"
		case *Block:
			inner = s.Statements
		case *If:
			if !readsOnlyTranCount(s.Condition) {
				return false, false
			}
			inner = []Statement{s.Then, s.Else}
		default:
			return false, false
		}
		innerAll, innerEnds := setUp(inner)
		if !innerAll {
			return false, false
		}
		endsTransaction = endsTransaction || innerEnds
	}
	return true, endsTransaction
}

func readsOnlyTranCount(condition Expr) bool {
	only := true
	Inspect(condition, func(node Node) bool {
		switch n := node.(type) {
		case *SystemVariable:
			only = only && n.Name == "@@TRANCOUNT"
		case *Call, *Query, *Variable, *ColumnRef:
			only = false
		}
		return only
	})
	return only
}

// IsContextProcedure reports whether a name is that of sp_set_session_context.
func IsContextProcedure(name ObjectName) bool {
	return name.Database == "" && (name.Schema == "" || upperASCII(name.Schema) == "SYS") && systemName(name) == "SP_SET_SESSION_CONTEXT"
}

// setsContext relies on the grammar, which allows only literals and variables in both places.
func setsContext(statement Statement) bool {
	switch s := statement.(type) {
	case *Exec:
		return IsContextProcedure(s.Procedure)
	case *SetOption:
		return len(s.Settings) == 1 && s.Settings[0].Name == "CONTEXT_INFO"
	}
	return false
}
