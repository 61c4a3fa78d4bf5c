package invalidation

import (
	"crypto/rand"
	"errors"
	"strconv"
)

// ErrNoSource means that nothing can tell when a table changes.
var ErrNoSource = errors.New("no change source")

// thisRun keeps an entry that rests on this process's Ledger from outliving it.
var thisRun = rand.Text()

// Versions is the state of a set of tables.
type Versions struct {
	// Busy says that a write is in flight, so a result read now must not be stored.
	Busy bool
	// DatabaseWide says that some table has only the database's token for a version.
	DatabaseWide bool
	// Sources names each table's source, in the order given.
	Sources []Source

	incarnation, data digest
	distrusted        uint8 // a bit for each source
}

// TableVersion is a table's version, and the source that gave it.
type TableVersion struct {
	Table  Table
	Source Source
	Version
}

// Join sums up versions that were read after r. The distrusted sources are those that would have
// given one of them, had they not been caught missing a change. Against a stamp from before that,
// the change is Voided, which no staleness bound excuses.
func (r *Reading) Join(tables []TableVersion, distrusted ...Source) Versions {
	v := Versions{incarnation: digestOf(r.tokens.Incarnation)}
	var parts []string
	for _, table := range tables {
		if table.Source == Proxy {
			table.Token = thisRun
		}
		v.Busy = v.Busy || table.Busy
		v.DatabaseWide = v.DatabaseWide || table.Source == Log
		v.Sources = append(v.Sources, table.Source)
		parts = append(parts, strconv.FormatInt(table.Table.ID, 10), table.Source.String(), table.Token)
	}
	for _, source := range distrusted {
		v.distrusted |= 1 << source
	}
	v.data = digestOf(parts...)
	return v
}

// With returns versions that also depend on one more token.
func (v Versions) With(more Version) Versions {
	v.data = digestOf(string(v.data[:]), more.Token)
	v.Busy = v.Busy || more.Busy
	return v
}
