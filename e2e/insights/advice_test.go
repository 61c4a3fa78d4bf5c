package insights_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
	mentions(t, adviceOn(s, "runtime_constant"), "[[GETDATE --rules extended accepts this where it is compared with a date column", "compute the value in the application", " "+byClock+"]]")
	mentions(t, adviceOn(s, "window_function"), "[[RANK ", "--rules extended accepts this")
	expectRows(t, s.Conn, "SELECT rank FROM queryinsights.result_cache_advice ORDER BY lost_time_ms DESC, rank", "[[1] [2]]")
}

func TestAdviceOnADatabaseWideToken(t *testing.T) {
	s := testbed.New(t, testbed.Log.Flag()).Session(t)
	s.Warm(stores)
	s.Direct.Exec(testbed.Raise)
	s.Miss(stores)
	mentions(t, adviceOn(s, "database_wide_token"), "[[dbo.stores ", "may not have changed", "Replace --changes log")
}

func TestAdviceNamesOnlyTheTableThatKeepsChanging(t *testing.T) {
	const joined = "SELECT SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id WHERE s.id <> @p1"
	for _, source := range []testbed.Source{testbed.Traffic, testbed.Tracking, testbed.VersionTable} {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewBackend(t)
			b.Sample(t)
			b.Install(t, source, "sales", "stores")
			s := b.Bed(t, source.Flag()).Session(t)
			for writes := range 4 {
				for store := range 3 {
					s.Miss(joined, store)
				}
				if writes < 3 {
					expect(t, fmt.Sprint("the advice after ", writes, " writes"), adviceOn(s, "tables_changed"), "[]")
					s.Exec(source.Announce(testbed.Raise, "sales"))
				}
			}
			mentions(t, adviceOn(s, "tables_changed"), "[[dbo.sales These tables change too often", "--max-staleness")
			expectRows(t, s.Conn, "SELECT invalidations FROM queryinsights.result_cache_stats", "[[9]]")
		})
	}
}

func configFile(t *testing.T) (path string, save func(string)) {
	path = filepath.Join(t.TempDir(), "tdscache.yaml")
	save = func(text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }
	save("")
	return path, save
}

func TestAdviceGoesOnceItIsFollowed(t *testing.T) {
	path, save := configFile(t)
	bed := testbed.New(t, "--config", path)
	s := bed.Session(t, app("reports"))
	advised := func(want string) {
		t.Helper()
		expectRows(t, s.Conn, "SELECT cause FROM queryinsights.result_cache_advice ORDER BY cause", want)
	}
	reload := func(config string) {
		save(config)
		bed.Post(t, "/api/reload", "")
	}
	s.Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF")
	s.Relayed(eligibility.DatabaseOff, total)
	advised("[[database_off]]")
	bed.Enable(t)
	advised("[]")

	s.Relayed(eligibility.WindowFunction, ranked)
	s.Relayed(eligibility.RuntimeConstant, byClock)
	reload("policies: [{application: others, rules: extended}]")
	advised("[[runtime_constant] [window_function]]")
	reload("policies: [{name: bi, application: reports, rules: extended}]")
	advised("[]")
	s.Relayed(eligibility.RuntimeConstant, byClock)
	advised("[[runtime_constant]]")
	if cure := adviceOn(s, "runtime_constant"); strings.Contains(cure, "extended") || !strings.Contains(cure, `max-staleness in the policy "bi"`) {
		t.Errorf("under a policy with extended rules: %s", cure)
	}
	s.Warm(byClock + " /* tdscache:max-staleness=1h */")
	advised("[]")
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
