package proxy

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/resultcache"
)

// admission is what the rules have made of a call, beside all that they went by. Each of
// those is replaced when it changes, so while the pointers are the same, so are the verdict and the key.
type admission struct {
	database *database
	settings *commands.Database
	query    *request.Query
	detected *detected
	facts    *session.Facts
	access   *session.Access
	state    *scope.State

	needs eligibility.Needs
	key   resultcache.Key
}

// admissions holds those of a session's recent hits, which spares a repeated one the rules and a digest.
type admissions [64]struct {
	call call
	admission
}

func (a *admissions) slot(c *call) int { return int(c.Serial) % len(a) }

// maxRemembered bounds the request, since a session keeps its analysis alive outside the memo's bound.
const maxRemembered = 8 << 10

// remember keeps a hit's admission. Without a staleness bound, the wait for a probe would dwarf the gain.
func (c *connection) remember(j *job, l *lookup) {
	if l.database.caching.MaxStaleness == 0 || l.needs.LocalDate || l.needs.UTCDate || len(j.raw) > maxRemembered {
		return
	}
	if c.admitted == nil {
		c.admitted = new(admissions)
	}
	known := &c.admitted[c.admitted.slot(&j.calls[0])]
	known.call, known.admission = j.calls[0], l.admission
}

// recall reports whether the request is a hit by its last admission.
func (p *prober) recall(l *lookup) bool {
	ch, j, now := p.ch, p.j, p.j.record.Submitted
	if ch.admitted == nil {
		return false
	}
	known := &ch.admitted[ch.admitted.slot(&j.calls[0])]
	if facts, trusted := ch.state.Facts(); known.call != j.calls[0] || !trusted || facts != known.facts ||
		j.split.Transaction != ch.state.Descriptor() || !ch.screenConnection(j).Cacheable() ||
		ch.server.settings.Database(known.database.name) != known.settings ||
		ch.state.Access(known.query.NameSet, now) != known.access || known.access.Scope.Last() != known.state {
		return false
	}
	l.admission = known.admission
	j.vouch(l)
	return p.withinBound(l, now)
}
