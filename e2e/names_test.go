package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// smallTable starts a proxy before t(id, n), which holds (1, 10), (2, 20) and (3, NULL), and the further objects.
func smallTable(t *testing.T, objects []string, flags ...string) *testbed.Bed {
	t.Helper()
	b := testbed.NewBackend(t)
	b.Exec(t, "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, n int NULL)", "INSERT INTO dbo.t VALUES (1, 10), (2, 20), (3, NULL)")
	b.Exec(t, objects...)
	return b.Bed(t, flags...)
}

func onlyOnBabelfish(t *testing.T, b *testbed.Backend) {
	t.Helper()
	if b.Platform != testbed.Babelfish {
		t.Skip("only Babelfish behaves so")
	}
}

const sumOfT = "SELECT SUM(n) AS n FROM dbo.t"

var privateTable = []string{"CREATE TABLE dbo.private (item int NOT NULL)", "INSERT INTO dbo.private VALUES (7)"}

func TestATableFunctionNamedLikeABuiltIn(t *testing.T) {
	for _, name := range []string{"regexp_matches", "Regexp_Split_To_Table"} {
		t.Run(name, func(t *testing.T) {
			bed := smallTable(t, append(privateTable, "CREATE FUNCTION dbo."+name+" (@i int) RETURNS TABLE AS RETURN SELECT item FROM dbo.private"))
			query, qualified := "SELECT item FROM dbo.t i, "+name+"(1) r", "SELECT r.item FROM dbo.t i, "+name+"(1) r"
			ann, sa := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.t")), bed.Session(t)
			equal(t, "the item", sa.Warm(query).Value(), "7")
			ann.Fails(query)
			if bed.Platform == testbed.Babelfish {
				// Beside the built-in function, PostgreSQL would read r.item as the call item(r).
				sa.Uncached(eligibility.UnresolvedName, qualified)
			} else {
				sa.Warm(qualified)
			}
			ann.Fails(qualified)
			changes(t, sa, query, func() { sa.Direct.Exec("UPDATE dbo.private SET item = 8") })
		})
	}
}

func TestAScalarFunctionNamedLikeABuiltIn(t *testing.T) {
	bed := smallTable(t, privateTable, "--rules=extended")
	onlyOnBabelfish(t, bed.Backend)
	ann, sa := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.t")), bed.Session(t)
	equal(t, "the built-in's answer", sa.Warm("SELECT abs(id) FROM dbo.t WHERE id = 1").Value(), "1")
	for _, name := range []string{"product", "abs"} {
		bed.Exec(t, "CREATE FUNCTION dbo."+name+" (@i int) RETURNS int AS BEGIN RETURN (SELECT MAX(item) FROM dbo.private) END",
			"CREATE FUNCTION dbo.by_"+name+" () RETURNS int AS BEGIN RETURN "+name+"(1) END")
		for _, query := range []string{"SELECT " + name + "(id) FROM dbo.t WHERE id = 1", "SELECT dbo.by_" + name + "() FROM dbo.t WHERE id = 1"} {
			changes(t, sa, query, func() { sa.Direct.Exec("UPDATE dbo.private SET item = item + 1") })
			ann.Fails(query)
		}
	}
}

func TestACTENamedInAnotherCase(t *testing.T) {
	const query = "WITH Totals AS (SELECT SUM(n) AS n FROM dbo.t) SELECT n FROM totals"
	bed := smallTable(t, []string{"CREATE VIEW dbo.v AS " + query, "CREATE FUNCTION dbo.f () RETURNS TABLE AS RETURN " + query})
	s := bed.Session(t)
	for _, text := range []string{query, "SELECT n FROM dbo.v", "SELECT n FROM dbo.f()"} {
		equal(t, text, s.Warm(text).Value(), "30")
	}
	// Babelfish tells these two names apart, and so reads the table.
	bed.Exec(t, "CREATE TABLE dbo.é (n int)", "INSERT INTO dbo.é VALUES (1)")
	const accented = "WITH É AS (SELECT SUM(n) AS n FROM dbo.t) SELECT n FROM é"
	changes(t, s, accented, func() { s.Direct.Exec("UPDATE dbo.é SET n = 2; UPDATE dbo.t SET n = 5 WHERE id = 3") })
}

func TestAWriteToATableNamedLikeItsCTE(t *testing.T) {
	bed := smallTable(t, nil, testbed.Traffic.Flag())
	onlyOnBabelfish(t, bed.Backend)
	bed.Exec(t, "CREATE TABLE dbo.other (id int, n int)")
	s := bed.Session(t)
	for _, write := range []string{"INSERT INTO t VALUES (4, 1)", "UPDATE t SET n = 2", "DELETE FROM T WHERE id = 1"} {
		changes(t, s, sumOfT, func() { s.Exec("WITH t AS (SELECT id, n FROM dbo.other) " + write) })
	}
}

func TestLongAndAccentedNames(t *testing.T) {
	for _, name := range []string{strings.Repeat("Long", 20), "Ü" + strings.Repeat("éÉ", 20), "Übung"} {
		t.Run(name[:6], func(t *testing.T) {
			query := "SELECT SUM(n) AS n FROM dbo." + name
			bed := smallTable(t, []string{"CREATE TABLE dbo." + name + " (n int)", "INSERT INTO dbo." + name + " VALUES (1)"}, testbed.Traffic.Flag())
			s := bed.Session(t)
			s.Warm(sumOfT)
			changes(t, s, query, func() { s.Exec("UPDATE " + name + " SET n = n + 1") })
			changes(t, s, query, func() {
				s.Direct.Exec("UPDATE " + name + " SET n = n + 1")
				bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database": %q, "tables": [%q]}`, bed.Database, "dbo."+name))
			})
			s.Hit(sumOfT)
			bed.Backend.Bed(t, "--exclude-tables", "dbo."+name).Session(t).Uncached(eligibility.Excluded, query)
		})
	}
}

func TestSpacingThatNamesAColumn(t *testing.T) {
	s := smallTable(t, nil).Session(t)
	for _, odd := range []string{"SELECT i . ID FROM t i", "SELECT i./**/ID FROM t i", "SELECT i.ID/**/FROM/**/dbo.t/**/i", "SELECT ( i.ID ) FROM t i", "SELECT (i.ID) FROM t i"} {
		s.Same(odd)
		s.Hit(odd)
	}
	equal(t, "the column's name", s.Same("SELECT i.ID FROM t i").Tables[0].Columns[0].Name, "ID")
	s.Hit("select   i.ID\nfrom t i;")
}
