package proxy

import (
	"github.com/tdscache/tdscache/internal/operator/vitals"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// window is an alias so that the embedded field is not exported.
type window = vitals.Window

func (s *Server) status() vitals.Status {
	settings, stats := s.planner.Settings(), s.plannerStats()
	status := vitals.Status{
		Node: s.config.History.Node, Backend: vitals.Backend{Address: s.backend.String()},
		Bypass: settings.Bypass, Observe: settings.Observe, Tiers: s.tiers(), Refresh: s.refreshStats(),
		Audits: vitals.Audits{Runs: stats.Audits, Differences: stats.AuditFailures},
		WhatIf: vitals.NewWhatIf(s.planner.WhatIf()),
	}
	if platform, known := s.monitor.KnownPlatform(); known {
		status.Backend.Platform = platform.String()
	}
	return status
}

func (s *Server) tiers() []vitals.Tier {
	memory, lower := s.cache.Usage(), s.lower.Usage()
	tiers := []vitals.Tier{{Name: "memory", Usage: new(vitals.Usage(memory))}}
	if disk := lower.Disk; disk.Capacity > 0 {
		usage := &vitals.Usage{Entries: disk.Entries, Bytes: disk.Bytes, Capacity: disk.Capacity, Evictions: disk.Evictions}
		tiers = append(tiers, vitals.Tier{Name: "disk", Usage: usage, Loads: &lower.DiskHits})
	}
	if s.fleet != nil {
		tiers = append(tiers, vitals.Tier{Name: "redis", Down: !s.fleet.Up(), Loads: &lower.RedisHits, Nodes: s.fleet.Nodes()})
	}
	return tiers
}

func (s *Server) tables() (tables []vitals.Table) {
	for _, d := range s.planner.Databases() {
		for _, seen := range s.planner.Tables(d) {
			table := vitals.Table{Database: d.Name, Name: seen.Schema + "." + seen.Name, Source: seen.Source.String(), Note: seen.Note, Changed: seen.Changed}
			table.Quoted = tsql.QuoteName(seen.Schema) + "." + tsql.QuoteName(seen.Name)
			if seen.Problem != nil {
				table.Source, table.Problem = "", seen.Problem.Error()
			}
			tables = append(tables, table)
		}
	}
	return tables
}
