package drivers

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// jdbcTwins sends each step through the proxy and directly, and compares what the driver shows.
type jdbcTwins struct {
	*testbed.Bed
	t               *testing.T
	through, direct *javaClient
}

func newJDBCTwins(t *testing.T, flags ...string) jdbcTwins {
	t.Helper()
	microsoftDriver(t, "TDSCACHE_TEST_JDBC")
	bed := testbed.New(t, flags...)
	awaitMonitor(t, bed)
	return jdbcTwins{bed, t, startJDBC(t, newPlan(t, bed.Target(bed.Through), nil)), startJDBC(t, newPlan(t, bed.Target(), nil))}
}

// awaitMonitor waits for a first hit. Queries are forwarded while the monitor logs in, which is slow on Babelfish.
func awaitMonitor(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	s := bed.Session(t)
	testbed.Eventually(t, "the monitor", func() bool { return s.Same(testbed.Stores).Hit })
}

func (c jdbcTwins) same(steps ...step) {
	c.t.Helper()
	for _, s := range steps {
		if got, want := c.through.do(s), c.direct.do(s); got != want {
			c.t.Fatalf("%s\nthrough the proxy: %s\ndirectly: %s", s.SQL, got, want)
		}
	}
}

func (c jdbcTwins) wantHits(marker, want string) {
	c.t.Helper()
	if err := checkHistory(c.Connect(c.t, c.Through), marker, want); err != nil {
		c.t.Error(err)
	}
}

var (
	salesTotal = step{SQL: "SELECT SUM(amount) AS sales_total FROM dbo.sales"}
	storesIn   = step{SQL: "SELECT id AS store_in FROM dbo.stores WHERE region = @region", Region: "North"}
	depth      = step{SQL: "SELECT @@TRANCOUNT AS depth"}
	commit     = step{SQL: ".commit"}
)

func TestJDBCWithoutAutocommitHitsOnEachFirstQuery(t *testing.T) {
	c := newJDBCTwins(t, "--rules=extended")
	off, on := step{SQL: ".autocommit false"}, step{SQL: ".autocommit true"}
	for range 4 { // The driver goes from sp_executesql to sp_prepexec to sp_execute.
		c.same(off, depth, storesIn, depth, salesTotal, commit, depth, on)
	}
	c.wantHits("store_in", "1222")

	c.same(off, salesTotal)
	c.through.do(step{SQL: testbed.Raise})
	if c.through.do(salesTotal) == c.direct.do(salesTotal) {
		t.Error("the transaction does not see its own write")
	}
	c.same(step{SQL: ".rollback"}, depth, salesTotal, depth, commit)
	c.Exec(t, testbed.Raise)
	c.same(salesTotal, commit, salesTotal, depth, commit)
}

func TestJDBCPreparedStatementHitsAfterSetTransactionIsolation(t *testing.T) {
	c := newJDBCTwins(t)
	c.same(storesIn, storesIn, storesIn, step{SQL: ".isolation READ_COMMITTED"}, storesIn, storesIn)
	c.wantHits("store_in", "12222")
}

func TestJDBCScrollableResultLeavesCachingOn(t *testing.T) {
	c := newJDBCTwins(t, "--changes=proxy")
	if c.Platform == testbed.Embedded {
		t.Skip("the embedded warehouse has no server cursors")
	}
	scroll := step{SQL: ".scroll SELECT id, amount, sold, note FROM dbo.sales ORDER BY id"}
	prepared := step{SQL: ".scroll-prepared SELECT id, note FROM dbo.sales WHERE id < ? ORDER BY id"}
	c.same(salesTotal, scroll, salesTotal, prepared, salesTotal, scroll)
	c.through.do(step{SQL: testbed.Raise})
	other := c.Session(t)
	other.Warm(testbed.Total)
	c.same(salesTotal, salesTotal)
	c.wantHits("sales_total", "12212")
}
