package wire

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

var readOnlyIntent = tdstest.Options{EditLogin: func(l *tds.Login7) { l.TypeFlags |= 0x20 }}

// disguise puts a shim before an embedded warehouse, which replaces each text in a request by the next.
func disguise(t *testing.T, b *testbed.Backend, texts ...string) *testbed.Shim {
	shim := testbed.NewShim(t, b.Addr())
	shim.OnRequest(func(r *testbed.Request) { replaceAll(r, texts...) })
	return shim
}

func replaceAll(r *testbed.Request, texts ...string) {
	for i := 0; i < len(texts); i += 2 {
		for _, quote := range []string{"'", "''"} { // A session probe is itself in quotes.
			old, replacement := strings.ReplaceAll(texts[i], "'", quote), strings.ReplaceAll(texts[i+1], "'", quote)
			r.Replace(old, fmt.Sprintf("%-*s", len(old), replacement))
		}
	}
}

const updateability, logEnd = "DATABASEPROPERTYEX(DB_NAME(), 'Updateability')", "(SELECT log_end_lsn FROM sys.dm_db_log_stats(DB_ID()))"

func readOnlyAs(standby, replicaID string) []string {
	return []string{updateability, "'READ_ONLY'", "d.is_read_only = 1", "1 = 1", "d.is_in_standby", standby, "d.replica_id", replicaID}
}

func routeTo(addr string) testbed.Option {
	return func(target *testbed.Target) {
		target.Addr = addr
		target.Params.Set("encrypt", "disable")
	}
}

func addressOf(b *testbed.Backend, shim *testbed.Shim) string { return b.Target(shim.Route).Addr }

// secondary follows a primary, but only when it is told to.
type secondary struct {
	addr string
	// replay runs batches on the primary, and waits until the secondary has them.
	replay func(batches ...string)
	// lag runs one on the primary alone. The next replay catches up.
	lag func(batch string)
}

// newSecondary is the PostgreSQL standby whose TDS address TDSCACHE_TEST_STANDBY gives, and whose URL
// TDSCACHE_TEST_STANDBY_POSTGRES does. For the embedded warehouse it is another one, which is sent the same writes.
func newSecondary(t *testing.T, primary *testbed.Backend) secondary {
	t.Helper()
	if primary.Platform != testbed.Embedded {
		return newStandby(t, primary)
	}
	b := testbed.NewEmbedded(t)
	b.Exec(t, "CREATE DATABASE "+primary.Database)
	b.Database = primary.Database
	b.Sample(t)
	b.Install(t, testbed.VersionTable, "sales")
	var behind []string
	return secondary{
		addr: addressOf(b, disguise(t, b, append(readOnlyAs("0", "1"), logEnd, "CAST(NULL AS nvarchar(30))")...)),
		replay: func(batches ...string) {
			primary.Exec(t, batches...)
			b.Exec(t, append(behind, batches...)...)
			behind = nil
		},
		lag: func(batch string) {
			primary.Exec(t, batch)
			behind = append(behind, batch)
		},
	}
}

func newStandby(t *testing.T, primary *testbed.Backend) secondary {
	t.Helper()
	addr := os.Getenv("TDSCACHE_TEST_STANDBY")
	if addr == "" {
		t.Skip("TDSCACHE_TEST_STANDBY is not set")
	}
	source, standby := primary.Postgres(t), testbed.ConnectPostgres(t, os.Getenv("TDSCACHE_TEST_STANDBY_POSTGRES"))
	s := secondary{
		addr: addr,
		replay: func(batches ...string) {
			primary.Exec(t, batches...)
			standby.Exec("SELECT pg_wal_replay_resume()")
			end := source.Value("SELECT pg_current_wal_flush_lsn()")
			testbed.Eventually(t, "the standby", func() bool { return standby.Value("SELECT pg_last_wal_replay_lsn() >= '"+end+"'") == "t" })
		},
		lag: func(batch string) {
			standby.Exec("SELECT pg_wal_replay_pause()")
			testbed.Eventually(t, "the pause", func() bool { return standby.Value("SELECT pg_get_wal_replay_pause_state()") == "paused" })
			primary.Exec(t, batch)
		},
	}
	s.replay()
	return s
}

// group is a primary and a secondary behind a listener, which redirects every login by its intent.
type group struct {
	site
	secondary
}

func newGroup(t *testing.T, flags ...string) group {
	t.Helper()
	primary := testbed.NewBackend(t)
	primary.Sample(t)
	primary.Install(t, testbed.VersionTable, "sales")
	g := group{secondary: newSecondary(t, primary)}
	listener := gateway(t, primary, primary.Addr(), g.addr)
	g.site = site{primary, primary.Serve(t, routeTo(listener), append(flags, "--min-table-rows", "0")...)}
	g.Enable(t)
	// The secondary's monitor logs in with the first query there, which may not wait for that.
	first := g.reader(t)
	testbed.Eventually(t, "the secondary's monitor", func() bool { return isHit(first.Exec("SELECT MAX(id) FROM dbo.stores -- tdscache:max-staleness=1h")) })
	return g
}

func gateway(t *testing.T, b *testbed.Backend, readWrite, readOnly string) string {
	return facade{route: func(l tds.Login7) []byte {
		to := netip.MustParseAddrPort(map[bool]string{false: readWrite, true: readOnly}[l.ReadOnlyIntent()])
		return tds.EnvChange{Type: tds.EnvRouting, Route: tds.Route{Host: to.Addr().String(), Port: to.Port()}}.Append(nil)
	}}.serve(t, b).Addr()
}

// reader asks for the secondary, and is compared with a direct connection to that.
func (g group) reader(t *testing.T) pair {
	t.Helper()
	return pair{tdstest.Dial(t, g.Listen, g.options(readOnlyIntent)), tdstest.Dial(t, g.addr, g.options(tdstest.Options{})), t, g.site}
}

func (p pair) refused(r request, reason string) {
	p.t.Helper()
	for range 6 { // The later ones are refused from memory.
		p.miss(r)
		if got := p.site.history(p.t)[0]; !strings.Contains(got, reason) {
			p.t.Fatalf("the reason is %q, want %q", got, reason)
		}
	}
}

var load = testbed.VersionTable.Announce(testbed.Raise, "sales")

func TestReplicaIsExactWithTheVersionTable(t *testing.T) {
	g := newGroup(t, "--trust-version-table")
	writer, reader := g.pair(t, tdstest.Options{}), g.reader(t)
	writer.warm(total)
	reader.warm(total)
	if !isHit(g.reader(t).same(total)) {
		t.Errorf("a second reader missed: %v", g.history(t))
	}

	g.lag(load)
	if ahead, behind := writer.warm(total), reader.same(total); !isHit(behind) || behind.Text() == ahead.Text() {
		t.Errorf("the secondary that lags gave %s (hit: %t), and the primary %s", behind.Text(), isHit(behind), ahead.Text())
	}
	g.replay()
	reader.warm(total)
	reader.refused(batch(testbed.Stores), "use --max-staleness")

	g.replay("ALTER TABLE dbo.sales ADD channel int NULL")
	reader.warm(total)
}

func TestReplicaWithoutVersionsNeedsABound(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
		g := newGroup(t, source.Flag())
		reader := g.reader(t)
		reader.refused(total, "use --max-staleness")

		within := func(bound string) request {
			return batch(testbed.Total + " /* tdscache:max-staleness=" + bound + " */")
		}
		before := reader.warm(within("1h")).Text()
		g.replay(testbed.Raise)
		if got := within("1h")(reader.Client); !isHit(got) || got.Text() != before {
			t.Errorf("%s: within the bound: %s (hit: %t)", source, got.Text(), isHit(got))
		}
		if got := reader.miss(within("1us")); got.Text() == before {
			t.Errorf("%s: past the bound: %s", source, got.Text())
		}
		// No bound excuses a write through the proxy, whichever server it goes to.
		testbed.Eventually(t, "the new result", func() bool { return within("1h")(reader.Client).Text() != before })
		reader.hitAfter(within("1h"), within("1h"))
		g.pair(t, tdstest.Options{}).Exec("UPDATE dbo.sales SET amount = amount WHERE id = 1")
		reader.miss(within("1h"))
	}
}

func TestIntentAloneDoesNotPreventHits(t *testing.T) {
	b := testbed.NewBackend(t)
	s := newSite(t, b, routeTo(gateway(t, b, b.Addr(), b.Addr())))
	s.pair(t, tdstest.Options{}).warm(total)
	reader := s.pair(t, readOnlyIntent)
	if !isHit(reader.same(total)) {
		t.Errorf("a miss: %v", s.history(t))
	}
	s.Exec(t, testbed.Raise)
	reader.warm(total)
}

// One name can lead each connection to another server, without a redirect.
func TestSessionOnAnotherServerThanTheMonitorIsNotCached(t *testing.T) {
	b := testbed.NewEmbedded(t)
	shim := testbed.NewShim(t, b.Addr())
	s := newSite(t, b, shim.Route, "--max-staleness=1h")
	s.pair(t, tdstest.Options{}).warm(total)
	shim.OnRequest(func(r *testbed.Request) {
		if !r.Monitor {
			replaceAll(r, updateability, "'READ_ONLY'")
		}
	})
	s.pair(t, readOnlyIntent).refused(total, "another server")
}

func TestReadOnlyDatabaseIsCachedWhileItStaysSo(t *testing.T) {
	for name, standby := range map[string]bool{"set READ_ONLY": false, "restored WITH STANDBY": true} {
		b := testbed.NewEmbedded(t)
		texts := readOnlyAs("0", "NULL")
		if standby { // Nothing says that a restore moves the end of the log.
			texts = append(readOnlyAs("1", "NULL"), logEnd, "'1:1:1'")
		}
		shim := disguise(t, b, texts...)
		s := newSite(t, b, shim.Route)
		p := s.pair(t, tdstest.Options{})
		p.warm(total)

		shim.CutMonitors()
		if got := p.same(total); isHit(got) == standby {
			t.Errorf("%s: after the monitor's new login, hit: %t", name, isHit(got))
		}
		// A load needs exclusive access, and so ends the monitor's connections.
		shim.CutMonitors()
		s.Exec(t, testbed.Raise)
		p.warm(total)
	}
}

func TestMonitorDoesNotMixTwoReplicasOfOneName(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Install(t, testbed.VersionTable, "sales")
	shim := disguise(t, b, readOnlyAs("0", "1")...)
	s := site{b, b.Serve(t, shim.Route, "--min-table-rows=0", "--trust-version-table")}
	s.Enable(t)
	p := s.pair(t, tdstest.Options{})
	p.warm(total)

	var logins atomic.Int32
	shim.OnRequest(func(r *testbed.Request) {
		if r.Contains("recovery_fork_guid") && r.Contains("create_date") {
			replaceAll(r, "d.database_id, CONVERT", fmt.Sprint(-logins.Add(1), ", CONVERT"))
		}
	})
	shim.CutMonitors()
	p.miss(total)
	if reason := s.history(t)[0]; !strings.Contains(reason, "different replicas") {
		t.Errorf("the reason is %q", reason)
	}
}
