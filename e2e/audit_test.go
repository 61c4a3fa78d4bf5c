package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func awaitMetric(t *testing.T, bed *testbed.Bed, line string) {
	t.Helper()
	testbed.Eventually(t, line, func() bool {
		_, metrics := bed.Get(t, "/metrics")
		return strings.Contains(metrics, "\ntdscache_"+line+"\n")
	})
}

// The version table lies when a job forgets to raise it.
func TestAnAuditDropsASourceThatLies(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Install(t, testbed.VersionTable, "sales", "stores")
	bed := b.Bed(t, testbed.VersionTable.Flag(), "--verify=100%")
	s := bed.Session(t)
	s.Warm(stores)
	right := s.Warm(total)
	awaitMetric(t, bed, "audits_total 2")
	awaitMetric(t, bed, "audit_differences_total 0")

	s.Direct.Exec(raise)
	if stale := s.Query(total); !stale.Hit || !stale.Same(right) {
		t.Fatalf("want the stale hit that the audit is to catch, got %v", stale)
	}
	bed.Await(t, `a hit differed from the backend's answer.*source=version-table`)
	awaitMetric(t, bed, "audit_differences_total 1")
	s.Uncached(eligibility.NoChangeSource, total)
	s.Uncached(eligibility.NoChangeSource, stores)
	_, page := bed.Get(t, "/api/dashboard")
	contains(t, page, "the source version-table was dropped", `"differences":1`)
}

func TestCountersAreAuditedByDefault(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	bed := b.Bed(t)
	s := bed.Session(t)
	// The counters pass their proof on temporary tables, and stand still for all others.
	bed.Shim.OnRequest(func(r *testbed.Request) {
		if r.Monitor && !r.Contains("tempdb.sys.objects") {
			r.Replace("u.database_id = DB_ID()", "u.database_id = 9999999")
			r.Replace("x.index_id < 2", "x.index_id < 0")
		}
	})
	right := s.Warm(total)
	s.Direct.Exec(raise)
	stale := 0
	for ; stale < 2000 && s.Query(total).Same(right); stale++ {
	}
	equal(t, "the stale hits before the audit", stale, 999)
	bed.Await(t, `a hit differed from the backend's answer.*source=counters`)
	// The table has fallen back to the log.
	changes(t, s, total, func() { s.Direct.Exec(raise) })
}

func TestAnAuditExcusesAWriteThatTheSourceShows(t *testing.T) {
	bed := testbed.New(t, "--verify=1")
	s := bed.Session(t)
	s.Miss(total)
	hold := bed.Shim.HoldRequest(t, testbed.Marked("AS total"))
	s.Hit(total)
	hold.Wait()
	s.Direct.Exec(raise)
	hold.Release()
	awaitMetric(t, bed, "audits_total 1")
	s.Warm(total)
	equal(t, "@@ROWCOUNT after an audited hit", s.Same("SELECT @@ROWCOUNT").Value(), "1")
	awaitMetric(t, bed, "audit_differences_total 0")
}

func TestUnderABoundAFillBesideAWriterIsStored(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	writer := b.Connect(t)
	writer.Exec("BEGIN TRAN", raise)
	b.Bed(t, testbed.Log.Flag()).Session(t).Uncached(eligibility.WriterInFlight, total)
	b.Bed(t, testbed.Log.Flag(), "--max-staleness=1h").Session(t).Warm(total)

	// No probe may renew such an entry: it lives for the bound alone.
	s := b.Bed(t, testbed.Log.Flag(), "--max-staleness=50ms").Session(t)
	before := s.Miss(total)
	writer.Exec("COMMIT")
	testbed.Eventually(t, "the new total", func() bool { return !s.Query(total).Same(before) })
}
