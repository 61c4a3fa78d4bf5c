package session

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/invalidation"
)

// A Profile is what the backend has said of a session: its facts, and the names that it may read.
// Sessions that have logged in alike and sent the same set-up share one, which spares all but the
// first their probes. It is safe for concurrent use.
type Profile struct {
	facts *Facts
	// since is the start of the set-up that led to the facts, and read is when they were asked for.
	since, read invalidation.Moment

	mu        sync.Mutex // orders the writers of confirmed
	confirmed atomic.Pointer[map[string]*Access]
}

func (p *Profile) confirmations() map[string]*Access {
	if confirmed := p.confirmed.Load(); confirmed != nil {
		return *confirmed
	}
	return nil
}

// confirm replaces the map, so that a hit takes no lock.
func (p *Profile) confirm(names string, access *Access) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := map[string]*Access{}
	if known := p.confirmations(); len(known) < maxNameSets {
		maps.Copy(next, known)
	}
	next[names] = access
	p.confirmed.Store(&next)
}

// A SetUp identifies all that has made a session what it is: a starting point, and each request
// since that has not left it as it was. Sessions with equal SetUps have equal facts, provided that
// no login, user or role has changed since either starting point.
//
// The first starting point is the login, which other sessions can share. Each probe gives a new
// one that only this session has, so that it need not be asked again after each of its commits.
type SetUp struct {
	Digest [32]byte
	// since is when the starting point was reached. It is zero if the session has done anything but set itself up.
	since invalidation.Moment
	// hidesTransaction says that a query, which is no part of the digest, may have opened one under IMPLICIT_TRANSACTIONS.
	hidesTransaction bool
}

// Known reports whether the SetUp identifies anything.
func (u SetUp) Known() bool { return u.since != 0 }

func (u *SetUp) extend(kind string, step []byte) {
	if u.Known() {
		u.Digest = sha256.Sum256(slices.Concat(u.Digest[:], []byte(kind), []byte{0}, step))
	}
}

// LoggedIn gives the digest of a login that decides whose session this is, and a moment before it began.
func (s *State) LoggedIn(fingerprint [32]byte, began invalidation.Moment) {
	s.setUp = SetUp{Digest: fingerprint, since: began}
}

// SetUp returns the session's.
func (s *State) SetUp() SetUp { return s.setUp }

// loseSetUp notes a request that may have changed what later set-ups lead to.
func (s *State) loseSetUp() { s.setUp, s.secret = SetUp{}, "" }

// startSetUp makes the facts a starting point.
func (s *State) startSetUp(since invalidation.Moment) {
	if s.secret == "" {
		s.secret = rand.Text()
	}
	s.setUp = SetUp{Digest: sha256.Sum256(fmt.Appendf(nil, "%s %+v %q", s.secret, *s.facts, s.tracked.modes)), since: since}
}

// serves reports whether the profile can stand for a session with this set-up.
func (p *Profile) serves(u SetUp, rightsSince invalidation.Moment) bool {
	return p != nil && u.Known() && u.decides(p.facts) && rightsSince < min(p.since, u.since) && p.read.Within(accessLifetime, time.Now())
}

// Borrow takes the facts of a profile that was made for the session's set-up, if that is safe. They
// may admit a hit, but never a fill, which would spread a mistake to other users.
func (s *State) Borrow(p *Profile, rightsSince invalidation.Moment) (borrowed bool) {
	if !p.serves(s.setUp, rightsSince) {
		return false
	}
	s.take(p.facts)
	s.factsRead = p.read
	s.profile, s.sharedSince, s.borrowed = p, min(p.since, s.setUp.since), true
	if s.secret != "" {
		s.startSetUp(s.setUp.since)
	}
	return true
}

// Borrowed reports whether the facts come from another probe than one of the session as it is now.
func (s *State) Borrowed() bool { return s.borrowed || s.unconfirmed && s.trusted }

// MayRecall reports whether what a probe confirmed at a moment can serve this session without
// another. Borrowed facts need a probe that is later than the session's login.
func (s *State) MayRecall(asOf, rightsSince invalidation.Moment) bool {
	return !s.borrowed || asOf > s.setUp.since && rightsSince < s.sharedSince
}

// Share is called after Learn, with the set-up that the session had before, and the profile known
// for that or nil. The session joins that one if it can. Otherwise it may return its own to take that place.
func (s *State) Share(u SetUp, known *Profile, rightsSince invalidation.Moment) (own *Profile) {
	if !u.Known() || s.sharedSince != 0 || s.facts.Impersonated || !u.decides(s.facts) {
		return nil
	}
	if known.serves(u, rightsSince) && *known.facts == *s.facts {
		s.facts, s.profile, s.sharedSince = known.facts, known, min(known.since, u.since)
		return nil
	}
	if rightsSince >= u.since {
		return nil
	}
	s.profile.since, s.sharedSince = u.since, u.since
	return s.profile
}

// CheckProfile leaves a shared profile if logins, users or roles have changed since its sessions
// began. It reports whether the facts still stand. Call it after each probe, before any Confirm.
func (s *State) CheckProfile(rightsSince invalidation.Moment) (factsStand bool) {
	if s.sharedSince == 0 || rightsSince < s.sharedSince {
		return true
	}
	// The confirmations answer for themselves, each by its objects' marks.
	own, borrowed := &Profile{}, s.borrowed
	own.confirmed.Store(s.profile.confirmed.Load())
	s.leaveProfile(own)
	return !borrowed
}

func (s *State) leaveProfile(own *Profile) {
	if s.borrowed {
		s.forget()
		return
	}
	s.profile, s.sharedSince = own, 0
}
