package planner

import (
	"errors"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// Poll compares watched entries with the backend, by one probe of each database.
func (p *Planner) Poll(watches []*Watch) []Sighting {
	sightings := make([]Sighting, len(watches))
	readings := map[*Database]*invalidation.Reading{}
	for i, w := range watches {
		if sightings[i].State = p.stateWithoutProbe(w); sightings[i].State != Current {
			continue
		}
		for part := range w.plan.dependencies {
			part.access.Scope.Expect()
			readings[part.database] = nil
		}
	}
	began := invalidation.Now()
	for d := range readings {
		readings[d], _ = d.scopes.Tracker.Probe() // Without a reading, its entries are Unknown.
	}
	for i, w := range watches {
		if sightings[i].State == Current {
			sightings[i] = p.sight(w, readings, began)
		}
	}
	return sightings
}

// stateWithoutProbe returns Current if only a probe can tell.
func (p *Planner) stateWithoutProbe(w *Watch) EntryState {
	settings := p.Settings()
	if settings.Bypass {
		return Unknown
	}
	if inMemory := p.options.Cache.Peek(w.Key); inMemory != nil && inMemory.Filled.After(w.Filled) {
		return Replaced
	}
	for part := range w.plan.dependencies {
		if !p.options.Switches.Database(part.database.Name).On() {
			return Replaced
		}
		if p.Database(part.database.Name) != part.database {
			return Unsure
		}
	}
	if settings != w.plan.settings || w.plan.dependsOnDate() && !w.plan.date.holds(p.now()) {
		return Unsure
	}
	return Current
}

var errNoReading = errors.New("the backend has not answered the poll")

// at returns a copy of the plan whose objects are as fresh as the readings. Its access is not.
func (p *Planner) at(plan Plan, readings map[*Database]*invalidation.Reading) (_ *Plan, err error) {
	if plan.reading = readings[plan.database]; plan.reading == nil {
		return nil, errNoReading
	}
	if plan.objects, err = plan.access.Scope.At(plan.reading); err != nil {
		return nil, err
	}
	others := plan.others
	plan.switches, plan.others = p.options.Switches.Database(plan.database.Name), nil
	for _, other := range others {
		if other, err = p.at(*other, readings); err != nil {
			return nil, err
		}
		plan.others = append(plan.others, other)
	}
	return &plan, plan.objects.NoVersions
}

// sight needs readings that have all started after a moment.
func (p *Planner) sight(w *Watch, readings map[*Database]*invalidation.Reading, after invalidation.Moment) Sighting {
	plan, err := p.at(w.plan, readings)
	if errors.Is(err, catalog.ErrNoObject) {
		return Sighting{State: Outdated, Missing: true}
	}
	var now tableState
	if err == nil {
		now, err = p.tablesOf(plan)
	}
	if err != nil {
		return Sighting{State: Unknown}
	}
	entry := p.options.Cache.Peek(w.Key)
	if entry == nil || !entry.Filled.Equal(w.Filled) {
		entry = w.entry
	}
	r := &Request{Arrived: p.options.Now()}
	r.startClock()
	s := Sighting{State: Outdated, Stamp: now.stamp, Busy: now.busy}
	switch plan.whyOutdated(entry, &now, r) {
	case eligibility.Cacheable:
		// A tolerant reader's bound then starts with the tables' change, and not with its own last request.
		entry.Confirm(int64(after))
		s.State = Current
	case eligibility.TablesChanged:
		if plan.bound == 0 {
			return s
		}
		s.endBy(invalidation.Moment(entry.Confirmed()).Time(), plan.bound)
	default:
		return s
	}
	s.endBy(entry.Filled, plan.ttl)
	if plan.context.Clock {
		s.endBy(entry.Filled, plan.bound)
	}
	return s
}

// endBy brings the deadline forward to the end of a life, unless that is zero.
func (s *Sighting) endBy(start time.Time, life time.Duration) {
	if end := start.Add(life); life > 0 && (s.Life == 0 || end.Before(s.Deadline)) {
		s.Deadline, s.Life = end, life
	}
}
