//go:build unix

package fleet

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestFleetRefreshesEachEntryOnce(t *testing.T) {
	f := newFleet(t, newRedis(t).url(), 3, "--refresh")
	sessions := f.sessions(t)
	refreshes := func() string {
		return sessions[0].Value("SELECT COUNT(*) FROM queryinsights.exec_requests_history WHERE is_refresh = 1 AND result_cache_hit = 1")
	}
	hitEverywhere := func() {
		for _, s := range sessions {
			s.Hit(testbed.Total)
		}
	}
	sessions[0].Miss(testbed.Total)
	hitEverywhere()
	runs := f.shim.Count(testbed.Marked("AS total"))
	f.Exec(t, testbed.Raise)
	testbed.Eventually(t, "a refresh", func() bool { return refreshes() != "0" })
	hitEverywhere()
	equal(t, "runs after a load", runs.Load(), 1)

	// A call reaches all nodes at the same moment, and also warms what only another node knows.
	sessions[2].Warm(testbed.Stores)
	contains(t, f.nodes[0].Post(t, "/api/refresh", `{"database": "`+f.Database+`"}`), `"warm":true,"refreshed":2,"current":2`)
	hitEverywhere()
	sessions[0].Hit(testbed.Stores)
	equal(t, "runs after a call", runs.Load(), 2)
}
