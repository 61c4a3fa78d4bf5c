// Package scope keeps what is known of the objects that a query names: their
// definitions, their tables and those tables' versions. It is read again only
// when the database has changed and a query asks, so that a change costs no more
// than the tables concerned.
package scope

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// patience is how long requests wait for facts. The read itself may take longer,
	// so that a slow login or a first count of a table still serves later requests.
	patience    = 3 * time.Second
	readTimeout = 30 * time.Second
	maxScopes   = 20_000 // for each database
)

// Database holds one database's tracker and scopes.
type Database struct {
	Tracker *invalidation.Tracker

	ctx       context.Context
	catalog   *catalog.Database
	source    invalidation.Source
	largeRows int64
	scopes    bounded.Map[*Scope]
	sightings *sightings

	// Reused and Read count the requests for facts that were and were not answered from memory.
	Reused, Read atomic.Int64
}

// Options are the operator's settings for one database.
type Options struct {
	// Source is the value of --changes.
	Source invalidation.Source
	// LargeRows is how far a table's rows are counted where statistics do not tell.
	LargeRows int64
	// TTL is the age at which entries expire, or zero. A lakehouse endpoint is cached only with one.
	TTL time.Duration
}

// NewDatabase follows the changes of a database until ctx ends.
func NewDatabase(ctx context.Context, monitor *catalog.Database, options Options) *Database {
	seen := newSightings()
	return &Database{
		Tracker: invalidation.NewTracker(ctx, monitored{monitor, seen}),
		ctx:     ctx, catalog: monitor, source: options.Source, largeRows: options.LargeRows, sightings: seen,
		scopes: bounded.New(maxScopes, bounded.One[*Scope], nil),
	}
}

// Scope is a set of objects, and everything beneath them.
type Scope struct {
	database *Database
	ids      []int64
	state    atomic.Pointer[State]

	mu      sync.Mutex
	reading *read // under way, for many requests
}

type read struct {
	started time.Time
	done    chan struct{}
}

var errSlow = errors.New("the backend has not described the objects within " + patience.String())

// Scope returns the scope of these objects, which all sessions share.
func (d *Database) Scope(ids []int64) *Scope {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	return d.scopes.SetIfAbsent(sha256.Sum256(fmt.Append(nil, ids)), &Scope{database: d, ids: ids})
}

// State is a scope as it stood at some moment. It is immutable.
type State struct {
	Rules         *eligibility.Closure
	Fingerprint   [32]byte
	Namesakes     bool
	CallerChecked []catalog.Ref
	Tables        []invalidation.Table
	TableNames    []string // as schema.name
	BareNames     []string // of every object, in lower case
	Versions      invalidation.Versions
	// NoVersions says why the tables have no versions, if so. The facts above hold all the same.
	NoVersions error

	asOf  invalidation.Moment
	large bool
	err   error
	// After failures in a row, the last one stands until retryAt: each costs the monitor a login.
	failures int
	retryAt  time.Time
}

// Last returns the state that was read last, however long ago, or nil.
func (s *Scope) Last() *State {
	if state := s.state.Load(); state != nil && state.err == nil {
		return state
	}
	return nil
}

// At returns a state that is at least as fresh as the reading.
func (s *Scope) At(r *invalidation.Reading) (*State, error) {
	state := s.state.Load()
	if state.answers(r) {
		s.database.Reused.Add(1)
	}
	// A read that was already under way may be too old, so that it takes a second.
	for ; !state.answers(r); state = s.state.Load() {
		current := s.join(r)
		if current == nil {
			continue
		}
		select {
		case <-current.done:
		case <-time.After(patience - time.Since(current.started)):
			return nil, errSlow
		}
	}
	return state, state.err
}

// join returns the read under way or starts one, unless one has just answered.
func (s *Scope) join(r *invalidation.Reading) *read {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading != nil || s.state.Load().answers(r) {
		return s.reading
	}
	s.database.Read.Add(1)
	current := &read{time.Now(), make(chan struct{})}
	s.reading = current
	go func() {
		defer close(current.done)
		// The newest reading also serves the requests that are queued behind this one.
		state := s.read(s.database.Tracker.Latest())
		state.backOff(s.state.Load())
		s.state.Store(state)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reading = nil
	}()
	return current
}

func (state *State) backOff(previous *State) {
	if state.err == nil && (state.NoVersions == nil || errors.Is(state.NoVersions, invalidation.ErrNoSource)) {
		return
	}
	if state.failures = 1; previous != nil {
		state.failures += previous.failures
	}
	state.retryAt = time.Now().Add(min(time.Millisecond<<min(state.failures, 16), time.Second))
}

func (state *State) answers(r *invalidation.Reading) bool {
	if state == nil {
		return false
	}
	if state.failures > 1 && time.Now().Before(state.retryAt) {
		return true
	}
	// A failure or a lock can pass without moving the database's token.
	if state.err != nil || state.NoVersions != nil || state.Versions.Busy {
		return state.asOf >= r.Started
	}
	return r.Covers(state.asOf)
}

func (s *Scope) read(r *invalidation.Reading) *State {
	d := s.database
	ctx, cancel := context.WithTimeout(d.ctx, readTimeout)
	defer cancel()
	closure, err := d.catalog.Describe(ctx, s.ids, d.largeRows)
	if err != nil {
		return &State{asOf: r.Started, err: err}
	}
	state := &State{asOf: r.Started, Fingerprint: closure.Fingerprint, Namesakes: closure.Namesakes, CallerChecked: closure.CallerChecked}
	for _, table := range closure.Tables {
		state.Tables = append(state.Tables, invalidation.Table(table))
		state.TableNames = append(state.TableNames, table.Schema+"."+table.Name)
	}
	for _, object := range closure.Objects {
		state.BareNames = append(state.BareNames, strings.ToLower(object.Name))
		state.large = state.large || object.Kind == eligibility.Table && (object.Rows < 0 || object.Rows >= d.largeRows)
	}
	if last := s.Last(); last != nil && last.Fingerprint == state.Fingerprint && last.large == state.large {
		state.Rules = last.Rules // spares parsing the definitions after every write
	} else {
		state.Rules = eligibility.NewClosure(closure.Objects)
	}
	state.Versions, state.NoVersions = d.Tracker.Versions(ctx, r, d.source, state.Tables)
	d.sightings.noteTables(d.source, state)
	return state
}
