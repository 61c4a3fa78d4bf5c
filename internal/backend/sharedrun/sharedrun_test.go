package sharedrun

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func newRunner(t *testing.T, run func(context.Context) (int, error)) *Runner[int] {
	return New(t.Context(), Options[int]{Run: run, Wait: time.Second, ErrStalled: errors.New("stalled"), Timeout: time.Minute})
}

func TestARunUnderWayServesOnlyTheEventsBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, hold := 0, make(chan struct{})
		g := newRunner(t, func(context.Context) (int, error) {
			runs++
			<-hold
			return runs, nil
		})
		g.After(5)
		synctest.Wait()
		joined := map[int64]*Run[int]{4: g.After(4), 5: g.After(5), 6: g.After(6), 7: g.After(7)}
		close(hold)
		for event, want := range map[int64]int{4: 1, 5: 1, 6: 2, 7: 2} {
			if got, err := joined[event].Wait(); got != want || err != nil {
				t.Errorf("event %d got run %d (%v), want %d", event, got, err, want)
			}
		}
	})
}

func TestAPanicReleasesTheCallers(t *testing.T) {
	for _, quick := range []bool{false, true} {
		broken := true
		g := newRunner(t, func(context.Context) (int, error) {
			if broken {
				panic("a fault")
			}
			return 1, nil
		})
		g.options.Quick = func() bool { return quick }
		if _, err := g.Next(); err == nil || !strings.Contains(err.Error(), "a fault") {
			t.Errorf("error = %v", err)
		}
		broken = false
		if got, err := g.Next(); got != 1 || err != nil {
			t.Errorf("the next run gave %d, %v", got, err)
		}
	}
}

func TestOnlyOverlappingCallersAreACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(t.Context(), Options[bool]{Wait: time.Second, Timeout: time.Minute, Run: func(ctx context.Context) (bool, error) {
			time.Sleep(time.Millisecond)
			return Crowded(ctx), nil
		}})
		g.After(1)
		synctest.Wait()
		overlapping, _ := g.Next()
		alone, _ := g.Next()
		if !overlapping || alone {
			t.Errorf("crowded is %t during another run, and %t after it", overlapping, alone)
		}
	})
}
