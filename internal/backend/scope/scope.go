package scope

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/sharedrun"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Scope is a set of objects, and everything that they read.
type Scope struct {
	database *Database
	ids      []int64
	state    atomic.Pointer[State]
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

// newRunner pauses after failures, because each costs the monitor a login.
func newRunner[T any](ctx context.Context, read func(context.Context) (T, error)) *sharedrun.Runner[T] {
	return sharedrun.New(ctx, sharedrun.Options[T]{
		Run: read, Wait: readWait, ErrStalled: errSlow, Timeout: readTimeout,
		FirstPause: 100 * time.Microsecond, LongestPause: time.Second,
	})
}

// State is a scope as it stood at some moment. It is immutable.
type State struct {
	Rules         *eligibility.Closure
	Fingerprint   [32]byte
	Namesakes     bool
	CallerChecked []catalog.Ref
	Code          catalog.Code
	Tables        []invalidation.Table
	TableNames    []string // as schema.name
	BareNames     []string // the tsql.NameKeys of every object
	Versions      invalidation.Versions
	// NoVersions says why the tables have no versions, if so. The facts above hold all the same.
	NoVersions error

	asOf       invalidation.Moment // the start of the probe after which it was read
	distrusted *distrust           // as it was then
	large      bool
}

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
	state, err := s.stateReads.After(int64(r.Started)).Wait()
	if err == nil && state.distrusted != s.database.distrusted.Load() {
		return s.stateReads.Next() // a source was distrusted during the read
	}
	return state, err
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

// refresh goes by the newest reading, so that it also serves the requests that are queued behind it.
func (s *Scope) refresh(ctx context.Context) (*State, error) {
	r := s.database.Tracker.Latest()
	if state := s.Last(); state.answers(r) {
		return state, nil
	}
	s.database.Read.Add(1)
	state, err := s.read(ctx, r)
	s.state.Store(state)
	return state, err
}

func (s *Scope) read(ctx context.Context, r *invalidation.Reading) (*State, error) {
	d := s.database
	closure, err := d.catalog.Describe(ctx, s.ids, d.options.LargeRows)
	if err != nil {
		return nil, err
	}
	state := &State{
		Fingerprint: closure.Fingerprint, Namesakes: closure.Namesakes, CallerChecked: closure.CallerChecked, Tables: closure.Tables,
		Code: closure.Code, asOf: r.Started, distrusted: d.distrusted.Load(),
	}
	for _, table := range closure.Tables {
		state.TableNames = append(state.TableNames, table.Schema+"."+table.Name)
	}
	for _, object := range closure.Objects {
		state.BareNames = append(state.BareNames, tsql.NameKeys(object.Name)...)
		state.large = state.large || object.Kind == eligibility.Table && (object.Rows < 0 || object.Rows >= d.options.LargeRows)
	}
	if last := s.state.Load(); last != nil && last.Fingerprint == state.Fingerprint && last.large == state.large {
		state.Rules = last.Rules // spares parsing the definitions after every write
	} else {
		state.Rules = eligibility.NewClosure(closure.Objects)
	}
	d.noteRelations(r, closure.Relations)
	choices := d.ChooseSources(ctx, r, state.Tables)
	state.Versions, state.NoVersions = joinChoices(r, choices)
	d.tables.noteChoices(choices)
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
