package refresh

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestClientWaitsForTheRefresh(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(total)
	runs, held := b.Shim.Count(isTotal), b.Shim.HoldReply(t, isTotal)
	s.Direct.Exec(raise)
	held.Wait()
	asked := s.Go(t.Context(), total)
	time.Sleep(200 * time.Millisecond)
	held.Release()
	if got := <-asked; !got.Hit || !got.Same(s.Direct.Query(total)) || runs.Load() != 1 {
		t.Fatalf("got %v after %d runs, want a hit on the one", got, runs.Load())
	}
	b.await("the refresh to count as used", func(s stats) bool { return s.Stored == 1 && s.Used == 1 && s.Watched == 1 })
}

func TestWriteDuringARefreshIsNotMissed(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(total)
	held := b.Shim.HoldReply(t, isTotal)
	s.Direct.Exec(raise)
	held.Wait()
	s.Direct.Exec(raise)
	held.Release()
	b.awaitStored(1)
	s.Miss(total)
}

func TestLostConnectionIsTriedAgain(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(total)
	held := b.Shim.HoldReply(t, isTotal)
	s.Direct.Exec(raise)
	held.Wait()
	held.Cut()
	b.awaitStored(1)
	equal(t, "failures", b.stats().Failed, 1)
	s.Hit(total)
}

// slow takes no time while dbo.stores has 3 rows, and most of a minute once grow has run.
const (
	slow = "SELECT COUNT_BIG(*) FROM dbo.stores a, dbo.stores b, dbo.stores c, dbo.stores d WHERE a.id + b.id + c.id + d.id > 0"
	grow = "INSERT INTO dbo.stores (id, region) SELECT v, 'New' FROM GENERATE_SERIES(4, 150) AS g(v)"
)

func TestTimeout(t *testing.T) {
	backend := newBackend(t)
	warmer := backend.NewLogin(t, "warmer")
	backend.Exec(t, "GRANT SELECT ON dbo.stores TO warmer")
	b := bedOf(t, backend, &warmer, "--refresh-timeout=500ms")
	s := b.Session(t)
	s.Warm(slow)
	s.Direct.Exec(grow)
	b.expectCold("--refresh-timeout")
	// On Babelfish, this would time out behind a query that was still running.
	s.Direct.Exec("SET LOCK_TIMEOUT 1000", "TRUNCATE TABLE dbo.stores")
	equal(t, "the history's status", s.Value("SELECT TOP 1 status FROM queryinsights.exec_requests_history WHERE is_refresh = 1 ORDER BY submit_time"), "Canceled")
}

func TestGivesWayToALoad(t *testing.T) {
	b := newBed(t)
	s := b.Session(t)
	s.Warm(slow)
	lowered, runs := b.Shim.Count(testbed.Marked("SET DEADLOCK_PRIORITY LOW")), b.Shim.Count(testbed.Marked("COUNT_BIG"))
	s.Direct.Exec(grow)
	testbed.Eventually(t, "the refresh", func() bool { return runs.Load() > 0 })
	time.Sleep(600 * time.Millisecond)
	equal(t, "runs that gave way to nobody", b.stats().GaveWay, 0)
	if b.Warehouse != nil { // Its readers block nobody, so the monitor is told that one does.
		defer b.Shim.OnRequest(func(r *testbed.Request) { r.Replace("WHERE blocking_session_id = ", "WHERE blocking_session_id < ") })()
		b.await("the refresh to give way", func(s stats) bool { return s.GaveWay > 0 })
	}
	s.Direct.Exec("TRUNCATE TABLE dbo.stores")
	b.awaitStored(1)
	s.Hit(slow)
	if b.stats().GaveWay == 0 || lowered.Load() == 0 {
		t.Errorf("got %+v, and %d sessions of low priority", b.stats(), lowered.Load())
	}
}

func TestCallVoidsWhatNoSourceHasSeen(t *testing.T) {
	b := newBed(t, testbed.Traffic.Flag())
	s := b.Session(t)
	s.Warm(total)
	s.Warm(stores)
	s.Direct.Exec(raise)
	b.expectRefreshed(1, "[DBO].[Sales]")
	s.Hit(total)
	s.Hit(stores)
	b.expectRefreshed(2)
	b.expectRefreshed(0)

	post := func(body string) string {
		response, err := http.Post(b.URL+"/api/refresh", "application/json", strings.NewReader(body))
		must(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		must(t, err)
		return response.Status + " " + string(answer)
	}
	contains(t, post(`{"database": "misspelled"}`), "404", "misspelled")
	contains(t, post(`{"table": "sales"}`), "400", "unknown field")
	b.Stop(t)
	b.Start(t, "--refresh=false")
	contains(t, post(`{"database": "`+b.Database+`"}`), "409", "--refresh")
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	b := newBackend(t)
	for flag, want := range map[string]string{
		"--refresh-login=sqlserver://u:Secret1@127.0.0.1:1": "--refresh-login: it must name the server as",
		"--refresh-login=User ID=u;Password=Secret1":        "--refresh-login: it names no server",
		"--refresh-share=25":                                "such as 25%",
		"--refresh-timeout=0":                               "above zero",
		"--refresh-concurrency=1000":                        "from 1 to 64",
	} {
		p := testbed.Launch(t, "serve", "--backend", b.DSN(), "--listen=127.0.0.1:0", "--http=", "--data-dir", t.TempDir(), "--refresh", flag)
		if p.ExitCode(t) == 0 || !strings.Contains(p.Log(), want) || strings.Contains(p.Log(), "Secret1") {
			t.Errorf("%s: got %q, want %q", flag, p.Log(), want)
		}
	}
}
