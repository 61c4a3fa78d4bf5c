package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/operator/vitals"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	whatIfRanked = "SELECT id, RANK() OVER (ORDER BY amount, id) AS place FROM dbo.sales ORDER BY id"
	whatIfClock  = "SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < GETDATE()"
)

// Each scenario's hits must be those of a proxy that really has its flags.
func TestWhatIfCountsWhatWouldReallyHit(t *testing.T) {
	flags := []string{"--min-duration=0", "--max-result-rows=5"}
	play := func(t *testing.T, bed *testbed.Bed) (hits int) {
		c, direct := bed.Connect(t, bed.Through), bed.Connect(t)
		ask := func(queries ...string) {
			for _, query := range queries {
				if c.Query(query).Hit {
					hits++
				}
			}
		}
		all := []string{total, whatIfRanked, whatIfClock, "SELECT id FROM dbo.sales ORDER BY id", "SELECT NEWID() AS n FROM dbo.stores"}
		ask(all...)
		ask(all...)
		direct.Exec(raise)
		ask(all...)
		c.Exec(raise) // No bound excuses a write through the proxy.
		ask(all...)
		ask(total)
		return hits
	}
	observing := testbed.New(t, append(flags, "--observe")...)
	equal(t, "hits served", play(t, observing), 0)
	rows := observing.Connect(t, observing.Through).Query("SELECT scenario, hits FROM queryinsights.result_cache_what_if ORDER BY hits, scenario").Rows()
	equal(t, "the view", fmt.Sprint(rows), "[[as_configured 2] [extended 4] [extended_10s 9] [extended_5m 9]]")
	for _, scenario := range whatIf(t, observing).Scenarios {
		bed := testbed.New(t, append(strings.Fields(scenario.Flags), flags...)...)
		equal(t, "real hits of "+scenario.Name, int64(play(t, bed)), scenario.Hits)
	}
}

func whatIf(t *testing.T, bed *testbed.Bed) *vitals.WhatIf {
	t.Helper()
	var status vitals.Status
	_, body := bed.Get(t, "/api/status")
	must(t, json.Unmarshal([]byte(body), &status))
	return status.WhatIf
}

func TestWhatIfSharesAreOfAllRequests(t *testing.T) {
	const delay = 200 * time.Millisecond
	bed := testbed.New(t, "--observe", "--min-duration=0")
	s := bed.Session(t)
	bed.Shim.OnRequest(func(r *testbed.Request) {
		if testbed.Marked("AS place")(r) || testbed.Marked("AS never")(r) {
			time.Sleep(delay)
		}
	})
	for range 2 {
		s.Miss(whatIfRanked)
		s.Miss("SELECT 1 AS never")
	}
	found := whatIf(t, bed)
	configured, extended := found.Scenarios[0], found.Scenarios[1]
	equal(t, "hits", [2]int64{configured.Hits, extended.Hits}, [2]int64{0, 1})
	least := float64(delay.Milliseconds())
	if found.BackendMS < 4*least || extended.SavedMS > found.BackendMS-3*least || configured.SavedMS > 0 {
		t.Errorf("the figures are %+v", found)
	}
}

func TestWhatIfStopsProbingWhatNoScenarioStores(t *testing.T) {
	bed := testbed.New(t, "--observe", "--min-table-rows=1000", "--min-duration=1h")
	c := bed.Connect(t, bed.Through)
	probes := func() (n int) {
		_, err := fmt.Sscan(c.Value("SELECT probes FROM queryinsights.result_cache_stats"), &n)
		must(t, err)
		return n
	}
	for range 30 {
		c.Query(whatIfRanked)
	}
	before := probes()
	for range 200 {
		c.Query(whatIfRanked)
	}
	if n := probes() - before; n > 50 {
		t.Errorf("200 queries took %d probes", n)
	}
	equal(t, "hits", whatIf(t, bed).Scenarios[3].Hits, 0)
}

func TestWhatIfKeepsPoliciesAndExclusions(t *testing.T) {
	config := filepath.Join(t.TempDir(), "tdscache.yaml")
	must(t, os.WriteFile(config, []byte("exclude-tables: [stores]\npolicies:\n  - {table: sales, max-staleness: 0}\n"), 0o600))
	bed := testbed.New(t, "--observe", "--config", config)
	s := bed.Session(t)
	for range 2 {
		for _, query := range []string{stores, stores, whatIfRanked, whatIfRanked, whatIfClock} {
			s.Miss(query)
		}
		s.Direct.Exec(raise)
	}
	for _, scenario := range whatIf(t, bed).Scenarios[1:] {
		equal(t, "hits of "+scenario.Name, scenario.Hits, 2)
	}
}
