//go:build unix

package fleet

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestOneServer(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 3)
	f.isOneCache(t)
	f.nodes[0].Session(t).Exec("DBCC DROPRESULTSETCACHE")
	r.awaitResults(0)
	for _, node := range f.nodes {
		awaitFiles(t, node.DataDir, 0)
	}
}

// isOneCache checks what every kind of Redis must give.
func (f *fleet) isOneCache(t *testing.T) {
	t.Helper()
	s := f.sessions(t)
	shared := func(filler int) {
		t.Helper()
		s[filler].Miss(testbed.Total)
		for _, other := range s {
			other.Hit(testbed.Total)
		}
	}
	shared(0)
	s[0].Direct.Exec(testbed.Raise)
	shared(1)
	equal(t, "messages", fmt.Sprint(s[0].Query("DBCC DROPRESULTSETCACHE").Messages), "[]")
	shared(2)
	f.nodes[1].Post(t, "/api/invalidate", f.voidSales())
	shared(0)
	s[2].Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF")
	s[0].Miss(testbed.Total)
	s[0].Miss(testbed.Total)
	s[1].Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
	shared(2)
	for n := range 20 { // which spread over a Cluster's servers
		s[n%3].Miss(numbered(n))
		s[(n+1)%3].Hit(numbered(n))
	}
}

func (f *fleet) voidSales() string {
	return `{"database": "` + f.Database + `", "tables": ["dbo.sales"]}`
}

// awaitClaims waits until the nodes have asked Redis n more times who runs a query.
func (r *redisServer) awaitClaims(n int) {
	r.do("CONFIG", "RESETSTAT")
	testbed.Eventually(r.t, "the nodes to wait", func() bool {
		var calls int
		_, _ = fmt.Sscanf(r.InfoMap(r.t.Context(), "commandstats").Item("Commandstats", "cmdstat_hmget"), "calls=%d", &calls)
		return calls >= n
	})
}

func TestAColdQueryRunsOnce(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 3)
	var conns []*testbed.Conn
	for i := range 9 {
		conns = append(conns, f.Connect(t, f.nodes[i%3].Through))
	}
	// start holds the query of the first node at the backend, until all wait for it.
	start := func(alias string, conns []*testbed.Conn) (hold *testbed.Hold, replies []<-chan testbed.Result) {
		hold = f.shim.HoldRequest(t, testbed.Marked(alias))
		for _, c := range conns {
			replies = append(replies, c.Go(t.Context(), "SELECT COUNT(*) AS "+alias+" FROM dbo.sales"))
			hold.Wait()
		}
		r.awaitClaims(30)
		return hold, replies
	}
	expect := func(replies []<-chan testbed.Result, wantHits int) error {
		var hits int
		for _, reply := range replies {
			result := <-reply
			if equal(t, "answer", result.Value(), "20"); result.Hit {
				hits++
			}
		}
		if hits != wantHits {
			return fmt.Errorf("%d hits, want %d", hits, wantHits)
		}
		return nil
	}

	attempt := 0
	must(t, f.Quietly(func() error {
		attempt++
		alias := fmt.Sprint("cold", attempt)
		runs := f.shim.Count(testbed.Marked(alias))
		hold, replies := start(alias, conns)
		hold.Release()
		if err := expect(replies, 8); err != nil {
			return err
		}
		equal(t, "runs", runs.Load(), 1)
		return nil
	}))

	hold, _ := start("orphan", conns[:2])
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := conns[2].Go(ctx, "SELECT COUNT(*) AS orphan FROM dbo.sales")
	r.awaitClaims(20)
	if cancel(); (<-cancelled).Err == nil {
		t.Error("a cancelled wait gave an answer")
	}
	equal(t, "the session after the cancel", conns[2].Value("SELECT 1"), "1")

	waiters := []<-chan testbed.Result{conns[2].Go(t.Context(), "SELECT COUNT(*) AS orphan FROM dbo.sales")}
	runs := f.shim.Count(testbed.Marked("orphan"))
	f.nodes[0].Kill()
	_ = expect(waiters, 0) // either of the two survivors takes over
	equal(t, "runs after the leader's death", runs.Load(), 1)
	hold.Release()
}

func TestTheViewsShowTheWholeFleet(t *testing.T) {
	f := newFleet(t, newRedis(t).url(), 3)
	ann := f.NewLogin(t, "ann")
	s := f.sessions(t)
	s[0].Miss(testbed.Stores)
	s[1].Hit(testbed.Stores)
	s[2].Hit(testbed.Stores)
	asAnn := f.Connect(t, f.nodes[0].Through, testbed.As(ann))
	for query, want := range map[string]string{
		"SELECT node, result_cache_hit FROM queryinsights.exec_requests_history WHERE command = @p1 ORDER BY submit_time": "[[node0 1] [node1 2] [node2 2]]",
		"SELECT node, tier FROM queryinsights.result_cache_entries WHERE command = @p1 ORDER BY node":                     "[[node0 memory] [node1 memory] [node2 memory]]",
		"SELECT number_of_runs FROM queryinsights.frequently_run_queries WHERE last_run_command = @p1":                    "[[3]]",
	} {
		equal(t, query, fmt.Sprint(s[1].Query(query, testbed.Stores).Rows()), want)
		equal(t, "another login's rows", len(asAnn.Query(query, testbed.Stores).Rows()), 0)
	}
	equal(t, "open sessions", fmt.Sprint(s[2].Query(`SELECT node FROM queryinsights.exec_sessions_history
		WHERE program_name LIKE 'testbed%' AND session_end_time < '19500101' ORDER BY node`).Rows()), "[[node0] [node1] [node2]]")
	equal(t, "hits from Redis", sum(s[0], "redis_hits"), "2")

	f.nodes[0].Stop(t)
	f.nodes[0].Start(t)
	f.awaitWhole(t)
	equal(t, "rows from before a restart", s[2].Value("SELECT COUNT(*) FROM queryinsights.exec_requests_history WHERE command = @p1", testbed.Stores), "3")
}

func TestRedisHoldsNothingReadableAndIsNotTrusted(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 2, "--disk-size=0")
	s := f.sessions(t)
	s[0].Miss(testbed.Stores)
	s[0].Miss(testbed.Total)
	keys := r.awaitResults(2)
	r.do("CONFIG", "SET", "rdbcompression", "no")
	for _, key := range r.Keys(t.Context(), "*").Val() {
		assertSealed(t, []byte(key+r.Dump(t.Context(), key).Val()))
	}
	first, second := r.HGet(t.Context(), keys[0], "sealed").Val(), r.HGet(t.Context(), keys[1], "sealed").Val()
	r.do("HSET", keys[0], "sealed", second)
	r.do("HSET", keys[1], "sealed", first)
	s[1].Warm(testbed.Stores)
	s[1].Warm(testbed.Total)
	contains(t, f.nodes[1].Log(), "something in Redis cannot be read")
}

func TestStrangersOnOneRedis(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 2)
	stranger := f.node(t, "another secret altogether")
	stranger.Enable(t)
	s := f.sessions(t)
	s[0].Miss(testbed.Total)
	stranger.Session(t).Warm(testbed.Total)
	s[1].Hit(testbed.Total)
	stranger.Await(t, "every node needs the same --secret-file")

	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Exec(t, testbed.Raise)
	other := fleetOf(t, b, r.url(), 1).sessions(t)[0]
	other.Warm(testbed.Total)
	equal(t, "the other backend's nodes", sum(other, "fleet_nodes"), "1")
}

func post(t *testing.T, url, body string) (int, string) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(answer)
}

func TestAnOutageCostsOnlyMissesAndLosesNoChange(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 2)
	s := f.sessions(t)
	s[0].Miss(testbed.Total)
	s[1].Hit(testbed.Total)
	r.do("SAVE")
	r.kill()

	s[0].Warm(testbed.Stores)
	s[1].Warm(testbed.Stores)
	code, answer := post(t, f.nodes[0].URL+"/api/invalidate", f.voidSales())
	equal(t, "status", code, http.StatusServiceUnavailable)
	contains(t, answer, "other nodes may not have it yet")
	contains(t, answer, "Redis is down")
	contains(t, fmt.Sprint(s[0].Query("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON").Messages), "other nodes may not have it yet")
	s[1].Hit(testbed.Total)

	r.start() // as it was before the invalidation
	testbed.Eventually(t, "the invalidation to arrive", func() bool { return !s[1].Same(testbed.Total).Hit })
	f.awaitWhole(t)
	s[0].Miss(numbered(1))
	s[1].Hit(numbered(1))

	r.do("FLUSHALL")
	testbed.Eventually(t, "the settings to be put back", func() bool { return len(r.Keys(t.Context(), "*:settings").Val()) == 1 })
	f.node(t, secret).Session(t).Warm(testbed.Total)
	for _, node := range f.nodes {
		equal(t, "warnings of the outage", strings.Count(node.Log(), "Redis cannot be reached"), 1)
		equal(t, "the password in the log", strings.Contains(node.Log(), redisPassword), false)
	}
}

func TestAStalledNodeIsNamed(t *testing.T) {
	f := newFleet(t, newRedis(t).url(), 2)
	s := f.nodes[1].Session(t)
	s.Warm(testbed.Total)
	resume := pause(t, f.nodes[1].PID())
	history := make(chan testbed.Result)
	go func(c *testbed.Conn) { history <- c.Run("SELECT node FROM queryinsights.result_cache_stats") }(f.Connect(t, f.nodes[0].Through))
	code, answer := post(t, f.nodes[0].URL+"/api/invalidate", f.voidSales())
	partial := <-history
	resume()
	equal(t, "nodes in the view", fmt.Sprint(partial.Rows()), "[[node0]]")
	contains(t, fmt.Sprint(partial.Messages), "some nodes of the fleet did not answer")
	equal(t, "status", code, http.StatusServiceUnavailable)
	contains(t, answer, "no answer from node1")
	testbed.Eventually(t, "the invalidation to arrive", func() bool { return !s.Same(testbed.Total).Hit })
}

func TestARedisOutOfMemoryStillCarriesCommands(t *testing.T) {
	r := newRedis(t)
	f := newFleet(t, r.url(), 2)
	r.do("CONFIG", "SET", "maxmemory", "100000")
	s := f.sessions(t)
	s[0].Warm(testbed.Total)
	s[1].Warm(testbed.Total)
	f.nodes[0].Post(t, "/api/invalidate", f.voidSales())
	s[1].Warm(testbed.Total)
}

// A Redis user has no channels unless they are granted.
func TestSettingsSpreadWithoutChannels(t *testing.T) {
	r := newRedis(t, "user cache on >secret ~* +@all resetchannels")
	b := testbed.NewBackend(t)
	b.Sample(t)
	f := &fleet{Backend: b, shim: testbed.NewShim(t, b.Addr()), url: "redis://cache:secret@" + r.addr()}
	first, second := f.node(t, secret), f.node(t, secret)
	first.Enable(t)
	first.Session(t).Warm(testbed.Total)
	s := second.Session(t)
	testbed.Eventually(t, "the setting to arrive", func() bool { return s.Same(testbed.Total).Hit })
	second.Await(t, "Redis refuses a command")
}

func TestRefusedStarts(t *testing.T) {
	b, r := testbed.NewEmbedded(t), newRedis(t)
	secretFile := "--secret-file=" + writeFile(t, secret)
	for want, flags := range map[string][]string{
		"tdscache: --changes proxy sees only": {secretFile, "--changes=proxy"},
		"database dw: --changes proxy":        {secretFile, "--config", writeFile(t, "databases:\n  dw:\n    changes: proxy\n")},
		"--redis needs --secret-file":         nil,
		"a secret has 16 to":                  {"--secret-file", writeFile(t, "short\n")},
		"percent-encode":                      {secretFile, "--redis=redis://:a/" + redisPassword + "@" + r.addr()},
		"a share of the volume such as 50%":   {"--disk-size=150%"},
	} {
		log := run(t, 1, append([]string{"serve", "--backend", b.DSN(), "--listen=127.0.0.1:0", "--http=", "--data-dir", t.TempDir(), "--redis", r.url()}, flags...)...)
		contains(t, log, want)
		equal(t, "the password in "+log, strings.Contains(log, redisPassword), false)
	}
}
