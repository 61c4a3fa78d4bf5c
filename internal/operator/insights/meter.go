package insights

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

// The recent time series has SeriesLength points, SeriesStep apart.
const (
	SeriesStep   = 5 * time.Second
	SeriesLength = 720
)

// LatencyBounds are the inclusive upper bounds of a Histogram's buckets.
var LatencyBounds = [...]time.Duration{
	25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond,
	10 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second, time.Minute,
}

// Total counts requests and adds up their elapsed time.
type Total struct {
	Count   int64
	Elapsed time.Duration
}

func (t *Total) add(elapsed time.Duration) {
	t.Count++
	t.Elapsed += elapsed
}

// Histogram is a Total with the spread of elapsed times.
type Histogram struct {
	Total
	// Buckets are not cumulative. The last counts what is above all LatencyBounds.
	Buckets [len(LatencyBounds) + 1]int64
}

func (h *Histogram) add(elapsed time.Duration) {
	h.Total.add(elapsed)
	bucket, _ := slices.BinarySearch(LatencyBounds[:], elapsed)
	h.Buckets[bucket]++
}

// Point totals the requests that ended in one SeriesStep.
type Point struct {
	Start    time.Time
	Outcomes [outcomeCount]Histogram // by Outcome
	Saved    time.Duration
	// WouldHaveHit counts observe mode's hits, which are among the NotApplicable.
	WouldHaveHit int64
}

// Totals are of the requests recorded since the store was opened.
type Totals struct {
	Started  time.Time
	Outcomes [outcomeCount]Histogram // by Outcome
	Saved    time.Duration           // backend time, by hits
	// These three are observe mode's. WouldHaveHit includes AnswersDiffered.
	WouldHaveHit, AnswersDiffered int64
	WouldHaveSaved                time.Duration
}

// Snapshot is the state of the counters at one moment.
type Snapshot struct {
	Totals
	Stats        Stats
	Rules        [][Hit]Total // of the requests that did not hit, by eligibility.Rule and then by Outcome
	Series       []Point      // oldest first, without gaps, up to the unfinished present step
	OpenSessions int
	Dropped      int64 // requests lost to a backlog, which no total counts, or to a failed write
	HistoryBytes int64
	Durable      bool // false if history is in memory only
}

// NetSaved is the time that hits saved, less that of the proxy's own requests. It may be negative.
func (s *Snapshot) NetSaved() time.Duration { return s.Saved - s.Stats.Cost.Sum().Elapsed }

// BackendTime is what all requests would have taken without the cache: the time of those that
// were relayed, and the time that the hits saved.
func (s *Snapshot) BackendTime() time.Duration {
	return s.Saved + s.Outcomes[Created].Elapsed + s.Outcomes[NotApplicable].Elapsed
}

// meter keeps the counters. Only the collector adds to it.
type meter struct {
	totals Totals
	rules  [][Hit]Total
	series [SeriesLength]Point // a ring, by step
}

func newMeter(now time.Time) meter {
	return meter{totals: Totals{Started: now}, rules: make([][Hit]Total, len(eligibility.AllRules()))}
}

func (m *meter) add(r *Request) {
	if r.Refresh { // Nobody waited for it. Its time is among the proxy's own costs.
		return
	}
	m.totals.Outcomes[r.Outcome].add(r.Elapsed)

	var saved time.Duration
	if r.Outcome == Hit {
		saved = r.Saved
		m.totals.Saved += saved
	} else {
		m.rules[r.Verdict.Rule][r.Outcome].add(r.Elapsed)
	}
	if r.Observed != NotObserved {
		m.totals.WouldHaveHit++
		m.totals.WouldHaveSaved += r.Saved
	}
	if r.Observed == AnswerDiffered {
		m.totals.AnswersDiffered++
	}
	if p := m.point(stepOf(r.Submitted.Add(r.Elapsed))); p != nil {
		p.Outcomes[r.Outcome].add(r.Elapsed)
		p.Saved += saved
		if r.Observed != NotObserved {
			p.WouldHaveHit++
		}
	}
}

const stepSeconds = int64(SeriesStep / time.Second)

func stepOf(t time.Time) int64 { return t.Unix() / stepSeconds }

// point returns nil for a step that the ring has moved past.
func (m *meter) point(step int64) *Point {
	p := &m.series[uint64(step)%SeriesLength]
	switch held := stepOf(p.Start); {
	case held > step:
		return nil
	case held < step:
		*p = Point{Start: time.Unix(step*stepSeconds, 0).UTC()}
	}
	return p
}

func (m *meter) recent(now time.Time) (series []Point) {
	last := stepOf(now)
	for step := max(stepOf(m.totals.Started), last-SeriesLength+1); step <= last; step++ {
		if p := m.point(step); p != nil {
			series = append(series, *p)
		}
	}
	return series
}

// Snapshot returns the counters, with every request recorded so far.
func (st *Store) Snapshot() Snapshot {
	st.opts.BeforeRead()
	var stats Stats
	if st.opts.Stats != nil {
		stats = st.opts.Stats()
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.collect()
	size, _ := st.log.bytes()
	return Snapshot{
		Totals: st.meter.totals, Stats: stats, Rules: slices.Clone(st.meter.rules), Series: st.meter.recent(st.opts.Now()),
		OpenSessions: len(st.sessions), Dropped: st.inbox.dropped.Load(), HistoryBytes: size, Durable: st.folder != nil,
	}
}
