//go:build unix

package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// BenchmarkHit reports the median time of a hit of 20 rows at a driver. The tiers take
// turns, so that they meet the same load. With no room in memory, every hit goes to the slower tier.
func BenchmarkHit(b *testing.B) {
	for _, staleness := range []string{"0s", "1h"} {
		b.Run("staleness="+staleness, func(b *testing.B) {
			backend := testbed.NewBackend(b)
			backend.Sample(b)
			flags := map[string][]string{
				"memory": nil,
				"disk":   {"--memory-size=1KiB"},
				"redis":  {"--memory-size=1KiB", "--disk-size=0", "--redis", newRedis(b).url(), "--secret-file", writeFile(b, secret)},
			}
			sessions, times := map[string]*testbed.Session{}, map[string][]time.Duration{}
			for tier := range flags {
				node := backend.Serve(b, nil, append(flags[tier], "--min-table-rows=0", "--max-staleness", staleness)...)
				node.Enable(b)
				sessions[tier] = node.Session(b)
				if sessions[tier].Warm(twentyRows); tier == "disk" {
					awaitFiles(b, node.DataDir, 1)
				}
			}
			for b.Loop() {
				for tier, s := range sessions {
					began := time.Now()
					if !s.Run(twentyRows).Hit {
						b.Fatal("a miss in ", tier)
					}
					times[tier] = append(times[tier], time.Since(began))
				}
			}
			for tier, s := range sessions {
				slices.Sort(times[tier])
				b.ReportMetric(float64(times[tier][len(times[tier])/2].Microseconds()), "µs/"+tier+"-hit")
				if tier != "memory" {
					equal(b, "hits in "+tier, sum(s, tier+"_hits"), sum(s, "result_hits"))
				}
			}
		})
	}
}
