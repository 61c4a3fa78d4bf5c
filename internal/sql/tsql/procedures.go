package tsql

import (
	"strings"
	"unicode/utf8"
)

// readOnlyProcedures are listed by exact name, never by prefix: the server
// prefers its own procedure to a user's of the same name, but sp_helpdesk_close
// is a user's.
var readOnlyProcedures = newWordSet(upperASCII(`sp_datatype_info sp_datatype_info_90 sp_datatype_info_100
	sp_tablecollations sp_tablecollations_90 sp_tablecollations_100
	sp_describe_first_result_set sp_describe_undeclared_parameters sp_describe_parameter_encryption
	sp_describe_cursor sp_describe_cursor_columns sp_describe_cursor_tables
	sp_columns sp_columns_90 sp_columns_100 sp_columns_managed sp_columns_rowset sp_columns_90_rowset sp_columns_100_rowset
	sp_tables sp_tables_rowset sp_databases sp_server_info sp_pkeys sp_fkeys sp_statistics sp_statistics_100
	sp_special_columns sp_special_columns_90 sp_special_columns_100 sp_stored_procedures
	sp_sproc_columns sp_sproc_columns_90 sp_sproc_columns_100 sp_table_privileges sp_column_privileges
	sp_procedure_params_managed sp_procedure_params_90_managed sp_procedure_params_100_managed
	sp_procedure_params_rowset sp_procedure_params_90_rowset sp_procedure_params_100_rowset
	sp_catalogs_rowset sp_schemata_rowset sp_provider_types_rowset sp_provider_types_100_rowset
	sp_oledb_ro_usrname sp_oledb_database sp_oledb_defdb sp_oledb_deflang sp_oledb_language
	sp_help sp_helpconstraint sp_helpdb sp_helpdbfixedrole sp_helpfile sp_helpfilegroup sp_helpindex sp_helplanguage
	sp_helplogins sp_helprole sp_helprolemember sp_helprotect sp_helpserver sp_helpsort sp_helpsrvrole
	sp_helpsrvrolemember sp_helpstats sp_helptext sp_helptrigger sp_helpuser
	sp_who sp_who2 sp_lock sp_depends sp_spaceused sp_MSdbuserpriv sp_MSdbuseraccess sp_MShasdbaccess
	xp_instance_regread xp_instance_regenumvalues xp_regread xp_msver xp_qv
	sp_set_session_context sp_getapplock sp_releaseapplock sp_reset_connection
	sp_prepare sp_unprepare sp_cursorunprepare sp_cursorfetch sp_cursorclose sp_cursoroption`))

var (
	preparingProcedures   = newWordSet("SP_PREPARE SP_PREPEXEC SP_PREPEXECRPC SP_CURSORPREPARE SP_CURSORPREPEXEC")
	unpreparingProcedures = newWordSet("SP_UNPREPARE SP_CURSORUNPREPARE")
)

// systemName returns the upper-case name if it could be a system procedure's, or else "".
func systemName(name ObjectName) string {
	if schema := upperASCII(name.Schema); name.Server != "" || schema != "" && schema != "SYS" && schema != "DBO" {
		return ""
	}
	return upperASCII(name.Object)
}

// IsReadOnlyProcedure reports whether name is a system procedure known to write
// no table. It may still change the session.
func IsReadOnlyProcedure(name ObjectName) bool { return readOnlyProcedures[systemName(name)] }

// ProcedureEffects is Effects for a call by RPC. It does not see arguments, so
// sp_executesql and the others that run SQL text are opaque.
func ProcedureEffects(name ObjectName) Effect {
	a := analysis{Effect: Effect{StatementType: "EXECUTE"}}
	a.call(name)
	return a.result()
}

func (a *analysis) call(name ObjectName) {
	system := systemName(name)
	a.Prepares = a.Prepares || preparingProcedures[system]
	a.Unprepares = a.Unprepares || unpreparingProcedures[system]
	a.ChangesSession = a.ChangesSession || !unpreparingProcedures[system]
	switch {
	case readOnlyProcedures[system]:
	case mayBeOutsideCatalog(name):
		a.Opaque = true
	default:
		name.Span = Span{}
		a.Procedures = append(a.Procedures, name)
	}
}

// mayBeOutsideCatalog reports a procedure that its database's own objects may not account for.
// A system procedure wins over a user's of the same name, and EXEC @name has no name at all.
func mayBeOutsideCatalog(name ObjectName) bool {
	object := upperASCII(name.Object)
	return object == "" || name.Server != "" || name.IsTemp() || inSystemSchema(name) ||
		strings.HasPrefix(object, "SP_") || strings.HasPrefix(object, "XP_")
}

func (a *analysis) exec(s *Exec) {
	switch {
	case s.At != "":
		a.Opaque = true
	case s.Dynamic != nil:
		a.dynamic(s.Dynamic...)
	case systemName(s.Procedure) == "SP_EXECUTESQL" && len(s.Args) > 0:
		// The text is the first argument whatever it is called, and runs in the procedure's database.
		a.rebindsNames = a.rebindsNames || s.Procedure.Database != ""
		a.dynamic(s.Args[0].Value)
	default:
		a.call(s.Procedure)
	}
}

const maxDynamicDepth = 8

// dynamic analyses dynamic SQL whose text is all literal.
func (a *analysis) dynamic(parts ...Expr) {
	text, ok := literalText(parts)
	if !ok || a.dynamicDepth == maxDynamicDepth {
		a.Opaque = true
		return
	}
	batch, err := Parse(text, a.options)
	if err != nil {
		a.unread(scan(text, a.options).code())
		return
	}
	a.dynamicDepth++
	Inspect(batch, a.visit)
	a.dynamicDepth--
}

func literalText(parts []Expr) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		l, ok := part.(*Literal)
		if !ok || !l.IsString() {
			return "", false
		}
		// Without N, the server maps other characters into a code page, and ʼ may become a quote.
		if l.Kind == StringLiteral && utf8.RuneCountInString(l.Value) != len(l.Value) {
			return "", false
		}
		text.WriteString(l.Value)
	}
	return text.String(), true
}
