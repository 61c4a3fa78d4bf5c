package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	fillTemp    = "SELECT store_id, SUM(amount) AS total INTO #t FROM dbo.sales GROUP BY store_id; "
	readTemp    = "SELECT SUM(total) AS total FROM #t; "
	ownTemp     = fillTemp + readTemp + "DROP TABLE #t"
	guardedTemp = "IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t; " + ownTemp
	tempExists  = "SELECT CASE WHEN OBJECT_ID('tempdb..#t') IS NULL THEN 0 ELSE 1 END"
)

func scratchBed(t *testing.T, flags ...string) *testbed.Bed {
	b := testbed.NewBackend(t)
	b.Sample(t)
	return b.Bed(t, append([]string{extended, scratchSource(b).Flag()}, flags...)...)
}

func TestBatchWithItsOwnTemporaryTable(t *testing.T) {
	bed := scratchBed(t)
	s := bed.Session(t)
	created := "CREATE TABLE #t (total decimal(12, 2)); INSERT INTO #t SELECT amount FROM dbo.sales; UPDATE #t SET total = total * 2; " + readTemp + "DROP TABLE #t"
	for _, text := range []string{ownTemp, guardedTemp, created} {
		before := s.Warm(text)
		equal(t, "tables left behind", s.Same(tempExists).Value(), "0")
		s.Exec(testbed.Raise)
		if after := s.Warm(text); after.Same(before) {
			t.Fatalf("%s: a write left the answer as it was", text)
		}
	}
	s.Both("CREATE TABLE #other (n int)")
	settles(s, ownTemp)
}

func TestTemporaryTablesAreForwardedUnderFabric(t *testing.T) {
	s := scratchBed(t, fabric).Session(t)
	s.Miss(ownTemp)
	s.Miss(ownTemp)
	s.Recorded(testbed.NotApplicable, eligibility.NotSelect, eligibility.TemporaryTable, eligibility.Batch)
}

func TestSessionsOwnTableOfTheSameName(t *testing.T) {
	for _, staleness := range []string{"0s", "1h"} {
		t.Run(staleness, func(t *testing.T) {
			bed := scratchBed(t, "--max-staleness="+staleness)
			s := bed.Session(t)
			for _, name := range []string{"#t", "[#T]"} {
				settles(s, ownTemp)
				settles(s, guardedTemp)
				s.Both("CREATE TABLE " + name + " (total int); INSERT INTO #t VALUES (5)")
				s.Fails(ownTemp)
				s.Both("IF OBJECT_ID('tempdb..#t') IS NULL CREATE TABLE #t (total int)")
				s.Miss(guardedTemp)
				equal(t, "the session's table after the guarded drop", s.Same(tempExists).Value(), "0")
			}
			s.Both("CREATE TABLE #t (total int)")
			recycle(s)
			settles(s, ownTemp)
		})
	}
}

func TestTemporaryTableThatMayOutliveItsBatchIsForwarded(t *testing.T) {
	s := scratchBed(t).Session(t)
	for _, text := range []string{
		fillTemp + readTemp,
		fillTemp + readTemp + "IF 1 = 0 DROP TABLE #t",
		fillTemp + readTemp + "IF 1 = 1 RETURN; DROP TABLE #t",
		fillTemp + readTemp + "BEGIN TRY RETURN; DROP TABLE #t END TRY BEGIN CATCH THROW END CATCH",
		fillTemp + readTemp + "SELECT 1 AS n INTO #u; DROP TABLE #u",
	} {
		for range 2 {
			s.Miss(text)
			equal(t, "the table after "+text, s.Same(tempExists).Value(), "1")
			s.Both("DROP TABLE #t")
		}
	}
	// This one reads the session's table before it drops it.
	for _, total := range []string{"1", "2"} {
		s.Both("SELECT " + total + " AS total INTO #t")
		equal(t, "total", s.Miss("SELECT MAX(total) FROM #t CROSS JOIN dbo.sales; DROP TABLE #t").Value(), total)
	}
}
