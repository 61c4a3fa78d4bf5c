package refresh

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestAfterALoadAndThenNoMore(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(total)
	s.Miss(stores) // It has never hit.
	s.Direct.Exec(raise, "UPDATE dbo.stores SET region = 'West' WHERE id = 1")
	b.awaitStored(1)
	s.Hit(total)
	s.Miss(stores)

	s.Direct.Exec(raise)
	b.awaitStored(2)
	got := b.stats()
	equal(t, "used", got.Used, 1)
	equal(t, "watched", got.Watched, 0)
	// Nobody has used that one, so the backend hears nothing more, whatever changes.
	sent := b.Shim.Count(func(*testbed.Request) bool { return true })
	s.Direct.Exec(raise)
	time.Sleep(2500 * time.Millisecond)
	equal(t, "requests to the backend", sent.Load(), 0)
	s.Miss(total)

	equal(t, "refreshes in the history", s.Value(`SELECT COUNT(*) FROM queryinsights.exec_requests_history
		WHERE is_refresh = 1 AND result_cache_hit = 1 AND program_name = 'tdscache refresh' AND command = @p1`, total), "2")
	equal(t, "the clients' misses", s.Value("SELECT result_misses FROM queryinsights.result_cache_stats"), "4")
	equal(t, "the clients' runs", s.Value("SELECT number_of_runs FROM queryinsights.frequently_run_queries WHERE last_run_command = @p1", total), "4")
	_, metrics := b.Get(t, "/metrics")
	contains(t, metrics, `tdscache_refreshes_total{outcome="stored"} 2`, "tdscache_refreshes_used_total 1\n", `tdscache_proxy_requests_total{kind="refresh"} 2`)
	if got.MS <= 0 {
		t.Errorf("the refreshes took %v ms", got.MS)
	}
}

func TestAfterALoadThatReplacesTheTable(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(total)
	s.Direct.Exec("SELECT id, amount * 2 AS amount INTO dbo.staged FROM dbo.sales", "DROP TABLE dbo.sales", "EXEC sp_rename 'dbo.staged', 'sales', 'OBJECT'")
	b.awaitStored(1)
	s.Hit(total)
}

func TestAfterTheBackendsRestart(t *testing.T) {
	b := newBed(t)
	if b.Warehouse == nil {
		t.Skip("the test stands in for a restart by editing a query of SQL Server's")
	}
	s := b.Session(t)
	s.Warm(total)
	// The monitor tells a restart by the date of tempdb.
	b.Shim.OnRequest(func(r *testbed.Request) {
		if r.Monitor {
			r.Replace("t.create_date, 126", "t.create_date, 120")
		}
	})
	b.Shim.CutMonitors()
	b.awaitStored(1)
	s.Hit(total)
	contains(t, s.Value("SELECT result_cache_reason FROM queryinsights.exec_requests_history WHERE is_refresh = 1"), "backend_restarted")
}

func TestAfterMidnight(t *testing.T) {
	b := newBed(t, "--rules=extended")
	if b.Warehouse == nil {
		t.Skip("only the embedded warehouse's clock can be set")
	}
	const sold = "SELECT COUNT(*) FROM dbo.sales WHERE sold < CAST(GETUTCDATE() AS date)"
	s := b.Session(t)
	s.Warm(total)
	b.Warehouse.SetClock(time.Date(2024, time.January, 10, 23, 59, 56, 0, time.UTC))
	equal(t, "sales before the 10th", s.Warm(sold).Value(), "8")
	b.awaitStored(1)
	equal(t, "sales before the 11th", s.Hit(sold).Value(), "9")
}

func TestAfterALoadInAnotherDatabase(t *testing.T) {
	b := newBed(t, "--rules=extended")
	other := b.NewDatabase(t)
	loader := b.Connect(t, testbed.With("database", other))
	loader.Exec("CREATE TABLE dbo.rates (rate int NOT NULL)", "INSERT INTO dbo.rates (rate) VALUES (2)")
	b.Connect(t, b.Through).Exec("ALTER DATABASE " + other + " SET RESULT_SET_CACHING ON")
	query := "SELECT SUM(s.amount * r.rate) FROM dbo.sales s CROSS JOIN " + other + ".dbo.rates r"
	s := b.Session(t)
	s.Warm(query)
	loader.Exec("UPDATE dbo.rates SET rate = 3")
	b.awaitStored(1)
	s.Hit(query)
	contains(t, b.Post(t, "/api/refresh", `{"database": "`+other+`", "tables": ["rates"]}`), `"refreshed":1`)
	s.Hit(query)
}

// life leaves time for the refresh login to log in, which takes long on Babelfish.
func life(b *testbed.Backend) time.Duration {
	if b.Platform == testbed.Embedded {
		return 5 * time.Second
	}
	return 15 * time.Second
}

func TestBeforeABoundRunsOut(t *testing.T) {
	b := newBed(t)
	tolerant := fmt.Sprintf("/* tdscache:max-staleness=%v */ %s", life(b.Backend), total)
	s := b.Session(t)
	s.Warm(total)
	first := s.Hit(tolerant).Value()
	// The table never stands still, so only the bound can cause a refresh.
	testbed.Eventually(t, "a new answer", func() bool {
		time.Sleep(100 * time.Millisecond)
		s.Direct.Exec(raise)
		got := s.Query(tolerant)
		if !got.Hit {
			t.Fatalf("a tolerant reader has waited: %+v", b.stats())
		}
		return got.Value() != first
	})
	s.Direct.Exec(raise)
	s.Miss(total)
}

func TestBeforeAnEntryExpires(t *testing.T) {
	for flag, query := range map[string]string{
		"--ttl":           total,
		"--max-staleness": "SELECT COUNT(*) FROM dbo.sales WHERE sold < DATEADD(hour, -1, GETDATE())",
	} {
		t.Run(flag, func(t *testing.T) {
			backend := newBackend(t)
			b := bedOf(t, backend, nil, "--rules=extended", flag, life(backend).String())
			s := b.Session(t)
			s.Warm(query)
			for began := time.Now(); time.Since(began) < life(backend); time.Sleep(200 * time.Millisecond) {
				s.Hit(query)
			}
			s.Hit(query)
		})
	}
}

func TestAcrossTheProxysRestart(t *testing.T) {
	b := newBed(t, "--disk-size=0")
	const query, value = "SELECT SUM(amount) FROM dbo.sales WHERE note <> @p1", "a private value"
	b.Session(t).Warm(query, value)
	b.Stop(t)
	file := filepath.Join(b.DataDir, "refresh")
	sealed, err := os.ReadFile(file)
	must(t, err)
	if len(sealed) < 2*len(query) || bytes.Contains(sealed, tds.AppendText(nil, value)) || bytes.Contains(sealed, []byte("sales")) {
		t.Fatalf("the file is not sealed: %q", sealed)
	}
	b.Exec(t, raise)
	b.Start(t)
	b.awaitStored(1)
	b.Session(t).Hit(query, value)

	b.Stop(t)
	must(t, os.WriteFile(file, sealed[:len(sealed)/2], 0o600))
	b.Start(t)
	contains(t, b.Log(), "the saved queries to refresh cannot be read")
	b.Session(t).Warm(query, value)

	b.Stop(t)
	b.Start(t, "--refresh=false")
	if _, err := os.Stat(file); err == nil {
		t.Error("the values outlive --refresh")
	}
}
