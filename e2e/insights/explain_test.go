package insights_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

type explanation struct {
	Cacheable bool
	Extended  bool `json:"cacheable_under_extended"`
	Failures  []struct {
		Rule         string
		Line, Column int
	}
	Tables []struct{ Name, Source string }
}

func TestExplain(t *testing.T) {
	bed := testbed.New(t)
	bed.Exec(t, "CREATE VIEW dbo.recent AS SELECT s.id FROM dbo.sales s JOIN dbo.stores t ON t.id = s.store_id WHERE s.sold < GETDATE()")
	source := "log"
	if bed.Has(testbed.Counters) {
		source = "counters"
	}
	run := func(t *testing.T, wantCode string, args ...string) string {
		t.Helper()
		process := testbed.Launch(t, append([]string{"explain", "--backend", bed.DSN()}, args...)...)
		expect(t, "the exit code", process.ExitCode(t), wantCode)
		return process.Log()
	}
	explain := func(t *testing.T, args ...string) explanation {
		t.Helper()
		return decode[explanation](t, run(t, "0", append([]string{"--json", "--min-table-rows=0"}, args...)...))
	}

	t.Run("verdicts, positions and tables", func(t *testing.T) {
		sales := "[{dbo.sales " + source + "}]"
		for query, want := range map[string]string{
			total:  "{true true [] " + sales + "}",
			ranked: "{false true [{window_function 1 12}] [{dbo.stores " + source + "}]}",
			"-- größe\r\nSELECT N'größe', NEWID(),\r\n\tGETDATE() FROM sales": "{false false [{runtime_constant 3 2} {nondeterministic 2 18}] " + sales + "}",
			"SELECT 1 FROM dbo.sales, dbo.nowhere":                            "{false false [{unresolved_name 1 26}] " + sales + "}",
			"SELECT 1 FROM master.dbo.t":                                      "{false false [{cross_database 1 15}] []}",
			"SELECT 1":                                                        "{false false [{no_table 0 0}] []}",
			"SELECT 1 FROM FROM":                                              "{false false [{not_understood 1 15}] []}",
		} {
			expect(t, query, explain(t, query), want)
		}
		throughView := explain(t, "SELECT id FROM dbo.recent")
		expect(t, "a view's rule", throughView.Failures, "[{runtime_constant 1 16}]")
		expect(t, "a view's tables", len(throughView.Tables), "2")
	})
	t.Run("the proxy agrees", func(t *testing.T) {
		s := bed.Session(t)
		s.Warm(total)
		s.Uncached(eligibility.WindowFunction, ranked)
		s.Uncached(eligibility.RuntimeConstant, "SELECT COUNT(*) AS n FROM dbo.recent")
	})
	t.Run("it runs nothing", func(t *testing.T) {
		expect(t, "a write", explain(t, "DELETE FROM dbo.sales").Failures, "[{not_select 1 1} {batch 1 1}]")
		expectRows(t, bed.Connect(t), "SELECT COUNT(*) FROM dbo.sales", "[[20]]")
	})
	t.Run("flags and the database's section", func(t *testing.T) {
		config := filepath.Join(t.TempDir(), "config.yaml")
		check(t, os.WriteFile(config, []byte("databases:\n  "+strings.ToUpper(bed.Database)+":\n    rules: extended\n    changes: proxy\n"), 0o600))
		expect(t, "under the section", explain(t, "--config", config, ranked), "{true false [] [{dbo.stores proxy}]}")
		expect(t, "without a source", explain(t, "--changes=change-tracking", total), "{false false [{no_change_source 0 0}] [{dbo.sales }]}")
		expect(t, "excluded", explain(t, "--exclude-tables=sales", total).Failures, "[{excluded 1 49}]")
		expect(t, "in another database", explain(t, "--database=master", total).Failures, "[{unresolved_name 1 49}]")
		expect(t, "with parameters", explain(t, "--parameters=@d date", "SELECT id FROM sales WHERE sold > CAST(@d AS datetime)").Failures, "[{date_cast 1 35}]")
	})
	t.Run("as text", func(t *testing.T) {
		mentions(t, run(t, "0", ranked), "Not cacheable in database "+bed.Database+" under --rules fabric.\n--rules extended would cache it",
			"line 1, column 12:\n    SELECT id, RANK()", "\n               ^\n", "small_tables: ", "dbo.stores  "+source+"\n")
		mentions(t, run(t, "0", "--min-table-rows=20", total), "Cacheable in", "at most 10000 rows")
	})
	t.Run("mistakes", func(t *testing.T) {
		mentions(t, run(t, "1", " "), "the query is empty")
		mentions(t, run(t, "1", "--database=nowhere", total), "nowhere")
	})
}

func TestExplainAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/http.md")
	check(t, err)
	example := regexp.MustCompile("(?s)\\$ tdscache explain [^']*'([^']*)'\n(.*?)```").FindStringSubmatch(strings.ReplaceAll(string(page), "\r", ""))
	if example == nil {
		t.Fatal("docs/http.md has no example of explain")
	}
	_, warehouse := testbed.Demo(t, "--sales-rows=10")
	process := testbed.Launch(t, "explain", "--backend", warehouse.DSN(), "--min-table-rows=10", example[1])
	expect(t, "the exit code", process.ExitCode(t), "0")
	expect(t, example[1], process.Log(), example[2])
}
