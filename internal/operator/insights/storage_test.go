package insights

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestHistorySurvivesRestarts(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	const all = "SELECT *, node, error_number, result_cache_saved_ms FROM ~exec_requests_history ORDER BY submit_time"
	before := f.rows(everyone, all)
	must(t, f.Close())
	f = f.reopen()
	f.expect(everyone, all, before...)
	f.record(f.login("cy"), "SELECT 3", aHit)
	must(t, f.Close())
	f.reopen().expect(everyone, "SELECT COUNT(DISTINCT distributed_statement_id) FROM ~exec_requests_history", "6")
}

func TestWriterSavesWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		st, err := Open(dir, Options{})
		must(t, err)
		defer st.Close()
		st.OpenSession(SessionInfo{}).Record(Request{Statement: st.NewStatement("SELECT 1"), Submitted: time.Now()})
		time.Sleep(time.Second)
		synctest.Wait()
		next := openFixture(t, dir, Options{}, time.Now())
		next.expectCommands("SELECT 1")
		next.expect(everyone, "SELECT status FROM ~exec_sessions_history", "Killed")
	})
}

func TestTornTailIsSkipped(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "SELECT 1", aHit)
	must(t, f.save())
	firstFrameEnd := len(f.stored())
	f.record(s, "SELECT 2", aHit)
	must(t, f.save())
	whole, file := f.stored(), f.files()[0]
	f.reopen().expectCommands("SELECT 1", "SELECT 2")

	for size := range whole {
		var want []string
		if size >= firstFrameEnd {
			want = []string{"SELECT 1"}
		}
		damaged := [][]byte{whole[:size]}
		if size >= headerSize {
			altered := slices.Clone(whole)
			altered[size] ^= 0x10
			damaged = append(damaged, altered)
		}
		for _, data := range damaged {
			must(t, os.WriteFile(file, data, 0o600))
			next := f.reopen()
			next.expectCommands(want...)
			next.expectWarnings(0)
		}
	}

	must(t, os.WriteFile(file, make([]byte, 4096), 0o600)) // as a power cut can leave it
	next := f.reopen()
	next.record(next.login("ann"), "SELECT 3", aHit)
	must(t, next.Close())
	next.reopen().expectCommands("SELECT 3")
}

func TestDecodingSurvivesAnyPayload(t *testing.T) {
	f := newFixture(t, Options{})
	f.traffic()
	must(t, f.save())
	whole := f.stored()
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		data := slices.Clone(whole)
		payload := data[headerSize+frameOverhead:]
		payload[random.IntN(len(payload))] = byte(random.Uint32())
		finishFrame(data[headerSize:])
		b := decodeBlock(data)
		for _, r := range b.rows {
			if int(r.statement) >= len(b.statements) || int(r.session) >= len(b.sessions) || b.causes[r.cause].status >= statusCount {
				t.Fatalf("row %+v refers to nothing", r)
			}
		}
	}
}

func TestUnreadableStoreIsLeftAlone(t *testing.T) {
	for content, mention := range map[string]string{magic + "\x03later": "format 3", "something else entirely": "not a history file"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "000000000001.history"), []byte(content), 0o600))
		f := openFixture(t, dir, Options{}, epoch)
		f.record(f.login("ann"), "SELECT 1", aHit)
		must(t, f.save())
		f.expectCommands("SELECT 1")
		f.expect(everyone, "SELECT history_is_durable FROM ~result_cache_stats", "0")
		must(t, f.Close())
		f.expectWarnings(1)
		if got := string(f.stored()); got != content || !strings.Contains(f.log.String(), mention) {
			t.Errorf("folder holds %q, want %q; log: %s", got, content, &f.log)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []Options{{Retention: -time.Hour}, {MaxBytes: 1000}} {
		if _, err := Open("", opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestFullDiskDropsRowsAndCountsThem(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "SELECT 1", aHit)
	must(t, f.save())
	f.folder.writeAt = func(file *os.File, data []byte, offset int64) (int, error) {
		n, _ := file.WriteAt(data[:len(data)/2], offset)
		return n, syscall.ENOSPC
	}
	for range 3 {
		f.record(s, "SELECT 2", aHit)
		if f.save() == nil {
			t.Fatal("the write did not fail")
		}
		must(t, f.save()) // nothing to write is no sign of recovery
	}
	f.folder.writeAt = (*os.File).WriteAt
	f.record(s, "SELECT 3", aHit)
	must(t, f.Close())
	f.expectWarnings(1)
	f.expect(everyone, "SELECT history_rows_dropped, result_hits FROM ~result_cache_stats", "3|5")
	f.expectCommands("SELECT 1", "SELECT 3")
	f.reopen().expectCommands("SELECT 1", "SELECT 3")
	if files := f.files(); len(files) != 2 {
		t.Errorf("files = %q, want 2", files)
	}
}

func TestOldRowsExpire(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "SELECT 'old'", aHit)
	gone := f.login("bob")
	gone.Close(Succeeded)
	f.now = f.now.Add(time.Minute)
	f.record(s, "SELECT 'young'", aHit)
	must(t, f.save())

	f.now = epoch.Add(DefaultRetention + 30*time.Second)
	must(t, f.save())
	f.expectCommands("SELECT 'young'")
	f.expect(everyone, "SELECT login_name FROM ~exec_sessions_history", "ann")

	f.now = f.now.Add(time.Minute)
	must(t, f.save())
	f.expect(everyone, "SELECT login_name FROM ~exec_sessions_history", "ann") // still open
	if files := f.files(); len(files) != 0 {
		t.Errorf("files = %q, want none", files)
	}
}

func TestSizeLimitRemovesTheOldestFirst(t *testing.T) {
	for _, dir := range []string{t.TempDir(), ""} {
		f := openFixture(t, dir, Options{MaxBytes: minMaxBytes}, epoch)
		s := f.login("ann")
		for i := range 1000 {
			f.record(s, fmt.Sprintf("SELECT %d -- %0200d", i, 0), Request{Rows: int64(i)})
			if i%50 == 49 {
				must(t, f.save())
			}
		}
		size := f.Snapshot().HistoryBytes
		if size > minMaxBytes || size < minMaxBytes/2 || dir != "" && int64(len(f.stored())) != size {
			t.Errorf("history takes %d bytes of %d", size, minMaxBytes)
		}
		f.expect(everyone, "SELECT MAX(row_count), MAX(row_count) - MIN(row_count) + 1 - COUNT(*) FROM ~exec_requests_history", "999|0")
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	f := openFixture(t, filepath.Join(t.TempDir(), "history"), Options{}, epoch)
	f.traffic()
	must(t, f.Close())
	for _, path := range []string{f.dir, f.files()[0]} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

// The fixture is what traffic stored in format 1. It must stay readable, so never write it again.
func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	f := openFixture(t, dir, Options{}, epoch)
	f.expect(everyone, `SELECT DATEPART(second, submit_time), login_name, statement_type, label, status, result_cache_hit, result_cache_rule,
		result_cache_tables, result_cache_observed, total_elapsed_time_us, result_cache_saved_ms, row_count, error_number, node
		FROM ~exec_requests_history ORDER BY submit_time`,
		"0|ann|SELECT|dashboard|Succeeded|1|first_run|NULL|NULL|200000|0.000|0|0|node1",
		"1|ann|SELECT|dashboard|Succeeded|2|NULL|NULL|NULL|50|200.000|20|0|node1",
		"2|ann|SELECT|dashboard|Succeeded|1|tables_changed|dbo.sales, dbo.dates|NULL|300000|0.000|0|0|node1",
		"3|bob|SELECT|NULL|Succeeded|0|observe_mode|NULL|answer_differed|10000|0.000|0|0|node1",
		"4|bob|INSERT|NULL|Failed|0|not_select|NULL|NULL|1000|0.000|0|2627|node1")
	f.expect(everyone, "SELECT command, database_name FROM ~exec_requests_history WHERE status = 'failed'", "INSERT t VALUES (N'é')|sales")
	f.expect(everyone, `SELECT login_name, program_name, host_name, client_address, backend_spid, language, date_first, quoted_identifier, arithabort
		FROM ~exec_sessions_history ORDER BY 1`, "ann|app|pc|192.0.2.1:5000|55|us_english|7|1|0", "bob|app|pc|192.0.2.1:5000|55|NULL|NULL|NULL|NULL")
	f.expect(everyone, "SELECT cause FROM ~result_cache_advice", "database_wide_token")

	// New rows go beside the old ones, which have no policy and no age.
	f.now = epoch.Add(time.Minute)
	f.record(f.login("cy"), "SELECT 3", Request{Outcome: Hit, Policy: "tolerant", Age: time.Second})
	must(t, f.Close())
	f = f.reopen()
	f.expect(everyone, "SELECT "+format2Columns+", COUNT(*) FROM ~exec_requests_history GROUP BY "+format2Columns+" ORDER BY 1",
		"NULL|NULL|0|5", "tolerant|1000|0|1")
	f.expectWarnings(0)
}

const format2Columns = "result_cache_policy, result_cache_age_ms, is_refresh"

func TestPolicyAgeAndRefreshAreStored(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	for _, r := range []Request{
		{Outcome: Created, Policy: "größe"},
		{Outcome: Hit, Policy: "größe", Age: 40 * 24 * time.Hour},
		{Outcome: Hit, Age: -time.Second}, // filled by a node whose clock is ahead
		{Outcome: Created, Refresh: true},
	} {
		f.record(s, "SELECT 1", r)
	}
	must(t, f.Close())
	f.reopen().expect(everyone, "SELECT "+format2Columns+" FROM ~exec_requests_history ORDER BY submit_time",
		"größe|NULL|0", "größe|3456000000|0", "NULL|0|0", "NULL|NULL|1")
}

func TestSecretsAreNeverStored(t *testing.T) {
	for _, noLiterals := range []bool{false, true} {
		f := newFixture(t, Options{NoLiterals: noLiterals})
		s := f.login("ann")
		for _, text := range []string{
			"CREATE LOGIN x WITH PASSWORD = 'hunter2'",
			"ALTER LOGIN x WITH PASSWORD = hunter2",
			"EXEC sp_addlogin x, hunter2",
			"SELECT DECRYPTBYPASSPHRASE('hunter2', c) FROM t OPTION (LABEL = 'hunter2')",
			"DECLARE @p varchar(9) = 'hunter2';" + strings.Repeat(" ", 9000) + "EXEC sp_setapprole r, @p",
		} {
			f.record(s, text, missed(0, "near hunter2", 0))
			s.Record(Request{Statement: f.NewStatementOf(text, "SELECT", "hunter2"), Submitted: f.now})
		}
		must(t, f.Close())
		f.expect(everyone, "SELECT COUNT(*) FROM ~exec_requests_history", "10")
		if stored := bytes.ToLower(f.stored()); bytes.Contains(stored, []byte("hunter2")) {
			t.Errorf("NoLiterals %v stored the secret: %q", noLiterals, stored)
		}
	}
}

func TestHashCannotConfirmASecret(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "EXEC sp_addlogin x, hunter2", aHit)
	f.record(s, "EXEC sp_addlogin x, hunter3", aHit)
	f.expect(everyone, "SELECT number_of_runs FROM ~frequently_run_queries", "2")
}

func TestNoLiterals(t *testing.T) {
	f := newFixture(t, Options{NoLiterals: true})
	s := f.login("ann")
	f.record(s, "SELECT a FROM t /* private */ WHERE b = 'private' AND c = 4711 OPTION (LABEL = 'private')", missed(0, "near private", 0))
	f.record(s, "SELECT GETDATE() FROM t", missed(rulesByName["runtime_constant"], "GETDATE", 0))
	f.record(s, "SELECT 'private' FROM t", missed(rulesByName["clock_word"], "'private'", 0))
	must(t, f.Close())
	f.expectCommands("SELECT a FROM t /* */ WHERE b = ? AND c = ? OPTION (LABEL = ?)", "SELECT GETDATE() FROM t", "SELECT ? FROM t")
	f.expect(everyone, "SELECT COUNT(*) FROM ~exec_requests_history WHERE result_cache_reason LIKE '%(GETDATE)%'", "1")
	if bytes.Contains(f.stored(), []byte("private")) {
		t.Errorf("a literal was stored: %q", f.stored())
	}
}

func TestASegmentsMemoryIsNotReusedUnderAQuery(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "SELECT 0", aHit)
	must(t, f.save())
	f.now = f.now.Add(maxSegmentAge)
	running := f.newReader(t.Context(), everyone) // which seals the segment
	for i := 1; i <= 4; i++ {
		f.now = f.now.Add(maxSegmentAge)
		must(t, f.save())
		f.record(s, fmt.Sprint("SELECT ", i), aHit)
		must(t, f.save())
	}
	b, err := running.visibleBlock(0)
	must(t, err)
	if len(b.statements) != 1 || b.statements[0].command != "SELECT 0" {
		t.Errorf("the query sees %v", b.statements)
	}
	f.expectCommands("SELECT 0", "SELECT 1", "SELECT 2", "SELECT 3", "SELECT 4")
}
