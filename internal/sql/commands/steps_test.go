package commands

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const history = "queryinsights.exec_requests_history"

func stepsOf(text string) ([]Step, error) {
	batch, _ := tsql.Parse(text, tsql.Options{})
	return Steps(text, batch, tsql.Options{})
}

// edited returns what the backend gets for a batch that has none of our commands.
func edited(t *testing.T, text string, databases Databases) string {
	t.Helper()
	steps, err := stepsOf(text)
	if err != nil || len(steps) > 1 || slices.ContainsFunc(steps, isCommand) {
		t.Fatalf("%s: got %+v, %v", text, steps, err)
	}
	if len(steps) == 0 {
		return text
	}
	sql := steps[0].SQL(databases)
	if strings.Count(sql, "\n") != strings.Count(text, "\n") {
		t.Errorf("%q became %q, with other line numbers", text, sql)
	}
	return sql
}

func describe(step Step) string {
	switch step.Kind {
	case Forward:
		return step.SQL(Databases{Columns: []string{"name"}})
	case Insights:
		return fmt.Sprintf("insights %s: %s", step.Database, step.Query.In(step.Text))
	}
	return fmt.Sprintf("%d: %s %s %v", step.Line, step.Kind, step.Database, step.On)
}

func TestSteps(t *testing.T) {
	const alter = "ALTER DATABASE SET RESULT_SET_CACHING"
	for text, want := range map[string][]string{
		"ALTER DATABASE demo SET RESULT_SET_CACHING ON":                                 {"1: " + alter + " demo true"},
		"-- a\r\nalter /* b */ database [My ]]Db]\nset result_set_caching off;;":        {"2: " + alter + " My ]Db false"},
		"ALTER DATABASE current SET RESULT_SET_CACHING = ON WITH NO_WAIT":               {"1: " + alter + "  true"},
		"ALTER DATABASE [current] SET RESULT_SET_CACHING ON WITH ROLLBACK IMMEDIATE;":   {"1: " + alter + " current true"},
		"set result_set_caching off dbcc dropResultSetCache with no_infomsgs":           {"1: SET RESULT_SET_CACHING  false", "1: DBCC DROPRESULTSETCACHE  false"},
		"DBCC SHOWRESULTCACHESPACEUSED ( );":                                            {"1: DBCC SHOWRESULTCACHESPACEUSED  false"},
		"EXEC sys.sp_executesql N'ALTER DATABASE [o''k] SET RESULT_SET_CACHING ON'":     {"1: " + alter + " o'k true"},
		"EXEC ('SELECT 1 FROM " + history + "')":                                        {"insights : SELECT 1 FROM " + history},
		"SELECT * FROM Demo.[QueryInsights].EXEC_REQUESTS_HISTORY;":                     {"insights Demo: SELECT * FROM Demo.[QueryInsights].EXEC_REQUESTS_HISTORY"},
		"/* tdscache:off */ SELECT 1 FROM queryinsights.result_cache_stats":             {"insights : SELECT 1 FROM queryinsights.result_cache_stats"},
		"WITH h AS (SELECT 1 a FROM " + history + ") SELECT a FROM h WHERE a = @p":      {"insights : WITH h AS (SELECT 1 a FROM " + history + ") SELECT a FROM h WHERE a = @p"},
		"DECLARE @n int = 1 SELECT @n, @p\nSET RESULT_SET_CACHING ON\nSELECT @p RETURN": {"DECLARE @n int = 1 SELECT @n, @p;", "2: SET RESULT_SET_CACHING  true", "\n\nSELECT @p RETURN;"},
		"USE x;\nALTER DATABASE CURRENT SET RESULT_SET_CACHING ON;\nSELECT * FROM sys.databases;\nSELECT 1 OPTION(USE HINT('a','DISABLE_RESULT_SET_CACHE'))": {
			"USE x;", "2: " + alter + "  true",
			"\n\nSELECT * FROM (SELECT [name], CAST(0 AS bit) AS is_result_set_caching_on FROM [sys].[databases]) AS [databases];\n" +
				"SELECT 1 OPTION(USE HINT('a'" + strings.Repeat(" ", 27) + "));"},

		"SELECT 'SET RESULT_SET_CACHING ON' -- DBCC DROPRESULTSETCACHE": nil,
		"ALTER DATABASE demo SET RECOVERY SIMPLE DBCC CHECKDB":          nil,
		"SET RESULT_SET_CACHING ON ((":                                  nil,
		"SELECT * FROM " + history + " /* tdscache:off */":              nil,
		"SELECT * FROM queryinsights.sql_pool_insights":                 nil,
		"SELECT * FROM linked.demo." + history:                          nil,
		"CREATE VIEW v AS SELECT * FROM " + history:                     nil,
		"EXEC ('DBCC DROPRESULTSETCACHE') AT linked":                    nil,
		"": nil,
	} {
		steps, err := stepsOf(text)
		var got []string
		for _, step := range steps {
			got = append(got, describe(step))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q:\n got %q, %v\nwant %q", text, got, err, want)
		}
	}
}

func TestWhatCannotRunInOrderIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"IF 1 = 1\nALTER DATABASE CURRENT SET RESULT_SET_CACHING ON":                "inside IF",
		"BEGIN TRY\nDBCC DROPRESULTSETCACHE END TRY BEGIN CATCH END CATCH":          "inside IF",
		"WHILE 1 = 1 BEGIN\nSELECT 1 FROM " + history + " END":                      "inside IF",
		"\nALTER DATABASE d SET RECOVERY SIMPLE, RESULT_SET_CACHING ON":             "other options. Send it alone",
		"\nSET NOCOUNT, RESULT_SET_CACHING ON":                                      "other options. Send it alone",
		"\nALTER DATABASE d SET RESULT_SET_CACHING TRUE":                            "takes ON or OFF",
		"\nDBCC DROPRESULTSETCACHE (demo)":                                          "takes no arguments",
		"DECLARE @n int = 5\nSELECT TOP (@N) * FROM " + history:                     "variable @N. Send it alone",
		"DECLARE @t TABLE (a int) SET RESULT_SET_CACHING ON\nSELECT a FROM @t":      "variable @t",
		"EXEC p @p OUTPUT SET RESULT_SET_CACHING ON\nSELECT @p":                     "variable @p",
		"IF 1 = 1\nRETURN; DBCC DROPRESULTSETCACHE":                                 "RETURN",
		"SELECT 1 FROM " + history + "\nSELECT @@ROWCOUNT":                          "@@ROWCOUNT",
		"SELECT * FROM " + history + " h JOIN\ndbo.sales s ON 1 = 1":                "combined with [dbo].[sales]",
		"SELECT * FROM a." + history + " h,\nb." + history:                          "combined with [b]",
		"SELECT * INTO\n#t FROM " + history:                                         "into a table",
		"SELECT\n@p = COUNT(*) FROM " + history:                                     "or a variable",
		"DELETE\n" + history:                                                        "read-only",
		"INSERT t SELECT * FROM\n" + history:                                        "only a plain SELECT",
		"IF EXISTS (SELECT 1 FROM\n" + history + ") PRINT 1":                        "only a plain SELECT",
		"\nEXEC ('USE x ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON')":         "dynamic SQL. Send it alone",
		"\nEXEC sp_executesql N'SELECT @p FROM " + history + "', N'@p int', @p = 1": "dynamic SQL. Send it alone",
	} {
		steps, err := stepsOf(text)
		var refusal *Error
		if steps != nil || !errors.As(err, &refusal) || !strings.Contains(refusal.Message, want) || refusal.Line != 2 {
			t.Errorf("%q: got %d steps and %#v, want %q on line 2", text, len(steps), err, want)
		}
	}
}

func TestHintIsRemoved(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1 OPTION ( USE HINT (§) );":                                   "SELECT 1 ;",
		"SELECT 1\noption\n(use /* a */ hint\n(N§))\nSELECT 2":                "SELECT 1 /* a */ SELECT 2",
		"SELECT 1 OPTION (USE HINT ('disable_result_set_cache'), MAXDOP 1)":   "SELECT 1 OPTION ( MAXDOP 1)",
		"SELECT 1 OPTION (RECOMPILE, USE HINT (§), OPTIMIZE FOR (@a=1,@b=2))": "SELECT 1 OPTION (RECOMPILE , OPTIMIZE FOR (@a=1,@b=2))",
		"SELECT 1 OPTION (USE HINT (§, §, 'A', §, 'B', §))":                   "SELECT 1 OPTION (USE HINT ( 'A' , 'B' ))",
		"SELECT 1 OPTION (USE HINT (§), USE HINT (§, §))":                     "SELECT 1",
		"SELECT 1 OPTION(USE HINT(§))SELECT 2 OPTION(USE HINT(§))":            "SELECT 1 SELECT 2",
		"NO SUCH %% SYNTAX OPTION (USE HINT (§))":                             "NO SUCH %% SYNTAX",
		"EXEC ('SELECT ''a'' OPTION (USE HINT ('§'))')":                       "EXEC ('SELECT ''a'' ')",
		"CREATE PROC p AS SELECT 1 OPTION (USE HINT (§))":                     "CREATE PROC p AS SELECT 1 /* tdscache:off */",
		"SELECT § OPTION (LABEL = §) -- OPTION (USE HINT (§))":                "SELECT § OPTION (LABEL = §) -- OPTION (USE HINT (§))",
		"SELECT 1 OPTION (USE HINT (§)":                                       "SELECT 1 OPTION (USE HINT (§)",
	} {
		expand := strings.NewReplacer("§", "'DISABLE_RESULT_SET_CACHE'")
		if got := strings.Join(strings.Fields(edited(t, expand.Replace(text), Databases{})), " "); got != expand.Replace(want) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func FuzzSteps(f *testing.F) {
	f.Add("SELECT sys.databases.*\nFROM sys.databases OPTION (USE HINT ('a', 'DISABLE_RESULT_SET_CACHE'), MAXDOP 1)")
	f.Add("USE x\nSET RESULT_SET_CACHING ON EXEC ('SELECT 1 OPTION (USE HINT (''DISABLE_RESULT_SET_CACHE''))')")
	f.Fuzz(func(t *testing.T, text string) {
		_, notUnderstood := tsql.Parse(text, tsql.Options{})
		steps, _ := stepsOf(text)
		for _, step := range steps {
			if isCommand(step) {
				continue
			}
			sql := step.SQL(Databases{Enabled: []string{"a'\n"}, Columns: []string{"name"}})
			if _, err := tsql.Parse(sql, tsql.Options{}); err != nil && notUnderstood == nil {
				t.Errorf("%q no longer parses: %v", sql, err)
			}
			if tsql.Line(sql, len(sql)) != tsql.Line(text, step.span.End) {
				t.Errorf("%q ends on another line", sql)
			}
		}
	})
}
