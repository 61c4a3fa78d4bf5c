package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/operator/vitals"
	"github.com/tdscache/tdscache/invalidation"
)

// window is an alias so that the embedded field is not exported.
type window = vitals.Window

func (s *Server) status() vitals.Status {
	status := vitals.Status{
		Node: s.config.History.Node, Backend: vitals.Backend{Address: s.backend.String()},
		Bypass: s.bypass.Load(), Observe: s.config.Observe, Tiers: s.tiers(),
	}
	if platform := s.platform.Load(); platform != nil {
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
	for d := range s.allDatabases() {
		for _, seen := range d.Tables() {
			table := vitals.Table{Database: d.name, Name: seen.Schema + "." + seen.Name, Source: seen.Source.String(), Note: seen.Note, Changed: s.lastChange(d, seen)}
			if seen.Problem != nil {
				table.Source, table.Problem = "", seen.Problem.Error()
			}
			tables = append(tables, table)
		}
	}
	return tables
}

// lastChange adds what no token shows: writes that passed this node, and invalidation on request.
func (s *Server) lastChange(d *database, seen scope.TableStatus) time.Time {
	last := seen.Changed
	if seen.Source == invalidation.Proxy {
		if written, _ := s.ledger.Written(s.ctx, d.folded, []invalidation.Table{seen.Table}, d.caching.MaxStaleness); written != 0 {
			last = written.Time()
		}
	}
	if mark := s.settings.Database(d.name).TableVoided(seen.Name); mark != 0 && time.Unix(0, mark).After(last) {
		last = time.Unix(0, mark)
	}
	return last
}
