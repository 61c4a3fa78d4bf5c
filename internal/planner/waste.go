package planner

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

const (
	// wastedRepeats is how many fills of one query must be of no use, in a row, before it is paused.
	wastedRepeats = 8
	// trialFills is how many it gets once its tables have stood still.
	trialFills = 3
	// wastedVariants is the same for the first runs of queries that differ only in their values.
	// A result that the rules refuse counts as refusalWeight of them.
	wastedVariants, refusalWeight = 1024, 64
	// cheapRatio bounds the queries that are ever paused. One that takes so many times as long
	// as its lookup loses too little by that to risk a single hit.
	cheapRatio = 20

	maxWastedShapes = 4096
)

// waste follows the queries whose fills do not pay, so that they can go straight to the backend.
// It is all a matter of speed: a collision or a lost update costs a probe or a hit.
type waste struct {
	queries [1024]atomic.Pointer[wastedQuery]

	mu     sync.Mutex
	shapes map[string]int // the wasted first runs in a row, by insights.Statement.Shape
	// seen holds the ids of recent queries. It is nil until a shape has been paused.
	seen atomic.Pointer[[1 << 16]atomic.Uint32]
}

// wastedQuery is one text with one set of values.
type wastedQuery struct {
	id     uint64
	wasted atomic.Int32
	// refusal says why its last result was not stored. It is nil if that was stored and not used, or was a first failure.
	refusal atomic.Pointer[eligibility.Verdict]

	looks looks
	// stamp is what the last look found. It belongs to the look under way.
	stamp invalidation.Stamp
}

func (plan *Plan) queryID() uint64 {
	normal := plan.normal()
	return binary.LittleEndian.Uint64(normal[:]) ^ binary.LittleEndian.Uint64(plan.call.Values[:]) ^ uint64(plan.terms.number) ^ uint64(plan.bound)
}

func (w *waste) slot(id uint64) *atomic.Pointer[wastedQuery] {
	return &w.queries[id%uint64(len(w.queries))]
}

func (w *waste) find(id uint64) *wastedQuery {
	if q := w.slot(id).Load(); q != nil && q.id == id {
		return q
	}
	return nil
}

// wasNotStored reports whether waiting for the query's last fill would have been in vain.
func (w *waste) wasNotStored(plan *Plan) bool {
	q := w.find(plan.queryID())
	return q != nil && q.refusal.Load() != nil
}

func (w *waste) noteHit(plan *Plan, e *resultcache.Entry) {
	if e.Hits() > 0 {
		return
	}
	if id := plan.queryID(); w.find(id) != nil {
		w.slot(id).Store(nil)
	}
	w.addToShape(plan, -wastedVariants)
}

// noteFill takes the outcome of a fill that was to store its result.
func (w *waste) noteFill(f *Fill, record *insights.Request) {
	plan, verdict, stored := &f.plan, record.Verdict, record.Outcome == insights.Created
	if verdict.Rule == eligibility.ReplyCancelled || !stored && verdict.Rule == f.reason {
		return // The client gave up, or another session stored the result.
	}
	id, cheap := plan.queryID(), f.cost < cheapRatio*f.started.Sub(f.arrived)
	q := w.find(id)
	if q == nil && f.entry == nil && cheap {
		switch {
		case stored:
			w.addToShape(plan, 1)
		case pauses(verdict.Rule):
			w.addToShape(plan, refusalWeight)
		}
	}
	// Under a staleness bound, the next burst of requests would hit however often the tables change.
	unused := f.reason == eligibility.TablesChanged && f.entry != nil && f.entry.Hits() == 0 && plan.bound == 0
	if stored && !unused {
		w.slot(id).CompareAndSwap(q, nil)
		return
	}
	// One error or lost race says little about the next run, so the waiters still let one of them take over.
	refusal := &verdict
	if stored || q == nil && !pauses(verdict.Rule) {
		refusal = nil
	}
	if q == nil {
		q = &wastedQuery{id: id}
		w.slot(id).Store(q)
	}
	q.refusal.Store(refusal)
	if cheap && pauses(verdict.Rule) {
		q.wasted.Add(1)
	} else {
		q.wasted.Store(0)
	}
}

// pauses reports whether a fill with this outcome is likely to be followed by more of the same.
func pauses(rule eligibility.Rule) bool {
	switch rule {
	case eligibility.TablesChanged, eligibility.TooCheap, eligibility.TooManyRows, eligibility.TooManyBytes, eligibility.UnsupportedType:
		return true
	}
	return false
}

func (w *waste) addToShape(plan *Plan, wasted int) {
	shape := plan.call.Text.History.Shape()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.shapes == nil || len(w.shapes) >= maxWastedShapes {
		w.shapes = map[string]int{}
	}
	w.shapes[shape] = min(w.shapes[shape]+wasted, wastedVariants)
	switch total := w.shapes[shape]; {
	case total <= 0:
		delete(w.shapes, shape)
	case total == wastedVariants && w.seen.Load() == nil:
		w.seen.Store(new([1 << 16]atomic.Uint32))
	}
}

// isUnlikelyToRepeat reports whether this is the first run of a query whose like has not been repeating.
func (w *waste) isUnlikelyToRepeat(plan *Plan, id uint64) bool {
	seen := w.seen.Load()
	if seen == nil {
		return false
	}
	slot, mark := &seen[uint16(id)], uint32(id>>32)
	if slot.Load() == mark {
		return false
	}
	slot.Store(mark)
	shape := plan.call.Text.History.Shape()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shapes[shape] == wastedVariants
}

// recallWaste refuses a paused query, and sees to its trials.
func (pl *planning) recallWaste(s *scope.Scope, objects *scope.State) eligibility.Verdict {
	w, id := &pl.database.waste, pl.queryID()
	q := w.find(id)
	if q == nil && w.isUnlikelyToRepeat(&pl.Plan, id) {
		return eligibility.Verdict{Rule: eligibility.Paused, Detail: "queries like it do not repeat, so it is stored at its second run"}
	}
	if q == nil || q.wasted.Load() < wastedRepeats || pl.request.onTrial {
		return cacheable
	}
	due, refusal := q.looks.due(), q.refusal.Load()
	switch {
	case refusal != nil && due: // Only a run can show that the result has changed, so this one is the trial.
		q.looks.end()
		pl.request.onTrial = true
		return cacheable
	case refusal != nil:
		return *refusal
	case due:
		plan := Plan{database: pl.database, switches: pl.switches, objects: objects, terms: pl.terms, bound: pl.bound}
		pl.planner.compareVersions(q, s, &plan)
	}
	return eligibility.Verdict{Rule: eligibility.Paused, Detail: "its tables change between its runs"}
}

// compareVersions resumes a query whose tables have not changed since the last look.
func (p *Planner) compareVersions(q *wastedQuery, s *scope.Scope, plan *Plan) {
	p.inBackground(&q.looks, func() {
		s.Expect()
		reading, err := plan.database.scopes.Tracker.Probe()
		if err == nil {
			plan.objects, err = s.At(reading)
		}
		var now tableState
		if err == nil {
			now, err = p.tablesOf(plan)
		}
		if err != nil || now.stamp == q.stamp {
			q.wasted.Store(wastedRepeats - trialFills)
		}
		// Tables that change between two distant runs may still stand between two in a row, so every other look follows at once.
		q.stamp, q.looks.hurried = now.stamp, !q.looks.hurried
	})
}
