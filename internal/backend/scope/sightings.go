package scope

import (
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// maxSightings bounds the tables remembered in one database, where a job may keep making new ones.
const maxSightings = 10_000

// Sighting is what has been seen of a table that queries read. Tokens are read only
// for a query, so a change is seen when the next one asks.
type Sighting struct {
	invalidation.Table
	Source invalidation.Source
	// Problem says why the table has no source, if so.
	Problem error
	// Changed is when the table's token was last seen to have moved, or zero.
	Changed time.Time
}

// sightings are for operators. No hit depends on them.
type sightings struct {
	mu       sync.Mutex
	database watched
	tokens   map[int64]watched   // by object id
	tables   map[string]Sighting // by name, which outlives a table that is made anew
}

type watched struct {
	token   string
	changed time.Time
}

func (w watched) after(token string) watched {
	if w.token != "" && w.token != token {
		w.changed = time.Now()
	}
	w.token = token
	return w
}

func newSightings() *sightings {
	return &sightings{tokens: map[int64]watched{}, tables: map[string]Sighting{}}
}

func (s *sightings) notePulse(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.database = s.database.after(token)
}

func (s *sightings) noteVersions(versions map[int64]catalog.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, version := range versions {
		remember(s.tokens, id, s.tokens[id].after(version.Token))
	}
}

func (s *sightings) noteTables(setting invalidation.Source, state *State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, table := range state.Tables {
		sighting := Sighting{Table: table, Problem: state.NoVersions}
		// One table's source, or its lack of one, decides for a whole query. It says nothing of the others.
		_, hasOwn := s.tokens[table.ID]
		switch {
		case hasOwn && setting == invalidation.Auto && table.Tracked:
			sighting.Source, sighting.Problem = invalidation.ChangeTracking, nil
		case hasOwn && setting != invalidation.Auto:
			sighting.Source, sighting.Problem = setting, nil
		case state.NoVersions == nil:
			sighting.Source = state.Versions.Sources[i]
		}
		remember(s.tables, state.TableNames[i], sighting)
	}
}

// remember starts over when the map is full: what is still in use comes back.
func remember[K comparable, V watched | Sighting](all map[K]V, key K, value V) {
	if _, known := all[key]; !known && len(all) >= maxSightings {
		clear(all)
	}
	all[key] = value
}

// Sightings lists the tables that queries have read, in no order.
func (d *Database) Sightings() []Sighting {
	s := d.sightings
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]Sighting, 0, len(s.tables))
	for _, sighting := range s.tables {
		if sighting.Changed = s.tokens[sighting.ID].changed; sighting.Source == invalidation.Log {
			sighting.Changed = s.database.changed
		}
		list = append(list, sighting)
	}
	return list
}
