package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const differed = "a hit would have differed"

func TestObserveServesNothing(t *testing.T) {
	bed := testbed.New(t, "--observe")
	s := bed.Session(t)
	runs := bed.Shim.Count(testbed.Marked("AS total"))
	for range 3 {
		s.Miss(total)
	}
	s.Direct.Exec(raise)
	s.Miss(total)
	equal(t, "executions", runs.Load(), 4)
	s.Uncached(eligibility.NoTable, "SELECT 1 AS one")
	equal(t, "differences reported", strings.Count(bed.Log(), differed), 0)
}

// Under --changes proxy, writes around the proxy make the stored answers wrong.
func TestObserveReportsDifferences(t *testing.T) {
	const unordered = "SELECT id, region FROM dbo.heap"
	bed := testbed.New(t, "--observe", testbed.Traffic.Flag())
	s := bed.Session(t)
	s.Exec("CREATE TABLE dbo.heap (id int NOT NULL, region varchar(20) NOT NULL)", "INSERT INTO dbo.heap (id, region) VALUES (1, 'a'), (2, 'b')")
	before := s.Miss(unordered)
	s.Direct.Exec("DELETE FROM dbo.heap", "INSERT INTO dbo.heap (id, region) VALUES (2, 'b'), (1, 'a')")
	if s.Miss(unordered).Same(before) {
		t.Fatal("the rows came in the same order")
	}
	s.Recorded(testbed.NotApplicable, eligibility.ObserveMode)

	s.Miss(total)
	s.Direct.Exec(raise)
	s.Miss(total)
	contains(t, bed.Await(t, differed+"(.*)\n"), "sales")
	equal(t, "differences reported", strings.Count(bed.Log(), differed), 1)
}
