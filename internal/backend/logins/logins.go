// Package logins finds out whom the backend has let in, without asking the session.
//
// A name can pass to another principal between a login and our lookup. So an answer counts only
// if a lookup from before the login gave the same one. For a name's first sessions there is none.
// They are looked up at once, and must still be open afterwards: a login in use cannot be dropped.
package logins

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
)

const (
	// interval is how long a known name's sessions wait, so that they share one lookup.
	interval = time.Second
	// failurePause keeps a broken monitor login from being tried again for every session.
	failurePause = 5 * time.Second
	// timeout allows for the monitor's own login. A later answer would say little about a name's first session.
	timeout = 10 * time.Second

	maxKnown, maxWaiting = 10_000, 10_000
	maxBatch             = 100
)

// Lookup returns the principal of each claim, as of now.
type Lookup func(context.Context, []catalog.Claim) ([]catalog.Principal, error)

// A Session has just logged in.
type Session struct {
	Claim catalog.Claim
	// Open reports whether it is still logged in.
	Open func() bool
	// Found is called at most once, and not at all if the principal is in doubt. It must not block.
	Found func(catalog.Principal)

	before catalog.Principal
	added  time.Time
}

// A Directory looks up sessions in the background. It is safe for concurrent use.
type Directory struct {
	ctx    context.Context
	lookup Lookup
	turn   chan struct{} // held during a round of lookups

	mu      sync.Mutex
	known   map[catalog.Claim]answer
	waiting []Session
	timer   *time.Timer // set while sessions wait
	retryAt time.Time
}

type answer struct {
	catalog.Principal
	since time.Time // when it was first received
}

// NewDirectory returns a directory whose lookups end when ctx does.
func NewDirectory(ctx context.Context, lookup Lookup) *Directory {
	return &Directory{ctx: ctx, lookup: lookup, turn: make(chan struct{}, 1), known: map[catalog.Claim]answer{}}
}

// Add queues a session whose login began at the given time. It returns the user's name as the
// backend last spelled it, or else as claimed.
func (d *Directory) Add(s Session, began time.Time) (name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.added, name = time.Now(), s.Claim.User
	last, asked := d.known[s.Claim]
	if last.Name != "" {
		name = last.Name
	}
	if len(d.waiting) == maxWaiting || s.added.Before(d.retryAt) {
		return name
	}
	if last.since.Before(began) {
		s.before = last.Principal
	}
	d.waiting = append(d.waiting, s)
	if d.timer == nil {
		d.timer = time.AfterFunc(interval, d.round)
	}
	if !asked || last.Name != "" && s.before.Name == "" {
		d.timer.Reset(0)
	}
	return name
}

// Settle returns once the sessions that were added before it have been looked up, or ctx ends.
func (d *Directory) Settle(ctx context.Context) {
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer d.endTurn()
		d.lookUpWaiting()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (d *Directory) round() {
	d.turn <- struct{}{}
	defer d.endTurn()
	d.lookUpWaiting()
}

func (d *Directory) endTurn() { <-d.turn }

// lookUpWaiting must be called with the turn.
func (d *Directory) lookUpWaiting() {
	byClaim := map[catalog.Claim][]Session{}
	for _, s := range d.takeWaiting() {
		byClaim[s.Claim] = append(byClaim[s.Claim], s)
	}
	ctx, cancel := context.WithTimeout(d.ctx, timeout)
	defer cancel()
	for claims := range slices.Chunk(slices.Collect(maps.Keys(byClaim)), maxBatch) {
		principals, err := d.lookup(ctx, claims)
		if err != nil {
			d.pause()
			return
		}
		for i, who := range principals {
			d.remember(claims[i], who)
			for _, s := range byClaim[claims[i]] {
				if s.is(who) {
					s.Found(who)
				}
			}
		}
	}
}

// is takes the answer of a lookup that began after the login.
func (s *Session) is(who catalog.Principal) bool {
	if s.before.Name != "" {
		return who == s.before
	}
	return who.Name != "" && time.Since(s.added) < timeout && s.Open()
}

func (d *Directory) takeWaiting() []Session {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	waiting := d.waiting
	d.waiting, d.timer = nil, nil
	return waiting
}

func (d *Directory) remember(claim catalog.Claim, who catalog.Principal) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.known) >= maxKnown {
		clear(d.known)
	}
	last, asked := d.known[claim]
	if !asked || last.Principal != who {
		d.known[claim] = answer{who, time.Now()}
	}
}

func (d *Directory) pause() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retryAt = time.Now().Add(failurePause)
}
