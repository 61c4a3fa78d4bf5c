package extended

import (
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// contracts has one row for each day around 6 May 2041, whose end is given as a date and as a moment.
var contracts = []string{
	`CREATE TABLE dbo.contracts (id int PRIMARY KEY, ends date NOT NULL, moment datetime NOT NULL);
	INSERT INTO dbo.contracts SELECT n, DATEADD(day, n, CAST('20410501' AS date)), DATEADD(hour, 24 * n + 12, CAST('20410501' AS datetime)) FROM GENERATE_SERIES(0, 9) AS g(n)`,
	"CREATE VIEW dbo.running AS SELECT id FROM dbo.contracts WHERE ends >= GETDATE()",
	"CREATE VIEW dbo.disguised AS SELECT id, moment AS ends FROM dbo.contracts",
}

func countContracts(where string) string {
	return "SELECT COUNT(*) FROM dbo.contracts c WHERE " + where
}

// clockBed has a backend whose clock the test sets.
func clockBed(t *testing.T, flags ...string) *testbed.Bed {
	b := testbed.NewEmbedded(t)
	b.Exec(t, contracts...)
	return b.Bed(t, append(flags, extended)...)
}

func mayDay(day int, at time.Duration) time.Time {
	return time.Date(2041, time.May, day, 0, 0, 0, 0, time.Local).Add(at)
}

var dateComparisons = []string{
	countContracts("ends >= GETDATE()"), countContracts("GETDATE() > c.ends"), countContracts("ends < SYSDATETIME()"),
	countContracts("ends > DATEADD(day, -2, GETDATE())"), "SELECT COUNT(*) FROM dbo.running",
}

func TestDateComparedWithTheClockIsCached(t *testing.T) {
	s := newBed(t, contracts).Session(t)
	for _, query := range dateComparisons {
		s.Warm(query)
	}
	newBed(t, contracts, fabric).Session(t).Uncached(eligibility.RuntimeConstant, dateComparisons[0])
}

func TestDateComparisonFollowsTheDay(t *testing.T) {
	bed := clockBed(t)
	s := bed.Session(t)
	for day := 5; day <= 6; day++ {
		bed.Warehouse.SetClock(mayDay(day, 9*time.Hour))
		for _, query := range dateComparisons {
			s.Warm(query)
		}
		bed.Warehouse.SetClock(mayDay(day, 10*time.Hour))
		for _, query := range dateComparisons {
			s.Hit(query)
		}
	}
}

// At the instant of midnight, ends >= GETDATE() holds for today's row too, and for the rest of the day it does not.
func TestAnswerOfTheInstantOfMidnightIsNotKept(t *testing.T) {
	bed, query := clockBed(t), dateComparisons[0]
	s := bed.Session(t)
	bed.Warehouse.StopClock(mayDay(6, 0))
	equal(t, "contracts at midnight", s.Miss(query).Value(), "5")
	bed.Warehouse.SetClock(mayDay(6, time.Hour))
	equal(t, "contracts an hour later", s.Warm(query).Value(), "4")
	bed.Warehouse.StopClock(mayDay(6, 0))
	equal(t, "contracts with the clock put back", s.Miss(query).Value(), "5")

	// A datetime rounds this moment up to the next day, which SYSDATETIME() has not reached.
	bed.Warehouse.StopClock(mayDay(8, -time.Millisecond))
	for _, query := range dateComparisons {
		s.Same(query)
	}
	bed.Warehouse.SetClock(mayDay(8, time.Hour))
	for _, query := range dateComparisons {
		s.Warm(query)
	}
}

func TestOtherUsesOfTheClockAreForwardedWithoutABound(t *testing.T) {
	s := newBed(t, contracts).Session(t)
	for _, query := range []string{
		countContracts("moment >= GETDATE()"), countContracts("ends >= DATEADD(hour, 12, GETDATE())"), countContracts("DATEDIFF(hour, ends, GETDATE()) > 1000000"),
		"SELECT COUNT(*) FROM dbo.disguised WHERE ends >= GETDATE()",
		"SELECT COUNT(*) FROM (SELECT moment AS ends FROM dbo.contracts) AS c WHERE ends >= GETDATE()",
		"SELECT COUNT(*) FROM (SELECT id, moment FROM dbo.contracts) AS c (id, ends) WHERE c.ends >= GETDATE()",
		"WITH contracts AS (SELECT moment ends FROM dbo.contracts) SELECT COUNT(*) FROM contracts WHERE ends >= GETDATE()",
		countContracts("EXISTS (SELECT 1 FROM dbo.disguised d WHERE d.id = c.id AND ends >= GETDATE())"),
		"SELECT COUNT(*) FROM dbo.contracts CROSS APPLY (VALUES (moment)) AS v (ends) WHERE v.ends >= GETDATE()",
		"SELECT COUNT(*) FROM (SELECT ends FROM dbo.contracts UNION ALL SELECT moment FROM dbo.contracts) AS c WHERE ends >= GETDATE()",
		countContracts("COALESCE(ends, moment) >= GETDATE() AND moment > GETDATE()"),
	} {
		s.Miss(query)
		s.Miss(query)
		if reason := s.Recorded(testbed.NotApplicable).Reason; !strings.Contains(reason, "max-staleness") {
			t.Errorf("%s: the reason %q does not name the cure", query, reason)
		}
	}
	query := countContracts("ends >= GETDATE()")
	s.Warm(query)
	s.Direct.Exec("DROP VIEW dbo.running", "DROP VIEW dbo.disguised", "ALTER TABLE dbo.contracts ALTER COLUMN ends datetime")
	s.Miss(query)
	s.Miss(query)
}

func TestClockUnderABoundExpiresOnQuietTables(t *testing.T) {
	const (
		bound    = 1500 * time.Millisecond
		query    = "SELECT SYSDATETIME() AS at, COUNT(*) FROM dbo.contracts"
		tolerant = query + " /* tdscache:max-staleness=1500ms */"
		patient  = query + " /* tdscache:max-staleness=1h */"
	)
	bed := newBed(t, contracts)
	c := bed.Connect(t, bed.Through)
	var first testbed.Result
	testbed.Eventually(t, "a hit within the bound", func() bool {
		first = c.Query(tolerant)
		return first.Hit
	})
	equal(t, "a hit for a strict reader", c.Query(query).Hit, false)
	time.Sleep(bound)
	equal(t, "the answer for a more patient reader", c.Query(patient).Value(), first.Value())
	if later := c.Query(tolerant); later.Hit || later.Value() == first.Value() {
		t.Fatalf("past the bound: %v", later)
	}
}

// The bound counts from when the run began, because that is when it read the clock.
func TestSlowRunOfTheClockIsOldWhenItEnds(t *testing.T) {
	const query = "SELECT SYSDATETIME() AS marked, COUNT(*) FROM dbo.contracts /* tdscache:max-staleness=500ms */"
	bed := newBed(t, contracts)
	first, second := bed.Connect(t, bed.Through), bed.Connect(t, bed.Through)
	held := bed.Shim.HoldReply(t, testbed.Marked("AS marked"))
	slow := first.Go(t.Context(), query)
	held.Wait()
	time.Sleep(600 * time.Millisecond)
	waiter := second.Go(t.Context(), query)
	time.Sleep(100 * time.Millisecond)
	held.Release()
	if old, got := <-slow, <-waiter; got.Err != nil || got.Hit || got.Value() == old.Value() {
		t.Fatalf("after %v came %v", old, got)
	}
}
