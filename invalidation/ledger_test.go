package invalidation

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// schema resolves names in database "d", and counts the names asked for.
type schema struct {
	reach map[string]Reach
	asked int
}

func (s *schema) resolve(_ context.Context, database string, names []string) (map[string]Reach, error) {
	s.asked += len(names)
	if database != "d" {
		return nil, errors.New("no access")
	}
	return s.reach, nil
}

func newLedger() (*Ledger, *schema) {
	s := &schema{reach: map[string]Reach{
		"one": {Tables: []int64{1}}, "two": {Tables: []int64{2}}, "parent": {Tables: []int64{3, 1}}, "triggered": {Everything: true},
	}}
	return NewLedger(s.resolve), s
}

func write(l *Ledger, target Target) {
	var w Write
	l.Begin(&w, target)
	l.End(&w)
}

func tableOne(t *testing.T, l *Ledger, maxAge time.Duration) (Moment, bool) {
	return l.Written(t.Context(), "d", []Table{{ID: 1}}, maxAge)
}

func TestWhichWritesReachATable(t *testing.T) {
	for target, want := range map[Target]bool{
		{"d", "one"}: true, {"d", "two"}: false, {"d", "parent"}: true, {"d", "triggered"}: true,
		{"d", "unknown"}: true, {"unreadable", "two"}: true, {}: true,
	} {
		l, _ := newLedger()
		write(l, target)
		if last, open := tableOne(t, l, 0); (last != 0) != want || open {
			t.Errorf("write to %v: last %d, open %v; want reached = %v", target, last, open, want)
		}
	}
}

func TestWriteCountsUntilItsTransactionEnds(t *testing.T) {
	l, _ := newLedger()
	var w Write
	l.Begin(&w, Target{"d", "one"})
	l.Begin(&w, Target{"d", "two"})
	during, open := tableOne(t, l, 0)
	if !open || l.QuietSince(tick()) {
		t.Fatal("the write is not open")
	}
	l.End(&w)
	if after, open := tableOne(t, l, 0); open || after <= during || !l.QuietSince(tick()) || l.QuietSince(during) {
		t.Fatalf("after the commit: last %d (was %d), open %v", after, during, open)
	}
}

func TestDDLForgetsWhatNamesReach(t *testing.T) {
	l, s := newLedger()
	for range 3 {
		write(l, Target{"d", "two"})
		tableOne(t, l, time.Hour)
	}
	if s.asked != 1 {
		t.Errorf("resolved %d times within the age limit", s.asked)
	}
	s.reach["two"] = Reach{Tables: []int64{1}}
	write(l, Target{})
	before, _ := tableOne(t, l, time.Hour)
	write(l, Target{"d", "two"})
	if after, _ := tableOne(t, l, time.Hour); after <= before {
		t.Error("a write through a redefined view was missed")
	}
}

func TestVersionNeverGoesBackWhenANameMovesAway(t *testing.T) {
	l, s := newLedger()
	write(l, Target{"d", "one"})
	before, _ := tableOne(t, l, 0)
	s.reach["one"] = Reach{Tables: []int64{9}}
	write(l, Target{"d", "one"})
	if after, _ := tableOne(t, l, 0); after < before {
		t.Errorf("version went from %d back to %d", before, after)
	}
}

func TestAWriteResolvesOnlyItsOwnName(t *testing.T) {
	l, s := newLedger()
	for n := range 10_000 {
		name := fmt.Sprint("t", n)
		s.reach[name] = Reach{Tables: []int64{int64(n)}}
		write(l, Target{"d", name})
	}
	tableOne(t, l, 0)
	s.asked = 0
	write(l, Target{"d", "t1"})
	tableOne(t, l, 0)
	tableOne(t, l, 0)
	if s.asked != 1 {
		t.Errorf("resolved %d names for one write", s.asked)
	}
}

func TestAFailingDatabaseIsNotAskedAfterEveryWrite(t *testing.T) {
	l, s := newLedger()
	var before Moment
	for range 5 {
		write(l, Target{"unreadable", "t"})
		last, _ := tableOne(t, l, 0)
		if last <= before {
			t.Fatal("a write that could not be resolved does not count against everything")
		}
		before = last
	}
	if s.asked != 1 {
		t.Errorf("asked %d times", s.asked)
	}
}

func TestASlowDatabaseHoldsUpNoOtherResolution(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answered := make(chan struct{})
		l := NewLedger(func(ctx context.Context, database string, _ []string) (map[string]Reach, error) {
			if database == "slow" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			close(answered)
			return map[string]Reach{"two": {Tables: []int64{2}}}, nil
		})
		write(l, Target{"slow", "t"})
		go tableOne(t, l, 0)
		synctest.Wait()
		start := time.Now()
		write(l, Target{"d", "two"})
		second := make(chan Moment)
		go func() {
			last, _ := tableOne(t, l, 0)
			second <- last
		}()
		<-answered
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the other database was asked after %v", waited)
		}
		if <-second == 0 {
			t.Error("a reader overlooked the write that another was still resolving")
		}
	})
}

func TestForgettingADatabaseKeepsItsLastWrite(t *testing.T) {
	l, _ := newLedger()
	write(l, Target{"d", "one"})
	write(l, Target{"d", "two"})
	before, _ := tableOne(t, l, 0)
	var open Write
	l.Begin(&open, Target{"d", "parent"})
	l.Forget("d")
	if _, isOpen := tableOne(t, l, 0); !isOpen {
		t.Error("an open write was forgotten")
	}
	l.End(&open)
	tableOne(t, l, 0)
	l.Forget("d")
	if after, _ := tableOne(t, l, 0); after < before || len(l.targets) != 1 || len(l.tables) != 2 || len(l.resolvers) != 0 {
		t.Errorf("last write %d (was %d); %d targets and %d tables are kept", after, before, len(l.targets), len(l.tables))
	}
	if elsewhere, _ := l.Written(t.Context(), "other", []Table{{ID: 1}}, 0); elsewhere != 0 {
		t.Error("another database's entries were voided")
	}
}
