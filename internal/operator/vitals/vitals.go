// Package vitals is what a proxy shows of itself to its HTTP side. It keeps
// those types out of the proxy's public API.
package vitals

import (
	"context"
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/refresh"
)

// Source reads one proxy's state.
type Source struct {
	History *insights.Store
	Status  func() Status
	// Tables lists those that queries have read, in no order.
	Tables func() []Table
	// Reach asks the backend for the names of its databases, which also shows whether it answers.
	Reach func(ctx context.Context) ([]string, error)
	// Setup describes those databases, and any others that have caching on or are in use.
	Setup func(databases []string) Setup
	// Missing returns those of some names that mean nothing in a database, as far as the backend can tell.
	Missing func(ctx context.Context, database string, tables []string) []string
	// Refresh waits until the entries on some invalidated tables are warm. It is nil if refreshing is off.
	Refresh func(ctx context.Context, database string, tables []string) (refresh.Report, error)
}

// Status is the proxy's settings and its tiers. Reading it takes no I/O.
type Status struct {
	Node    string  `json:"node"`
	Backend Backend `json:"backend"`
	Bypass  bool    `json:"bypass"`
	Observe bool    `json:"observe"`
	Tiers   []Tier  `json:"tiers"`
	Audits  Audits  `json:"audits"`
	// Refresh is nil if refreshing is off.
	Refresh *refresh.Stats `json:"refresh,omitempty"`
	// WhatIf is nil unless Observe is set.
	WhatIf *WhatIf `json:"what_if,omitempty"`
}

// Audits counts the hits that were run again, and those that showed a change source to have missed a write.
type Audits struct {
	Runs        int64 `json:"runs"`
	Differences int64 `json:"differences"`
}

// Backend holds no credentials.
type Backend struct {
	Address string `json:"address"`
	// Platform is empty until the monitor has logged in.
	Platform string `json:"platform,omitempty"`
}

// Tier is one place where results are kept.
type Tier struct {
	Name string `json:"name"`
	Down bool   `json:"down"`
	// Usage is nil for a tier that another server bounds.
	*Usage
	// Loads counts the results that were brought into memory from the tier. It is nil for memory itself.
	Loads *int64 `json:"loads,omitempty"`
	// Nodes counts the proxies that share the tier, if any can.
	Nodes int `json:"nodes,omitempty"`
}

// Usage is a tier's content.
type Usage struct {
	Entries   int64 `json:"entries"`
	Bytes     int64 `json:"bytes"`
	Capacity  int64 `json:"capacity_bytes"`
	Evictions int64 `json:"evictions"`
}

// Table is a table's change source, and its last change as the proxy saw it.
type Table struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	// Quoted is the name as T-SQL and /api/invalidate take it, whatever characters it holds.
	Quoted string `json:"quoted"`
	// Source is a value of --changes, or empty with a Problem.
	Source  string `json:"source,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Note says why it has no narrower source.
	Note    string    `json:"note,omitempty"`
	Changed time.Time `json:"changed,omitzero"`
}

// Window exports nothing, so a type that embeds it shows its Source only to Of.
type Window struct{ shown Source }

// NewWindow returns a window on the source.
func NewWindow(source Source) Window { return Window{source} }

func (w *Window) source() Source { return w.shown }

// Of returns the Source of a proxy that embeds a Window.
func Of(proxy interface{ source() Source }) Source { return proxy.source() }
