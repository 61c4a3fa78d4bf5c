package catalog

import (
	"context"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// The tokens hold the roles and the directory groups that a session was given, which two sessions of one user can differ in.
const (
	userTokenSQL  = `SELECT principal_id, sid, usage FROM sys.user_token ORDER BY principal_id, sid`
	loginTokenSQL = `SELECT principal_id, sid, usage FROM sys.login_token ORDER BY principal_id, sid`
)

// SET ROLE and SET SESSION AUTHORIZATION can be reached through set_config.
const babelfishToken = `SELECT pg_catalog.current_setting('role'), pg_catalog.current_setting('session_authorization'), USER_ID(), SUSER_ID()`

// ValuesSQL returns a batch for a user's session whose rows tell apart any two sessions that
// differ in the T-SQL expressions, in the PostgreSQL settings, or, if asked, in the roles that they hold.
func (p Platform) ValuesSQL(expressions, settings []string, withToken bool) string {
	d := p.dialect()
	columns := []string{"0"}
	for _, expression := range expressions {
		columns = append(columns, expression)
		// Babelfish keeps any character in a varchar, and sends those outside the code page as question marks.
		if d.traits.PostgreSQLValues && strings.HasPrefix(expression, "SESSION_CONTEXT") {
			columns = append(columns, digestOfText("CAST("+expression+" AS text)"))
		}
	}
	for _, name := range settings {
		columns = append(columns, digestOfText("pg_catalog.current_setting("+tsql.QuoteString(name)+", 'true')"))
	}
	batch := "SELECT " + strings.Join(columns, ", ")
	if withToken {
		batch += ";\n" + d.scoped(d.token)
	}
	return batch
}

// digestOfText has a type that TEXTSIZE does not cut.
func digestOfText(expression string) string {
	return "CAST(pg_catalog.md5(" + expression + ") AS varchar(32))"
}

// HasTemporaryTable asks a user's session whether it has a temporary table of one of these names.
func HasTemporaryTable(ctx context.Context, q Querier, names []string) (bool, error) {
	absent := join(names, " AND ", func(name string) string {
		return "OBJECT_ID(" + tsql.QuoteString("tempdb.."+tsql.QuoteName(name)) + ") IS NULL"
	})
	r := ask(ctx, q, "SELECT CASE WHEN "+absent+" THEN 0 ELSE 1 END")
	return r.one().bool(), r.end()
}

// ProbeElsewhere asks a user's session about quoted names of three parts, which all lie in one
// database other than its own. It returns that database's own name, which is empty if the user may not enter it.
func ProbeElsewhere(ctx context.Context, q Querier, platform Platform, database string, names []string) (ownName string, access []Access, err error) {
	d, quoted := platform.dialect(), tsql.QuoteString(database)
	var batch string
	if d.traits.bindsAtRunTime {
		// Babelfish has no sp_executesql in each database. Its OBJECT_ID finds a table that is granted to public in any of them.
		ids := numbered(names, "id", func(text string) string {
			name, _ := tsql.ParseName(text) // The rules have quoted it.
			return d.objectID(name)
		})
		batch = d.scoped("SELECT DB_NAME(DB_ID(" + quoted + "));\n" + expand(d.access, "{names}", ids))
	} else {
		statements := "SELECT DB_NAME();\n" + expand(d.access, "{names}", numbered(names, "id", d.resolve))
		batch = "EXEC " + tsql.QuoteName(database) + ".sys.sp_executesql " + tsql.QuoteString(d.scope+statements)
	}
	r := d.ask(ctx, q, "IF HAS_DBACCESS("+quoted+") = 1 "+batch)
	if r.more() {
		ownName, access = r.one().text(), readAccess(r, len(names))
	}
	return ownName, access, r.end()
}
