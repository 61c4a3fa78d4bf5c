package e2e

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestQueryRunsOnce(t *testing.T) {
	bed := testbed.New(t)
	for name, c := range map[string]struct {
		query string
		args  []any
	}{
		"aggregate":     {query: "SELECT s.region, SUM(f.amount) AS marked FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id GROUP BY s.region ORDER BY s.region"},
		"types":         {query: "SELECT id AS marked, amount, sold, note, CAST(amount AS money) AS m, CAST(id AS bigint) AS b, NULLIF(id, 2) AS n FROM dbo.sales ORDER BY marked"},
		"no rows":       {query: "SELECT id AS marked FROM dbo.sales WHERE id < 0"},
		"CTE":           {query: "WITH big AS (SELECT id FROM dbo.sales WHERE amount > 50) SELECT COUNT(*) AS marked FROM big"},
		"packets":       {query: "SELECT a.id AS marked, b.id, a.note, b.note AS other FROM dbo.sales a CROSS JOIN dbo.sales b ORDER BY 1, 2"},
		"date range":    {query: "SELECT COUNT(*) AS marked FROM dbo.sales WHERE sold >= CAST('20240110 00:00:00' AS datetime)"},
		"this database": {query: "SELECT TOP (1000) [id] AS marked FROM [" + bed.Database + "].[dbo].[stores] ORDER BY marked"},
		"parameters": {
			"SELECT COUNT(*) AS marked FROM dbo.sales WHERE id > @low AND note = @note AND sold > @since",
			[]any{sql.Named("low", 3), sql.Named("note", "größe"), sql.Named("since", mssql.DateTime1(time.Date(2024, 1, 10, 0, 0, 0, 0, time.UTC)))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := bed.Session(t), bed.Session(t)
			runs := bed.Shim.Count(testbed.Marked("AS marked"))
			first.Miss(c.query, c.args...)
			equal(t, "executions", runs.Load(), 1)
			first.Recorded(testbed.Created, eligibility.FirstRun)
			first.Hit(c.query, c.args...)
			second.Hit(c.query, c.args...)
			second.Recorded(testbed.Used)
			equal(t, "executions", runs.Load(), 1+first.Excused+second.Excused)
		})
	}
}

func TestNormalForm(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Miss("SELECT id, amount AS a FROM dbo.sales WHERE id = 3")
	for _, same := range []string{
		"select id, amount as a from dbo.sales where id = 3",
		"  SELECT\tid ,amount AS a\r\nFROM dbo.sales\nWHERE id=3 ;\n",
		"/* report /* nested */ 7 */ SELECT id, -- the key\n amount AS a FROM dbo.sales WHERE id = 3 -- end",
	} {
		s.Hit(same)
	}
	for _, different := range []string{
		"SELECT id, amount AS a FROM dbo.sales WHERE id = 4",
		"SELECT id, amount AS b FROM dbo.sales WHERE id = 3",
		"SELECT id, amount AS A FROM dbo.sales WHERE id = 3",
		"SELECT amount AS a, id FROM dbo.sales WHERE id = 3",
		"SELECT id FROM dbo.sales WHERE id = 3",
	} {
		s.Warm(different)
	}
}

func TestHintBypassesTheCache(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	want := s.Warm(total)
	leaked := bed.Shim.Count(func(r *testbed.Request) bool {
		return r.Contains("DISABLE_RESULT_SET_CACHE") || r.Contains("disable_result_set_cache")
	})
	for _, c := range []struct{ option, kept string }{
		{"OPTION ( USE HINT ('DISABLE_RESULT_SET_CACHE') );", "dbo.sales"},
		{"option(use hint(N'disable_result_set_cache'))", "dbo.sales"},
		{"OPTION (MAXDOP 1, USE HINT ('DISABLE_RESULT_SET_CACHE'))", "MAXDOP 1"},
		{"OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE'), MAXDOP 1)", "MAXDOP 1"},
		{"OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE', 'FORCE_LEGACY_CARDINALITY_ESTIMATION'))", "'FORCE_LEGACY_CARDINALITY_ESTIMATION'"},
	} {
		for _, args := range [][]any{nil, {1}} {
			kept := bed.Shim.Count(func(r *testbed.Request) bool { return r.Contains("AS total") && r.Contains(c.kept) })
			if got := s.Relayed(eligibility.BypassHint, total+" "+c.option, args...); !got.Same(want) {
				t.Errorf("%s: got %v, want %v", c.option, got, want)
			}
			equal(t, "executions with "+c.kept, kept.Load(), 2)
		}
	}
	equal(t, "requests with the hint at the backend", leaked.Load(), 0)
	s.Hit(total)
}

func TestHintKeepsLineNumbers(t *testing.T) {
	s := testbed.New(t).Session(t)
	const batch = total + "\n%s\n;\nSELECT id FROM dbo.nowhere"
	got := s.Run(fmt.Sprintf(batch, "OPTION (\nUSE HINT (\n'DISABLE_RESULT_SET_CACHE'\n))"))
	want := s.Direct.Run(fmt.Sprintf(batch, "\n\n\n"))
	equal(t, "the line, directly", want.ServerError().LineNo, 7)
	if !got.Same(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHintInAStringIsText(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Warm("SELECT 'OPTION (USE HINT (''DISABLE_RESULT_SET_CACHE'')) /* tdscache:off */' AS said, COUNT(*) AS n FROM dbo.sales")
}

func TestCommentBypassesTheCache(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Warm(total)
	s.Uncached(eligibility.BypassComment, "/* tdscache:off */ "+total)
	s.Uncached(eligibility.BypassComment, total+" WHERE id > @p1 /* tdscache:off */", 1)
	s.Hit(total)
}

func TestRowCountAndErrorAfterAHit(t *testing.T) {
	s := testbed.New(t).Session(t)
	const some = "SELECT id FROM dbo.sales WHERE id <= @p1 ORDER BY id"
	const state = "SELECT @@ROWCOUNT AS n, ROWCOUNT_BIG() AS big, @@ERROR AS error"
	for _, c := range []struct {
		query string
		args  []any
	}{{query: stores}, {some, []any{7}}, {some, []any{0}}} {
		s.Miss(c.query, c.args...)
		s.Same(state)
		s.Fails("SELECT id FROM dbo.nowhere")
		rows := len(s.Hit(c.query, c.args...).Rows())
		equal(t, "the state after a hit", fmt.Sprint(s.Same(state).Rows()[0]), fmt.Sprint([]int{rows, rows, 0}))
	}
}

// A batch that looks cacheable at first must not find the row count of a probe.
func TestRowCountAfterAProbe(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Same("SET DATEFIRST 7; SELECT id FROM dbo.sales WHERE id <= 5 ORDER BY id")
	equal(t, "@@ROWCOUNT", s.Miss("SELECT MAX(@@ROWCOUNT) AS n FROM dbo.sales").Value(), "5")
}
