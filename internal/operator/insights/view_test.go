package insights

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

func TestViewsHaveFabricsColumns(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	for view, want := range map[string]string{
		"exec_requests_history": `distributed_statement_id uniqueidentifier, database_name varchar(200), submit_time datetime2, start_time datetime2,
			end_time datetime2, is_distributed int, statement_type varchar(128), total_elapsed_time_ms int, login_name varchar(128), row_count bigint,
			status varchar(30), session_id smallint, connection_id uniqueidentifier, program_name varchar(128), batch_id uniqueidentifier,
			root_batch_id uniqueidentifier, query_hash varchar(200), label varchar(8000), result_cache_hit int, sql_pool_name varchar(128),
			allocated_cpu_time_ms bigint, data_scanned_remote_storage_mb decimal(18,3), data_scanned_memory_mb decimal(18,3),
			data_scanned_disk_mb decimal(18,3), command varchar(8000), result_cache_reason varchar(8000)`,
		"frequently_run_queries": `last_run_start_time datetime2, last_run_command varchar(8000), number_of_runs int, avg_total_elapsed_time_ms int,
			last_run_total_elapsed_time_ms int, last_dist_statement_id uniqueidentifier, last_run_session_id smallint, min_run_total_elapsed_time_ms int,
			max_run_total_elapsed_time_ms int, number_of_successful_runs int, number_of_failed_runs int, number_of_cancelled_runs int,
			number_of_accelerated_runs int, query_hash varchar(200)`,
		"long_running_queries": `last_run_start_time datetime2, last_run_command varchar(8000), median_total_elapsed_time_ms int, number_of_runs int,
			number_of_accelerated_runs int, last_run_total_elapsed_time_ms int, last_dist_statement_id uniqueidentifier, last_run_session_id smallint,
			query_hash varchar(200)`,
		"exec_sessions_history": `session_id smallint, connection_id uniqueidentifier, session_start_time datetime2, session_end_time datetime2,
			program_name varchar(128), login_name varchar(128), status varchar(30), context_info varbinary(128), total_query_elapsed_time_ms int,
			last_request_start_time datetime2, last_request_end_time datetime2, is_user_process bit, prev_error int, group_id int, database_id smallint,
			authenticating_database_id int, open_transaction_count int, text_size int, language varchar(128), date_format varchar(3), date_first smallint,
			quoted_identifier bit, arithabort bit, ansi_null_dflt_on bit, ansi_defaults bit, ansi_warnings bit, ansi_padding bit, ansi_nulls bit,
			concat_null_yields_null bit, transaction_isolation_level smallint, lock_timeout int, deadlock_priority int,
			original_security_id varbinary(85), database_name varchar(128),
			host_name varchar(128), client_address varchar(128), backend_spid int, node varchar(128)`,
	} {
		result, err := f.Select(t.Context(), everyone, "SELECT * FROM queryinsights."+view)
		must(t, err)
		var got []string
		for _, c := range result.Columns {
			got = append(got, c.Name+" "+strings.NewReplacer("datetime2(7)", "datetime2", " ", "").Replace(c.Type.String()))
		}
		if got, want := strings.Join(got, ", "), strings.Join(strings.Fields(want), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", view, got, want)
		}
	}
}

func TestReasons(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	f.expect(everyone, "SELECT result_cache_hit, result_cache_reason FROM ~exec_requests_history ORDER BY submit_time",
		"1|"+eligibility.Verdict{Rule: eligibility.FirstRun}.String(),
		"2|NULL",
		"1|"+eligibility.Verdict{Rule: eligibility.TablesChanged, Detail: "dbo.sales, dbo.dates"}.String()+"; only the database-wide token is known to have moved",
		"0|"+eligibility.Verdict{Rule: eligibility.ObserveMode}.String()+"; it would have hit, with an answer that differed from the backend's",
		"0|"+eligibility.Verdict{Rule: eligibility.NotSelect, Detail: "INSERT"}.String())
}

func TestSessions(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	late := f.login("")
	must(t, f.save())
	f.now = f.now.Add(maxSegmentAge)
	late.SetLogin(`corp\cy`, nil)
	late.SetDatabase("hr")
	late.Close(Succeeded)
	late.SetDatabase("too late")
	f.expect(everyone, `SELECT login_name, database_name, status, CONVERT(varchar, session_end_time, 120), total_query_elapsed_time_ms,
		DATEPART(millisecond, last_request_end_time), prev_error FROM ~exec_sessions_history ORDER BY login_name`,
		"ann|sales|Succeeded|1900-01-01 00:00:00|500|300|0",
		"bob|sales|Killed|2026-03-01 12:00:05|11|1|2627",
		`corp\cy|hr|Succeeded|2026-03-01 13:00:05|0|NULL|0`)
	f.expect(Viewer{AllRowsOf: []string{"sales"}}, "SELECT login_name FROM ~exec_sessions_history ORDER BY 1", "ann", "bob")
}

func TestQuerySummaries(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	for i, r := range []Request{
		{Elapsed: 100 * time.Millisecond}, {Elapsed: 10 * time.Millisecond, Status: Failed},
		{Elapsed: 30 * time.Millisecond, Status: Canceled}, {Elapsed: 20 * time.Millisecond, Outcome: Hit, Saved: time.Second},
	} {
		f.record(s, fmt.Sprintf("SELECT a FROM t WHERE b = %d", i), r)
		f.now = f.now.Add(maxSegmentAge)
		must(t, f.save())
	}
	for _, ms := range []time.Duration{5, 900, 7} {
		f.record(s, "SELECT c FROM t", Request{Elapsed: ms * time.Millisecond})
	}
	f.expect(everyone, `SELECT last_run_command, number_of_runs, avg_total_elapsed_time_ms, last_run_total_elapsed_time_ms, min_run_total_elapsed_time_ms,
		max_run_total_elapsed_time_ms, number_of_successful_runs, number_of_failed_runs, number_of_cancelled_runs, number_of_cache_hits, result_cache_saved_ms
		FROM ~frequently_run_queries ORDER BY number_of_runs DESC`,
		"SELECT a FROM t WHERE b = 3|4|40|20|10|100|2|1|1|1|1000.000", "SELECT c FROM t|3|304|7|5|900|3|0|0|0|0.000")
	f.expect(everyone, `SELECT l.median_total_elapsed_time_ms, r.total_elapsed_time_ms FROM ~long_running_queries l
		JOIN ~exec_requests_history r ON r.distributed_statement_id = l.last_dist_statement_id ORDER BY 1`, "7|7", "25|20")
}

func TestAdviceRanksLostTime(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	on := func(r Request, databaseWide bool) Request {
		r.Tables, r.DatabaseWide = []string{"dbo.sales"}, databaseWide
		return r
	}
	for range 5 {
		f.record(s, "SELECT evicted", on(missed(eligibility.Evicted, "", time.Second), false))
	}
	for range 4 {
		f.record(s, "SELECT changed", on(missed(eligibility.TablesChanged, "", time.Second), false))
	}
	f.record(s, "SELECT wide", on(missed(eligibility.TablesChanged, "", 3*time.Second), true))
	f.record(s, "SELECT costly", missed(eligibility.WindowFunction, "ROW_NUMBER", 1500*time.Millisecond))
	f.record(s, "SELECT cheap", missed(eligibility.WindowFunction, "ROW_NUMBER", 500*time.Millisecond))
	f.record(s, "SELECT first", missed(eligibility.FirstRun, "", time.Hour))
	f.record(s, "DELETE t", missed(eligibility.NotSelect, "", time.Hour))
	f.record(s, "DELETE t", missed(eligibility.DatabaseOff, "", time.Hour))
	f.record(s, "SELECT hit", aHit)
	f.expect(everyone, "SELECT rank, cause, subject, requests, lost_time_ms, example_command FROM ~result_cache_advice",
		"1|evicted|NULL|5|5000.000|SELECT evicted",
		"2|tables_changed|dbo.sales|4|4000.000|SELECT changed",
		"3|database_wide_token|dbo.sales|1|3000.000|SELECT wide",
		"4|window_function|ROW_NUMBER|2|2000.000|SELECT costly")
	for i, cure := range []string{"--memory-size", "--max-staleness", "tdscache track", "--rules extended accepts this"} {
		f.expect(everyone, "SELECT rank FROM ~result_cache_advice WHERE advice LIKE '%"+cure+"%'", fmt.Sprint(i+1))
	}
}

func withEntries(f *fixture, entries ...Entry) { f.opts.Entries = slices.Values(entries) }

func TestEntriesAndStats(t *testing.T) {
	f := newFixture(t, Options{Stats: func() Stats {
		return Stats{CatalogHits: 9, CatalogMisses: 1, Fills: 2, Evictions: 3, Invalidations: 4, Probes: 5}
	}})
	f.traffic()
	withEntries(f, Entry{
		Database: "sales", Statement: f.NewStatement("SELECT x FROM sales"), Tier: "memory", Tables: []string{"dbo.a", "dbo.b"},
		Bytes: 500, Hits: 3, Created: epoch,
	})
	f.expect(everyone, `SELECT tier, size_bytes, hits, tables, age_seconds, last_used_time, r.login_name
		FROM ~result_cache_entries e JOIN ~exec_requests_history r ON r.query_hash = e.query_hash`, "memory|500|3|dbo.a, dbo.b|5|NULL|bob")
	f.expect(Viewer{Login: "nobody"}, `SELECT node, result_hit_rate, catalog_hit_rate, fills, evictions, invalidations, probes, backend_time_saved_ms
		FROM ~result_cache_stats`, "node1|0.3333|0.9000|2|3|4|5|200.000")
}

func TestViewersSeeOnlyWhatTheyMay(t *testing.T) {
	f := newFixture(t, Options{})
	var entries []Entry
	for _, login := range []string{"ann", "Ann", "bob", ""} {
		for _, database := range []string{"sales", "hr"} {
			// The texts have one hash and one cause, so every summary could mix them.
			text := fmt.Sprintf("SELECT '%s in %s'", login, database)
			r := missed(eligibility.Evicted, "", time.Duration(len(entries)+1)*time.Second)
			r.Database = database
			f.record(f.OpenSession(SessionInfo{Login: login, Database: database, Program: text}), text, r)
			entries = append(entries, Entry{Database: database, Login: login, Statement: f.NewStatement(text)})
		}
	}
	withEntries(f, entries...)
	for _, c := range []struct {
		viewer Viewer
		sees   []string // oldest first
	}{
		{Viewer{}, nil},
		{Viewer{Login: "ann"}, []string{"ann in sales", "ann in hr"}},
		{Viewer{Login: "ann", AllRowsOf: []string{"sales"}}, []string{"ann in sales", "ann in hr", "Ann in sales", "bob in sales", " in sales"}},
	} {
		var want, summary []string
		for _, who := range c.sees {
			want = append(want, "SELECT '"+who+"'")
			summary = []string{fmt.Sprintf("%d|SELECT '%s'", len(want), who)}
		}
		f.expect(c.viewer, "SELECT command FROM ~exec_requests_history ORDER BY submit_time", want...)
		f.expect(c.viewer, "SELECT program_name FROM ~exec_sessions_history ORDER BY session_start_time", want...)
		f.expect(c.viewer, "SELECT command FROM ~result_cache_entries", want...)
		f.expect(c.viewer, "SELECT number_of_runs, last_run_command FROM ~frequently_run_queries", summary...)
		f.expect(c.viewer, "SELECT number_of_runs, last_run_command FROM ~long_running_queries", summary...)
		f.expect(c.viewer, "SELECT SUM(requests), (SELECT TOP 1 example_command FROM ~result_cache_advice ORDER BY last_seen_time DESC) FROM ~result_cache_advice HAVING COUNT(*) > 0", summary...)
	}
}

func TestSessionTellsWhoseRowsTheyAre(t *testing.T) {
	f := newFixture(t, Options{})
	nameless, other := f.login(""), f.login("")
	f.record(nameless, "SELECT 'mine'", aHit)
	f.record(other, "SELECT 'theirs'", aHit)
	const query = "SELECT command FROM ~exec_requests_history WHERE session_id = @@SPID AND database_name = DB_NAME()"
	f.expect(Viewer{Session: nameless}, query, "SELECT 'mine'")

	nameless.SetLogin("app", []byte{1})
	other.SetLogin("app", []byte{2})
	f.record(other, "SELECT 'a namesake'", aHit)
	f.record(nameless, "SELECT 'named'", aHit)
	f.expect(Viewer{Login: "app", Session: nameless}, query+" AND login_name = SUSER_SNAME() ORDER BY command", "SELECT 'mine'", "SELECT 'named'")

	late, unknown := f.login("APP"), f.login("app")
	f.record(late, "SELECT 'looked up late'", aHit)
	f.record(unknown, "SELECT 'never looked up'", aHit)
	late.Close(Succeeded)
	must(t, f.save())
	late.SetLogin("app", []byte{1})
	const all = "SELECT command FROM ~exec_requests_history ORDER BY command"
	f.expect(Viewer{Login: "app", Session: nameless}, all, "SELECT 'looked up late'", "SELECT 'mine'", "SELECT 'named'")
	f.expect(Viewer{Login: "app", Session: unknown}, all, "SELECT 'never looked up'")
}

func TestOverlappingSegmentsMergeInOrder(t *testing.T) {
	f := newFixture(t, Options{})
	s, statement := f.login("ann"), f.NewStatement("SELECT 1")
	random := rand.New(rand.NewPCG(3, 4))
	var offsets []int // by row_count
	for segment := range 3 * maxDecodedBlocks {
		for range 20 {
			offset := segment*5 + random.IntN(60)
			s.Record(Request{Statement: statement, Submitted: epoch.Add(time.Duration(offset) * time.Second), Rows: int64(len(offsets))})
			offsets = append(offsets, offset)
		}
		must(t, f.save())
		f.now = f.now.Add(maxSegmentAge)
	}
	for _, bounds := range [][2]int{{0, 999}, {40, 70}, {50, 50}, {70, 40}} {
		var want []string
		for offset := bounds[0]; offset <= bounds[1]; offset++ {
			for i := range offsets {
				if offsets[i] == offset {
					want = append(want, fmt.Sprint(i))
				}
			}
		}
		query := fmt.Sprintf(`SELECT row_count FROM ~exec_requests_history
			WHERE submit_time BETWEEN DATEADD(second, %d, '2026-03-01T12:00:00') AND DATEADD(second, %d, '2026-03-01T12:00:00')
			ORDER BY submit_time`, bounds[0], bounds[1])
		f.expect(everyone, query, want...)
		slices.Reverse(want)
		f.expect(everyone, query+" DESC", want...)
	}
}

func TestRecentRowsNeedNoOldSegment(t *testing.T) {
	f := openFixture(t, t.TempDir(), Options{}, time.Now().Add(-2*maxSegmentAge))
	s := f.login("ann")
	f.record(s, "SELECT 'old'", aHit)
	must(t, f.save())
	f.now = time.Now()
	f.record(s, "SELECT 'new'", aHit)
	must(t, f.save())
	old := f.files()[0]
	must(t, os.Remove(old))
	must(t, os.Mkdir(old, 0o700)) // so that reading it fails

	f.expect(everyone, "SELECT TOP 1 command FROM ~exec_requests_history ORDER BY submit_time DESC", "SELECT 'new'")
	f.expect(everyone, "SELECT COUNT(*) FROM ~exec_requests_history WHERE submit_time > DATEADD(minute, -5, GETUTCDATE())", "1")
	f.expectError("SELECT COUNT(*) FROM ~exec_requests_history", numberUnreadable, "cannot be read")
}
