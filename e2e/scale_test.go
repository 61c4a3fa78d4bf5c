package e2e

import (
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

var (
	scaleTables  = flag.Int("scale.tables", 200, "other tables in TestCostFollowsTheTablesConcerned")
	scaleEntries = flag.Int("scale.entries", 200, "other entries in TestCostFollowsTheTablesConcerned")
)

func TestCostFollowsTheTablesConcerned(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Install(t, testbed.Tracking, "sales", "stores")
	bed := b.Bed(t)
	s := bed.Session(t)

	// cost is what the monitor asks and is told for a hit, a write and an invalidation of one table.
	cost := func() (requests, packets int64) {
		// A fill is checked after its reply, and the next request might share that probe. The metrics wait for the check.
		fill := func() {
			s.Miss(total)
			bed.Get(t, "/metrics")
			s.Hit(total)
		}
		// After a long quiet spell a probe reads nothing ahead, so both measurements follow some writes.
		for range 2 {
			s.Direct.Exec(raise)
			fill()
		}
		var asked, told atomic.Int64
		defer bed.Shim.OnRequest(func(r *testbed.Request) {
			if r.Monitor {
				asked.Add(1)
				r.OnReply(func(tds.Packet) { told.Add(1) })
			}
		})()
		s.Hit(total)
		s.Direct.Exec(raise)
		fill()
		bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database": %q, "tables": ["dbo.sales"]}`, b.Database))
		fill()
		return asked.Load(), told.Load()
	}
	requests, packets := cost()

	var create strings.Builder
	for n := range *scaleTables {
		fmt.Fprintf(&create, "CREATE TABLE dbo.other%d (id int NOT NULL PRIMARY KEY)\n", n)
	}
	b.Exec(t, create.String())
	const store = "SELECT id, region FROM dbo.stores WHERE id <= @p1 ORDER BY id"
	for n := range *scaleEntries {
		s.Query(store, n)
	}

	if r, p := cost(); r != requests || p != packets {
		t.Errorf("%d requests and %d packets, against %d and %d in a small database", r, p, requests, packets)
	}
	s.Hit(store, 0)
	s.Hit(store, *scaleEntries-1)
}
