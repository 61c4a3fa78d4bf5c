package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	createAudit = "CREATE TABLE dbo.audit (n int NOT NULL)"
	audit       = "INSERT INTO dbo.audit (n) VALUES (1)"
)

func TestAutoKeepsAnEntryUntilOneOfItsOwnTablesChanges(t *testing.T) {
	const joined = "SELECT region, SUM(amount) AS total FROM dbo.sales s JOIN dbo.stores t ON t.id = s.store_id GROUP BY region ORDER BY region"
	bed := testbed.New(t)
	bed.Install(t, testbed.Tracking, "sales") // stores is left to the counters
	bed.Exec(t, createAudit)
	s := bed.Session(t)
	s.Warm(joined)
	for _, write := range []string{raise, "UPDATE dbo.stores SET region = 'West' WHERE id = 1"} {
		s.Direct.Exec(audit)
		s.Hit(joined)
		changes(t, s, joined, func() { s.Direct.Exec(write) })
	}
}

func TestAnIdleWriterElsewhereStopsNothing(t *testing.T) {
	eachSource(t, unaided, func(t *testing.T, bed *testbed.Bed, _ testbed.Source) {
		s := bed.Session(t)
		s.Warm(stores)
		bed.Exec(t, createAudit)
		bed.Connect(t).Exec("BEGIN TRAN", audit)
		s.Warm(total)
		requests := bed.Shim.Count(func(*testbed.Request) bool { return true })
		if s.Hit(total); s.Excused == 0 {
			equal(t, "requests at the backend for a hit", requests.Load(), 1)
		}
	})
}

func TestAWriterOfItsOwnTableStopsAFill(t *testing.T) {
	eachSource(t, []testbed.Source{testbed.Auto, testbed.Log}, func(t *testing.T, bed *testbed.Bed, _ testbed.Source) {
		bed.Need(t, testbed.Counters) // Babelfish's token moves only when a write is visible
		s, writer := bed.Session(t), bed.Connect(t)
		writer.Exec("BEGIN TRAN", raise)
		s.Uncached(eligibility.WriterInFlight, total)
		writer.Exec("COMMIT")
		equal(t, "the total", s.Warm(total).Value(), "2101.00")
	})
}

// The commit record moves the token while the user still has the right, and nothing moves it when the right goes.
func TestRevokeBetweenCommitRecordAndVisibility(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	ann := reader(t, b, "ann", "dbo.sales")
	s := b.Bed(t).Session(t, ann)
	s.Warm(total)
	ctx, makeVisible := context.WithCancel(t.Context())
	logged := make(chan struct{})
	b.Warehouse.OnCommit(func() {
		close(logged)
		<-ctx.Done()
	})
	revoke := b.Connect(t).Go(t.Context(), "REVOKE SELECT ON dbo.sales FROM ann")
	<-logged
	s.Hit(total)
	makeVisible()
	must(t, (<-revoke).Err)
	s.Fails(total)
}

func TestCountersThatReset(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	bed := b.Bed(t)
	s := bed.Session(t)
	changes(t, s, total, func() {
		b.Warehouse.EvictMetadata()
		s.Direct.Exec("UPDATE dbo.sales SET amount = amount + 1") // as many rows as were counted before
	})
	b.Warehouse.ClearUsage()
	s.Direct.Exec(createAudit, audit)
	changes(t, s, total, func() {
		s.Direct.Exec(raise)
		bed.Shim.CutMonitors()
		b.Warehouse.ClearUsage()
	})
}

func TestVersionTableUnderAutoIsOptIn(t *testing.T) {
	const letters = "SELECT COUNT(*) AS n FROM dbo.letters"
	b := testbed.NewBackend(t)
	// No exact source follows a table with text.
	b.Exec(t, "CREATE TABLE dbo.letters (id int NOT NULL, body text NULL)", createAudit)
	b.Install(t, testbed.VersionTable, "letters")
	const insert = "INSERT INTO dbo.letters (id) VALUES (1)"
	wary, trusting := b.Bed(t).Session(t), b.Bed(t, "--trust-version-table").Session(t)
	changes(t, wary, letters, func() { b.Exec(t, insert) })
	changes(t, trusting, letters, func() { b.Exec(t, testbed.VersionTable.Announce(insert, "letters")) })
	b.Exec(t, audit)
	trusting.Hit(letters)
}

func TestAFailingSourceIsLeftAloneAndWarnedOf(t *testing.T) {
	const requests = 50
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Exec(t, createAudit)
	b.Install(t, testbed.Tracking, "sales")
	bed := b.Bed(t)
	bed.Shim.OnRequest(func(r *testbed.Request) {
		r.Replace("sys.change_tracking_tables AS k JOIN", "sys.change_tracking_tablez AS k JOIN")
	})
	reads := bed.Shim.Count(func(r *testbed.Request) bool { return r.Contains("CHANGETABLE") })
	s := bed.Session(t)
	s.Warm(total)
	for range requests {
		s.Direct.Exec(audit)
		s.Hit(total) // by the counters
	}
	// The pause doubles, so even a run that takes a minute has few attempts.
	if reads.Load() > requests/3 {
		t.Errorf("%d attempts for %d requests", reads.Load(), requests)
	}
	contains(t, bed.Log(), "a change source cannot be read", "change_tracking_tablez")
}

func TestDirtyReadsHitBesideWritesElsewhere(t *testing.T) {
	const query = total + " WITH (NOLOCK)"
	bed := testbed.New(t, "--rules", "extended")
	bed.Need(t, testbed.Counters)
	bed.Exec(t, createAudit)
	s := bed.Session(t)
	s.Warm(query)
	s.Direct.Exec(audit)
	bed.Connect(t).Exec("BEGIN TRAN", audit)
	s.Hit(query)
}

// The storm wants half of its reads to hit, which no database-wide token gives here.
func TestStormOnCountersBesideOtherWriters(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Need(t, testbed.Counters)
	storm := testbed.Storm{Source: testbed.Auto, Seed: *stormSeed, Reads: *stormReads, Writes: *stormWrites, ReadsPerWrite: *stormPace}
	bed := b.Bed(t, storm.Prepare(t, b)...)
	b.Exec(t, createAudit)
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	writer, writes := b.Connect(t), 0
	others.Go(func() {
		for ; ctx.Err() == nil; writes++ {
			if err := writer.Run(fmt.Sprintf("BEGIN TRAN; %s; %s", audit, [...]string{"COMMIT", "COMMIT", "ROLLBACK"}[writes%3])).Err; err != nil {
				t.Error(err)
				return
			}
			if b.Warehouse != nil && writes%25 == 0 {
				b.Warehouse.EvictMetadata()
			}
			time.Sleep(time.Millisecond)
		}
	})
	storm.Run(t, bed)
	stop()
	others.Wait()
	t.Logf("%d writes elsewhere", writes)
}
