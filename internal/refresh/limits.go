package refresh

import "time"

// An allowance keeps some work to a share of the time. What is not used is saved up, for one window at most.
type allowance struct {
	share  float64
	window time.Duration
	// paidAt is when the work so far will have been earned.
	paidAt time.Time
}

func newAllowance(share float64, window time.Duration) allowance {
	return allowance{share: share, window: window}
}

func (a *allowance) spend(began time.Time) {
	if full := began.Add(-a.window); a.paidAt.Before(full) {
		a.paidAt = full
	}
	a.paidAt = a.paidAt.Add(time.Duration(float64(time.Since(began)) / a.share))
}

// wait is how long it takes until more work may start.
func (a *allowance) wait() time.Duration { return max(time.Until(a.paidAt), 0) }

// A backoff doubles the pause after each failure in a row.
type backoff struct {
	failures int
	until    time.Time
}

const firstPause, longestPause = time.Second, 5 * time.Minute

// fail starts from what the failure took, so that a query which times out rests at least as long.
func (b *backoff) fail(took time.Duration) {
	pause := max(took, firstPause) << min(b.failures, 10)
	b.failures, b.until = b.failures+1, time.Now().Add(min(pause, max(took, longestPause)))
}
