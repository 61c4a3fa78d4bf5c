package session

import (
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

	// After this many refusals in a row, a set of names is looked into only once
	// a second: queries on small tables must not pay for a probe each.
	refusalsBeforePause = 32
	refusalPause        = time.Second
)

// Access is the backend's word, in this session, on what a query's names resolve to and that they may be read.
type Access struct {
	Scope *scope.Scope
	// Objects covers the ids that the names resolve to, in order.
	Objects [32]byte
	// DeniedColumns are those of the named objects that this user may not read.
	DeniedColumns []string
	// AsOf is the start of the last probe that showed the confirmation to hold.
	AsOf      invalidation.Moment
	Confirmed time.Time
}

// Use forgets the confirmations and refusals unless they were learned from this view of the
// database. The planner replaces the view when the database's settings change.
func (s *State) Use(scopes *scope.Database) {
	if s.scopes != scopes {
		s.scopes, s.confirmed, s.refusals = scopes, nil, nil
	}
}

// Access returns the confirmation for a set of names, or nil.
func (s *State) Access(names string, now time.Time) *Access {
	if access := s.confirmed[names]; access != nil && now.Sub(access.Confirmed) < accessLifetime {
		return access
	}
	return nil
}

// Confirm keeps a confirmation until a request might have changed the session. A nil one withdraws it.
func (s *State) Confirm(names string, access *Access) {
	if s.confirmed == nil || len(s.confirmed) >= maxNameSets {
		s.confirmed = map[string]*Access{}
	}
	s.confirmed[names] = access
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
