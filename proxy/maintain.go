package proxy

import (
	"math"
	"time"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/storage/disk"
)

// unusedDatabaseLife is how long a database's state outlives its last request, at least.
const unusedDatabaseLife = time.Hour

// maintain says at once if the monitor cannot log in, and then looks after memory.
func (s *Server) maintain() {
	platform, err := s.monitor.Platform(s.ctx)
	switch {
	case s.ctx.Err() != nil:
	case err != nil:
		s.config.Logger.Warn("the monitor cannot log in to the backend; nothing is cached until it can", "backend", s.backend.String(), "error", err)
	default:
		s.config.Logger.Info("connected to the backend", "backend", s.backend.String(), "platform", platform.String())
	}
	sweep := time.NewTicker(disk.SweepInterval)
	defer sweep.Stop()
	share := time.NewTicker(time.Second)
	defer share.Stop()
	free := time.NewTicker(unusedDatabaseLife)
	defer free.Stop()
	for {
		select {
		case <-share.C:
			s.memo.Resize(s.memoBytes())
			_ = s.switches.SavePending() // Whoever made the change was told that it could not be saved.
		case <-free.C:
			s.planner.FreeUnused()
			s.replicas.sweep(false)
		case <-sweep.C:
			s.lower.Sweep()
			s.cache.Sweep(s.config.Now())
		case <-s.ctx.Done():
			return
		}
	}
}

// reservedBytes is what a result in memory takes beside itself: its analysis, its file's place
// in the index, and the gaps that the allocator leaves among so many small objects.
const reservedBytes = request.SmallAnalysis + disk.IndexBytes + 200

// memoBytes gives the analyses what the results have reserved for them, and lends them what the results leave free.
func (s *Server) memoBytes() int64 {
	results := s.cache.Usage()
	own := ownMemoBytes(results.Capacity, s.lower.Usage().Disk.Entries)
	return own + results.Entries*request.SmallAnalysis + min(results.Bytes, results.Capacity-results.Bytes)
}

// ownMemoBytes is for the requests that have no result in memory. It makes way for the index of the disk's files.
func ownMemoBytes(cacheBytes, files int64) int64 {
	return max(4<<20, 12<<20+cacheBytes/16-files*disk.IndexBytes)
}

// workingBytes is the size of the budget. It has room for the largest result's capture, and for its reply beside that.
func (c *Config) workingBytes() int64 {
	const leastBytes, mostResultBytes = 64 << 20, math.MaxInt64 / 4
	largest := c.Caching.Policy.MaxResultBytes
	for _, caching := range c.Databases {
		largest = max(largest, caching.Policy.MaxResultBytes)
	}
	for _, policy := range c.Policies {
		if caching := c.Caching; policy.Adjust != nil {
			policy.Adjust(&caching)
			largest = max(largest, caching.Policy.MaxResultBytes)
		}
	}
	return max(leastBytes, c.MemoryBytes, 4*min(largest, mostResultBytes))
}
