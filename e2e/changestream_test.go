package e2e

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// streamed is a session whose proxy has a change stream, beside a connection to PostgreSQL's own port.
type streamed struct {
	*testbed.Session
	t        *testing.T
	bed      *testbed.Bed
	relay    *testbed.StreamRelay
	postgres *testbed.PostgresConn
}

const auditWrite = "INSERT INTO dbo.audit (n) VALUES (1)"

func newStreamed(t *testing.T, flags ...string) *streamed {
	b := testbed.NewBackend(t)
	relay := b.StreamRelay(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.audit (n int)")
	bed := b.Bed(t, append(flags, relay.Flag())...)
	bed.AwaitStream(t, 1)
	s := &streamed{bed.Session(t), t, bed, relay, b.Postgres(t)}
	s.recovers("SELECT MAX(id) AS last FROM dbo.sales") // the monitor's first logins can outlast a request's wait
	return s
}

func (s *streamed) run(name string, test func(s *streamed)) {
	s.t.Run(name, func(t *testing.T) { test(&streamed{s.For(t), t, s.bed, s.relay, s.postgres.For(t)}) })
}

// survives expects a hit after an unrelated write. Unlike Hit, it takes no moved snapshot for an excuse.
func (s *streamed) survives(query string) {
	s.t.Helper()
	s.Direct.Exec(auditWrite)
	if got := s.Same(query); !got.Hit {
		s.t.Fatalf("%s: want a hit after an unrelated write; history: %v", query, s.History())
	}
}

// refills expects one miss, and then hits whatever else is written.
func (s *streamed) refills(query string) {
	s.t.Helper()
	s.Miss(query)
	s.survives(query)
}

// followsSnapshot expects hits only until anything is written.
func (s *streamed) followsSnapshot(query string) {
	s.t.Helper()
	s.Warm(query)
	s.Direct.Exec(auditWrite)
	s.Miss(query)
}

func TestChangeStream(t *testing.T) {
	const total, raise = testbed.Total, testbed.Raise
	s := newStreamed(t)
	s.refills(total)
	s.refills(testbed.Stores)

	s.run("writes void their own table", func(s *streamed) {
		for _, write := range []string{
			raise,
			"INSERT INTO dbo.sales (id, store_id, amount, sold) VALUES (100, 1, 5, '20240101')",
			"DELETE FROM dbo.sales WHERE id = 100",
			"BEGIN TRAN; SAVE TRAN a; " + raise + "; COMMIT",
			testbed.Asynchronously(raise),
		} {
			s.Direct.Exec(write)
			s.refills(total)
			s.survives(testbed.Stores)
		}
		s.Exec(raise)
		s.refills(total)
	})
	s.run("what is not committed voids nothing", func(s *streamed) {
		for _, write := range []string{
			"BEGIN TRAN; " + raise + "; ROLLBACK",
			"BEGIN TRAN; SAVE TRAN a; " + raise + "; ROLLBACK TRAN a; " + auditWrite + "; COMMIT",
			"DECLARE @t TABLE (n int); INSERT INTO @t VALUES (1)",
			testbed.Asynchronously(auditWrite),
		} {
			s.Direct.Exec(write)
			s.survives(total)
		}
	})
	s.run("an open write", func(s *streamed) {
		writer := s.bed.Connect(s.t)
		writer.Exec("BEGIN TRAN")
		for range 5 {
			s.Direct.Exec(auditWrite)
			writer.Exec(raise) // the log now ends in a record that nobody flushes
			if !s.Same(total).Hit {
				s.t.Fatalf("want a hit; history: %v", s.History())
			}
		}
		writer.Exec("COMMIT")
		s.refills(total)
	})
	s.run("a moving log under an unmoved snapshot reads nothing again", func(s *streamed) {
		writer := s.bed.Connect(s.t)
		writer.Exec("BEGIN TRAN", auditWrite)
		defer writer.Exec("ROLLBACK")
		var requests atomic.Int64
		defer s.bed.Shim.OnRequest(func(r *testbed.Request) {
			switch {
			case !r.Monitor || !r.Contains("pg_class"):
			case r.Contains("pg_current_snapshot"): // A probe holds such queries too, and runs them only if the snapshot has moved.
				r.OnReply(func(p tds.Packet) {
					if bytes.Contains(p, tds.AppendText(nil, "tdscache: parts")) {
						requests.Add(1)
					}
				})
			default:
				requests.Add(1)
			}
		})()
		err := s.bed.Quietly(func() error {
			s.Hit(total)
			requests.Store(0)
			for range 5 {
				writer.Exec(auditWrite)
				s.Hit(total)
			}
			if n := requests.Load(); n > 0 {
				return fmt.Errorf("the catalog was read %d times", n)
			}
			return nil
		})
		if err != nil {
			s.t.Error(err)
		}
	})
	s.run("bulk load and TRUNCATE of a table without a key", func(s *streamed) {
		const query = "SELECT COUNT(*) AS n, SUM(id) AS total FROM dbo.[Größe.Heap]"
		s.Direct.Exec("CREATE TABLE dbo.[Größe.Heap] (id int)")
		s.refills(query)
		bulkLoad(s.t, s.Direct, "dbo.[Größe.Heap]")
		s.refills(query)
		s.Direct.Exec("UPDATE dbo.[Größe.Heap] SET id = id + 1") // which a publication would make fail
		s.refills(query)
		s.Direct.Exec("TRUNCATE TABLE dbo.[Größe.Heap]")
		s.refills(query)
	})
	s.run("a view", func(s *streamed) {
		const query = "SELECT SUM(amount) AS total FROM dbo.northern"
		s.Direct.Exec("CREATE VIEW dbo.northern AS SELECT amount FROM dbo.sales JOIN dbo.stores ON stores.id = store_id WHERE region = 'North'")
		s.refills(query)
		s.Direct.Exec("UPDATE dbo.stores SET region = 'North' WHERE id = 2")
		s.refills(query)
	})
	s.run("rewritten, renamed and made anew", func(s *streamed) {
		const query = "SELECT SUM(n) AS total FROM dbo.facts"
		s.Direct.Exec("CREATE TABLE dbo.facts (n int)", "CREATE TABLE dbo.staged (n int)", "INSERT INTO dbo.facts VALUES (1)", "INSERT INTO dbo.staged VALUES (50)")
		s.refills(query)
		for _, change := range []string{
			"ALTER TABLE facts ALTER n TYPE int USING n * 2",
			"ALTER TABLE facts RENAME TO away; UPDATE away SET n = n + 1; ALTER TABLE away RENAME TO facts",
			"ALTER TABLE facts RENAME TO away; ALTER TABLE staged RENAME TO facts; ALTER TABLE away RENAME TO staged",
			"UPDATE facts SET n = n + 1",
			"DROP TABLE facts; CREATE TABLE facts AS SELECT 7 AS n",
		} {
			s.postgres.Exec(change)
			s.refills(query)
		}
	})
	s.run("an unlogged table", func(s *streamed) {
		const query = "SELECT SUM(n) AS total FROM dbo.scratch"
		s.Direct.Exec("CREATE TABLE dbo.scratch (n int)")
		s.refills(query)
		s.postgres.Exec("ALTER TABLE scratch SET UNLOGGED")
		s.followsSnapshot(query)
		s.Direct.Exec("INSERT INTO dbo.scratch VALUES (1)")
		s.Miss(query)
		s.postgres.Exec("ALTER TABLE scratch SET LOGGED")
		s.refills(query)
	})
	s.run("a value that prints a name", func(s *streamed) {
		const query = "SELECT CAST(m AS text) AS m FROM dbo.moods"
		for _, value := range []string{"'sad'::mood", "'[sad,sad]'::span", "'mood'::regtype", "'{mood}'::regtype[]", "'mood'::named"} {
			s.postgres.Exec("CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE span AS RANGE (subtype = mood); CREATE DOMAIN named AS regtype",
				"CREATE TABLE moods AS SELECT "+value+" AS m")
			s.Warm(query)
			s.postgres.Exec("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'; ALTER TYPE mood RENAME TO temper")
			s.Miss(query)
			s.postgres.Exec("DROP TABLE moods; DROP DOMAIN named; DROP TYPE temper CASCADE")
		}
	})
	s.run("a withdrawn right", func(s *streamed) {
		login := s.bed.NewLogin(s.t, "viewer")
		s.Direct.Exec("GRANT SELECT ON dbo.sales TO viewer")
		viewer := s.bed.Session(s.t, testbed.As(login))
		viewer.Same(total)
		viewer.Hit(total)
		s.Direct.Exec("REVOKE SELECT ON dbo.sales FROM viewer")
		viewer.Fails(total)
	})
	s.run("a lagging stream", func(s *streamed) {
		s.Same(total)
		release := s.relay.Hold()
		defer release()
		s.Direct.Exec(raise)
		s.followsSnapshot(total)
		release()
		s.recovers(total)
	})
	s.run("a gap", func(s *streamed) {
		release := s.relay.Hold()
		s.Direct.Exec(raise)
		s.relay.Cut()
		release()
		s.bed.AwaitStream(s.t, 2)
		s.refills(total)
	})
	s.run("a dead proxy leaves no slot", func(s *streamed) {
		s.bed.Kill()
		testbed.Eventually(s.t, "the slot to go", func() bool {
			return s.postgres.Value("SELECT count(*) FROM pg_replication_slots WHERE slot_name LIKE 'tdscache%'") == "0"
		})
	})
}

// recovers waits until a query hits after an unrelated write. Every answer on the way is checked.
func (s *streamed) recovers(query string) {
	s.t.Helper()
	testbed.Eventually(s.t, "the stream to catch up", func() bool {
		s.Direct.Exec(auditWrite)
		return s.Same(query).Hit
	})
}

func TestChangeStreamOnPartitions(t *testing.T) {
	const query = "SELECT COUNT(*) AS n, SUM(n) AS total FROM dbo.events"
	// No partition is large enough by itself.
	s := newStreamed(t, "--min-table-rows=15")
	s.postgres.Exec(`CREATE TABLE events (n int) PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (100) PARTITION BY RANGE (n);
		CREATE TABLE teens PARTITION OF high FOR VALUES FROM (10) TO (20);
		CREATE TABLE loose AS SELECT 200 AS n;
		INSERT INTO events SELECT generate_series(0, 19)`)
	s.refills(query)
	for _, change := range []string{
		"INSERT INTO events VALUES (1)",
		"INSERT INTO teens VALUES (11)",
		"UPDATE events SET n = 12 WHERE n = 2",
		"ALTER TABLE events ATTACH PARTITION loose FOR VALUES FROM (200) TO (300)",
		"UPDATE loose SET n = n + 1",
		"TRUNCATE loose",
		"ALTER TABLE events DETACH PARTITION loose; INSERT INTO loose VALUES (250); ALTER TABLE events ATTACH PARTITION loose FOR VALUES FROM (200) TO (300)",
		"ALTER TABLE events DETACH PARTITION loose CONCURRENTLY",
	} {
		s.postgres.Exec(change)
		s.refills(query)
	}
	s.postgres.Exec("UPDATE loose SET n = n + 1")
	s.survives(query)

	s.run("an inheriting table", func(s *streamed) {
		s.postgres.Exec("CREATE TABLE old_sales () INHERITS (sales)")
		s.refills(testbed.Total)
		s.postgres.Exec("INSERT INTO old_sales SELECT * FROM ONLY sales")
		s.refills(testbed.Total)
		s.postgres.Exec("ALTER TABLE old_sales NO INHERIT sales")
		s.refills(testbed.Total)
	})
	s.run("an unlogged partition", func(s *streamed) {
		s.postgres.Exec("ALTER TABLE teens SET UNLOGGED")
		s.followsSnapshot(query)
		s.postgres.Exec("ALTER TABLE teens SET LOGGED")
	})
	s.run("a right on the parent is enough", func(s *streamed) {
		login := s.bed.NewLogin(s.t, "viewer")
		s.Direct.Exec("GRANT SELECT ON dbo.events TO viewer")
		s.refills(query)
		viewer := s.bed.Session(s.t, testbed.As(login))
		viewer.Hit(query)
		viewer.Fails("SELECT COUNT(*) FROM dbo.low")
	})
	s.run("row security", func(s *streamed) {
		s.postgres.Exec("ALTER TABLE events ENABLE ROW LEVEL SECURITY")
		s.Uncached(eligibility.RowSecurity, query)
		s.postgres.Exec("ALTER TABLE events DISABLE ROW LEVEL SECURITY")
	})
	s.run("too few rows in all", func(s *streamed) {
		s.postgres.Exec("TRUNCATE low")
		s.Uncached(eligibility.SmallTables, query)
	})
}

func TestChangeStreamFromAnotherDatabase(t *testing.T) {
	b := testbed.NewBackend(t)
	address := b.StreamRole(t)
	address.Path = "/postgres"
	b.Sample(t)
	bed := b.Bed(t, "--change-stream-file", writeFile(t, "stream", address.String()+"\r\n"))
	bed.AwaitStream(t, 1)
	s := bed.Session(t)
	s.Warm(testbed.Total)
	s.Direct.Exec(testbed.Raise)
	s.Warm(testbed.Total)
	bed.Await(t, "another server or database")
	hidesPassword(t, address, bed.Log())
}

func hidesPassword(t *testing.T, address *url.URL, texts ...string) {
	t.Helper()
	password, _ := address.User.Password()
	for _, text := range texts {
		if strings.Contains(text, password) {
			t.Errorf("the password is in:\n%s", text)
		}
	}
}

// One config file serves every command, and both logins have only the documented rights.
func TestChangeStreamAsDocumented(t *testing.T) {
	const events = "SELECT SUM(n) AS total FROM dbo.events"
	b := testbed.NewBackend(t)
	address, postgres := b.StreamRole(t), b.Postgres(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.audit (n int)")
	postgres.Exec(`CREATE UNLOGGED TABLE scratch AS SELECT generate_series(1, 20) AS n;
		CREATE TABLE events (n int) PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (100);
		INSERT INTO events SELECT generate_series(0, 19);
		ANALYZE sales, stores, audit, scratch, events`)
	monitor := documentedMonitor(t, b)
	config := writeFile(t, "tdscache.yaml", fmt.Sprintf("change-stream: %s\nmin-table-rows: 15\nlog-level: debug\n", address))
	run := func(args ...string) string {
		printed := output(t, append(args, "--config", config, "--backend", b.DSN(monitor), "--database", b.Database)...)
		hidesPassword(t, address, printed)
		return strings.Join(strings.Fields(printed), " ")
	}
	contains(t, run("check", "--watch=100ms"), "[sales] 20 change-stream", "[events] 20 change-stream", "[low] unknown change-stream", "[scratch] 20 log", "unlogged",
		`Cure: run this on PostgreSQL's port, which locks and rewrites each table: ALTER TABLE "`+b.Database+`_dbo"."scratch" SET LOGGED;`)
	contains(t, run("track", "sales"), "--change-stream")
	contains(t, run("explain", total), "Cacheable in", "dbo.sales change-stream")
	contains(t, run("explain", events), "Cacheable in", "dbo.low change-stream", "dbo.high change-stream")

	p := b.Serve(t, monitor, "--config", config)
	p.Enable(t)
	p.AwaitStream(t, 1)
	s := &streamed{Session: p.Session(t), t: t}
	for query, write := range map[string]string{total: raise, events: "INSERT INTO dbo.events VALUES (1)"} {
		s.recovers(query)
		s.Direct.Exec(testbed.Asynchronously(write))
		s.refills(query)
	}
	_, page := p.Get(t, "/api/dashboard")
	_, metrics := p.Get(t, "/metrics")
	contains(t, page, "change-stream")
	hidesPassword(t, address, p.Log(), page, metrics)
}

func TestCheckNamesTheChangeStreamAsTheCure(t *testing.T) {
	b := testbed.NewBackend(t)
	address := b.StreamRole(t)
	b.Sample(t)
	check := []string{"check", "--watch=100ms", "--backend", b.DSN(), "--database", b.Database, "--min-table-rows=0"}
	printed := output(t, check...)
	contains(t, printed, "on these 2 tables", "Cure: start the proxy with --change-stream")
	if strings.Contains(printed, "SWITCH") {
		t.Errorf("Babelfish has no SWITCH:\n%s", printed)
	}
	contains(t, output(t, append(check, "--change-stream", address.String())...), "Verdict: expect hits on every table above")

	for path, problem := range map[string]string{"/nowhere": `database "nowhere" does not exist`, "/postgres": "another server or database"} {
		address.Path = path
		printed := output(t, append(check, "--change-stream", address.String())...)
		top, rest, _ := strings.Cut(printed, "\nDatabase ")
		contains(t, top, "Problem: the change stream ", problem)
		contains(t, rest, "Cure: mend the change stream")
		hidesPassword(t, address, printed)
	}
}

// This needs no Babelfish.
func TestChangeStreamThatCannotBeUsed(t *testing.T) {
	const password = "Sesame0pen"
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	mistyped := testbed.Launch(t, "serve", "--backend", b.DSN(), "--data-dir", t.TempDir(), "--listen=127.0.0.1:0", "--http=",
		"--change-stream=postgres://u:open@"+password+"@127.0.0.1/db")
	if mistyped.ExitCode(t) == 0 || !strings.Contains(mistyped.Log(), "percent-encoded") || strings.Contains(mistyped.Log(), password) {
		t.Error("want a refusal that names the cause, and not the password")
	}

	// A likely mistake is to name the TDS port.
	stream := "--change-stream=postgres://u:" + password + "@" + b.Addr() + "/db?connect_timeout=1"
	contains(t, output(t, "check", "--watch=10ms", "--backend", b.DSN(), stream), "Problem: --change-stream is only for Babelfish")
	bed := b.Bed(t, stream)
	bed.Await(t, "the change stream is down")
	s := bed.Session(t)
	s.Warm(testbed.Total)
	s.Direct.Exec(testbed.Raise)
	s.Warm(testbed.Total)
	if strings.Contains(bed.Log(), password) {
		t.Error("the log holds the password")
	}
}

func TestStormWithChangeStream(t *testing.T) {
	b := testbed.NewBackend(t)
	storm := testbed.Storm{
		Seed: *stormSeed, Reads: *stormReads, Writes: *stormWrites, ReadsPerWrite: *stormPace,
		Source: testbed.Auto, Stream: b.StreamRelay(t), Bystander: true,
	}
	bed := b.Bed(t, storm.Prepare(t, b)...)
	bed.AwaitStream(t, 1)
	storm.Run(t, bed)
	t.Logf("the stream started %d times", strings.Count(bed.Log(), testbed.StreamStarted))
}
