package catalog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The clock in these tests is synctest's, so their counts are exact.
func TestProbesKeepToTheirBudget(t *testing.T) {
	const ms, span = time.Millisecond, 20 * time.Second
	for name, c := range map[string]struct {
		databases        int
		shared           bool
		network, backend time.Duration
		least, most      int64 // probes
		atOnce           int
	}{
		"a lone client":            {1, false, 0, 100 * ms, 200, 200, 1},
		"cheap, back to back":      {1, true, 0, 2 * ms, 10_000, 10_000, 1},
		"far away":                 {30, true, 50 * ms, 1 * ms, 30 * 393, 30 * 393, 30},
		"slow, in one database":    {1, true, 0, 100 * ms, 50, 58, 1},
		"slow, in many databases":  {20, false, 0, 50 * ms, 100, 140, minProbes},
		"cheap, in many databases": {20, false, 0, 4 * ms, 5000, 5300, minProbes},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, end := newBudget(), time.Now().Add(span)
				var mu sync.Mutex
				var probes atomic.Int64
				var running, atOnce int
				note := func(change int) {
					mu.Lock()
					defer mu.Unlock()
					running += change
					atOnce = max(atOnce, running)
				}
				probe := func() time.Duration {
					probes.Add(1)
					note(1)
					defer note(-1)
					time.Sleep(c.network + c.backend)
					return c.backend
				}
				var databases sync.WaitGroup
				for range c.databases {
					databases.Go(func() {
						for time.Now().Before(end) {
							equal(t, "error", b.spend(t.Context(), c.shared, c.network, probe), nil)
						}
					})
				}
				databases.Wait()
				if n := probes.Load(); n < c.least || n > c.most || atOnce != c.atOnce {
					t.Errorf("%d probes, %d at once; want %d to %d, and %d", n, atOnce, c.least, c.most, c.atOnce)
				}
			})
		})
	}
}

func TestAProbeThatGetsNoTurnIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		b.charge(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), maxBalance/2)
		defer cancel()
		err := b.spend(ctx, true, 0, func() time.Duration { panic("the probe was sent") })
		equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
	})
}
