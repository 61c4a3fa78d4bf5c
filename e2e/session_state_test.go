package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const nullsOfT = "SELECT COUNT(*) AS n FROM dbo.t WHERE n = NULL"

// postgres runs a script on Babelfish's PostgreSQL port.
func postgres(t *testing.T, script string) {
	t.Helper()
	url := os.Getenv("TDSCACHE_TEST_POSTGRES")
	if url == "" {
		t.Skip("this needs TDSCACHE_TEST_POSTGRES, the URL of Babelfish's PostgreSQL port")
	}
	if output, err := exec.Command(testbed.Tool(t, "psql"), "-v", "ON_ERROR_STOP=1", "-c", script, url).CombinedOutput(); err != nil {
		t.Fatalf("psql: %v\n%s", err, output)
	}
}

func TestAnySettingOfASessionKeepsItsAnswersApart(t *testing.T) {
	bed := smallTable(t, nil)
	onlyOnBabelfish(t, bed.Backend)
	ann, sa := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.t")), bed.Session(t)
	for _, c := range []struct{ setting, value, query string }{
		{"transform_null_equals", "on", nullsOfT},
		{"extra_float_digits", "-10", "SELECT CAST(CAST(MAX(n) AS float) / 3 AS text) FROM dbo.t"},
	} {
		ann.Both("SELECT set_config('" + c.setting + "', '" + c.value + "', false)")
		if own, usual := ann.Warm(c.query), sa.Warm(c.query); own.Same(usual) {
			t.Errorf("%s changes nothing: %v", c.setting, own)
		}
	}
	ann.Recycle()
	ann.Direct.Recycle()
	sa.Same(nullsOfT)
	equal(t, "the count after a reset", ann.Hit(nullsOfT).Value(), "0")
}

func TestAPlanThatOutlivesItsSettingIsNotShared(t *testing.T) {
	const call = "SELECT dbo.nulls() FROM dbo.t WHERE id = 1"
	for name, history := range map[string][]string{
		"cached call":   {"SET ANSI_NULLS OFF", call, "SET ANSI_NULLS ON"},
		"uncached call": {"SET ANSI_NULLS OFF", "SELECT dbo.nulls(), NEWID()", "SET ANSI_NULLS ON"},
		"one batch":     {"SET ANSI_NULLS OFF; SELECT dbo.nulls(); SET ANSI_NULLS ON"},
		"procedure":     {"EXEC dbo.without_ansi_nulls", "SET ANSI_NULLS ON"},
		"set_config":    {"SELECT set_config('transform_null_equals', 'on', false)", call, "SELECT set_config('transform_null_equals', 'off', false)"},
	} {
		t.Run(name, func(t *testing.T) {
			bed := smallTable(t, []string{
				"CREATE FUNCTION dbo.nulls () RETURNS int AS BEGIN RETURN (" + nullsOfT + ") END",
				"CREATE PROCEDURE dbo.without_ansi_nulls AS SET ANSI_NULLS OFF; SELECT dbo.nulls()",
			}, "--rules=extended")
			onlyOnBabelfish(t, bed.Backend)
			old, fresh := bed.Session(t), bed.Session(t)
			old.Both(history...)
			equal(t, "the answer of the old plan", old.Warm(call).Value(), "1")
			equal(t, "a new session's answer", fresh.Warm(call).Value(), "0")
			old.Recycle()
			old.Direct.Recycle()
			equal(t, "the answer after a reset", old.Hit(call).Value(), "0")
		})
	}
}

func TestAProbeLetsATransactionSetItsIsolation(t *testing.T) {
	s := smallTable(t, nil, "--rules=extended").Session(t)
	s.Warm(sumOfT)
	for _, begin := range []string{"BEGIN TRAN", "EXEC ('SELECT 1'); BEGIN TRAN"} {
		s.Both(begin)
		equal(t, "the sum", s.Miss("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; "+sumOfT).Value(), "30")
		s.Both("COMMIT", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	}
}

func TestCodeSeesTheLastRequestsStatus(t *testing.T) {
	s := smallTable(t, []string{
		"CREATE VIEW dbo.last AS SELECT @@ROWCOUNT AS counted, @@ERROR AS failed FROM dbo.t WHERE id = 1",
		"CREATE FUNCTION dbo.counted () RETURNS int AS BEGIN RETURN @@ROWCOUNT END",
	}, "--rules=extended").Session(t)
	const three = "SELECT id FROM dbo.t ORDER BY id"
	s.Warm(three)
	for _, query := range []string{"SELECT counted FROM dbo.last", "SELECT dbo.counted() FROM dbo.t WHERE id = 1", "SELECT counted FROM dbo.last WHERE GETDATE() > '20000101'"} {
		s.Same("SELECT 1 UNION ALL SELECT 2 WHERE GETDATE() > '20000101'")
		afterForward := s.Miss(query).Value()
		s.Hit(three)
		if afterHit := s.Miss(query).Value(); afterForward != "2" || afterHit != "3" {
			t.Errorf("%s: %s after two rows, and %s after a hit of three", query, afterForward, afterHit)
		}
	}
	s.Fails("SELECT 1 / (id - 1) FROM dbo.t WHERE id = 1 AND GETDATE() > '20000101'")
	equal(t, "@@ERROR", s.Miss("SELECT failed FROM dbo.last").Value(), "8134")
}

func TestAConversionThatKeepsTheTimeIsNotCached(t *testing.T) {
	bed := smallTable(t, []string{"CREATE VIEW dbo.v AS SELECT CONVERT(varchar(30), SYSUTCDATETIME(), 101) AS d FROM dbo.t"}, "--rules=extended")
	onlyOnBabelfish(t, bed.Backend)
	s := bed.Session(t)
	s.Relayed(eligibility.RuntimeConstant, "SELECT CONVERT(varchar(30), SYSDATETIME(), 112) FROM dbo.t")
	s.Relayed(eligibility.RuntimeConstant, "SELECT TRY_CONVERT(nvarchar, DATEADD(day, 1, SYSDATETIME()), 23) FROM dbo.t")
	s.Relayed(eligibility.RuntimeConstant, "SELECT d FROM dbo.v")
	s.Warm("SELECT CONVERT(varchar(30), GETDATE(), 112), CONVERT(varchar(10), SYSDATETIME(), 120) FROM dbo.t")
}

// Each expression gets a proxy of its own, since a remembered refusal would answer for the later ones.
func TestAViewReplacedFromPostgreSQLIsJudgedAsItIs(t *testing.T) {
	const query = "SELECT who FROM dbo.v"
	for expression, rule := range map[string]eligibility.Rule{
		"session_user":                               eligibility.HiddenDefinition,
		"sys.suser_name()":                           eligibility.HiddenDefinition,
		"current_setting('role')":                    eligibility.HiddenDefinition,
		"(SELECT count(*) FROM pg_catalog.pg_roles)": eligibility.SystemObject,
	} {
		t.Run(expression, func(t *testing.T) {
			bed := smallTable(t, []string{"CREATE VIEW dbo.v AS SELECT CAST('nobody' AS text) AS who FROM dbo.t WHERE id = 1"})
			onlyOnBabelfish(t, bed.Backend)
			ann, sa := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.v")), bed.Session(t)
			sa.Warm(query)
			replace := func(expression string) {
				sa.Write(func() {
					postgres(t, "SET babelfishpg_tsql.enable_create_alter_view_from_pg = on; CREATE OR REPLACE VIEW "+bed.Database+"_dbo.v AS SELECT CAST("+
						expression+" AS text) COLLATE sys.bbf_unicode_cp1_ci_as AS who FROM "+bed.Database+"_dbo.t WHERE id = 1")
				})
			}
			replace(expression)
			sa.Uncached(rule, query)
			ann.Same(query)

			replace("abs(n) + 1")
			sa.Miss(query)
			eventuallyHits(t, sa, query)
			equal(t, "a plain replacement", sa.Hit(query).Value(), "11")
		})
	}
}
