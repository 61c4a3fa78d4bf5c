package planner

import (
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// Recipe is what another session must share with a client for its run of the same request to serve that client.
type Recipe struct {
	Database string `json:"database"`
	// Login and Application are the client's, which policies go by.
	Login       string `json:"login"`
	Application string `json:"application"`
	// Settings are those that a SET statement can reach, and SettingsDigest covers all of them and the wire features.
	Settings       catalog.Settings `json:"settings"`
	SettingsDigest []byte           `json:"settings_digest"`
	// Objects are all that the query reads, sorted. A load that replaces a table changes its id, but not these.
	Objects []Object `json:"objects"`
}

// Object names a table, a view or a routine.
type Object struct {
	Database string `json:"database"`
	// Name includes the schema.
	Name string `json:"name"`
}

// Watch follows one entry by the monitor alone, without a session. It is immutable.
type Watch struct {
	Key    resultcache.Key
	Recipe Recipe
	// Filled and Cost are the entry's.
	Filled time.Time
	Cost   time.Duration
	// Bound is how stale a hit may be for the recipe's client.
	Bound time.Duration

	plan Plan
	// entry has only the stamp and the times, so that a watch keeps no reply in memory.
	entry *resultcache.Entry
}

// EntryState is what a poll has found of a watched entry.
type EntryState uint8

// The states.
const (
	Unknown  EntryState = iota // The backend did not answer, or the cache is bypassed.
	Current                    // It would hit.
	Outdated                   // Its tables, their definitions or the backend have changed.
	Unsure                     // Only a session can tell: the date, the settings or a name's meaning may have changed.
	Replaced                   // Another fill has taken its place, or caching is off.
)

// Sighting is a poll's answer for one watch.
type Sighting struct {
	State EntryState
	// Stamp is the tables' state now, and Busy says that a write to them is in flight.
	Stamp invalidation.Stamp
	Busy  bool
	// Missing says that one of the objects has been dropped, as a load may do before it makes it again.
	Missing bool
	// Deadline is when a staleness bound or a lifetime will end the entry's hits, and Life is the
	// length of that. Both are zero if neither applies.
	Deadline time.Time
	Life     time.Duration
}
