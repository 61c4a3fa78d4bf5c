package session

import (
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// accessLifetime bounds how long a right held outside the database, such as
	// through a directory group, outlives its withdrawal.
	accessLifetime = 60 * time.Second
	maxNameSets    = 1024

	// After this many refusals in a row, a session asks about a set of names only once a second.
	refusalsBeforePause = 8
	refusalPause        = time.Second
)

// Access is the backend's word, in a user's session, on what a query's names resolve to and that
// they may be read. Its exported fields do not change, and sessions may share it.
type Access struct {
	Scope *scope.Scope
	// Database is set if the names lie in another than the session's.
	Database string
	// Objects covers the ids that the names resolve to, in order.
	Objects [32]byte
	// DeniedColumns are those of the named objects that this user may not read.
	DeniedColumns []string
	// Asked is just before the session was asked, and After is the start of a probe that had ended by then, or zero.
	Asked, After invalidation.Moment

	held atomic.Int64 // the start of the last probe that showed it to hold
}

// AsOf is the last moment at which the confirmation is known to have held.
func (a *Access) AsOf() invalidation.Moment { return max(a.Asked, invalidation.Moment(a.held.Load())) }

// IsRecent reports whether the confirmation is young enough to be renewed.
func (a *Access) IsRecent(now time.Time) bool { return a.Asked.Within(accessLifetime, now) }

// Renew reports whether the confirmation still holds at a reading, and if so notes that. It does if
// nothing at all has changed since it was given, or else if the objects' marks have not. The
// state must be as fresh as the reading.
func (a *Access) Renew(r *invalidation.Reading, state *scope.State) (holds bool) {
	held := invalidation.Moment(a.held.Load())
	if !r.Covers(max(a.After, held)) && state.Stable >= held && state.Settled >= a.Asked {
		return false
	}
	// If two requests race, the later moment may be lost. That only understates it.
	if r.Started > held {
		a.held.Store(int64(r.Started))
	}
	return true
}

// Use forgets the confirmations and refusals unless they were learned from this view of the
// database. The planner replaces the view when the database's settings change.
func (s *State) Use(scopes *scope.Database) {
	if s.scopes == scopes {
		return
	}
	s.scopes, s.refusals = scopes, nil
	if len(s.assumed) > 0 {
		s.DoubtAssumptions()
	}
	if s.profile != nil {
		s.leaveProfile(&Profile{})
	}
}

// Access returns the confirmation for a set of names, or nil.
func (s *State) Access(names string, now time.Time) *Access {
	if s.profile == nil {
		return nil
	}
	if access := s.profile.confirmations()[names]; access != nil && access.IsRecent(now) {
		return access
	}
	return nil
}

// Confirm keeps a confirmation until a request might have changed the session. A nil one withdraws it.
func (s *State) Confirm(names string, access *Access) {
	if s.profile != nil {
		s.profile.confirm(names, access)
	}
}

// Refusal is the latest reason why a query on some names was not cached.
type Refusal struct {
	Verdict eligibility.Verdict
	// Objects are what the names led to, or nil.
	Objects *scope.State

	count int
	last  time.Time
}

// Judged notes what the backend's facts meant for a query on these names.
func (s *State) Judged(names string, verdict eligibility.Verdict, objects *scope.State, now time.Time) {
	if verdict.Cacheable() {
		delete(s.refusals, names)
		return
	}
	r := s.refusals[names]
	if r == nil {
		if s.refusals == nil || len(s.refusals) >= maxNameSets {
			s.refusals = map[string]*Refusal{}
		}
		r = &Refusal{}
		s.refusals[names] = r
	}
	*r = Refusal{verdict, objects, r.count + 1, now}
}

// Paused returns the last refusal of these names while it is not worth asking again, or else nil.
func (s *State) Paused(names string, now time.Time) *Refusal {
	if r := s.refusals[names]; r != nil && r.count >= refusalsBeforePause && now.Sub(r.last) < refusalPause {
		return r
	}
	return nil
}
