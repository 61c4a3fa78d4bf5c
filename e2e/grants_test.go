package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// documentedMonitor makes a login with no more than docs/grants.md asks for. It may read no table.
func documentedMonitor(t *testing.T, b *testbed.Backend) testbed.Option {
	t.Helper()
	login := b.NewLogin(t, "watcher")
	if b.Has(testbed.MonitorGrants) {
		b.Exec(t, "GRANT VIEW DEFINITION TO watcher", "GRANT SELECT ON sys.sql_expression_dependencies TO watcher",
			"USE master", "GRANT VIEW SERVER STATE TO "+login.Name)
	}
	if b.Connect(t, testbed.As(login)).Run(total).Err == nil {
		t.Fatal("the monitor may read a table")
	}
	return testbed.As(login)
}

// output runs tdscache to a successful end, and returns what it printed.
func output(t *testing.T, args ...string) string {
	t.Helper()
	p := testbed.Launch(t, args...)
	equal(t, "the exit code of "+args[0], p.ExitCode(t), 0)
	return p.Log()
}

func TestTheDocumentedGrantsAreEnough(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE VIEW dbo.Amounts AS SELECT amount FROM dbo.sales", "CREATE SCHEMA Archive", "CREATE TABLE Archive.OldSales (n int)")
	monitor := documentedMonitor(t, b)
	p := b.Serve(t, monitor, "--min-table-rows=0")
	p.Enable(t)
	s := p.Session(t)
	explain := func(query string) string {
		return output(t, "explain", "--backend", b.DSN(monitor), "--min-table-rows=0", "--data-dir", p.DataDir, query)
	}
	for _, c := range []struct{ query, table, write string }{
		{total, "dbo.sales", raise},
		{"SELECT SUM(amount) AS total FROM Sales", "dbo.sales", raise},
		{"SELECT SUM(amount) AS total FROM amounts", "dbo.sales", raise},
		{"SELECT COUNT(*) AS n FROM " + b.Database + ".Archive.OldSales", "archive.oldsales", "INSERT INTO Archive.OldSales VALUES (1)"},
	} {
		explanation := explain(c.query)
		contains(t, explanation, "Cacheable in database "+b.Database)
		contains(t, strings.ToLower(explanation), c.table+" ")
		changes(t, s, c.query, func() { s.Direct.Exec(c.write) })
	}
	contains(t, explain("SELECT n FROM OldSales"), "unresolved_name")
}
