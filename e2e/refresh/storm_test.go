package refresh

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// The storm's readers never rest, and so fill most entries before a refresh can. A slower viewer
// beside them is served by refreshes, each of which races with a write.
func TestStorm(t *testing.T) {
	for _, bound := range []time.Duration{0, 30 * time.Millisecond} {
		t.Run(bound.String(), func(t *testing.T) {
			backend := newBackend(t)
			storm := testbed.Storm{Seed: 18, Reads: 1000, Source: testbed.Auto, MaxStaleness: bound}
			flags := storm.Prepare(t, backend)
			if backend.Platform == testbed.Babelfish { // Without it, the storm's writes would void the viewer's entry.
				flags = append(flags, "--change-stream", backend.PostgresURL(t))
			} else {
				backend.Install(t, testbed.Tracking, "sales")
			}
			b := bedOf(t, backend, nil, flags...)
			storm.Meanwhile = func() { viewBesideWrites(b) }
			storm.Run(t, b.Bed)
			t.Logf("%+v", b.stats())
		})
	}
}

func viewBesideWrites(b bed) {
	const query = "/* tdscache:max-staleness=0s */ SELECT MAX(store_id) FROM dbo.sales"
	viewer, writer, random := b.Connect(b.t, b.Through), b.Connect(b.t), rand.New(rand.NewPCG(18, 0))
	view := func(want int) (hit bool) {
		got := viewer.Query(query)
		if got.Value() != strconv.Itoa(want) {
			b.t.Fatalf("got %v, want %d", got, want)
		}
		return got.Hit
	}
	n, took := 3, time.Millisecond
	b.await("refreshes to be used", func(s stats) bool {
		testbed.Eventually(b.t, "a hit", func() bool { return view(n) })
		n++
		write := "UPDATE dbo.sales SET store_id = " + strconv.Itoa(n) + " WHERE id = 1"
		written, began := make(chan error), time.Now()
		// The write falls anywhere in the refresh, or before it.
		time.AfterFunc(time.Duration(random.Int64N(int64(2*took)))-took, func() { written <- writer.Run(write).Err })
		b.refresh("sales", "storm0")
		took = min(time.Since(began), 100*time.Millisecond)
		must(b.t, <-written)
		view(n)
		return s.Stored >= 12 && s.Used >= 3
	})
}
