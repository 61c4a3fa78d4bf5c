package proxy

import "github.com/tdscache/tdscache/internal/insights"

// entries feeds queryinsights.result_cache_entries.
func (s *Server) entries(yield func(insights.Entry) bool) {
	for _, e := range s.cache.All() {
		if !yield(insights.Entry{
			Database: e.Database, Statement: s.history.NewStatement(e.Command), Login: e.Login, Tier: "memory", Tables: e.Tables,
			Bytes: int64(len(e.Reply)), Rows: e.Rows, Hits: e.Hits(), Cost: e.Cost, Created: e.Filled, LastUsed: e.LastUsed(),
		}) {
			return
		}
	}
}

// stats feeds queryinsights.result_cache_stats.
func (s *Server) stats() insights.Stats {
	usage := s.cache.Usage()
	stats := insights.Stats{
		Entries: usage.Entries, Bytes: usage.Bytes, CapacityBytes: usage.Capacity, Evictions: usage.Evictions,
		Fills: s.fills.Load(), Invalidations: s.voidings.Load(),
	}
	for d := range s.allDatabases() {
		stats.Probes += d.Tracker.Probes()
		stats.CatalogHits += d.Reused.Load()
		stats.CatalogMisses += d.Read.Load()
	}
	return stats
}
