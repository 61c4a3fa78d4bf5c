// Package invalidation decides whether what was read from a database still
// holds. A Tracker probes one database and reads its tables' versions, a Ledger
// follows the writes that pass the proxy, and a Stamp sums up both for an entry.
package invalidation

import "context"

// Backend is one database, as the monitor login sees it. Its methods must return once their context ends.
type Backend interface {
	// Pulse is asked for every hit, so it must be cheap.
	Pulse(ctx context.Context) (Pulse, error)
	// WritersInFlight is the gate: whether a write has begun and is not yet visible.
	WritersInFlight(ctx context.Context) (bool, error)
	// Versions asks a per-table source. Tables that it does not cover are left out.
	Versions(ctx context.Context, source Source, tables []Table) (map[int64]Version, error)
}

// Pulse is the database-wide state.
type Pulse struct {
	// Incarnation differs after a restart, failover or restore, when counters may rewind.
	Incarnation string
	// Fragile says that Incarnation also differs after a probe has been interrupted.
	Fragile bool
	// Data differs whenever data, schema or grants may have changed. It is empty
	// where the backend has no such token.
	Data string
	// Grants differs whenever rights held outside the database may have changed.
	Grants string
	// NeedsGate is set where Data moves before a write is visible.
	NeedsGate bool
	// Unavailable says what to do about an empty Data.
	Unavailable string
	// Server is the server's name for itself.
	Server string
}

// Table is a base table.
type Table struct {
	ID           int64
	Schema, Name string
	Tracked      bool // has Change Tracking
}

// Version is one table's state.
type Version struct {
	Token string
	Busy  bool // Token counts a write that may not be visible yet
}
