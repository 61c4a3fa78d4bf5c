package invalidation

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a request waits for a probe. It is below the five
	// seconds that drivers allow for a cancel to be acknowledged.
	patience = 2 * time.Second
	// probeTimeout is longer, so that a slow login can still finish for later requests.
	probeTimeout = 30 * time.Second
	// watchInterval is how often both limits are checked. A timer for each probe would wake a thread for each.
	watchInterval = 100 * time.Millisecond
	// quick is a probe for which the hand-over to another goroutine would count.
	quick = 10 * time.Millisecond
	// gatherTurns lets a session send its reply, and then read its next request. More gain nothing.
	gatherTurns = 2

	firstBackoff, longestBackoff = 5 * time.Millisecond, 5 * time.Second
)

// ErrStalled means that the backend has not answered a probe in time.
var ErrStalled = errors.New("the backend has not answered the monitor's probe within " + patience.String())

// Reading is the answer to one probe.
type Reading struct {
	// Started is when the probe was sent.
	Started Moment

	pulse Pulse
	// settled: every write that pulse counts is visible. Only then does an equal
	// pulse, later, prove that nothing has changed.
	settled bool
	since   Moment // the start of the first probe in an unbroken run of equal, settled pulses
}

// Covers reports whether something that was read after a probe which started at
// asOf is as good as reading it now.
func (r *Reading) Covers(asOf Moment) bool { return asOf >= r.since }

// Server is the name of the server that answered.
func (r *Reading) Server() string { return r.pulse.Server }

// SameBackend reports that no restart, failover or restore lies between two readings.
func (r *Reading) SameBackend(other *Reading) bool {
	return r.pulse.Incarnation == other.pulse.Incarnation
}

// Tracker probes one database for many requests.
type Tracker struct {
	ctx     context.Context
	backend Backend
	latest  atomic.Pointer[Reading]
	probes  atomic.Int64

	mu       sync.Mutex
	next     *round // has waiters, and has not started
	current  *round // at the backend
	working  bool
	watching bool
	wasQuick bool  // the last probe, which could also have been interrupted at no cost
	failure  error // given to callers until retryAt
	retryAt  time.Time
	failures int
}

// round is one probe and the requests that wait for it. Tracker.mu guards it until it is done.
type round struct {
	done      chan struct{}
	watched   time.Duration // since its first request, in whole intervals
	limit     time.Duration // after which interrupt is called
	interrupt context.CancelFunc
	ended     bool
	reading   *Reading
	err       error
}

// NewTracker returns a tracker whose probes end when ctx does.
func NewTracker(ctx context.Context, backend Backend) *Tracker {
	return &Tracker{ctx: ctx, backend: backend}
}

// Probe returns a reading from a probe that started after the call did. It must
// not join the one in flight: that may have read the token just before a write
// which the caller has since seen acknowledged.
func (t *Tracker) Probe() (*Reading, error) {
	r, err := t.join()
	if err != nil {
		return nil, err
	}
	<-r.done
	return r.reading, r.err
}

// Latest is the newest reading, or nil before the first.
func (t *Tracker) Latest() *Reading { return t.latest.Load() }

// Probes counts the probes sent.
func (t *Tracker) Probes() int64 { return t.probes.Load() }

func (t *Tracker) join() (*round, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil && t.current.ended {
		return nil, ErrStalled
	}
	if t.failure != nil && time.Now().Before(t.retryAt) {
		return nil, t.failure
	}
	if t.next == nil {
		t.next = &round{done: make(chan struct{})}
	}
	r := t.next
	if !t.watching {
		t.watching = true
		time.AfterFunc(watchInterval, t.watch)
	}
	if t.working {
		return r, nil
	}
	// The request that sends a probe itself cannot leave it to run on, so a login is not its to wait for.
	if t.working = true; t.wasQuick && t.Latest().Started.Within(patience, time.Now()) {
		t.send(patience)
	}
	if t.working = t.next != nil; t.working {
		go t.work()
	}
	return r, nil
}

func (r *round) end(reading *Reading, err error) {
	if !r.ended {
		r.ended, r.reading, r.err = true, reading, err
		close(r.done)
	}
}

// watch releases the requests of a probe that has stalled, and runs for as long as there is one to watch.
func (t *Tracker) watch() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range []*round{t.current, t.next} {
		if r == nil {
			continue
		}
		if r.watched += watchInterval; r.watched >= patience {
			r.end(nil, ErrStalled)
		}
	}
	if r := t.current; r != nil && r.watched >= r.limit {
		r.interrupt()
	}
	if t.watching = t.working; t.watching {
		time.AfterFunc(watchInterval, t.watch)
	}
}

// work sends probes, one at a time, for as long as requests wait for one.
func (t *Tracker) work() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.next != nil {
		t.gather()
		t.send(probeTimeout)
	}
	t.working = false
}

// gather lets the sessions that can run go first, so that more of them share the next probe.
// A timer would do it too, but on an idle machine would wait a millisecond.
func (t *Tracker) gather() {
	t.mu.Unlock()
	defer t.mu.Lock()
	for range gatherTurns {
		runtime.Gosched()
	}
}

// send runs the next round, and lets go of t.mu meanwhile.
func (t *Tracker) send(limit time.Duration) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	r := t.next
	t.current, t.next, r.limit, r.interrupt = r, nil, limit, cancel
	t.mu.Unlock()
	reading, err := t.read(ctx)
	t.mu.Lock()
	t.current, t.wasQuick = nil, err == nil && !reading.pulse.Fragile && reading.Started.Within(quick, time.Now())
	t.backOff(err)
	r.end(reading, err)
}

// backOff keeps a broken monitor login from being tried again by every query.
func (t *Tracker) backOff(err error) {
	if t.failure = err; err == nil {
		t.failures = 0
		return
	}
	t.retryAt = time.Now().Add(min(firstBackoff<<min(t.failures, 16), longestBackoff))
	t.failures++
}

func (t *Tracker) read(ctx context.Context) (*Reading, error) {
	t.probes.Add(1)
	r := &Reading{Started: tick()}
	var err error
	if r.pulse, err = t.backend.Pulse(ctx); err != nil {
		return nil, err
	}
	r.since, r.settled = r.Started, r.pulse.Data != ""
	switch last := t.latest.Load(); {
	case last != nil && last.settled && last.pulse == r.pulse:
		r.since = last.since
	case r.settled && r.pulse.NeedsGate:
		// The gate comes after the token: a writer that the token counts either
		// is still in flight here, or is visible to whatever is read next.
		busy, err := t.backend.WritersInFlight(ctx)
		if err != nil {
			return nil, err
		}
		r.settled = !busy
	}
	t.latest.Store(r)
	return r, nil
}
