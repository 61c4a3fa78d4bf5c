package insights

import (
	"bytes"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/tds"
)

func TestQueryBindsParametersAndEncodesRows(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	q, err := parseQuery("SELECT TOP (@n) row_count FROM queryinsights.exec_requests_history WHERE login_name = @Who ORDER BY row_count DESC")
	must(t, err)
	param := func(name string, v engine.Value) tds.Param {
		return tds.Param{Name: name, Type: v.Type.TypeInfo(), Value: v.TDS()}
	}
	who, two := engine.Value{Type: engine.SysName, Datum: engine.Text("ANN")}, engine.Value{Type: engine.BigInt, Datum: engine.Int(2)}
	columns := []tds.Column{{Name: "row_count", Type: tds.MustType("bigint"), Flags: tds.ColumnNullable}}
	want := tds.AppendColumns(nil, q.Dialect, columns)
	for _, n := range []int64{20, 0} {
		want, err = tds.AppendRow(want, columns, []tds.Value{tds.Int(n)})
		must(t, err)
	}

	q.Declarations = "@who nvarchar(10), @n int"
	for _, q.Params = range [][]tds.Param{{param("", who), param("", two)}, {param("@N", two), param("@who", who)}} {
		if tokens, rows, err := f.Query(t.Context(), everyone, q); err != nil || rows != 2 || !bytes.Equal(tokens, want) {
			t.Errorf("got %x, %d, %v; want %x", tokens, rows, err, want)
		}
	}
	q.Params = []tds.Param{param("", who)}
	_, _, err = f.Query(t.Context(), everyone, q)
	expectError(t, err, 8178, "@n")
	q.Params = []tds.Param{param("", who), param("", two), param("", two)}
	_, _, err = f.Query(t.Context(), everyone, q)
	expectError(t, err, 8144, "too many")
}

func TestEveryViewEncodesOversizedValues(t *testing.T) {
	observed := &WhatIf{Requests: 1, Backend: time.Microsecond, Scenarios: []Scenario{{Name: "as_configured", Saved: -time.Hour}}}
	f := newFixture(t, Options{Stats: func() Stats { return Stats{WhatIf: observed} }})
	long := strings.Repeat("日本'", 4000)
	s := f.OpenSession(SessionInfo{Login: long, Program: long, Host: long, Database: long, BackendSPID: 1 << 20})
	s.SetLogin(long, []byte(long))
	s.SetSettings(Settings{Language: long, DateFormat: long, TextSize: -1})
	r := missed(rulesByName["evicted"], long, 1000*time.Hour)
	r.Database, r.Tables = long, []string{long}
	f.record(s, "SELECT "+long, r)
	withEntries(f, Entry{Database: long, Login: long, Tables: r.Tables, Statement: f.NewStatement(long), Created: epoch})
	for view := range views {
		q, err := parseQuery("SELECT * FROM queryinsights." + view)
		must(t, err)
		if _, rows, err := f.Query(t.Context(), everyone, q); err != nil || rows != 1 {
			t.Errorf("%s: %d rows, %v", view, rows, err)
		}
	}
}

func TestQueriesReachNothingElse(t *testing.T) {
	f := newFixture(t, Options{})
	for _, table := range []string{"sqlite_master", "dbo.exec_requests_history", "~other", "s.d.~exec_requests_history", "pragma_database_list()"} {
		f.expectError("SELECT * FROM ~result_cache_stats, "+table, 208, "Invalid object name")
	}
	f.expectError("SELECT load_extension('x') FROM ~result_cache_stats", 195, "load_extension")
	f.expectError("SELECT * FROM OPENROWSET(BULK 'x', SINGLE_CLOB) AS x", 208, "OPENROWSET")
	f.expectError("SELECT * INTO copy FROM ~result_cache_stats", engine.NumberUnsupported, "SELECT INTO")
	f.expectError("DELETE ~exec_requests_history", engine.NumberUnsupported, "SELECT")
	f.expectError("SELECT node FROM ~result_cache_stats FOR XML AUTO", engine.NumberUnsupported, "FOR XML")
	f.expect(everyone, "SELECT Node FROM Sales.QueryInsights.[Result_Cache_Stats]", "node1")
}

func TestQueriesAreBounded(t *testing.T) {
	f := newFixture(t, Options{})
	const endless = " FROM ~result_cache_stats, GENERATE_SERIES(1, 2000000000)"
	f.limits.resultBytes, f.limits.workBytes = 1<<20, 4<<20
	f.expectError("SELECT value"+endless, engine.NumberNoMemory, "return 1 MiB")
	f.expectError("SELECT COUNT(DISTINCT CONCAT(REPLICATE('x', 2000), value))"+endless, engine.NumberNoMemory, "4 MiB to sort")
	f.expectError("SELECT CONCAT(REPLICATE('x', 2000), value)"+endless+" ORDER BY 1", engine.NumberNoMemory, "4 MiB to sort")
	f.limits.time = 20 * time.Millisecond
	f.expectError("SELECT MAX(value)"+endless, numberTimeout, "20ms")

	ctx, cancel := context.WithCancel(t.Context())
	f.limits, f.opts.Stats = defaultLimits, func() Stats { cancel(); return Stats{} }
	if _, err := f.Select(ctx, everyone, strings.ReplaceAll("SELECT MAX(value)"+endless, "~", "queryinsights.")); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled query gave %v", err)
	}
}

func readDocs(t *testing.T) string {
	var text string
	for _, name := range []string{"insights.md", "storage.md"} {
		page, err := os.ReadFile("../../../docs/" + name)
		must(t, err)
		text += string(page)
	}
	return text
}

func TestDocumentedExamplesReturnRows(t *testing.T) {
	f := openFixture(t, t.TempDir(), Options{}, time.Now().Add(-time.Minute))
	f.traffic()
	withEntries(f, Entry{Database: "sales", Statement: f.NewStatement("SELECT 1"), Tier: "memory", Created: f.now})
	examples := regexp.MustCompile("(?s)```sql\r?\n(.*?)```").FindAllStringSubmatch(readDocs(t), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		if len(f.rows(Viewer{Login: "ann", AllRowsOf: []string{"sales"}}, example[1])) == 0 {
			t.Errorf("no rows from %s", example[1])
		}
	}
}

func TestEveryColumnIsDocumented(t *testing.T) {
	page, r := readDocs(t), newFixture(t, Options{}).newReader(t.Context(), everyone)
	for name, view := range views {
		for _, c := range view(r).Columns {
			if !strings.Contains(page, "`"+c.Name+"`") {
				t.Errorf("%s.%s is not in the docs", name, c.Name)
			}
		}
	}
}
