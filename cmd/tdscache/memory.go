package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// boundMemory keeps the process near the cache's size. Left alone, Go's collector
// lets the heap grow to twice what is live, and a full cache is nearly all live.
// A fixed limit would instead have it run without pause once sessions or fills
// need more, so the limit always leaves room above what is in use.
func boundMemory(ctx context.Context, cacheBytes int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	budget := cacheBytes + cacheBytes*3/10 + 24<<20
	for limit := budget; ; {
		debug.SetMemoryLimit(limit)
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		limit = nextLimit(limit, budget, int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()))
	}
}

// nextLimit steers by the heap's goal. The limit also counts stacks and half-empty spans, so it does not tell how much room is left.
func nextLimit(limit, budget, live, goal int64) int64 {
	return max(budget, limit+live+live/8+4<<20-goal)
}
