package proxy

import (
	"crypto/sha256"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// lookup gathers, stage by stage, what it takes to serve or store one request.
type lookup struct {
	admission
	reading *invalidation.Reading
	date    backendDate

	versions invalidation.Versions // those behind stamp
	stamp    invalidation.Stamp
	busy     bool               // a write is in flight, so nothing may be stored
	entry    *resultcache.Entry // what the key holds, current or not
	// miss says why entry cannot be served. It is Cacheable on a hit.
	miss eligibility.Rule
}

// look finds the request's entry, and whether it is current. A refusal means that it can be neither served nor stored.
func (p *prober) look(l *lookup) eligibility.Verdict {
	d, now := l.database, p.j.record.Submitted
	bounded := d.caching.MaxStaleness > 0
	if bounded && (p.recentlyConfirmed(l, now) || p.confirmedByLatestProbe(l, now)) || p.fatal != nil {
		return cacheable
	}
	var err error
	if l.reading, err = d.Tracker.Probe(); err != nil {
		return p.ch.server.cannotTell(d, eligibility.ProbeFailed, err)
	}
	verdict := p.evaluate(l)
	p.ch.state.Judged(l.query.NameSet, verdict, now)
	if bounded && verdict.Cacheable() && l.miss == eligibility.TablesChanged {
		// It may have been only this session's access that was due, while the entry is still within the bound.
		if again := *l; p.recentlyConfirmed(&again, now) {
			*l = again
		}
	}
	return verdict
}

// recentlyConfirmed is the hit that costs the backend nothing.
func (p *prober) recentlyConfirmed(l *lookup, now time.Time) bool {
	if l.access = p.ch.state.Access(l.query.NameSet, now); l.access == nil || !l.access.AsOf.Within(l.database.caching.MaxStaleness, now) {
		return false
	}
	l.state = l.access.Scope.Last()
	return l.state != nil && p.admit(l).Cacheable() && p.withinBound(l, now)
}

// withinBound finds an admitted request's entry, if that may be served without a probe.
func (p *prober) withinBound(l *lookup, now time.Time) bool {
	e := p.ch.server.cache.Get(l.key, now)
	if e == nil {
		return false
	}
	// The bound excuses writes, but no restart or redefinition that is already known.
	known := l.state.Versions.Stamp(l.state.Fingerprint, l.voided(), 0)
	switch change := known.Since((*invalidation.Stamp)(&e.Stamp)); {
	case change != invalidation.Unchanged && change != invalidation.Written:
		return false
	case change == invalidation.Unchanged && l.database.caching.Changes != invalidation.Proxy: // whose writes known leaves out
		e.Confirm(int64(l.access.AsOf)) // the state is no older than that
	}
	confirmed := min(invalidation.Moment(e.Confirmed()), l.access.AsOf)
	if !confirmed.Within(l.database.caching.MaxStaleness, now) || l.expired(e, now) || !p.unwrittenSince(l, confirmed) {
		return false
	}
	l.entry, l.miss = e, eligibility.Cacheable
	return true
}

// confirmedByLatestProbe lets another request's probe do for a hit. It does not
// do for a fill, nor for confirming access anew: either would pair what the user
// can see now with what was known of the objects before a new security policy.
func (p *prober) confirmedByLatestProbe(l *lookup, now time.Time) bool {
	l.reading = l.database.Tracker.Latest()
	if l.access == nil || !l.reading.Started.Within(l.database.caching.MaxStaleness, now) || !l.reading.Covers(l.access.AsOf) {
		return false
	}
	return p.evaluate(l).Cacheable() && l.miss == eligibility.Cacheable && p.unwrittenSince(l, l.reading.Started)
}

func (p *prober) unwrittenSince(l *lookup, since invalidation.Moment) bool {
	s := p.ch.server
	if s.ledger.QuietSince(since) {
		return true
	}
	last, open := l.written(s)
	return !open && last < since
}

// evaluate compares the entry with the backend as of l.reading.
func (p *prober) evaluate(l *lookup) eligibility.Verdict {
	s, now := p.ch.server, p.j.record.Submitted
	if l.facts.Server != l.reading.Server() {
		return unsupported("a session on another server than the monitor's")
	}
	if verdict := p.confirmAccess(l); !verdict.Cacheable() {
		return verdict
	}
	if verdict := p.admit(l); !verdict.Cacheable() {
		return verdict
	}
	if l.state.NoVersions != nil {
		return s.cannotTell(l.database, eligibility.NoChangeSource, l.state.NoVersions)
	}
	var err error
	if l.versions, err = l.versionsAt(l.state, l.reading); err != nil {
		return s.cannotTell(l.database, eligibility.NoChangeSource, err)
	}
	l.stamp, l.busy = l.stampOf(s, l.state, l.versions)
	l.entry = s.cache.Get(l.key, now)
	if l.miss = l.whyMiss(s, now); l.miss != eligibility.Cacheable {
		p.lookBeneath(l)
	}
	if l.miss == eligibility.Cacheable {
		l.entry.Confirm(int64(l.reading.Started))
	}
	return cacheable
}

// admit applies the rules on objects, and makes the key.
func (p *prober) admit(l *lookup) eligibility.Verdict {
	j := p.j
	verdict := l.detected.policy.Objects(l.query.Statement, l.state.Rules)
	if j.vouch(l); !verdict.Cacheable() {
		return verdict
	}
	if denied := l.access.DeniedColumns; len(denied) > 0 && !l.query.Avoids(denied) {
		return eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: "the query may need a column that this user may not read"}
	}
	l.needs = l.query.Needs(l.state.Rules)
	dirty := l.needs.DirtyReads || eligibility.Isolation(l.facts.Isolation) == eligibility.ReadUncommitted
	l.needs.DirtyReads = dirty && !l.detected.policy.Babelfish // PostgreSQL has no dirty reads
	if l.needs.LocalDate || l.needs.UTCDate {
		if err := p.readDate(l); err != nil {
			return eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: err.Error()}
		}
	}
	l.key = l.keyFor(&j.calls[0])
	return cacheable
}

// keyFor hashes parts of fixed length, each a digest of length-prefixed parts, and then those that only some queries have.
func (l *lookup) keyFor(c *call) resultcache.Key {
	var buffer [192]byte
	normal := l.query.Normal()
	parts := append(append(append(buffer[:0], l.facts.Settings[:]...), l.access.Objects[:]...), normal[:]...)
	parts = append(append(parts, c.Values[:]...), c.text.Declared[:]...)
	// On Fabric, OneLake can filter rows for each user without a trace in the catalog.
	if l.needs.PerPrincipal || l.facts.Impersonated || l.detected.platform == catalog.Fabric {
		parts = append(append(parts, 'p'), l.facts.Principal[:]...)
	}
	if l.needs.LocalDate {
		parts = append(append(parts, 'l'), l.date.local...)
	}
	if l.needs.UTCDate {
		parts = append(append(parts, 'u'), l.date.utc...)
	}
	return sha256.Sum256(parts)
}

func (l *lookup) stampOf(s *Server, state *scope.State, versions invalidation.Versions) (stamp invalidation.Stamp, busy bool) {
	var written invalidation.Moment
	if l.database.caching.Changes == invalidation.Proxy {
		written, busy = l.written(s)
	}
	return versions.Stamp(state.Fingerprint, l.voided(), written), busy || versions.Busy
}

func (l *lookup) versionsAt(state *scope.State, reading *invalidation.Reading) (invalidation.Versions, error) {
	if l.needs.DirtyReads {
		return l.access.Scope.Uncommitted(state, reading)
	}
	return state.Versions, nil
}

func (l *lookup) written(s *Server) (last invalidation.Moment, open bool) {
	return s.ledger.Written(s.ctx, l.database.folded, l.state.Tables, l.database.caching.MaxStaleness)
}

func (l *lookup) voided() int64 {
	mark := l.settings.Voided()
	for _, name := range l.state.BareNames {
		mark = max(mark, l.settings.TableVoided(name))
	}
	return mark
}

func (l *lookup) expired(e *resultcache.Entry, now time.Time) bool {
	ttl := l.database.caching.TTL
	return ttl > 0 && now.Sub(e.Filled) >= ttl
}

var (
	ruleOfLoss = [...]eligibility.Rule{
		resultcache.NeverStored: eligibility.FirstRun, resultcache.Evicted: eligibility.Evicted,
		resultcache.Expired: eligibility.IdleExpiry, resultcache.Dropped: eligibility.Invalidated,
	}
	ruleOfChange = [...]eligibility.Rule{
		invalidation.Unchanged: eligibility.Cacheable, invalidation.Restarted: eligibility.BackendRestarted,
		invalidation.Redefined: eligibility.DefinitionChanged, invalidation.Voided: eligibility.Invalidated,
		invalidation.Written: eligibility.TablesChanged,
	}
)

func (l *lookup) whyMiss(s *Server, now time.Time) eligibility.Rule {
	if l.entry == nil {
		return ruleOfLoss[s.cache.Loss(l.key)]
	}
	return l.whyOutdated(l.entry, now)
}

func (l *lookup) whyOutdated(e *resultcache.Entry, now time.Time) eligibility.Rule {
	rule := ruleOfChange[l.stamp.Since((*invalidation.Stamp)(&e.Stamp))]
	if rule == eligibility.Cacheable && l.expired(e, now) {
		return eligibility.TTLExpiry
	}
	return rule
}
