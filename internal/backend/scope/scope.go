package scope

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/sharedrun"
	"github.com/tdscache/tdscache/invalidation"
)

// Scope is a set of objects, and everything that they read.
type Scope struct {
	database *Database
	ids      []int64
	state    atomic.Pointer[State]
	// waiting says that the scope is on its database's list for the next probe, and ahead is what a probe last read for it.
	waiting atomic.Bool
	ahead   atomic.Pointer[readAhead]
	// asked is the newest reading that a caller wants a state for, and doubted the newest for which the marks will not do.
	asked, doubted atomic.Pointer[invalidation.Reading]
	// stateReads and counterReads are shared by the requests that wait for them.
	stateReads   *sharedrun.Runner[*State]
	counterReads *sharedrun.Runner[map[int64]sourced]
}

var errSlow = errors.New("the backend has not described the objects within " + readWait.String())

// Scope returns the scope of these objects, which all sessions share.
func (d *Database) Scope(ids []int64) *Scope {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	key := sha256.Sum256(fmt.Append(nil, ids))
	if known := d.scopes.Get(key); known != nil {
		return known
	}
	s := &Scope{database: d, ids: ids}
	s.stateReads, s.counterReads = newRunner(d.ctx, s.refresh), newRunner(d.ctx, s.readCounters)
	return d.scopes.SetIfAbsent(key, s)
}

// In reports whether the scope is one of this Database's.
func (s *Scope) In(d *Database) bool { return s.database == d }

// newRunner pauses after failures, because each costs the monitor a login.
func newRunner[T any](ctx context.Context, read func(context.Context) (T, error)) *sharedrun.Runner[T] {
	return sharedrun.New(ctx, sharedrun.Options[T]{
		Run: read, Wait: readWait, ErrStalled: errSlow, Timeout: readTimeout,
		FirstPause: 100 * time.Microsecond, LongestPause: time.Second,
	})
}

// State is a scope as it stood at some moment. It is immutable.
type State struct {
	*Description
	Versions invalidation.Versions
	// NoVersions says why the tables have no versions, if so. The description holds all the same.
	NoVersions error

	asOf       invalidation.Moment // the start of the probe after which it was read
	distrusted *distrust           // as it was then
	wanted     catalog.Wanted      // what it took to read it
}

// AsOf is the start of the probe after which the state was read.
func (state *State) AsOf() invalidation.Moment { return state.asOf }

// Last returns the state that was read last, however long ago. It is nil if that read failed, or
// if a source has been distrusted since.
func (s *Scope) Last() *State {
	if state := s.state.Load(); state != nil && state.distrusted == s.database.distrusted.Load() {
		return state
	}
	return nil
}

// At returns a state that is at least as fresh as the reading.
func (s *Scope) At(r *invalidation.Reading) (*State, error) {
	if state := s.Last(); state.answers(r) {
		s.database.Reused.Add(1)
		return state, nil
	}
	return s.await(r)
}

// Described is At, but does not go by the marks. They leave out some causes of a refusal, such as a table's size.
func (s *Scope) Described(r *invalidation.Reading) (*State, error) {
	if state := s.Last(); state.answers(r) && r.Covers(state.describedAsOf) {
		return state, nil
	}
	keepNewest(&s.doubted, r)
	keepNewest(&s.asked, r)
	return s.stateReads.Next()
}

func (s *Scope) await(r *invalidation.Reading) (*State, error) {
	keepNewest(&s.asked, r)
	state, err := s.stateReads.After(int64(r.Started)).Wait()
	if err == nil && state.distrusted != s.database.distrusted.Load() {
		return s.stateReads.Next() // A source was distrusted during the read.
	}
	return state, err
}

func keepNewest(kept *atomic.Pointer[invalidation.Reading], r *invalidation.Reading) {
	for {
		last := kept.Load()
		if last != nil && last.Started >= r.Started || kept.CompareAndSwap(last, r) {
			return
		}
	}
}

func (state *State) answers(r *invalidation.Reading) bool {
	if state == nil {
		return false
	}
	// A failure or a lock can pass without moving the database's token.
	if state.NoVersions != nil || state.Versions.Busy {
		return state.asOf >= r.Started
	}
	return r.Covers(state.asOf)
}

// refresh serves every caller that has asked so far. It uses what a probe has read ahead for them.
// If it must ask the backend anyway, it goes by the newest reading, which also serves later callers.
func (s *Scope) refresh(ctx context.Context) (*State, error) {
	r, last, reads := s.asked.Load(), s.Last(), &versionReads{Database: s.database}
	doubted := s.doubted.Load()
	if last != nil && doubted != nil && !doubted.Covers(last.describedAsOf) {
		last = nil
	}
	if last.answers(r) {
		return last, nil
	}
	if ahead := s.ahead.Swap(nil); last != nil && ahead != nil && ahead.started > r.Started {
		reads.ahead = ahead.Ahead
	} else {
		r = s.database.Tracker.Latest()
	}
	state, err := s.read(ctx, r, last, reads)
	s.state.Store(state)
	return state, err
}

func (s *Scope) read(ctx context.Context, r *invalidation.Reading, last *State, reads *versionReads) (state *State, err error) {
	d := s.database
	state = &State{asOf: r.Started, distrusted: d.distrusted.Load()}
	if last != nil && last.stillHolds(ctx, r, reads) {
		state.Description = last.Description
		d.Reused.Add(1)
	} else {
		d.Read.Add(1)
		reads.ahead = nil
		if state.Description, err = s.describe(ctx, r); err != nil {
			return nil, err
		}
	}
	d.noteRelations(r, state.relations)
	choices := reads.chooseSources(ctx, r, state.Tables)
	state.Versions, state.NoVersions = joinChoices(r, choices)
	state.wanted = reads.wanted
	state.wanted.Marked = state.marks.IDs()
	d.tables.noteChoices(choices, r.Started)
	return state, nil
}

func joinChoices(r *invalidation.Reading, choices []Choice) (invalidation.Versions, error) {
	var versions []invalidation.TableVersion
	var distrusted []invalidation.Source
	for _, choice := range choices {
		if choice.Problem != nil {
			return invalidation.Versions{}, choice.Problem
		}
		versions, distrusted = append(versions, choice.TableVersion), append(distrusted, choice.distrusted...)
	}
	return r.Join(versions, distrusted...), nil
}
