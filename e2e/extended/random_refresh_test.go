package extended

import (
	"encoding/json"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// TestRandomTrafficWithRefresh has a load job call for a refresh now and then, so that the
// sessions are served what the refresh login has stored. A long run also meets the poll's refreshes.
func TestRandomTrafficWithRefresh(t *testing.T) {
	g := newTraffic(t, extended, testbed.Auto, "--refresh")
	for step := range *steps {
		// The call would wait for an open write to end.
		if g.step(); step%25 == 0 && g.open == nil {
			g.note("a load job", g.bed.Post(t, "/api/refresh", `{"database": "`+g.bed.Database+`"}`))
		}
	}
	var status struct {
		Refresh struct{ Stored, Used, Refused, Failed int }
	}
	_, body := g.bed.Get(t, "/api/status")
	must(t, json.Unmarshal([]byte(body), &status))
	t.Logf("%d steps: %d of %d queries hit; refreshes: %+v", *steps, g.hits, g.queries, status.Refresh)
	if status.Refresh.Used == 0 {
		t.Error("no refreshed entry was used")
	}
}
