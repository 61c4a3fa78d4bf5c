package policies_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func hangUp(t *testing.T, p *testbed.Proxy, logged string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGHUP")
	}
	before := strings.Count(p.Log(), logged)
	process, err := os.FindProcess(p.PID())
	check(t, err)
	check(t, process.Signal(syscall.SIGHUP))
	testbed.Eventually(t, logged, func() bool { return strings.Count(p.Log(), logged) > before })
}

// postReload takes pairs of a header's name and value.
func postReload(t *testing.T, p *testbed.Proxy, headers ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL+"/api/reload", nil)
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func TestSIGHUPKeepsSessionsAndEntries(t *testing.T) {
	s := newSite(t, "")
	dashboard, working := s.Session(t, app("dashboard")), s.Connect(t, s.Through)
	working.Exec("CREATE TABLE #mine (n int)", "INSERT INTO #mine (n) VALUES (7)")
	before := dashboard.Warm(total)

	s.save(t, tolerantDashboards)
	hangUp(t, s.Proxy, `reloaded" changed=policies`)
	dashboard.Hit(total)
	dashboard.Direct.Exec(raise)
	staleHit(t, dashboard, before, total)

	// The session's remembered plan and the entry's confirmation must not outlive the bound.
	s.save(t, "")
	hangUp(t, s.Proxy, `reloaded" changed=policies`)
	dashboard.Warm(total)
	expect(t, "the other session's table", working.Value("SELECT n FROM #mine"), "7")
}

func TestABadFileChangesNothing(t *testing.T) {
	s := newSite(t, tolerantDashboards)
	dashboard := s.Session(t, app("dashboard"))
	s.save(t, "exclude-applications: dashboard\npolicies:\n  - application: dashboard*\n    max-staleness: soon\n")
	mentions(t, postReload(t, s.Proxy), "422 ", "nothing has changed", "tdscache.yaml", "line 4", "max-staleness")
	s.tolerates(t, dashboard, total)
	check(t, os.Remove(s.path))
	hangUp(t, s.Proxy, "the reload has changed nothing")
	s.tolerates(t, dashboard, total)
	expect(t, "the file as it was", s.reload(t, tolerantDashboards), `{"changed":[],"needs_restart":[]}`)
}

func TestAReloadListsWhatNeedsARestart(t *testing.T) {
	const secret = "a-password-of-the-certificate"
	s := newSite(t, "", "--ttl=1h")
	reader := s.Session(t, app("etl"))
	reader.Warm(total)
	const edited = "memory-size: 1GiB\ntls-password: " + secret + "\nttl: 1ms\nexclude-logins: []\nexclude-applications: [etl]\nlog-level: warn\n"
	expect(t, "the answer", s.reload(t, edited), `{"changed":["exclude-applications","log-level"],"needs_restart":["memory-size","tls-password"]}`)
	expect(t, "the next answer", s.reload(t, edited), `{"changed":[],"needs_restart":["memory-size","tls-password"]}`)
	s.Await(t, `need a restart" settings=memory-size,tls-password`)
	reader.Uncached(eligibility.Excluded, total)
	if log := s.Log(); strings.Contains(log, secret) || strings.Contains(log, "level=INFO msg=\"the config file") {
		t.Errorf("the log has the secret, or is not at its new level:\n%s", log)
	}

	s.Post(t, "/api/bypass", `{"bypass": true}`)
	expect(t, "the file as it was", s.reload(t, ""), `{"changed":["exclude-applications","log-level"],"needs_restart":[]}`)
	reader.Uncached(eligibility.BypassSwitch, total)
}

func TestAReloadHasTheAPIsGuards(t *testing.T) {
	const token = "0123456789abcdef"
	s := newSite(t, "", "--http-token", token)
	reader := s.Session(t)
	reader.Warm(total)
	s.save(t, "policies:\n  - cache: false\n")
	mentions(t, postReload(t, s.Proxy), "401 ")
	mentions(t, postReload(t, s.Proxy, "Authorization", "Bearer "+token, "Sec-Fetch-Site", "cross-site"), "403 ")
	reader.Hit(total)
	mentions(t, postReload(t, s.Proxy, "Authorization", "Bearer "+token), "200 ")
	reader.Uncached(eligibility.DatabaseOff, total)
}

func TestAReloadWithoutAFileSaysSo(t *testing.T) {
	p, backend := testbed.Demo(t, "--sales-rows=1")
	client := backend.Connect(t, p.Through)
	mentions(t, postReload(t, p), "422 ", "without --config")
	hangUp(t, p, "without --config")
	expect(t, "the session", client.Value("SELECT 1"), "1")
}

// Each file is in force while rows are written around the proxy. No session may fail, and
// a strict reader may never see less than was committed before it asked.
func TestReloadsUnderTraffic(t *testing.T) {
	const query = "SELECT CAST(amount AS int) AS amount FROM dbo.sales WHERE id = 1"
	s := newSite(t, "")
	writer := s.Connect(t)
	var committed, strictHits, staleHits, answers atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, name := range []string{"dashboard", "dashboard", "ledger", "ledger"} {
		reader := s.Connect(t, s.Through, app(name))
		readers.Go(func() {
			for ctx.Err() == nil {
				floor, got := committed.Load(), reader.Run(query)
				amount, err := strconv.ParseInt(got.Value(), 10, 64)
				switch stale := amount < floor; {
				case got.Err != nil || err != nil || stale && name == "ledger":
					t.Errorf("%s: got %v after %d was committed", name, got, floor)
					stop()
				case stale:
					staleHits.Add(1)
				case got.Hit && name == "ledger":
					strictHits.Add(1)
				}
				answers.Add(1)
			}
		})
	}
	awaitAnswers := func() {
		enough := answers.Load() + 20
		testbed.Eventually(t, "the readers", func() bool { return answers.Load() >= enough || t.Failed() })
	}
	files := []string{
		tolerantDashboards,
		tolerantDashboards + "rules: extended\nttl: 1h\n",
		"databases:\n  $DB:\n    cache: false\n",
		tolerantDashboards + "changes: log\n",
		"observe: true\n",
		tolerantDashboards + "  - table: sales\n    max-result-size: 1GiB\n",
		"",
	}
	for i := range 2 * len(files) {
		s.reload(t, files[i%len(files)])
		for range 2 {
			awaitAnswers()
			writer.Exec(raise)
			committed.Store(max(committed.Load(), 10) + 1)
		}
	}
	if strictHits.Load() == 0 || staleHits.Load() == 0 {
		t.Errorf("%d strict hits and %d stale ones, in %d answers", strictHits.Load(), staleHits.Load(), answers.Load())
	}
}
