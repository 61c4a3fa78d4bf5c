package invalidation

import (
	"sync/atomic"
	"time"
)

// Moment is a point on this process's monotonic clock. Zero is before all others.
type Moment int64

var (
	origin     = time.Now()
	lastMoment atomic.Int64
)

// tick never repeats, so that a probe and a write are ordered even where the
// system's clock moves in steps of milliseconds.
func tick() Moment {
	for {
		last := lastMoment.Load()
		next := max(int64(time.Since(origin)), last+1)
		if lastMoment.CompareAndSwap(last, next) {
			return Moment(next)
		}
	}
}

// Now returns a moment that is later than all before it.
func Now() Moment { return tick() }

// Within reports whether m was less than age before now.
func (m Moment) Within(age time.Duration, now time.Time) bool {
	return m != 0 && now.Sub(origin)-time.Duration(m) < age
}

// Time returns the moment on the wall clock.
func (m Moment) Time() time.Time {
	now := time.Now()
	return now.Add(time.Duration(m) - now.Sub(origin))
}
