package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// streamedTable is smallTable with a change stream, so that an entry outlives unrelated writes and DDL.
func streamedTable(t *testing.T, objects ...string) *testbed.Bed {
	t.Helper()
	b := testbed.NewBackend(t)
	relay := b.StreamRelay(t)
	b.Exec(t, "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, n int NULL)", "INSERT INTO dbo.t VALUES (1, 10), (2, 20), (3, NULL)")
	b.Exec(t, objects...)
	bed := b.Bed(t, "--rules=extended", relay.Flag())
	bed.AwaitStream(t, 1)
	bed.Session(t).Warm(sumOfT)
	return bed
}

// offer gives the proxy every chance to store a query that it may rightly refuse.
func offer(s *testbed.Session, query string) {
	for range 3 {
		s.Same(query)
	}
}

func TestANameWithALeadingDotIsNotACTE(t *testing.T) {
	const query = "WITH private AS (SELECT n AS item FROM dbo.t) SELECT item FROM .private"
	bed := streamedTable(t, privateTable...)
	ann := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.t"))
	offer(bed.Session(t), query)
	ann.Same(query)
}

func TestANameWithALeadingDotIsNotInTheDefaultSchema(t *testing.T) {
	const query = "SELECT SUM(n) AS n FROM .t"
	bed := streamedTable(t, "CREATE SCHEMA own", "CREATE TABLE own.t (n int)")
	login := reader(t, bed.Backend, "ann", "dbo.t", "own.t")
	bed.Exec(t, "ALTER USER ann WITH DEFAULT_SCHEMA = own")
	ann := bed.Session(t, login)
	offer(ann, query)
	bed.Exec(t, "UPDATE dbo.t SET n = 1")
	ann.Same(query)
}

func TestAnyUnqualifiedFunctionMayChangeTheSession(t *testing.T) {
	const body = " RETURNS int AS BEGIN DECLARE @x varchar(9) = set_config('transform_null_equals', 'on', false) RETURN 1 END"
	for name, call := range map[string]string{"user_prefs": "SELECT user_prefs(1)", "product": "SELECT product(1), @@SPID"} {
		t.Run(name, func(t *testing.T) {
			bed := streamedTable(t, "CREATE FUNCTION dbo."+name+" (@i int)"+body)
			changed, fresh := bed.Session(t), bed.Session(t)
			offer(changed, sumOfT)
			changed.Both(call)
			offer(changed, nullsOfT)
			fresh.Same(nullsOfT)
		})
	}
}

func TestAViewEndsWithItsOwnersRight(t *testing.T) {
	const query = "SELECT n FROM own.v"
	bed := streamedTable(t, "CREATE ROLE readers", "GRANT SELECT ON dbo.t TO readers")
	login := reader(t, bed.Backend, "ann")
	bed.Exec(t, "ALTER ROLE readers ADD MEMBER ann", "CREATE SCHEMA own AUTHORIZATION ann")
	ann := bed.Session(t, login)
	ann.Direct.Exec("CREATE VIEW own.v AS SELECT n FROM dbo.t WHERE id = 1")
	offer(ann, query)
	bed.Exec(t, "ALTER ROLE readers DROP MEMBER ann")
	ann.Same(query)
}

func TestAReloadedSettingReachesAnOpenSession(t *testing.T) {
	bed := streamedTable(t)
	s, admin := bed.Session(t), testbed.ConnectPostgres(t, bed.PostgresURL(t))
	s.Warm(nullsOfT)
	t.Cleanup(func() { admin.Exec("ALTER SYSTEM RESET transform_null_equals", "SELECT pg_reload_conf()") })
	admin.Exec("ALTER SYSTEM SET transform_null_equals = on", "SELECT pg_reload_conf()")
	testbed.Eventually(t, "the reload", func() bool { return s.Direct.Value(nullsOfT) == "1" })
	s.Same(nullsOfT)
}

func TestOurOwnCommandLetsATransactionSetItsIsolation(t *testing.T) {
	s := smallTable(t, nil, "--rules=extended").Session(t)
	s.Warm(sumOfT)
	s.Both("BEGIN TRAN")
	s.Exec("SET RESULT_SET_CACHING OFF")
	s.Miss("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; " + sumOfT)
	s.Both("COMMIT")
}

func TestAFunctionWithItsOwnSearchPath(t *testing.T) {
	const query = "SELECT dbo.total() FROM dbo.t WHERE id = 1"
	bed := streamedTable(t, "CREATE FUNCTION dbo.total () RETURNS int AS BEGIN RETURN (SELECT SUM(n) FROM t) END")
	admin, other := testbed.ConnectPostgres(t, bed.PostgresURL(t)), bed.Database+"_elsewhere"
	t.Cleanup(func() { admin.Exec("DROP SCHEMA " + other + " CASCADE") })
	admin.Exec(strings.ReplaceAll("CREATE SCHEMA $; CREATE TABLE $.t AS SELECT 50 AS n; GRANT USAGE ON SCHEMA $ TO PUBLIC; GRANT SELECT ON $.t TO PUBLIC; "+
		"ALTER FUNCTION "+bed.Database+"_dbo.total SET search_path = $, sys", "$", other))
	s := bed.Session(t)
	offer(s, query)
	admin.Exec("UPDATE " + other + ".t SET n = 51")
	s.Same(query)
}

func TestAFunctionCalledAsAColumnOrAnOperator(t *testing.T) {
	bed := streamedTable(t)
	bed.Postgres(t).Exec("CREATE FUNCTION who (int, text) RETURNS text LANGUAGE sql AS 'SELECT session_user::text'",
		"CREATE OPERATOR % (leftarg = int, rightarg = text, function = who)")
	ann, sa := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.t")), bed.Session(t)
	for name, query := range map[string]string{
		"column":   "SELECT s.current_setting FROM dbo.t, STRING_SPLIT('role', ',') s WHERE id = 1",
		"operator": "SELECT id % CAST('a' AS text) FROM dbo.t WHERE id = 1",
	} {
		t.Run(name, func(t *testing.T) {
			offer(sa.For(t), query)
			ann.For(t).Same(query)
		})
	}
}

func TestAReplacedViewThatReadsTheClockByACast(t *testing.T) {
	bed := streamedTable(t, "CREATE VIEW dbo.v AS SELECT CAST('never' AS text) AS moment FROM dbo.t WHERE id = 1")
	postgres(t, "SET babelfishpg_tsql.enable_create_alter_view_from_pg = on; CREATE OR REPLACE VIEW "+bed.Database+
		"_dbo.v AS SELECT 'now'::text::timestamp::text COLLATE sys.bbf_unicode_cp1_ci_as AS moment FROM "+bed.Database+"_dbo.t WHERE id = 1")
	s := bed.Session(t)
	for range 3 {
		if got := s.Query("SELECT moment FROM dbo.v"); got.Hit {
			t.Fatalf("the time of day was a hit: %v", got)
		}
	}
}
