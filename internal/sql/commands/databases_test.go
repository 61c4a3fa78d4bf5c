package commands

import (
	"database/sql"
	"os"
	"slices"
	"strings"
	"testing"

	_ "github.com/microsoft/go-mssqldb"
)

func TestSysDatabasesIsReplacedOnlyWhereTheColumnShows(t *testing.T) {
	expand := strings.NewReplacer("§", cachingColumn, "«", "(SELECT [name], CAST(0 AS bit) AS "+cachingColumn+" FROM ")
	for text, want := range map[string]string{
		"SELECT § FROM sys.databases":                                 "SELECT § FROM «[sys].[databases]) AS [databases]",
		"SELECT d.* FROM t JOIN master.SYS.Databases\nd ON 1 = 1":     "SELECT d.* FROM t JOIN «[master].[SYS].[Databases]) AS [d]\n ON 1 = 1",
		"SELECT * FROM sys.databases AS [a b] WITH (NOLOCK)":          "SELECT * FROM «[sys].[databases] WITH (NOLOCK)) AS [a b]",
		"SELECT sys.databases.*, sys.databases.a FROM sys.databases":  "SELECT [databases].*, [databases].[a] FROM «[sys].[databases]) AS [databases]",
		"IF EXISTS (SELECT * FROM sys.databases WHERE § = 1) PRINT 1": "IF EXISTS (SELECT * FROM «[sys].[databases]) AS [databases] WHERE § = 1) PRINT 1",

		"SELECT name, COUNT(*), '§' FROM sys.databases":       "",
		"IF EXISTS (SELECT * FROM sys.databases) PRINT 1":     "",
		"SELECT t.* FROM t, sys.databases":                    "",
		"SELECT * FROM (SELECT name FROM sys.databases) d":    "",
		"SELECT § FROM dbo.databases, s.master.sys.databases": "",
		"CREATE VIEW v AS SELECT * FROM sys.databases":        "",
		"ALTER PROCEDURE p AS SELECT § FROM sys.databases":    "",
	} {
		text, want = expand.Replace(text), expand.Replace(want)
		steps, _ := stepsOf(text)
		if want == "" && steps != nil {
			t.Errorf("%s: edited", text)
		}
		if got := edited(t, text, Databases{Columns: []string{"name"}}); want != "" && (got != want || !steps[0].NeedsDatabases()) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestTheColumnKeepsItsPlaceAndNamesStayText(t *testing.T) {
	got := edited(t, "SELECT * FROM sys.databases", Databases{Enabled: []string{"o'k", "a\nb"}, Columns: []string{"name", cachingColumn, "x]"}})
	want := "SELECT * FROM (SELECT [name], CAST(CASE WHEN LOWER([name]) IN (LOWER(N'o''k'), LOWER(N'a' + NCHAR(10) + N'b')) THEN 1 ELSE 0 END AS bit) AS " +
		cachingColumn + ", [x]]] FROM [sys].[databases]) AS [databases]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEditsOnARealBackend(t *testing.T) {
	dsn := os.Getenv("TDSCACHE_TEST_BACKEND")
	if dsn == "" {
		t.Skip("TDSCACHE_TEST_BACKEND names no server")
	}
	db, err := sql.Open("sqlserver", dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	columns, _ := firstRow(t, db, "SELECT * FROM sys.databases")
	without := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return name == cachingColumn })
	for _, columns := range [][]string{columns, without} {
		databases := Databases{Enabled: []string{"MASTER", "o'k\n--"}, Columns: columns}
		for text, want := range map[string]bool{
			"SELECT name, § FROM sys.databases WHERE database_id = DB_ID('master')":                                      true,
			"SELECT * FROM sys.databases WHERE name = 'tempdb'":                                                          false,
			"SELECT d.* FROM master.sys.databases d WITH (NOLOCK) WHERE d.name = 'master'":                               true,
			"SELECT TOP 1 sys.databases.§ FROM sys.databases ORDER BY sys.databases.§ DESC":                              true,
			"SELECT a.§ FROM sys.databases a JOIN sys.databases b ON a.name = b.name WHERE b.§ = 1":                      true,
			"WITH c AS (SELECT * FROM sys.databases) SELECT (SELECT § FROM c WHERE name = 'master') AS §":                true,
			"SELECT § FROM sys.databases WHERE name = 'tempdb' OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE'), MAXDOP 1)": false,
		} {
			names, values := firstRow(t, db, edited(t, strings.ReplaceAll(text, "§", cachingColumn), databases))
			if i := slices.Index(names, cachingColumn); i < 0 || values[i] != want {
				t.Errorf("%s: got %v = %v, want %v", text, names, values, want)
			}
		}
	}
}

func firstRow(t *testing.T, db *sql.DB, query string) (names []string, values []any) {
	t.Helper()
	rows, err := db.Query(query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	names, _ = rows.Columns()
	values = make([]any, len(names))
	targets := make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	if !rows.Next() {
		t.Fatalf("%s: no row: %v", query, rows.Err())
	}
	if err := rows.Scan(targets...); err != nil {
		t.Fatal(err)
	}
	return names, values
}
