package scope

import (
	"context"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// monitored presents the catalog's view of a database to a tracker.
type monitored struct {
	*catalog.Database
	sightings *sightings
}

func (m monitored) Pulse(ctx context.Context) (invalidation.Pulse, error) {
	pulse, err := m.Database.Pulse(ctx)
	if err == nil {
		m.sightings.notePulse(pulse.Data)
	}
	return invalidation.Pulse{
		Incarnation: pulse.Incarnation, Fragile: pulse.Anonymous, Data: pulse.Data, Grants: pulse.Grants,
		NeedsGate: pulse.NeedsGate, Unavailable: pulse.Unavailable, Server: pulse.Server,
	}, err
}

func (m monitored) Versions(ctx context.Context, source invalidation.Source, tables []invalidation.Table) (map[int64]invalidation.Version, error) {
	asked := make([]catalog.Table, len(tables))
	for i, table := range tables {
		asked[i] = catalog.Table(table)
	}
	answer, err := ReadVersions(ctx, m.Database, source, asked)
	m.sightings.noteVersions(answer)
	versions := make(map[int64]invalidation.Version, len(answer))
	for id, version := range answer {
		versions[id] = invalidation.Version(version)
	}
	return versions, err
}

// ReadVersions asks a source for the tables' own versions. Some sources have none.
func ReadVersions(ctx context.Context, db *catalog.Database, source invalidation.Source, tables []catalog.Table) (map[int64]catalog.Version, error) {
	switch source {
	case invalidation.Auto, invalidation.ChangeTracking:
		return db.TrackedVersions(ctx, tables)
	case invalidation.Counters:
		return db.CounterVersions(ctx, tables)
	case invalidation.VersionTable:
		return db.LoadVersions(ctx, tables)
	}
	return nil, nil
}

// Reach is a ledger's resolver for this database.
func (d *Database) Reach(ctx context.Context, names []string) (map[string]invalidation.Reach, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := d.catalog.WriteReach(ctx, names)
	reaches := make(map[string]invalidation.Reach, len(answer))
	for name, reach := range answer {
		reaches[name] = invalidation.Reach(reach)
	}
	return reaches, err
}
