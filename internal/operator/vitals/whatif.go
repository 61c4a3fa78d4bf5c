package vitals

import (
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
)

// WhatIf is what --observe has found that the cache would save under several settings.
type WhatIf struct {
	// Requests and BackendMS are of every request that was relayed while observing, cacheable or not.
	Requests  int64   `json:"requests"`
	BackendMS float64 `json:"backend_time_ms"`
	// Scenarios begins with the settings in use. Each of the others adds to the one before it.
	Scenarios []Scenario `json:"scenarios"`
}

// Scenario is the estimate for one choice of settings.
type Scenario struct {
	Name string `json:"name"`
	// Flags turn it on. They are empty for the settings in use.
	Flags string `json:"flags"`
	Hits  int64  `json:"hits"`
	// SavedMS is the backend time of those hits, less that of the probes which they would need.
	SavedMS float64 `json:"backend_time_saved_ms"`
	// Share is SavedMS over BackendMS, at most 1.
	Share float64 `json:"share"`
}

// NewWhatIf returns nil for nil.
func NewWhatIf(found *insights.WhatIf) *WhatIf {
	if found == nil {
		return nil
	}
	milliseconds := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	w := &WhatIf{Requests: found.Requests, BackendMS: milliseconds(found.Backend)}
	for _, s := range found.Scenarios {
		w.Scenarios = append(w.Scenarios, Scenario{s.Name, s.Flags, s.Hits, milliseconds(s.Saved), found.Share(s)})
	}
	return w
}
