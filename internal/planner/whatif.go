package planner

import (
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/resultcache"
)

// scenarios are the settings that observe mode tries beside those in use. Each has the extended
// rules, and at least its bound. The last accepts whatever the others do.
var scenarios = [...]struct {
	name, flags string
	bound       time.Duration
}{
	{"extended", "--rules extended", 0},
	{"extended_10s", "--rules extended --max-staleness 10s", 10 * time.Second},
	{"extended_5m", "--rules extended --max-staleness 5m", 5 * time.Minute},
}

const (
	loosest = len(scenarios) - 1
	// maxSupposedEntries bounds what each scenario remembers, to about 6 MB.
	maxSupposedEntries = 16_384
)

// whatIf is what observe mode has counted since it was turned on.
type whatIf struct {
	requests, backend atomic.Int64
	configured        tally
	tallies           [len(scenarios)]tally
	// entries are those that each scenario would hold. They have no reply, and so can never be served.
	entries [len(scenarios)]bounded.Map[*supposedEntry]
}

type tally struct{ hits, saved atomic.Int64 }

func (t *tally) hit(saved time.Duration) {
	t.hits.Add(1)
	t.saved.Add(int64(saved))
}

func (t *tally) pay(probes time.Duration) { t.saved.Add(-int64(probes)) }

type supposedEntry struct {
	resultcache.Entry
	replyBytes int64
}

func (e *supposedEntry) isIdle(now time.Time, expiry time.Duration) bool {
	return expiry > 0 && min(now.Sub(e.Filled), now.Sub(e.LastUsed())) >= expiry
}

// observation returns the counts, and starts them at first use. Each scenario has as much room as the memory tier.
func (p *Planner) observation() *whatIf {
	for {
		if w := p.whatIf.Load(); w != nil {
			return w
		}
		w, capacity := new(whatIf), p.options.Cache.Usage().Capacity
		weigh := func(e *supposedEntry) uint32 {
			return uint32(min(e.replyBytes*maxSupposedEntries/capacity, maxSupposedEntries)) + 1
		}
		for i := range w.entries {
			w.entries[i] = bounded.New(maxSupposedEntries, weigh, nil)
		}
		p.whatIf.CompareAndSwap(nil, w)
	}
}

// NoteRelayed counts the backend time of a request whose reply has just ended. It does nothing outside observe mode.
func (p *Planner) NoteRelayed(r *Request) {
	if w := r.observation; w != nil {
		w.requests.Add(1)
		w.backend.Add(int64(p.options.Now().Sub(r.decided)))
	}
}

// WhatIf returns what the cache would have saved, or nil outside observe mode.
func (p *Planner) WhatIf() *insights.WhatIf {
	if !p.Settings().Observe {
		return nil
	}
	w := p.observation()
	found := &insights.WhatIf{Requests: w.requests.Load(), Backend: time.Duration(w.backend.Load())}
	add := func(name, flags string, t *tally) {
		found.Scenarios = append(found.Scenarios, insights.Scenario{Name: name, Flags: flags, Hits: t.hits.Load(), Saved: time.Duration(t.saved.Load())})
	}
	add("as_configured", "", &w.configured)
	for i, scenario := range scenarios {
		add(scenario.name, scenario.flags, &w.tallies[i])
	}
	return found
}

// addScenarios gives the terms their twin in each scenario. A scenario stands for the database's
// settings, so what a policy sets still overrides it. adjust may be nil.
func (t *terms) addScenarios(database Caching, adjust func(*Caching)) *terms {
	t.supposed = make([]*terms, len(scenarios))
	for i, scenario := range scenarios {
		twin := *t
		twin.Caching, twin.number = database, ^t.number
		twin.Policy.Rules, twin.MaxStaleness = eligibility.Extended, max(database.MaxStaleness, scenario.bound)
		if adjust != nil {
			adjust(&twin.Caching)
			twin.Changes, twin.TrustVersionTable = database.Changes, database.TrustVersionTable
		}
		t.supposed[i] = &twin
	}
	return t
}

// termsFrom returns the terms that the client's request is being planned under.
func (c *Client) termsFrom(t *terms) *terms {
	if c.supposing {
		return t.supposed[loosest]
	}
	return t
}
