package changestream

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	write      = "UPDATE s.t SET n = n + 1"
	writeOther = "INSERT INTO s.other VALUES (1)"
)

func TestOnPostgreSQL(t *testing.T) {
	// The server flushes nothing by itself while a test lasts.
	url := testbed.StartPostgres(t, "max_prepared_transactions=2", "wal_writer_delay=10s", "min_wal_size=2MB")
	for _, c := range []struct {
		name string
		test func(*fixture)
	}{
		{"writes", testWrites},
		{"names", testNames},
		{"definitions", testDefinitions},
		{"schema renamed under an open write", testSchemaRenamed},
		{"visible before it is in the stream", testAsynchronousCommit},
		{"in the stream before it is visible", testCommitAwaitingStandby},
		{"unflushed open write", testOpenWrite},
		{"log ends at a page", testPageEnd},
		{"old probe", testOldProbe},
		{"lag", testLag},
		{"gap", testGap},
		{"start behind an open write", testStartBehindWrite},
		{"two streams", testTwoStreams},
		{"another database", testAnotherDatabase},
		{"least privilege", testLeastPrivilege},
		{"log is released", testLogReleased},
		{"log is held back", testLogHeldBack},
		{"never a synchronous standby", testSynchronousStandby},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(newFixture(t, url)) })
	}
}

func testWrites(f *fixture) {
	for _, texts := range [][]string{
		{"INSERT INTO %s VALUES (1)"},
		{"UPDATE %s SET n = n + 1"},
		{"DELETE FROM %s WHERE n = 2"},
		{"TRUNCATE %s"},
		{"INSERT INTO %s SELECT generate_series(1, 5000)"},
		{"INSERT INTO %s VALUES (1, repeat('x', 5000000))"},
		{"BEGIN; SAVEPOINT a; INSERT INTO %s VALUES (1); RELEASE a; COMMIT"},
		{"BEGIN; INSERT INTO %s VALUES (1); PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"},
	} {
		on := func(table string) (all []string) {
			for _, text := range texts {
				all = append(all, strings.ReplaceAll(text, "%s", table))
			}
			return all
		}
		f.moves("s.t", on("s.t")...)
		f.stays("s.t", on("s.other")...)
	}
	f.stays("s.t", "BEGIN; "+write+"; ROLLBACK")
	f.stays("s.t", "BEGIN; SAVEPOINT a; "+write+"; ROLLBACK TO a; "+writeOther+"; COMMIT")
	f.stays("s.t", "BEGIN; "+write+"; PREPARE TRANSACTION 'p'", writeOther)
	f.moves("s.t", "COMMIT PREPARED 'p'")
	f.stays("s.t", "VACUUM s.t", "ANALYZE s.t", "CREATE TEMP TABLE t AS SELECT 1")
	if starts := f.log.count(testbed.StreamStarted); starts != 1 {
		f.t.Errorf("the stream started %d times", starts)
	}
}

func testNames(f *fixture) {
	f.Exec("CREATE SCHEMA s2")
	for _, table := range []string{`s2.t`, `s."T"`, `s."t: INSERT"`, `s."a"", s.t"`, `s."größe 表"`, `s."order"`, "s.\"two\nlines\""} {
		f.Exec("CREATE TABLE " + table + " (n int)")
		f.moves(table, "INSERT INTO "+table+" VALUES (1)")
		f.stays("s.t", "INSERT INTO "+table+" VALUES (1)")
		// TRUNCATE also changes the stamp, so that is held still.
		relations := map[int64]Relation{1: f.relation(table)}
		before, _ := f.stream.Versions(f.t.Context(), f.probe(), relations)
		f.stays("s.t", "TRUNCATE s.other, "+table)
		if after, err := f.stream.Versions(f.t.Context(), f.probe(), relations); after[1] == before[1] {
			f.t.Errorf("TRUNCATE of %s went unseen: %v", table, err)
		}
	}
	f.stays("s.t", "INSERT INTO s.other VALUES (1, E'\\ntable s.t: INSERT: n[integer]:1\\nCOMMIT 1')", "SELECT pg_logical_emit_message(true, 'x', 'table s.t: DELETE:')")
}

func testDefinitions(f *fixture) {
	f.moves("s.t", "ALTER TABLE s.t RENAME TO u", "UPDATE s.u SET n = 5", "ALTER TABLE s.u RENAME TO t")
	f.moves("s.t", "ALTER SCHEMA s RENAME TO s2", "UPDATE s2.t SET n = 6", "ALTER SCHEMA s2 RENAME TO s")
	f.moves("s.t", "ALTER TABLE s.t RENAME TO u; ALTER TABLE s.other RENAME TO t; ALTER TABLE s.u RENAME TO other")
	f.moves("s.t", "DROP TABLE s.t; CREATE TABLE s.t (n int)")
	f.moves("s.t", "ALTER TABLE s.t ALTER n TYPE bigint USING n + 1")
	f.expect(true, "s.t", func() {
		f.Exec("ALTER TABLE s.t SET UNLOGGED", "INSERT INTO s.t VALUES (1)")
		if token, err := f.at(f.stream, f.probe(), "s.t"); token != "" || err != nil {
			f.t.Errorf("an unlogged table has the token %q: %v", token, err)
		}
		f.Exec("ALTER TABLE s.t SET LOGGED")
	})
}

func testSchemaRenamed(f *fixture) {
	writer := f.connect()
	writer.Exec("BEGIN; " + write)
	f.Exec("ALTER SCHEMA s RENAME TO s2")
	f.expect(true, "s2.t", func() { writer.Exec("COMMIT") })
	f.stays("s2.t", "INSERT INTO s2.other VALUES (1)")
}

func testAsynchronousCommit(f *fixture) {
	f.Exec("SET synchronous_commit = off")
	for range 20 {
		f.moves("s.t", write)
		f.stays("s.t", writeOther)
	}
}

func testCommitAwaitingStandby(f *fixture) {
	f.Exec("SET synchronous_commit = local")
	f.set("synchronous_standby_names", "absent")
	// The checkpointer is the process that puts this setting into effect.
	f.Exec("CHECKPOINT")
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	writer, done := f.connect(), make(chan error, 1)
	f.expect(false, "s.t", func() {
		go func() {
			_, err := writer.Run(write)
			done <- err
		}()
		f.awaitTrue("SELECT count(*) = 1" + waiting)
		f.Exec(writeOther)
	})
	// A later commit to the same table overtakes it.
	f.moves("s.t", "INSERT INTO s.t VALUES (7)")
	f.expect(true, "s.t", func() {
		f.Exec("SELECT pg_cancel_backend(pid)" + waiting)
		if err := <-done; err != nil {
			f.t.Fatal(err)
		}
	})
}

// flushes counts the transactions that end while it asks for a token.
func (f *fixture) flushes(table string) int {
	f.t.Helper()
	before, _ := parseSnapshot(f.probe().Snapshot)
	f.token(table)
	after, _ := parseSnapshot(f.probe().Snapshot)
	return after.endedSince(before)
}

func testOpenWrite(f *fixture) {
	writer := f.connect()
	writer.Exec("BEGIN; " + write)
	before := f.token("s.t")
	// The stream's own flush has moved the snapshot, which must not call for the next one.
	for range 5 {
		f.Exec(writeOther)
		f.token("s.t")
		f.Exec(writeOther)
		f.awaitTrue("SELECT bool_and(sent_lsn >= pg_current_wal_flush_lsn()) FROM pg_stat_replication")
		f.awaitPosition(f.probe().Flushed)
		writer.Exec(write)
		if n := f.flushes("s.t"); n != 0 {
			f.t.Fatalf("%d flushes for a probe that the stream's commits account for", n)
		}
	}
	// A rollback is not in the stream, and could as well be a commit that is not yet flushed.
	f.Exec("BEGIN; " + writeOther + "; ROLLBACK")
	if after := f.token("s.t"); after != before {
		f.t.Errorf("the token moved from %s to %s", before, after)
	}
	if probe := f.probe(); probe.Flushed != probe.Inserted && f.flushes("s.t") != 0 {
		f.t.Error("one flush led to another")
	}
	f.expect(true, "s.t", func() { writer.Exec("COMMIT") })
}

func (f *fixture) awaitPosition(text string) {
	f.t.Helper()
	position, _ := pglogrepl.ParseLSN(text)
	s, _ := f.stream.current()
	testbed.Eventually(f.t, "the stream to reach "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.history.position >= position
	})
}

func testPageEnd(f *fixture) {
	// A switch fills the segment, so that the next record starts after a page's header.
	f.expect(false, "s.t", func() {
		f.Exec("BEGIN; "+writeOther+"; ROLLBACK", "SELECT pg_switch_wal()")
		if n := f.flushes("s.t"); n != 0 {
			f.t.Errorf("%d flushes of a log that was flushed", n)
		}
	})
	for inserted, want := range map[pglogrepl.LSN]pglogrepl.LSN{0x2018: 0x2000, 0x1000028: 0x1000000, 0x2030: 0x2030, 0x3ff8: 0x3ff8} {
		if got := (server{pageSize: 8192}).recordEnd(inserted); got != want {
			f.t.Errorf("recordEnd(%s) = %s, want %s", inserted, got, want)
		}
	}
}

func testOldProbe(f *fixture) {
	before, other, old := f.token("s.t"), f.token("s.other"), f.probe()
	f.Exec(write)
	f.awaitPosition(f.probe().Flushed)
	if got, err := f.at(f.stream, old, "s.t"); got != before {
		f.t.Errorf("a commit after the probe moved its token: %v", err)
	}
	f.token("s.t")
	if got, _ := f.at(f.stream, old, "s.t"); got != "" {
		f.t.Error("an overtaken probe has a token")
	}
	if got, err := f.at(f.stream, old, "s.other"); got != other {
		f.t.Errorf("an overtaken probe lost the token of an unwritten table: %v", err)
	}
}

func testLag(f *fixture) {
	f.expect(true, "s.t", func() {
		defer f.relay.Hold()()
		f.Exec(write)
		if token, err := f.at(f.stream, f.probe(), "s.t"); token != "" || !errors.Is(err, errBehind) {
			f.t.Errorf("got %q, %v", token, err)
		}
		s, _ := f.stream.current()
		at, _ := parseSnapshot(f.probe().Snapshot)
		if moved, _ := s.watch(at, 1<<60); moved != nil {
			f.t.Error("the next probe would wait too")
		}
	})
}

func testGap(f *fixture) {
	f.expect(true, "s.t", func() {
		release := f.relay.Hold()
		f.Exec(write)
		f.relay.Cut()
		release()
		f.awaitStarts(2)
	})
	f.stays("s.t", writeOther)
	f.moves("s.t", write)
	f.stream.Close()
	f.awaitTrue("SELECT count(*) = 0 FROM pg_replication_slots")
}

func testStartBehindWrite(f *fixture) {
	const waiting = " FROM pg_stat_activity WHERE backend_type = 'walsender' AND wait_event = 'transactionid'"
	writers := []*testbed.PostgresConn{f.connect(), f.connect()}
	writers[0].Exec("BEGIN; " + writeOther)
	f.stream.Close()

	abandoned := f.open(f.url)
	f.awaitTrue("SELECT count(*) = 1" + waiting)
	abandoned.Close()
	f.awaitTrue("SELECT count(*) = 0 FROM pg_replication_slots")

	f.stream = f.open(f.url)
	f.awaitTrue("SELECT count(*) = 1" + waiting)
	if token, err := f.at(f.stream, f.probe(), "s.t"); token != "" || !errors.Is(err, errWaiting) {
		f.t.Errorf("got %q, %v", token, err)
	}
	// Some write is always open.
	open := 0
	testbed.Eventually(f.t, "the stream to start", func() bool {
		writers[1-open].Exec("BEGIN; INSERT INTO s.t VALUES (1)")
		writers[open].Exec("COMMIT")
		open = 1 - open
		_, err := f.stream.current()
		return err == nil
	})
	f.expect(true, "s.t", func() { writers[open].Exec("COMMIT") })
	f.stays("s.t", writeOther)
}

func testTwoStreams(f *fixture) {
	f.Exec(write)
	second := f.open(f.url)
	f.awaitStarts(2)
	f.Exec(write, writeOther)
	if a, b := f.token("s.t"), f.tokenOf(second, "s.t"); a != b {
		f.t.Errorf("after a write that both saw, the tokens are %s and %s", a, b)
	}
}

func testAnotherDatabase(f *fixture) {
	f.Exec("CREATE DATABASE elsewhere")
	elsewhere := f.open(strings.Replace(f.url, "/postgres?", "/elsewhere?", 1))
	f.awaitStarts(2)
	if token, err := f.at(elsewhere, f.probe(), "s.t"); token != "" || !strings.Contains(fmt.Sprint(err), "another server or database") {
		f.t.Errorf("got %q, %v", token, err)
	}
	// Its commits move the snapshot, and are not in the stream.
	writer := testbed.ConnectPostgres(f.t, strings.Replace(f.url, "/postgres?", "/elsewhere?", 1))
	f.expect(false, "s.t", func() { writer.Exec("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1") })
}

func testLeastPrivilege(f *fixture) {
	const password = "Sesame-0pen"
	f.Exec("CREATE ROLE reader LOGIN")
	f.stream = f.open(strings.Replace(f.url, "//postgres@", "//reader:"+password+"@", 1))
	f.awaitProblem(f.stream, "SQLSTATE 42501")
	f.Exec("ALTER ROLE reader REPLICATION")
	f.awaitStarts(2)
	f.moves("s.t", "SET synchronous_commit = off", write)

	const flush = " EXECUTE ON FUNCTION pg_logical_emit_message(boolean, text, text) "
	if f.Value("SELECT current_setting('server_version_num')::int < 170000") == "t" {
		f.Exec("SET synchronous_commit = on", "REVOKE"+flush+"FROM PUBLIC")
		defer f.Exec("GRANT" + flush + "TO PUBLIC")
		f.expect(true, "s.t", func() {
			f.Exec("SET synchronous_commit = off", write, "SET synchronous_commit = on")
			_, _ = f.at(f.stream, f.probe(), "s.t")
			f.Exec(writeOther)
		})
	}
	if f.log.count(testbed.StreamStarted) != 2 || f.log.count(password) > 0 {
		f.t.Errorf("the log:\n%s", &f.log.text)
	}
}

func testLogReleased(f *fixture) {
	f.Exec(writeOther, "SELECT pg_switch_wal()")
	past := f.probe().Flushed
	// A slot moves on at the records of running transactions, which a checkpoint writes.
	testbed.Eventually(f.t, "the slot to move", func() bool {
		f.Exec("CHECKPOINT")
		return f.Value("SELECT bool_and(temporary AND restart_lsn >= '"+past+"') FROM pg_replication_slots") == "t"
	})
}

func testLogHeldBack(f *fixture) {
	f.set("max_wal_size", "4MB")
	writer := f.connect()
	f.expect(true, "s.t", func() {
		writer.Exec("BEGIN; " + write)
		f.Exec("INSERT INTO s.other SELECT generate_series(1, 100000)")
		testbed.Eventually(f.t, "the slot to be dropped", func() bool { return f.log.count("max_wal_size") > 0 })
		writer.Exec("COMMIT")
		f.awaitStarts(2)
	})
}

func testSynchronousStandby(f *fixture) {
	f.set("synchronous_standby_names", "ANY 1 (replica, *)")
	f.awaitProblem(f.stream, "synchronous_standby_names")
	f.awaitTrue("SELECT count(*) = 0 FROM pg_stat_replication")
}

func TestWithoutLogicalDecoding(t *testing.T) {
	f := &fixture{t: t, log: &logText{}}
	f.awaitProblem(f.open(testbed.StartPostgres(t, "wal_level=replica")), "SET wal_level = logical")
}
