package insights

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

func TestRecordedRequestIsVisibleAtOnce(t *testing.T) {
	st, err := Open(t.TempDir(), Options{})
	must(t, err)
	defer st.Close()
	shared := st.NewStatement("SELECT 1")
	var sessions sync.WaitGroup
	for i := range 6 {
		sessions.Go(func() {
			login := fmt.Sprint("user", i)
			s := st.OpenSession(SessionInfo{Login: login})
			defer s.Close(Succeeded)
			for count := int64(1); count <= 1000; count++ {
				if s.Record(Request{Statement: shared, Submitted: time.Now()}); count%100 != 0 {
					continue
				}
				result, err := st.Select(t.Context(), Viewer{Login: login}, "SELECT COUNT(*) FROM queryinsights.exec_requests_history")
				if err != nil || result.Rows[0][0].Int() != count {
					t.Errorf("%s sees %v, %v after %d requests", login, result, err, count)
					return
				}
			}
		})
	}
	sessions.Wait()
	if got := st.Snapshot(); got.OpenSessions != 0 || st.inbox.backlog.Load() != 0 {
		t.Errorf("left over: %d sessions, a backlog of %d bytes", got.OpenSessions, st.inbox.backlog.Load())
	}
}

func TestRecordNeitherAllocatesNorWaitsForTheStore(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	r := aHit
	r.Statement, r.Submitted = f.NewStatement("SELECT 1"), f.now
	burst := func() {
		for range 1600 {
			s.Record(r)
		}
	}
	for range 3 {
		burst()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.collect()
	// Under the race detector a sync.Pool loses items on purpose.
	if allocations := testing.AllocsPerRun(1, burst); allocations > 0 && !raceDetector {
		t.Errorf("%v allocations in 1,600 requests", allocations)
	}
}

func TestBacklogDropsRowsAndCountsThem(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	const sent = maxBacklog/chunkBytes*int64(len(chunk{}.requests)) + 1000
	r := Request{Statement: f.NewStatement("SELECT 1"), Submitted: f.now, Outcome: Hit}
	for range sent {
		s.Record(r)
	}
	got := f.Snapshot()
	if kept := got.Outcomes[Hit].Count; got.Dropped == 0 || kept+got.Dropped != sent {
		t.Errorf("kept %d and dropped %d of %d", kept, got.Dropped, sent)
	}
	f.record(s, "SELECT 2", aHit)
	f.expect(everyone, "SELECT TOP 1 command FROM ~exec_requests_history ORDER BY submit_time DESC", "SELECT 2")
}

func TestLargeTextsCountInTheBacklog(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	text := strings.Repeat(" ", maxBacklog/4)
	for range 6 {
		f.record(s, text, aHit)
	}
	if dropped := f.inbox.dropped.Load(); dropped != 2 {
		t.Errorf("dropped %d, want 2", dropped)
	}
}

func TestCommandIsCutBetweenCharacters(t *testing.T) {
	text := "SELECT '" + strings.Repeat("€", 3000) + "' FROM t OPTION (LABEL = 'end')"
	d := newFixture(t, Options{}).NewStatement(text).describe()
	if want := text[:8+2664*3]; d.command != want || d.label != "end" {
		t.Errorf("a command of %d bytes with label %q, want %d bytes and the label", len(d.command), d.label, len(want))
	}
}

func TestSnapshot(t *testing.T) {
	f := newFixture(t, Options{Stats: func() Stats { return Stats{Probes: 7} }})
	f.traffic()
	f.now = epoch.Add(2 * SeriesStep)
	got := f.Snapshot()
	if want := (Total{2, 500 * time.Millisecond}); got.Outcomes[Created].Total != want || got.Saved != aHit.Saved {
		t.Errorf("created %+v, saved %v", got.Outcomes[Created], got.Saved)
	}
	if got.Outcomes[Hit].Buckets[1] != 1 || got.Outcomes[NotApplicable].Buckets[3] != 1 { // 50 µs, and exactly 1 ms
		t.Errorf("buckets: %+v", got.Outcomes)
	}
	if got.Rules[eligibility.TablesChanged][Created].Count != 1 || got.Rules[eligibility.NotUnderstood] != [Hit]Total{} {
		t.Errorf("rules: %+v", got.Rules)
	}
	if got.WouldHaveHit != 1 || got.AnswersDiffered != 1 || got.OpenSessions != 1 || got.Stats.Probes != 7 {
		t.Errorf("snapshot: %+v", got.Totals)
	}
	if s := got.Series; len(s) != 3 || !s[0].Start.Equal(epoch) || s[0].Outcomes[Created].Count != 2 || s[1].Outcomes != [outcomeCount]Histogram{} {
		t.Errorf("series: %+v", s)
	}
	f.now = epoch.Add(SeriesLength * SeriesStep)
	if s := f.Snapshot().Series; len(s) != SeriesLength || s[len(s)-1] != (Point{Start: f.now}) {
		t.Errorf("a lap later the series has %d points and ends in %+v", len(s), s[len(s)-1])
	}
}
