package scope

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// If the token moves only once in so many probes, and a probe takes less than nearProbe, then a
	// second round trip after each move costs less than a longer batch for every probe.
	rareMoves = 32
	nearProbe = time.Millisecond

	// aheadPause is how long probes go alone after one has failed for what it carried.
	aheadPause = 10 * time.Second
)

// nextProbe collects the scopes whose requests wait for the next probe.
type nextProbe struct {
	mu     sync.Mutex
	scopes []*Scope

	// The rest belongs to the probe under way.
	spare                  []*Scope
	unmoved, unmovedBefore int           // probes since the token's last move, and between its last two
	quickest               time.Duration // of the probes since the last move
	pausedUntil            time.Time
}

type readAhead struct {
	*catalog.Ahead
	started invalidation.Moment
}

// Expect has the next probe also read what At will need if the database has changed.
func (s *Scope) Expect() {
	if s.waiting.Load() {
		return
	}
	next := &s.database.next
	next.mu.Lock()
	defer next.mu.Unlock()
	if !s.waiting.Swap(true) {
		next.scopes = append(next.scopes, s)
	}
}

func (n *nextProbe) take() []*Scope {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.spare)
	n.scopes, n.spare = n.spare[:0], n.scopes
	for _, s := range n.spare {
		s.waiting.Store(false)
	}
	return n.spare
}

// probe reads the tokens, and in the same round trip what the waiting scopes need.
func (d *Database) probe(ctx context.Context) (invalidation.Tokens, error) {
	n, latest := &d.next, d.Tracker.Latest()
	started, began := invalidation.Now(), time.Now()
	scopes, wanted, unlessData := n.plan(latest, began)
	var tokens invalidation.Tokens
	var ahead *catalog.Ahead
	var err error
	if len(scopes) > 0 {
		tokens, ahead, err = d.catalog.TokensAnd(ctx, wanted, unlessData)
	}
	if err != nil {
		n.pausedUntil = time.Now().Add(aheadPause)
	}
	if len(scopes) == 0 || err != nil && ctx.Err() == nil {
		tokens, err = d.catalog.Tokens(ctx)
	}
	if ahead != nil {
		read := &readAhead{ahead, started}
		for _, s := range scopes {
			s.ahead.Store(read)
		}
	}
	n.count(latest == nil || tokens.Data != latest.Tokens().Data, time.Since(began))
	return tokens, err
}

// plan chooses the scopes to read ahead for. If the latest reading answers all of them, they need
// nothing unless the data token has moved on from it.
func (n *nextProbe) plan(latest *invalidation.Reading, now time.Time) (scopes []*Scope, wanted catalog.Wanted, unlessData string) {
	scopes = n.take()
	if latest == nil || now.Before(n.pausedUntil) {
		return nil, wanted, ""
	}
	behind := slices.ContainsFunc(scopes, func(s *Scope) bool {
		state := s.Last()
		return state != nil && (state.Versions.Busy || !latest.Covers(state.asOf))
	})
	if !behind {
		if max(n.unmoved, n.unmovedBefore) >= rareMoves && n.quickest < nearProbe {
			return nil, wanted, ""
		}
		unlessData = latest.Tokens().Data
	}
	scopes = slices.DeleteFunc(scopes, func(s *Scope) bool {
		state := s.Last()
		return state == nil || !state.mayHoldAt(latest) || !wanted.Add(state.wanted)
	})
	return scopes, wanted, unlessData
}

func (n *nextProbe) count(moved bool, took time.Duration) {
	if moved {
		n.unmoved, n.unmovedBefore, n.quickest = 0, n.unmoved, took
		return
	}
	n.unmoved, n.quickest = n.unmoved+1, min(n.quickest, took)
}

// versionReads asks the change sources for one state. It takes an answer that was read ahead if
// there is one, and notes its questions, which the next state will probably have too.
type versionReads struct {
	*Database
	ahead  *catalog.Ahead // or nil
	wanted catalog.Wanted
}

// answersFor picks the tables' answers from those that were read ahead for the asked ones.
func answersFor[T catalog.Counted | invalidation.Version | bool](tables, asked []invalidation.Table, answers map[int64]T) (picked map[int64]T, complete bool) {
	picked = make(map[int64]T, len(tables))
	for _, table := range tables {
		if !slices.Contains(asked, table) {
			return nil, false
		}
		if answer, found := answers[table.ID]; found {
			picked[table.ID] = answer
		}
	}
	return picked, answers != nil
}

func (d *versionReads) readAhead() *catalog.Ahead {
	if d.ahead == nil {
		return &catalog.Ahead{}
	}
	return d.ahead
}

func (d *versionReads) trackedVersions(ctx context.Context, tables []invalidation.Table) (map[int64]invalidation.Version, error) {
	d.wanted.Tracked = tables
	if versions, complete := answersFor(tables, d.readAhead().Tracked, d.readAhead().Changes); complete {
		return versions, nil
	}
	return d.catalog.TrackedVersions(ctx, tables)
}

func (d *versionReads) counterVersions(ctx context.Context, tables []invalidation.Table) (map[int64]catalog.Counted, error) {
	d.wanted.Counted = tables
	if versions, complete := answersFor(tables, d.readAhead().Counted, d.readAhead().Counters); complete {
		return versions, nil
	}
	return d.catalog.CounterVersions(ctx, tables)
}

func (d *versionReads) loadVersions(ctx context.Context, tables []invalidation.Table) (map[int64]invalidation.Version, error) {
	d.wanted.Listed = tables
	if versions, complete := answersFor(tables, d.readAhead().Listed, d.readAhead().Loads); complete {
		return versions, nil
	}
	return d.catalog.LoadVersions(ctx, tables)
}

func (d *versionReads) lockedTables(ctx context.Context, tables []invalidation.Table) (map[int64]bool, error) {
	if locked, complete := answersFor(tables, d.readAhead().Locked, d.readAhead().Locks); complete {
		return locked, nil
	}
	return d.catalog.LockedTables(ctx, tables)
}
