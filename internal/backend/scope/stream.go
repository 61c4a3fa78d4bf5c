package scope

import (
	"context"
	"sync"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/changestream"
	"github.com/tdscache/tdscache/invalidation"
)

// monitorStream asks the monitor's change stream about one database. What it has to know of the
// tables came with their description, so it usually costs no round trip.
type monitorStream struct {
	catalog *catalog.Database

	mu        sync.Mutex
	described map[int64]describedRelation
}

type describedRelation struct {
	changestream.Relation
	asOf invalidation.Moment // the start of the probe after which it was read
}

// followStream makes the monitor's change stream the database's, if there is one and the setting can use it.
func (d *Database) followStream() {
	usable := d.options.Source == invalidation.Auto || d.options.Source == invalidation.ChangeStream
	if usable && d.catalog.HasStream() {
		d.catalog.ReadForStream()
		d.options.Stream = &monitorStream{catalog: d.catalog, described: map[int64]describedRelation{}}
	}
}

// noteRelations keeps what a description after r has shown, for the choice of sources that follows it.
func (d *Database) noteRelations(r *invalidation.Reading, relations catalog.Relations) {
	s, ok := d.options.Stream.(*monitorStream)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.described) >= maxListedTables {
		clear(s.described)
	}
	for id, relation := range relations {
		if s.described[id].asOf <= r.Started {
			s.described[id] = describedRelation{relation, r.Started}
		}
	}
}

func (d *Database) readStream(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) (map[int64]sourced, error) {
	versions, err := d.options.Stream.Versions(ctx, r, tables)
	const notFollowed = "the change stream has just seen it change, or cannot follow it: it is unlogged, is not a heap, or has a column whose values DDL can change, such as an enum"
	answers := forAll(tables, sourced{refusal: notFollowed})
	for id, version := range versions {
		answers[id] = sourced{version: version}
	}
	return answers, err
}

// Versions implements Stream.
func (s *monitorStream) Versions(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) (map[int64]invalidation.Version, error) {
	return s.catalog.StreamVersions(ctx, r.Tokens(), tables, s.describedSince(r, tables))
}

// describedSince returns nil unless every table has been described as of the reading.
func (s *monitorStream) describedSince(r *invalidation.Reading, tables []invalidation.Table) catalog.Relations {
	s.mu.Lock()
	defer s.mu.Unlock()
	relations := make(catalog.Relations, len(tables))
	for _, table := range tables {
		described := s.described[table.ID]
		if !r.Covers(described.asOf) {
			return nil
		}
		relations[table.ID] = described.Relation
	}
	return relations
}
