package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/resultcache"
)

// entries feeds queryinsights.result_cache_entries.
func (s *Server) entries(yield func(insights.Entry) bool) {
	list := func(e *resultcache.Entry, tier string, used time.Time) bool {
		return yield(insights.Entry{
			Database: e.Database, Statement: s.history.NewStatement(e.Command), Login: e.Login, Tier: tier, Tables: e.Tables,
			Bytes: int64(len(e.Reply)), Rows: e.Rows, Hits: e.Hits(), Cost: e.Cost, Created: e.Filled, LastUsed: used,
		})
	}
	for _, e := range s.cache.All() {
		if !list(e, "memory", e.LastUsed()) {
			return
		}
	}
	for e, used := range s.lower.OnDiskOnly() {
		if !list(e, "disk", used) {
			return
		}
	}
}

// stats feeds queryinsights.result_cache_stats.
func (s *Server) stats() insights.Stats {
	usage, lower, planned := s.cache.Usage(), s.lower.Usage(), s.plannerStats()
	stats := insights.Stats{
		Entries: usage.Entries, Bytes: usage.Bytes, CapacityBytes: usage.Capacity, Evictions: usage.Evictions,
		Fills: planned.Fills, Invalidations: planned.Replaced,
		Probes: planned.Probes, CatalogHits: planned.CatalogHits, CatalogMisses: planned.CatalogMisses,
		DiskHits: lower.DiskHits, DiskEntries: lower.Disk.Entries, DiskBytes: lower.Disk.Bytes,
		DiskCapacityBytes: lower.Disk.Capacity, DiskEvictions: lower.Disk.Evictions, RedisHits: lower.RedisHits,
		Cost: s.monitor.Cost().Totals(), WhatIf: s.planner.WhatIf(),
	}
	if s.fleet != nil && s.fleet.Up() {
		stats.FleetNodes = int64(s.fleet.Nodes())
	}
	return stats
}
