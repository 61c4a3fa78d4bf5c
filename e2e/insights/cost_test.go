package insights_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestSavingsAreNetOfTheProxysOwnRequests(t *testing.T) {
	bed := testbed.New(t)
	sent := func(kind string) int64 {
		_, metrics := bed.Get(t, "/metrics")
		n, err := strconv.ParseInt(regexp.MustCompile(`proxy_requests_total{kind="` + kind + `"} (\d+)`).FindStringSubmatch(metrics)[1], 10, 64)
		check(t, err)
		return n
	}
	inSessions := bed.Shim.Count(func(r *testbed.Request) bool { return !r.Monitor && !r.Contains("AS mine") })
	before := sent("session")
	w := bed.Wire(t, nil, bed.Through)
	for range 3 {
		w.Batch("SELECT SUM(amount) AS mine FROM dbo.sales")
	}
	w.Batch("SELECT @@ROWCOUNT AS mine; SET RESULT_SET_CACHING ON")
	expect(t, "the requests in sessions", sent("session")-before, fmt.Sprint(inSessions.Load()))

	s := bed.Session(t)
	s.Warm(total)
	probes, before := bed.Shim.Count(testbed.FromMonitor), sent("probe")
	if s.Hit(total); s.Excused == 0 {
		expect(t, "a hit's probes", sent("probe")-before, fmt.Sprint(probes.Load()))
	}
	expectRows(t, bed.Connect(t, bed.Through), `SELECT COUNT(*) FROM queryinsights.result_cache_stats WHERE proxy_requests > probes AND proxy_time_ms > 0
		AND ABS(backend_time_saved_ms - proxy_time_ms - net_time_saved_ms) < 0.003`, "[[1]]")
	_, body := bed.Get(t, "/api/status")
	status := decode[struct {
		Saved float64 `json:"backend_time_saved_ms"`
		Net   float64 `json:"net_time_saved_ms"`
		Cost  struct {
			MS float64 `json:"time_ms"`
		} `json:"proxy_cost"`
	}](t, body)
	if gap := status.Saved - status.Cost.MS - status.Net; status.Cost.MS == 0 || gap*gap > 1e-4 {
		t.Errorf("the status has %+v", status)
	}
}
