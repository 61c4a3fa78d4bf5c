// Package invalidation decides whether what was read from a database still
// holds. A Tracker probes one database, Versions join the state of its tables, a Ledger
// follows the writes that pass the proxy, and a Stamp sums up both for an entry.
package invalidation

import "github.com/tdscache/tdscache/internal/sql/tsql"

// Tokens are a database's state at one moment. While they are unchanged, so is all that is committed in it.
type Tokens struct {
	// Incarnation differs after a restart, failover, restore or drop, when counters may rewind.
	Incarnation string
	// Fragile says that those cannot be seen, so that Incarnation differs whenever the monitor reconnects.
	Fragile bool
	// Data differs whenever data, schema or grants may have changed. It is empty
	// where the backend has no such token.
	Data string
	// Grants differs whenever rights held outside the database may have changed.
	Grants string
	// NeedsGate is set where Data moves before a write is visible.
	NeedsGate bool
	// Writers names the write transactions that Data may count although they are not visible yet.
	// They were open after Data was read, and Writers differs once one of them has ended.
	Writers string
	// Committing says that a write may become visible at any moment, without a change in the tokens.
	Committing bool
	// Unavailable says why Data is empty, and what to do.
	Unavailable string
	// MissingGrant is the statement in Unavailable, if a permission is all that is missing.
	MissingGrant string
	// Server is the server's name for itself.
	Server string
}

// Table is a base table.
type Table struct {
	ID           int64
	Schema, Name string
	// Tracked says that Change Tracking sees all of its writes, and that the monitor may read it.
	Tracked bool
}

// String returns the quoted two-part name.
func (t Table) String() string { return tsql.QuoteName(t.Schema) + "." + tsql.QuoteName(t.Name) }

// Version differs whenever a table's rows may have changed.
type Version struct {
	Token string
	// Busy says that Token counts a write that may not be visible yet, so nothing may be stored under it.
	Busy bool
}
