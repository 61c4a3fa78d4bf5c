package insights

import (
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

type entryRow struct {
	Entry
	node string
	age  time.Duration
}

var entryColumns = columns[*entryRow]{
	shown: []column[*entryRow]{
		{"node", nameType, func(e *entryRow) engine.Datum { return nameOf(e.node) }},
		{"database_name", nameType, func(e *entryRow) engine.Datum { return nameOf(e.Database) }},
		{"tier", statusType, func(e *entryRow) engine.Datum { return textOrNull(e.Tier) }},
		{"size_bytes", engine.BigInt, func(e *entryRow) engine.Datum { return engine.Int(e.Bytes) }},
		{"row_count", engine.BigInt, func(e *entryRow) engine.Datum { return engine.Int(e.Rows) }},
		{"hits", engine.BigInt, func(e *entryRow) engine.Datum { return engine.Int(e.Hits) }},
		{"backend_time_ms", thousandths, func(e *entryRow) engine.Datum { return engine.Int(e.Cost.Microseconds()) }},
		{"created_time", timeType, func(e *entryRow) engine.Datum { return timeOrNull(e.Created) }},
		{"last_used_time", timeType, func(e *entryRow) engine.Datum { return timeOrNull(e.LastUsed) }},
		{"age_seconds", engine.Integer, func(e *entryRow) engine.Datum { return intOf(int64(e.age / time.Second)) }},
		{"tables", textType, func(e *entryRow) engine.Datum {
			return textOrNull(prefix(strings.Join(e.Tables, ", "), MaxCommandBytes))
		}},
		{"login_name", nameType, func(e *entryRow) engine.Datum { return nameOf(e.Login) }},
		{"query_hash", longNameType, func(e *entryRow) engine.Datum { return textOrNull(e.Statement.describe().hash) }},
		{"command", textType, func(e *entryRow) engine.Datum { return textOrNull(e.Statement.Command()) }},
	},
}

func (r *reader) entries() (list []*entryRow, _ error) {
	opts := &r.store.opts
	if opts.Entries == nil {
		return nil, nil
	}
	now := opts.Now()
	add := func(e Entry, node string) {
		// An entry has no SID, and another database may have a contained user of the same name.
		own := r.isLogin(e.Login) && (r.Session == nil || strings.EqualFold(e.Database, r.own.Database))
		if (own || r.overseesDatabase(e.Database)) && r.charge(rowBytes) {
			list = append(list, &entryRow{e, node, now.Sub(e.Created)})
		}
	}
	for e := range opts.Entries {
		add(e, opts.Node)
	}
	for _, a := range r.askPeers(ofEntries) {
		for _, e := range a.Entries {
			e.Statement = r.store.NewStatement(e.Command)
			add(e.Entry, a.Node)
		}
	}
	return list, nil
}

type statsRow struct {
	Snapshot
	node string
}

var statsColumns = columns[*statsRow]{
	shown: []column[*statsRow]{
		{"node", nameType, func(s *statsRow) engine.Datum { return nameOf(s.node) }},
		{"start_time", timeType, func(s *statsRow) engine.Datum { return timeOrNull(s.Started) }},
		{"result_hits", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Outcomes[Hit].Count) }},
		{"result_misses", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Outcomes[Created].Count) }},
		{"not_applicable", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Outcomes[NotApplicable].Count) }},
		{"result_hit_rate", rateType, func(s *statsRow) engine.Datum { return rateOf(s.Outcomes[Hit].Count, s.Outcomes[Created].Count) }},
		{"catalog_hits", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.CatalogHits) }},
		{"catalog_misses", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.CatalogMisses) }},
		{"catalog_hit_rate", rateType, func(s *statsRow) engine.Datum { return rateOf(s.Stats.CatalogHits, s.Stats.CatalogMisses) }},
		{"fills", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Fills) }},
		{"evictions", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Evictions) }},
		{"invalidations", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Invalidations) }},
		{"probes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Probes) }},
		{"backend_time_saved_ms", thousandths, func(s *statsRow) engine.Datum { return engine.Int(s.Saved.Microseconds()) }},
		{"entries", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Entries) }},
		{"size_bytes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Bytes) }},
		{"capacity_bytes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.CapacityBytes) }},
		{"disk_hits", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.DiskHits) }},
		{"disk_entries", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.DiskEntries) }},
		{"disk_size_bytes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.DiskBytes) }},
		{"disk_capacity_bytes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.DiskCapacityBytes) }},
		{"disk_evictions", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.DiskEvictions) }},
		{"redis_hits", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.RedisHits) }},
		{"fleet_nodes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.FleetNodes) }},
		{"observed_hits", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.WouldHaveHit) }},
		{"observed_differences", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.AnswersDiffered) }},
		{"observed_time_saved_ms", thousandths, func(s *statsRow) engine.Datum { return engine.Int(s.WouldHaveSaved.Microseconds()) }},
		{"history_bytes", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.HistoryBytes) }},
		{"history_rows_dropped", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Dropped) }},
		{"history_is_durable", engine.Bit, func(s *statsRow) engine.Datum { return engine.Bool(s.Durable) }},
		{"proxy_requests", engine.BigInt, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Cost.Sum().Requests) }},
		{"proxy_time_ms", thousandths, func(s *statsRow) engine.Datum { return engine.Int(s.Stats.Cost.Sum().Elapsed.Microseconds()) }},
		{"net_time_saved_ms", thousandths, func(s *statsRow) engine.Datum { return engine.Int(s.NetSaved().Microseconds()) }},
	},
}

func (r *reader) stats() ([]*statsRow, error) {
	rows := []*statsRow{{r.store.Snapshot(), r.store.opts.Node}}
	for _, a := range r.askPeers(ofStats) {
		if a.Stats != nil {
			rows = append(rows, &statsRow{*a.Stats, a.Node})
		}
	}
	return rows, nil
}
