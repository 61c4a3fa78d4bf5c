package insights_test

import (
	"fmt"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func adviceOn(s *testbed.Session, cause string) string {
	return fmt.Sprint(s.Query("SELECT subject, advice, example_command FROM queryinsights.result_cache_advice WHERE cause = @p1 AND lost_time_ms > 0", cause).Rows())
}

func TestAdviceNamesTheRuleAndTheConstruct(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Uncached(eligibility.RuntimeConstant, byClock)
	mentions(t, s.Uncached(eligibility.WindowFunction, ranked).Reason, "(RANK); --rules extended accepts this")
	mentions(t, adviceOn(s, "runtime_constant"), "[[GETDATE Compute the value in the application", byClock)
	mentions(t, adviceOn(s, "window_function"), "[[RANK ", "--rules extended accepts this")
	expectRows(t, s.Conn, "SELECT rank FROM queryinsights.result_cache_advice ORDER BY lost_time_ms DESC, rank", "[[1] [2]]")
}

func TestAdviceOnADatabaseWideToken(t *testing.T) {
	s := testbed.New(t, testbed.Log.Flag()).Session(t)
	s.Warm(stores)
	s.Direct.Exec(testbed.Raise)
	s.Miss(stores)
	mentions(t, adviceOn(s, "database_wide_token"), "[[dbo.stores ", "tdscache track")
}

func TestAdviceOnATableThatChanges(t *testing.T) {
	s := testbed.New(t, testbed.Traffic.Flag()).Session(t)
	s.Warm(total)
	s.Exec(testbed.Raise)
	s.Miss(total)
	mentions(t, adviceOn(s, "tables_changed"), "[[dbo.sales These tables change too often")
	expectRows(t, s.Conn, "SELECT invalidations FROM queryinsights.result_cache_stats", "[[1]]")
}

func TestAdviceOnAWorkingSetLargerThanTheCache(t *testing.T) {
	s := testbed.New(t, "--memory-size=64KiB", "--disk-size=0", testbed.Traffic.Flag()).Session(t)
	for range 2 {
		for i := range 40 {
			s.Same("SELECT id, CAST(REPLICATE('x', 200) AS varchar(200)) AS pad FROM dbo.sales WHERE id <> @p1 ORDER BY id", 100+i)
		}
	}
	mentions(t, adviceOn(s, "evicted")+adviceOn(s, "cache_full"), "working set is larger than the cache. Raise --memory-size")
}
