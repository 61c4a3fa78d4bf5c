package invalidation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fakeBackend has a token that moves before commit, as SQL Server's does.
type fakeBackend struct {
	mu       sync.Mutex
	tokens   Pulse
	inFlight bool
	err      error
	versions map[int64]Version
	calls    []string
	asked    []Table
	hold     chan struct{} // if set, Pulse waits here after it has read the token
}

func newFake() *fakeBackend {
	return &fakeBackend{tokens: Pulse{Incarnation: "boot", Data: "1", NeedsGate: true}}
}

func (b *fakeBackend) set(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *fakeBackend) Pulse(ctx context.Context) (Pulse, error) {
	b.mu.Lock()
	b.calls = append(b.calls, "token")
	tokens, err, hold := b.tokens, b.err, b.hold
	b.mu.Unlock()
	if hold != nil {
		select {
		case <-hold:
		case <-ctx.Done():
			return Pulse{}, ctx.Err()
		}
	}
	return tokens, err
}

func (b *fakeBackend) WritersInFlight(context.Context) (bool, error) {
	b.calls = append(b.calls, "gate")
	return b.inFlight, nil
}

func (b *fakeBackend) Versions(_ context.Context, _ Source, tables []Table) (map[int64]Version, error) {
	b.calls, b.asked = append(b.calls, "versions"), tables
	return b.versions, nil
}

func probe(t *testing.T, tracker *Tracker) *Reading {
	t.Helper()
	r, err := tracker.Probe()
	if err != nil {
		t.Error(err)
	}
	return r
}

func versionsOf(t *testing.T, tracker *Tracker, source Source, tables ...Table) (Versions, Stamp) {
	t.Helper()
	v, err := tracker.Versions(t.Context(), probe(t, tracker), source, tables)
	if err != nil {
		t.Fatal(err)
	}
	return v, v.Stamp([32]byte{}, 0, 0)
}

func TestRequestsShareAProbeThatStartsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		b.hold = make(chan struct{})
		tracker := NewTracker(t.Context(), b)
		var requests sync.WaitGroup
		requests.Go(func() { probe(t, tracker) })
		synctest.Wait() // the first probe has read token 1, and its answer is on the way
		b.set(func() { b.tokens.Data = "2" })
		for range 30 {
			requests.Go(func() {
				if r := probe(t, tracker); r.tokens.Data != "2" {
					t.Errorf("a request that came after the write got token %s", r.tokens.Data)
				}
			})
		}
		synctest.Wait()
		close(b.hold)
		requests.Wait()
		if tracker.Probes() != 2 {
			t.Errorf("%d probes for 31 requests, want 2", tracker.Probes())
		}
	})
}

func TestTokenIsAdoptedOnlyWithTheGateClear(t *testing.T) {
	b := newFake()
	tracker := NewTracker(t.Context(), b)
	b.inFlight = true // the commit record is written, and its rows are not visible yet
	during := probe(t, tracker)
	if v, _ := versionsOf(t, tracker, Log, Table{ID: 1}); !v.Busy {
		t.Error("a result may be stored while a writer is in flight")
	}
	b.inFlight = false // visible now, and the token does not move again
	after := probe(t, tracker)
	if after.Covers(during.Started) {
		t.Error("what was read while the writer was in flight still counts")
	}
	b.calls = nil
	if !probe(t, tracker).Covers(after.Started) || !slices.Equal(b.calls, []string{"token"}) {
		t.Errorf("an unmoved token does not settle everything by itself: asked %v", b.calls)
	}
}

func TestOrderIsTokenGateVersions(t *testing.T) {
	b := newFake()
	b.versions = map[int64]Version{7: {Token: "a"}}
	table := Table{ID: 7, Tracked: true}
	versionsOf(t, NewTracker(t.Context(), b), Auto, table)
	if !slices.Equal(b.calls, []string{"token", "gate", "versions"}) || !slices.Equal(b.asked, []Table{table}) {
		t.Errorf("asked %v about %v", b.calls, b.asked)
	}
}

func TestWhatChangesAStamp(t *testing.T) {
	tracked, untracked := Table{ID: 1, Tracked: true}, Table{ID: 2}
	otherWrite := func(b *fakeBackend) { b.tokens.Data = "2" }
	ownWrite := func(b *fakeBackend) { b.tokens.Data, b.versions[1] = "2", Version{Token: "b"} }
	restart := func(b *fakeBackend) { b.tokens.Incarnation = "reboot" }
	for name, c := range map[string]struct {
		source Source
		tables []Table
		change func(*fakeBackend)
		want   Change
	}{
		"log, any write":                 {Log, []Table{tracked}, otherWrite, Written},
		"auto, write elsewhere":          {Auto, []Table{tracked}, otherWrite, Unchanged},
		"auto, own write":                {Auto, []Table{tracked}, ownWrite, Written},
		"auto, with an untracked table":  {Auto, []Table{tracked, untracked}, otherWrite, Written},
		"counters, write elsewhere":      {Counters, []Table{tracked}, otherWrite, Unchanged},
		"version table, own write":       {VersionTable, []Table{tracked}, ownWrite, Written},
		"restart with equal counters":    {ChangeTracking, []Table{tracked}, restart, Restarted},
		"restart under the proxy source": {Proxy, []Table{untracked}, restart, Restarted},
	} {
		b := newFake()
		b.versions = map[int64]Version{1: {Token: "a"}}
		tracker := NewTracker(t.Context(), b)
		_, before := versionsOf(t, tracker, c.source, c.tables...)
		c.change(b)
		if _, after := versionsOf(t, tracker, c.source, c.tables...); after.Since(&before) != c.want {
			t.Errorf("%s: change %d, want %d", name, after.Since(&before), c.want)
		}
	}
}

func TestWithoutATokenNothingIsReusedOrStored(t *testing.T) {
	b := newFake()
	b.tokens.Data, b.tokens.Unavailable = "", "GRANT VIEW SERVER STATE"
	tracker := NewTracker(t.Context(), b)
	first := probe(t, tracker)
	if probe(t, tracker).Covers(first.Started) {
		t.Error("facts are reused with no token to confirm them")
	}
	_, err := tracker.Versions(t.Context(), first, Auto, []Table{{ID: 1}})
	if !errors.Is(err, ErrNoSource) || !strings.Contains(err.Error(), "GRANT VIEW SERVER STATE") {
		t.Errorf("error %v does not say what to do", err)
	}
}

func TestStalledAndFailingProbesAreRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		b.hold, b.err = make(chan struct{}), errors.New("login failed")
		tracker := NewTracker(t.Context(), b)
		start := time.Now()
		for range 3 {
			if _, err := tracker.Probe(); !errors.Is(err, ErrStalled) {
				t.Fatalf("Probe = %v", err)
			}
		}
		close(b.hold)
		synctest.Wait()
		if _, err := tracker.Probe(); !errors.Is(err, b.err) || time.Since(start) != probeWait || tracker.Probes() != 1 {
			t.Fatalf("Probe = %v after %v and %d probes", err, time.Since(start), tracker.Probes())
		}
		b.set(func() { b.err = nil })
		time.Sleep(firstBackoff)
		probe(t, tracker)
	})
}

// After a quick probe, a request sends the next itself. It must still be let go in time.
func TestAProbeThatStallsAfterQuickOnesIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		tracker := NewTracker(t.Context(), b)
		probe(t, tracker)
		b.set(func() { b.hold = make(chan struct{}) })
		for _, givenUpAfter := range []time.Duration{probeWait, probeTimeout} {
			start := time.Now()
			if _, err := tracker.Probe(); !errors.Is(err, ErrStalled) || time.Since(start) > probeWait {
				t.Fatalf("Probe = %v after %v", err, time.Since(start))
			}
			time.Sleep(givenUpAfter - probeWait + time.Second)
		}
		b.set(func() { b.hold = nil })
		if probe(t, tracker); tracker.Probes() != 4 {
			t.Errorf("%d probes", tracker.Probes())
		}
	})
}

func TestAShortStallDoesNotCostAFragileIncarnation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		b.tokens.Fragile = true
		tracker := NewTracker(t.Context(), b)
		first := probe(t, tracker)
		b.set(func() { b.hold = make(chan struct{}) })
		if _, err := tracker.Probe(); !errors.Is(err, ErrStalled) {
			t.Fatalf("Probe = %v", err)
		}
		time.Sleep(probeWait)
		close(b.hold)
		if synctest.Wait(); tracker.Latest() == first {
			t.Error("the probe was interrupted")
		}
	})
}
