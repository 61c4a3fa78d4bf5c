package refresh

import (
	"context"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
)

const (
	pollInterval = time.Second
	// quietTime is how long tables must stand still after a change. A load is often many statements.
	quietTime = time.Second
	// startUpTime allows for the next poll, a login and the probes before a query.
	startUpTime = 5 * time.Second
	// pollShare slows the polls down when there are very many tables to ask about.
	pollShare, pollWindow = 0.05, time.Minute
)

func (r *Refresher) keepPolling(ctx context.Context) {
	polls := newAllowance(pollShare, pollWindow)
	for sleep(ctx, max(pollInterval, min(polls.wait(), pollWindow))) {
		items, watches := r.watched()
		if len(items) == 0 {
			continue // The backend hears nothing, so that a serverless one can pause.
		}
		began := time.Now()
		sightings := r.options.Backend.Poll(watches)
		// The wait for a backend that is down costs it nothing, and must not delay the refreshes after its restart.
		if sightings[0].State != planner.Unknown {
			polls.spend(began)
		}
		r.noteSightings(items, sightings)
	}
}

// watched forgets the items that nobody has used for too long, and returns those to poll.
func (r *Refresher) watched() (items []*item, watches []*planner.Watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetCalls()
	for key, it := range r.items.All() {
		switch {
		case it.running || len(it.calls) > 0:
		case r.isIdle(it):
			r.items.Delete(key, it)
			r.unsaved.Store(true)
		case it.isWorthwhile() && it.watch != nil:
			items, watches = append(items, it), append(watches, it.watch)
		}
	}
	return items, watches
}

func (r *Refresher) noteSightings(items []*item, sightings []planner.Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Many entries can have one deadline. All their runs must end before it, even if each is slower than it was.
	lead := startUpTime
	for i, it := range items {
		if sightings[i].Life > 0 || sightings[i].State == planner.Outdated {
			lead += 2 * it.cost / time.Duration(r.options.Concurrency)
		}
	}
	for i, it := range items {
		switch {
		case it.running || len(it.calls) > 0:
		case sightings[i].State == planner.Replaced:
			r.items.Delete(it.key, it)
			r.unsaved.Store(true)
		default:
			it.note(sightings[i], lead)
		}
	}
	r.announce()
}

// note decides whether the item is due. The lead is how long before a deadline the runs should start.
func (it *item) note(s planner.Sighting, lead time.Duration) {
	now := time.Now()
	if s.State == planner.Unknown || s.Busy || s.Stamp != it.seen {
		it.seen, it.seenSince = s.Stamp, now
	}
	it.missing = s.Missing
	settled := s.State == planner.Outdated && now.Sub(it.seenSince) >= quietTime
	it.due, it.margin = settled || s.State == planner.Unsure, 0
	// A life shorter than this could not be renewed in time, and trying would be a loop.
	if s.Life < 2*pollInterval {
		return
	}
	if margin := min(max(lead, startUpTime+2*it.cost), s.Life*2/3); s.Deadline.Sub(now) <= margin {
		it.due, it.margin = true, margin
	}
}
