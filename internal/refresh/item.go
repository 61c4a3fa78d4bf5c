package refresh

import (
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// An item is one fill of one key, with its hits. The next fill gets a new item.
type item struct {
	key resultcache.Key
	// recipe is nil for a request that cannot be run again.
	recipe      *Recipe
	filled      time.Time
	cost, bound time.Duration

	hits    atomic.Int64
	lastUse atomic.Int64 // the Unix second of the last hit, or of the refresh
	// awaitsUse is set from a refresh until the first hit on its entry.
	awaitsUse atomic.Bool

	schedule // guarded by Refresher.mu
}

type schedule struct {
	// watch is nil after a restart, until a session has looked the entry up.
	watch *planner.Watch
	// seen is the tables' state at the last poll, which polls have found since seenSince.
	seen      invalidation.Stamp
	seenSince time.Time
	missing   bool // One of its objects was gone at the last poll.
	// due says that it should run, unless the cache has an entry that outlasts the margin.
	due     bool
	margin  time.Duration
	running bool
	retry   backoff
	// givenUp says that this fill is not refreshed, however often it hits.
	givenUp bool
	// spare says that a poll caused this fill. A load job's call voids it, and so runs it again even without a hit.
	spare bool
	calls []*call // those that wait for it
	// overtaken says that a call came during its run, whose result may therefore be void.
	overtaken bool
}

// watchOverhead is about the memory that a watch keeps alive beside the analysis of its text.
const watchOverhead = 2048

func (it *item) weight() uint32 {
	if it.recipe == nil {
		return watchOverhead
	}
	return uint32(watchOverhead + 2*len(it.recipe.Body))
}

func newItem(w *planner.Watch, recipe *Recipe) *item {
	it := &item{key: w.Key, recipe: recipe, filled: w.Filled, cost: w.Cost, bound: w.Bound}
	it.watch, it.givenUp = w, recipe == nil
	it.lastUse.Store(time.Now().Unix())
	return it
}

func (it *item) isWorthwhile() bool { return !it.givenUp && it.hits.Load() > 0 }

// isIdle allows for a last use up to a second later than the second on record.
func (r *Refresher) isIdle(it *item) bool {
	return time.Since(time.Unix(it.lastUse.Load()+1, 0)) > r.options.Within
}

// saved is the backend time that its hits have saved.
func (it *item) saved() time.Duration { return time.Duration(it.hits.Load()) * it.cost }

// covers reports whether the item's recipe serves a reader with this staleness bound. The
// shortest bound runs out first, and a strict reader has none that could.
func (it *item) covers(bound time.Duration) bool {
	return bound == 0 || it.bound != 0 && it.bound <= bound
}

// NoteHit counts a hit by a reader with a staleness bound. If it returns false, the caller
// must call Learn instead. It takes no lock.
func (r *Refresher) NoteHit(key resultcache.Key, e *resultcache.Entry, bound time.Duration) (counted bool) {
	it := r.items.Get(key)
	if it == nil || !it.filled.Equal(e.Filled) || !it.covers(bound) {
		return false
	}
	r.countHit(it)
	return true
}

func (r *Refresher) countHit(it *item) {
	if now := time.Now().Unix(); it.lastUse.Load() != now {
		it.lastUse.Store(now)
	}
	if it.hits.Add(1) == 1 {
		r.unsaved.Store(true)
		r.countUse(it)
	}
}

func (r *Refresher) countUse(it *item) {
	if it.hits.Load() > 0 && it.awaitsUse.CompareAndSwap(true, false) {
		r.used.Add(1)
	}
}

// Learn counts a hit, and keeps the way to run its request again. The recipe is nil if there is none.
func (r *Refresher) Learn(w *planner.Watch, recipe *Recipe) {
	r.mu.Lock()
	defer r.mu.Unlock()
	it := newItem(w, recipe)
	if last := r.items.Peek(w.Key); last != nil && last.filled.Equal(w.Filled) {
		it.hits.Store(last.hits.Load())
		it.awaitsUse.Store(last.awaitsUse.Swap(false))
	}
	r.items.Set(w.Key, it)
	r.countHit(it)
	r.unsaved.Store(true)
}

// succeed replaces an item that has run with one for the entry that the run has left. r.mu must be held.
func (r *Refresher) succeed(ran *item, result Result) {
	w := result.Watch
	next := r.items.Peek(w.Key)
	switch {
	case next == ran && ran.filled.Equal(w.Filled):
		ran.watch = w
	case next != nil && next != ran && !next.filled.Before(w.Filled): // A client that waited for the run has had its hit already.
		r.items.Delete(ran.key, ran)
	default:
		r.items.Delete(ran.key, ran) // A new date or a new table gives another key.
		next = newItem(w, ran.recipe)
		next.spare = len(ran.calls) == 0
		r.items.Set(w.Key, next)
	}
	if result.Outcome == Stored && next.filled.Equal(w.Filled) {
		next.awaitsUse.Store(true)
		r.countUse(next)
	}
	r.unsaved.Store(true)
}
