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
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	sample := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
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
		limit = max(budget, heap{live: sample(0), goal: sample(1), stacks: sample(2)}.leastLimit(limit))
	}
}

// heap is the collector's state. It collects when the heap reaches goal.
type heap struct{ live, goal, stacks int64 }

// leastLimit moves the limit by what the goal lacks or has to spare. The limit also counts
// half-empty spans, so one that is simply set above the live heap may leave no room.
func (h heap) leastLimit(current int64) int64 {
	wanted := h.live + h.live/8 + 4<<20
	// A small heap's goal does not follow the limit, which would then rise for ever.
	return min(current+wanted-h.goal, 2*h.live+h.stacks+32<<20)
}
