//go:build unix

package fleet

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testbed"
)

// BenchmarkHit times hits of 20 rows at a driver. With no room in memory, every hit goes to the tier beneath.
func BenchmarkHit(b *testing.B) {
	for _, staleness := range []string{"0s", "1m"} {
		for _, tier := range []struct {
			name  string
			flags []string
		}{
			{"memory", nil},
			{"disk", []string{"--memory-size=1KiB"}},
			{"redis", []string{"--memory-size=1KiB", "--disk-size=0"}},
		} {
			b.Run("staleness="+staleness+"/"+tier.name, func(b *testing.B) {
				r, backend := newRedis(b), testbed.NewBackend(b)
				backend.Sample(b)
				node := backend.Serve(b, nil, append(tier.flags, "--min-table-rows=0", "--max-staleness", staleness, "--redis", r.url(), "--secret-file", writeFile(b, secret))...)
				node.Enable(b)
				s := node.Session(b)
				s.Warm(twentyRows)
				if tier.name != "redis" {
					awaitFiles(b, node.DataDir, 1)
				}
				for b.Loop() {
					if !s.Run(twentyRows).Hit {
						b.Fatal("a miss")
					}
				}
				if tier.name != "memory" {
					equal(b, "hits of the tier", sum(s, tier.name+"_hits"), sum(s, "result_hits"))
				}
			})
		}
	}
}
