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
	budget := cacheBytes + cacheBytes/4 + 24<<20
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		metrics.Read(inUse)
		live := int64(inUse[0].Value.Uint64() + inUse[1].Value.Uint64())
		debug.SetMemoryLimit(max(budget, live+live/5+24<<20))
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}
