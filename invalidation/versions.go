package invalidation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// ErrNoSource means that nothing can tell when a table changes.
var ErrNoSource = errors.New("no change source")

// thisRun keeps an entry that rests on this process's Ledger from outliving it.
var thisRun = rand.Text()

// Versions is the state of a set of tables.
type Versions struct {
	// Busy: a write is in flight, so a result read now must not be stored.
	Busy bool
	// DatabaseWide: some table has only the database's token for a version.
	DatabaseWide bool
	// Sources names each table's source, in the order given.
	Sources []Source

	incarnation, data digest
}

// Versions reads the tables' versions. They are at least as fresh as r.
func (t *Tracker) Versions(ctx context.Context, r *Reading, source Source, tables []Table) (Versions, error) {
	own, ownSource, err := t.ownVersions(ctx, r, source, tables)
	if err != nil {
		return Versions{}, err
	}
	v := Versions{incarnation: digestOf(r.pulse.Incarnation)}
	var parts []string
	for _, table := range tables {
		from := ownSource
		version, ok := own[table.ID]
		switch {
		case ok:
		case source == Proxy:
			version.Token = thisRun
		case source != Auto && source != Log:
			return Versions{}, fmt.Errorf("%w: %s does not cover %s.%s; see tdscache track", ErrNoSource, source, table.Schema, table.Name)
		case r.pulse.Data == "":
			return Versions{}, fmt.Errorf("%w: %s", ErrNoSource, r.pulse.Unavailable)
		default:
			from, version = Log, Version{Token: r.pulse.Data, Busy: !r.settled}
			v.DatabaseWide = true
		}
		v.Busy = v.Busy || version.Busy
		v.Sources = append(v.Sources, from)
		parts = append(parts, strconv.FormatInt(table.ID, 10), from.String(), version.Token)
	}
	v.data = digestOf(parts...)
	return v, nil
}

// With returns versions that also depend on one more token.
func (v Versions) With(more Version) Versions {
	v.data = digestOf(string(v.data[:]), more.Token)
	v.Busy = v.Busy || more.Busy
	return v
}

// Uncommitted joins the database's token to sources that move only at a commit.
//
// Deprecated: SQL Server's log token does not show uncommitted rows either. Use With, and a token that does.
func (v Versions) Uncommitted(r *Reading) Versions {
	if slices.Contains(v.Sources, ChangeTracking) || slices.Contains(v.Sources, VersionTable) {
		v.data = digestOf(string(v.data[:]), r.pulse.Data)
		v.Busy, v.DatabaseWide = v.Busy || !r.settled, true
	}
	return v
}

// ownVersions asks the per-table source, if the setting has one.
func (t *Tracker) ownVersions(ctx context.Context, r *Reading, source Source, tables []Table) (map[int64]Version, Source, error) {
	if source == Log || source == Proxy || len(tables) == 0 {
		return nil, source, nil
	}
	if source != Auto {
		own, err := t.backend.Versions(ctx, source, tables)
		return own, source, err
	}
	hasLog := r.pulse.Data != ""
	// One untracked table ties the whole result to the log, so the others need not be read.
	if hasLog && slices.ContainsFunc(tables, func(table Table) bool { return !table.Tracked }) {
		return nil, Log, nil
	}
	own, err := t.backend.Versions(ctx, ChangeTracking, tables)
	if err != nil && hasLog {
		return nil, Log, nil
	}
	return own, ChangeTracking, err
}
