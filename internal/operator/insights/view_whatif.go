package insights

import (
	"math"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// WhatIf is what observe mode has found that the cache would save under several settings.
type WhatIf struct {
	// Requests and Backend are of every request that was relayed, cacheable or not.
	Requests  int64
	Backend   time.Duration
	Scenarios []Scenario
}

// Scenario is the estimate for one choice of settings.
type Scenario struct {
	Name, Flags string
	Hits        int64
	// Saved is the backend time of the hits, less the time of the probes. It may be negative.
	Saved time.Duration
}

// Share returns the part of all backend time that a scenario saves.
func (w *WhatIf) Share(s Scenario) float64 {
	if w.Backend <= 0 {
		return 0
	}
	return min(float64(s.Saved)/float64(w.Backend), 1)
}

type whatIfRow struct {
	Scenario
	all  *WhatIf
	node string
}

var whatIfColumns = columns[*whatIfRow]{
	shown: []column[*whatIfRow]{
		{"scenario", statusType, func(w *whatIfRow) engine.Datum { return textOrNull(w.Name) }},
		{"percent_saved", engine.Decimal(18, 1), func(w *whatIfRow) engine.Datum {
			return engine.Int(int64(math.Round(1000 * w.all.Share(w.Scenario))))
		}},
		{"hits", engine.BigInt, func(w *whatIfRow) engine.Datum { return engine.Int(w.Hits) }},
		{"requests", engine.BigInt, func(w *whatIfRow) engine.Datum { return engine.Int(w.all.Requests) }},
		{"net_time_saved_ms", thousandths, func(w *whatIfRow) engine.Datum { return engine.Int(w.Saved.Microseconds()) }},
		{"backend_time_ms", thousandths, func(w *whatIfRow) engine.Datum { return engine.Int(w.all.Backend.Microseconds()) }},
		{"flags", nameType, func(w *whatIfRow) engine.Datum { return textOrNull(w.Flags) }},
		{"node", nameType, func(w *whatIfRow) engine.Datum { return nameOf(w.node) }},
	},
}

// whatIf has no rows for a node that is not observing.
func (r *reader) whatIf() (rows []*whatIfRow, _ error) {
	nodes, err := r.stats()
	for _, node := range nodes {
		if all := node.Stats.WhatIf; all != nil {
			for _, scenario := range all.Scenarios {
				rows = append(rows, &whatIfRow{scenario, all, node.node})
			}
		}
	}
	return rows, err
}
