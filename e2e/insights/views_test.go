package insights_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestViews(t *testing.T) {
	bed := testbed.New(t, "--node", "one")
	s := bed.Session(t, app("Report"), testbed.With("workstation id", "desk-7"))
	byStore := func(id int) string {
		return fmt.Sprintf("SELECT SUM(amount) AS total FROM dbo.sales WHERE store_id = %d", id)
	}
	spid := s.Value("SELECT @@SPID")
	s.Warm(byStore(1))
	s.Hit(byStore(1))
	s.Miss(byStore(2))
	s.Fails("SELECT id FROM dbo.nowhere")
	misses := 2 + s.Excused
	c := bed.Connect(t, bed.Through)

	t.Run("label", func(t *testing.T) {
		// Babelfish rejects the hint, and the failed request has its label all the same.
		bed.Session(t).Same(byClock + " OPTION (LABEL = 'So far')")
		expectRows(t, c, "SELECT label FROM "+requests+" WHERE label = 'SO FAR'", "[[So far]]")
	})
	t.Run("query_hash", func(t *testing.T) {
		expectRows(t, c, "SELECT COUNT(DISTINCT query_hash), COUNT(DISTINCT command), SUM(CASE WHEN result_cache_hit = 2 THEN 1 ELSE 0 END) FROM "+
			requests+" WHERE program_name = 'report' AND command LIKE '%store_id%'", "[[1 2 2]]")
		expectRows(t, c, "SELECT COUNT(DISTINCT query_hash) FROM "+requests+" WHERE program_name = 'report'", "[[3]]")
	})
	t.Run("sessions", func(t *testing.T) {
		if bed.Platform == testbed.Babelfish { // Its packets hold no SPID, and a session is asked for it when it reads a view.
			s.Query("SELECT COUNT(*) FROM " + sessions)
		}
		expectRows(t, c, "SELECT backend_spid, host_name, LEFT(client_address, 9), status, YEAR(session_end_time), language, node FROM "+
			sessions+" WHERE program_name = 'Report'", "[["+spid+" desk-7 127.0.0.1 Succeeded 1900 us_english one]]")
	})
	t.Run("a CTE, a join, dates and parameters", func(t *testing.T) {
		expectRows(t, c, `WITH recent AS (SELECT connection_id, COUNT(*) AS n FROM QueryInsights.Exec_Requests_History
				WHERE submit_time BETWEEN @since AND DATEADD(second, 1, GETUTCDATE()) AND command LIKE @like AND result_cache_hit = @hit GROUP BY connection_id)
			SELECT s.program_name, r.n, CASE WHEN DATEDIFF(minute, s.session_start_time, GETUTCDATE()) < 5 THEN 'new' END
			FROM `+sessions+` s JOIN recent r ON r.connection_id = s.connection_id`, "[[Report 2 new]]",
			sql.Named("since", time.Now().Add(-time.Hour).In(time.FixedZone("east", 5*3600))), sql.Named("like", "%DBO.SALES%"), sql.Named("hit", 2))
	})
	t.Run("summaries", func(t *testing.T) {
		const both = ` FROM queryinsights.frequently_run_queries f JOIN queryinsights.long_running_queries l ON l.query_hash = f.query_hash
			WHERE f.last_run_command LIKE @p1`
		expectRows(t, c, "SELECT f.number_of_runs, l.number_of_runs, f.number_of_cache_hits, l.last_run_command"+both,
			fmt.Sprintf("[[%d %[1]d 2 %s]]", 2+misses, byStore(2)), "%store_id = 2")
		expectRows(t, c, "SELECT f.number_of_successful_runs, f.number_of_failed_runs"+both, "[[0 1]]", "%nowhere")
	})
	t.Run("entries", func(t *testing.T) {
		expectRows(t, c, "SELECT database_name, tier, tables, row_count, SIGN(size_bytes), age_seconds / 600, hits FROM queryinsights.result_cache_entries WHERE command = @p1",
			"[["+bed.Database+" memory dbo.sales 1 1 0 0]]", byStore(2))
	})
	t.Run("stats", func(t *testing.T) {
		expectRows(t, c, `SELECT node, result_hits, result_misses, fills, entries, evictions FROM queryinsights.result_cache_stats
			WHERE probes > 0 AND backend_time_saved_ms > 0 AND catalog_hit_rate > 0 AND result_hit_rate BETWEEN 0.2 AND 0.5`, fmt.Sprintf("[[one 2 %d %[1]d 2 0]]", misses))
	})
	t.Run("what cannot run is named", func(t *testing.T) {
		for query, construct := range map[string]string{
			"SELECT command FROM " + requests + " FOR XML PATH":                      "FOR XML",
			"SELECT SOUNDEX(command) FROM " + requests:                               "SOUNDEX",
			"SELECT command INTO #copy FROM " + requests:                             "INTO",
			"SELECT command FROM " + requests + " r JOIN dbo.sales s ON s.id = 1":    "[dbo].[sales]",
			"SELECT command FROM " + requests + " r JOIN sqlite_master m ON 1 = 1":   "sqlite_master",
			"SELECT readfile('x') FROM " + requests:                                  "readfile",
			"SELECT * FROM " + requests + ", OPENROWSET(BULK 'x', SINGLE_CLOB) AS f": "OPENROWSET",
			"SELECT * FROM queryinsights.no_such_view":                               "no_such_view",
		} {
			mentions(t, strings.ToUpper(c.Run(query).ServerError().Message), strings.ToUpper(construct))
		}
	})
	t.Run("a closed session has an end", func(t *testing.T) {
		s.Close()
		testbed.Eventually(t, "the session's end", func() bool {
			return c.Value("SELECT COUNT(*) FROM "+sessions+" WHERE program_name = 'Report' AND session_end_time > session_start_time") == "1"
		})
	})
}

func TestWhoSeesWhichRows(t *testing.T) {
	bed := testbed.New(t)
	connect := func(user string) *testbed.Conn {
		login := bed.NewLogin(t, user)
		bed.Exec(t, "GRANT SELECT ON dbo.sales TO "+user)
		c := bed.Connect(t, bed.Through, testbed.As(login), app(user))
		c.Query("SELECT COUNT(*) AS by_" + user + " FROM dbo.sales")
		c.Query("SELECT COUNT(*) AS by_" + user + " FROM dbo.sales WHERE sold < GETDATE()")
		return c
	}
	ann := connect("ann")
	connect("bob")
	bed.Connect(t, bed.Through, testbed.With("database", "master"), app("elsewhere")).Query("SELECT 1 AS by_elsewhere")
	seenBy := func(c *testbed.Conn, name string) (counts []string) {
		for _, view := range []string{
			"exec_requests_history WHERE command", "frequently_run_queries WHERE last_run_command",
			"long_running_queries WHERE last_run_command", "result_cache_entries WHERE command", "exec_sessions_history WHERE 'by_' + program_name",
		} {
			counts = append(counts, c.Value("SELECT COUNT(*) FROM queryinsights."+view+" LIKE @p1", "%by_"+name+"%"))
		}
		return counts
	}
	const all, none = "[2 2 2 1 1]", "[0 0 0 0 0]"
	const advised = "SELECT requests FROM queryinsights.result_cache_advice WHERE cause = 'runtime_constant'"
	admin := bed.Connect(t, bed.Through)
	expect(t, "ann's own rows", seenBy(ann, "ann"), all)
	expect(t, "bob's rows, to ann", seenBy(ann, "bob"), none)
	expect(t, "bob's rows, to the administrator", seenBy(admin, "bob"), all)
	expectRows(t, ann, advised, "[[1]]")
	expectRows(t, admin, advised, "[[2]]")

	rights := [][2]string{{"ALTER ROLE db_owner ADD MEMBER ann", "ALTER ROLE db_owner DROP MEMBER ann"}}
	if bed.Platform == testbed.Babelfish { // it can grant nothing on a database but CONNECT
		return
	}
	rights = append(rights, [2]string{"GRANT VIEW DATABASE STATE TO ann", "REVOKE VIEW DATABASE STATE FROM ann"}, [2]string{"GRANT ALTER TO ann", "REVOKE ALTER FROM ann"})
	for _, right := range rights {
		bed.Exec(t, right[0])
		expect(t, "bob's rows after "+right[0], seenBy(ann, "bob"), all)
		expect(t, "another database's rows after "+right[0], seenBy(ann, "elsewhere"), none)
		bed.Exec(t, right[1])
		expect(t, "bob's rows after "+right[1], seenBy(ann, "bob"), none)
	}
}

func TestImpersonationShowsNoOtherDatabase(t *testing.T) {
	bed := testbed.New(t)
	bed.Need(t, testbed.ExecuteAs)
	login := bed.NewLogin(t, "ann")
	bed.Exec(t, "ALTER ROLE db_owner ADD MEMBER ann")
	bed.Connect(t, bed.Through, testbed.With("database", "master")).Query("SELECT 1 AS private")
	ann := bed.Connect(t, bed.Through, testbed.As(login))
	ann.Exec("EXECUTE AS USER = 'dbo'")
	expectRows(t, ann, "SELECT command FROM "+requests+" WHERE database_name = 'master'", "[]")
}

func TestImpersonatedUserSeesNoneOfTheLoginsRows(t *testing.T) {
	const secret = "SELECT command FROM " + requests + " WHERE command = 'SELECT 1 AS earlier'"
	bed := testbed.New(t)
	bed.Need(t, testbed.ExecuteAs)
	bed.NewLogin(t, "ann")
	service := bed.Connect(t, bed.Through)
	service.Query("SELECT 1 AS earlier")
	expectRows(t, service, secret, "[[SELECT 1 AS earlier]]")
	service.Exec("EXECUTE AS USER = 'ann'")
	expectRows(t, service, secret, "[]")
}
