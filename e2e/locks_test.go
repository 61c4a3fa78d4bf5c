package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// The batch that reads the counters decides by itself whether to scan the locks. Here a scan fails, and so shows in the log.
func TestLocksAreScannedOnlyBesideAWriter(t *testing.T) {
	const misspelled = "dm_tran_lockz"
	for _, source := range []testbed.Source{testbed.Log, testbed.IndexCounts} {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewEmbedded(t)
			b.Sample(t)
			b.Exec(t, createAudit)
			start := func() *testbed.Bed {
				bed := b.Bed(t, source.Flag())
				bed.Shim.OnRequest(func(r *testbed.Request) { r.Replace("dm_tran_locks", misspelled) })
				return bed
			}
			bed := start()
			s := bed.Session(t)
			changes(t, s, total, func() { s.Direct.Exec(raise) })
			equal(t, "a scan without a writer", strings.Contains(bed.Log(), misspelled), false)

			b.Connect(t).Exec("BEGIN TRAN", audit)
			// Only a commit makes the proxy look again, and the demo allows none beside an open write.
			second := start()
			second.Session(t).Miss(total)
			second.Await(t, misspelled)
		})
	}
}
