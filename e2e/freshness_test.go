package e2e

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

var (
	stormSeed  = flag.Uint64("storm.seed", 1, "seed of TestStorm")
	stormPace  = flag.Int64("storm.pace", 0, "reads for each write of one writer in TestStorm")
	stormReads = flag.Int64("storm.reads", 4000, "reads in each case of TestStorm")

	stormWrites = flag.Int64("storm.writes", 0, "the fewest writes in each case of TestStorm")
)

// unaided sources need no help from the writer.
var unaided = []testbed.Source{testbed.Auto, testbed.Log, testbed.Tracking, testbed.IndexCounts}

func TestEverySourceSeesEveryChange(t *testing.T) {
	eachSource(t, testbed.Sources, func(t *testing.T, bed *testbed.Bed, source testbed.Source) {
		s := bed.Session(t)
		s.Exec("CREATE VIEW dbo.inner_view AS SELECT id, amount FROM dbo.sales", "CREATE VIEW dbo.outer_view AS SELECT id, amount FROM dbo.inner_view")
		writers := []*testbed.Conn{s.Conn, s.Direct}
		if source == testbed.Traffic {
			writers = writers[:1]
		}
		const insert = "INSERT INTO dbo.sales (id, store_id, amount, sold) VALUES (1, 1, 5, '20240301')"
		for _, query := range []string{total, "SELECT SUM(amount) AS total FROM dbo.outer_view"} {
			for _, writer := range writers {
				for _, write := range []string{raise, "DELETE FROM dbo.sales WHERE id = 1", insert, "TRUNCATE TABLE dbo.sales", insert} {
					changes(t, s, query, func() { writer.Exec(source.Announce(write, "sales")) })
				}
			}
		}
	})
}

func TestHistorySaysThatTheTablesChanged(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Warm(total)
	s.Direct.Exec(raise)
	s.Miss(total)
	s.Recorded(testbed.Created, eligibility.TablesChanged)
}

func TestUnrelatedWriteKeepsTheHit(t *testing.T) {
	const rename = "UPDATE dbo.stores SET region = 'West' WHERE id = 1"
	perTable := []testbed.Source{testbed.Tracking, testbed.IndexCounts, testbed.VersionTable, testbed.Traffic}
	eachSource(t, perTable, func(t *testing.T, bed *testbed.Bed, source testbed.Source) {
		s := bed.Session(t)
		s.Warm(total)
		changes(t, s, stores, func() { s.Exec(source.Announce(rename, "stores")) })
		s.Hit(total)
	})
	t.Run("auto with tracked tables", func(t *testing.T) {
		bed := testbed.New(t)
		bed.Install(t, testbed.Tracking, "sales")
		s := bed.Session(t)
		s.Warm(total)
		changes(t, s, stores, func() { s.Direct.Exec(rename) })
		s.Hit(total)
	})
}

func TestSourceThatDoesNotCoverATable(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Tracking, testbed.VersionTable} {
		t.Run(string(source), func(t *testing.T) {
			bed := testbed.New(t, source.Flag())
			bed.Install(t, source, "stores")
			s := bed.Session(t)
			contains(t, s.Uncached(eligibility.NoChangeSource, total).Reason, "sales")
			s.Warm(stores)
		})
	}
}

func TestDefinitionChangesAreMisses(t *testing.T) {
	const viewed = "SELECT SUM(amount) AS total FROM dbo.v"
	eachSource(t, unaided, func(t *testing.T, bed *testbed.Bed, _ testbed.Source) {
		s := bed.Session(t)
		s.Direct.Exec("CREATE VIEW dbo.v AS SELECT amount FROM dbo.sales")
		changes(t, s, viewed, func() {
			s.Direct.Exec("DROP VIEW dbo.v", "CREATE VIEW dbo.v AS SELECT amount FROM dbo.sales WHERE id > 5")
		})
		changes(t, s, "SELECT * FROM dbo.stores WHERE id = 1", func() { s.Direct.Exec("ALTER TABLE dbo.stores ADD size int NULL") })
		t.Run("ALTER VIEW", func(t *testing.T) {
			bed.Need(t, testbed.AlterView)
			s := s.For(t)
			changes(t, s, viewed, func() { s.Direct.Exec("ALTER VIEW dbo.v AS SELECT amount FROM dbo.sales WHERE id > 9") })
		})
	})
}

func TestRecreatedAndShadowingTables(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		admin := bed.Session(t)
		changes(t, admin, stores, func() {
			admin.Exec("DROP TABLE dbo.stores", "CREATE TABLE dbo.stores (id int NOT NULL, region varchar(20) NOT NULL)")
		})

		if bed.Platform == testbed.Babelfish {
			return // a name is not looked for in dbo after a user's own schema, so nothing can shadow it
		}
		ann := reader(t, bed.Backend, "ann", "dbo.sales")
		admin.Exec("CREATE SCHEMA own", "ALTER USER ann WITH DEFAULT_SCHEMA = own")
		changes(t, bed.Session(t, ann), "SELECT COUNT(*) AS n FROM sales", func() {
			admin.Exec("CREATE TABLE own.sales (id int NOT NULL)", "GRANT SELECT ON own.sales TO ann")
		})
	})
}

// A probe that was sent before a request arrived cannot confirm it.
func TestHitWaitsForAProbeThatStartedAfterIt(t *testing.T) {
	bed := testbed.New(t)
	early, late := bed.Session(t), bed.Session(t)
	early.Warm(total)
	late.Hit(total)

	probe := bed.Shim.HoldReply(t, testbed.FromMonitor)
	first := early.Go(t.Context(), total)
	probe.Wait()
	late.Direct.Exec(raise)
	second := late.Go(t.Context(), total)
	letItArrive()
	probe.Release()
	must(t, (<-first).Err)
	if got, want := <-second, late.Direct.Query(total); !got.Same(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	late.Same(total)
	late.Hit(total)
}

// letItArrive gives a request time to reach a wait inside the proxy, which shows
// nothing outside. Too short a time weakens a test, and cannot fail it.
func letItArrive() { time.Sleep(100 * time.Millisecond) }

// The log has its commit record, and will not move again, while readers still see the old rows.
func TestFillBetweenCommitRecordAndVisibility(t *testing.T) {
	for _, source := range unaided {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewEmbedded(t)
			b.Sample(t)
			b.Install(t, source, "sales")
			s, writer := b.Bed(t, source.Flag()).Session(t), b.Connect(t)
			old := s.Warm(total)

			ctx, makeVisible := context.WithCancel(t.Context())
			logged := make(chan struct{})
			b.Warehouse.OnCommit(func() {
				close(logged)
				<-ctx.Done()
			})
			write := writer.Go(t.Context(), raise)
			<-logged
			equal(t, "the total before the commit shows", s.Same(total).Value(), old.Value())
			makeVisible()
			must(t, (<-write).Err)
			s.Warm(total)
		})
	}
}

func TestMaxStaleness(t *testing.T) {
	t.Run("hits cost the backend nothing", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		s := bed.Session(t)
		old := s.Warm(total)
		s.Direct.Exec(raise)
		requests := bed.Shim.Count(func(*testbed.Request) bool { return true })
		for range 20 {
			if got := s.Query(total); !got.Hit || !got.Same(old) {
				t.Fatalf("got %v, want a hit on %v", got, old)
			}
		}
		equal(t, "requests at the backend", requests.Load(), 0)
	})
	t.Run("nor do those of a pool, which resets before each", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		s := bed.Session(t)
		const query = total + " WHERE id > @p1"
		s.Recycle()
		want := s.Warm(query, 0)
		requests := bed.Shim.Count(func(*testbed.Request) bool { return true })
		for range 20 {
			s.Recycle()
			if got := s.Query(query, 0); !got.Hit || !got.Same(want) {
				t.Fatalf("got %v, want a hit on %v", got, want)
			}
		}
		equal(t, "requests at the backend", requests.Load(), 0)
	})
	t.Run("a write through the proxy shows at once", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		changes(t, bed.Session(t), total, func() { bed.Session(t).Exec(raise) })
	})
	const bound = 300 * time.Millisecond
	t.Run("a write around it shows within the bound", func(t *testing.T) {
		s := testbed.New(t, "--max-staleness", bound.String()).Session(t)
		changes(t, s, total, func() {
			s.Direct.Exec(raise)
			time.Sleep(bound)
		})
	})
	t.Run("hits stop when probing stalls", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", bound.String())
		s := bed.Session(t)
		s.Warm(total)
		bed.Shim.HoldRequest(t, testbed.FromMonitor)
		time.Sleep(bound)
		s.Miss(total)
		s.Recorded(testbed.NotApplicable, eligibility.ProbeFailed)
	})
}

func TestBrokenMonitorFailsNoQuery(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	s.Warm(total)
	mend := bed.Shim.OnRequest(func(r *testbed.Request) {
		if r.Monitor {
			r.Cut()
		}
	})
	s.Direct.Exec(raise)
	s.Uncached(eligibility.ProbeFailed, total)
	mend()
	eventuallyHits(t, s, total)
}

// eventuallyHits waits for a hit, where the monitor is reconnecting, entries are short-lived or a refusal is remembered.
func eventuallyHits(t *testing.T, s *testbed.Session, query string) {
	t.Helper()
	testbed.Eventually(t, "a hit", func() bool { return s.Same(query).Hit })
}

// The second server is given the same history but for one value, so its counters come back to the same place.
func TestBackendRestartVoidsEverything(t *testing.T) {
	for _, source := range testbed.Sources {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewEmbedded(t)
			load := func(amount int) {
				b.Sample(t)
				b.Install(t, source, "sales")
				b.Exec(t, fmt.Sprintf("UPDATE dbo.sales SET amount = %d WHERE id = 1", amount))
			}
			load(1)
			bed := b.Bed(t, source.Flag())
			before := bed.Session(t)
			before.Warm(total)

			b.Reincarnate(t)
			load(2)
			if got := before.Run(total); got.Err == nil {
				t.Errorf("a session outlived its server: %v", got)
			}
			after := bed.Session(t)
			after.Miss(total)
			eventuallyHits(t, after, total)
		})
	}
}

func TestStorm(t *testing.T) {
	run := func(name string, storm testbed.Storm, proxies int) {
		t.Run(name, func(t *testing.T) {
			storm.Seed, storm.Reads, storm.Writes, storm.ReadsPerWrite = *stormSeed, *stormReads, *stormWrites, *stormPace
			b := testbed.NewBackend(t)
			flags := storm.Prepare(t, b)
			var beds []*testbed.Bed
			for range proxies {
				beds = append(beds, b.Bed(t, flags...))
			}
			storm.Run(t, beds...)
		})
	}
	for _, source := range testbed.Sources {
		run(string(source), testbed.Storm{Source: source}, 1)
	}
	run("unrelated writes", testbed.Storm{Source: testbed.Tracking, Bystander: true}, 1)
	run("counters beside unrelated writes", testbed.Storm{Source: testbed.IndexCounts, Bystander: true}, 1)
	run("bounded", testbed.Storm{Source: testbed.Auto, MaxStaleness: 30 * time.Millisecond}, 1)
	run("two proxies", testbed.Storm{Source: testbed.Auto}, 2)
}
