package changestream

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"

	"github.com/tdscache/tdscache/internal/backend/cost"
)

// fixture is a stream from a real PostgreSQL, with the tables s.t and s.other.
type fixture struct {
	*testbed.PostgresConn
	t      *testing.T
	url    string
	relay  *testbed.StreamRelay
	stream *Stream
	log    *logText
}

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func newFixture(t *testing.T, url string) *fixture {
	f := &fixture{PostgresConn: testbed.ConnectPostgres(t, url), t: t, url: url, relay: testbed.NewStreamRelay(t, url), log: &logText{}}
	f.Exec("DROP SCHEMA IF EXISTS s, s2 CASCADE; CREATE SCHEMA s; CREATE TABLE s.t (n int, note text); CREATE TABLE s.other (n int, note text); INSERT INTO s.t VALUES (0)")
	f.stream = f.open(f.relay.URL)
	f.awaitStarts(1)
	return f
}

func (f *fixture) open(url string) *Stream {
	f.t.Helper()
	stream, err := Open(url, slog.New(slog.NewTextHandler(f.log, nil)), new(cost.Meter))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(stream.Close)
	return stream
}

func (f *fixture) awaitStarts(n int) {
	f.t.Helper()
	testbed.Eventually(f.t, "the stream to start", func() bool { return f.log.count(testbed.StreamStarted) >= n })
}

func (f *fixture) awaitProblem(stream *Stream, text string) {
	f.t.Helper()
	testbed.Eventually(f.t, text, func() bool {
		_, err := stream.current()
		return err != nil && strings.Contains(err.Error(), text)
	})
}

func (f *fixture) connect() *testbed.PostgresConn { return testbed.ConnectPostgres(f.t, f.url) }

func (f *fixture) probe() Probe {
	row := f.Exec("SELECT " + ServerSQL + ", pg_current_snapshot(), pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()")[0]
	return Probe{row[0], row[1], row[2], row[3]}
}

func (f *fixture) relation(table string) Relation {
	row := f.Exec(`SELECT n.nspname, c.relname, concat(c.oid, ' ', c.xmin), concat(n.oid, ' ', n.xmin), c.relpersistence = 'p'
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $$` + table + `$$::regclass`)[0]
	return Relation{Schema: row[0], Name: row[1], Stamp: row[2], SchemaStamp: row[3], Decoded: row[4] == "t"}
}

// at returns a table's token, which is empty if it is left out.
func (f *fixture) at(stream *Stream, probe Probe, table string) (string, error) {
	versions, err := stream.Versions(f.t.Context(), probe, map[int64]Relation{1: f.relation(table)})
	return versions[1], err
}

// token asks again about the same probe where a loaded machine has made the stream late.
func (f *fixture) token(table string) string {
	f.t.Helper()
	return f.tokenOf(f.stream, table)
}

func (f *fixture) tokenOf(stream *Stream, table string) (token string) {
	f.t.Helper()
	probe := f.probe()
	var err error
	testbed.Eventually(f.t, "the stream to catch up", func() bool {
		token, err = f.at(stream, probe, table)
		return !errors.Is(err, errBehind)
	})
	if token == "" {
		f.t.Fatalf("%s has no token: %v", table, err)
	}
	return token
}

// expect runs an action, and checks whether it moved a table's token.
func (f *fixture) expect(moves bool, table string, action func()) {
	f.t.Helper()
	before := f.token(table)
	action()
	if after := f.token(table); (after != before) != moves {
		f.t.Errorf("the token of %s went from %s to %s; want a move: %t", table, before, after, moves)
	}
}

func (f *fixture) moves(table string, texts ...string) {
	f.t.Helper()
	f.expect(true, table, func() { f.Exec(texts...) })
}

func (f *fixture) stays(table string, texts ...string) {
	f.t.Helper()
	f.expect(false, table, func() { f.Exec(texts...) })
}

// set changes a setting of the server until the test ends.
func (f *fixture) set(setting, value string) {
	f.t.Helper()
	wait := func(want string) {
		f.Exec("SELECT pg_reload_conf()")
		testbed.Eventually(f.t, setting, func() bool { return f.Value("SHOW "+setting) == want })
	}
	former := f.Value("SHOW " + setting)
	f.t.Cleanup(func() {
		f.Exec("ALTER SYSTEM RESET " + setting)
		wait(former)
	})
	f.Exec("ALTER SYSTEM SET " + setting + " = '" + value + "'")
	wait(value)
}

func (f *fixture) awaitTrue(query string) {
	f.t.Helper()
	testbed.Eventually(f.t, query, func() bool { return f.Value(query) == "t" })
}
