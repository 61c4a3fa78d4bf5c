package invalidation

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/sharedrun"
)

const (
	// probeWait is how long a request waits for a probe. It is below the five
	// seconds that drivers allow for a cancel to be acknowledged.
	probeWait = 2 * time.Second
	// probeTimeout is longer, so that a slow login can still finish for later requests.
	probeTimeout = 30 * time.Second
	// quickProbe is so short that handing the probe to another goroutine would count.
	quickProbe = 10 * time.Millisecond

	// The pauses keep a broken monitor login from being tried again by every query.
	firstBackoff, longestBackoff = 5 * time.Millisecond, 5 * time.Second
)

// ErrStalled means that the backend has not answered a probe in time.
var ErrStalled = errors.New("the backend has not answered the monitor's probe within " + probeWait.String())

// Reading is the answer to one probe.
type Reading struct {
	// Started is when the probe was sent.
	Started Moment

	tokens Tokens
	// since is the start of the earliest probe after which nothing has changed.
	since Moment
	// quick says that the probe was short, and that interrupting it would have cost nothing.
	quick bool
}

// settled reports whether equal tokens, later, prove that nothing has changed.
func (t *Tokens) settled() bool { return t.Data != "" && !t.Committing }

// Tokens returns what the probe read.
func (r *Reading) Tokens() Tokens { return r.tokens }

// Covers reports whether something that was read after a probe which started at
// asOf is as good as reading it now.
func (r *Reading) Covers(asOf Moment) bool { return asOf >= r.since }

// Server is the name of the server that answered.
func (r *Reading) Server() string { return r.tokens.Server }

// SameBackend reports that no restart, failover or restore lies between two readings.
func (r *Reading) SameBackend(other *Reading) bool {
	return r.tokens.Incarnation == other.tokens.Incarnation
}

// Tracker probes one database for many requests.
type Tracker struct {
	runner *sharedrun.Runner[*Reading]
	latest atomic.Pointer[Reading]
	probes atomic.Int64

	backend Backend // only for the deprecated Versions
}

// Track returns a tracker whose probes call read, one at a time, and end when ctx does. Every hit
// waits for read, so it must be cheap, and must return once its context ends.
func Track(ctx context.Context, read func(context.Context) (Tokens, error)) *Tracker {
	t := &Tracker{}
	t.runner = sharedrun.New(ctx, sharedrun.Options[*Reading]{
		Run: func(ctx context.Context) (*Reading, error) { return t.read(ctx, read) }, Quick: t.expectsQuickProbe,
		Wait: probeWait, ErrStalled: ErrStalled, Timeout: probeTimeout,
		FirstPause: firstBackoff, LongestPause: longestBackoff,
	})
	return t
}

// Probe returns a reading from a probe that started after the call did. It must
// not join the one in flight: that may have read the token just before a write
// which the caller has since seen acknowledged.
func (t *Tracker) Probe() (*Reading, error) { return t.runner.Next() }

// Latest is the newest reading, or nil before the first.
func (t *Tracker) Latest() *Reading { return t.latest.Load() }

// Probes counts the probes sent.
func (t *Tracker) Probes() int64 { return t.probes.Load() }

// expectsQuickProbe wants the last probe to be recent too. After a longer rest, the monitor may have to log in again.
func (t *Tracker) expectsQuickProbe() bool {
	last := t.latest.Load()
	return last != nil && last.quick && last.Started.Within(probeWait, time.Now())
}

func (t *Tracker) read(ctx context.Context, readTokens func(context.Context) (Tokens, error)) (*Reading, error) {
	t.probes.Add(1)
	started := tick()
	tokens, err := readTokens(ctx)
	if err != nil {
		return nil, err
	}
	r := &Reading{Started: started, tokens: tokens, since: started, quick: !tokens.Fragile && started.Within(quickProbe, time.Now())}
	if last := t.latest.Load(); last != nil && tokens.settled() && last.tokens == tokens {
		r.since = last.since
	}
	t.latest.Store(r)
	return r, nil
}
