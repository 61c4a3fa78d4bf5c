package invalidation

import (
	"context"
	"fmt"
	"slices"
)

// Pulse is the former name of Tokens.
//
// Deprecated: use Tokens.
type Pulse = Tokens

// Backend is one database, as the monitor login sees it. Its methods must return once their context ends.
//
// Deprecated: a proxy.Server cannot be given one. To follow a database of your own, use Track and Reading.Join.
type Backend interface {
	// Pulse is asked for every hit, so it must be cheap.
	Pulse(ctx context.Context) (Tokens, error)
	// WritersInFlight is the gate: whether a write has begun and is not yet visible.
	WritersInFlight(ctx context.Context) (bool, error)
	// Versions asks a per-table source. Tables that it does not cover are left out.
	Versions(ctx context.Context, source Source, tables []Table) (map[int64]Version, error)
}

// NewTracker returns a tracker whose probes end when ctx does.
//
// Deprecated: use Track.
func NewTracker(ctx context.Context, backend Backend) *Tracker {
	var t *Tracker
	t = Track(ctx, func(ctx context.Context) (Tokens, error) {
		tokens, err := backend.Pulse(ctx)
		if err != nil || !tokens.NeedsGate || !tokens.settled() {
			return tokens, err
		}
		if last := t.Latest(); last != nil && last.tokens == tokens {
			return tokens, nil
		}
		// The gate comes after the token: a writer that the token counts either
		// is still in flight here, or is visible to whatever is read next.
		tokens.Committing, err = backend.WritersInFlight(ctx)
		return tokens, err
	})
	t.backend = backend
	return t
}

// Versions reads the tables' versions from the Backend of NewTracker. They are at least as fresh
// as r. Under Auto it knows only Change Tracking and the log.
//
// Deprecated: use Reading.Join.
func (t *Tracker) Versions(ctx context.Context, r *Reading, source Source, tables []Table) (Versions, error) {
	own, ownSource, err := t.ownVersions(ctx, r, source, tables)
	if err != nil {
		return Versions{}, err
	}
	var all []TableVersion
	for _, table := range tables {
		version, covered := own[table.ID]
		switch {
		case covered || source == Proxy:
			all = append(all, TableVersion{table, ownSource, version})
		case source != Auto && source != Log:
			return Versions{}, fmt.Errorf("%w: %s does not cover %s.%s; see tdscache track", ErrNoSource, source, table.Schema, table.Name)
		case r.tokens.Data == "":
			return Versions{}, fmt.Errorf("%w: %s", ErrNoSource, r.tokens.Unavailable)
		default:
			all = append(all, TableVersion{table, Log, r.logVersion()})
		}
	}
	return r.Join(all), nil
}

func (r *Reading) logVersion() Version {
	return Version{Token: r.tokens.Data, Busy: !r.tokens.settled() || r.tokens.Writers != ""}
}

// ownVersions asks the per-table source, if the setting has one.
func (t *Tracker) ownVersions(ctx context.Context, r *Reading, source Source, tables []Table) (map[int64]Version, Source, error) {
	if source == Log || source == Proxy || len(tables) == 0 || t.backend == nil {
		return nil, source, nil
	}
	if source != Auto {
		own, err := t.backend.Versions(ctx, source, tables)
		return own, source, err
	}
	hasLog := r.tokens.Data != ""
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

// Uncommitted joins the database's token to sources that move only at a commit.
//
// Deprecated: SQL Server's log token does not show uncommitted rows either. Use With, and a token that does.
func (v Versions) Uncommitted(r *Reading) Versions {
	if slices.Contains(v.Sources, ChangeTracking) || slices.Contains(v.Sources, VersionTable) {
		v = v.With(r.logVersion())
		v.DatabaseWide = true
	}
	return v
}
