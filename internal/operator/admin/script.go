package admin

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A script is batches for sqlcmd or SSMS. Whatever must not run with them is a comment.
type script struct {
	text strings.Builder
	undo []string
}

var commentLines = strings.NewReplacer("\n", "\n-- ", "\r", "\n-- ")

func (s *script) comment(lines ...string) {
	for _, line := range lines {
		s.text.WriteString("-- " + commentLines.Replace(line) + "\n")
	}
}

func (s *script) section(lines ...string) {
	s.text.WriteString("\n")
	s.comment(lines...)
}

func (s *script) run(statement string, undo ...string) {
	s.text.WriteString(statement + "\nGO\n")
	s.undo = append(s.undo, undo...)
}

func (s *script) finish() string {
	if len(s.undo) > 0 {
		slices.Reverse(s.undo)
		s.section("To undo:")
		s.comment(s.undo...)
	}
	return s.text.String()
}

// grant is left out for the owner, who needs none and can be given none.
func (s *script) grant(user, permissions, object string) {
	if user != "dbo" {
		s.run(grantStatement(user, permissions, object), "REVOKE "+permissions+" ON "+object+" FROM "+tsql.QuoteName(user)+";")
	}
}

func grantStatement(user, permissions, object string) string {
	return "GRANT " + permissions + " ON " + object + " TO " + tsql.QuoteName(user) + ";"
}

const trackingPermissions = "SELECT, VIEW CHANGE TRACKING"

func enableTracking(table string) string { return "ALTER TABLE " + table + " ENABLE CHANGE_TRACKING;" }

func (s *script) changeTracking(survey catalog.Survey, tables []catalog.SurveyedTable) {
	if len(tables) == 0 {
		return
	}
	s.section("Change Tracking, for --changes auto or change-tracking. It notices DML, TRUNCATE and bulk load.",
		"Warning: it forbids partition SWITCH on these tables and dropping their primary keys, and it adds work to every write.")
	if database := "ALTER DATABASE " + tsql.QuoteName(survey.Database); !survey.Tracking {
		s.run(database+" SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 2 DAYS, AUTO_CLEANUP = ON);", database+" SET CHANGE_TRACKING = OFF;")
	}
	for _, table := range tables {
		if table.TrackingEnabled {
			s.comment(table.String() + " is tracked already.")
		} else {
			s.run(enableTracking(table.String()), "ALTER TABLE "+table.String()+" DISABLE CHANGE_TRACKING;")
		}
		if !table.Tracked {
			s.grant(survey.User, trackingPermissions, table.String())
		}
	}
}

const (
	versionTable     = "tdscache.table_versions"
	noVersionSchema  = "SCHEMA_ID(N'tdscache') IS NULL"
	noVersionTable   = "OBJECT_ID(N'" + versionTable + "') IS NULL"
	addVersionSchema = "CREATE SCHEMA tdscache"
)

func addVersionTable(traits *catalog.Traits) string {
	name, key := "nvarchar(128)", ", PRIMARY KEY (schema_name, table_name)"
	if traits.NoNVarChar {
		name = "varchar(512)"
	}
	if traits.NoEnforcedKeys {
		key = ""
	}
	return "CREATE TABLE " + versionTable + " (schema_name " + name + " NOT NULL, table_name " + name + " NOT NULL, version bigint NOT NULL" + key + ");"
}

func versionRow(table catalog.Table) string {
	return " WHERE schema_name = " + tsql.QuoteString(table.Schema) + " AND table_name = " + tsql.QuoteString(table.Name)
}

// addVersion starts from the clock, so that a row which is removed and added again repeats no version.
func addVersion(table catalog.Table) string {
	return "INSERT INTO " + versionTable + " (schema_name, table_name, version) SELECT " + tsql.QuoteString(table.Schema) + ", " +
		tsql.QuoteString(table.Name) + ", CAST(DATEDIFF(second, '2020-01-01', GETUTCDATE()) AS bigint) * 1000000;"
}

// raiseVersion adds a row where two jobs' updates of different rows would conflict, and roll one job back.
func raiseVersion(traits *catalog.Traits, table catalog.Table) string {
	if traits.TableWideWriteConflicts {
		return addVersion(table)
	}
	return "UPDATE " + versionTable + " SET version = version + 1" + versionRow(table) + ";"
}

func removeVersion(table catalog.Table) string {
	return "DELETE FROM " + versionTable + versionRow(table) + ";"
}

func (s *script) versionTable(traits *catalog.Traits, user string, tables []catalog.Table) {
	if len(tables) == 0 {
		return
	}
	const unused = "NOT EXISTS (SELECT 1 FROM " + versionTable + ")"
	s.section("A version table, for --trust-version-table, or for --changes version-table, under which only the tables that it lists are cached.",
		"It serves where Change Tracking cannot: without a primary key, with a text, ntext or image column, or on Fabric, Synapse and Babelfish.")
	s.run("IF "+noVersionSchema+" EXEC ('"+addVersionSchema+"');", "IF "+noVersionTable+" DROP SCHEMA tdscache;")
	s.run("IF "+noVersionTable+" "+addVersionTable(traits), "IF "+unused+" DROP TABLE "+versionTable+";")
	if user != "dbo" {
		s.run(grantStatement(user, "SELECT", versionTable))
	}
	for _, table := range tables {
		s.run("IF NOT EXISTS (SELECT 1 FROM "+versionTable+versionRow(table)+")\n  "+addVersion(table), removeVersion(table))
	}
	s.section("Warning: no " + writeKinds(traits, "or") + " is noticed unless its job also runs this, in the same transaction:")
	for _, table := range tables {
		s.comment(raiseVersion(traits, table))
	}
}
