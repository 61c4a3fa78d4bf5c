package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// builtIns gives the rule for each built-in function and @@variable. Microsoft's
// list of nondeterministic functions is incomplete, so a name that is missing
// here is refused; the refusals listed only choose a better reason.
var builtIns = byName(map[Rule]string{
	Cacheable:       tsql.DeterministicFunctions,
	WindowFunction:  tsql.WindowFunctions,
	SettingFunction: `FORMAT @@DATEFIRST @@LANGUAGE`,
	RuntimeConstant: `
		GETDATE GETUTCDATE SYSDATETIME SYSUTCDATETIME SYSDATETIMEOFFSET CURRENT_TIMESTAMP CURRENT_DATE CURRENT_TIME
		CURRENT_TIMEZONE CURRENT_TIMEZONE_ID CURRENT_USER SESSION_USER SYSTEM_USER USER APP_NAME HOST_NAME HOST_ID
		CONTEXT_INFO SESSION_CONTEXT SESSION_ID SCOPE_IDENTITY ROWCOUNT_BIG XACT_STATE CURRENT_REQUEST_ID
		CURRENT_TRANSACTION_ID CONNECTIONPROPERTY DATABASE_PRINCIPAL_ID PERMISSIONS`,
	CrossDatabase: `OPENROWSET OPENQUERY OPENDATASOURCE`,
})

var families = []struct {
	rule     Rule
	prefixes []string
}{
	{RuntimeConstant, strings.Fields("@@ SUSER_ USER_ ORIGINAL_ IS_ HAS_ ERROR_")},
	{MetadataFunction, strings.Fields("DB_ OBJECT SCHEMA_ TYPE COL_ COLUMNPROPERTY DATABASEPROPERTY SERVERPROPERTY " +
		"FILE INDEX IDENT_ APPLOCK_ CHANGE STATS_DATE PARSENAME FULLTEXT ASSEMBLYPROPERTY")},
}

func byName(lists map[Rule]string) map[string]Rule {
	rules := map[string]Rule{}
	for rule, list := range lists {
		for name := range strings.FieldsSeq(list) {
			rules[name] = rule
		}
	}
	return rules
}

func builtInRule(name string) Rule {
	if rule, listed := builtIns[name]; listed {
		return rule
	}
	for _, family := range families {
		if slices.ContainsFunc(family.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return family.rule
		}
	}
	return Nondeterministic
}

// tableHints gives the rule for a table hint; any other is a LockingHint.
var tableHints = byName(map[Rule]string{
	Cacheable: "INDEX FORCESEEK FORCESCAN NOEXPAND READCOMMITTED ROWLOCK PAGLOCK",
	DirtyRead: "NOLOCK READUNCOMMITTED",
})

// compatibilityViews are the system views that answer outside the sys schema.
// The catalog's dependencies leave system objects out, so only the text shows them.
var compatibilityViews = strings.Fields(`
	sysaltfiles syscacheobjects syscharsets syscolumns syscomments sysconfigures sysconstraints syscurconfigs
	syscursorcolumns syscursorrefs syscursors syscursortables sysdatabases sysdepends sysdevices sysfilegroups sysfiles
	sysforeignkeys sysfulltextcatalogs sysindexes sysindexkeys syslanguages syslockinfo syslogins sysmembers sysmessages
	sysobjects sysoledbusers sysopentapes sysperfinfo syspermissions sysprocesses sysprotects sysreferences
	sysremotelogins sysservers systypes sysusers`)

var systemSchemas = []string{"sys", "information_schema", "pg_catalog", "queryinsights", "$partition"}

func isSystem(name tsql.ObjectName) bool {
	schema, object := strings.ToLower(name.Schema), strings.ToLower(name.Object)
	if schema == "" || schema == "dbo" {
		return slices.Contains(compatibilityViews, object) || schema == "" && strings.HasPrefix(object, "pg_")
	}
	return slices.Contains(systemSchemas, schema)
}
