package proxy

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// outlivesProcess is false under the Proxy source, whose stamps no other process can make.
func (l *lookup) outlivesProcess() bool { return l.database.caching.Changes != invalidation.Proxy }

func (l *lookup) place() fleet.Place {
	return fleet.Place{Key: l.key, Database: l.database.folded, Generation: l.settings.Voided()}
}

func (p *prober) want(l *lookup) fleet.Want {
	w := fleet.Want{Place: l.place(), Stamp: l.stamp}
	if ttl := l.database.caching.TTL; ttl > 0 {
		w.FilledAfter = p.j.record.Submitted.Add(-ttl)
	}
	return w
}

// lookBeneath turns a miss in memory into a hit, if the disk or Redis has the result under the current stamp.
func (p *prober) lookBeneath(l *lookup) {
	if !l.outlivesProcess() {
		return
	}
	found, outdated := p.ch.server.lower.Find(p.want(l), l.entry)
	if found != nil {
		l.entry, l.miss = found, eligibility.Cacheable
	} else if outdated != nil {
		l.miss = l.whyOutdated(outdated, p.j.record.Submitted)
	}
}

// storeBeneath hands over the entry with the fill's lease, and reports whether a tier has taken it.
func (f *fill) storeBeneath(e *resultcache.Entry) bool {
	s := f.server
	if !f.outlivesProcess() || s.settings.Database(f.database.name).Voided() != f.settings.Voided() {
		f.lease.Release()
		return false
	}
	return s.lower.Store(f.place(), e, f.lease)
}
