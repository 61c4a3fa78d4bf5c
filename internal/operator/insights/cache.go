package insights

import (
	"time"

	"github.com/tdscache/tdscache/internal/backend/cost"
)

// Entry describes one cached result, for result_cache_entries.
type Entry struct {
	Database  string
	Statement *Statement // never nil
	Login     string     // whose request filled it; empty if unknown
	Tier      string     // "memory" or "disk"
	Tables    []string
	Bytes     int64
	Rows      int64
	Hits      int64
	Cost      time.Duration // how long the backend took
	Created   time.Time
	LastUsed  time.Time // zero if unknown
}

// Stats are the counters, since the process started, that history cannot derive from requests.
// Hits, misses and time saved come from the requests themselves.
type Stats struct {
	Entries       int64
	Bytes         int64
	CapacityBytes int64
	Fills         int64
	Evictions     int64
	Invalidations int64
	Probes        int64
	CatalogHits   int64
	CatalogMisses int64

	DiskHits, DiskEntries, DiskBytes, DiskCapacityBytes, DiskEvictions int64

	RedisHits int64
	// FleetNodes counts the live nodes, this one included. It is zero without Redis, or while Redis is down.
	FleetNodes int64

	// Cost is what the proxy itself has sent to the backend.
	Cost cost.Totals
	// WhatIf is nil outside observe mode.
	WhatIf *WhatIf
}
