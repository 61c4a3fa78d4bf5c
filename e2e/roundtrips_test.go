package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// busy is a database in which an unrelated table is written before every query.
type busy struct {
	*testbed.Bed
	t      *testing.T
	writer *testbed.Conn
}

func newBusy(t *testing.T, source testbed.Source, flags ...string) *busy {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.audit (n int)", "CREATE VIEW dbo.totals AS "+total)
	b.Install(t, source, "sales", "stores")
	streamed := b.Platform == testbed.Babelfish && source == testbed.Auto
	if streamed {
		flags = append(flags, b.StreamRelay(t).Flag())
	}
	bed := b.Bed(t, append(flags, source.Flag(), "--verify=off")...)
	if streamed {
		bed.AwaitStream(t, 1)
	}
	return &busy{bed, t, b.Connect(t)}
}

// sent writes, and then lists what reaches the backend until the query has been answered or has
// got there itself. A request that is not the query is the monitor's or a session probe.
func (b *busy) sent(c *testbed.Conn, query string) (requests string, result testbed.Result) {
	b.t.Helper()
	b.Get(b.t, "/metrics") // It waits for the checks of earlier fills.
	b.writer.Exec(auditWrite)
	var mu sync.Mutex
	var seen []string
	defer b.Shim.OnRequest(func(r *testbed.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case slices.Contains(seen, "query"):
		case r.Monitor:
			seen = append(seen, "monitor")
		case r.Contains(query):
			seen = append(seen, "query")
		default:
			seen = append(seen, "session")
		}
	})()
	result = c.Query(query)
	if want := b.writer.Query(query); !result.Same(want) {
		b.t.Fatalf("%s\nthrough the proxy: %v\ndirectly:          %v", query, result, want)
	}
	mu.Lock()
	defer mu.Unlock()
	return strings.Join(seen, " "), result
}

func (b *busy) takes(c *testbed.Conn, query, want string) {
	b.t.Helper()
	got, result := b.sent(c, query)
	if got != want || result.Hit == strings.Contains(want, "query") {
		b.t.Fatalf("%s: the backend got %q, want %q; hit: %t", query, got, want, result.Hit)
	}
}

// warm repeats a query until it takes no more than it should, since the monitor's first logins may outlast a request's wait.
func (b *busy) warm(c *testbed.Conn, query, want string) {
	b.t.Helper()
	testbed.Eventually(b.t, query+" to take "+want, func() bool {
		got, _ := b.sent(c, query)
		if got != want {
			b.t.Logf("%s took %q", query, got)
		}
		return got == want
	})
}

func TestRoundTripsOnABusyDatabase(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Tracking, testbed.VersionTable} {
		t.Run(string(source), func(t *testing.T) {
			b := newBusy(t, source)
			c := b.Connect(t, b.Through)
			for _, query := range []string{total, "SELECT * FROM dbo.totals"} {
				b.warm(c, query, "monitor")
				for range 3 {
					b.takes(c, query, "monitor")
					b.writer.Exec(source.Announce(raise, "sales"))
					b.takes(c, query, "monitor query")
				}
			}
			// What a reset restores is asked once.
			c.Recycle()
			b.warm(c, total, "monitor")
			c.Recycle()
			b.takes(c, total+" WHERE id > 1", "monitor query")
			c.Recycle()
			b.takes(c, total+" WHERE id > 1", "monitor")

			b.warm(c, total, "monitor")
			b.takes(b.Connect(t, b.Through), total, "session monitor")
			b.takes(b.Connect(t, b.Through), total, "monitor")
			// A session that has only borrowed its facts is asked for them before it stores anything.
			b.takes(b.Connect(t, b.Through), total+" WHERE id > 2", "monitor session query")
		})
	}
}

func TestASmallTableCostsNoRoundTrip(t *testing.T) {
	b := newBusy(t, testbed.Auto, "--min-table-rows=10")
	c := b.Connect(t, b.Through)
	b.warm(c, total, "monitor")
	b.warm(c, stores, "query")
	// The looks in the background are the monitor's, and may come first.
	sessions := b.Shim.Count(func(r *testbed.Request) bool { return !r.Monitor })
	hold := b.Shim.HoldRequest(t, testbed.FromMonitor)
	for _, conn := range []*testbed.Conn{c, b.Connect(t, b.Through)} {
		equal(t, "a hit", conn.Query(stores).Hit, false)
	}
	equal(t, "the requests in users' sessions", sessions.Load(), 2)
	hold.Release()
	b.warm(c, total, "monitor")
	equal(t, "session probes after queries on a small table", sessions.Load(), 2)

	b.Exec(t, "INSERT INTO dbo.stores (id, region) SELECT id + 3, 'New' FROM dbo.sales")
	b.warm(c, stores, "monitor")
}

func TestAFillIsCheckedAfterItsReply(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	s.Warm(stores)
	query := bed.Shim.HoldReply(t, testbed.Marked("AS total"))
	answer := s.Go(t.Context(), total)
	query.Wait()
	check := bed.Shim.HoldRequest(t, testbed.FromMonitor)
	query.Release()
	check.Wait()
	if got := <-answer; got.Hit || !got.Same(s.Direct.Query(total)) {
		t.Fatalf("got %v", got)
	}
	check.Release()
	s.Hit(total)
}

func TestAQueryWhoseTablesAlwaysChangeIsPaused(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Warm(total)
	testbed.Eventually(t, "the pause", func() bool {
		s.Direct.Exec(raise)
		s.Miss(total)
		return strings.HasPrefix(s.History().Reason, eligibility.Paused.String())
	})
	s.Warm(stores)
	testbed.Eventually(t, "a hit once the table stands still", func() bool { return s.Same(total).Hit })
}

func TestQueriesThatNeverRepeatArePaused(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	s := b.Bed(t).Session(t)
	lookup := func(n int) string { return fmt.Sprintf("SELECT amount FROM dbo.sales WHERE id = %d", n) }
	for n := range 1500 {
		s.Query(lookup(n))
	}
	s.Miss(lookup(2000))
	s.Recorded(testbed.NotApplicable, eligibility.Paused)
	s.Warm(total)
	s.Warm(lookup(2000))
	s.Warm(lookup(2001))
}

// together sends a query on each connection, and holds the first at the backend until ready returns.
func together(t *testing.T, bed *testbed.Bed, conns []*testbed.Conn, query string, ready func()) (hits int) {
	t.Helper()
	first := bed.Shim.HoldRequest(t, testbed.Marked(query))
	answers := []<-chan testbed.Result{conns[0].Go(t.Context(), query)}
	first.Wait()
	for _, c := range conns[1:] {
		answers = append(answers, c.Go(t.Context(), query))
	}
	ready()
	first.Release()
	want := bed.Connect(t).Query(query)
	for _, answer := range answers {
		got := <-answer
		if !got.Same(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if got.Hit {
			hits++
		}
	}
	return hits
}

func TestNobodyWaitsForAResultThatIsNotStored(t *testing.T) {
	bed := testbed.New(t, "--max-result-rows=2")
	bed.Session(t).Uncached(eligibility.TooManyRows, stores)
	conns := []*testbed.Conn{bed.Connect(t, bed.Through), bed.Connect(t, bed.Through), bed.Connect(t, bed.Through)}
	runs := bed.Shim.Count(testbed.Marked(stores))
	hits := together(t, bed, conns, stores, func() {
		testbed.Eventually(t, "the others to run it beside the first", func() bool { return runs.Load() == 3 })
	})
	equal(t, "hits", hits, 0)
}

func TestATransactionWithoutLocksWaitsForAFill(t *testing.T) {
	bed := testbed.New(t, "--rules=extended")
	var conns []*testbed.Conn
	for range 3 {
		c := bed.Connect(t, bed.Through)
		c.Query(stores)
		c.Exec("BEGIN TRAN", "COMMIT", "BEGIN TRAN")
		conns = append(conns, c)
	}
	runs := bed.Shim.Count(testbed.Marked(total))
	hits := together(t, bed, conns, total, func() {
		// A later request's hit shows that the monitor has had time for the earlier ones.
		bed.Session(t).Same(stores)
	})
	equal(t, "runs and hits", [2]int{int(runs.Load()), hits}, [2]int{1, 2})

	holder := conns[1]
	holder.Exec("UPDATE dbo.stores SET region = region WHERE id = 1")
	equal(t, "a hit after a write", holder.Query(total).Hit, false)
}
