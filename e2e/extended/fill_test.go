package extended

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestTodayIsTheBackendsDate(t *testing.T) {
	bed := newBed(t, []string{"CREATE PROCEDURE dbo.so_far AS DECLARE @today date = GETDATE(); SELECT COUNT(*) FROM dbo.sales WHERE sold < @today"})
	s := bed.Session(t)
	dated := []string{"SELECT COUNT(*) FROM dbo.sales WHERE sold < CAST(GETDATE() AS date)", "SELECT YEAR(GETUTCDATE()) - YEAR(MAX(sold)) FROM dbo.sales", "EXEC dbo.so_far"}
	for _, text := range append(dated, testbed.Total) {
		s.Warm(text)
	}

	setClock(bed, "2041-05-06 07:08:09")
	for _, text := range dated {
		s.Warm(text)
	}
	s.Hit(testbed.Total)
}

// setClock changes the time in every later reply of the backend's.
func setClock(bed *testbed.Bed, now string) {
	clock := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	bed.Shim.OnRequest(func(r *testbed.Request) {
		r.OnReply(func(p tds.Packet) { copy(p.Payload(), clock.ReplaceAll(p.Payload(), []byte(now))) })
	})
}

func TestMidnight(t *testing.T) {
	const query, left = "SELECT COUNT(*) AS dated FROM dbo.sales WHERE sold < CAST(GETDATE() AS date)", 3 * time.Second
	bed := newBed(t, nil, "--max-staleness=1h")
	setClock(bed, "2041-05-06 23:59:57")
	s := bed.Session(t)
	s.Warm(query)

	const overlapping = query + " AND id > 0 -- held"
	held := bed.Shim.HoldReply(t, testbed.Marked("-- held"))
	filled := s.Go(t.Context(), overlapping)
	held.Wait()
	time.Sleep(left)
	held.Release()
	must(t, (<-filled).Err)
	s.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)

	setClock(bed, "2041-05-07 00:00:00")
	s.Warm(query) // though the staleness bound has not passed
}

func TestDirtyReads(t *testing.T) {
	const marked = "SELECT SUM(amount) AS marked FROM "
	for name, c := range map[string]struct{ set, query string }{
		"NOLOCK":           {query: marked + "dbo.sales WITH (NOLOCK)"},
		"NOLOCK in a view": {query: marked + "dbo.unlocked"},
		"READ UNCOMMITTED": {"SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", marked + "dbo.sales"},
	} {
		for _, source := range []testbed.Source{testbed.Log, testbed.Traffic} {
			t.Run(name+"/"+string(source), func(t *testing.T) {
				bed := newBed(t, []string{"CREATE VIEW dbo.unlocked AS SELECT amount FROM dbo.sales WITH (NOLOCK)"}, source.Flag())
				s, writer := bed.Session(t), bed.Connect(t, bed.Through)
				if c.set != "" {
					s.Both(c.set)
				}
				before := bed.Shim.HoldRequest(t, testbed.Marked("AS marked"))
				after := bed.Shim.HoldReply(t, testbed.Marked("AS marked"))
				filled := s.Go(t.Context(), c.query)
				before.Wait()
				writer.Exec("BEGIN TRAN", testbed.Raise)
				before.Release()
				after.Wait()
				writer.Exec("ROLLBACK")
				after.Release()
				must(t, (<-filled).Err)
				if bed.Platform == testbed.Babelfish { // it has no dirty reads
					s.Recorded(testbed.Created)
				} else {
					s.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)
				}
				equal(t, "total after the rollback", s.Warm(c.query).Value(), "2100.00")
			})
		}
	}
}

// Some sources do not move before a commit, and so cannot confirm a dirty read.
func TestDirtyReadBesideAnOpenWrite(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Log, testbed.Tracking, testbed.VersionTable} {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewBackend(t)
			b.Sample(t)
			b.Install(t, source, "sales")
			s, writer := b.Bed(t, extended, source.Flag()).Session(t), b.Connect(t)
			const query = testbed.Total + " WITH (NOLOCK)"
			s.Warm(query)
			writer.Exec("BEGIN TRAN", testbed.Raise)
			if b.Platform == testbed.Babelfish { // it has no dirty reads
				equal(t, "total beside the write", s.Hit(query).Value(), "2100.00")
				return
			}
			s.Miss(query)
			s.Recorded(testbed.NotApplicable, eligibility.WriterInFlight)
			writer.Exec("ROLLBACK")
			equal(t, "total after the rollback", s.Warm(query).Value(), "2100.00")
		})
	}
}

// A write that changes no row moves no log, and leaves only its statement's count.
func TestDirtyFillBesideAWriteThatHasNotChangedARow(t *testing.T) {
	const query = "SELECT SUM(amount) AS marked FROM dbo.sales WITH (NOLOCK)"
	bed := newBed(t, nil)
	if bed.Platform == testbed.Babelfish {
		t.Skip("Babelfish has no dirty reads")
	}
	s, writer, held := bed.Session(t), bed.Connect(t), bed.Shim.HoldReply(t, testbed.Marked("AS marked"))
	filled := s.Go(t.Context(), query)
	held.Wait()
	writer.Exec("BEGIN TRAN", "UPDATE dbo.sales SET amount = 0 WHERE id = -1")
	held.Release()
	must(t, (<-filled).Err)
	s.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)
	writer.Exec("ROLLBACK")
	equal(t, "total", s.Warm(query).Value(), "2100.00")
}

func TestCostAdmitsSmallTables(t *testing.T) {
	const small = "--min-table-rows=1000"
	bed := newBed(t, nil, small, "--min-duration=1us")
	bed.Session(t).Warm(testbed.Total)
	bed.Bed(t, small, "--min-duration=1us", fabric).Session(t).Uncached(eligibility.SmallTables, testbed.Total)
	bed.Bed(t, small, "--min-duration=1h", extended).Session(t).Uncached(eligibility.TooCheap, testbed.Total)
	bed.Bed(t, "--min-table-rows=20", "--min-duration=1h", extended).Session(t).Warm(testbed.Total)
}

func TestResultsAreLimitedByBytes(t *testing.T) {
	const from = " FROM dbo.sales a, dbo.sales b, dbo.sales c, dbo.stores d ORDER BY 1"
	bed := newBed(t, nil, "--max-result-size=256KiB")
	s := bed.Session(t)
	equal(t, "rows", len(s.Warm("SELECT a.id"+from).Rows()), 24_000)
	s.Uncached(eligibility.TooManyBytes, "SELECT a.id, a.note"+from)
	bed.Bed(t).Session(t).Uncached(eligibility.TooManyRows, "SELECT a.id"+from)
}

func TestOneOffQueriesDoNotPushOutRepeatedOnes(t *testing.T) {
	const panels, oneOffs = 8, 120 // at 4 KB each, the one-offs would fill the cache twice
	bed := newBed(t, nil, "--memory-size=256KiB")
	s := bed.Session(t)
	wide := func(n int) string {
		return fmt.Sprintf("SELECT id + %d, '%s' FROM dbo.sales ORDER BY id", n, strings.Repeat("x", 200))
	}
	next := panels
	must(t, bed.Quietly(func() error {
		for refresh := range 5 {
			for panel := range panels {
				if !s.Same(wide(panel)).Hit && refresh > 1 {
					return fmt.Errorf("refresh %d, panel %d: %v", refresh, panel, s.History())
				}
			}
			for ; refresh > 0 && next%(oneOffs+1) != 0; next++ {
				s.Query(wide(next))
			}
			next++
		}
		return nil
	}))
	_, metrics := bed.Get(t, "/metrics")
	if !regexp.MustCompile(`(?m)^tdscache_\w*evictions\S* [1-9]`).MatchString(metrics) {
		t.Fatalf("the cache was never full:\n%s", metrics)
	}
}
